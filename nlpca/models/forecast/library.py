"""A seasonal ridge regression that is learned from climate models' runs, one run at a time.

It works on the runs' own leading EOFs, so it knows nothing of the observations but their grid, and
one fit serves every fold of a hindcast. The predictors are each PC's means over recent windows,
each also times the cosine and sine of the start's month. Only their sums of products are kept.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from nlpca.conventions.units import conversion
from nlpca.core.forecasting.mixing import recent_means
from nlpca.core.forecasting.normals import Normals
from nlpca.core.lags import lag_windows
from nlpca.core.linear.eof import leading_eofs
from nlpca.errors import InputError
from nlpca.grids.axes import as_field, map_dims
from nlpca.grids.cells import flat_areas
from nlpca.grids.overlaps import overlap_shares
from nlpca.models.forecast.inputs import at_months, monthly_field
from nlpca.models.forecast.raw_field import ocean_of, projected
from nlpca.notices import report_dropped
from nlpca.reading.field_files import open_field
from nlpca.times.axis import look_ahead
from nlpca.times.calendar import month_number

Run = xr.DataArray | str | os.PathLike[str] | dict[str, Any]
Runs = Sequence[Run] | Mapping[str, Run]

_N_PCS = 20
_EDGES = (0, 1, 2, 3, 6, 9, 12, 18, 24)  # of the windows, in months before the start
_PENALTY = 400.0  # for PCs whose variances sum to 1
_SAMPLED_RUNS, _SAMPLED_MAPS = 6, 1200  # for the EOFs
_LEAST_COVER = 0.9
_LEAST_MONTHS = 120
_MOST_ALIKE = 0.4  # the correlation of monthly changes; a free run's is 0 give or take 0.05
_ANGLES = 2 * np.pi * np.arange(12) / 12
_HARMONICS = np.column_stack([np.ones(12), np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True)
class Library:
    """What the runs have taught. Cells are those of the observed field, land included."""

    projection: np.ndarray  # (grid cell, pc): from a map to its PCs
    edges: np.ndarray
    leads: np.ndarray
    coefficients: np.ndarray  # (calendar month of the start, window and pc, lead, pattern)
    patterns: np.ndarray  # (pattern, cell) of the target
    n_runs: int
    n_starts: int

    @classmethod
    def fit(
        cls,
        runs: Runs,
        observed: xr.DataArray,
        box: np.ndarray | None,
        leads: np.ndarray,
        longest_lag: int,
    ) -> Self:
        """Learn to forecast the sum of the cells times `box` or, without one, the whole field."""
        named = named_runs(runs)
        areas = flat_areas(observed, map_dims(observed)) * ocean_of(observed).values.ravel()
        eofs = _eofs(named, observed, areas)
        projection = (eofs * np.sqrt(areas)).T
        patterns = eofs / np.sqrt(np.where(areas > 0, areas, np.inf))
        columns, n_pcs, outputs = projection, len(eofs), slice(None)
        if box is not None:
            columns, patterns, outputs = np.c_[projection, box], np.ones((1, 1)), slice(-1, None)
        edges = np.array([edge for edge in _EDGES if edge <= longest_lag + 1])
        size, n_runs, n_starts = n_pcs * (len(edges) - 1), 0, 0
        sums = np.zeros((12, size, size + len(leads) * len(patterns)))
        seen = month_number(observed["time"])
        observed_pcs = _departures(projected(observed, projection), seen)
        for name, months, values, to_grid in _read(named, observed, areas):
            series = _departures(values @ (to_grid.T @ columns).astype(values.dtype), months)
            _require_free(name, series[:, :n_pcs], at_months(observed_pcs, seen, months))
            # So every run counts alike, whatever its units and the strength of its variations.
            series /= np.sqrt(series[:, :n_pcs].var(0).sum())
            starts = months[lag_windows(months, 0 * months, [edges[-1] - 1])[0]]
            recent = np.hstack(list(recent_means(series[:, :n_pcs], months, starts, edges)))
            # Beyond the run's end the target counts as normal, so no lead costs another a start.
            later = np.nan_to_num(at_months(series[:, outputs], months, starts[:, None] + leads))
            rows = np.hstack([recent, later.reshape(len(starts), -1)])
            for month in range(12):
                own = rows[starts % 12 == month]
                sums[month] += own[:, :size].T @ own
            n_runs, n_starts = n_runs + 1, n_starts + len(starts)
        coefficients = _seasonal_ridge(sums).reshape(12, size, len(leads), -1)
        return cls(projection, edges, leads, coefficients, patterns, n_runs, n_starts)


@dataclass(frozen=True)
class Learned:
    """A fitted library, given as the option `library` so that refits need not read the runs."""

    library: Library | None


@dataclass(frozen=True)
class LibraryGuess:
    """A library's forecasts from the observed departures of its (time, pc) PCs."""

    library: Library
    pcs: np.ndarray
    months: np.ndarray
    normals: Normals  # the target's

    def __call__(self, starts: np.ndarray, lead: int) -> np.ndarray:
        """(start, cell) standardised departures."""
        library = self.library
        recent = np.hstack(list(recent_means(self.pcs, self.months, starts, library.edges)))
        coefficients = library.coefficients[:, :, np.searchsorted(library.leads, lead)]
        amounts = np.einsum("sf,sfp->sp", recent, coefficients[starts % 12])
        return self.normals.standardised(amounts @ library.patterns, starts + lead)

    def share(self, n_observed: int) -> float:
        """Its weight beside a regression on so many observed starts, until they show otherwise.

        It is a half for 36 times as many starts, and three quarters for 324 times.
        """
        return 1 / (1 + 6 * np.sqrt(n_observed / self.library.n_starts))


