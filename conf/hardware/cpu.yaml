name: cpu
threads: null
precision: fp32
