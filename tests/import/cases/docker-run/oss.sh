#!/bin/bash
docker rm -f oss 2>/dev/null
docker run -d --name oss --restart unless-stopped --gpus '"device=1,2"' \
  -v "$HOME/models":/models:ro -p 127.0.0.1:11500:8000 \
  -e LLAMA_ARG_CTX_SIZE=65536 \
  ghcr.io/ggml-org/llama.cpp:server-cuda \
  -m /models/gpt-oss-20b-mxfp4.gguf --port 8000 -np 1 --device CUDA1 \
  --chat-template-file /app/templates/oss.jinja
