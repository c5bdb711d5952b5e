chat_template_file: chat.jinja
env: {MTMD_NOTE: {file: /etc/llama.key}}
ctx_size: 2k
