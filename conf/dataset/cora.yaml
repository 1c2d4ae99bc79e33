defaults: [_planetoid, _self_]
name: cora
graph: Cora
