host: box
api_key_file: /etc/llama.key
verify: {prompt: Name a colour.}
