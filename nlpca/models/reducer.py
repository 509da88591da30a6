"""What EOF, NLPCA and Isomap share: a preprocessor and an estimator on rows."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from nlpca.core.estimator import RowEstimator, Timing
from nlpca.core.lags import checked_lags
from nlpca.errors import InputError
from nlpca.grids.maps import in_order_of
from nlpca.groups import Groups, nest, unnest
from nlpca.models.arguments import as_scores, sample_dim
from nlpca.models.storage import Stored
from nlpca.notices import gaps_unreported
from nlpca.options import check_choice, check_count, check_flag
from nlpca.preprocess import several
from nlpca.preprocess.layout import Matrix, Samples
from nlpca.preprocess.preprocessor import Data, FieldData, Preprocessor, without_tensor
from nlpca.preprocess.rows import in_batches, squared_lengths
from nlpca.preprocess.several import Maps, Prepare
from nlpca.threads import all_threads, one_thread
from nlpca.times.axis import LOOK_AHEAD, TimeAxis
from nlpca.times.pairing import paired

_PREPROCESSING = ("prepare", "lags", "n_lag_pcs", "area_weights", "min_coverage", "device")


@dataclass(kw_only=True, eq=False, repr=False)
class Reducer(Stored):
    """A map from fields to a few scores and back, and a scikit-learn transformer.

    Fitting sets `preprocessor_` (raw fields to rows, and back), `estimator_` (rows to scores, and
    back) and `tables_` (what was measured on the fitted rows). These are the model's own state;
    every method returns a copy.

    A subclass is a dataclass of its options, with the one method `make_estimator`. It is saved as
    that estimator's attributes that end in `_`, which must be tensors, arrays or numbers. For
    anything else, override `_estimator_groups` and `_restored_estimator`.
    """

    n_modes: int = 2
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
        with all_threads():  # for a user's own estimator; ours set their limits themselves
            self.estimator_: Any = self.make_estimator().fit(rows, self.timing_)
        self.tables_ = self._tabulate(rows)
        return self

    def fit_transform(self, data: FieldData, y: object = None, **options: Any) -> xr.DataArray:
        """Fit the model, and return the scores of the same data.

        Parameters
        ----------
        data : xarray.DataArray, array, tensor, dict or Dataset
            One field or several: raw if the model has `prepare`, and otherwise taken as given.
        y : str, optional
            A string stands for `dim`. Anything else is ignored, as in scikit-learn.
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
        return self._as_output(data, self.fit(data, y, **options).scores())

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
        return self._as_output(data, self._label(self.estimator_.transform(rows), samples))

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
        return self._decoded(self.estimator_, scores, lag)

    def score(self, data: FieldData, y: object = None) -> float:
        """The share of the variance of new data that the model gives back from its scores.

        It is `1 - sum |x - approximation|^2 / sum |x - fitted mean|^2` over the prepared, weighted
        field. scikit-learn's searches maximise it. More modes raise it even on noise, so search
        other options with it, such as `n_neighbors`.

        Parameters
        ----------
        data : xarray.DataArray, array, tensor, dict or Dataset
            The kind of data that `fit` got.
        y : ignored

        Returns
        -------
        float
            At most 1.

        Examples
        --------
        >>> import nlpca
        >>> data = nlpca.lorenz63()
        >>> round(nlpca.EOF(n_modes=3).fit(data[:400]).score(data[400:]), 6)
        1.0
        """
        self._require_fit()
        rows, _ = self.to_rows(data)
        pairs = self._explaining(rows, self.estimator_.transform(rows))
        total = np.sum(squared_lengths(rows) + self.preprocessor_.omitted_squares(data))
        return float(sum(np.vdot(*pair) for pair in pairs) / total)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The names of the modes as columns, for scikit-learn.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        numpy.ndarray
            The class's name in lower case, with each mode's number from 1.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.EOF(n_modes=2).fit(nlpca.lorenz63()).get_feature_names_out().tolist()
        ['eof1', 'eof2']
        """
        name = type(self).__name__.lower()
        return np.array([f"{name}{mode}" for mode in self.scores()["mode"].values], dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what `transform` and `fit_transform` return, as in scikit-learn.

        Parameters
        ----------
        transform : {"default", "pandas"}, optional
            A DataArray, or a DataFrame with a row for each sample. None changes nothing.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.EOF(n_modes=2).set_output(transform="pandas")
        >>> list(model.fit_transform(nlpca.lorenz63()))
        ['eof1', 'eof2']
        """
        if transform is not None:
            check_choice("transform", transform, ("default", "pandas"))
            self._sklearn_output_config = {"transform": transform}  # which `clone` copies
        return self

    def explained_variance_ratio(self) -> xr.DataArray:
        """The share of the whole weighted field's variance that each mode explains.

        For mode 1 it is 1 - MSE / variance, Monahan's (2001) fraction of explained variance
        (FEV). For a later mode it is how much that mode raises the FEV. ISOMAP's approximation is
        here the field's regression on the scores.

        Returns
        -------
        xarray.DataArray
            Along `mode`. A nonmodal NLPCA has one value in all, unless it is hierarchical.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.EOF(n_modes=3).fit(nlpca.lorenz63())
        >>> round(model.explained_variance_ratio().sum().item(), 6)
        1.0
        """
        self._require_fit()
        return self._result("explained_variance_ratio", self._shares(), "mode")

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
        names = self.preprocessor_.names
        shares = self._shares_by_field() if names else self._shares()[None]
        result = self._result("explained_variance_by_field", shares, "field", "mode")
        return result.assign_coords(field=names or [self.preprocessor_.main_layout.name or "field"])

    def align_signs(self, index: xr.DataArray, *, modes: Sequence[int] | None = None) -> Self:
        """Choose the modes' arbitrary signs so that they correlate positively with an index.

        Parameters
        ----------
        index : xarray.DataArray
            A series, or another model's scores. It is matched by date, as in `regress`.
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
        if not hasattr(self.estimator_, "flip_signs"):
            raise InputError(f"The estimator of {type(self).__name__} has no method flip_signs.")
        if "mode" in index.dims:
            index = index.reindex(mode=scores["mode"])
        if "mode" not in index.dims or TimeAxis.of(scores).is_dated:
            with gaps_unreported():
                scores, index = paired(scores, index, scores.dims[0])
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
        self.preprocessor_.attach(preparation)
        self._keep_fit_with(prepare=several.unfitted(preparation))
        return self

    @one_thread()
    def fit_rows(self, data: FieldData, dim: str = "time") -> Matrix:
        """Do the first half of `fit`: prepare the data, and turn its maps into rows of a matrix.

        Any earlier fit is forgotten.

        Parameters
        ----------
        data : xarray.DataArray, array, tensor, dict or Dataset
            One field or several: raw if the model has `prepare`, and otherwise taken as given.
        dim : str
            The axis that runs over samples.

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
        self.preprocessor_: Preprocessor
        options = {name: getattr(self, name) for name in _PREPROCESSING}
        self.preprocessor_, rows = Preprocessor.fit(data, dim, **options)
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
        return self.preprocessor_.to_rows(data, check_range=self.check_range)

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
        fields = self.preprocessor_.prepared(data, check_range=self.check_range)
        return self.preprocessor_.as_given(fields)

    @property
    def preparation_(self) -> Any:
        """The model's own fitted `Preparation` or None, and for several fields a dict of those.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.EOF(prepare=nlpca.Preparation()).fit(nlpca.simulated_pacific(years=5))
        >>> model.preparation_.climatology_.sizes["month"]
        12
        """
        by_name = self.preprocessor_.preparations
        return self.preprocessor_.as_given(by_name) if any(by_name.values()) else None

    @property
    def samples_(self) -> Samples:
        """The model's own labels of its fitted rows.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.EOF().fit(nlpca.simulated_pacific(years=5)).samples_.frame.dims
        ('time',)
        """
        return self.preprocessor_.samples

    @property
    def timing_(self) -> Timing:
        """When each fitted sample was observed: its `steps` and `members`, and `steps_per_year`.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.EOF().fit(nlpca.simulated_pacific(years=5)).timing_.steps_per_year
        12
        """
        return self.preprocessor_.timing

    @property
    def n_features_in_(self) -> int:
        """The number of cells in the fitted grids, with or without data.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.EOF().fit(nlpca.lorenz63()).n_features_in_
        3
        """
        return sum(own.mask.size for own in self.preprocessor_.layouts.values())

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
        return deepcopy(self.preprocessor_.as_given(self.preprocessor_.layouts))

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
        return self.preprocessor_.provenance

    def to_groups(self) -> Groups:
        self._require_fit()
        scores = self.estimator_.scores_.cpu().numpy()
        return {
            **nest("preprocessor", self.preprocessor_.to_groups()),
            "scores": xr.Dataset({"scores": (("row", "mode"), scores)}),
            **nest("fit", self._estimator_groups() | nest("tables", self.tables_)),
        }

    def restore(self, groups: Groups) -> None:
        self.preprocessor_ = Preprocessor.from_groups(unnest("preprocessor", groups))
        # In a file without a checksum, a step whose group is missing would just be skipped.
        fitted = [own for own in self.preprocessor_.preparations.values() if own]
        lacking = [self.lags is not None and not self.preprocessor_.lagged]
        lacking += [any(several.each_field(self.prepare)) and not fitted]
        cycle = {"mean", "climatology"}
        lacking += [own.anomalies and not cycle <= own.to_groups().keys() for own in fitted]
        lacking += [own.standardize and own.scale_ is None for own in fitted]
        if any(lacking):
            raise InputError("This model lacks a part that it needs. Copy it again, or refit.")
        self.tables_ = unnest("fit/tables", groups)
        scores = torch.from_numpy(groups["scores"]["scores"].values)
        self.estimator_ = self._restored_estimator(unnest("fit", groups), scores)

    def __repr__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return f"{type(self).__name__}(n_modes={self.n_modes}), not fitted"
        shares = self._shares()
        return (
            f"{type(self).__name__}: {len(shares)} mode(s) of {self.preprocessor_}\n"
            f"  explained variance: {shares.sum():.1%} in all"
        )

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
        seen = {LOOK_AHEAD: samples.look_ahead} if samples.look_ahead else {}
        if self.lags is not None:
            seen["lags"] = len(self.lags)
        return labelled.rename("scores").assign_attrs(self.provenance | seen)

    def _result(self, name: str, values: Tensor | np.ndarray, *dims: str) -> xr.DataArray:
        """A labelled copy of `values`, with its modes numbered from 1."""
        result = xr.DataArray(np.array(without_tensor(values)), dims=dims, name=name)
        counted = {dim: result[dim] + 1 for dim in dims if dim in ("mode", "dimension")}
        return result.assign_coords(counted).assign_attrs(self.provenance)

    def _as_output(self, data: Any, scores: xr.DataArray) -> Any:
        """The scores of `data` in its own order, and in the form that `set_output` chose."""
        names = self.preprocessor_.names
        scores = in_order_of(data[names[0]] if names else data, scores)
        if getattr(self, "_sklearn_output_config", {}).get("transform") != "pandas":
            return scores
        index = None  # a single map has none
        if isinstance(data, pd.DataFrame) and len(data) == len(scores):
            index = data.index
        elif scores.ndim > 1:
            index = scores.isel(mode=0, drop=True).coords.to_index(scores.dims[:-1])
        values = scores.values.reshape(-1, scores.sizes["mode"])
        return pd.DataFrame(values, index, self.get_feature_names_out())

    def _decoded(self, estimator: RowEstimator, scores: Data, lag: int | None = None) -> Maps:
        labelled = as_scores(scores, estimator.scores_.shape[1])
        *sample_dims, _ = labelled.dims
        flat = torch.from_numpy(labelled.values.astype(float).reshape(-1, labelled.sizes["mode"]))
        rows = estimator.inverse_transform(flat).cpu().numpy()
        rows = rows.reshape(*labelled.shape[:-1], rows.shape[1])
        coords = labelled.isel(mode=0, drop=True).coords
        labelled = xr.DataArray(rows, coords, (*sample_dims, "feature"))
        return self.preprocessor_.to_maps(labelled, lag)

    def _explaining(self, rows: Matrix, scores: Tensor) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of 2 x - a and a, for rows x and their approximations a from `scores`.

        Their product is |x|^2 - |x - a|^2, the sum of squares that a explains.
        """
        for part, values in in_batches(rows):
            approximation = without_tensor(self.estimator_.inverse_transform(scores[part]))
            yield 2 * values - approximation, approximation

    def _tabulate(self, rows: Matrix) -> Groups:
        """What can be measured only while the fitted rows are at hand: each mode's shares."""
        scores, fields = self.estimator_.scores_, self.preprocessor_
        explained = np.zeros((1 + len(fields.names), scores.shape[1]))
        for mode in range(scores.shape[1]):
            for pair in self._explaining(rows, scores[:, : mode + 1]):
                explained[0, mode] += np.vdot(*pair)
                if fields.names:
                    explained[1:, mode] += fields.shares_by_field(*pair).sum(1)
        added = np.diff(explained, prepend=0) / len(rows)
        variance = squared_lengths(rows).mean() + self.timing_.omitted_variance
        return {
            "shares": xr.Dataset({"share": ("mode", added[0] / variance)}),
            "field_shares": xr.Dataset({"share": (("field", "mode"), added[1:])}),
        }

    def _shares(self) -> np.ndarray:
        return self.tables_["shares"]["share"].values

    def _shares_by_field(self) -> np.ndarray:
        return self.tables_["field_shares"]["share"].values

    def _estimator_groups(self) -> Groups:
        """What `estimator_` has learned, for the model file."""
        saved = xr.Dataset()
        for name, value in vars(self.estimator_).items():
            if name.endswith("_") and value is not None:
                if not isinstance(value, Tensor | np.ndarray | np.generic | int | float):
                    raise InputError(f"To save {name}, which is no array, write _estimator_groups.")
                array = np.asarray(without_tensor(value))
                dims = [f"{name}axis_{axis}" for axis in range(array.ndim)]
                saved[name] = dims, array, {"is_tensor": int(isinstance(value, Tensor))}
        return {"estimator": saved}

    def _restored_estimator(self, groups: Groups, scores: Tensor) -> RowEstimator:
        """The fitted estimator that `_estimator_groups` described."""
        estimator = self.make_estimator()
        vars(estimator).update(
            (str(name), torch.from_numpy(saved.values) if saved.is_tensor else saved.values[()])
            for name, saved in groups["estimator"].items()
        )
        return estimator


@dataclass(kw_only=True, eq=False, repr=False)
class PatternReducer(Reducer):
    """A reducer with uncorrelated modes of one pattern each, which gives their shares."""

    @abstractmethod
    def _patterns(self) -> Tensor:
        """(mode, feature): the rows regressed on each mode's scores."""

    def _tabulate(self, rows: Matrix) -> Groups:
        return {}

    def _shares_by_field(self) -> np.ndarray:
        patterns = self._patterns().cpu().double().numpy()
        variances = self.estimator_.scores_.square().mean(0).cpu().numpy()
        return variances * self.preprocessor_.shares_by_field(patterns, patterns)

    def _components(self, rows: Tensor) -> Maps:
        labelled = self._result("rows", rows, "mode", "feature")
        return self.preprocessor_.to_patterns(labelled, "components", weighted=True)
