defaults: [_network, _self_]
name: pyg
layer: gnnscale.nn.pyg.PyG
conv: GATv2Conv
