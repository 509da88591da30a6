"""ISOMAP: coordinates that keep the distances measured along the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from nlpca.core.graph.estimator import IsomapEstimator
from nlpca.core.graph.isomap import Embedding
from nlpca.core.graph.minplus import Edges
from nlpca.core.graph.neighbour_graph import NeighbourGraph
from nlpca.groups import Groups
from nlpca.models.reducer import PatternReducer
from nlpca.options import check_count, check_flag, searched
from nlpca.preprocess.several import Maps


@dataclass(kw_only=True, eq=False, repr=False)
class Isomap(PatternReducer):
    """Isometric feature mapping (Tenenbaum et al. 2000), as Tseng (2022) applies it to fields.

    Samples are joined to their nearest neighbours. With G the lengths of the shortest paths, and H
    the matrix that removes the mean, the scores are the leading eigenvectors of -H G^2 H / 2, each
    times the root of its eigenvalue. Each component's largest entry is positive.

    Parameters
    ----------
    n_modes : int
        The embedding's dimension.
    n_neighbors : int or sequence of int
        The number k of neighbours that each sample is joined to. A sequence is searched for the
        smallest k whose residual variance at `n_modes` is within 0.01 of the least.
    n_landmarks : int, optional
        Measure paths from this many samples only, and never form an N by N matrix.
    bridge : bool
        Join a disconnected graph's pieces at their closest samples, instead of refusing it.
    prepare, lags, n_lag_pcs, area_weights, min_coverage, check_range, device
        As for `EOF`.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=20)
    >>> model = nlpca.Isomap(n_modes=3, n_neighbors=20, prepare=nlpca.Preparation()).fit(sst[:-12])
    >>> model.transform(sst[-12:]).shape
    (12, 3)
    """

    n_modes: int = 2
    n_neighbors: int | Sequence[int] = 12
    n_landmarks: int | None = None
    bridge: bool = False

    def check_options(self) -> None:
        super().check_options()
        for count in searched("n_neighbors", self.n_neighbors):
            check_count("n_neighbors", count)
        if self.n_landmarks is not None:
            check_count("n_landmarks", self.n_landmarks, least=self.n_modes + 1)
        check_flag("bridge", self.bridge)

    def make_estimator(self) -> IsomapEstimator:
        return IsomapEstimator(
            n_modes=self.n_modes,
            neighbour_counts=[int(count) for count in searched("n_neighbors", self.n_neighbors)],
            n_landmarks=self.n_landmarks,
            bridge=self.bridge,
            device=self.device,
        )

    @property
    def n_neighbors_(self) -> int:
        """The number of neighbours that the fit used, which after a search is the chosen one.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=5))
        >>> nlpca.Isomap(n_neighbors=[15, 30]).fit(anom).n_neighbors_ in (15, 30)
        True
        """
        return self._fitted.graph.n_neighbors

    def eigenvalues(self) -> xr.DataArray:
        """Each mode's eigenvalue, which is the sum of its squared scores.

        Returns
        -------
        xarray.DataArray
            Along `mode`, largest first.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.Isomap().fit(nlpca.anomalies(nlpca.simulated_pacific(years=10)))
        >>> int(model.eigenvalues().idxmax())
        1
        """
        return self._result("eigenvalues", self._fitted.scores.square().sum(0), "mode")

    def negative_share(self) -> float:
        """How far the geodesics are from Euclidean distances.

        It takes the whole spectrum (of the landmarks, if any), which costs far more than the fit.

        Returns
        -------
        float
            The negative eigenvalues' share of the spectrum, by size: 0 for Euclidean distances.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.Isomap().fit(nlpca.anomalies(nlpca.simulated_pacific(years=10)))
        >>> 0 < model.negative_share() < 0.5
        True
        """
        return self._fitted.negative_share()

    def components(self) -> Maps:
        """Each mode's map: the regression of the weighted field on its scores.

        If every sample is a neighbour of every other, these are the EOFs.

        Returns
        -------
        xarray.DataArray
            (mode, lat, lon), NaN on land.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.Isomap().fit(nlpca.anomalies(nlpca.simulated_pacific(years=10)))
        >>> model.components().dims
        ('mode', 'lat', 'lon')
        """
        return self._components(self._fitted.patterns)

    def residual_variance(self) -> xr.DataArray:
        """1 - R^2 between geodesic and embedded distances, which shows how many modes are needed.

        Returns
        -------
        xarray.DataArray
            Along `dimension`. After a search it is (n_neighbors, dimension), for each k that
            connects the graph.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.Isomap().fit(nlpca.anomalies(nlpca.simulated_pacific(years=10)))
        >>> int(model.residual_variance().idxmin())
        2
        """
        self._require_fit()
        residuals = self.estimator_.residual_variances()
        table = torch.stack(list(residuals.values()))
        result = self._result("residual_variance", table, "n_neighbors", "dimension")
        result = result.assign_coords(n_neighbors=list(residuals))
        return result.isel(n_neighbors=0) if isinstance(self.n_neighbors, Integral) else result

    def geodesics(self) -> xr.DataArray:
        """The lengths of the shortest paths between samples, in the weighted field.

        Returns
        -------
        xarray.DataArray
            (time, other), where `other` numbers the samples from 0. With landmarks it holds only
            theirs.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.Isomap().fit(nlpca.anomalies(nlpca.simulated_pacific(years=10)))
        >>> model.geodesics().shape
        (120, 120)
        """
        table, others = self._fitted.geodesics()
        labelled = self.samples_.label(table.numpy(), other=others)
        return labelled.rename("geodesics").assign_attrs(self.provenance)

    def reconstruction_error(self) -> float:
        """The share of the variance that `inverse_transform` of all modes fails to give back.

        It is measured on years that were left out when that inverse was fitted.

        Returns
        -------
        float
            A share of the field's variance.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.Isomap().fit(nlpca.anomalies(nlpca.simulated_pacific(years=10)))
        >>> 0 < model.reconstruction_error() < 1
        True
        """
        n_modes = self._fitted.scores.shape[1]
        return self.estimator_.preimage(n_modes).error

    def __repr__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return f"Isomap(n_modes={self.n_modes}, n_neighbors={self.n_neighbors}), not fitted"
        fitted, n_samples = self._fitted, len(self.estimator_.rows_)
        notes = {
            f"{len(fitted.sources)} landmarks": len(fitted.sources) < n_samples,
            f"{fitted.graph.n_pieces} pieces bridged": fitted.graph.n_pieces > 1,
        }
        n_searched = len(self.estimator_.residuals_)
        chosen = f" (chosen from {n_searched})" if n_searched > 1 else ""
        return (
            f"Isomap: {fitted.scores.shape[1]} mode(s) of {self.preprocessor_}"
            f"{''.join(f', {note}' for note, applies in notes.items() if applies)}\n"
            f"  n_neighbors: {self.n_neighbors_}{chosen}\n"
            f"  explained variance: {self._shares().sum():.1%} in all"
        )

    @property
    def _fitted(self) -> Embedding:
        self._require_fit()
        return self.estimator_.embedding_

    def _patterns(self) -> Tensor:
        return self._fitted.patterns

    def _shares(self) -> np.ndarray:
        fitted = self._fitted
        explained = fitted.scores.square().sum(0) * fitted.patterns.square().sum(1)
        total = sum(rows.double().square().sum() for rows in self.estimator_.rows_.split(256))
        total += len(fitted.scores) * self.timing_.omitted_variance
        return (explained / total).cpu().numpy()

    def _estimator_groups(self) -> Groups:
        fitted, graph = self._fitted, self._fitted.graph
        arrays = {
            "rows": (("row", "feature"), self.estimator_.rows_.cpu().numpy()),
            "patterns": (("mode", "feature"), fitted.patterns.cpu().numpy()),
            "projection": (("source", "mode"), fitted.projection.cpu().numpy()),
            "offset": (("mode",), fitted.offset.cpu().numpy()),
        }
        for count, residuals in self.estimator_.residuals_.items():
            arrays[f"residuals_{count}"] = ("mode",), residuals.cpu().numpy()
        links = {
            "starts": ("node_bound", graph.edges.starts),
            "targets": ("edge", graph.edges.targets),
            "lengths": ("edge", graph.edges.lengths),
            "nodes": ("row", graph.nodes),
            "sources": ("source", fitted.sources),
        }
        facts = {"n_neighbors": graph.n_neighbors, "unit": graph.unit, "n_pieces": graph.n_pieces}
        return {"embedding": xr.Dataset(arrays), "graph": xr.Dataset(links, attrs=facts)}

    def _restored_estimator(self, groups: Groups, scores: Tensor) -> IsomapEstimator:
        saved = {
            str(name): torch.from_numpy(var.values) for name, var in groups["embedding"].items()
        }
        links = groups["graph"]
        edges = Edges(*(links[name].values for name in Edges._fields))
        nodes, sources = links["nodes"].values, links["sources"].values
        graph = NeighbourGraph(
            int(links.n_neighbors), edges, nodes, float(links.unit), int(links.n_pieces)
        )
        graph.check(sources)
        estimator = self.make_estimator()
        estimator.rows_, estimator.steps_per_year_ = saved.pop("rows"), self.samples_.steps_per_year
        fitted = [saved.pop(name) for name in ("patterns", "projection", "offset")]
        estimator.embedding_ = Embedding(graph, sources, scores, *fitted)
        estimator.residuals_ = {int(name.rpartition("_")[2]): row for name, row in saved.items()}
        return estimator
