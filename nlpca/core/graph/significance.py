"""Does ISOMAP unfold a shape, or does linear noise give as much?

The data's leading PCs and their surrogates are embedded alike, and compared in two ways:

- **Residual variance.** Its logarithm at 1, 2 and 3 dimensions is standardised over the records,
  and the largest fall counts.
- **Gain over PCA.** PCA's residual variance of the same geodesics less ISOMAP's, at the dimension
  where that is largest. A surrogate counts as doing as well if it is within 0.02 of the data, or
  within a third of the residual variance that ISOMAP leaves.

Each p is (1 + the surrogates that do as well as the data) / (1 + their number). A shape must win
both, so the larger counts: heavy tails and outliers lower the residual variance with nothing to
unfold, and a step in time gives a gain with an ordinary residual variance.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.linalg import orth
from torch import Tensor

from nlpca.core.autoencoder.significance import in_words
from nlpca.core.autoencoder.surrogates import Surrogates
from nlpca.core.devices import map_on, row_slices
from nlpca.core.estimator import Timing
from nlpca.core.graph import mds
from nlpca.core.graph.isomap import spread_landmarks
from nlpca.core.graph.minplus import shortest_paths
from nlpca.core.graph.neighbour_graph import neighbour_graph
from nlpca.core.graph.neighbours import nearest_neighbours
from nlpca.core.graph.theiler import TheilerWindow, theiler_window
from nlpca.core.linear.eof import leading_eofs
from nlpca.errors import InputError

_MOST_PCS, _MOST_DIMENSIONS, _LANDMARKS = 20, 3, 64
_LEAST_SAMPLES, _MOST_SAMPLES = 30, 2000
_LEAST_THINNED_NEIGHBOURS = 12
_MOST_COSINES, _SAMPLES_PER_COSINE = 10, 10
# Steps and outliers, which surrogates do not have, add about this much to the gain over PCA.
_GAIN_MARGIN = 0.02
# Skewed fields, such as rain, gain up to about this share of what no embedding of them keeps.
_MARGIN_OF_RESIDUAL = 1 / 3
_ROUNDING = 1e-5  # of a residual variance that is summed in float32


@dataclass(frozen=True)
class ShapeTest:
    """ISOMAP's and PCA's residual variances, (1 + surrogate, dimension), with the data's in row 0.

    `n_pcs`, `n_samples` and `n_neighbors` say what was embedded.
    """

    isomap: np.ndarray
    pca: np.ndarray
    n_pcs: int
    n_samples: int
    n_neighbors: int

    @property
    def gains(self) -> np.ndarray:
        return (self.pca - self.isomap).max(1)

    @property
    def p_residual_variance(self) -> float:
        logs = np.log(self.isomap.clip(min=_ROUNDING))
        falls = (logs.mean(0) - logs) / logs.std(0).clip(min=_ROUNDING)
        largest = falls.max(1)
        return float(np.mean(largest >= largest[0]))

    @property
    def p_gain(self) -> float:
        margin = max(_GAIN_MARGIN, _MARGIN_OF_RESIDUAL * self.isomap[0].min())
        return float(np.mean(self.gains >= self.gains[0] - margin))

    @property
    def p_value(self) -> float:
        return max(self.p_residual_variance, self.p_gain)

    @property
    def verdict(self) -> str:
        return in_words(self.p_value)


def shape_test(
    rows: Tensor, timing: Timing, *, n_neighbors: int, min_separation: int, n_surrogates: int
) -> ShapeTest:
    """Test centred (sample, feature) rows against linear Gaussian noise with the same spectra.

    The draws are the same at every call. A long record is thinned at random after they are made,
    and k with it, so that neighbourhoods keep their size.
    """
    series = leading_eofs(rows, _MOST_PCS, rows.device).scores
    if len(series) < _LEAST_SAMPLES or series.shape[1] < 2:
        raise InputError(
            f"The test against noise needs {_LEAST_SAMPLES} samples that vary in two directions, "
            f"and these are {len(series)} that vary in {series.shape[1]}."
        )
    series, rng = (series / series.std()).float(), np.random.default_rng(0)
    kept = np.sort(rng.permutation(len(series))[:_MOST_SAMPLES])
    window = theiler_window(timing.steps[kept], min_separation)
    thinned = max(n_neighbors * len(kept) // len(series), _LEAST_THINNED_NEIGHBOURS)
    count = min(n_neighbors, thinned, len(kept) - (window.most_hidden if window else 1))

    # Turning phases joins the ends of a record, which bends a trend or a random walk into a loop.
    # So every surrogate has the data's own slowest part.
    slowest = _slowest_part(series, timing)
    if lagging := timing.lagging:
        source = lagging.source - _slowest_part(lagging.source, lagging.timing)
        timing = replace(timing, lagging=replace(lagging, source=source))
    surrogates = Surrogates(series - slowest, timing)

    chosen = torch.from_numpy(kept).to(rows.device)
    found = [residual_variances(series[None, chosen], count, window)]
    # Batches of twice the usual size, since much of the work on each is in Python.
    size = max(surrogates.size, len(kept) * _LANDMARKS) // 2
    batches = row_slices(n_surrogates, size, rows.device)
    drawn = (surrogates.draw(batch.stop - batch.start, rng) + slowest for batch in batches)
    found += map_on(rows.device, lambda x: residual_variances(x[:, chosen], count, window), drawn)
    isomap, pca = torch.cat(found, 1).double().cpu().numpy()
    return ShapeTest(isomap, pca, series.shape[1], len(kept), count)


def residual_variances(records: Tensor, n_neighbors: int, window: TheilerWindow | None) -> Tensor:
    """Of landmark ISOMAP and then of PCA, (2, record, dimension), for (record, sample, pc) values.

    Both are judged by the geodesics to the landmarks. A graph in pieces is bridged.
    """
    (_, n_samples, n_pcs), device = records.shape, records.device
    n_dimensions = min(_MOST_DIMENSIONS, n_pcs - 1)
    lists = (part.cpu().numpy() for part in nearest_neighbours(records, n_neighbors, window=window))
    graphs = [neighbour_graph(*each, bridge=True) for each in zip(records, *lists, strict=True)]
    sources = spread_landmarks(n_samples, _LANDMARKS)
    paths = shortest_paths([graph.edges for graph in graphs], sources, device)

    landmarks = torch.from_numpy(sources).to(device)
    values, vectors, _ = mds.scale_classically(paths[:, landmarks], n_dimensions)
    projection = vectors * values.rsqrt().where(values > 0, 0).unsqueeze(1)
    embedded = paths.double().square_() @ projection
    samples = torch.from_numpy(np.argsort([graph.nodes for graph in graphs])).to(device)
    by_node = records.take_along_dim(samples.unsqueeze(2), 1).double()
    points = (_principal_components(each)[..., :n_dimensions] for each in (embedded, by_node))
    residuals = [mds.residual_variance(paths, each.float(), landmarks) for each in points]
    return torch.stack(residuals).nan_to_num(1)


def _principal_components(points: Tensor) -> Tensor:
    points = points - points.mean(-2, keepdim=True)
    return points @ torch.linalg.eigh(points.mT @ points).eigenvectors.flip(-1)


def _slowest_part(series: Tensor, timing: Timing) -> Tensor:
    """Each member's (sample, pc) `series` regressed on the longest cosines that span its times."""
    parts = []
    for member in np.unique(timing.members):
        steps = timing.steps[own := timing.members == member]
        angles = np.pi * (steps - steps[0]) / (np.ptp(steps) or 1)
        n_cosines = min(_MOST_COSINES, len(steps) // _SAMPLES_PER_COSINE)
        basis = series.new_tensor(orth(np.cos(np.outer(angles, range(n_cosines)))))
        parts.append(basis @ (basis.T @ series[torch.from_numpy(own).to(series.device)]))
    return torch.cat(parts)
