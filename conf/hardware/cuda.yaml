defaults: [cpu, _self_]
name: cuda
replay: auto
precision: tf32
