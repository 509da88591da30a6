"""What in the fitted data could mislead a reader. Each caution is given only where it applies."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nlpca.core.autoencoder.significance import MARGINAL
from nlpca.preprocess.samples import Samples
from nlpca.report.data_text import extent
from nlpca.runs.run import Run
from nlpca.runs.wording import counted

FEW_YEARS = 30
MUCH_OF_A_SERIES = 0.25  # of its variance
_LEADING_MODES = 3
_MANY_GAPS = 0.05
_GLOBAL_LATITUDES = 100  # degrees from south to north
_UNEQUAL_CELLS = 0.7  # the smallest cosine of latitude over the largest


def is_borderline(p: float) -> bool:
    """Whether `p` is within a factor of two of the level of significance."""
    return MARGINAL[0] < p <= MARGINAL[1]


def trend_share(values: np.ndarray, steps: np.ndarray) -> float:
    """The share of a series' variance that a straight line in time explains."""
    return _explained(values, steps - steps.mean())


def years_of(samples: Samples) -> float:
    """The years that the record spans, with its members end to end. NaN without dates."""
    spans = (np.ptp(samples.steps[samples.members == n]) + 1 for n in np.unique(samples.members))
    return sum(spans) / (samples.steps_per_year or np.nan)


def of_modes(model: Any, name: str) -> Iterator[str]:
    """Which of a model's leading modes follow a trend or the annual cycle. `name` is for a mode."""
    samples = model.samples_
    if not samples.steps_per_year:
        return
    scores = samples.unlabel(model.scores())[:, :_LEADING_MODES]
    angles = 2 * np.pi * np.outer(samples.steps / samples.steps_per_year, [1, 2])
    for number, values in enumerate(scores.T, 1):
        if (share := trend_share(values, samples.steps)) >= MUCH_OF_A_SERIES:
            yield (
                f"{name} {number} follows a trend: a straight line in time explains {share:.0%} "
                "of its variance. To study the variability alone, train with data.detrend=true."
            )
        if (share := _explained(values, np.cos(angles), np.sin(angles))) >= MUCH_OF_A_SERIES:
            yield (
                f"{name} {number} follows the annual cycle, which explains {share:.0%} of its "
                "variance. Unless that is your subject, train with data.anomalies=true."
            )


def of_data(run: Run) -> Iterator[str]:
    """Gaps, the domain and the weights, of the fitted data."""
    model, data = run.reducer, run.config.data
    layouts, n_samples = run.layouts, len(run.preprocessors[0].samples.steps)
    for layout in layouts:
        of = f" of {layout.name}" if len(layouts) > 1 else ""
        n_cells, dropped = len(layout.weights), layout.n_dropped_cells
        if (filled := layout.n_filled_values / (n_cells * n_samples)) >= _MANY_GAPS:
            yield (
                f"{filled:.0%} of the values{of} were missing, and were filled in from the leading "
                "linear patterns. That raises the share of variance that those patterns explain, "
                "and can hide a curve. Compare with a better observed period or region."
            )
        if dropped >= _MANY_GAPS * (n_cells + dropped):
            yield (
                f"{dropped:,} of the {n_cells + dropped:,} cells{of} were left out, since they "
                f"have data at under {model.min_coverage:.0%} of the times."
            )
        if empty := layout.n_dropped_times:
            yield f"The fit leaves out {counted(empty, 'time')}{of} without any data."
    if not {"lat", "lon"} <= set(layouts[0].mask.coords):
        return
    (south, north), lon = extent(layouts[0].mask)
    if lon is None and north - south >= _GLOBAL_LATITUDES and data.lat is None:
        yield (
            "The domain is global, so the leading modes mix regions that may have little to do "
            "with each other. If you meant one region, train with "
            "data.lat=[SOUTH,NORTH] data.lon=[WEST,EAST]."
        )
    widths = np.cos(np.radians([south, np.clip(0, south, north), north]))
    if not model.area_weights and widths.min() < _UNEQUAL_CELLS * widths.max():
        yield "Cells are not weighted by area, so the high latitudes may count for too much."


def _explained(values: np.ndarray, *columns: np.ndarray) -> float:
    basis, values = np.column_stack([np.ones(len(values)), *columns]), values.astype(float)
    fitted = basis @ np.linalg.lstsq(basis, values, rcond=1e-8)[0]
    return float(fitted.var() / values.var()) if values.var() else 0.0
