"""Models that a user might write, of which the package knows nothing."""

from dataclasses import dataclass

import numpy as np
import torch

from nlpca import Preparation, plot
from nlpca.groups import nest, unnest
from nlpca.models.reducer import Reducer
from nlpca.models.storage import Stored
from nlpca.preprocess.preprocessor import Preprocessor
from nlpca.report.document import Figure
from nlpca.report.kinds.base import Workflow


class SVD:
    def __init__(self, n_modes):
        self.n_modes = n_modes

    def fit(self, rows, timing):
        self.axes_ = np.linalg.svd(np.asarray(rows, float), full_matrices=False).Vh[: self.n_modes]
        self.scores_ = self.transform(rows)
        return self

    def transform(self, rows):
        return torch.from_numpy(np.asarray(rows, float) @ self.axes_.T)

    def inverse_transform(self, scores):
        return scores @ torch.from_numpy(self.axes_[: scores.shape[1]])


class PlainPCA(Reducer):
    def make_estimator(self):
        return SVD(self.n_modes)


class EOF(PlainPCA):
    """It has the name of a built-in class."""


@dataclass(kw_only=True, eq=False)
class Pair(Stored):
    """No reducer: the total covariance of two fields, each with its own preprocessor."""

    prepare: Preparation | dict | None = None
    area_weights: bool = True
    min_coverage: float = 0.5

    def fit(self, fields):
        fitted = []
        for name, field in fields.items():
            prepare = self.prepare[name] if isinstance(self.prepare, dict) else self.prepare
            fitted.append(Preprocessor.fit({name: field}, prepare=prepare))
        self.preprocessors_ = [preprocessor for preprocessor, _ in fitted]
        return self

    def covariance(self, fields):
        left, right = (each.to_rows(fields)[0] for each in self.preprocessors_)
        return np.linalg.norm(left.T @ right) / len(left)

    def to_groups(self):
        left, right = self.preprocessors_
        return nest("left", left.to_groups()) | nest("right", right.to_groups())

    def restore(self, groups):
        sides = (unnest(side, groups) for side in ("left", "right"))
        self.preprocessors_ = [Preprocessor.from_groups(side) for side in sides]

    def __sklearn_is_fitted__(self):
        return hasattr(self, "preprocessors_")


class PairWorkflow(Workflow):
    estimator = Pair
    question = "How much do the two fields share?"
    columns = {"cells": ("cells", "d", "those of the first field")}  # noqa: RUF012

    def model_metrics(self, name):
        return {"cells": self.run.models[name].preprocessors_[0].n_cells}

    @staticmethod
    def headline(metrics):
        return metrics["models"]["model"]

    def answer(self):
        yield f"The fields are {' and '.join(self.run.names)}."

    def add_results(self, results):
        results["spread"] = results.field.std("time")
        results["spread"].attrs["covariance"] = self.run.model.covariance(results.all_raw)

    def main_figure(self, results):
        return Figure("spread", "The main field's spread.", plot.maps, {"": results["spread"]})

    def sections(self, results):
        return ()

    def methods(self, results):
        yield "We took the covariance."
