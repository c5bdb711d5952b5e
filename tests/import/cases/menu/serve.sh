#!/bin/sh
COMMON="--host 127.0.0.1 --port 8080 -ngl 99 -fa on -np 1"
case "$1" in
  chat)
    # Everyday use.
    M=gemma-3-27b-it-Q4_K_M.gguf; CTX=32768 ;;
  think|reason)
    M=QwQ-32B-Q4_K_M.gguf; CTX=16384; EXTRA="--temp 0.6 --min-p 0" ;;
  stop) killall llama-server; exit ;;
  *) echo "usage: $0 chat|think|stop"; exit 1 ;;
esac
cd /home/$USER/llama.cpp || exit
./build/bin/llama-server -m "models/$M" -c $CTX $COMMON $EXTRA
