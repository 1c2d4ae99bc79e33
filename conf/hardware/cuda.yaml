name: cuda
threads: null
precision: fp32
