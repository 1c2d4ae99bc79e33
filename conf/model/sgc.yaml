defaults: [_network, _self_]
name: sgc
_target_: gnnscale.nn.SGC
