version: 1
name: home
hosts:
  den: {ssh: op@den, ssh_args: [-F, ssh_config], model_dir: /srv/models}
  box: {ssh: root@box, ssh_args: [-F, ssh_config], model_dir: /srv/models, systemd: system, gateway: {port: 9000, bind: 0.0.0.0, api_key_file: {local: keys}, hold: 5m}}
runtimes:
  cpu: {bin: /opt/llama/bin/llama-server, backend: cpu}
  built: {source: {git: 'file:///srv/wrapper', rev: b1, patches: [mark.patch]}, backend: cpu}
  packed: {url: 'http://10.213.0.1:36255/any/wrapper.tar.gz', backend: cpu}
notify: {url: 'http://127.0.0.1:9/hook'}
defaults: {host: den, runtime: cpu, model: small.gguf, port: 7001, ctx_size: 512, cache_ram: 0, threads: 1}
