"""Figures from labelled results. Each takes `ax`, and returns its matplotlib figure."""

from nlpca.plot.along_axis import maps_by, sections_by
from nlpca.plot.animations import animate_maps, animate_trajectory
from nlpca.plot.classification_errors import error_differences, errors_by_dimension, errors_by_k
from nlpca.plot.compared_records import alpha_ranking, bend_ranking, compared_curves
from nlpca.plot.embeddings import embedding, event_distances, forecast_members, trajectory
from nlpca.plot.evidence import held_out_variance, significance, sweep
from nlpca.plot.forecast_charts import (
    forecast_skill,
    plume,
    reliability,
    skill_by_lead,
    skill_by_month,
    skill_by_season,
    skill_maps,
)
from nlpca.plot.manifolds import curve, surface
from nlpca.plot.patterns import (
    analogue_maps,
    compared_patterns,
    composite_maps,
    correlation_maps,
    eof_maps,
    event_type_maps,
    maps,
    maps_along,
    regression_maps,
    response_maps,
)
from nlpca.plot.regime_charts import regime_density, regime_evidence, regime_lifetimes
from nlpca.plot.spectra import eof_spectrum, residual_variance
from nlpca.plot.time_series import series
from nlpca.plot.width_choice import widths

__all__ = [
    "alpha_ranking",
    "analogue_maps",
    "animate_maps",
    "animate_trajectory",
    "bend_ranking",
    "compared_curves",
    "compared_patterns",
    "composite_maps",
    "correlation_maps",
    "curve",
    "embedding",
    "eof_maps",
    "eof_spectrum",
    "error_differences",
    "errors_by_dimension",
    "errors_by_k",
    "event_distances",
    "event_type_maps",
    "forecast_members",
    "forecast_skill",
    "held_out_variance",
    "maps",
    "maps_along",
    "maps_by",
    "plume",
    "regime_density",
    "regime_evidence",
    "regime_lifetimes",
    "regression_maps",
    "reliability",
    "residual_variance",
    "response_maps",
    "sections_by",
    "series",
    "significance",
    "skill_by_lead",
    "skill_by_month",
    "skill_by_season",
    "skill_maps",
    "surface",
    "sweep",
    "trajectory",
    "widths",
]
