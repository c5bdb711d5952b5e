port: 7002
bind: 0.0.0.0
