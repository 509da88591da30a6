"""Records side by side: periods, products or models, each set against one reference."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from nlpca.conventions.basis import BASIS, SHARES
from nlpca.conventions.provenance import ModelRun, attrs_of
from nlpca.conventions.units import conversion
from nlpca.enso.asymmetry import NO_ALPHA, enso_alpha, explain_lack_of_alpha
from nlpca.enso.coverage import IndexUnavailableError
from nlpca.errors import InputError
from nlpca.grids.axes import as_field
from nlpca.grids.regridding import on_fitted_grid, regridding_notices
from nlpca.models.nlpca.model import NLPCA
from nlpca.notices import gaps_unreported
from nlpca.options import check_count, check_share
from nlpca.preprocess.layout import Matrix
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.samples import Samples
from nlpca.preprocess.series import for_fitting
from nlpca.preprocess.short_records import mixture_of
from nlpca.preprocess.trends import trend_degree
from nlpca.statistics.estimates import welch_p
from nlpca.times.cadence import Cadence
from nlpca.times.calendar import describe_span
from nlpca.times.pairing import values_at
from nlpca.validation.comparison_bends import ReferenceBend
from nlpca.validation.comparison_curves import SplineCurve

_log = logging.getLogger(__name__)

MOST_RECORDS = 2000
"""CMIP6 has fewer runs of any experiment."""

_LEAST_COVERAGE = 0.8
_LEAST_SHARED_YEARS = 5


def compare(
    records: Mapping[str, Any],
    *,
    prepare: Preparation | None = None,
    model: NLPCA | None = None,
    n_exchanges: int = 999,
    level: float = 0.9,
    seed: int = 0,
) -> xr.Dataset:
    """Rank records or models by how well their leading mode bends like a reference's.

    Each record is regridded to the reference's ocean cells, and prepared on its own. The map of its
    bend (see `asymmetry`) is projected on the reference's, so that `bend` is 1 for the reference's
    own and 0 for none. Runs are grouped into models, and each model is tested: does the reference
    lie within the spread of its windows of the reference's length?

    Each record also gets its own alpha and its own NLPCA fit. In the reference's EOFs, its curve is
    the mean of the later PCs given PC 1, as a cubic spline with four knots: an arch or an S, which
    cannot double back. The difference from the reference's curve is tested by exchanging blocks of
    four years between the two records. Points count by their precision, and memory across the
    blocks' edges is allowed for.

    Parameters
    ----------
    records : mapping of names to xarray.DataArray, or to lists or mappings of them
        Up to 2,000 raw fields or anomalies, of ten years or more, each on any grid and calendar.
        The first is the reference, whose region the others must cover. A list or mapping holds one
        model's runs; so does a `member` axis, whose members are pooled in one record. So do fields
        with one `source_id` and `experiment_id`, as `open_field` gives them, unless they repeat a
        `variant_label`, as two periods of one run do.
    prepare : Preparation, optional
        Fitted to each record. By default it removes the annual cycle and a quadratic trend.
        Each ensemble member loses its own, unless `by_member` is False.
    model : NLPCA, optional
        The options of each record's fit; by default `NLPCA(hidden=4, penalty=0.03, n_members=20)`.
        That is one setting, for speed; `NLPCA()` searches them. Its `n_eofs` is also the number of
        the reference's EOFs.
    n_exchanges : int
        At least 19. The least possible p is 1 / (1 + n_exchanges).
    level : float
        The probability of the intervals and the bands.
    seed : int
        Fixes the exchanges.

    Returns
    -------
    xarray.Dataset
        Along `model`, with the nearest to the reference first:

        - `model_bend`, `model_bend_low` and `model_bend_high`: the mean of its runs' bends.
        - `n_members`, and the standard deviation of their bends, `member_spread`.
        - `window_min` and `window_max`, the range of the bends of windows of the reference's
          length. `n_windows` of them would fit side by side; NaN if a member is under half as long.
        - `model_p_value`, of the reference being one more such window, adjusted for the number of
          models (Benjamini and Hochberg 1995). With fewer than four windows it is Welch's test.

        `mean_bend` is the mean over the models, and `mean_bend_p_value` tests it against the
        reference's. Along `dataset`, where `source_id` names each record's model:

        - `bend`, `bend_low` and `bend_high`, which take the reference's map as given. The
          reference's own interval is for a perfect model, which lacks the noise in that map.
        - `bend_size`, `bend_p_value` and `bend_map` as in `asymmetry`, the map's uncentred
          `bend_correlation` with the reference's, and `member_bend` (member).
        - `alpha`, `alpha_low`, `alpha_high`, `alpha_p_value` (of alpha = 0),
          `alpha_difference_p_value` (of the reference's alpha).
          They are NaN unless the field is SST of the equatorial Pacific.
          `eofs_mix` marks an alpha that is unreliable.
        - `gain`, `verdict` and `p_value` of mode 1, as in `NLPCA.summary`.
        - `curve` (score, pc) and its pointwise `band` (bound, score, pc), in the reference's PCs.
        - `distance`, the RMS distance from the reference's curve, and `difference_p_value`.
          `amplitude` is the standard deviation along the reference's EOF 1. Both are in units of
          the reference's own amplitude.
        - `period`, `n_samples`, `simulated`, `regridded`, and `coverage`: the share of the
          reference's cells that it has. Below 0.8 it is refused; otherwise the rest are filled from
          the reference's EOFs.
        - `shared_weather`, the correlation with the reference's PC 1 over five or more common
          years. Near 1, the two are not independent, and their p-values are too high.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=40)[:, ::2, ::2]
    >>> found = nlpca.compare({"simulated": sst, "its mirror image": -sst})
    >>> found.bend.values.round(2).tolist(), bool(found.model_p_value.item() < 0.05)
    ([1.0, -1.0], True)
    """
    if not isinstance(records, Mapping) or not records:
        raise InputError(
            "records must map names to fields, the reference first: {'obs': a, 'model': b}."
        )
    comparison = Comparison(
        prepare=Preparation(detrend=2) if prepare is None else prepare,
        model=NLPCA(hidden=4, penalty=0.03, n_members=20) if model is None else model,
        n_exchanges=n_exchanges,
        level=level,
        seed=seed,
    )
    require_few(len(records))
    rows: dict[str, xr.Dataset] = {}
    declared, reference = {}, None
    for name, run, field in _runs(records):
        require_few(len(rows) + 1)
        try:
            if name in rows:
                raise InputError("Another has the same name.")
            reference = reference or Reference(field, comparison)
            rows[name] = reference.measure(field) if rows else reference.own_row
            declared[name] = run
        except InputError as error:
            raise InputError(f"The record {name!r} cannot be compared. {error}") from error
    assert reference
    result = reference.gathered(rows, _models(declared))
    if n_mixed := int(result["eofs_mix"].sum()):
        _log.warning("Alpha is unreliable in %d record(s), which `eofs_mix` marks.", n_mixed)
    return result


def require_few(n_records: int) -> None:
    """Refuse more records than anyone could mean to compare."""
    check_count("The number of records", n_records, most=MOST_RECORDS)


def _runs(records: Mapping[str, Any]) -> Iterator[tuple[str, ModelRun, Any]]:
    """Each record's name, which run it is, and its field, which is fetched only when it is due."""
    for name, entry in records.items():
        if isinstance(entry, list | tuple):
            entry = dict(enumerate(entry, 1))
        if not isinstance(entry, Mapping) or isinstance(entry, xr.Dataset):
            yield name, ModelRun.of(entry), entry
            continue
        check_count(f"The number of runs of {name!r}", len(entry), most=MOST_RECORDS)
        for member, field in entry.items():
            yield f"{name} {member}", ModelRun(source_id=str(name)), field


