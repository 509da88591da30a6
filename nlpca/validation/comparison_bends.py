"""Records' bends on the scale of the reference's, and the ranking of their models.

The reference's map r is its true bend plus noise of covariance V. It scores 1 against itself, but
a perfect model lacks that noise, and scores only 1 - tr V on average, with V in units of |r|^2.
Every test here is against that lower score.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import false_discovery_control

from nlpca.core.linear.eof import leading_eofs
from nlpca.preprocess.layout import Layout, Matrix
from nlpca.preprocess.samples import Samples
from nlpca.statistics.bend import (
    MOST_REFITS,
    N_PCS,
    Estimate,
    as_bend_map,
    bend_maps,
    interval,
    traces,
    welch_p,
)
from nlpca.tiles.matrix import TiledMatrix

LEAST_WINDOWS = 4
"""Fewer separate windows say too little of a model's spread."""

_LEAST_LENGTH = 0.5  # of the reference's; a shorter member bends too little to stand for a window
_OVERLAP = 4  # how many windows hold each sample
_MODEL_COLUMNS = (
    *("model_bend", "model_bend_low", "model_bend_high", "n_members", "member_spread"),
    *("window_min", "window_max", "n_windows", "model_p_value"),
)


class ReferenceBend:
    """The reference's bend, as a yardstick for weighted (sample, cell) rows on its cells."""

    def __init__(self, rows: Matrix, samples: Samples, layout: Layout) -> None:
        eofs = leading_eofs(rows, N_PCS, "cpu")
        bend = Estimate.of_bend(rows, eofs.scores.numpy(), samples.year_blocks())
        # (cell, direction): the bend itself, and then the EOFs, which hold most of its noise.
        directions, triangle = np.linalg.qr(np.c_[bend.value, eofs.patterns.numpy().T])
        self.directions = directions / triangle[0, 0]
        self.size, self.n_samples, self.layout = bend.size, len(samples.steps), layout

    def measure(self, rows: Matrix, samples: Samples, level: float) -> dict[str, Any]:
        """A record's bend, and those of its members and their windows."""
        pcs = leading_eofs(rows, N_PCS, "cpu").scores.numpy()
        own = Estimate.of_bend(rows, pcs, samples.year_blocks())
        bend, error, degrees_of_freedom = own.along(self.directions[:, 0])
        low, high = own.interval_along(self.directions[:, 0], level)
        matrix = rows if isinstance(rows, TiledMatrix) else TiledMatrix.of(rows, 1)
        members, windows, weights, n_separate = [], [], [], 0.0
        for member in np.unique(samples.members):
            chosen = np.flatnonzero(samples.members == member)
            subsets = [np.arange(len(chosen)), *self._windows(len(chosen))]
            whole, *parts = bend_maps(matrix.select(chosen), pcs[chosen], subsets) @ self.directions
            members.append(whole[0])
            windows += parts
            length = len(chosen) / self.n_samples
            weights += [length / len(parts)] * len(parts)
            n_separate += max(length, 1) if length >= _LEAST_LENGTH else np.nan
        numbered = {"window": np.arange(len(windows))}
        return {
            "bend": bend,
            "bend_low": low,
            "bend_high": high,
            "bend_error": error,
            "bend_degrees_of_freedom": degrees_of_freedom,
            "bend_size": own.size,
            "bend_p_value": own.p_value,
            "bend_correlation": bend * self.size / own.size if own.size else np.nan,
            "bend_map": as_bend_map(own.value, self.layout),
            "member_bend": xr.DataArray(members, {"member": np.arange(len(members))}),
            # `ranked` uses these up.
            "windows": xr.DataArray(np.array(windows), numbered, ("window", "direction")),
            "weights": xr.DataArray(weights, numbered),
            "n_separate": n_separate,
            "noise": ("trace", list(traces(own.departures / self.size))),
        }

    def _windows(self, n_samples: int) -> list[np.ndarray]:
        """Runs of the reference's length. They wrap round, so that all samples count alike."""
        if n_samples <= self.n_samples:
            return [np.arange(n_samples)]
        count = min(_OVERLAP * n_samples // self.n_samples, MOST_REFITS)
        starts = np.arange(count) * n_samples // count
        return [(start + np.arange(self.n_samples)) % n_samples for start in starts]


def ranked(runs: xr.Dataset) -> xr.Dataset:
    """The rows along `dataset`, of which the reference's is the first, with their models'."""
    level, reference = runs.attrs["level"], runs.isel(dataset=0)
    trace, trace_of_square = reference["noise"].values
    # The variance of |noise|^2 is 2 tr V^2, of which the jackknife along r holds one half.
    error = np.sqrt(reference["bend_error"].item() ** 2 + trace_of_square)
    perfect, perfect_error = 1 - trace, (error, reference["bend_degrees_of_freedom"].item())
    runs["bend_low"][0], runs["bend_high"][0] = interval(perfect, *perfect_error, level)

    sources = runs["source_id"].values
    rows = {}
    for name in dict.fromkeys(sources[1:]):
        own = runs.isel(dataset=1 + np.flatnonzero(sources[1:] == name))
        rows[name] = _model(own, perfect, perfect_error)
    models = pd.DataFrame(list(rows.values()), pd.Index(rows, object), _MODEL_COLUMNS, float)
    models["model_p_value"] = false_discovery_control(models["model_p_value"].to_numpy())
    models = models.sort_values("model_bend", key=lambda bend: abs(bend - 1), kind="stable")

    bends, p_value = models["model_bend"], np.nan
    if len(bends) > 1:
        p_value = welch_p(bends.mean() - perfect, (bends.sem(), len(bends) - 1), perfect_error)
    runs = runs.drop_dims(["window", "direction", "trace"]).drop_vars("n_separate")
    runs.update(models.astype({"n_members": int}).rename_axis("model").to_xarray())
    return runs.assign(mean_bend=bends.mean(), mean_bend_p_value=p_value)


def _model(
    runs: xr.Dataset, perfect: float, perfect_error: tuple[float, float]
) -> tuple[float, ...]:
    """One model's `_MODEL_COLUMNS`. Its runs count by their lengths."""
    shares = runs["n_samples"].values / runs["n_samples"].values.sum()
    bend = shares @ runs["bend"].values
    errors = zip(
        shares * runs["bend_error"].values, runs["bend_degrees_of_freedom"].values, strict=True
    )
    below, above = (
        np.linalg.norm(shares * (runs[end].values - runs["bend"].values))
        for end in ("bend_low", "bend_high")
    )
    members = pd.Series(runs["member_bend"].values.ravel()).dropna()
    present = runs["weights"].notnull().values
    windows, weights = runs["windows"].values[present], runs["weights"].values[present]
    if (n_windows := runs["n_separate"].values.sum()) >= LEAST_WINDOWS:
        p_value = _spread_p_value(windows, weights, n_windows)
    else:
        p_value = welch_p(bend - perfect, *errors, perfect_error)
    return (
        *(bend, bend - below, bend + above, len(members), members.std()),
        *(windows[:, 0].min(), windows[:, 0].max(), n_windows, p_value),
    )


def _spread_p_value(windows: np.ndarray, weights: np.ndarray, n_separate: float) -> float:
    """The p of the reference being one more of a model's (window, direction) bends.

    The weights sum to the model's length over the reference's. A member that is shorter than the
    reference is one window, which varies more by the inverse of its weight.
    """
    total, mean = weights.sum(), np.average(windows, axis=0, weights=weights)
    departures = (windows - mean) * np.sqrt(weights / (n_separate - 1))[:, None]
    trace, trace_of_square = traces(departures)
    variance = np.square(departures[:, 0]).sum() * (1 + 1 / total) + trace_of_square
    # Overlapping windows estimate a variance as well as half as many separate ones again would.
    degrees_of_freedom = min(1.5 * (n_separate - 1), len(windows) - 1)
    return welch_p(mean[0] - (1 - trace), (np.sqrt(variance), degrees_of_freedom))
