"""ISOMAP as an estimator on rows, with its search over the number of neighbours."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor

from nlpca.core.devices import choose_device, free_memory
from nlpca.core.estimator import Rows, Timing
from nlpca.core.graph.isomap import Embedding, fit_embeddings, list_neighbours, require_room
from nlpca.core.graph.neighbour_graph import connecting_k
from nlpca.core.graph.neighbours import nearest_neighbours
from nlpca.core.graph.preimage import Preimage, fit_preimage
from nlpca.core.graph.significance import ShapeTest, shape_test
from nlpca.core.graph.theiler import Separation, automatic_separation, theiler_window
from nlpca.errors import InputError
from nlpca.memory import require_memory
from nlpca.threads import one_thread

logger = logging.getLogger(__name__)

# Residual variance drifts down as k grows, only because geodesics straighten. A larger k must do
# better than this to be preferred.
_WORTH_A_LARGER_K = 0.01


@dataclass(kw_only=True, eq=False)
class IsomapEstimator:
    """ISOMAP of centred rows. It is a `RowEstimator`, with the options of `nlpca.Isomap`.

    `neighbour_counts` holds the values of k to search, in rising order. Fitting sets `rows_`,
    `embedding_`, `steps_per_year_` and, after a search, `residuals_`: each k's residual variance.
    """

    n_modes: int
    neighbour_counts: Sequence[int]
    min_separation: Separation = "auto"
    n_surrogates: int = 199
    n_landmarks: int | None = None
    bridge: bool = False
    device: str = "auto"
    rows_: Tensor = field(init=False, repr=False)
    embedding_: Embedding = field(init=False, repr=False)
    steps_per_year_: int | None = field(init=False, repr=False)
    residuals_: dict[int, Tensor] = field(init=False, repr=False, default_factory=dict)
    _preimages: dict[int, Preimage] = field(init=False, repr=False, default_factory=dict)
    _shape_test: ShapeTest | None = field(init=False, repr=False, default=None)

    @property
    def scores_(self) -> Tensor:
        return self.embedding_.scores

    @one_thread()
    def fit(self, rows: Rows, timing: Timing) -> Self:
        self.rows_, self.steps_per_year_ = self._on_device(rows), timing.steps_per_year
        self.residuals_, self._preimages, self._shape_test = {}, {}, None
        counts, embeddings = self._embeddings(self.rows_, timing)
        if counts[0] > self.neighbour_counts[0]:
            logger.warning("Skipping n_neighbors below %d: the graph is disconnected.", counts[0])
        self.embedding_ = next(embeddings) if len(counts) == 1 else self._best(counts, embeddings)
        return self

    @one_thread()
    def scores_by_count(
        self, rows: Rows, new_rows: Rows | None, timing: Timing
    ) -> dict[int, Tensor]:
        """For each k that connects the graph, the scores of `rows` followed by those of `new_rows`.

        It serves a search that judges k by something else, and leaves this estimator unfitted.
        """
        fitted = self._on_device(rows)
        counts, embeddings = self._embeddings(fitted, timing)
        if new_rows is not None:
            nearest = nearest_neighbours(fitted, counts[-1], _as_tensor(new_rows, fitted.device))
        scores = {}
        for count, embedding in zip(counts, embeddings, strict=True):
            placed = [] if new_rows is None else [embedding.place(nearest)]
            scores[count] = torch.cat([embedding.scores, *placed])
            embedding.forget_paths()
        return scores

    @one_thread()
    def transform(self, rows: Rows) -> Tensor:
        queries, count = _as_tensor(rows, self.rows_.device), self.embedding_.graph.n_neighbors
        return self.embedding_.place(nearest_neighbours(self.rows_, count, queries))

    @one_thread()
    def inverse_transform(self, scores: Tensor) -> Tensor:
        return self.preimage(scores.shape[1])(scores.to(self.rows_.device))

    def flip_signs(self, signs: Tensor) -> None:
        self.embedding_, self._preimages = self.embedding_.flipped(signs.to(self.rows_.device)), {}

    @one_thread()
    def preimage(self, n_modes: int) -> Preimage:
        """The map from the leading `n_modes` scores back to rows, fitted when first asked for."""
        if n_modes not in self._preimages:
            self._preimages[n_modes] = fit_preimage(
                self.rows_,
                self.embedding_.scores[:, :n_modes],
                self.embedding_.patterns[:n_modes],
                block=self.steps_per_year_ or 1,
            )
        return self._preimages[n_modes]

    @one_thread()
    def residual_variances(self) -> dict[int, Tensor]:
        """For each k that was fitted, 1 - R^2 of geodesic and embedded distances by dimension."""
        if not self.residuals_:
            self.residuals_[self.embedding_.graph.n_neighbors] = self.embedding_.residual_variance()
        return self.residuals_

    @one_thread()
    def shape_test(self, timing: Timing) -> ShapeTest:
        """The fitted rows against noise, tested when first asked for. `timing` is theirs."""
        if not self.n_surrogates:
            raise InputError("The test against noise was turned off by n_surrogates=0.")
        if self._shape_test is None:
            self._shape_test = shape_test(
                self.rows_,
                timing,
                n_neighbors=self.embedding_.graph.n_neighbors,
                min_separation=self.embedding_.graph.min_separation,
                n_surrogates=self.n_surrogates,
            )
        return self._shape_test

    def _on_device(self, rows: Rows) -> Tensor:
        """The rows on the device that suits the work, which is refused if it cannot fit there."""
        n_samples, n_features = rows.shape
        n_paths = n_samples * min(self.n_landmarks or n_samples, n_samples)
        work = n_samples**2 * n_features + 20 * n_paths * sum(self.neighbour_counts)
        device = choose_device(self.device, work=work)
        require_room(
            n_samples,
            device,
            n_neighbors=min(self.neighbour_counts[-1], n_samples),
            n_modes=self.n_modes,
            n_landmarks=self.n_landmarks,
        )
        return _as_tensor(rows, device)

    def _embeddings(self, rows: Tensor, timing: Timing) -> tuple[list[int], Iterator[Embedding]]:
        """The values of k that connect the graph, and the embedding at each."""
        counts, separation = list(self.neighbour_counts), self.min_separation
        if separation == "auto":
            separation = automatic_separation(rows, timing, counts[-1])
        window = theiler_window(timing.steps, int(separation))
        neighbours = list_neighbours(rows, counts[-1], window)
        if len(counts) > 1 and not self.bridge:
            # If none connects it, the largest goes on to the error that names the cure.
            least = connecting_k(neighbours.indices.cpu().numpy()) or counts[-1]
            counts = [count for count in counts if count >= least]
        return counts, fit_embeddings(
            rows,
            neighbours,
            counts,
            self.n_modes,
            window=window,
            bridge=self.bridge,
            n_landmarks=self.n_landmarks,
        )

    def _best(self, counts: list[int], embeddings: Iterator[Embedding]) -> Embedding:
        """The embedding of the smallest k whose residual variance is about the least."""
        found = {}
        for count, embedding in zip(counts, embeddings, strict=True):
            self.residuals_[count], found[count] = embedding.residual_variance(), embedding
            embedding.forget_paths()
        residuals = torch.stack(list(self.residuals_.values()))[:, -1].nan_to_num(1).cpu().numpy()
        if residuals.argmin() == len(counts) - 1 and np.ptp(residuals) > _WORTH_A_LARGER_K:
            logger.warning(
                "Residual variance is least at the largest n_neighbors, %d. It tends to fall as "
                "ISOMAP approaches PCA, so the choice depends on the range searched.",
                counts[-1],
            )
        return found[counts[np.argmax(residuals <= residuals.min() + _WORTH_A_LARGER_K)]]


def _as_tensor(rows: Rows, device: torch.device) -> Tensor:
    """All rows in memory, where the search for neighbours makes one more copy."""
    n_samples, n_features = rows.shape
    require_memory(
        2 * n_samples * n_features * rows.dtype.itemsize,
        f"ISOMAP of {n_samples:,} samples and {n_features:,} cells",
        "Choose a smaller region, or fit the scores of an EOF with enough modes.",
        available=free_memory(device),
    )
    return torch.as_tensor(rows if isinstance(rows, Tensor) else np.asarray(rows), device=device)
