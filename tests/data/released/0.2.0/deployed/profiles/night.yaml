host: box
port: 7004
runtime: built
state: on-demand
service: {keep_cache: true, idle_timeout: 30m}
