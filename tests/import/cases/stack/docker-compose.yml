x-llama: &llama
  image: ghcr.io/ggml-org/llama.cpp:server-vulkan
  restart: unless-stopped
  volumes:
    - type: bind
      source: ${MODELS:-/srv/models}
      target: /models

services:
  # What the team talks to.
  chat:
    <<: *llama
    ports:
      - "${CHAT_PORT}:8080"
    command: >
      -m /models/${CHAT_MODEL} -c 32768
      --parallel 2 -fa on -ngl 99
      --no-mmap
    mem_limit: 32g
  embed:
    <<: *llama
    network_mode: host
    environment:
      LLAMA_ARG_MODEL: /models/nomic-embed-f16.gguf
      LLAMA_ARG_EMBEDDINGS: 1
      LLAMA_ARG_PORT: 8090
      LLAMA_ARG_N_PARALLEL: 8
      LLAMA_ARG_CTX_SIZE: 16384 # 2048 for each
  web:
    image: ghcr.io/open-webui/open-webui:main
    ports: ["3000:8080"]
name: ai
