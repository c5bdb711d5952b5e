version: 1
name: home
hosts:
  den: {ssh: op@den, ssh_args: [-F, ssh_config], model_dir: /srv/models}
  box: {ssh: root@box, ssh_args: [-F, ssh_config], model_dir: /srv/models, systemd: system}
runtimes:
  cpu: {bin: /opt/llama/bin/llama-server, backend: cpu}
defaults: {host: den, model: small.gguf, port: 7001, ctx_size: 512, cache_ram: 0, threads: 1}
