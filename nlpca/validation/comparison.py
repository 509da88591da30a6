"""Records side by side: periods, products or models, each set against one reference."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from nlpca.conventions.basis import BASIS, SHARES
from nlpca.enso.asymmetry import NO_ALPHA, enso_alpha
from nlpca.enso.coverage import IndexUnavailableError
from nlpca.errors import InputError
from nlpca.grids.axes import as_field
from nlpca.grids.regridding import on_fitted_grid, regridding_notices
from nlpca.models.eof import EOF
from nlpca.models.nlpca import NLPCA
from nlpca.notices import gaps_unreported
from nlpca.options import check_count, check_share
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.samples import Samples
from nlpca.statistics.bend import welch_p
from nlpca.times.calendar import describe_span
from nlpca.times.pairing import values_at
from nlpca.validation.comparison_bends import ReferenceBend, ranked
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
    the mean of the later PCs given PC 1, as a spline. The difference from the reference's curve is
    tested by exchanging blocks of four years between the two records.

    Parameters
    ----------
    records : mapping of names to xarray.DataArray, or to lists or mappings of them
        Up to 2,000 raw fields or anomalies, of ten years or more, each on any grid and calendar.
        The first is the reference, whose region the others must cover. A list or mapping holds one
        model's runs; so do fields with one `source_id` attribute, and a `member` axis, whose
        members are pooled in one record.
    prepare : Preparation, optional
        Fitted to each record. By default it removes the annual cycle and a quadratic trend.
        Each ensemble member loses its own, unless `by_member` is False.
    model : NLPCA, optional
        The options of each record's fit; by default `NLPCA(hidden=4, penalty=0.03, n_members=20)`.
        Its `n_eofs` is also the number of the reference's EOFs.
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
          They are NaN, with a warning, unless the field is SST of the equatorial Pacific.
          `eofs_mix` marks an alpha that is unreliable.
        - `gain`, `verdict` and `p_value` of mode 1, as in `NLPCA.summary`.
        - `curve` (score, pc) and its pointwise `band` (bound, score, pc), in the reference's PCs.
        - `distance`, the RMS distance from the reference's curve, and `difference_p_value`.
          `amplitude` is the standard deviation along the reference's EOF 1. Both are in units of
          the reference's own amplitude.
        - `period`, `n_samples`, `simulated`, `regridded`, and `coverage`: the share of the
          reference's cells that it has. The rest are filled from the reference's EOFs.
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
    reference = None
    for name, source, field in _runs(records):
        require_few(len(rows) + 1)
        with _naming(name):
            if name in rows:
                raise InputError("Another has the same name.")
            reference = reference or comparison.fit_reference(field)
            row = rows[name] = comparison.measure(field, reference, source)
        if row.attrs["note"]:
            _log.warning("%s: %s", name, row.attrs["note"])
    result = gathered(rows)
    if n_mixed := int(result["eofs_mix"].sum()):
        _log.warning("Alpha is unreliable in %d record(s), which `eofs_mix` marks.", n_mixed)
    return result


def require_few(n_records: int) -> None:
    """Refuse more records than anyone could mean to compare."""
    check_count("The number of records", n_records, most=MOST_RECORDS)


def _runs(records: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Each run's name, its model's name, and its field, which is fetched only when it is due."""
    for name, entry in records.items():
        if isinstance(entry, list | tuple):
            entry = dict(enumerate(entry, 1))
        if not isinstance(entry, Mapping) or isinstance(entry, xr.Dataset):
            yield name, str(getattr(entry, "attrs", {}).get("source_id", name)), entry
            continue
        check_count(f"The number of runs of {name!r}", len(entry), most=MOST_RECORDS)
        for member, field in entry.items():
            yield f"{name} {member}", str(name), field


