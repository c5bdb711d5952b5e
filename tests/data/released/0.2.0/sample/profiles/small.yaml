# yaml-language-server: $schema=../../schemas/profile.schema.json
#
# A 9B hybrid model on a 24 GB card: two full-length conversations at once.
model: qwen35-9b-q6_k.gguf
gpus: [0]

# Clients know this name and port.
alias: small
bind: 0.0.0.0
port: 7771
api_key_file: /etc/llama/small.key

ctx_size: 524288
parallel: 2
cache_type_k: f16
cache_type_v: q8_0
# K must stay unquantized. If memory runs short, shorten the context instead.
locked: [cache_type_k]
