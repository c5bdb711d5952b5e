# yaml-language-server: $schema=../../schemas/profile.schema.json
#
# The fork's type suits heads of 256 alone, so some layers fall back to q4_0. `fleet fit -v fork` shows which.
runtime: turbo
model: gemma4-e4b-q4_k_m.gguf
port: 7772

ctx_size: 32k
cache_type_k: tq3
cache_type_v: tq3
