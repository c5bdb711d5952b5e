#!/bin/bash
[ -f "$1" ] || { echo "usage: $0 FILE.env"; exit 2; }
set -a; . "$1"; set +a
exec /opt/llama/bin/llama-server -m "/srv/models/$FILE" --port "$P" -c "${N:-8192}" -np 1 -fa on -ngl 99 ${EMBED:+--embeddings}
