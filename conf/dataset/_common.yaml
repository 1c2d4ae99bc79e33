inductive: false
half: false
features: auto
node2vec_p: 1.0
node2vec_q: 1.0
virtual_node: false
virtual_edges: 0
