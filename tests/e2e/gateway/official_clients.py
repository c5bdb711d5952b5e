"""The official OpenAI and Anthropic clients, with their retries off.

Usage: official_clients.py URL KEY MODEL once|errors|STOP_FILE

`once` asks in each of six ways, and `errors` does so for a model that is not there.
 With a file's path, it goes on in all six at once until that file exists.
"""

import sys
import threading
from pathlib import Path

import anthropic
import openai

URL, KEY, MODEL, MODE = sys.argv[1:]
QUESTION = "What is the capital of France?"
MESSAGES = [{"role": "user", "content": QUESTION}]
GPT = openai.OpenAI(base_url=f"{URL}/v1", api_key=KEY, max_retries=0)
CLAUDE = anthropic.Anthropic(base_url=URL, api_key=KEY, max_retries=0)
GREEDY = {"extra_body": {"temperature": 0}}


def chat(model, stream):
    reply = GPT.chat.completions.create(model=model, messages=MESSAGES, max_tokens=8, stream=stream, **GREEDY)
    if stream:
        return "".join(chunk.choices[0].delta.content or "" for chunk in reply if chunk.choices)
    return reply.choices[0].message.content


def response(model, stream):
    reply = GPT.responses.create(model=model, input=QUESTION, max_output_tokens=8, stream=stream, **GREEDY)
    if stream:
        return "".join(event.delta for event in reply if event.type == "response.output_text.delta")
    return reply.output_text


def message(model, stream):
    if stream:
        with CLAUDE.messages.stream(model=model, messages=MESSAGES, max_tokens=8, **GREEDY) as reply:
            return "".join(reply.text_stream)
    return CLAUDE.messages.create(model=model, messages=MESSAGES, max_tokens=8, **GREEDY).content[0].text


WAYS = [(ask, stream) for ask in (chat, response, message) for stream in (False, True)]


def outcome(ask, stream, model=MODEL):
    try:
        text = ask(model, stream)
        return "answered" if text.startswith("The capital of France is Paris") else f"wrong: {text!r}"
    except Exception as error:
        retry_after = getattr(getattr(error, "response", None), "headers", {}).get("retry-after")
        return f"{type(error).__name__}, retry after {retry_after}: {error}"


def keep_asking(ask, stream):
    while True:
        sys.stdout.write(f"{ask.__name__} {stream}: {outcome(ask, stream, 'absent' if MODE == 'errors' else MODEL)}\n")
        sys.stdout.flush()
        if "/" not in MODE or Path(MODE).exists():
            return


if MODE == "once":
    print("models:", [model.id for model in GPT.models.list()], [model.id for model in CLAUDE.models.list()])
for way in WAYS:
    threading.Thread(target=keep_asking, args=way).start()
