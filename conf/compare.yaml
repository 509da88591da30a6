defaults:
  - model: nlpca
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# The reference, and then the others. Each is a file, a folder, a glob of either, or
# {path: ..., name: ..., model: ...} with any of the keys marked * below. Runs are grouped into
# models by their files' source_id and variant_label, or else by folder.
records: []

data:
  lat: [-20, 20]     # of the reference; null takes all that it has
  lon: [140, 280]
  variable: null     # *
  time: null         # * [first, last]
  level: null        # *
  resample: null     # * monthly or annual
  duplicates: null   # * first or last
  stamps: null       # * start or end
  period: null       # * as in annual or DJF
  valid_range: null  # *
  # The preparation, as in training. It is fitted to each record.
  anomalies: true
  base: null
  by_member: null    # each ensemble member loses its own climatology, unless this is false
  season: null
  detrend: 2
  running_mean: 1
  low_pass: null
  high_pass: null
  filter_length: null
  smooth_121: false
  standardize: false

# Each record's own fit, for its gain and verdict. One setting is far quicker than a search.
model:
  hidden: 4
  penalty: 0.03
  n_members: 20

n_exchanges: 999  # for the p of a difference between curves
level: 0.9        # of the intervals and bands
seed: 0           # of the exchanges

title: null       # of the report
format: png       # of the files in figures/; or pdf
overwrite: false  # replace a comparison in hydra.run.dir

# Add hydra/launcher=cores or hydra/launcher=slurm to run the records side by side.
hydra:
  output_subdir: null
  job:
    chdir: false
  run:
    dir: outputs/comparison_${now:%Y-%m-%d_%H-%M-%S_%f}
  help:
    app_name: nlpca-compare
