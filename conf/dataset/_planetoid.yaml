defaults: [_common, _self_]
_target_: gnnscale.datasets.planetoid.Planetoid
root: ${data_folder:}
url: https://github.com/kimiyoung/planetoid/raw/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data
normalize: true
