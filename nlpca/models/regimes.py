"""Clusters of a field's states, with a verdict on whether they are regimes."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
import xarray as xr

from nlpca.core.clusters.partition import Partition
from nlpca.core.clusters.verdict import SAMPLES_PER_CLUSTER
from nlpca.core.devices import choose_device
from nlpca.core.linear.eof import leading_eofs
from nlpca.core.linear.products import times
from nlpca.errors import InputError
from nlpca.groups import Groups, nest, unnest
from nlpca.models.arguments import sample_dim
from nlpca.models.eof import EOF
from nlpca.models.reducer import Reducer
from nlpca.models.regimes_findings import findings
from nlpca.models.regimes_text import sentences
from nlpca.models.storage import Stored
from nlpca.notices import gaps_unreported
from nlpca.options import check_count, searched
from nlpca.preprocess.preprocessor import FieldData
from nlpca.preprocess.rows import rotated
from nlpca.preprocess.several import Maps, Prepare, check_prepare
from nlpca.threads import one_thread
from nlpca.tiles.matrix import tiled
from nlpca.times.calendar import month_number

_LEAST_SAMPLES, _MOST_REGIMES = 30, 26
_TESTED_PCS = 10
_WORK = 5000  # multiply-adds of a record's k-means, for each of its values


@dataclass(kw_only=True, eq=False, repr=False)
class Regimes(Stored):
    """Cluster a field's states, and say whether the clusters are regimes.

    k-means divides any cloud of samples, so two questions are asked (Christiansen 2007). Is the
    cloud more clustered than linear Gaussian noise with its covariance and spectra? Does its
    density have several peaks, which recur? The verdict is "no more clustered than noise",
    "preferred patterns, but one peak" or "N separate regimes". The clusters come in every case.

    Parameters
    ----------
    n_regimes : int or sequence of int
        One number gives that many k-means clusters. Of several, the number of separate regimes is
        taken if there are any, and the clusters are then those regimes. Otherwise it is the number
        at which k-means beats the noise by most. The verdict always tries 2 to 8 as well.
    embedding : EOF, Isomap or NLPCA
        Gives the scores that are clustered, by default 10 PCs. It has no `prepare` of its own.
        Nonlinear scores can have peaks where the data has none, so with those the verdict is
        still about 10 PCs.
    prepare : Preparation, a dict of them by field, or None
        Makes anomalies of raw data, at the fit and for new data. By default data is taken as
        given, so pass anomalies.
    n_starts : int
        Starts of k-means for the clusters that are returned.
    n_surrogates : int
        Records of noise for the first question; at least 19.
    seed : int
        Seeds those starts. The verdict does not depend on it.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where to cluster.

    Examples
    --------
    >>> import nlpca
    >>> model = nlpca.Regimes(n_surrogates=19).fit(nlpca.lorenz63())
    >>> model.labels().shape, "verdict" in model.summary()
    ((600,), True)
    """

    n_regimes: int | Sequence[int] = range(2, 9)
    embedding: Reducer = field(default_factory=lambda: EOF(n_modes=_TESTED_PCS))
    prepare: Prepare = None
    n_starts: int = 100
    n_surrogates: int = 199
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        self._check_options()

    @one_thread()
    def fit(self, data: FieldData, y: object = None, *, dim: str = "time") -> Self:
        """Find the clusters, and test them.

        Parameters
        ----------
        data : xarray.DataArray, array, tensor, dict or Dataset
            Maps or series in time. There may be gaps, as between winters, and ensemble members.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        dim : str
            The axis of samples.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.Regimes(n_regimes=4, n_surrogates=19).fit(nlpca.lorenz63())
        >>> model.summary()["n_regimes"].item()
        4
        """
        self._check_options()
        self._forget_fit()
        dim = sample_dim(y, dim)
        embedding = replace(self.embedding, prepare=self.prepare).fit(data, dim=dim)
        scores, counts = embedding.estimator_.scores_, searched("n_regimes", self.n_regimes)
        if len(scores) < (least := max(_LEAST_SAMPLES, SAMPLES_PER_CLUSTER * counts[-1])):
            raise InputError(
                f"{counts[-1]} clusters need {least} samples, and there are {len(scores)}. Use a "
                "longer record."
            )
        with gaps_unreported():
            rows = replace(embedding).fit_rows(data, dim)  # a short record is not read for them
        device = choose_device(self.device, work=_WORK * self.n_surrogates * scores.numel())
        pcs = scores = scores.to(device)
        if not isinstance(embedding, EOF):
            pcs = leading_eofs(rotated(rows), _TESTED_PCS, device).scores
        options = self.n_starts, self.n_surrogates, self.seed
        tables, labels = findings(scores, pcs, embedding.timing_, counts, *options)
        members = labels == np.arange(labels.max() + 1)[:, None]
        weights = members / members.sum(1, keepdims=True)
        means = times(tiled(rows).T, torch.from_numpy(weights.T)).numpy().T
        tables["means"] = xr.Dataset({"rows": (("regime", "feature"), means)})
        self.embedding_, self.tables_ = embedding, tables
        return self

    def summary(self) -> xr.Dataset:
        """The verdict, and the clusters.

        Returns
        -------
        xarray.Dataset
            `verdict`; `p_value`, against Gaussian noise; `n_peaks`, of those that recur; and
            `set_aside`, which says why further peaks do not count: "cycle", "episode", "season" or
            "wave". `n_regimes` is the number of clusters, `method` is "k-means" or "peaks", and
            `between_share` is the share of the scores' variance between them. Along `regime`,
            numbered from the commonest: `share` of the time, `centroid` (mode), and
            `halves_correlation`, between belonging to it by the clusters of the first half of the
            record and by those of the second. `halves_agree` if all of those reach 0.6.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.Regimes(n_surrogates=19).fit(nlpca.lorenz63())
        >>> round(model.summary()["share"].sum().item(), 6)
        1.0
        """
        return self._table("summary")

    def significance(self) -> xr.Dataset:
        """The test against noise, at each number of clusters.

        Returns
        -------
        xarray.Dataset
            Along `n_clusters`: `between_share`, the share of the variance between k-means clusters;
            `surrogate_shares` (surrogate), the same for noise; and `excess`, the data's lead in
            standard deviations. `p_value` compares the largest excess with each surrogate's.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.Regimes(n_surrogates=19).fit(nlpca.lorenz63())
        >>> model.significance()["surrogate_shares"].shape
        (19, 7)
        """
        return self._table("significance")

    def transitions(self) -> xr.Dataset:
        """How long each cluster lasts and which follows it, beside the same for linear noise.

        Only samples one step apart in the same member count. The noise is labelled by the same
        clusters, so it shows what red noise alone would do in those parts of the space.

        Returns
        -------
        xarray.Dataset
            Along `regime` and `to`: `n_transitions` and `probability`. Along `regime`: `lifetime`,
            `1 / (1 - probability of staying)` time steps, which the end of a winter does not cut
            short. `noise_probability` and `noise_lifetime` hold the 5, 50 and 95% `quantile` of up
            to 99 surrogates.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.Regimes(n_regimes=2, n_surrogates=19).fit(nlpca.lorenz63())
        >>> model.transitions()["probability"].sum("to").round(6).values
        array([1., 1.])
        """
        return self._table("transitions")

    def labels(self) -> xr.DataArray:
        """The cluster of each fitted sample.

        Returns
        -------
        xarray.DataArray
            (time,) or (time, member), from 1. NaN where a member has no data.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.Regimes(n_regimes=3, n_surrogates=19).fit(nlpca.lorenz63())
        >>> model.labels().max().item()
        3
        """
        self._require_fit()
        return self._labelled(self.embedding_.scores())

    def predict(self, data: FieldData) -> xr.DataArray:
        """The clusters of new observations or forecasts, from which nothing is learned.

        Parameters
        ----------
        data : xarray.DataArray, array, tensor, dict or Dataset
            On the fitted grid. It is raw if the model has `prepare`, and otherwise anomalies.

        Returns
        -------
        xarray.DataArray
            Like `labels`. Axes such as `time`, `member` and `lead` stay.

        Examples
        --------
        >>> import nlpca
        >>> data = nlpca.lorenz63()
        >>> nlpca.Regimes(n_surrogates=19).fit(data[:500]).predict(data[500:]).shape
        (100,)
        """
        self._require_fit()
        return self._labelled(self.embedding_.transform(data))

    def patterns(self) -> Maps:
        """Each cluster's mean map, less the mean of all samples, in the field's units.

        Returns
        -------
        xarray.DataArray, or for several fields a dict of them
            (regime, lat, lon). It is the mean of the whole prepared field, not of its leading PCs.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=10))
        >>> nlpca.Regimes(n_surrogates=19).fit(anom).patterns().dims
        ('regime', 'lat', 'lon')
        """
        rows = self._table("means")["rows"]
        return self.embedding_.preprocessor_.to_patterns(rows, "patterns")

    def shares_by_year(self) -> xr.DataArray:
        """The share of each year's samples in each cluster, over all members.

        Returns
        -------
        xarray.DataArray
            (year, regime), with each year's `n_samples`, since the first and last may be short. In
            a record of winters alone, December counts with the next January.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=10))
        >>> nlpca.Regimes(n_regimes=3, n_surrogates=19).fit(anom).shares_by_year().shape
        (10, 3)
        """
        labels = self.labels()
        months = month_number(labels[labels.dims[0]])
        last_missing = np.setdiff1d(range(12), months % 12).max(initial=-1)
        years = xr.DataArray((months + (11 - last_missing) % 12) // 12, dims=labels.dims[:1])
        is_member = labels == self.summary()["regime"]
        counts = is_member.groupby(years.rename("year")).sum(labels.dims).transpose("year", ...)
        counts["n_samples"] = counts.sum("regime")
        return (counts / counts["n_samples"]).rename("share").assign_attrs(labels.attrs)

    def to_groups(self) -> Groups:
        self._require_fit()
        return nest("tables", self.tables_) | nest("embedding", self.embedding_.to_groups())

    def restore(self, groups: Groups) -> None:
        self.embedding_ = replace(self.embedding, prepare=deepcopy(self.prepare))
        self.embedding_.restore(unnest("embedding", groups))
        self.tables_ = unnest("tables", groups)

    def __repr__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return f"Regimes(n_regimes={self.n_regimes}), not fitted"
        return "\n  ".join(
            [f"Regimes of {self.embedding_.preprocessor_}", *sentences(self.summary())]
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tables_")

    def _check_options(self) -> None:
        for count in searched("n_regimes", self.n_regimes):
            check_count("n_regimes", count, least=2, most=_MOST_REGIMES)
        check_count("n_starts", self.n_starts, most=1000)
        check_count("n_surrogates", self.n_surrogates, least=19, most=9999)
        check_count("seed", self.seed, least=0)
        check_prepare(self.prepare)
        if not isinstance(self.embedding, Reducer) or self.embedding.prepare is not None:
            raise InputError("embedding must be a reducer, such as EOF. Give prepare to Regimes.")
        if getattr(self.embedding, "circular", False):
            raise InputError("An angle has no clusters by k-means. Use phase_composites on it.")

    def _table(self, name: str) -> xr.Dataset:
        self._require_fit()
        table = self.tables_[name].copy(deep=True)
        numbered = {dim: table[dim] + 1 for dim in ("regime", "to", "mode") if dim in table.dims}
        return table.assign_coords(numbered).assign_attrs(self.embedding_.provenance)

    def _labelled(self, scores: xr.DataArray) -> xr.DataArray:
        stored, frame = self.tables_["partition"], scores.isel(mode=0, drop=True)
        partition = Partition(stored["discriminants"].values, stored["clusters"].values)
        labels = frame.copy(data=partition.labels(scores.values) + 1).rename("regime")
        labels.attrs = self.embedding_.provenance
        return labels.where(frame.notnull()) if frame.isnull().any() else labels
