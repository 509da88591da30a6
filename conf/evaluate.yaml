defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run: null          # a run's or a sweep's folder; by default the latest
format: png        # of the files in figures/; or pdf
animations: false  # add GIFs of the maps along the curve, and of the trajectory
scheduler: null    # a dask scheduler's address, as for training
imports: []        # modules that define the run's own model or network; no other is imported

moved:             # where the fitted files are now. They must hold the same data.
  data: null       # the main field's; for a further one, add +moved.NAME=FILE
  cell_area: null

# Raw files. They are prepared as the fitted data was, with what the run learned from it.
# Here and under regression, variable, level, stamps, period and valid_range are as in data/file.yaml.
data:              # new observations to project
  path: null
  variable: null
  stamps: null
  period: null
  valid_range: null
forecast:          # a (member, lead) ensemble to verify against the fitted months and data.path
  path: null
  variable: null
  stamps: null
  period: null
  valid_range: null
hindcasts: null    # the same model's forecasts from other years, to remove its drift; may be forecast.path
# For a run of several fields, the files that go with data and forecast, as in +fields.ssh.path=new_ssh.nc
fields: {}
forecast_fields: {}
check_range: null  # false accepts files that lie far from the fitted data; by default as the model does

analogues:
  of: null         # a date ("1997-12") or an event ("1997-98"); by default the last date
  n: 5             # how many
event_types: 4     # clusters among the events; 0 skips them

regression:        # with a path or a lag, the field is regressed on the modes as well as the index
  path: null       # another raw field; by default the fitted one
  variable: null
  level: null
  stamps: null
  period: null
  valid_range: null
  lag: 0           # time steps by which the field follows the series
false_discovery_rate: 0.05  # for the dots on regressions and composites

maps:              # for every figure of maps
  cmap: null       # a colour map of matplotlib's
  levels: null     # a number of colours, or their edges
  letters: true    # label the panels (a), (b), ...
  projection: null # one of cartopy's, such as Robinson; needs nlpca[maps]
  coastlines: true # false suits a past climate

hydra:
  output_subdir: null
  job:
    chdir: false
  run:
    dir: .
  help:
    app_name: nlpca-evaluate
