name: cpu
threads: null
precision: fp32
memory: null
processes: 1
placement: auto
replay: false