def named_runs(runs: Any) -> dict[str, Any]:
    """The option `library` as a dict, after checking its form."""
    if isinstance(runs, list | tuple):
        runs = {f"number {place + 1}": run for place, run in enumerate(runs)}
    if not (isinstance(runs, dict) and runs and all(isinstance(name, str) for name in runs)):
        raise InputError(
            "library must be a list of model runs, or a dict of them by name. Each is a field or "
            f"a path, as in sorted(glob.glob('cmip6/*.nc')), not {runs!r:.60}."
        )
    return runs


def _read(
    runs: dict[str, Any], observed: xr.DataArray, areas: np.ndarray
) -> Iterator[tuple[str, np.ndarray, np.ndarray, Any]]:
    """Each run's name, months, (time, own cell) values, and (cell, own cell) regridding weights.

    Each member of an ensemble is a run. A few patterns are cheaper to regrid than all its maps.
    """
    for name, run in runs.items():
        try:
            if run is None:
                raise InputError("A model file holds no runs. To fit again, set `library` anew.")
            if isinstance(run, str | os.PathLike):
                run = open_field(run)
            run = open_field(**run) if isinstance(run, dict) else as_field(run)
            is_ensemble = "member" in run.dims
            for member in run.transpose("member", ...) if is_ensemble else [run]:
                yield name, *_on_own_cells(monthly_field(member), observed, areas)
        except InputError as error:
            raise InputError(f"The library's run {name}: {error}") from error


def _on_own_cells(
    run: xr.DataArray, observed: xr.DataArray, areas: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Any]:
    if not map_dims(run) or run.dims != ("time", *map_dims(run)) or look_ahead(run):
        raise InputError(f"It must hold unsmoothed monthly maps, but its axes are {run.dims}.")
    conversion(run.attrs, observed.attrs)  # refuses another quantity
    shares = overlap_shares(run, observed)
    used = np.unique(shares.indices)
    values = np.asarray(run.data.reshape(len(run), -1).take(used, axis=1))
    known = np.isfinite(values)
    times = known.any(1)
    report_dropped(times.sum(), len(times), "months of a library's run, whose maps are empty")
    cells = known[times].all(0) & (values[times] != values[times][:1]).any(0)
    shares, months = shares[:, used[cells]], month_number(run["time"])[times]
    covered = shares.sum(1)
    if (cover := np.average(covered > 0, weights=areas)) < _LEAST_COVER:
        raise InputError(
            f"Its cells that vary and have no gaps cover only {cover:.0%} of the observed field. "
            "Give the whole region, or crop the observations."
        )
    if len(lag_windows(months, 0 * months, [_EDGES[-1]])[0]) < _LEAST_MONTHS - _EDGES[-1]:
        raise InputError(f"It needs {_LEAST_MONTHS} months in a row. Join its files, or drop it.")
    return months, values[times][:, cells], shares / np.maximum(covered, 1e-12)[:, None]


def _departures(values: np.ndarray, months: np.ndarray) -> np.ndarray:
    """Values less their annual cycle and trend, whose degree is 1 for each 60 years, up to 3."""
    degree = min(1 + np.ptp(months) // 720, 3)
    return np.nan_to_num(values - Normals.fit(values, months, degree).at(months))


def _eofs(runs: dict[str, Any], observed: xr.DataArray, areas: np.ndarray) -> np.ndarray:
    """(pc, cell) EOFs of area-weighted maps from a few runs, which are spread over the library."""
    few = list(runs)[:: -(-len(runs) // _SAMPLED_RUNS)]
    rng, maps = np.random.default_rng(0), []
    for name in few:
        _, months, values, to_grid = next(_read({name: runs[name]}, observed, areas))
        chosen = rng.permutation(_departures(values, months))[: _SAMPLED_MAPS // len(few)]
        weighted = (to_grid @ chosen.T).T * np.sqrt(areas)
        maps.append((weighted / weighted.std()).astype(np.float32))
    return leading_eofs(np.concatenate(maps), _N_PCS, "cpu").patterns.numpy()


def _require_free(name: str, run: np.ndarray, observed: np.ndarray) -> None:
    """Raise if a run's (time, pc) PCs follow the observed, which would leak the test years."""
    shared = np.isfinite(observed[:, 0])
    if shared.sum() >= _LEAST_MONTHS // 2:
        changes = [np.diff(pcs[shared], axis=0).ravel() for pcs in (run, observed)]
        if (alike := np.corrcoef(changes)[0, 1]) > _MOST_ALIKE:
            raise InputError(
                f"The library's run {name} follows the observations from month to month (r = "
                f"{alike:.2f}), so it would give their future away. Use only free-running models."
            )


def _seasonal_ridge(sums: np.ndarray) -> np.ndarray:
    """(month, predictor, target) coefficients, from each month's X' [X, Y]."""
    size = sums.shape[1]
    products = np.einsum("mi,mj,mab->iajb", _HARMONICS, _HARMONICS, sums[..., :size])
    covariances = np.einsum("mi,mat->iat", _HARMONICS, sums[..., size:])
    penalised = products.reshape(3 * size, -1) + _PENALTY * np.eye(3 * size)
    solved = np.linalg.solve(penalised, covariances.reshape(3 * size, -1))
    return np.tensordot(_HARMONICS, solved.reshape(3, size, -1), 1)
