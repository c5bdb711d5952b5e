#!/usr/bin/env bash
# Coding model for the office. Restart it after pulling llama.cpp.

set -Eeuo pipefail
HERE="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
[[ -f "$HERE/site.conf" ]] && source "$HERE/site.conf"

: "${LLAMA_HOME:=/opt/llama.cpp}"
MODEL="${MODEL:-$MODELS/Qwen3-Coder-30B-A3B-Q4_K_M.gguf}"
SLOTS=2
PER_SLOT=65536   # the largest repository map that we send
TEMP=0.7

log() { printf '[%s] %s\n' "$(date +%T)" "$*" >&2; }
die() { log "$*"; exit 1; }

[ -f "$MODEL" ] || die "no $MODEL"
if ss -ltn | grep -q ":$PORT "; then
  log "stopping the old one"
  pkill -f llama-server || true
  sleep 2
fi

export LD_LIBRARY_PATH="$LLAMA_HOME/build/bin:${LD_LIBRARY_PATH:-}"
# The second card drives the display.
export CUDA_VISIBLE_DEVICES=0,2
export GGML_CUDA_GRAPH_OPT=1
sudo nvidia-smi -pl 280

args=(
  --model "$MODEL"
  --port "$PORT" --host 0.0.0.0
  -c $((SLOTS * PER_SLOT)) -np $SLOTS
  # Anything lower made it loop.
  --temp "$TEMP" --top-k 20
  -ot '\.ffn_(up|down)_exps\.=CPU'
  -t "$(nproc)"
  --api-key "$(cat /etc/llama/coder.key)"
  --dynatemp-range 0.2 --jinja
)
if [[ "${VISION:-0}" == 1 ]]; then
  args+=(--mmproj "$MODELS/mmproj.gguf")
fi

exec nice -n 5 numactl --interleave=all "$LLAMA_HOME/build/bin/llama-server" "${args[@]}" "$@" 2>&1 | tee -a /var/log/coder.log
