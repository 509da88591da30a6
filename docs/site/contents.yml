root: README
subtrees:
  - caption: Start
    entries:
      - {file: docs/choosing, title: "Which method?"}
      - {file: notebooks/1_first_fit, title: A first fit}
      - {file: notebooks/gallery, title: Gallery}
      - {file: docs/configuration, title: Commands and reports}
      - {file: docs/glossary, title: Glossary}
  - caption: Data
    entries:
      - {file: docs/your-data, title: Your data}
      - {file: docs/preparing, title: Preparing data}
      - {file: docs/large-fields, title: Large fields}
      - {file: docs/enso, title: Indices and events}
  - caption: Analyses
    entries:
      - {file: docs/nlpca, title: Nonlinear PCA}
      - {file: docs/eof, title: EOFs}
      - {file: docs/isomap, title: ISOMAP}
      - {file: docs/regimes, title: Regimes}
      - {file: docs/fields-and-lags, title: "Several fields, lags and cycles"}
      - {file: docs/regression, title: Regression and composites}
      - {file: docs/coupled, title: Coupled modes}
      - {file: docs/comparing, title: Comparing records}
      - {file: docs/classification, title: Classification}
      - {file: docs/forecasting, title: Forecasting}
      - {file: docs/events-and-forecasts, title: Analogues and ensembles}
      - {file: docs/figures, title: Figures}
      - {file: docs/pytorch, title: PyTorch}
  - caption: Worked examples
    entries:
      - {file: notebooks/2_monahan, title: Monahan (2001)}
      - {file: notebooks/3_tseng, title: Tseng (2022)}
      - {file: notebooks/4_asymmetry, title: "Has ENSO's asymmetry changed?"}
      - {file: notebooks/5_regimes, title: North Atlantic regimes}
      - {file: notebooks/6_model_ranking, title: "Which models bend like the observed ENSO?"}
  - caption: Reference
    entries:
      - {file: docs/api, title: The Python API}
      - {file: docs/site/reference, title: Every function and class}
      - {file: docs/methods, title: Methods}
      - {file: docs/results, title: Results}
      - {file: docs/verdicts, title: "How often is a verdict wrong?"}
      - {file: docs/benchmarks, title: Benchmarks}
      - {file: docs/model-file, title: Saved models and runs}
      - {file: docs/architecture, title: Architecture}
      - {file: CHANGELOG, title: Changelog}
