# yaml-language-server: $schema=../schemas/fleet.schema.json
#
# A sample fleet. Its hosts do not exist, and need not: with fleet.lock, `fleet lint`, `fit` and `render` work anywhere.
version: 1
name: sample

hosts:
  den:
    ssh: op@den
    tags: [home]
    model_dir: /srv/models
    ram: 62GiB
    gpus:
      - card: RTX 3090
      # This one also drives a desktop.
      - card: RTX 3090
        other_use: 2.2GiB
        headroom: 768MiB

  # One card, which its two models take turns on.
  nook:
    ssh: op@nook
    tags: [home]
    model_dir: /srv/models
    ram: 62GiB
    gpus:
      - card: RTX 3090
    gateway:
      port: 8080
      bind: 0.0.0.0
      api_key_file: /etc/llama/keys

  # A rented container.
  rig:
    ssh: root@rig
    systemd: none
    tags: [rented]
    model_dir: /srv/models
    ram: 503GiB
    gpus:
      - card: RTX 5060 Ti 16GB
        count: 8

runtimes:
  cuda:
    bin: /opt/llama/bin/llama-server
    backend: cuda
    # Built with a kernel for every pair, so K and V may have different types.
    flash_attn_pairs: all

  # A fork, with a cache type of its own.
  turbo:
    bin: /opt/turbo/llama-server
    backend: cpu
    help_file: builds/turbo.txt
    cache_types:
      tq3_k256:
        aliases: [tq3]
        block_size: 256
        block_bytes: 98
        head_dim: 256
        fallback: q4_0
        backends: [cpu]

defaults:
  host: den
  runtime: cuda
