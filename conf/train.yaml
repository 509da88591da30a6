defaults:
  - data: simulated
  - model: nlpca
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

title: null       # of the report
overwrite: false  # replace a finished run in hydra.run.dir
scheduler: null   # a dask scheduler's address, whose workers then read fields that stay on disk
imports: []       # modules that define your own models, for model=own
repeat: null      # a run's folder, whose options then replace these defaults

# Further fields to fit with the main one, by name: options that replace those of `data`, as in
# +fields.ssh.path=ssh.nc +fields.ssh.lat=[-10,10]
fields: {}

# Further fits to the same data, by name: options that replace the model's.
variants: {}

# For model=nlpca. A count of 0 skips the step.
uncertainty:
  n_resamples: 200  # block bootstrap of mode 1
  n_folds: 5        # variance explained on held-out years

# For model=forecast: how its skill is measured.
hindcast:
  n_folds: null  # blocks of years, each held out in turn; by default 7
  until: null    # or fit up to this year or month, and test after it

# For model=forecast: free runs of climate models to learn from.
library:
  path: null      # a glob, as in 'library.path=cmip6/*.nc'; each file or folder that matches is a run
  variable: null  # needed if the files hold several
  level: null

# For model=isomap and model=eof, where ENSO phases are known.
classification:
  enabled: true      # validate and save a classifier of the phases
  protocol: blocked  # or paper
  lead: 0            # classify the phase this many months later
  dimensions: null   # numbers of leading modes to search
  drop_neutral: false  # leave out neutral months
  paper_tables: false  # also run all of Tseng's (2022) experiments
  seed: 0            # of the paper's random folds
  ssvm:              # the smooth support vector machine
    nu: 100.0         # the weight of the errors; a list is searched
    alpha: 10000.0    # the sharpness of the smoothing
    kernel: linear    # or gaussian, reduced
    gamma: null       # the kernel's sharpness; by default 1 / the features' total variance
    n_centres: 100    # of the reduced kernel
    solver: gradient  # or newton

hydra:
  # Hydra would write its own copy of the config before a finished run could be protected.
  output_subdir: null
  job:
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/sweep_${now:%Y-%m-%d_%H-%M-%S_%f}
  help:
    app_name: nlpca-train
