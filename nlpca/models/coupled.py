"""Maximum covariance analysis and canonical correlation analysis of two fields, with tests."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from nlpca.core.autoencoder.significance import LEAST_SURROGATES, SIGNIFICANCE_LEVEL
from nlpca.core.estimator import Timing
from nlpca.core.linear import coupling
from nlpca.core.linear.products import times
from nlpca.core.linear.removed_terms import RemovedTerms
from nlpca.errors import InputError
from nlpca.grids.axes import named
from nlpca.groups import Groups, nest, unnest
from nlpca.models.arguments import sample_dim
from nlpca.models.storage import Stored
from nlpca.notices import gaps_unreported, report_dropped
from nlpca.options import check_choice, check_count, check_flag
from nlpca.preprocess import regressors, several
from nlpca.preprocess.annual_cycle import cycle_terms
from nlpca.preprocess.preprocessor import FieldData, Preprocessor, as_input
from nlpca.preprocess.rows import side_by_side
from nlpca.preprocess.samples import Samples
from nlpca.preprocess.several import Fields, Prepare
from nlpca.statistics.jackknifed import LEAST_TIMES
from nlpca.statistics.regression import response
from nlpca.threads import one_thread
from nlpca.tiles.matrix import tiled
from nlpca.times.axis import LOOK_AHEAD
from nlpca.times.blocks import blocked_folds, fold_gap
from nlpca.times.lagging import averaged_like, dated_later

_PREPROCESSING = ("prepare", "area_weights", "min_coverage")
_N_PCS = {"mca": 20, "cca": 10}
_HIGHEST_TREND = 3


@dataclass(kw_only=True, eq=False, repr=False)
class CoupledModes(Stored):
    """The pairs of patterns in which two fields vary together, and whether that is beyond chance.

    Maximum covariance analysis (MCA) is the singular value decomposition of the cross-covariance of
    the two weighted fields. Canonical correlation analysis (CCA) whitens each field's leading
    principal components (PCs) first, and so maximises the correlation. The fit inflates either, so
    each mode also gets a correlation on held-out blocks of time, and a p-value against surrogates
    that keep the second field's spectra, seasons and trend, or its lack of one.

    Parameters
    ----------
    n_modes : int
        How many pairs to keep. There are fewer if the fields have no more.
    method : {"mca", "cca"}
    lag : int
        How many time steps the second field comes after the first. If their steps differ, the
        shorter is averaged over the longer's periods, which the lag then counts.
    n_pcs : int, optional
        Each field's leading PCs that CCA fits, by default 10. MCA fits the whole fields, but its
        test and folds use so many, by default 20.
    n_surrogates : int
        For the p-values. 0 skips the tests.
    n_folds : int
        Blocks of time that are held out in turn, with a year's gap on each side. 0 skips them. An
        annual cycle or trend that was taken out is fitted again in each, as `prepare`'s series are.
    seed : int
        Of the surrogates.
    prepare : Preparation, or a dict of them by field, optional
        Steps such as anomalies and detrending, which are fitted and saved with the model.
    area_weights : bool
        Weight cells by the square root of their area.
    min_coverage : float
        Drop cells that have data at less than this share of the times. Other gaps are filled.
    check_range : bool
        Refuse new data that lies absurdly far from the fitted data.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where to compute.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=30))
    >>> fields = {"west": anom.sel(lon=slice(120, 200)), "east": anom.sel(lon=slice(220, 290))}
    >>> summary = nlpca.CoupledModes().fit(fields).summary()
    >>> bool(summary.p_value.sel(mode=1) < 0.05)
    True
    """

    n_modes: int = 3
    method: Literal["mca", "cca"] = "mca"
    lag: int = 0
    n_pcs: int | None = None
    n_surrogates: int = 199
    n_folds: int = 7
    seed: int = 0
    prepare: Prepare = None
    area_weights: bool = True
    min_coverage: float = 0.5
    check_range: bool = True
    device: str = "auto"

    def __post_init__(self) -> None:
        self._check_options()

    @one_thread()
    def fit(self, data: FieldData, y: object = None, *, dim: str = "time") -> Self:
        """Find the coupled modes of two fields, and test them.

        Parameters
        ----------
        data : dict or Dataset
            Two fields by name, each on its own grid. They are raw if the model has `prepare`, and
            otherwise taken as given. They are matched by date, and ensemble members are pooled.
        y : str, optional
            A string stands for `dim`. Anything else is ignored, as in scikit-learn.
        dim : str
            The axis that runs over samples.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> sst = nlpca.simulated_pacific(years=20)
        >>> model = nlpca.CoupledModes(method="cca", prepare=nlpca.Preparation())
        >>> model.fit({"south": sst[:, :8], "north": sst[:, -8:]}).summary().sizes["mode"]
        3
        """
        self._check_options()
        self._forget_fit()
        if not isinstance(raw := as_input(data, dim), dict) or len(raw) != 2:
            raise InputError("Coupled modes need two fields by name, as in {'sst': a, 'slp': b}.")
        options: Any = {key: getattr(self, key) for key in _PREPROCESSING}
        self.preprocessor_, parts = Preprocessor.fit_apart(raw, sample_dim(y, dim), **options)
        sides = [side_by_side([parts.pop(0)], [x]) for x in self.preprocessor_.scales.values()]
        places, whiten = self._paired_rows(), self.method == "cca"
        n_pcs = self.n_pcs or max(_N_PCS[self.method], self.n_modes)
        found = coupling.fit(sides, places, self.n_modes, n_pcs, self.device, whiten=whiten)
        scores = found.scores.cpu().numpy()
        x, z = found.pcs
        columns = found.measures | self._tests(x, z, len(found.maps[0]), places)
        variables: Any = {name: ("mode", values.cpu().numpy()) for name, values in columns.items()}
        variables["scores"] = ("side", "row", "mode"), scores
        variables["maps"] = ("kind", "mode", "feature"), found.maps.cpu().numpy()
        labels = {"mode": np.arange(1, scores.shape[2] + 1), "kind": list(coupling.MAPS)}
        attrs = {"n_pcs": n_pcs, **self.preprocessor_.provenance}
        self.found_ = xr.Dataset(variables, labels, attrs)
        self.found_["bend_p_value"] = self._bend_p_value() if self.n_surrogates else np.nan
        return self

    def summary(self) -> xr.Dataset:
        """How strongly each pair is coupled, and whether that is real.

        Returns
        -------
        xarray.Dataset
            Along `mode`: the `correlation` of the two scores, the `held_out_correlation`, the
            `covariance_share` of the squared covariance, and the `p_value` of there being no
            coupling beyond the earlier modes. `bend_p_value` is that of a straight relation between
            the leading pair's scores, by `response`. What was skipped is NaN.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> model = nlpca.CoupledModes().fit({"south": anom[:, :8], "north": anom[:, -8:]})
        >>> model.summary().held_out_correlation.dims
        ('mode',)
        """
        return self._found.drop_vars(["scores", "maps", "kind"]).copy(deep=True)

    def scores(self) -> Fields:
        """Each field's scores at all the dates that both have. Their variance is 1 over the pairs.

        Returns
        -------
        dict of xarray.DataArray
            (time, mode), by the field's name.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> model = nlpca.CoupledModes(lag=2).fit({"south": anom[:, :8], "north": anom[:, -8:]})
        >>> model.scores()["north"].shape
        (240, 3)
        """
        scores = zip(self._found["scores"].values, self.preprocessor_.names, strict=True)
        return {name: self._labelled(own, self.preprocessor_.samples) for own, name in scores}

    def patterns(self) -> Fields:
        """Each field's regression on its own scores: its change for one standard deviation.

        Returns
        -------
        dict of xarray.DataArray
            (mode, lat, lon) in the field's units, by its name.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> model = nlpca.CoupledModes().fit({"south": anom[:, :8], "north": anom[:, -8:]})
        >>> model.patterns()["south"].dims
        ('mode', 'lat', 'lon')
        """
        return self._maps("homogeneous covariance", "patterns")

    def homogeneous_patterns(self) -> Fields:
        """Each cell's correlation with the scores of its own field.

        Returns
        -------
        dict of xarray.DataArray
            (mode, lat, lon), by the field's name.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> model = nlpca.CoupledModes().fit({"south": anom[:, :8], "north": anom[:, -8:]})
        >>> bool(abs(model.homogeneous_patterns()["south"]).max() <= 1)
        True
        """
        return self._maps("homogeneous correlation", "correlation")

    def heterogeneous_patterns(self) -> Fields:
        """Each cell's correlation with the scores of the other field.

        Returns
        -------
        dict of xarray.DataArray
            (mode, lat, lon), by the field's name.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> model = nlpca.CoupledModes().fit({"south": anom[:, :8], "north": anom[:, -8:]})
        >>> list(model.heterogeneous_patterns())
        ['south', 'north']
        """
        return self._maps("heterogeneous correlation", "correlation")

    def transform(self, data: FieldData) -> Fields:
        """The scores of new data, from which nothing is learned.

        Parameters
        ----------
        data : dict or Dataset
            One of the fields or both, by name, of the kind that `fit` got.

        Returns
        -------
        dict of xarray.DataArray
            (..., mode), by the field's name.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> model = nlpca.CoupledModes().fit({"south": anom[:, :8], "north": anom[:, -8:]})
        >>> model.transform({"north": anom[-12:]})["north"].shape
        (12, 3)
        """
        weights, found = self._found["maps"].sel(kind="weights").values, {}
        for name, columns in self._columns().items():
            if isinstance(data, Mapping) and name in data:
                own = self._preprocessor_of(name)
                field = named(own.prepared(data, check_range=self.check_range)[name])
                rows, samples = replace(own, preparations={name: None}).to_rows(
                    {name: averaged_like(field, own.samples)},
                    check_range=self.check_range and not own.preparations[name],
                )
                scores = times(tiled(rows), torch.tensor(weights[:, columns].T))
                found[name] = self._labelled(scores.numpy(), samples)
        if not found:
            raise InputError(f"Pass one or both of the fields {self.preprocessor_.names}, by name.")
        return found

    def predict(self, data: FieldData) -> xr.DataArray:
        """One field from the other, by its regression on all the other's scores.

        Parameters
        ----------
        data : xarray.DataArray, dict or Dataset
            The first field, alone or by name, gives the second. A dict with only the second field
            gives the first.

        Returns
        -------
        xarray.DataArray
            The prepared field. With a `lag`, it has the dates that it is predicted for.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> model = nlpca.CoupledModes(lag=3).fit({"south": anom[:, :8], "north": anom[:, -8:]})
        >>> model.predict(anom[-1:]).time.dt.month.item()
        3
        """
        slopes, names = self._found["maps"].sel(kind="slopes", drop=True), self.preprocessor_.names
        given: Any = data if isinstance(data, Mapping) else {names[0]: data}
        (source, target), lag = (names, self.lag) if names[0] in given else (names[::-1], -self.lag)
        scores = self.transform({name: given[name] for name in given if name == source})[source]
        rows = xr.dot(scores, slopes.isel(feature=self._columns()[target]), dim="mode")
        own = self._preprocessor_of(target)
        return own.to_maps(dated_later(rows, lag, own.samples))[target]

    def to_groups(self) -> Groups:
        return {"found": self._found} | nest("preprocessor", self.preprocessor_.to_groups())

    def restore(self, groups: Groups) -> None:
        self.preprocessor_ = Preprocessor.from_groups(unnest("preprocessor", groups))
        self.found_ = groups["found"]

    def __repr__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return f"CoupledModes(n_modes={self.n_modes}, method={self.method!r}), not fitted"
        title = f"CoupledModes: {self.method.upper()} of {self.preprocessor_}, at lag {self.lag}"
        return "\n  ".join([title, *findings(self.summary())])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "found_")

    @property
    def _found(self) -> xr.Dataset:
        self._require_fit()
        return self.found_

    def _check_options(self) -> None:
        check_count("n_modes", self.n_modes, most=100)
        check_choice("method", self.method, _N_PCS)
        check_count("lag", self.lag, least=-regressors.LONGEST_LAG, most=regressors.LONGEST_LAG)
        check_count("seed", self.seed, least=0)
        check_flag("check_range", self.check_range)
        several.check_prepare(self.prepare)
        if self.n_pcs is not None:
            check_count("n_pcs", self.n_pcs, least=self.n_modes, most=500)
        for name, least, most in (("n_surrogates", LEAST_SURROGATES, 10**5), ("n_folds", 2, 100)):
            if (count := getattr(self, name)) != 0:
                check_count(f"{name}, unless it is 0,", count, least=least, most=most)

    def _columns(self) -> dict[str, np.ndarray]:
        """Where each field's cells lie among the features."""
        whole = self.preprocessor_
        columns = np.split(np.arange(whole.n_cells), [len(whole.main_layout.weights)])
        return dict(zip(whole.names, columns, strict=True))

    def _preprocessor_of(self, name: str) -> Preprocessor:
        whole, parts = self.preprocessor_, ("preparations", "layouts", "scales")
        own: Any = {part: {name: getattr(whole, part)[name]} for part in parts}
        return replace(whole, **own)

    def _paired_rows(self) -> list[np.ndarray]:
        """The rows of the first field, and those of the second that come `lag` steps later."""
        samples = self.preprocessor_.samples
        keys = samples.steps + samples.members * (np.ptp(samples.steps) + abs(self.lag) + 1)
        _, *places = np.intersect1d(keys + self.lag, keys, return_indices=True)
        if (count := len(np.unique(samples.steps[places[0]]))) < LEAST_TIMES:
            raise InputError(f"At lag={self.lag} the fields pair {count} times. Use {LEAST_TIMES}.")
        report_dropped(len(places[0]), len(keys), "samples, which have no partner at the lag")
        return places

    def _tests(
        self, x: Tensor, y: Tensor, n_modes: int, places: list[np.ndarray]
    ) -> dict[str, Tensor]:
        """Each mode's held-out correlation and p-value, from the leading PCs of the paired rows."""
        samples, whiten = self.preprocessor_.samples, self.method == "cca"
        timing = Timing(
            samples.steps[places[1]], samples.members[places[1]], samples.steps_per_year
        )
        held_out = p_value = x.new_full([n_modes], np.nan)
        removed = [
            RemovedTerms.among(x.new_tensor(self._removable_terms(name)[rows]), pcs, timing.members)
            for name, rows, pcs in zip(self.preprocessor_.names, places, (x, y), strict=True)
        ]
        if self.n_folds:
            apart = min(timing.steps_per_year or 12, len(np.unique(timing.steps)) // 7)
            gap = fold_gap(apart, look_ahead=samples.look_ahead, look_back=abs(self.lag))
            folds = blocked_folds(timing.steps, self.n_folds, gap=gap)
            held_out = coupling.held_out_correlations(
                [x, y], removed, n_modes, folds, whiten=whiten
            )
        if self.n_surrogates:
            x, y = (pcs / pcs.std(0) if whiten else pcs for pcs in (x, y))
            p_value = coupling.p_values(
                x, y, removed[1], n_modes, timing, self.n_surrogates, self.seed
            )
        return {"held_out_correlation": held_out, "p_value": p_value}

    @gaps_unreported()
    def _removable_terms(self, name: str) -> np.ndarray:
        """(row, term): a constant, and what the model or the user may have taken from a field."""
        samples, prepare = self.preprocessor_.samples, self.preprocessor_.preparations[name]
        time = 2 * (samples.steps - samples.steps.min()) / np.ptp(samples.steps) - 1
        terms = [np.polynomial.legendre.legvander(time, _HIGHEST_TREND)[:, 1:]]
        frame, times = samples.frame, samples.positions // samples.frame[0].size
        if samples.is_dated:
            terms.append(cycle_terms(samples.time)[times])
        if prepare and prepare.regress_out:
            degree = prepare.regress_out_degree
            lags = regressors.checked_lags(prepare.regress_out_lags, degree)
            series = regressors.terms_at(
                frame, frame.ndim, prepare.regress_out.read(), lags, degree
            )
            terms.append(np.nan_to_num(samples.unlabel(series)))
        return np.column_stack([np.ones(len(time)), *(each - each.mean(0) for each in terms)])

    @gaps_unreported()
    def _bend_p_value(self) -> float:
        first, second = (each.sel(mode=1, drop=True) for each in self.scores().values())
        with suppress(InputError):  # the first scores have only two values
            return float(response(second, first, lag=self.lag)["field_p_value"])
        return np.nan

    def _labelled(self, scores: np.ndarray, samples: Samples) -> xr.DataArray:
        labelled = samples.label(scores, mode=self.found_["mode"].values).rename("scores")
        seen = {LOOK_AHEAD: samples.look_ahead} if samples.look_ahead else {}
        return labelled.assign_attrs(self.preprocessor_.provenance | seen)

    def _maps(self, kind: str, name: str) -> Fields:
        rows = self._found["maps"].sel(kind=kind, drop=True)
        return self.preprocessor_.to_patterns(rows, name, weighted=name == "correlation")


def findings(summary: xr.Dataset) -> Iterator[str]:
    """What a model's summary says, in a sentence for each mode and one on the bend."""
    for row in summary.to_dataframe().itertuples():
        verdict = "was not tested"
        if not np.isnan(row.p_value):
            is_real = row.p_value <= SIGNIFICANCE_LEVEL
            verdict = f"{'is coupled beyond' if is_real else 'cannot be told from'} chance"
            verdict += f" (p = {row.p_value:.2g})"
        held_out = row.held_out_correlation
        unseen = "" if np.isnan(held_out) else f" ({held_out:z.2f} on held-out times)"
        yield (
            f"Mode {row.Index} {verdict}. Its scores correlate at {row.correlation:.2f}{unseen}, "
            f"and it holds {row.covariance_share:.1%} of the squared covariance."
        )
    p = float(summary["bend_p_value"])
    if summary["p_value"][0] <= SIGNIFICANCE_LEVEL and not np.isnan(p):
        shape = "is bent" if p <= SIGNIFICANCE_LEVEL else "cannot be told from a straight line"
        yield f"The relation between the leading pair's scores {shape} (p = {p:.2g})."
