defaults: [_planetoid, _self_]
name: pubmed
graph: PubMed
