name: control_variate
_target_: gnnscale.sampling.ControlVariate
batch_size: 1024
fanouts: 2
