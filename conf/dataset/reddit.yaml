defaults: [_common, _self_]
name: reddit
_target_: gnnscale.datasets.public.Reddit
root: ${data_folder:}
url: https://data.dgl.ai/dataset/reddit.zip
