name: nlpca
n_modes: 1   # curves, each fitted to what the earlier ones leave
modal: true  # false fits one surface of n_modes dimensions
hidden: [1, 2, 3, 4, 5, 6, 7, 8]  # widths of the hidden layers to search
n_members: null  # networks of each width and penalty: 20 to 60 in the default search, otherwise 64
n_eofs: 10   # PCs that the networks see
selection: consensus  # or monahan, hsieh
validation: blocks    # hold out whole years; or random, for single months
patience: 50       # steps without improvement before a network stops
n_surrogates: 199  # series of noise to test against; 0 skips the tests
penalty: null  # larger is smoother; null searches 0, 0.03 and 0.3 under consensus, and is otherwise 0
circular: false      # a closed curve, scored by an angle
hierarchical: false  # order a surface's scores by the variance that they explain
arc_length: true     # score by the distance along the curve; false takes the bottleneck's output
network:
  _target_: null  # your own: module.function, as for NLPCA(network=...)
seed: 0  # a list pools each seed's networks
lags: null  # time steps into the past, as in [0,3,6,9,12]
n_lag_pcs: 50  # the PCs that stand for each map when there are lags
area_weights: true  # weight each cell by the square root of its area
min_coverage: 0.5  # drop cells that have data at less than this share of the times
check_range: true  # refuse new data that lies absurdly far from the fitted data
device: auto  # or cpu, cuda, cuda:N
