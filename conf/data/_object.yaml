# For a dataset that is given as an object in Python. Its other settings are those of its constructor.
_target_: retinalab.data.prepared.LoaderConfig
batch_size: 32
workers: null
balanced_sampler: false
blended_pairs: 0
