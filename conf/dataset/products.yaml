defaults: [_common, _self_]
name: products
_target_: gnnscale.datasets.public.OGB
graph: ogbn_products
split: sales_ranking
root: ${data_folder:}
url: https://snap.stanford.edu/ogb/data/nodeproppred/products.zip
directed: false
