model: hf:acme/small:F16
state: stopped
