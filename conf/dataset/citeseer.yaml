defaults: [_planetoid, _self_]
name: citeseer
graph: CiteSeer
