"""Nonlinear principal component analysis by ensembles of bottleneck autoencoders."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
import xarray as xr
from torch import Tensor, nn

from nlpca.conventions.basis import basis_signature
from nlpca.core.autoencoder.modes import Mode
from nlpca.core.autoencoder.selection import Rule
from nlpca.core.autoencoder.significance import LEAST_SURROGATES
from nlpca.core.autoencoder.stopping import Validation
from nlpca.core.autoencoder.torch_module import Autoencoder
from nlpca.core.autoencoder.user_network import MakeNetwork
from nlpca.core.linear.estimator import EOFEstimator
from nlpca.errors import InputError
from nlpca.groups import Groups
from nlpca.models.arguments import sample_dim
from nlpca.models.eof import EOF
from nlpca.models.nlpca import tables
from nlpca.models.nlpca.by_field import by_field
from nlpca.models.nlpca.findings import findings
from nlpca.models.nlpca.loops import loop_test
from nlpca.models.nlpca.search_options import search_grids
from nlpca.models.reducer import Reducer
from nlpca.options import check_choice, check_count, check_flag
from nlpca.preprocess.lagged_pcs import basis_from_dataset, basis_to_dataset
from nlpca.preprocess.layout import Samples
from nlpca.preprocess.piles import share_at_bound
from nlpca.preprocess.preprocessor import FieldData, as_input
from nlpca.preprocess.several import Maps, each_field
from nlpca.threads import one_thread
from nlpca.training.estimator import NLPCAEstimator
from nlpca.training.monitor import Monitor
from nlpca.training.search import Grid

_MOST_SURROGATES = 10**5
_N_MAPS = 8


@dataclass(kw_only=True, eq=False, repr=False)
class NLPCA(Reducer):
    """Nonlinear PCA: curves or a surface through a series of fields, tested against noise.

    Networks M-L-P-L-M minimise the mean of ‖x - f(s(x))‖^2 over the leading M PCs x (Monahan 2001,
    J. Climate 14, 219-233). Each holds out a fifth of the years and stops early, and those that do
    no worse on them are candidates. The curve is a consensus of the widths and penalties, weighted
    by their fit to the held-out years. If noise could bend as much, the mode is PCA's straight
    line, and `print(model)` says why. The first mode's verdict does not depend on `seed`.

    Parameters
    ----------
    n_modes : int
        The number of curves, each fitted to what the earlier ones leave.
    modal : bool
        With False, fit one surface of `n_modes` dimensions instead.
    hidden : int, or a sequence of them
        The width L of the two hidden layers, or several to search. A width of at most P is the
        exact linear model. Nested lists, as in `[[4], [3]]`, give each mode its own.
    penalty : float, a sequence of them, or None
        The factor on the encoder's squared input weights (Hsieh 2001): the larger, the smoother the
        curve. None searches 0, 0.03 and 0.3 under the consensus rule, and is 0 under the others.
    n_members : int or None
        Networks for each width, penalty and seed. Where `penalty=None` searches, None is 20, and up
        to 60 on records of under 600 samples. Otherwise it is 64.
    n_eofs : int
        M, capped at the data's rank.
    selection : {"consensus", "monahan", "hsieh"}
        "monahan" is the paper's rule, which the test against noise never overrules. "hsieh" takes
        the least H = MSE x inconsistency (Hsieh 2007).
    validation : {"blocks", "random"}
        Hold out runs of consecutive samples, or single ones as the paper does.
    patience : int
        Iterations without gain on the held-out samples before a network stops.
    n_surrogates : int
        How many series of linear Gaussian noise to test against. More are drawn while p is within
        its sampling error of 0.05. 0 skips all tests, and the networks' agreement then decides.
    circular : bool
        Fit a closed curve, whose score is an angle in radians. Mode 1's verdict and period are
        those of `oscillation` on the PCs before any lags. The loop is kept whatever that says.
    hierarchical : bool
        Order a surface's scores by the variance that they explain (Scholz and Vigario 2002).
    arc_length : bool
        Score a curve by the distance along it, rather than by its bottleneck's output, whose
        stretching is a matter of chance.
    network : callable, optional
        Your own architecture: `network(n_inputs, width, bottleneck)` returns two new torch modules,
        `(encoder, decoder)`. They are trained, selected and tested as the built-in ones are.
    seed : int, or a sequence of them
        Fixes the networks. With several, the ensemble holds each one's networks.
    prepare : Preparation, optional
        Steps such as anomalies and detrending, which are fitted and saved with the model.
    lags : sequence of int, optional
        Join each sample with its own maps at these time steps into the past.
    n_lag_pcs : int
        How many leading PCs stand for a map among those lags.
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
    >>> sst = nlpca.simulated_pacific(years=40)
    >>> model = nlpca.NLPCA(prepare=nlpca.Preparation()).fit(sst)
    >>> model.summary()["verdict"].item()
    'significant'
    >>> model.maps_along([-1, 0, 1]).dims
    ('score', 'lat', 'lon')
    """

    n_modes: int = 1
    modal: bool = True
    hidden: int | Sequence[int] | Sequence[Sequence[int]] = (1, 2, 3, 4, 5, 6, 7, 8)
    n_members: int | None = None
    n_eofs: int = 10
    selection: Rule = "consensus"
    validation: Validation = "blocks"
    patience: int = 50
    n_surrogates: int = 199
    penalty: float | Sequence[float] | None = None
    circular: bool = False
    hierarchical: bool = False
    arc_length: bool = True
    network: MakeNetwork | None = None
    seed: int | Sequence[int] = 0

    def check_options(self) -> None:
        super().check_options()
        for name in ("n_eofs", "patience"):
            check_count(name, getattr(self, name))
        for name in ("modal", "circular", "hierarchical", "arc_length"):
            check_flag(name, getattr(self, name))
        check_choice("selection", self.selection, ("consensus", "monahan", "hsieh"))
        check_choice("validation", self.validation, ("blocks", "random"))
        check_count("n_surrogates", self.n_surrogates, least=0, most=_MOST_SURROGATES)
        self._grids()
        if 0 < self.n_surrogates < LEAST_SURROGATES:
            raise InputError(
                f"With n_surrogates={self.n_surrogates}, p could never reach 0.05. "
                f"Use at least {LEAST_SURROGATES}, or 0 to skip the test."
            )
        is_function = callable(self.network) and not isinstance(self.network, nn.Module)
        if self.network is not None and not is_function:
            raise InputError(
                "network must be a function (n_inputs, width, bottleneck) -> (encoder, decoder), "
                f"since each of many networks is made anew, not a {type(self.network).__name__}."
            )
        if self.hierarchical and self.modal:
            raise InputError("A hierarchical network is nonmodal. Add modal=False.")
        if self.circular and not self.modal:
            raise InputError("A circular bottleneck gives one angle a mode. Leave modal=True.")

    def make_estimator(self) -> NLPCAEstimator:
        # The estimator takes these options as they are, and the rest as its grids.
        names = self.get_params().keys() & {option.name for option in fields(NLPCAEstimator)}
        options = {name: getattr(self, name) for name in names}
        if self.circular:  # surrogates test for an arch, and a loop has a test of its own
            options["n_surrogates"] = 0
        return NLPCAEstimator(grids=self._grids(), **options)

    @one_thread()
    def fit(
        self,
        data: FieldData,
        y: object = None,
        *,
        dim: str = "time",
        monitor: Monitor | None = None,
    ) -> Self:
        """Fit the model to a series of fields.

        Parameters
        ----------
        data : xarray.DataArray, an array or tensor of shape (sample, feature), a dict or a Dataset
            Raw data if the model has `prepare`; otherwise it is taken as given.
        y : str, optional
            A string stands for `dim`. Anything else is ignored, as in scikit-learn.
        dim : str
            The axis that runs over samples.
        monitor : Monitor, optional
            Shows progress, logs the training curves, and makes the fit resumable.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> nlpca.NLPCA(hidden=2).fit(nlpca.lorenz63()).scores().shape
        (600, 1)
        """
        dim = sample_dim(y, dim)
        rows = self.fit_rows(data, dim)
        fitted = self.make_estimator().fit(rows, self.timing_, monitor=monitor)
        at_bound = max(share_at_bound(field, dim) for field in each_field(as_input(data, dim)))
        self.tables_ = tables.tabulate(fitted, self.samples_, at_bound)
        if self.preprocessor_.names:
            self.tables_ = by_field(self.tables_, fitted, self.preprocessor_, rows, data)
        fitted.outcomes_.clear()  # the tables say all that is needed of the other networks
        self.estimator_ = fitted
        return self

    @property
    def eof(self) -> EOF:
        """A copy of the fitted `EOF` model, whose leading PCs the networks were given.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.NLPCA(hidden=2, penalty=0, n_members=8, n_surrogates=0)
        >>> model = model.fit(nlpca.lorenz63())
        >>> model.eof.scores().shape
        (600, 3)
        """
        self._require_fit()
        shared = {option.name: getattr(self, option.name) for option in fields(Reducer)}
        eof = EOF(**shared).set_params(n_modes=self.n_eofs)
        eof.preprocessor_, eof.estimator_ = self.preprocessor_, self.estimator_.eof_
        eof.tables_ = {}
        # Layouts never change, and copying one would read a field on disk for its gap filler.
        return deepcopy(eof, {id(own): own for own in self.preprocessor_.layouts.values()})

    def summary(self) -> xr.Dataset:
        """What was found for each mode: whether it is curved, why, and how much it explains.

        NMSD is the normalised mean squared distance between two networks' approximations of the
        data (Monahan 2001). `print(model)` gives the same findings in words.

        Returns
        -------
        xarray.Dataset
            Along `mode`:

            - `linear` is True if the mode is a straight line, and `reason` says why; see `Reason`.
            - `width` and `penalty` are the setting of greatest weight, and `dimensions` is 1 for a
              curve.
            - `fev` is the share of the field's variance that the mode explains, and `fev_eof_space`
              its share of the variance in the `n_eofs` PCs. `pca_fev` is that of the EOF of the
              same number.
            - `gain` is how much more of the field's variance the mode explains than the best
              straight line through what the earlier modes leave.
            - `n_candidates` networks passed validation, in `n_settings` widths and penalties. The
              share `agreement` lie within 5% NMSD of the curve, and half within `largest_nmsd`. It
              is `robust` if half agree, of three or more; a line never is. Under the rules of
              Monahan and Hsieh these are the chosen setting's, as in `widths`.
            - `p_value`, `verdict`, `failed_test`, `influential`, `shape` and `least_bend` are as in
              `significance`.
            - A circular fit adds mode 1's `period`, `period_low`, `period_high` and their `unit`,
              and `locking`, which is 1 if its angle keeps in step with that cycle.
            - `share_at_bound` is the share of values that sit at one bound, as dry days do in
              rainfall.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.NLPCA(hidden=2, penalty=0, n_members=8, n_surrogates=0)
        >>> model = model.fit(nlpca.lorenz63())
        >>> model.summary()["linear"].item()
        False
        """
        return self._table("summary")

    def candidates(self) -> xr.Dataset:
        """How each network of the ensemble did.

        Returns
        -------
        xarray.Dataset
            (mode, member):

            - The network's `width`, `penalty` and `seed`, and the `iterations` that it trained for.
            - `train_error` and `validation_error`, its mean squared errors on the samples that it
              trained on and on those held out. It is a `candidate` if the second is no larger.
            - `fev` and `fev_eof_space`, as in `summary`.
            - `verdict`: "selected", "candidate", "overfitted" or "linear".
            - `nmsd`, its distance from the most central candidate of its width and penalty.
            - Under `selection="hsieh"`, its `inconsistency` and `H`.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.NLPCA(hidden=2, penalty=0, n_members=8, n_surrogates=0)
        >>> model = model.fit(nlpca.lorenz63())
        >>> model.candidates().sizes["member"]
        8
        """
        return self._table("candidates")

    def widths(self) -> xr.Dataset:
        """How each hidden width and penalty did, which `plot.widths` draws.

        Returns
        -------
        xarray.Dataset
            (mode, width, penalty):

            - `n_candidates` counts the networks that did no worse on held-out samples than on the
              others, and `fev` is the share of the variance that they explain.
            - `agreement` is the share of them within 5% NMSD of the most central one.
            - `largest_nmsd` is the distance from that one within which two thirds of them lie;
              under Monahan's rule, the largest distance between any two.
            - `robust` is True if that is at most 5%, and there are three candidates or more.
            - `log_likelihood` is the mean for held-out samples, as points on the curve plus
              Gaussian scatter. It charges for a curve's length, and decides under the default rule.
            - `weight` is the setting's share in the chosen curve.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.NLPCA(hidden=2, penalty=0, n_members=8, n_surrogates=0)
        >>> model = model.fit(nlpca.lorenz63())
        >>> model.widths()["fev"].dims
        ('mode', 'width', 'penalty')
        """
        return self._table("widths")

    def significance(self) -> xr.Dataset:
        """Whether each mode bends more than noise does.

        The bend is set against linear Gaussian noise with the data's spectrum: on the whole record,
        without its most influential year or month, and without a quadratic trend. Last, the mean
        itself must bend, which rules out noise that is skewed, has heavy tails or grows with PC 1.
        A curve must pass all four tests, so `p_value` is the largest of their p.

        Returns
        -------
        xarray.Dataset
            Along `mode`:

            - `p_value` and `verdict` give the outcome, and `failed_test` names any test that
              failed. The verdict is "marginal" for a p above 0.025 and up to 0.1.
            - `p_whole_record`, `p_without_influential`, `p_detrended` and `p_mean_bend` are the
              tests' own, or NaN if an earlier one failed plainly. `influential` names what the
              second leaves out.
            - `least_bend` is the share of the variance that an arch would have to hold, to be found
              about half of the time in this record.
            - `influence`, (mode, year), is the share of a curve's `gain` that is lost without each
              calendar year. Of a longer record, the 200 most extreme years have one.
            - With several fields, `field_gain` and `field_p_value`, (mode, field), are the curve's
              gain in each, and the p of that field's mean being straight. Only an arch or an S has
              such a p.
            - `gain` is the share of the variance that a simple bend of the tested `shape` adds to a
              line, which is not the networks' gain in `summary`. `statistic` is the bend in
              standard deviations of the surrogates.
            - `surrogate_gains` and `surrogate_statistics`, (mode, surrogate), are the same for the
              noise.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.NLPCA(hidden=2, penalty=0, n_members=8, n_surrogates=39)
        >>> model = model.fit(nlpca.lorenz63())
        >>> model.significance()["verdict"].item()
        'significant'
        """
        return self._table("significance")

    def bottleneck(self) -> xr.DataArray:
        """The output of the networks' bottleneck units, before it is rescaled into `scores`.

        For a nonmodal fit these are the series that Monahan (2001) calls beta.

        Returns
        -------
        xarray.DataArray
            (time, unit).

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.NLPCA(hidden=2, penalty=0, n_members=8, n_surrogates=0)
        >>> model = model.fit(nlpca.lorenz63())
        >>> model.bottleneck().shape
        (600, 1)
        """
        self._require_fit()
        pairs = self.estimator_.residuals()
        units = torch.cat([mode.manifold.encode(points) for mode, points in pairs], 1)
        series = self.samples_.label(units.numpy(), unit=np.arange(1, units.shape[1] + 1))
        return series.rename("bottleneck").assign_attrs(self.provenance)

    def curve(self, mode: int = 1, scores: Sequence[float] | None = None) -> xr.DataArray:
        """One mode's curve in the space of the PCs, `eof.scores()`.

        On a nonmodal surface it is the curve along which the other scores are zero.

        Parameters
        ----------
        mode : int
            The mode's number, from 1.
        scores : sequence of float, optional
            Where to take the curve; by default at 101 points over the fitted scores' range. Beyond
            that range a network levels off, whatever the physics does, so such scores give a
            warning.

        Returns
        -------
        xarray.DataArray
            (score, pc). The coordinate `extrapolated` marks the scores beyond the fitted range.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.NLPCA(hidden=2).fit(nlpca.lorenz63()).curve().shape
        (101, 3)
        """
        fitted = self._score_range(mode, 101)
        along = fitted if scores is None else np.atleast_1d(np.asarray(scores, dtype=float))
        manifold = self._mode(mode).manifold
        levels_off = manifold.weights is not None and not manifold.architecture.circular
        beyond = ((along < fitted[0]) | (along > fitted[-1])) & levels_off
        if beyond.any():
            warnings.warn(
                f"Mode {mode} was fitted to scores from {fitted[0]:.2f} to {fitted[-1]:.2f}, and "
                f"{beyond.sum()} of those asked for lie beyond. There the network levels off, "
                "which says nothing about the data.",
                stacklevel=2,
            )
        points = self._in_pc_space(mode, {"score": along})
        return points.assign_coords(extrapolated=("score", beyond))

    def surface(self) -> xr.DataArray:
        """A nonmodal fit's surface in the space of the PCs, on a grid of its first two scores.

        Returns
        -------
        xarray.DataArray
            (score_1, score_2, pc), over the fitted scores' range. Any further scores are zero.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.NLPCA(n_modes=2, modal=False, hidden=3, n_members=4, n_surrogates=0)
        >>> model.fit(nlpca.lorenz63()).surface().shape
        (31, 31, 3)
        """
        if self.modal or self.n_modes < 2:
            raise InputError("Only a nonmodal fit has a surface. Use curve(mode).")
        return self._in_pc_space(1, {f"score_{n}": self._score_range(n, 31) for n in (1, 2)})

    def maps_along(self, scores: Sequence[float] | None = None, mode: int = 1) -> Maps:
        """The field that one mode alone gives at several places along its curve.

        Parameters
        ----------
        scores : sequence of float, optional
            By default eight, from the 1st to the 99th percentile of the fitted scores, since the
            very ends rest on a sample or two. Scores beyond the fitted range are treated as in
            `curve`.
        mode : int
            The mode's number, from 1.

        Returns
        -------
        xarray.DataArray
            (score, lat, lon), in the units of the prepared field.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> nlpca.NLPCA(hidden=2).fit(anom).maps_along().sizes["score"]
        8
        """
        if scores is None:
            check_choice("mode", mode, range(1, self.n_modes + 1))
            low, high = 10 * self.scores().sel(mode=mode).quantile([0.01, 0.99]).values
            scores = (np.linspace(np.ceil(low), np.floor(high), _N_MAPS) / 10).round(2).tolist()
        pcs = self.curve(mode, scores).rename(pc="mode")
        return self._decoded(self.estimator_.eof_, pcs)

    def to_torch(self, mode: int = 1) -> nn.Module:
        """One mode's network as an ordinary, differentiable PyTorch module.

        Parameters
        ----------
        mode : int
            A later curve takes what the earlier ones leave: `pcs - model.to_torch(1)(pcs)`.

        Returns
        -------
        torch.nn.Module
            A float32 copy that maps (..., pc) PCs, as `eof.transform` gives them, to their
            approximation. Its `encoder` gives the values of `bottleneck()`, and its `decoder`
            takes them back.

        Examples
        --------
        >>> import nlpca, torch
        >>> model = nlpca.NLPCA(hidden=2).fit(nlpca.lorenz63())
        >>> model.to_torch().encoder(torch.tensor(model.eof.scores().values)).shape
        torch.Size([600, 1])
        """
        return Autoencoder(self._mode(mode).manifold)

    def __repr__(self) -> str:
        kind = "modal" if self.modal else "nonmodal"
        head = f"NLPCA({kind}, n_modes={self.n_modes}, selection={self.selection!r})"
        if not self.__sklearn_is_fitted__():
            return f"{head}, not fitted"
        n_samples, n_eofs = self.estimator_.pcs_.shape
        simulated = ", simulated" if self.provenance.get("source") == "simulated" else ""
        found = (f"\n  {paragraph}" for paragraph in findings(self.summary(), self.significance()))
        return f"{head} on {n_eofs} EOFs of {n_samples} samples{simulated}" + "".join(found)

    def _grids(self) -> list[Grid]:
        return search_grids(
            self.n_modes if self.modal else 1,
            hidden=self.hidden,
            penalty=self.penalty,
            seed=self.seed,
            n_members=self.n_members,
            selection=self.selection,
        )

    def _label(self, scores: torch.Tensor, samples: Samples) -> xr.DataArray:
        labelled = super()._label(scores, samples)
        return labelled.assign_attrs(units="radians") if self.circular else labelled

    def _mode(self, mode: int) -> Mode:
        """The network that holds score number `mode`."""
        self._require_fit()
        check_choice("mode", mode, range(1, self.n_modes + 1))
        return self.estimator_.modes_[mode - 1 if self.modal else 0]

    def _score_range(self, mode: int, n_points: int) -> np.ndarray:
        if self._mode(mode).manifold.architecture.circular:
            return np.linspace(-np.pi, np.pi, n_points)
        fitted = self.estimator_.scores_[:, mode - 1].numpy()
        return np.linspace(fitted.min(), fitted.max(), n_points)

    def _in_pc_space(self, mode: int, axes: dict[str, np.ndarray]) -> xr.DataArray:
        """Points for a grid of the scores from `mode` on, the others being zero."""
        own, first = self._mode(mode), 0 if self.modal else mode - 1
        grid = np.stack(np.meshgrid(*axes.values(), indexing="ij"), axis=-1)
        scores = np.pad(grid.reshape(-1, len(axes)), ((0, 0), (first, 0)))
        points = own.points(torch.from_numpy(scores)).numpy().reshape(*grid.shape[:-1], -1)
        coords = {**axes, "pc": np.arange(1, points.shape[-1] + 1)}
        signature = basis_signature(self.estimator_.eof_.basis_.patterns.cpu().numpy())
        return xr.DataArray(points, coords, list(coords), "pcs", self.provenance | signature)

    def _table(self, name: str) -> xr.Dataset:
        provenance = self.provenance
        table = self.tables_[name].copy(deep=True).assign_attrs(provenance)
        if self.circular and name in ("summary", "significance"):
            test, is_first = loop_test(self), table["mode"] == 1
            test["verdict"] = tables.verdict(test["p_value"], linear=False)
            of_later_modes = {"verdict": "untested", "unit": "", "failed_test": ""}
            for key, value in (test | {"failed_test": ""}).items():
                table[key] = xr.where(is_first, value, of_later_modes.get(key, np.nan))
        return table

    def _estimator_groups(self) -> Groups:
        fitted = self.estimator_
        rows = {"pcs": (("row", "pc"), fitted.pcs_.numpy()), "blocks": ("row", fitted.blocks_)}
        return {
            "rows": xr.Dataset(rows),
            "eof/basis": basis_to_dataset(fitted.eof_.basis_),
            **{f"mode_{n}": tables.mode_to_dataset(m) for n, m in enumerate(fitted.modes_, 1)},
        }

    def _restored_estimator(self, groups: Groups, scores: Tensor) -> NLPCAEstimator:
        numbers = self.tables_["summary"]["mode"].values
        pcs = torch.from_numpy(groups["rows"]["pcs"].values)
        fitted = self.make_estimator()
        fitted.eof_ = EOFEstimator(n_modes=self.n_eofs, device=self.device)
        fitted.eof_.basis_ = basis_from_dataset(groups["eof/basis"], pcs)
        fitted.modes_ = [
            tables.mode_from_dataset(groups[f"mode_{n}"], fitted.architecture_) for n in numbers
        ]
        fitted.scores_, fitted.blocks_ = scores, groups["rows"]["blocks"].values
        if self.network is not None:
            fitted.require_same_network(self._shares())
        return fitted
