"""What EOF, NLPCA and Isomap share: a preparation, a layout and an estimator on rows."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from nlpca.core.estimator import RowEstimator, Timing
from nlpca.core.lags import checked_lags
from nlpca.errors import InputError
from nlpca.grids.maps import in_order_of
from nlpca.models import layouts
from nlpca.models.arguments import (
    Data,
    FieldData,
    as_input,
    as_scores,
    on_host,
    sample_dim,
)
from nlpca.models.field_shares import labelled_shares, shares_by_field
from nlpca.models.lagged_layout import LaggedLayout, timing_of
from nlpca.models.parameters import Parameters
from nlpca.models.storage import Groups, Stored, from_json, nest, to_json, unnest
from nlpca.options import check_choice, check_count, check_flag
from nlpca.preprocess import several
from nlpca.preprocess.joint_layout import JointLayout
from nlpca.preprocess.layout import Layout, Matrix, Samples
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.several import Maps, Prepare, by_field
from nlpca.times.months import match_months

Model = TypeVar("Model", bound="Reducer")


@dataclass(kw_only=True, eq=False, repr=False)
class Reducer(Parameters, Stored):
    """A map from fields to a few scores and back, and a scikit-learn transformer.

    Fitting sets `preparation_` (raw fields to prepared ones, or None), `layout_` (those to
    (sample, feature) rows, and back), `samples_` (the fitted rows' labels) and `estimator_` (rows
    to scores, and back). These are the model's own state; every method returns a copy.

    `fit_rows` and `to_rows` are the only way from fields to rows, and `make_estimator` is the only
    source of estimators. A subclass makes its estimator, stores it, and labels its results.
    """

    n_modes: int
    prepare: Prepare = None
    lags: Sequence[int] | None = None
    n_lag_pcs: int = 50
    area_weights: bool = True
    min_coverage: float = 0.5
    check_range: bool = True
    device: str = "auto"

    def __post_init__(self) -> None:
        self.check_options()

    def check_options(self) -> None:
        """Raise `InputError` if an option is invalid.

        The constructor and `fit` call this. Call it yourself to check an option that you
        changed.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.EOF()
        >>> model.n_modes = 3
        >>> model.check_options()
        """
        check_count("n_modes", self.n_modes)
        check_flag("area_weights", self.area_weights)
        check_flag("check_range", self.check_range)
        check_count("n_lag_pcs", self.n_lag_pcs)
        several.check_prepare(self.prepare)
        if self.lags is not None:
            checked_lags(self.lags)

    @abstractmethod
    def make_estimator(self) -> RowEstimator:
        """Make the part of the model that works on plain matrices, without labels.

        Cross-validation uses it with `fit_rows` and `to_rows`, to fit many times to the same
        rows.

        Returns
        -------
        estimator
            Unfitted, with this model's options. Its `fit` and `transform` take (sample, feature)
            rows.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.EOF(n_modes=2)
        >>> rows = model.fit_rows(nlpca.lorenz63())
        >>> tuple(model.make_estimator().fit(rows, model.timing_).scores_.shape)
        (600, 2)
        """

    @abstractmethod
    def explained_variance_ratio(self) -> xr.DataArray:
        """Along `mode`, each one's share of the whole weighted field's variance."""

    @abstractmethod
    def _estimator_groups(self) -> Groups:
        """What `estimator_` has learned, apart from its scores, for the model file."""

    @abstractmethod
    def _restored_estimator(self, groups: Groups, scores: Tensor) -> RowEstimator:
        """The fitted estimator that `_estimator_groups` described."""

    def fit(self, data: FieldData, y: object = None, *, dim: str = "time") -> Self:
        """Fit the model to a series of fields.

        Parameters
        ----------
        data : xarray.DataArray, an array or tensor of shape (sample, feature), a dict or a Dataset
            Raw data if the model has `prepare`; otherwise it is taken as given. Ensemble members
            are pooled. Several fields are matched by date and scaled to equal variance, and maps
            then come back as a dict by name.
        y : str, optional
            A string stands for `dim`, as in `fit(data, "year")`. Anything else is ignored, as in
            scikit-learn's transformers.
        dim : str
            The axis that runs over samples.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> sst = nlpca.simulated_pacific(years=10)
        >>> nlpca.EOF(n_modes=3, prepare=nlpca.Preparation()).fit(sst).scores().shape
        (120, 3)
        """
        rows = self.fit_rows(data, sample_dim(y, dim))
        self.estimator_: Any = self.make_estimator().fit(rows, self.timing_)
        return self

    def fit_transform(self, data: FieldData, y: object = None, **options: Any) -> xr.DataArray:
        """Fit the model, and return the scores of the same data.

        Parameters
        ----------
        data, y
            As for `fit`.
        **options
            The keywords of `fit`, such as `dim`.

        Returns
        -------
        xarray.DataArray
            (time, mode), in the data's own order.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.EOF(n_modes=2).fit_transform(nlpca.lorenz63()).shape
        (600, 2)
        """
        return self._in_order_of(data, self.fit(data, y, **options).scores())

    def scores(self) -> xr.DataArray:
        """The fitted samples' scores.

        Returns
        -------
        xarray.DataArray
            (time, mode), or (time, member, mode) for an ensemble.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=10))
        >>> nlpca.EOF().fit(anom).scores().dims
        ('time', 'mode')
        """
        self._require_fit()
        return self._label(self.estimator_.scores_, self.samples_)

    def transform(self, data: FieldData) -> xr.DataArray:
        """The scores of new data, from which nothing is learned.

        Parameters
        ----------
        data : xarray.DataArray, array, tensor, dict or Dataset
            The kind of data that `fit` got, on any grid that covers the fitted one. Other cells
            than the fitted ones are regridded (see `regrid`), with a warning. With `lags`, only
            the times whose earlier steps are in `data` too get scores.

        Returns
        -------
        xarray.DataArray
            (..., mode). Axes such as `time`, `member` and `lead` stay.

        Examples
        --------
        >>> import nlpca
        >>> sst = nlpca.simulated_pacific(years=10)
        >>> model = nlpca.EOF(n_modes=3, prepare=nlpca.Preparation()).fit(sst[:-12])
        >>> model.transform(sst[-12:]).shape
        (12, 3)
        """
        self._require_fit()
        rows, samples = self.to_rows(data)
        return self._in_order_of(data, self._label(self.estimator_.transform(rows), samples))

    def inverse_transform(self, scores: Data, *, lag: int | None = None) -> Maps:
        """The field that the model gives for some scores.

        Parameters
        ----------
        scores : xarray.DataArray (..., mode), or an array or tensor of shape (sample, mode)
            Scores of the leading modes, from 1 up to any number.
        lag : int, optional
            One of the model's `lags`, to get only the maps of that many steps before each sample.

        Returns
        -------
        xarray.DataArray, or for several fields a dict of them
            (..., lat, lon), without area weights. With `prepare` it is the prepared field. With
            `lags` it is (..., lag, lat, lon), unless `lag` is given.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.EOF().fit(nlpca.anomalies(nlpca.simulated_pacific(years=10)))
        >>> model.inverse_transform(model.scores().sel(mode=[1, 2])).dims
        ('time', 'lat', 'lon')
        """
        self._require_fit()
        if lag is not None:
            check_choice("lag", lag, getattr(self.layout_, "lags", []))
        return self._decoded(self.estimator_, scores, lag)

    def explained_variance_by_field(self) -> xr.DataArray:
        """The share of each field's variance that each mode explains.

        The fields count equally, so the mean over `field` is `explained_variance_ratio()`. With
        lags that holds only nearly, since the windows miss the ends of the record.

        Returns
        -------
        xarray.DataArray
            (field, mode).

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=10))
        >>> halves = {"west": anom.sel(lon=slice(200)), "east": anom.sel(lon=slice(201, None))}
        >>> nlpca.EOF(n_modes=3).fit(halves).explained_variance_by_field().shape
        (2, 3)
        """
        self._require_fit()
        is_joint = layouts.field_names(self.layout_) is not None
        shares = self._shares_by_field() if is_joint else [self.explained_variance_ratio().values]
        return labelled_shares(self.layout_, shares)

    def align_signs(self, index: xr.DataArray, *, modes: Sequence[int] | None = None) -> Self:
        """Choose the modes' arbitrary signs so that they correlate positively with an index.

        Parameters
        ----------
        index : xarray.DataArray
            A monthly series, or another model's scores of the same samples.
        modes : sequence of int, optional
            The modes whose signs may change, by default all.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=10))
        >>> model = nlpca.EOF().fit(anom).align_signs(-nlpca.nino_index(anom))
        >>> bool(model.components().sel(mode=1).sum() < 0)
        True
        """
        scores = self.scores()
        if "mode" in index.dims:
            index = index.reindex(mode=scores["mode"])
        else:
            index = match_months(index, scores.coords.get("time", scores[scores.dims[0]]))
        covariance = xr.cov(scores, index, scores.dims[:-1])
        turned = (covariance < 0) & scores["mode"].isin(modes or scores["mode"])
        self.estimator_.flip_signs(torch.from_numpy(1.0 - 2 * turned.values))
        return self

    def attach_preparation(self, preparation: Prepare) -> Self:
        """Let a model that was fitted to prepared data take raw data from now on.

        Parameters
        ----------
        preparation : Preparation, or for several fields a dict of them
            The fitted preparation that made the data which this model was fitted to. It is copied.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> sst, prepare = nlpca.simulated_pacific(years=10), nlpca.Preparation()
        >>> model = nlpca.EOF(n_modes=2).fit(prepare.fit_transform(sst))
        >>> model.attach_preparation(prepare).transform(sst[:3]).shape
        (3, 2)
        """
        self._require_fit()
        self.preparation_: Any
        if self.preparation_ is not None:
            raise InputError("This model has a preparation already. To change it, fit a new model.")
        self.prepare, self.preparation_ = several.unfitted(preparation), deepcopy(preparation)
        return self

    def fit_rows(self, data: FieldData, dim: str = "time") -> Matrix:
        """Do the first half of `fit`: prepare the data, and turn its maps into rows of a matrix.

        Any earlier fit is forgotten.

        Parameters
        ----------
        data, dim
            As for `fit`.

        Returns
        -------
        matrix
            (sample, feature): the cells that have data, centred and weighted. A field that is on
            disk gives a matrix that is read in tiles.

        Examples
        --------
        >>> import nlpca
        >>> tuple(nlpca.EOF().fit_rows(nlpca.lorenz63()).shape)
        (600, 3)
        """
        self.check_options()
        # A refit that fails must not leave old results under the new labels.
        self._forget_fit()
        field, self.preparation_ = several.fit_preparation(self.prepare, as_input(data, dim), dim)
        if self.preparation_ is not None and dim not in several.first_field(field).dims:
            dim = "time"  # it has been given its standard name
        kind: Any = JointLayout if isinstance(field, dict) else Layout
        fitted = kind.fit(
            field, dim=dim, area_weights=self.area_weights, min_coverage=self.min_coverage
        )
        if self.lags is not None:
            lags = checked_lags(self.lags)
            fitted = LaggedLayout.fit(*fitted, lags=lags, n_pcs=self.n_lag_pcs, device=self.device)
        self.layout_, rows, self.samples_ = fitted
        return rows

    def to_rows(self, data: FieldData) -> tuple[Matrix, Samples]:
        """Do the first half of `transform`: turn new data into rows like the fitted ones.

        Parameters
        ----------
        data : xarray.DataArray, array, tensor, dict or Dataset
            The kind of data that `fit` got.

        Returns
        -------
        tuple
            The (sample, feature) matrix, as from `fit_rows`, and the labels of its rows.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.EOF(n_modes=2).fit(nlpca.lorenz63())
        >>> rows, samples = model.to_rows(nlpca.lorenz63(n_samples=5))
        >>> tuple(rows.shape)
        (5, 3)
        """
        field, fitted = self.prepared(data), self.preparation_
        # A preparation has checked the raw values, which tell more than the prepared ones.
        is_checked = all(fitted.values()) if isinstance(fitted, dict) else fitted is not None
        return self.layout_.to_matrix(field, check_range=self.check_range and not is_checked)

    def prepared(self, data: FieldData) -> Maps:
        """Apply the model's fitted preparation to new data: what `inverse_transform` approximates.

        Parameters
        ----------
        data : xarray.DataArray, array, tensor, dict or Dataset
            The kind of data that `fit` got.

        Returns
        -------
        xarray.DataArray, or for several fields a dict of them
            (time, lat, lon). A model without `prepare` leaves the values as they are.

        Examples
        --------
        >>> import nlpca
        >>> sst = nlpca.simulated_pacific(years=5)
        >>> model = nlpca.EOF(prepare=nlpca.Preparation()).fit(sst)
        >>> bool(abs(model.prepared(sst) - nlpca.anomalies(sst)).max() < 1e-4)
        True
        """
        if (names := layouts.field_names(self.layout_)) is not None:
            data = several.fitted_fields(on_host(data), names)
        elif isinstance(data, Mapping):
            raise InputError("The model was fitted to one field. Pick one, as in data['sst'].")
        return several.apply_preparation(
            self.preparation_, on_host(data), check_range=self.check_range
        )

    @property
    def timing_(self) -> Timing:
        """When each fitted sample was observed: its `steps` and `members`, and `steps_per_year`.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.EOF().fit(nlpca.simulated_pacific(years=5)).timing_.steps_per_year
        12
        """
        is_lagged = isinstance(self.layout_, LaggedLayout)
        return timing_of(self.samples_, self.layout_.lagging() if is_lagged else None)

    @property
    def n_features_in_(self) -> int:
        """The number of cells in the fitted grids, with or without data.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.EOF().fit(nlpca.lorenz63()).n_features_in_
        3
        """
        return sum(own.mask.size for own in layouts.field_layouts(self.layout_))

    @property
    def layout(self) -> Any:
        """A copy of how the model turns a map into a row, and of what it did about gaps.

        `mask` is True at the cells that are used, and a row is (map - `mean`) x `weights` over
        those. `n_dropped_cells`, `n_dropped_times` and `n_filled_values` count the gaps. Several
        fields give a dict of layouts by name.

        Examples
        --------
        >>> import nlpca
        >>> layout = nlpca.EOF().fit(nlpca.simulated_pacific(years=5)).layout
        >>> layout.mask.dims, layout.n_filled_values
        (('lat', 'lon'), 0)
        """
        self._require_fit()
        layout = layouts.without_lags(self.layout_)
        return deepcopy(layout.fields if isinstance(layout, JointLayout) else layout)

    @property
    def provenance(self) -> dict[str, str]:
        """The attributes that every result carries, such as the data's `source`.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.EOF().fit(nlpca.lorenz63()).provenance["source"]
        'simulated'
        """
        self._require_fit()
        return self.layout_.provenance

    def to_groups(self) -> Groups:
        self._require_fit()
        scores = self.estimator_.scores_.cpu().numpy()
        groups = {
            **layouts.layout_to_groups(self.layout_),
            "samples": self.samples_.to_dataset(),
            "scores": xr.Dataset({"scores": (("row", "mode"), scores)}),
            **nest("fit", self._estimator_groups()),
        }
        if self.preparation_ is not None:
            # Its own options, since the caller may have changed `prepare` after the fit.
            groups["preparation"] = xr.Dataset(attrs={"options": to_json(self.preparation_)})
            for group, own in _preparations_by_group(self.preparation_):
                groups |= nest(group, own.to_groups())
        return groups

    def restore(self, groups: Groups) -> None:
        self.preparation_ = None
        if "preparation" in groups:
            self.preparation_ = from_json(groups["preparation"].attrs["options"])
            for group, own in _preparations_by_group(self.preparation_):
                own.restore(unnest(group, groups))
        self.layout_ = layouts.layout_from_groups(groups)
        self.samples_ = Samples.from_dataset(groups["samples"])
        scores = torch.from_numpy(groups["scores"]["scores"].values)
        self.estimator_ = self._restored_estimator(unnest("fit", groups), scores)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(),
            input_tags=InputTags(three_d_array=True, allow_nan=True),
        )

    def _label(self, scores: Tensor, samples: Samples) -> xr.DataArray:
        modes = np.arange(1, scores.shape[1] + 1)
        labelled = samples.label(scores.cpu().double().numpy(), mode=modes)
        return labelled.rename("scores").assign_attrs(self.provenance)

    def _in_order_of(self, data: Any, scores: xr.DataArray) -> xr.DataArray:
        names = layouts.field_names(self.layout_)
        return in_order_of(data[names[0]] if names else data, scores)

    def _decoded(self, estimator: RowEstimator, scores: Data, lag: int | None = None) -> Maps:
        labelled = as_scores(scores, estimator.scores_.shape[1])
        *sample_dims, _ = labelled.dims
        flat = torch.from_numpy(labelled.values.astype(float).reshape(-1, labelled.sizes["mode"]))
        rows = estimator.inverse_transform(flat).cpu().numpy()
        rows = rows.reshape(*labelled.shape[:-1], rows.shape[1])
        coords = labelled.isel(mode=0, drop=True).coords
        labelled = xr.DataArray(rows, coords, (*sample_dims, "feature"))
        return self.layout_.to_field(labelled, **({} if lag is None else {"lag": lag}))

    def _components(self, rows: xr.DataArray) -> Maps:
        """(mode, feature) rows as maps of the weighted field, which have no units."""
        return by_field(
            lambda maps: (
                maps.rename("components").drop_attrs(deep=False).assign_attrs(self.provenance)
            ),
            self.layout_.to_pattern(rows, unweight=False),
        )

    def _linear_patterns(self) -> Tensor:
        """(mode, feature): the rows regressed on each mode's scores."""
        return self.estimator_.inverse_transform(
            torch.eye(self.estimator_.scores_.shape[1]).double()
        )

    def _shares_by_field(self) -> np.ndarray:
        """(field, mode) shares of the variance, for modes that are linear and uncorrelated."""
        patterns = self._linear_patterns().cpu().double().numpy()
        variances = self.estimator_.scores_.square().mean(0).cpu().numpy()
        return variances * shares_by_field(self.layout_, patterns, patterns)

    def _sharing_rows(self, kind: type[Model], estimator: RowEstimator, **options: Any) -> Model:
        """A model of another kind around `estimator`, which was fitted to this model's rows."""
        shared = {option.name: getattr(self, option.name) for option in fields(Reducer)}
        other = kind(**shared | options)
        other.preparation_, other.layout_ = self.preparation_, self.layout_
        other.samples_, other.estimator_ = self.samples_, estimator
        return other


def _preparations_by_group(fitted: Any) -> list[tuple[str, Preparation]]:
    """Each fitted preparation, with its place in the model file."""
    if not isinstance(fitted, dict):
        return [("preparation", fitted)]
    return [(f"preparation/field_{n}", own) for n, own in enumerate(fitted.values()) if own]
