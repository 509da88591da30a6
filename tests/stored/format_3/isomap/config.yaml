data:
  source: simulated
  path: null
  variable: null
  lat:
  - -4.0
  - 4.0
  lon:
  - 190.0
  - 240.0
  time:
  - '1976'
  - '2000'
  level: null
  resample: null
  duplicates: null
  stamps: null
  period: null
  valid_range: null
  cell_area: null
  url: null
  refresh: false
  seed: 0
  anomalies: true
  base: null
  by_member: null
  season: null
  detrend: 1
  regress_out: null
  regress_out_lags: 0
  regress_out_degree: 1
  running_mean: 1
  running_mean_unit: steps
  low_pass: null
  high_pass: null
  filter_length: null
  smooth_121: false
  standardize: false
  nino_box: '3.4'
  event_index: oni
  index:
    box: null
    minus: null
    name: null
    path: null
    column: null
    day_first: null
    century: null
    encoding: utf-8-sig
    period: null
    missing: []
    warm_when_negative: false
model:
  name: isomap
  n_modes: 2
  n_neighbors: 12
  min_separation: auto
  n_surrogates: 39
  n_landmarks: null
  bridge: false
  lags: null
  n_lag_pcs: 50
  area_weights: true
  min_coverage: 0.5
  check_range: true
  device: auto
variants: {}
uncertainty:
  n_resamples: 200
  n_folds: 5
classification:
  enabled: true
  protocol: blocked
  lead: 0
  dimensions: null
  drop_neutral: false
  paper_tables: false
  seed: 0
  ssvm:
    nu: 100.0
    alpha: 10000.0
    kernel: linear
    gamma: null
    n_centres: 100
    solver: gradient
title: null
overwrite: false
hindcast:
  n_folds: null
  until: null
library:
  path: null
  variable: null
  level: null
scheduler: null
paper:
  citation: ''
  values: []
fields: {}
imports: []
repeat: null
