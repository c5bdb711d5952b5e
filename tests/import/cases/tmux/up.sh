#!/bin/bash
BIN=/opt/ik/llama-server
for i in 0 1; do
  tmux new-session -d -s llama$i "CUDA_VISIBLE_DEVICES=$i $BIN -hf ggml-org/gemma-3-4b-it-GGUF:Q8_0 --no-mmproj -a g$i --port $((8100 + i)) -c 8192 -np 1 -fa on -ngl 99 -rtr --fit on"
done
until curl -sf localhost:8100/health; do sleep 1; done
