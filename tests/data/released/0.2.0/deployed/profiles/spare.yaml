host: box
port: 7005
runtime: packed
state: stopped