class Reference(NamedTuple):
    """All that a record needs of the reference."""

    eof: EOF
    bend: ReferenceBend


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The steps of `compare`, with its options."""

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

    def fit_reference(self, raw: xr.DataArray) -> Reference:
        """The EOFs and the bend of the prepared reference."""
        shared = ("area_weights", "min_coverage", "device")
        options = {name: getattr(self.model, name) for name in shared}
        # Each record is centred on its own mean, so its distance from the reference's is no fault.
        eof = EOF(n_modes=self.model.n_eofs, check_range=False, **options)
        eof.fit(field := self._own_anomalies(raw))
        eof.samples_.year_blocks()
        if eof.scores().sizes["mode"] < 2:
            raise InputError("A curve needs two EOFs, but n_eofs or the reference's rank is 1.")
        with gaps_unreported():
            rows, samples = eof.to_rows(field)
        return Reference(eof, ReferenceBend(rows, samples, eof.preprocessor_.main_layout))

    def prepared(self, raw: xr.DataArray, reference: EOF) -> xr.DataArray:
        """A record on the reference's cells, less its own annual cycle and trend."""
        mask = reference.preprocessor_.main_layout.mask
        field = on_fitted_grid(as_field(raw), mask, "the reference")
        return self._own_anomalies(field.where(mask).assign_attrs(field.attrs))

    @gaps_unreported()  # `coverage` says as much
    def measure(self, raw: xr.DataArray, reference: Reference, source: str) -> xr.Dataset:
        """The row of one record of the model `source`. Its `note` says what had to be left out."""
        with regridding_notices() as regridded:
            field = self.prepared(raw, reference.eof)
        fitted = replace(self.model).fit(field)
        in_common = self.beside_reference(field, reference)
        summary = fitted.summary().sel(mode=1, drop=True)
        enso, note = self._alpha(field)
        dates = field["time"] if "time" in field.coords else field["year"]
        return xr.Dataset(
            {
                "source_id": source,
                **enso,
                **{name: summary[name].item() for name in ("gain", "verdict", "p_value")},
                **in_common,
                "period": describe_span(dates),
                "regridded": bool(regridded),
                "simulated": fitted.provenance.get("source") == "simulated",
            },
            {"pc": reference.eof.scores()["mode"].values, "bound": ["lower", "upper"]},
            {"level": self.level, "note": note}
            | {key: reference.eof.scores().attrs[key] for key in (BASIS, SHARES)},
        )

    def beside_reference(self, field: xr.DataArray, reference: Reference) -> dict[str, Any]:
        """A prepared record's bend and curve, each set against the reference's."""
        eof = reference.eof
        coverage = _coverage(field, eof)
        rows, samples = eof.to_rows(field)
        pcs = eof.estimator_.transform(rows).cpu().numpy()
        reference_pcs = eof.estimator_.scores_.cpu().numpy()
        scale = float(reference_pcs[:, 0].std())
        curve = SplineCurve(pcs, samples.year_blocks(), scale)
        standard = SplineCurve(reference_pcs, eof.samples_.year_blocks(), scale)
        distance, p_value = curve.difference(standard, self.n_exchanges, self.seed)
        points, band = curve.with_band(self.level)
        return {
            "distance": distance,
            "difference_p_value": p_value,
            "amplitude": pcs[:, 0].std() / scale,
            "curve": (("score", "pc"), points),
            "band": (("bound", "score", "pc"), band),
            "n_samples": len(pcs),
            "coverage": coverage,
            "shared_weather": _shared_weather(samples, pcs[:, 0], eof),
            **reference.bend.measure(rows, samples, self.level),
        }

    def _own_anomalies(self, raw: xr.DataArray) -> xr.DataArray:
        """Variability is compared, so by default each member loses its own mean state."""
        is_left_open = self.prepare.by_member is None and self.prepare.anomalies
        by_member = True if is_left_open else self.prepare.by_member
        return replace(self.prepare, by_member=by_member).fit_transform(raw)

    def _alpha(self, field: xr.DataArray) -> tuple[dict[str, Any], str]:
        try:
            found, note = enso_alpha(field, detrend=False, level=self.level), ""
        except IndexUnavailableError as error:
            found, note = xr.Dataset(NO_ALPHA), f"No alpha. {error}"
        found = found.rename(p_value="alpha_p_value")
        return {str(name): x.item() for name, x in found.items() if not x.ndim}, note


def _shared_weather(samples: Samples, first_pc: np.ndarray, reference: EOF) -> float:
    """The correlation of PC 1 with the reference's own, if they share some years."""
    ours, theirs = (
        series.mean(series.dims[1:])
        for series in (samples.label(first_pc), reference.scores().sel(mode=1, drop=True))
    )
    theirs = values_at(theirs, samples.times, may_miss=True)
    if theirs.count() < _LEAST_SHARED_YEARS * (samples.steps_per_year or 1):
        return np.nan
    return float(pd.Series(ours.values).corr(pd.Series(theirs.values)))


def _coverage(field: xr.DataArray, reference: EOF) -> float:
    """The share of values that a record has at the reference's cells. Too few are refused."""
    layout = reference.preprocessor_.main_layout
    counts = field.count(layout.mask.dims).values
    coverage = counts.sum() / max(np.count_nonzero(counts), 1) / len(layout.weights)
    gaps = layout.n_filled_values / (len(reference.samples_.steps) * len(layout.weights))
    if coverage < _LEAST_COVERAGE * (1 - gaps):
        raise InputError(
            f"It has values at only {coverage:.0%} of the reference's cells. Check its land mask, "
            "or crop the reference to the region that both have."
        )
    return float(coverage)


def alpha_difference(first: xr.Dataset, second: xr.Dataset) -> np.ndarray:
    """The p of equal alphas in two results of `asymmetry`, by Welch's test."""
    errors = [(x["alpha_error"].values, x["degrees_of_freedom"].values) for x in (first, second)]
    return welch_p(first["alpha"].values - second["alpha"].values, *errors)


def gathered(rows: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """The rows of `Comparison.measure` along `dataset`. The first is the reference's."""
    names = pd.Index(list(rows), name="dataset", dtype=object)
    result = xr.concat(
        list(rows.values()),
        names,
        data_vars="all",
        coords="minimal",
        compat="override",
        join="outer",
        combine_attrs="override",
    )
    result = ranked(
        result.drop_encoding().set_coords("source_id")
    )  # or the first name's length cuts all
    first = result.isel(dataset=0, drop=True)
    result["alpha_difference_p_value"] = "dataset", alpha_difference(result, first)
    result.attrs = {key: first.attrs[key] for key in ("level", BASIS, SHARES)}
    result.attrs["reference"] = str(names[0])
    if result["simulated"].any():
        result.attrs["source"] = result["bend_map"].attrs["source"] = "simulated"
    result["curve"].attrs = {
        key: result.attrs[key] for key in result.attrs.keys() & {BASIS, "source"}
    }
    return result


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"The record {name!r} cannot be compared. {error}") from error
