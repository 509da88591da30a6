# @package _global_
data:
  detrend: 1  # as in Forecaster(). It is for the fit only: each forecast gets the trend back.

model:
  name: forecast
  leads: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]  # months after the last month seen
  target: null        # a box's name, [south, north, west, east] or field; by default the index under `data`
  minus: null         # a second box, which is subtracted
  target_field: null  # which of several fields holds the box, or is forecast; by default the main one
  threshold: null     # the phases begin at plus and minus this; by default 0.5 for ENSO, else at terciles
  library: null       # see library.path
  embedding:          # add any option of that model, as in +model.embedding.n_neighbors=44
    name: eof         # or isomap, nlpca
    n_modes: 12
  lags: [0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 33, 36]  # months before the start to predict from
  memory: 12.0        # months; scores at a lag are weighted by exp(-lag / memory)
  # Of several values, the best on held-out blocks is chosen for each lead.
  gamma: 0.3          # the Gaussian kernel's sharpness
  ridge: [0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000]  # penalties on the regression's weights
