"""ISOMAP on tensors, exact or by landmarks."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from nlpca.core.devices import by_rows, free_memory, map_on
from nlpca.core.graph import mds
from nlpca.core.graph.minplus import shortest_paths
from nlpca.core.graph.neighbour_graph import NeighbourGraph, disconnection, neighbour_graph
from nlpca.core.graph.neighbours import Neighbours, nearest_neighbours
from nlpca.core.graph.theiler import TheilerWindow
from nlpca.core.linear.spectrum import precise_product
from nlpca.core.signs import mode_signs
from nlpca.errors import InputError
from nlpca.memory import require_memory
from nlpca.threads import thread_budget

logger = logging.getLogger(__name__)

_BYTES_PER_NEIGHBOUR = 100  # the lists, and the graph while it is built
_BYTES_PER_MODE = 256  # of one sample, in the eigensolver's basis
_CPU_BATCH_BYTES = 2**25  # for each thread; a larger batch falls out of the cache


@dataclass(eq=False)
class Embedding:
    """One fitted ISOMAP.

    scores: (sample, mode), centred and uncorrelated.
    patterns: (mode, feature), the rows regressed on the scores; their largest entries are positive.
    sources: the nodes that paths are measured from: the landmarks, or else all.
    projection, offset: a point's scores are (its squared `paths`) @ projection + offset.
    """

    graph: NeighbourGraph
    sources: np.ndarray
    scores: Tensor
    patterns: Tensor
    projection: Tensor
    offset: Tensor
    _paths: Tensor | None = field(default=None, repr=False)

    @property
    def paths(self) -> Tensor:
        """Geodesics (node, source) in the graph's unit; found again if they were not kept."""
        if self._paths is None:
            device = self.scores.device
            require_room(len(self.scores), device, n_landmarks=len(self.sources))
            self._paths = shortest_paths([self.graph.edges], self.sources, device)[0]
        return self._paths

    def forget_paths(self) -> None:
        """Free the one large array."""
        self._paths = None

    def flipped(self, signs: Tensor) -> "Embedding":
        """The same, with its modes multiplied by (mode,) `signs`."""
        return replace(
            self,
            scores=self.scores * signs,
            patterns=self.patterns * signs[:, None],
            projection=self.projection * signs,
            offset=self.offset * signs,
        )

    def place(self, neighbours: Neighbours) -> Tensor:
        """Scores of new points, whose paths lead through their nearest fitted samples.

        With a window in time, those samples may be ones that the graph keeps apart, and the point
        would be a short cut between them. So no path is let fall below the nearest sample's own,
        less the distance to it (the triangle inequality). A fitted sample thus keeps its scores,
        and a new point needs no date.
        """
        lengths, indices = neighbours.first(self.graph.n_neighbors)
        lengths, nodes = (lengths / self.graph.unit).float(), self._here(self.graph.nodes)[indices]
        paths = self.paths

        def placed(part: slice) -> Tensor:
            # A lookup of whole rows, which is faster than indexing.
            onward = torch.nn.functional.embedding(nodes[part], paths)
            least = onward[:, 0] - lengths[part, :1] if self.graph.min_separation else 0
            reach = onward.add_(lengths[part, :, None]).amin(1).clamp_min_(least)
            return torch.addmm(self.offset, reach.double().square_(), self.projection)

        row_size = nodes.shape[1] * len(self.sources) // 4 + 1
        return torch.cat([self.scores[:0], *by_rows(placed, len(nodes), row_size, nodes.device)])

    def geodesics(self) -> tuple[Tensor, np.ndarray]:
        """Float32 geodesics (sample, source) on the host, and the sources' sample numbers."""
        paths = self.paths
        require_memory(4 * paths.numel(), "A copy of the geodesics", "Fit with fewer n_landmarks.")
        samples = np.argsort(self.graph.nodes)[self.sources]
        columns = self._here(np.argsort(samples))
        table = torch.empty(paths.shape, dtype=paths.dtype, device="cpu")
        nodes = self._here(self.graph.nodes)

        def fill(part: slice) -> None:
            table[part] = paths[nodes[part]][:, columns] * self.graph.unit

        by_rows(fill, len(table), len(columns), paths.device)
        return table, np.sort(samples)

    def residual_variance(self) -> Tensor:
        """1 - R^2 between geodesic and embedded distances, in 1, 2, ... dimensions."""
        points = self.scores[self._here(np.argsort(self.graph.nodes))] / self.graph.unit
        return mds.residual_variance(self.paths, points, self._here(self.sources))

    def negative_share(self) -> float:
        """How far the sources' geodesics are from Euclidean: see `mds.negative_share`."""
        return mds.negative_share(_between_sources(self.paths, self.sources))

    def _here(self, indices: np.ndarray) -> Tensor:
        return torch.from_numpy(indices).to(self.scores.device)


def require_room(
    n_samples: int,
    device: torch.device,
    *,
    n_neighbors: int = 0,
    n_modes: int = 0,
    n_landmarks: int | None = None,
) -> None:
    """Refuse, before any work, a problem that does not fit the device's memory."""
    n_sources = min(n_landmarks or n_samples, n_samples)
    needed = _bytes_per_graph(n_samples, n_sources, n_modes, n_neighbors)
    if n_sources == n_samples:
        work = f"Exact ISOMAP of {n_samples:,} samples"
        remedy = "Use landmark ISOMAP, as in Isomap(n_landmarks=500)."
    else:
        work = f"ISOMAP of {n_samples:,} samples with {n_sources:,} landmarks"
        remedy = "Lower n_landmarks or n_neighbors."
    require_memory(needed, work, remedy, available=free_memory(device))


