root: README
subtrees:
  - caption: Start
    entries:
      - {file: notebooks/1_first_fit, title: A first fit}
      - {file: docs/configuration, title: Commands and reports}
      - {file: notebooks/gallery, title: Gallery}
      - {file: docs/glossary, title: Glossary}
  - caption: Data
    entries:
      - {file: docs/your-data, title: Opening files}
      - {file: docs/preparing, title: "Anomalies, trends and seasons"}
      - {file: docs/fields-and-lags, title: Several fields and lags}
      - {file: docs/indices, title: Indices and events}
      - {file: docs/large-fields, title: Large fields}
  - caption: Questions
    entries:
      - {file: docs/eof, title: "What are the patterns?"}
      - {file: docs/nlpca, title: "Is it curved?"}
      - {file: docs/isomap, title: "Is it folded?"}
      - {file: docs/cycles, title: "Is it cyclic?"}
      - {file: docs/regimes, title: "Is it clustered?"}
      - {file: docs/regression, title: "What responds?"}
      - {file: docs/coupled, title: "What is coupled?"}
      - {file: docs/comparing, title: "Which model?"}
      - {file: docs/classification, title: "Which phase?"}
      - {file: docs/forecasting, title: "What comes next?"}
      - {file: docs/events-and-forecasts, title: "Was it seen before, or foreseen?"}
  - caption: Studies
    entries:
      - {file: notebooks/2_monahan, title: Monahan (2001)}
      - {file: notebooks/3_tseng, title: Tseng (2022)}
      - {file: notebooks/4_asymmetry, title: "Has ENSO's asymmetry changed?"}
      - {file: notebooks/5_regimes, title: North Atlantic regimes}
      - {file: notebooks/6_model_ranking, title: "Which models bend like the observed ENSO?"}
  - caption: Evidence
    entries:
      - {file: docs/verdicts, title: "How often is a verdict wrong?"}
      - {file: docs/results, title: Results in observations}
      - {file: docs/methods, title: How NLPCA works}
      - {file: docs/benchmarks, title: Benchmarks}
  - caption: Reference
    entries:
      - {file: docs/api, title: The Python API}
      - {file: docs/site/reference, title: Every function and class}
      - {file: docs/figures, title: Figures}
      - {file: docs/pytorch, title: Your own networks}
      - {file: docs/model-file, title: Saved models and runs}
      - {file: docs/architecture, title: Architecture}
      - {file: CHANGELOG, title: Changelog}
