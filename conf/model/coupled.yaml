# Needs a second field, as in +fields.slp.path=FILE
name: coupled
n_modes: 3  # pairs of patterns
method: mca  # maximum covariance analysis, or cca: canonical correlation analysis
lag: 0  # time steps by which the second field comes after the first
n_pcs: null  # of each field: those that cca fits (10), or in which mca is tested (20)
n_surrogates: 199  # for each mode's p; 0 skips the test
n_folds: 7  # blocks of time that are held out; 0 skips them
seed: 0
area_weights: true  # weight each cell by the square root of its area
min_coverage: 0.5  # drop cells that have data at less than this share of the times
check_range: true  # refuse new data that lies absurdly far from the fitted data
device: auto  # or cpu, cuda, cuda:N
