# @package _global_
defaults:
  - override /data: ersst
  - override /model: isomap

title: El Niño and La Niña by ISOMAP, after Tseng (2022)

# With a global file, data.lat=null data.lon=null takes the globe.
data:
  lat: [-30, 30]
  lon: [120, -60]
  time: [1980, 2021]

model:
  n_modes: 20
  n_neighbors: 44
  min_separation: 0  # the paper links consecutive months too
  area_weights: false

classification:
  paper_tables: true

paper:
  citation: Tseng (2022), Atmosphere 13, 919
  values:
    - ["PCA, El Niño: training error", classification.tables.el_nino.pca_train_error, 0.0525]
    - ["PCA, El Niño: test error", classification.tables.el_nino.pca_test_error, 0.1115]
    - ["PCA, La Niña: training error", classification.tables.la_nina.pca_train_error, 0.0525]
    - ["PCA, La Niña: test error", classification.tables.la_nina.pca_test_error, 0.1001]
    - ["ISOMAP, El Niño: training error", classification.tables.el_nino.train_error, 0.0385]
    - ["ISOMAP, El Niño: test error", classification.tables.el_nino.test_error, 0.0922]
    - ["ISOMAP, La Niña: training error", classification.tables.la_nina.train_error, 0.0545]
    - ["ISOMAP, La Niña: test error", classification.tables.la_nina.test_error, 0.0801]
    - [The best number of neighbours for El Niño, classification.neighbour_search.el_nino.n_neighbors, 44]
    - [The best number of neighbours for La Niña, classification.neighbour_search.la_nina.n_neighbors, 44]
    - [Test error without neutral months, classification.without_neutral.el_nino.test_error, 0.01]
