# yaml-language-server: $schema=../../schemas/profile.schema.json
#
# Kimi-K3 in 32 shards, with every expert in RAM or on disk.
host: rig
model: kimi-k3-mxfp4-00001-of-00032.gguf
port: 8899

ctx_size: 32768
cpu_moe: true
# Prefill copies experts to the first card, so it gets few layers. An even split overfills it.
tensor_split: [0.2, 1, 1, 1, 1, 1, 1, 1]
batch_size: 256
ubatch_size: 256
threads: 112

allow:
  weights-above-ram: The experts are larger than any host that we can rent, and slow is better than nothing.
