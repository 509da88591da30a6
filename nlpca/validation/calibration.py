"""Probabilities from a classifier's decision values, learnt on blocks that it did not train on."""

import logging
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from nlpca.errors import InputError
from nlpca.times.blocks import N_BLOCKS, blocked_folds

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Calibration:
    """Platt scaling for any number of classes: softmax(decision values @ slopes + intercepts)."""

    slopes: np.ndarray  # (decision value, class)
    intercepts: np.ndarray
    held_out: bool  # False if the record was too short, so that the training rows had to serve

    @classmethod
    def fit(
        cls, fitted: Any, points: np.ndarray, labels: np.ndarray, steps: np.ndarray, gap: int
    ) -> Self:
        """Regress the labels on the decision values of copies of `fitted` for held-out blocks."""
        n_classes, held_out = len(np.unique(labels)), _held_out(fitted, points, labels, steps, gap)
        decision, truth = held_out or (_as_columns(fitted.decision_function(points)), labels)
        # The regression's penalty must not depend on the size of the decision values.
        size = decision.std() or 1.0
        regression = LogisticRegression(max_iter=1000).fit(decision / size, truth)
        slopes, intercepts = regression.coef_.T / size, regression.intercept_
        if n_classes == 2:  # scikit-learn gives the second class's log odds alone
            slopes, intercepts = slopes * [0, 1], intercepts * [0, 1]
        return cls(slopes, intercepts, held_out is not None)

    def probabilities(self, decisions: np.ndarray) -> np.ndarray:
        """(row, class), from the decision values of the classifier fitted to all rows."""
        if not self.held_out:
            _log.warning(
                "The fitted record does not hold every phase in several blocks of years, so these "
                "probabilities are calibrated on the training samples and may be too sure."
            )
        return softmax(_as_columns(decisions) @ self.slopes + self.intercepts, axis=1)

    def to_dataset(self) -> xr.Dataset:
        slopes, intercepts = (("decision", "class"), self.slopes), ("class", self.intercepts)
        return xr.Dataset({"slopes": slopes, "intercepts": intercepts, "held_out": self.held_out})

    @classmethod
    def from_dataset(cls, saved: xr.Dataset) -> Self:
        return cls(saved["slopes"].values, saved["intercepts"].values, bool(saved["held_out"]))


def _held_out(
    classifier: Any, points: np.ndarray, labels: np.ndarray, steps: np.ndarray, gap: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Decision values and labels of the test blocks; None unless they hold every class."""
    try:
        folds = blocked_folds(steps, N_BLOCKS, gap=gap)
    except InputError:
        return None
    classes, decisions, truths = set(labels), [], []
    for train, test in zip(folds.train, folds.test, strict=True):
        if set(labels[train]) == classes:
            fitted = clone(classifier).fit(points[train], labels[train])
            decisions.append(_as_columns(fitted.decision_function(points[test])))
            truths.append(labels[test])
    if set().union(*truths) != classes:
        return None
    return np.concatenate(decisions), np.concatenate(truths)


def _as_columns(decisions: np.ndarray) -> np.ndarray:
    return np.asarray(decisions).reshape(len(decisions), -1)
