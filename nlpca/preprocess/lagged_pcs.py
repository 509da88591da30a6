"""Rows that hold each sample's leading PCs at several lags, and the maps that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import xarray as xr

from nlpca.core.estimator import Lagging, Timing
from nlpca.core.lags import lag_windows
from nlpca.core.linear.eof import EOFBasis
from nlpca.core.linear.estimator import EOFEstimator
from nlpca.errors import InputError
from nlpca.groups import Groups
from nlpca.memory import require_memory
from nlpca.preprocess.layout import Matrix
from nlpca.preprocess.rows import squared_lengths
from nlpca.preprocess.samples import Samples

_LEAST_WINDOWS = 3


@dataclass(eq=False)
class LaggedPCs:
    """Rows reduced to their leading PCs and joined with those of earlier times.

    The columns go lag by lag, and PC by PC within each. No matrix of cells times lags is formed.

    Attributes
    ----------
    lags : list of int
        Time steps into the past, in rising order.
    basis : EOFBasis
        The EOFs of the unlagged rows, with the PCs of every fitted time.
    samples : Samples
        The labels of those PCs.
    """

    lags: list[int]
    basis: EOFBasis
    samples: Samples

    def __post_init__(self) -> None:
        self.windows = _windows(self.samples, self.lags, _LEAST_WINDOWS)[1]
        pcs = self.basis.scores.cpu().numpy()
        self.centre = np.stack([pcs[rows].mean(0) for rows in self.windows.T])  # (lag, pc)

    @classmethod
    def fit(
        cls, rows: Matrix, samples: Samples, *, lags: list[int], n_pcs: int, device: str
    ) -> tuple[Self, Matrix, Samples]:
        """Embed the unlagged `rows`. Times without a whole window get no row."""
        if samples.frame.ndim > 1 and samples.frame.dims[0] not in ("time", "year"):
            raise InputError("With lags, an ensemble's axis of samples must be `time` or `year`.")
        ends, windows = _windows(samples, lags, _LEAST_WINDOWS)
        basis = EOFEstimator(n_modes=n_pcs, device=device).fit(rows, timing_of(samples)).basis_
        tensors = {key: getattr(basis, key).cpu() for key in ("patterns", "scores", "variances")}
        made = cls(lags, replace(basis, **tensors), samples)
        return (
            made,
            made._embedded(tensors["scores"].numpy(), windows),
            samples.with_whole_windows(ends),
        )

    def lagging(self) -> Lagging:
        """What an estimator needs to know of how its rows were made."""
        basis = self.basis
        omitted = max(basis.total_variance - float(basis.variances.sum()), 0.0) * len(self.lags)
        timing = timing_of(self.samples)
        return Lagging(basis.scores, timing, self.lags, self.windows, omitted, basis.patterns)

    def to_rows(self, rows: Matrix, samples: Samples) -> tuple[Matrix, Samples]:
        """New unlagged rows, embedded at the times that have a whole window among them."""
        dims, along = samples.frame.dims, self.samples.frame.dims[0]
        if "lead" in dims or not dims or dims[0] not in (along, "time", "year", "sample"):
            raise InputError(
                f"A model with lags needs a record along '{along}' that reaches {self.lags[-1]} "
                f"time steps back, but the data's sample axes are {list(dims)}. Join a forecast or "
                "a single map to the observations before it."
            )
        ends, windows = _windows(samples, self.lags, 1)
        return self._embedded(
            self.basis.project(rows).numpy(), windows
        ), samples.with_whole_windows(ends)

    def omitted_squares(self, rows: Matrix, samples: Samples) -> np.ndarray:
        """(window,): the sum of squares in each window of unlagged rows outside the kept PCs."""
        omitted = squared_lengths(rows) - self.basis.project(rows).square().sum(1).numpy()
        return omitted[_windows(samples, self.lags, 1)[1]].sum(1)

    def in_cells(
        self, rows: xr.DataArray, lag: int | None = None, *, with_mean: bool = True
    ) -> xr.DataArray:
        """Embedded (..., feature) rows as unlagged ones: (..., lag, feature), or of one `lag`."""
        rows, patterns = rows.transpose(..., "feature"), self.basis.patterns.numpy()
        pcs = rows.values.reshape(*rows.shape[:-1], *self.centre.shape) + (
            self.centre if with_mean else 0
        )
        chosen = slice(None) if lag is None else [self.lags.index(lag)]
        pcs = pcs[..., chosen, :]
        require_memory(
            8.0 * pcs[..., 0].size * patterns.shape[1],
            f"Building {pcs[..., 0].size:,} maps",
            "Pass fewer times at once, or choose one lag, as with lag=0.",
        )
        coords = {name: c for name, c in rows.coords.variables.items() if "feature" not in c.dims}
        labels = ("lag", np.array(self.lags)[chosen], {"long_name": "time steps into the past"})
        values = (pcs.reshape(-1, len(patterns)) @ patterns).reshape(*pcs.shape[:-1], -1)
        cells = xr.DataArray(values, coords | {"lag": labels}, (*rows.dims[:-1], "lag", "feature"))
        return cells if lag is None else cells.isel(lag=0, drop=True)

    def shares_within(self, eofs: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """(k,): products of (k, feature) rows within one field, over that field's variance.

        `eofs` are that field's columns of the patterns.
        """
        left, right = (rows.reshape(len(rows), len(self.lags), -1) for rows in (left, right))
        pcs, metric = self.basis.scores.numpy(), eofs @ eofs.T
        # The windows miss the ends of the record, so their covariance is not quite the record's.
        departures = (pcs[rows] - pcs[rows].mean(0) for rows in self.windows.T)
        excess = sum(x.T @ x / len(x) - pcs.T @ pcs / len(pcs) for x in departures)
        return (left @ metric * right).sum((1, 2)) / (len(self.lags) + (excess * metric).sum())

    def to_groups(self) -> Groups:
        """All of this, as groups of a NetCDF file."""
        saved = basis_to_dataset(self.basis)
        saved["scores"] = ("row", "mode"), self.basis.scores.numpy()
        saved["lags"] = "lag", self.lags
        return {"basis": saved.copy(deep=True), "samples": self.samples.to_dataset()}

    @classmethod
    def from_groups(cls, groups: Groups) -> Self:
        """The inverse of `to_groups`."""
        saved = groups["basis"]
        basis = basis_from_dataset(saved, torch.from_numpy(saved["scores"].values))
        return cls(saved["lags"].values.tolist(), basis, Samples.from_dataset(groups["samples"]))

    def _embedded(self, pcs: np.ndarray, windows: np.ndarray) -> np.ndarray:
        require_memory(
            8.0 * windows.size * pcs.shape[1],
            f"Embedding {pcs.shape[1]} PCs of {len(windows):,} samples at {len(self.lags):,} lags",
            "Use fewer lags, or lower n_lag_pcs.",
        )
        rows = pcs[windows]
        rows -= self.centre
        return rows.reshape(len(windows), -1)


def basis_to_dataset(basis: EOFBasis) -> xr.Dataset:
    """EOFs as the model file holds them, without their scores."""
    patterns = ("mode", "feature"), basis.patterns.cpu().numpy()
    saved = xr.Dataset({"patterns": patterns, "variances": ("mode", basis.variances.cpu().numpy())})
    return saved.assign(total_variance=basis.total_variance)


def basis_from_dataset(saved: xr.Dataset, scores: torch.Tensor) -> EOFBasis:
    """The inverse of `basis_to_dataset`."""
    return EOFBasis(
        patterns=torch.from_numpy(saved["patterns"].values),
        scores=scores,
        variances=torch.from_numpy(saved["variances"].values),
        total_variance=float(saved["total_variance"]),
    )


def timing_of(samples: Samples, lagging: Lagging | None = None) -> Timing:
    """When each of these samples was observed."""
    return Timing(samples.steps.copy(), samples.members.copy(), samples.steps_per_year, lagging)


def _windows(samples: Samples, lags: Sequence[int], least: int) -> tuple[np.ndarray, np.ndarray]:
    require_memory(
        8.0 * len(samples.steps) * len(lags), f"A window of {len(lags):,} lags", "Use fewer lags."
    )
    ends, windows = lag_windows(samples.steps, samples.members, lags)
    if len(ends) < least:
        raise InputError(
            f"With lags up to {lags[-1]}, a sample needs the {lags[-1]} time steps before it, "
            f"without a gap. Of {len(samples.steps)} samples {len(ends)} have them, and at least "
            f"{least} must. Use a longer record, or shorter lags."
        )
    return ends, windows
