name: isomap
n_modes: 2  # coordinates for each sample
n_neighbors: 12  # k; a list is searched
min_separation: auto  # the least time steps between linked samples; 0 links any two
n_surrogates: 199  # for the test against noise; 0 turns it off
n_landmarks: null  # measure paths from this many samples only, to save memory
bridge: false  # link the pieces of a disconnected graph, instead of stopping
lags: null  # time steps into the past, as in [0,3,6,9,12]
n_lag_pcs: 50  # the PCs that stand for each map when there are lags
area_weights: true  # weight each cell by the square root of its area
min_coverage: 0.5  # drop cells that have data at less than this share of the times
check_range: true  # refuse new data that lies absurdly far from the fitted data
device: auto  # or cpu, cuda, cuda:N
