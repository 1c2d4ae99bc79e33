defaults: [_common, _self_]
name: arxiv
_target_: gnnscale.datasets.public.OGB
graph: ogbn_arxiv
split: time
root: ${data_folder:}
url: https://snap.stanford.edu/ogb/data/nodeproppred/arxiv.zip
directed: false
