"""The options that `cross_validate` and `PhaseClassifier` share, so that they mean the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from nlpca.errors import InputError
from nlpca.models.reducer import Reducer
from nlpca.models.ssvm import SSVM
from nlpca.options import check_choice, check_count, check_flag, searched
from nlpca.preprocess.preprocessor import Data
from nlpca.times.blocks import N_BLOCKS, Folds, blocked_folds
from nlpca.validation.dated_samples import DatedSamples
from nlpca.validation.folds import random_folds
from nlpca.validation.labels import ClassEncoding
from nlpca.validation.search import GridSearch

_DEFAULT_FOLDS = {"blocked": N_BLOCKS, "paper": 5}


@dataclass(kw_only=True, eq=False, repr=False)
class Classification:
    """What is to be classified, by what, and on which folds. `cross_validate` explains each."""

    embedding: Reducer
    classifier: Any
    target: int | Sequence[int] | None = None
    lead: int = 0
    dimensions: int | Sequence[int] | None = None
    drop_neutral: bool = False
    protocol: str = "blocked"
    n_folds: int | None = None
    n_repeats: int = 20
    seed: int = 0

    def __post_init__(self) -> None:
        self.check_options()

    def check_options(self) -> None:
        """Raise `InputError` if an option is invalid.

        The constructor and `fit` call this. Call it yourself to check an option that you
        changed.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.PhaseClassifier(embedding=nlpca.EOF(), classifier=nlpca.SSVM())
        >>> model.lead = 6
        >>> model.check_options()
        """
        if not isinstance(self.embedding, Reducer):
            raise InputError(
                f"embedding must be an Isomap, EOF or NLPCA instance, not {self.embedding!r}."
            )
        self.embedding.check_options()
        if isinstance(self.classifier, SSVM):
            self.classifier.settings()
        elif not _is_classifier(self.classifier):
            raise InputError(
                "classifier must be an instance of SSVM or of another scikit-learn classifier, "
                f"not {self.classifier!r}."
            )
        check_choice("protocol", self.protocol, _DEFAULT_FOLDS)
        if self.protocol == "paper" and self.embedding.lags is not None:
            raise InputError(
                "With lags, the paper's random folds would put the same months into training and "
                "test samples. Use protocol='blocked'."
            )
        if self.n_folds is not None:
            check_count("n_folds", self.n_folds, least=2)
        check_count("n_repeats", self.n_repeats, most=10_000)
        check_count("lead", self.lead, least=0, most=10**6)
        check_count("seed", self.seed, least=0)
        check_flag("drop_neutral", self.drop_neutral)
        self.searched_dimensions()

    def searched_dimensions(self) -> list[int]:
        """The numbers of leading modes that the classifier is tried on.

        Returns
        -------
        list of int
            `dimensions` in rising order, or without it the embedding's `n_modes`.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.PhaseClassifier(embedding=nlpca.EOF(), classifier=nlpca.SSVM())
        >>> model.searched_dimensions()
        [10]
        """
        n_modes = self.embedding.n_modes
        sizes = searched("dimensions", n_modes if self.dimensions is None else self.dimensions)
        for size in sizes:
            check_count("dimensions", size)
        if sizes[-1] > n_modes:
            raise InputError(
                f"dimensions go up to {sizes[-1]}, but the embedding has n_modes={n_modes}. "
                "Raise n_modes, or search fewer dimensions."
            )
        return sizes

    def phases_of(self, dated: DatedSamples, phase: Data) -> np.ndarray:
        """A step of `fit`: find the phase that each sample is to predict, `lead` months on.

        Parameters
        ----------
        dated : DatedSamples
            The samples, with their dates.
        phase : xarray.DataArray or array
            Whole numbers or booleans, matched by date, by `year`, or else by position.

        Returns
        -------
        numpy.ndarray
            (sample,), and NaN for those that neither train nor test.

        Examples
        --------
        >>> import nlpca
        >>> from nlpca.validation.dated_samples import DatedSamples
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> phase = nlpca.nino_index(anom) > 0
        >>> model = nlpca.PhaseClassifier(embedding=nlpca.EOF(n_modes=2), classifier=nlpca.SSVM())
        >>> dated, _ = DatedSamples.fit(nlpca.EOF(), anom, "time")
        >>> model.phases_of(dated, phase).shape
        (240,)
        """
        phases = dated.labels_of(phase, self.lead)
        return np.where(phases == 0, np.nan, phases) if self.drop_neutral else phases

    def grid_search(self, phases: np.ndarray, encoding: ClassEncoding) -> GridSearch:
        """A step of `fit`: list the classifiers and dimensions to compare, with their labels.

        Parameters
        ----------
        phases : numpy.ndarray
            (sample,), from `phases_of`.
        encoding : ClassEncoding
            How phases become class numbers.

        Returns
        -------
        GridSearch

        Examples
        --------
        >>> import nlpca
        >>> import numpy as np
        >>> from nlpca.validation.labels import ClassEncoding
        >>> model = nlpca.PhaseClassifier(embedding=nlpca.EOF(), classifier=nlpca.SSVM())
        >>> phases = np.array([-1.0, 0.0, 1.0])
        >>> model.grid_search(phases, ClassEncoding.of(phases, None)).labels.tolist()
        [[0, 1, 2]]
        """
        labels = encoding.encode(phases).clip(min=0)
        return GridSearch(self.searched_dimensions(), self.classifier, labels, encoding.names)

    def folds(self, dated: DatedSamples, phases: np.ndarray) -> Folds:
        """A step of `fit`: split the samples that have a phase into folds, as `protocol` says.

        Parameters
        ----------
        dated : DatedSamples
            The samples, with their dates.
        phases : numpy.ndarray
            (sample,), from `phases_of`.

        Returns
        -------
        Folds
            With the (fold, sample) masks `train` and `test`.

        Examples
        --------
        >>> import nlpca
        >>> from nlpca.validation.dated_samples import DatedSamples
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> phase = nlpca.nino_index(anom) > 0
        >>> model = nlpca.PhaseClassifier(embedding=nlpca.EOF(n_modes=2), classifier=nlpca.SSVM())
        >>> dated, _ = DatedSamples.fit(nlpca.EOF(), anom, "time")
        >>> model.folds(dated, model.phases_of(dated, phase)).test.shape
        (7, 240)
        """
        n_folds, used = self.n_folds or _DEFAULT_FOLDS[self.protocol], ~np.isnan(phases)
        if self.protocol == "blocked":
            return blocked_folds(dated.steps, n_folds, gap=dated.gap(self.lead), used=used)
        return random_folds(
            dated.steps, n_folds, n_repeats=self.n_repeats, seed=self.seed, used=used
        )


def _is_classifier(given: object) -> bool:
    is_estimator = hasattr(given, "__sklearn_tags__") and not isinstance(given, type)
    return is_estimator and is_classifier(given)