def list_neighbours(rows: Tensor, count: int, window: TheilerWindow | None) -> Neighbours:
    """The one sorted list of neighbours that serves every neighbour count up to `count`."""
    if count >= len(rows):
        raise InputError(
            f"n_neighbors={count} is not below the number of samples, {len(rows)}. "
            f"Use at most {len(rows) - 1}."
        )
    if window and count > (n_left := len(rows) - window.most_hidden):
        raise InputError(
            f"min_separation={window.min_separation} leaves a sample only {n_left} others to link "
            f"to, and n_neighbors={count}. Lower one of them."
        )
    return nearest_neighbours(rows, count, window=window)


def spread_landmarks(n_samples: int, n_landmarks: int | None) -> np.ndarray:
    """Nodes are numbered by locality, so even steps spread landmarks as the samples are spread."""
    n_sources = min(n_landmarks or n_samples, n_samples)
    return (2 * np.arange(n_sources) + 1) * n_samples // (2 * n_sources)


def fit_embeddings(
    rows: Tensor,
    neighbours: Neighbours,
    neighbour_counts: Sequence[int],
    n_modes: int,
    *,
    window: TheilerWindow | None = None,
    bridge: bool = False,
    n_landmarks: int | None = None,
) -> Iterator[Embedding]:
    """Yield the embedding at each neighbour count, solving as many at once as memory suits."""
    n_samples, most = neighbours.indices.shape
    sources = spread_landmarks(n_samples, n_landmarks)
    lengths, indices = (part.cpu().numpy() for part in neighbours)
    n_threads, room = thread_budget() if rows.is_cpu else 1, free_memory(rows.device) // 3
    room = min(room, n_threads * _CPU_BATCH_BYTES) if rows.is_cpu else room
    batch = max(1, room // _bytes_per_graph(n_samples, len(sources), n_modes, most))

    def embedded(counts: np.ndarray) -> list[Embedding]:
        graphs = [
            neighbour_graph(rows, lengths[:, :k], indices[:, :k], bridge=bridge, window=window)
            for k in counts.tolist()
        ]
        return list(_embed_batch(rows, graphs, sources, n_modes))

    for start in range(0, len(neighbour_counts), batch):
        counts = np.array(neighbour_counts[start : start + batch])
        # A few graphs go as one part, whose kernels then have all the threads.
        parts = np.array_split(counts, n_threads if len(counts) >= n_threads else 1)
        for embedding in chain(*map_on(rows.device, embedded, parts)):
            if (graph := embedding.graph).n_pieces > 1:
                problem = disconnection(graph.n_neighbors, graph.n_pieces)
                logger.warning("%s Each two pieces are joined at their closest samples.", problem)
            yield embedding


def _bytes_per_graph(n_samples: int, n_sources: int, n_modes: int, n_neighbors: int) -> int:
    between_landmarks = n_sources**2 if n_sources < n_samples else 0
    return (
        4 * (n_samples * n_sources + between_landmarks)
        + _BYTES_PER_NEIGHBOUR * n_samples * n_neighbors
        + _BYTES_PER_MODE * n_sources * min(n_modes, n_sources)
    )


def _between_sources(paths: Tensor, sources: np.ndarray) -> Tensor:
    if len(sources) == paths.shape[-2]:
        return paths
    return paths[..., torch.from_numpy(sources).to(paths.device), :]


def _embed_batch(
    rows: Tensor, graphs: list[NeighbourGraph], sources: np.ndarray, n_modes: int
) -> Iterator[Embedding]:
    tables = shortest_paths([graph.edges for graph in graphs], sources, rows.device)
    solved = mds.scale_classically(_between_sources(tables, sources), n_modes)
    n_positive = (solved[0] > 0).sum(-1).tolist()
    for graph, paths, count, values, vectors, means in zip(
        graphs, tables, n_positive, *solved, strict=True
    ):
        if count < n_modes:
            raise InputError(
                f"n_modes={n_modes} is more than the {count} positive eigenvalue(s) that the "
                f"geodesics have at n_neighbors={graph.n_neighbors}. Use at most {count}."
            )
        projection = (vectors - vectors.mean(0)) * (-0.5 * graph.unit * values.rsqrt())
        offset = -means @ projection
        if len(sources) == len(rows):
            scores = vectors * (graph.unit * values.sqrt())
        else:
            scores, projection, offset = _triangulate(paths, projection)
        scores = scores[torch.from_numpy(graph.nodes).to(rows.device)]
        norms = scores.norm(dim=0)[:, None]
        patterns = precise_product(scores.T / norms, rows) / norms
        embedding = Embedding(graph, sources, scores, patterns, projection, offset, paths)
        yield embedding.flipped(mode_signs(patterns))


def _triangulate(paths: Tensor, projection: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """All nodes' scores from their paths to the landmarks, with the map that gives them.

    They are centred and turned to their own principal axes, where exact scores already lie.
    """

    def projected(part: slice) -> Tensor:
        return paths[part].double().square_() @ projection

    scores = torch.cat(by_rows(projected, len(paths), paths.shape[1], paths.device))
    centre = scores.mean(0)
    scores -= centre
    axes = torch.linalg.eigh(scores.T @ scores).eigenvectors.flip(-1)
    return scores @ axes, projection @ axes, -centre @ axes
