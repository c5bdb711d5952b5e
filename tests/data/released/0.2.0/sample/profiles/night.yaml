# yaml-language-server: $schema=../../schemas/profile.schema.json
#
# `moe` on the same card, for as long as it is used.
extends: moe
host: nook
gpus: [0]
state: on-demand
service: {idle_timeout: 30m, keep_cache: true}

alias: night
port: null
bind: null
api_key_file: null
