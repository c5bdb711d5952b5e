# yaml-language-server: $schema=../../schemas/profile.schema.json
#
# `small` on the host with one card. It is loaded whenever `night` is not.
extends: small
host: nook
state: on-demand
service: {warm: true, keep_cache: true}

# Clients reach it at the gateway's address alone.
alias: day
port: null
bind: null
api_key_file: null
