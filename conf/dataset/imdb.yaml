defaults: [_common, _self_]
name: imdb
_target_: gnnscale.datasets.public.IMDB
root: ${data_folder:}
url: https://www.dropbox.com/s/g0btk9ctr1es39x/IMDB_processed.zip?dl=1
