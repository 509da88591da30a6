# @package _global_
defaults:
  - override /data: ersst
  - override /model: nlpca

title: Tropical Pacific SST, after Monahan (2001)

data:
  lat: [-19, 19]
  lon: [125, -69]
  time: [1950, 1998]
  nino_box: monahan

model:
  n_modes: 2
  hidden: [[4], [3]]
  n_members: 20
  selection: monahan
  validation: random
  arc_length: false
  area_weights: false

variants:
  modal_by_rule:
    hidden: [1, 2, 3, 4, 5, 6, 7, 8]
  nonmodal:
    modal: false
    hidden: 6
  nonmodal_by_rule:
    modal: false
    hidden: [1, 2, 3, 4, 5, 6, 7, 8]

paper:
  citation: Monahan (2001), J. Climate 14, 219-233, from an older SST reconstruction
  values:
    - [EOF 1's share, eof.share_1, 0.576]
    - [EOF 2's share, eof.share_2, 0.109]
    - [EOF 3's share, eof.share_3, 0.068]
    - [All 10 EOFs' share, eof.share_all, 0.914]
    - [Mode 1's share, models.model.mode_1.fev, 0.633]
    - [Mode 2's share, models.model.mode_2.fev, 0.111]
    - [The 2-D nonmodal fit's share, models.nonmodal.mode_1.fev, 0.722]
    - [The width that the rule picks for mode 1, models.modal_by_rule.mode_1.width, 4]
    - [The width that the rule picks for mode 2, models.modal_by_rule.mode_2.width, 3]
    - [The width that the rule picks for the 2-D fit, models.nonmodal_by_rule.mode_1.width, 6]
    - [Correlation of mode 1 with Niño-3.4, correlations.alpha_1.index, 0.88]
    - [Correlation of mode 1 with mode 2, correlations.alpha_1.alpha_2, -0.06]
    - [Correlation of the 2-D fit's first score with Niño-3.4, correlations.nonmodal_gamma_1.index, 0.92]
    - [Correlation of that score with mode 1, correlations.nonmodal_gamma_1.alpha_1, 0.87]
    - [Pattern correlation of the antisymmetric composite with EOF 1, composites.antisymmetric_with_eof_1, 0.975]
    - [Pattern correlation of the symmetric composite with EOF 2, composites.symmetric_with_eof_2, 0.90]
