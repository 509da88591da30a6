"""Empirical orthogonal functions: the linear model that the others are measured against."""

from dataclasses import dataclass

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from nlpca.conventions.basis import SHARES, basis_signature
from nlpca.core.linear.estimator import EOFEstimator
from nlpca.core.linear.sampling import sampling_errors
from nlpca.errors import InputError
from nlpca.groups import Groups
from nlpca.models.reducer import PatternReducer
from nlpca.options import check_choice, check_count, check_flag
from nlpca.preprocess.lagged_pcs import basis_from_dataset, basis_to_dataset
from nlpca.preprocess.samples import Samples
from nlpca.preprocess.several import Maps

# A rotation's time grows faster than the square of this.
_MOST_ROTATED = 200


@dataclass(kw_only=True, eq=False, repr=False)
class EOF(PatternReducer):
    """Principal component analysis of a series of fields.

    With X the centred (sample, cell) matrix, each cell weighted by the square root of its area, the
    components are the leading eigenvectors E of X'X / n and the scores are X E. Each component's
    largest entry is positive.

    Parameters
    ----------
    n_modes : int
        How many to find. Fewer come back if the data's rank is lower.
    rotation : {None, "varimax"}
        Rotate all `n_modes` EOFs to patterns that are each strong in few cells (Kaiser 1958). What
        is rotated is the loadings, E times each mode's standard deviation, with Kaiser's
        normalisation. The scores stay uncorrelated and explain the same variance in all; the
        patterns are no longer orthogonal. Modes are numbered by variance again.
    standardize_scores : bool
        Give each mode's scores a variance of 1 over the fitted samples, in `scores`, `transform`
        and `inverse_transform` alike. They then go with `patterns`.
    prepare : Preparation, optional
        Steps such as anomalies and detrending. A copy, `preparation_`, is fitted and saved with
        the model, which then takes raw data everywhere. By default data is taken as given.
        Several fields share one, or have each their own in a dict by name.
    lags : sequence of int, optional
        Time steps into the past, as in `range(0, 25, 3)`. Each sample is joined with its own maps
        at those lags, which gives extended EOFs. Maps gain a `lag` axis, and times whose window
        runs off the record or into a gap get no scores.
    n_lag_pcs : int
        How many leading PCs stand for a map in that embedding. The rest counts as unexplained.
    area_weights : bool
        Weight cells by the square root of their area.
    min_coverage : float
        Drop cells that have data at less than this share of the times. Other gaps are filled.
    check_range : bool
        Refuse new data that lies absurdly far from the fitted data, as raw values do from
        anomalies.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where to compute.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=20)
    >>> model = nlpca.EOF(n_modes=3, prepare=nlpca.Preparation(detrend=1)).fit(sst)
    >>> model.scores().dims, model.components().dims
    (('time', 'mode'), ('mode', 'lat', 'lon'))
    """

    n_modes: int = 10
    rotation: str | None = None
    standardize_scores: bool = False

    def check_options(self) -> None:
        super().check_options()
        check_choice("rotation", self.rotation, (None, "varimax"))
        check_flag("standardize_scores", self.standardize_scores)
        if self.rotation:
            check_count("With a rotation, n_modes", self.n_modes, least=2, most=_MOST_ROTATED)

    def make_estimator(self) -> EOFEstimator:
        return EOFEstimator(
            n_modes=self.n_modes,
            device=self.device,
            varimax=self.rotation == "varimax",
            standardize=self.standardize_scores,
            find_next=True,
        )

    def components(self) -> Maps:
        """The EOFs: unit-length maps of the weighted field, orthogonal unless they are rotated.

        Returns
        -------
        xarray.DataArray
            (mode, lat, lon), NaN on land.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.EOF(n_modes=2).fit(nlpca.simulated_pacific(years=5))
        >>> (model.components() ** 2).sum(["lat", "lon"]).round(6).values
        array([1., 1.])
        """
        return self._components(self._fitted.components_)

    def patterns(self) -> Maps:
        """The modes as maps in the field's units, per standard deviation of their scores.

        Each is the regression of the field, without area weights, on the mode's standardised
        scores. With `prepare` it is the prepared field. Variances divide by the number of samples.

        Returns
        -------
        xarray.DataArray
            (mode, lat, lon), NaN on land.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=10))
        >>> nlpca.EOF(n_modes=2).fit(anom).patterns().attrs["units"]
        'degC'
        """
        rows = self._result("rows", self._fitted.loadings_, "mode", "feature")
        return self.preprocessor_.to_patterns(rows, "patterns")

    def spectrum(self) -> xr.Dataset:
        """The EOFs' variances with their sampling errors, and which modes are distinct.

        The error is North's rule of thumb (North et al. 1982), variance x sqrt(2 / N*), for
        Gaussian data. N* is the number of samples over the sum of the squared autocorrelations of
        the mode's scores at all lags. Modes whose error bars overlap are mixed by chance, so that
        only the space which they span together has a meaning. The rule is lenient: the bars
        of two modes with equal true variances are apart in over a third of records. A rotated model
        gives the spectrum of its EOFs before the rotation.

        Returns
        -------
        xarray.Dataset
            Along `mode`: `variance` and `variance_error`; `explained_variance_ratio` and
            `ratio_error`, which are those over the whole field's variance; `effective_samples`;
            `overlaps_next`; and `separated`, where the bar overlaps neither neighbour's.
            A model that does not know the mode after its last, such as `NLPCA.eof`, leaves the last
            one out.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=50))
        >>> nlpca.EOF(n_modes=3).fit(anom).spectrum()["separated"].sel(mode=1).item()
        True
        """
        basis, following = self._fitted.basis_, self._fitted.next_scores_
        pcs = basis.scores if following is None else torch.cat([basis.scores, following], dim=1)
        count = len(basis.variances) - (following is None)
        if not count:
            raise InputError("This model knows one EOF, and no other to compare it with. Refit it.")
        found = sampling_errors(pcs.cpu().numpy(), self.timing_)
        variances = basis.variances.cpu().numpy()
        overlaps = np.r_[False, found.overlaps_next, False]
        columns = {
            "variance": variances,
            "variance_error": found.error,
            "explained_variance_ratio": variances / basis.total_variance,
            "ratio_error": found.error / basis.total_variance,
            "effective_samples": found.effective_samples,
            "overlaps_next": overlaps[1:],
            "separated": ~(overlaps[:-1] | overlaps[1:]),
        }
        return xr.Dataset(
            {name: ("mode", values[:count].copy()) for name, values in columns.items()},
            {"mode": np.arange(1, count + 1)},
            self.provenance,
        )

    def __repr__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return f"EOF(n_modes={self.n_modes}, area_weights={self.area_weights}), not fitted"
        shares = 100 * self._shares()
        leading = ", ".join(f"{share:.1f}%" for share in shares[:3])
        rotated = f"{self.rotation} " if self.rotation else ""
        return (
            f"EOF: {len(shares)} {rotated}mode(s) of {self.preprocessor_}\n"
            f"  explained variance: {leading}{', ...' if len(shares) > 3 else ''} "
            f"({shares.sum():.1f}% in all)"
        )

    @property
    def _fitted(self) -> EOFEstimator:
        self._require_fit()
        return self.estimator_

    def _shares(self) -> np.ndarray:
        return self._fitted.variances_.cpu().numpy() / self._fitted.basis_.total_variance

    def _patterns(self) -> Tensor:
        return self._fitted.loadings_ if self._fitted.standardize else self._fitted.components_

    def _label(self, scores: Tensor, samples: Samples) -> xr.DataArray:
        shares = {SHARES: self._shares().tolist()}
        signature = basis_signature(self._patterns().cpu().numpy())
        return super()._label(scores, samples).assign_attrs(signature | shares)

    def _estimator_groups(self) -> Groups:
        fitted = self._fitted
        saved = basis_to_dataset(fitted.basis_)
        if fitted.varimax or fitted.standardize:  # or else they are the model's scores
            saved["pcs"] = ("row", "mode"), fitted.basis_.scores.cpu().numpy()
        if fitted.rotation_ is not None:
            saved["rotation"] = ("rotated_mode", "mode"), fitted.rotation_.cpu().numpy()
        if fitted.next_scores_ is not None:
            saved["next_pcs"] = ("row", "next_mode"), fitted.next_scores_.cpu().numpy()
        return {"basis": saved}

    def _restored_estimator(self, groups: Groups, scores: Tensor) -> EOFEstimator:
        estimator = self.make_estimator()
        saved = {name: torch.from_numpy(each.values) for name, each in groups["basis"].items()}
        estimator.basis_ = basis_from_dataset(groups["basis"], saved.get("pcs", scores))
        estimator.rotation_, estimator.next_scores_ = saved.get("rotation"), saved.get("next_pcs")
        return estimator
