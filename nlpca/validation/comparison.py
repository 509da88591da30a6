"""Records side by side: periods, products or models, each set against one reference."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtr

from nlpca.conventions.basis import BASIS, SHARES
from nlpca.enso.asymmetry import asymmetry, peak_longitudes
from nlpca.enso.coverage import IndexUnavailableError
from nlpca.errors import InputError
from nlpca.grids.axes import as_field
from nlpca.grids.regridding import on_fitted_grid, regridding_notices
from nlpca.models.eof import EOF
from nlpca.models.nlpca import NLPCA
from nlpca.notices import gaps_unreported
from nlpca.options import check_count, check_share
from nlpca.preprocess.preparation import Preparation
from nlpca.times.calendar import describe_span
from nlpca.validation.comparison_curves import SplineCurve

_log = logging.getLogger(__name__)

_LEAST_COVERAGE = 0.8
_ALPHA = ("alpha", "alpha_low", "alpha_high", "alpha_error", "degrees_of_freedom")
_PEAKS = ("warm_peak_lon", "cold_peak_lon")


def compare(
    records: Mapping[str, xr.DataArray],
    *,
    prepare: Preparation | None = None,
    model: NLPCA | None = None,
    n_exchanges: int = 999,
    level: float = 0.9,
    seed: int = 0,
) -> xr.Dataset:
    """Ask whether records differ in their leading nonlinear mode, and in ENSO's asymmetry.

    Each record is regridded to the reference's ocean cells, and prepared on its own. It gets its
    own alpha (see `asymmetry`) and its own NLPCA fit. Then it is projected on the reference's EOFs,
    where its curve is the mean of the later PCs given PC 1, as a spline. The difference from the
    reference's curve is tested by exchanging blocks of four years between the two records.

    Parameters
    ----------
    records : mapping of names to xarray.DataArray
        Raw fields or anomalies, of ten years or more, each on any grid and calendar. The first is
        the reference, whose region the others must cover. Ensemble members are pooled.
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
        Along `dataset`:

        - `alpha`, `alpha_low`, `alpha_high`, `alpha_p_value` (of alpha = 0),
          `alpha_difference_p_value` (of the reference's alpha), `warm_peak_lon`, `cold_peak_lon`.
          They are NaN, with a warning, unless the field is SST of the equatorial Pacific.
        - `gain`, `verdict` and `p_value` of mode 1, as in `NLPCA.summary`.
        - `curve` (score, pc) and its pointwise `band` (bound, score, pc), in the reference's PCs.
        - `distance`, the RMS distance from the reference's curve, and `difference_p_value`.
          `amplitude` is the standard deviation along the reference's EOF 1. Both are in units of
          the reference's own amplitude.
        - `period`, `n_samples`, `simulated`, `regridded`, and `coverage`: the share of the
          reference's cells that it has. The rest are filled from the reference's EOFs.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=40)[:, ::2, ::2]
    >>> found = nlpca.compare({"simulated": sst, "its mirror image": -sst})
    >>> (found.difference_p_value < 0.05).values.tolist()
    [False, True]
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
    rows, reference = {}, None
    for name in records:
        with _naming(name):
            field = records[name]
            reference = reference or comparison.fit_reference(field)
            row = rows[name] = comparison.measure(field, reference)
        if row.attrs["note"]:
            _log.warning("%s: %s", name, row.attrs["note"])
    return gathered(rows)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The steps of `compare`, with its options. A record needs only the reference's EOFs."""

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

    def fit_reference(self, raw: xr.DataArray) -> EOF:
        """The EOFs of the prepared reference."""
        shared = ("area_weights", "min_coverage", "device")
        options = {name: getattr(self.model, name) for name in shared}
        # Each record is centred on its own mean, so its distance from the reference's is no fault.
        eof = EOF(n_modes=self.model.n_eofs, check_range=False, **options)
        eof.fit(self._own_anomalies(raw))
        eof.samples_.year_blocks()
        if eof.scores().sizes["mode"] < 2:
            raise InputError("A curve needs two EOFs, but n_eofs or the reference's rank is 1.")
        return eof

    def prepared(self, raw: xr.DataArray, reference: EOF) -> xr.DataArray:
        """A record on the reference's cells, less its own annual cycle and trend."""
        mask = reference.preprocessor_.main_layout.mask
        field = on_fitted_grid(as_field(raw), mask, "the reference")
        return self._own_anomalies(field.where(mask).assign_attrs(field.attrs))

    @gaps_unreported()  # `coverage` says as much
    def measure(self, raw: xr.DataArray, reference: EOF) -> xr.Dataset:
        """One record's row of the result. Its attribute `note` says what had to be left out."""
        with regridding_notices() as regridded:
            field = self.prepared(raw, reference)
        in_common = self.beside_reference(field, reference)
        fitted = replace(self.model).fit(field)
        summary = fitted.summary().sel(mode=1, drop=True)
        enso, note = self._asymmetry(field, fitted)
        dates = field["time"] if "time" in field.coords else field["year"]
        return xr.Dataset(
            {
                **enso,
                **{name: summary[name].item() for name in ("gain", "verdict", "p_value")},
                **in_common,
                "period": describe_span(dates),
                "regridded": bool(regridded),
                "simulated": fitted.provenance.get("source") == "simulated",
            },
            {"pc": reference.scores()["mode"].values, "bound": ["lower", "upper"]},
            {"level": self.level, "note": note}
            | {key: reference.scores().attrs[key] for key in (BASIS, SHARES)},
        )

    def beside_reference(self, field: xr.DataArray, reference: EOF) -> dict[str, Any]:
        """A prepared record's curve in the reference's EOFs, and the test of their difference."""
        coverage = _coverage(field, reference)
        rows, samples = reference.to_rows(field)
        blocks = samples.year_blocks()
        pcs = reference.estimator_.transform(rows).cpu().numpy()
        reference_pcs = reference.estimator_.scores_.cpu().numpy()
        scale = float(reference_pcs[:, 0].std())
        curve = SplineCurve(pcs, blocks, scale)
        standard = SplineCurve(reference_pcs, reference.samples_.year_blocks(), scale)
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
        }

    def _own_anomalies(self, raw: xr.DataArray) -> xr.DataArray:
        """Variability is compared, so by default each member loses its own mean state."""
        is_left_open = self.prepare.by_member is None and self.prepare.anomalies
        by_member = True if is_left_open else self.prepare.by_member
        return replace(self.prepare, by_member=by_member).fit_transform(raw)

    def _asymmetry(self, field: xr.DataArray, fitted: NLPCA) -> tuple[dict[str, float], str]:
        try:
            found = asymmetry(field, detrend=False, level=self.level)
        except IndexUnavailableError as error:
            missing = dict.fromkeys([*_ALPHA, "alpha_p_value", *_PEAKS], np.nan)
            return missing, f"No alpha. {error}"
        numbers = {name: found[name].item() for name in _ALPHA}
        return numbers | {"alpha_p_value": found["p_value"].item()} | peak_longitudes(fitted), ""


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
    variance = first["alpha_error"] ** 2 + second["alpha_error"] ** 2
    spread = sum(each["alpha_error"] ** 4 / each["degrees_of_freedom"] for each in (first, second))
    statistic = abs(first["alpha"] - second["alpha"]) / variance**0.5
    return 2 * stdtr((variance**2 / spread).values, -statistic.values)


def gathered(rows: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """The rows of `Comparison.measure` along `dataset`. The first is the reference's."""
    names = pd.Index(list(rows), name="dataset", dtype=object)
    result = xr.concat(list(rows.values()), names, data_vars="all", combine_attrs="override")
    first = result.isel(dataset=0, drop=True)
    result["alpha_difference_p_value"] = "dataset", alpha_difference(result, first)
    result.attrs = {key: first.attrs[key] for key in ("level", BASIS, SHARES)}
    result.attrs["reference"] = str(names[0])
    if result["simulated"].any():
        result.attrs["source"] = "simulated"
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
