#!/bin/bash
# Clients send hunter2hunter2 as their key.
# OLD_API_KEY=hunter1hunter1
K=hunter2hunter2
export HF_TOKEN=hunter3hunter3
export GGML_RPC_SECRET=hunter4hunter4
ADMIN_PASSWORD='hunter5hunter5'
TEMP=0.5 HTTPS_PROXY=http://op:hunter6hunter6@proxy:3128 /opt/llama/bin/llama-server \
  -m /srv/models/a.gguf -c 4096 -np 1 --api-key "$K" \
  --connect-code hunter7hunter7 --tags "$(curl -H 'Authorization: Bearer hunter8hunter8' https://example.org/tags)"
curl -H "Authorization: Bearer $K" localhost:8080/health
