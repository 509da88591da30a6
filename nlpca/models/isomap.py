"""ISOMAP: coordinates that keep the distances measured along the data."""

import textwrap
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
from nlpca.core.graph.significance import ShapeTest
from nlpca.core.graph.theiler import Separation
from nlpca.errors import InputError
from nlpca.groups import Groups
from nlpca.models.reducer import PatternReducer
from nlpca.options import check_choice, check_count, check_flag, searched
from nlpca.preprocess.several import Maps

# With fewer surrogates, no p is small enough to be more than marginal.
_LEAST_SURROGATES, _MOST_SURROGATES = 39, 9999
_GRAPH_FACTS = ("n_neighbors", "unit", "n_pieces", "min_separation")


@dataclass(kw_only=True, eq=False, repr=False)
class Isomap(PatternReducer):
    """Isometric feature mapping (Tenenbaum et al. 2000), as Tseng (2022) applies it to fields.

    Samples are joined to their nearest neighbours. With G the lengths of the shortest paths, and H
    the matrix that removes the mean, the scores are the leading eigenvectors of -H G^2 H / 2, each
    times the root of its eigenvalue. Each component's largest entry is positive.

    `significance()` and `print(model)` say whether the shape beats noise.

    Parameters
    ----------
    n_modes : int
        The embedding's dimension.
    n_neighbors : int or sequence of int
        The number k of neighbours that each sample is joined to. A sequence is searched for the
        smallest k whose residual variance at `n_modes` is within 0.01 of the least.
    min_separation : int or "auto"
        Link only samples that are at least this many time steps apart, or else ISOMAP unrolls time
        itself. "auto" takes two e-folding times of dated data. With 0, or "auto" and undated data,
        any two samples may be linked.
    n_surrogates : int
        The records of noise that `significance` draws. With 0 there is no test.
    n_landmarks : int, optional
        Measure paths from this many samples only, and never form an N by N matrix.
    bridge : bool
        Join a disconnected graph's pieces at their closest samples, instead of refusing it.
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
    >>> sst = nlpca.simulated_pacific(years=20)
    >>> model = nlpca.Isomap(n_modes=3, n_neighbors=20, prepare=nlpca.Preparation()).fit(sst[:-12])
    >>> model.transform(sst[-12:]).shape
    (12, 3)
    """

    n_modes: int = 2
    n_neighbors: int | Sequence[int] = 12
    min_separation: Separation = "auto"
    n_surrogates: int = 199
    n_landmarks: int | None = None
    bridge: bool = False

    def check_options(self) -> None:
        super().check_options()
        for count in searched("n_neighbors", self.n_neighbors):
            check_count("n_neighbors", count)
        if isinstance(self.min_separation, str):
            check_choice("min_separation", self.min_separation, ["auto"])
        else:
            check_count("min_separation", self.min_separation, least=0, most=10**9)
        least = _LEAST_SURROGATES if self.n_surrogates else 0
        check_count("n_surrogates", self.n_surrogates, least=least, most=_MOST_SURROGATES)
        if self.n_landmarks is not None:
            check_count("n_landmarks", self.n_landmarks, least=self.n_modes + 1)
        check_flag("bridge", self.bridge)

    def make_estimator(self) -> IsomapEstimator:
        return IsomapEstimator(
            n_modes=self.n_modes,
            neighbour_counts=[int(count) for count in searched("n_neighbors", self.n_neighbors)],
            min_separation=self.min_separation,
            n_surrogates=self.n_surrogates,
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

    @property
    def min_separation_(self) -> int:
        """The least number of time steps between two linked samples; 0 for the plain graph.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.Isomap().fit(nlpca.simulated_pacific(years=5)).min_separation_ > 1
        True
        """
        return self._fitted.graph.min_separation

    def significance(self) -> xr.Dataset:
        """Whether ISOMAP unfolds a shape that linear noise with the data's spectra does not have.

        The leading PCs, at most 20, are embedded with the model's `n_neighbors_` and
        `min_separation_`, and so are phase-randomised surrogates of them. The data must have a
        lower residual variance than these in 1, 2 or 3 dimensions, and must also gain more over
        PCA. The test runs when it is first asked for, here or by `print`, and has no seed.

        Returns
        -------
        xarray.Dataset
            - `p_value`, the larger of `p_residual_variance` and `p_gain`.
            - `verdict`: "significant" up to p = 0.025, "marginal" up to 0.1, or "not significant".
            - `residual_variance` and `pca_residual_variance` along `dimension`, for the geodesics
              to 64 landmarks. `gain` is their largest difference.
            - `surrogate_residual_variance` and `surrogate_gain`: the same, along `surrogate`.
            - The attributes `n_pcs`, `n_samples` and `n_neighbors` say what was embedded, since a
              record is thinned to 2,000 samples. `finding` gives the verdict in words.

        Examples
        --------
        >>> import nlpca
        >>> from sklearn.datasets import make_s_curve
        >>> model = nlpca.Isomap(n_surrogates=39).fit(make_s_curve(400, random_state=0)[0])
        >>> model.significance()["verdict"].item()
        'significant'
        """
        self._require_fit()
        test = self.estimator_.shape_test(self.timing_)
        outcomes = ("p_value", "verdict", "p_residual_variance", "p_gain")
        variables = {
            **{name: getattr(test, name) for name in outcomes},
            "residual_variance": ("dimension", test.isomap[0]),
            "pca_residual_variance": ("dimension", test.pca[0]),
            "gain": test.gains[0],
            "surrogate_residual_variance": (("surrogate", "dimension"), test.isomap[1:]),
            "surrogate_gain": ("surrogate", test.gains[1:]),
        }
        facts = {name: getattr(test, name) for name in ("n_pcs", "n_samples", "n_neighbors")}
        attrs = {**self.provenance, **facts, "finding": _finding(test, len(self.estimator_.rows_))}
        dimensions = 1 + np.arange(test.isomap.shape[1])
        return xr.Dataset(variables, {"dimension": dimensions}, attrs).copy(deep=True)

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
        try:
            finding = self.significance().attrs["finding"]
        except InputError as error:
            finding = f"The shape is not tested. {error}"
        return (
            f"Isomap: {fitted.scores.shape[1]} mode(s) of {self.preprocessor_}"
            f"{''.join(f', {note}' for note, applies in notes.items() if applies)}\n"
            f"  n_neighbors: {self.n_neighbors_}{chosen}, min_separation: {self.min_separation_}\n"
            f"  explained variance: {self._shares().sum():.1%} in all\n"
            f"{textwrap.fill(finding, 88, initial_indent='  ', subsequent_indent='  ')}"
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
        facts = {name: getattr(graph, name) for name in _GRAPH_FACTS}
        return {"embedding": xr.Dataset(arrays), "graph": xr.Dataset(links, attrs=facts)}

    def _restored_estimator(self, groups: Groups, scores: Tensor) -> IsomapEstimator:
        saved = {
            str(name): torch.from_numpy(var.values) for name, var in groups["embedding"].items()
        }
        links = groups["graph"]
        edges = Edges(*(links[name].values for name in Edges._fields))
        nodes, sources = links["nodes"].values, links["sources"].values
        facts = {name: np.asarray(links.attrs[name]).item() for name in _GRAPH_FACTS}
        graph = NeighbourGraph(edges=edges, nodes=nodes, **facts)
        graph.check(sources)
        estimator = self.make_estimator()
        estimator.rows_, estimator.steps_per_year_ = saved.pop("rows"), self.samples_.steps_per_year
        fitted = [saved.pop(name) for name in ("patterns", "projection", "offset")]
        estimator.embedding_ = Embedding(graph, sources, scores, *fitted)
        estimator.residuals_ = {int(name.rpartition("_")[2]): row for name, row in saved.items()}
        return estimator


def _finding(test: ShapeTest, n_samples: int) -> str:
    """The verdict in words, for a model of `n_samples`."""
    evidence = f"p = {test.p_value:.2g}, with {test.n_neighbors} neighbours"
    if test.n_samples < n_samples:
        evidence += f", on {test.n_samples:,} of the {n_samples:,} samples"
    if test.verdict == "significant":
        return (
            f"The shape beats noise ({evidence}). ISOMAP keeps the distances along the data better "
            "than it does for linear noise with the same spectra, and gains more over PCA: "
            f"{test.gains[0]:.0%} of their variance."
        )
    if test.verdict == "marginal":
        return f"Whether the shape beats noise is marginal ({evidence})."
    why = "ISOMAP gains about as much over PCA on linear noise with the same spectra."
    if test.p_gain < test.p_residual_variance:
        why = (
            "ISOMAP keeps the distances no better than it does for linear noise with the same "
            "spectra. If links cut across a fold, fewer neighbours may unfold it."
        )
    return f"The shape does not beat noise ({evidence}). {why}"
