"""Records' bends on the scale of the reference's, and the ranking of their models.

The reference's map r is its true bend plus noise of covariance V. It scores 1 against itself, but
a perfect model lacks that noise, and scores only 1 - tr V on average, with V in units of |r|^2.
Every test here is against that lower score.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import false_discovery_control

from nlpca.core.linear.eof import leading_eofs
from nlpca.preprocess.layout import Layout, Matrix
from nlpca.preprocess.rows import rotated
from nlpca.preprocess.samples import Samples
from nlpca.statistics.bend import MOST_REFITS, N_PCS, Anomalies, as_bend_map
from nlpca.statistics.estimates import Estimate, interval, traces, welch_p
from nlpca.tiles.matrix import Tiles, panels, tiled

LEAST_WINDOWS = 4
"""Fewer separate windows say too little of a model's spread."""

_LEAST_LENGTH = 0.5  # of the reference's; a shorter member bends too little to stand for a window
_OVERLAP = 4  # how many windows hold each sample
_MODEL_COLUMNS = (
    *("model_bend", "model_bend_low", "model_bend_high", "n_members", "member_spread"),
    *("window_min", "window_max", "n_windows", "model_p_value"),
)


class ReferenceBend:
    """The reference's bend, as a yardstick for weighted (sample, cell) rows on its cells.

    Every record's members have lost a trend of `trend_degree`. `level` is that of the intervals.
    """

    def __init__(
        self, rows: Matrix, samples: Samples, layout: Layout, trend_degree: int, level: float
    ) -> None:
        self.layout, self.trend_degree, self.level = layout, trend_degree, level
        record, weights = self._with_weights(rows, samples)
        maps, _ = _products(rows, np.c_[record.pcs, weights], np.empty((rows.shape[1], 0)))
        eofs, (whole, *refits) = np.split(maps, [record.pcs.shape[1]])
        bend = Estimate(whole, np.array(refits))
        self.size, self.n_samples = bend.size, len(samples.steps)
        # (cell, direction): the bend itself, and then the EOFs, which hold most of its noise.
        directions, triangle = np.linalg.qr(np.c_[bend.value, eofs.T])
        self.directions = directions / triangle[0, 0]
        trace, trace_of_square = traces(bend.departures / bend.size)
        error, degrees_of_freedom = bend.along(self.directions[:, 0]).error
        self.perfect = 1 - trace
        # The variance of |noise|^2 is 2 tr V^2, of which the jackknife along r holds one half.
        self.perfect_error = np.sqrt(error**2 + trace_of_square), degrees_of_freedom

    def measure(
        self, rows: Matrix, samples: Samples, eofs: np.ndarray
    ) -> tuple[dict[str, Any], np.ndarray]:
        """A record's bend, with those of its members and their windows, and its PCs.

        The PCs are those on the (cell, pc) `eofs`, and come from the same read.
        """
        record, design = self._with_weights(rows, samples)
        maps, projected = _products(rows, design, np.c_[eofs, self.directions])
        pcs, along_directions = np.split(projected, [eofs.shape[1]], axis=1)
        own, record = Estimate(maps[0], maps[1:]), replace(record, rows=along_directions)
        bend = own.along(self.directions[:, 0])
        low, high = bend.stretched_interval(self.level)
        members, windows, weights, n_separate = [], [], [], 0.0
        for member in np.unique(samples.members):
            chosen = np.flatnonzero(samples.members == member)
            whole, *parts = record.bend_maps([chosen, *self._windows(chosen)])
            members.append(whole[0])
            windows += parts
            length = len(chosen) / self.n_samples
            weights += [length / len(parts)] * len(parts)
            n_separate += max(length, 1) if length >= _LEAST_LENGTH else np.nan
        return {
            "bend": bend.value,
            "bend_low": low,
            "bend_high": high,
            "bend_size": own.size,
            "bend_p_value": own.p_value,
            "bend_correlation": bend.value * self.size / own.size if own.size else np.nan,
            "bend_map": as_bend_map(own.value, self.layout),
            "member_bend": _numbered(members, "member"),
            # `ranked` uses these up.
            "refit_changes": _numbered(bend.refits - bend.value, "block"),
            "windows": _numbered(windows, "window", "direction"),
            "weights": _numbered(weights, "window"),
            "n_separate": n_separate,
        }, pcs

    def ranked(self, runs: xr.Dataset) -> xr.Dataset:
        """The rows along `dataset`, of which the reference's is the first, with their models'."""
        ends = interval(self.perfect, *self.perfect_error, self.level)
        runs["bend_low"][0], runs["bend_high"][0] = ends
        others = runs.isel(dataset=slice(1, None))
        rows = {
            name: self._model(others.isel(dataset=others["source_id"] == name))
            for name in dict.fromkeys(others["source_id"].values)
        }
        models = pd.DataFrame(list(rows.values()), pd.Index(rows, object), _MODEL_COLUMNS, float)
        models["model_p_value"] = false_discovery_control(models["model_p_value"].to_numpy())
        models = models.sort_values("model_bend", key=lambda bend: abs(bend - 1), kind="stable")

        bends = models["model_bend"]
        error = bends.sem(), len(bends) - 1  # NaN for one model
        p_value = welch_p(bends.mean() - self.perfect, error, self.perfect_error)
        runs = runs.drop_dims(["block", "window", "direction"]).drop_vars("n_separate")
        runs.update(models.astype({"n_members": int}).rename_axis("model").to_xarray())
        return runs.assign(mean_bend=bends.mean(), mean_bend_p_value=p_value)

    def _with_weights(self, rows: Matrix, samples: Samples) -> tuple[Anomalies, np.ndarray]:
        """A record, and the (sample, part) weights of its bend and of the jackknife's refits."""
        pcs = leading_eofs(rotated(rows), N_PCS, "cpu").scores.numpy()
        record = Anomalies(rows, pcs, samples, self.trend_degree)
        return record, record.bend_weights([record.whole, *record.without_each_block()])

    def _model(self, runs: xr.Dataset) -> tuple[float, ...]:
        """One model's `_MODEL_COLUMNS`. Its runs count by their lengths.

        They lose the same block together, so that a forcing which they share counts once.
        """
        shares = runs["n_samples"].values / runs["n_samples"].values.sum()
        mean = shares @ runs["bend"].values
        changes = runs["refit_changes"].dropna("block", how="all").fillna(0)
        bend = Estimate(mean, mean + shares @ changes.values)
        members = pd.Series(runs["member_bend"].values.ravel()).dropna()
        present = runs["weights"].notnull().values
        windows, weights = runs["windows"].values[present], runs["weights"].values[present]
        if (n_windows := runs["n_separate"].values.sum()) >= LEAST_WINDOWS:
            p_value = _spread_p_value(windows, weights, n_windows, bend.error[0])
        else:
            p_value = welch_p(mean - self.perfect, bend.error, self.perfect_error)
        return (
            *(mean, *bend.stretched_interval(self.level), len(members), members.std()),
            *(windows[:, 0].min(), windows[:, 0].max(), n_windows, p_value),
        )

    def _windows(self, member: np.ndarray) -> list[np.ndarray]:
        """Runs of the reference's length. They wrap round, so that all samples count alike."""
        if len(member) <= self.n_samples:
            return [member]
        count = min(_OVERLAP * len(member) // self.n_samples, MOST_REFITS)
        starts = np.arange(count) * len(member) // count
        return [np.roll(member, -start)[: self.n_samples] for start in starts]


def _products(rows: Matrix, left: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
    """`left.T @ rows` and `rows @ right`, in one read."""
    left = left.astype(rows.dtype)

    def add_up(tiles: Tiles) -> list[np.ndarray]:
        maps, series = np.zeros((left.shape[1], len(right))), np.zeros((len(left), right.shape[1]))
        for part, columns, block in panels(tiles):
            maps[:, columns] += left[part].T @ block
            series[part] += block @ right[columns]
        return [maps, series]

    return tiled(rows).summed(add_up)


def _numbered(values: Any, *dims: str) -> xr.DataArray:
    """With labels along the first axis, so that records with more and fewer can be joined."""
    return xr.DataArray(np.array(values), {dims[0]: np.arange(len(values))}, dims)


def _spread_p_value(
    windows: np.ndarray, weights: np.ndarray, n_separate: float, error: float
) -> float:
    """The p of the reference being one more of a model's (window, direction) bends.

    The weights sum to the model's length over the reference's. A member that is shorter than the
    reference is one window, which varies more by the inverse of its weight. The `error` of the
    model's mean counts twice: the windows lie that much nearer to it than to the true mean, and
    the reference that much further.
    """
    mean = np.average(windows, axis=0, weights=weights)
    departures = (windows - mean) * np.sqrt(weights)[:, None]
    trace, trace_of_square = traces(departures / np.sqrt(n_separate - 1))
    variance = np.square(departures[:, 0]).sum() / n_separate + 2 * error**2 + trace_of_square
    # Overlapping windows estimate a variance as well as half as many separate ones again would.
    degrees_of_freedom = min(1.5 * (n_separate - 1), len(windows) - 1)
    return welch_p(mean[0] - (1 - trace), (np.sqrt(variance), degrees_of_freedom))
