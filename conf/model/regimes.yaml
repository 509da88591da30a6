name: regimes
n_regimes: [2, 3, 4, 5, 6, 7, 8]  # a list is searched; one number gives that many k-means clusters
embedding:  # add any option of that model, as in +model.embedding.area_weights=false
  name: eof  # or isomap, nlpca
  n_modes: 10
n_starts: 100  # of k-means, for the clusters that are kept
n_surrogates: 199  # for the test against noise
seed: 0  # of those starts; the verdict does not depend on it
device: auto  # or cpu, cuda, cuda:N