def _models(runs: dict[str, ModelRun]) -> dict[str, str]:
    """Each record's model. Periods or versions of one run are no members, and stay apart."""
    counts = Counter(run for run in runs.values() if run.variant_label)
    return {
        name: run.model_among(runs.values()) if run.source_id and counts[run] < 2 else str(name)
        for name, run in runs.items()
    }


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The options of `compare`."""

    prepare: Preparation
    model: NLPCA
    n_exchanges: int
    level: float
    seed: int

    def __post_init__(self) -> None:
        check_count("n_exchanges", self.n_exchanges, least=19, most=10**6)
        check_count("seed", self.seed, least=0)
        check_share("level", self.level)
        if not isinstance(self.prepare, Preparation):
            raise InputError(f"prepare must be an nlpca.Preparation, not {self.prepare!r}.")
        self.prepare.check_options()
        if not isinstance(self.model, NLPCA) or not self.model.modal or self.model.circular:
            raise InputError("Open curves are compared, so model must be a modal, open NLPCA.")
        if self.model.lags is not None:
            raise InputError("Curves through single maps are compared, so model cannot have lags.")
        if self.model.prepare is not None:
            raise InputError("Give the preparation to compare, as prepare=, and not to its model.")


class Reference:
    """The reference's EOFs, curve and bend, which measure each record. `own_row` is its own."""

    def __init__(self, raw: xr.DataArray, options: Comparison) -> None:
        self.options, self.prepare = options, options.prepare
        if self.prepare.by_member is None and self.prepare.anomalies:
            # Variability is compared, so each member loses its own mean state.
            self.prepare = replace(self.prepare, by_member=True)
        self.trend_degree = trend_degree(self.prepare.detrend) if self.prepare.by_member else 0
        field = replace(self.prepare).fit_transform(raw)
        fitted = replace(options.model).fit(field)
        self.eof = fitted.eof
        # Each record is centred on its own mean, so its distance from the reference's is no fault.
        self.eof.check_range = False
        self.layout, self.samples = fitted.preprocessor_.main_layout, fitted.samples_
        pcs, blocks = self.eof.estimator_.scores_.cpu().numpy(), self.samples.year_blocks()
        if pcs.shape[1] < 2:
            raise InputError("A curve needs two EOFs, but n_eofs or the reference's rank is 1.")
        self.curve = SplineCurve(pcs, blocks, float(pcs[:, 0].std()))
        rows, _ = self._rows(field, fitted)
        self.bend = ReferenceBend(rows, self.samples, self.layout, self.trend_degree, options.level)
        try:
            alpha = enso_alpha(field, detrend=self.trend_degree, level=options.level)
        except IndexUnavailableError as error:
            explain_lack_of_alpha(field, error)
            alpha = xr.Dataset(NO_ALPHA)
        # Cells that were dropped must not count in its own row, as they do in no other.
        if self.layout.n_dropped_cells:
            self.own_row = self.measure(raw)
        else:
            self.own_row = self._row(field, fitted, alpha, self._coverage(field), regridded=False)

    @gaps_unreported()  # `coverage` says as much
    def measure(self, raw: xr.DataArray) -> xr.Dataset:
        """One record's row. It is put on the reference's cells, and prepared on its own."""
        with regridding_notices() as regridded:
            field = on_fitted_grid(as_field(raw), self.layout.mask, "the reference")
        field = field.where(self.layout.mask).assign_attrs(field.attrs)
        field = replace(self.prepare).fit_transform(field)
        coverage, alpha = self._coverage(field), xr.Dataset(NO_ALPHA)
        with suppress(IndexUnavailableError):
            alpha = enso_alpha(field, detrend=self.trend_degree, level=self.options.level)
        fitted = replace(self.options.model).fit(field)
        return self._row(field, fitted, alpha, coverage, regridded=bool(regridded))

    @gaps_unreported()
    def _row(
        self,
        field: xr.DataArray,
        fitted: NLPCA,
        alpha: xr.Dataset,
        coverage: float,
        *,
        regridded: bool,
    ) -> xr.Dataset:
        options, summary = self.options, fitted.summary().sel(mode=1)
        alpha = alpha.rename(p_value="alpha_p_value")
        rows, samples = self._rows(field, fitted)
        eofs = self.eof.estimator_.components_.cpu().numpy()
        bend, pcs = self.bend.measure(rows, samples, eofs.T)
        curve = SplineCurve(pcs, samples.year_blocks(), self.curve.scale)
        distance, p_value = curve.difference(self.curve, options.n_exchanges, options.seed)
        points, band = curve.with_band(options.level)
        return xr.Dataset(
            {
                **bend,
                **{name: value.item() for name, value in alpha.items() if not value.ndim},
                **{name: summary[name].item() for name in ("gain", "verdict", "p_value")},
                "distance": distance,
                "difference_p_value": p_value,
                "amplitude": curve.along.std(),
                "curve": (("score", "pc"), points),
                "band": (("bound", "score", "pc"), band),
                "n_samples": len(pcs),
                "coverage": coverage,
                "shared_weather": self._shared_weather(samples, pcs[:, 0]),
                "period": describe_span(samples.time),
                "regridded": regridded,
                "simulated": fitted.provenance.get("source") == "simulated",
            }
        )

    def gathered(self, rows: Mapping[str, xr.Dataset], models: Mapping[str, str]) -> xr.Dataset:
        """The rows along `dataset`, with their `models` ranked. The first is the reference's."""
        names, scores = pd.Index(list(rows), name="dataset", dtype=object), self.eof.scores()
        joining: dict[str, Any] = {"coords": "minimal", "compat": "override", "join": "outer"}
        result = xr.concat(list(rows.values()), names, data_vars="all", **joining)
        result = result.drop_encoding()  # or the length of the first row's texts would cut all
        sources = np.array([models[name] for name in names])
        result = result.assign_coords(
            source_id=("dataset", sources), pc=scores["mode"].values, bound=["lower", "upper"]
        )
        result = self.bend.ranked(result)
        alpha, error, count = (result[x] for x in ("alpha", "alpha_error", "degrees_of_freedom"))
        differences = (alpha - alpha[0]).values
        errors = (error.values, count.values), (error.values[0], count.values[0])
        result["alpha_difference_p_value"] = "dataset", welch_p(differences, *errors)
        result.attrs = {"level": self.options.level, "reference": str(names[0])}
        result.attrs |= attrs_of(scores, BASIS, SHARES)
        if result["simulated"].any():
            result.attrs["source"] = result["bend_map"].attrs["source"] = "simulated"
        result["curve"].attrs = attrs_of(result, BASIS, "source")
        return result

    @gaps_unreported()
    def _rows(self, field: xr.DataArray, fitted: NLPCA) -> tuple[Matrix, Samples]:
        """A prepared record on the reference's cells, in its units, with its gaps filled.

        The record's own rows serve if they are that already, since their PCs may need no read.
        """
        own = fitted.preprocessor_.main_layout
        is_whole = not own.n_filled_values and np.array_equal(own.weights, self.layout.weights)
        if not is_whole or conversion(own.attrs, self.layout.attrs)[0] != 1:
            return self.eof.to_rows(field)
        Cadence.of(self.samples).require_of(fitted.samples_, "The model")
        return replace(fitted).fit_rows(field), fitted.samples_

    def _shared_weather(self, samples: Samples, first_pc: np.ndarray) -> float:
        """The correlation of PC 1 with the reference's own, if they share some years."""
        ours, theirs = samples.label(first_pc), self.samples.label(self.curve.along)
        ours, theirs = ours.mean(ours.dims[1:]), theirs.mean(theirs.dims[1:])  # over members
        theirs = values_at(theirs, samples.times, may_miss=True)
        if theirs.count() < _LEAST_SHARED_YEARS * (samples.steps_per_year or 1):
            return np.nan
        return float(pd.Series(ours.values).corr(pd.Series(theirs.values)))

    def _coverage(self, field: xr.DataArray) -> float:
        """The share of values that a record has at the reference's cells. Too few are refused."""
        if known := mixture_of(*for_fitting(field, "time"), self.options.model.area_weights):
            counts = np.isfinite(known.mean).sum(keepdims=True)  # all its maps have the same cells
        else:
            counts = field.count(self.layout.mask.dims).values
        n_cells = len(self.layout.weights)
        coverage = counts.sum() / max(np.count_nonzero(counts), 1) / n_cells
        gaps = self.layout.n_filled_values / (len(self.samples.steps) * n_cells)
        if coverage < _LEAST_COVERAGE * (1 - gaps):
            raise InputError(
                f"It has values at only {coverage:.0%} of the reference's cells. Check its land "
                "mask, or crop the reference to the region that both have."
            )
        return float(coverage)
