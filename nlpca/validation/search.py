"""A grid search over the number of neighbours, the number of modes and the classifier's nu."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import torch
import xarray as xr
from sklearn.base import clone
from torch import Tensor

from nlpca.core.devices import choose_device
from nlpca.core.estimator import Timing
from nlpca.core.svm.ssvm import leading_spread, predict_by_fold
from nlpca.memory import require_memory
from nlpca.models.reducer import Reducer
from nlpca.models.ssvm import SSVM
from nlpca.preprocess.layout import Matrix
from nlpca.times.blocks import Folds
from nlpca.validation.folds import masked_mean

PARAMETERS = ("n_neighbors", "dimension", "nu")
ABSENT = 0  # the one value of a parameter that this embedding or classifier does not have


@dataclass(frozen=True)
class Embeddings:
    """Scores (neighbour count, row, mode), and the values of k that they are for."""

    counts: list[int]
    scores: Tensor

    def on_rows(self, rows: np.ndarray, n_rows: int) -> "Embeddings":
        """The scores moved to the places `rows` among `n_rows`; the other rows are zero."""
        placed = self.scores.new_zeros(len(self.counts), n_rows, self.scores.shape[2])
        placed[:, torch.tensor(rows, device=placed.device)] = self.scores
        return Embeddings(self.counts, placed)


def neighbour_counts(embedding: Reducer) -> list[int]:
    """The values of k that `embedding` asks for."""
    return list(getattr(embedding.make_estimator(), "neighbour_counts", [ABSENT]))


def with_neighbours(embedding: Reducer, count: int | Sequence[int]) -> Reducer:
    """An unfitted copy of `embedding`, with another k if it has one."""
    changes: dict[str, Any] = {"n_neighbors": count}
    return replace(embedding, **({} if neighbour_counts(embedding) == [ABSENT] else changes))


def embed(
    embedding: Reducer, rows: Matrix, timing: Timing, new: Matrix | None = None
) -> Embeddings:
    """Scores of the fitted rows followed by the `new` ones, at each k that connects the graph."""
    estimator = embedding.make_estimator()
    if hasattr(estimator, "scores_by_count"):  # ISOMAP's, which embeds at every k at once
        by_count = estimator.scores_by_count(rows, new, timing)
        return Embeddings(list(by_count), torch.stack(list(by_count.values())))
    fitted = estimator.fit(rows, timing)
    placed = [] if new is None else [fitted.transform(new).to(fitted.scores_)]
    return Embeddings([ABSENT], torch.cat([fitted.scores_, *placed])[None])


@dataclass(frozen=True)
class GridSearch:
    """Classifiers at every combination of the parameters, trained on any folds.

    Each sees the leading scores, divided by mode 1's standard deviation over its training rows.
    """

    dimensions: list[int]
    classifier: Any  # scikit-learn's kind; the folds of an SSVM are all solved at once
    labels: np.ndarray  # (target, row) class numbers
    classes: np.ndarray  # what the classifier is told for each class number

    @property
    def nus(self) -> Sequence[float]:
        return self.classifier.settings().nus if isinstance(self.classifier, SSVM) else [ABSENT]

    def has_choice(self, counts: list[int]) -> bool:
        """Whether there is more than one combination, with these values of k."""
        return len(counts) * len(self.dimensions) * len(self.nus) > 1

    def mistakes(self, embeddings: Embeddings, train: np.ndarray) -> xr.DataArray:
        """Whether each combination, trained on each (fold, row) mask, gets each row wrong.

        The result has the dimensions of `PARAMETERS`, then fold, target and row.
        """
        values: list[Sequence[float]] = [embeddings.counts, self.dimensions, list(self.nus)]
        shape = (*map(len, values), len(train), *self.labels.shape)
        size = np.prod(shape, dtype=float)
        require_memory(
            size * (2 + 8 / len(self.dimensions)),
            f"A search of {size / shape[-1]:,.0f} classifiers",
            "Search fewer values of n_neighbors, dimensions or nu at once.",
        )
        wrong = np.empty(shape, dtype=bool)
        if isinstance(self.classifier, SSVM):
            self._solve_at_once(embeddings.scores, train, wrong)
        else:
            self._fit_one_by_one(embeddings.scores.cpu(), train, wrong)
        coords = dict(zip(PARAMETERS, values, strict=True))
        return xr.DataArray(wrong, coords, (*PARAMETERS, "fold", "target", "row"))

    def mean_test_error(self, embeddings: Embeddings, folds: Folds) -> xr.DataArray:
        """Each combination's test error, averaged over `folds`."""
        return error_rates(self.mistakes(embeddings, folds.train), folds.test).mean("fold")

    @torch.inference_mode()
    def _solve_at_once(self, scores: Tensor, train: np.ndarray, wrong: np.ndarray) -> None:
        settings = self.classifier.settings()
        work = sum(settings.work(train.shape[1], size) for size in self.dimensions)
        device = choose_device(self.classifier.device, work=len(scores) * len(train) * work)
        scores, training = scores.to(device), torch.tensor(train, device=device)
        wanted = torch.tensor(self.labels, dtype=torch.int16, device=device)
        for place, size in enumerate(self.dimensions):
            predicted = predict_by_fold(
                settings, scores[..., :size], wanted, len(self.classes), training, rescale=True
            )
            wrong[:, place] = (predicted != wanted).cpu().numpy()

    def _fit_one_by_one(self, scores: Tensor, train: np.ndarray, wrong: np.ndarray) -> None:
        spreads = leading_spread(scores, torch.from_numpy(train)).numpy()
        labels = self.classes[self.labels]
        for count, place, nu, fold, target in product(*map(range, wrong.shape[:-1])):
            points = scores.numpy()[count, :, : self.dimensions[place]] / spreads[count, fold]
            truth, mask = labels[target], train[fold]
            predicted = truth[mask][0]
            if np.ptp(truth[mask]):  # an inner fold may hold one class, which most fits refuse
                predicted = clone(self.classifier).fit(points[mask], truth[mask]).predict(points)
            wrong[count, place, nu, fold, target] = predicted != truth


def error_rates(wrong: xr.DataArray, mask: np.ndarray) -> xr.DataArray:
    """The share of the rows in each fold's (fold, row) `mask` that are wrong."""
    return wrong.isel(row=0).copy(data=masked_mean(wrong.values, mask[:, None]))


def best(error: xr.DataArray, *, for_each: str | None = None) -> dict[str, xr.DataArray]:
    """Where `error` is least, as positions along the parameters. A tie goes to the smallest."""
    # Equal counts of errors must tie, in whatever order their shares were summed.
    places = error.round(12).argmin([name for name in PARAMETERS if name != for_each])
    assert isinstance(places, dict)
    return {str(name): place for name, place in places.items()}
