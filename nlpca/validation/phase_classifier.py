"""An embedding with its classifier, which labels new months."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.metaestimators import available_if

from nlpca.errors import InputError
from nlpca.groups import Groups, nest, unnest
from nlpca.models.reducer import Reducer
from nlpca.models.ssvm import SSVM
from nlpca.models.storage import Stored
from nlpca.notices import gaps_unreported
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.preprocessor import Data, FieldData
from nlpca.validation.calibration import Calibration
from nlpca.validation.classification import Classification
from nlpca.validation.dated_samples import DatedSamples
from nlpca.validation.labels import ClassEncoding
from nlpca.validation.search import PARAMETERS, best, embed, neighbour_counts, with_neighbours


def _classifier_has(*methods: str) -> Callable[[Any], bool]:
    return lambda model: any(hasattr(model.classifier, method) for method in methods)


@dataclass(kw_only=True, eq=False, repr=False)
class PhaseClassifier(Classification, Stored):
    """Predict the phase of new months, by the method whose skill `cross_validate` measures.

    A field is embedded, its leading scores are divided by mode 1's standard deviation, and those
    are classified. Give it the options that you gave `cross_validate`. Sequences of `n_neighbors`,
    `dimensions` or `nu` are then searched on the same kind of folds. It is a scikit-learn
    classifier.

    Parameters
    ----------
    embedding : EOF, NLPCA or Isomap
        It stays unfitted; a copy is fitted. If it has `prepare`, all methods take raw data.
    classifier : SSVM or any scikit-learn classifier
        It stays unfitted too. `save` needs an SSVM; keep others with pickle.
    target : int, optional
        Tell this phase (predicted as 1) from the rest (0). By default all phases are told apart.
    lead : int
        Predict the phase this many months after the last month that a map has seen, or as many
        time steps if both the field and the labels are finer than months.
    dimensions : int or sequence of int, optional
        How many leading modes the classifier sees, by default all. A sequence is searched.
    drop_neutral : bool
        Leave out the months of phase 0.
    protocol : {"blocked", "paper"}
        Whether a search is settled on runs of months, or on Tseng's (2022) random folds.
    n_folds : int, optional
        By default 7 blocks, or 5 random folds.
    n_repeats, seed : int
        How often, and with what seed, the random folds are drawn.

    Attributes
    ----------
    embedding_, classifier_
        The fitted parts, with the chosen `n_neighbors` and `nu`.
    dimension_ : int
        The number of leading modes that the classifier sees.
    scale_ : float
        What the scores are divided by.
    calibration_
        What turns decision values into probabilities, or None; see `predict_proba`.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=30)
    >>> phase = nlpca.enso_phase(nlpca.oni(sst))
    >>> embedding = nlpca.EOF(n_modes=4, prepare=nlpca.Preparation())
    >>> model = nlpca.PhaseClassifier(embedding=embedding, classifier=nlpca.SSVM())
    >>> model.fit(sst[:-60], phase).score(sst[-60:], phase) > 0.7
    True
    """

    def check_options(self) -> None:
        super().check_options()
        if np.ndim(self.target):  # type: ignore[arg-type]
            raise InputError(
                f"A PhaseClassifier has one target, not {self.target!r}. Fit one for each, or "
                "leave target out to tell all phases apart."
            )

    def fit(self, anom: FieldData, phase: Data, dim: str = "time") -> Self:
        """Embed all of `anom`, and train on the months whose `phase` is not NaN.

        Parameters
        ----------
        anom : xarray.DataArray, or an array or tensor of shape (sample, feature)
            What the embedding takes: anomalies, or raw data if it has `prepare`.
        phase : xarray.DataArray or array
            Whole numbers or booleans, matched by month, by `year`, or else by position.
        dim : str
            The axis that runs over samples.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> phase = nlpca.nino_index(anom) > 0
        >>> model = nlpca.PhaseClassifier(embedding=nlpca.EOF(n_modes=2), classifier=nlpca.SSVM())
        >>> model.fit(anom, phase).dimension_
        2
        """
        return self._fit(anom, phase, dim, None)

    def _fit(self, anom: FieldData, phase: Data, dim: str, embedding: Reducer | None) -> Self:
        """`fit`, which keeps an `embedding` that is fitted to `anom` if it has the chosen k."""
        self.check_options()
        self._forget_fit()
        dated, phases, chosen = self._search(anom, phase, dim)
        if embedding is None or neighbour_counts(embedding) != [chosen["n_neighbors"]]:
            with gaps_unreported():
                embedding = with_neighbours(self.embedding, chosen["n_neighbors"]).fit(anom, dim)
        encoding, used = ClassEncoding.of(phases, self.target), ~np.isnan(phases)
        points = embedding.estimator_.scores_.cpu().numpy()[used, : chosen["dimension"]]
        scale = float(points[:, 0].std()) or 1.0
        classifier = clone(self.classifier)
        if isinstance(classifier, SSVM):
            classifier.nu = chosen["nu"]
        labels = encoding.names[encoding.encode(phases[used])[0]]
        classifier.fit(points / scale, labels)
        self.calibration_: Calibration | None = None
        if hasattr(classifier, "decision_function") and not hasattr(classifier, "predict_proba"):
            steps, gap = dated.steps[used], dated.gap(self.lead)
            self.calibration_ = Calibration.fit(classifier, points / scale, labels, steps, gap)
        self.embedding_, self.dimension_, self.scale_ = embedding, points.shape[1], scale
        self.classifier_ = classifier
        return self

    def predict(self, anom: FieldData) -> xr.DataArray:
        """The phase that new data shows, or that follows it after `lead` months.

        Parameters
        ----------
        anom : xarray.DataArray, array or tensor
            The kind of data that `fit` got.

        Returns
        -------
        xarray.DataArray
            Along the data's `time`, `member` and `lead` axes. An empty map among others gets NaN.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> phase = nlpca.nino_index(anom) > 0
        >>> model = nlpca.PhaseClassifier(embedding=nlpca.EOF(n_modes=2), classifier=nlpca.SSVM())
        >>> model.fit(anom[:-3], phase).predict(anom[-3:]).shape
        (3,)
        """
        self._require_fit()
        return self._apply(self.classifier_.predict, anom, "phase")

    @available_if(_classifier_has("decision_function"))
    def decision_function(self, anom: FieldData) -> xr.DataArray:
        """On which side of the classifier's border new data lies, and how far.

        Parameters
        ----------
        anom : xarray.DataArray, array or tensor
            The kind of data that `fit` got.

        Returns
        -------
        xarray.DataArray
            Along the axes of `predict`. For two classes it is positive for the larger; for more it
            has a last axis `phase`.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> phase = nlpca.nino_index(anom) > 0
        >>> model = nlpca.PhaseClassifier(embedding=nlpca.EOF(n_modes=2), classifier=nlpca.SSVM())
        >>> model.fit(anom, phase).decision_function(anom[-3:]).shape
        (3,)
        """
        self._require_fit()
        return self._apply(self.classifier_.decision_function, anom, "decision")

    @available_if(_classifier_has("predict_proba", "decision_function"))
    def predict_proba(self, anom: FieldData) -> xr.DataArray:
        """The probability of each phase, calibrated on held-out years.

        `fit` trains the classifier again without each of 7 blocks of years, and fits a logistic
        regression of the phases on the decision values of the blocks left out (Platt scaling). A
        scikit-learn classifier that has probabilities of its own gives those instead. If the record
        is too short to hold blocks out, the training samples serve, with a warning.

        Parameters
        ----------
        anom : xarray.DataArray, array or tensor
            The kind of data that `fit` got.

        Returns
        -------
        xarray.DataArray
            Like `predict`, with a last axis `phase` along which the values add up to 1. Near a
            border the likeliest phase may differ from the one that `predict` gives.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=30))
        >>> model = nlpca.PhaseClassifier(embedding=nlpca.EOF(n_modes=2), classifier=nlpca.SSVM())
        >>> model.fit(anom, nlpca.enso_phase(nlpca.oni(anom))).predict_proba(anom[-5:]).shape
        (5, 3)
        """
        self._require_fit()
        if hasattr(self.classifier_, "predict_proba"):
            return self._apply(self.classifier_.predict_proba, anom, "probability")
        if (calibration := self.calibration_) is None:
            raise InputError("This classifier was saved without a calibration. Fit it again.")
        decide = self.classifier_.decision_function
        return self._apply(lambda x: calibration.probabilities(decide(x)), anom, "probability")

    def score(self, anom: FieldData, y: Data, dim: str = "time") -> float:
        """The share of months whose phase is predicted rightly.

        Parameters
        ----------
        anom : xarray.DataArray, array or tensor
            The kind of data that `fit` got.
        y : xarray.DataArray or array
            The true phases, which are matched as in `fit`.
        dim : str
            The axis that runs over samples.

        Returns
        -------
        float
            From 0 to 1. It measures skill only on months that `fit` did not see.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> phase = nlpca.nino_index(anom) > 0
        >>> model = nlpca.PhaseClassifier(embedding=nlpca.EOF(n_modes=2), classifier=nlpca.SSVM())
        >>> model.fit(anom[:-60], phase).score(anom[-60:], phase) > 0.7
        True
        """
        self._require_fit()
        dated, rows = DatedSamples.transform(self.embedding_, anom, dim)
        phases = self.phases_of(dated.counted_for(y), y)
        if not (used := ~np.isnan(phases)).any():
            raise InputError("No month of this data has a phase to be scored against.")
        scores = self.embedding_.estimator_.transform(rows).cpu().numpy()[used]
        truth = phases[used] if self.target is None else phases[used] == self.target
        return float(np.mean(self.classifier_.predict(self._points(scores)) == truth))

    def attach_preparation(self, preparation: Preparation) -> Self:
        """Let a classifier that was fitted to prepared data take raw data from now on.

        Parameters
        ----------
        preparation : Preparation
            The fitted preparation that made the data which this classifier was fitted to.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> sst, prepare = nlpca.simulated_pacific(years=20), nlpca.Preparation()
        >>> model = nlpca.PhaseClassifier(embedding=nlpca.EOF(n_modes=2), classifier=nlpca.SSVM())
        >>> model = model.fit(prepare.fit_transform(sst), nlpca.nino_index(sst) > 0)
        >>> model.attach_preparation(prepare).predict(sst[:3]).shape
        (3,)
        """
        self._require_fit()
        self.embedding_.attach_preparation(preparation)
        self._keep_fit_with(embedding=replace(self.embedding, prepare=self.embedding_.prepare))
        return self

    @property
    def classes_(self) -> np.ndarray:
        """The values that `predict` can give, in rising order.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> phase = nlpca.nino_index(anom) > 0
        >>> model = nlpca.PhaseClassifier(embedding=nlpca.EOF(n_modes=2), classifier=nlpca.SSVM())
        >>> len(model.fit(anom, phase).classes_)
        2
        """
        return self.classifier_.classes_.copy()

    @property
    def n_features_in_(self) -> int:
        """The number of cells in the fitted grid, with or without data.

        Examples
        --------
        >>> import nlpca
        >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=20))
        >>> phase = nlpca.nino_index(anom) > 0
        >>> model = nlpca.PhaseClassifier(embedding=nlpca.EOF(n_modes=2), classifier=nlpca.SSVM())
        >>> model.fit(anom, phase).n_features_in_ == anom[0].size
        True
        """
        return self.embedding_.n_features_in_

    def to_groups(self) -> Groups:
        self._require_fit()
        count = neighbour_counts(self.embedding_)[0]
        chosen = {"scale": self.scale_, "n_neighbors": count, "dimension": self.dimension_}
        return {
            "chosen": xr.Dataset(chosen),
            **nest("embedding", self.embedding_.to_groups()),
            **nest("classifier", self.classifier_.to_groups()),
            **({"calibration": self.calibration_.to_dataset()} if self.calibration_ else {}),
        }

    def restore(self, groups: Groups) -> None:
        chosen = groups["chosen"]
        self.scale_, self.dimension_ = chosen["scale"].item(), chosen["dimension"].item()
        self.embedding_ = with_neighbours(self.embedding, chosen["n_neighbors"].item())
        self.embedding_.restore(unnest("embedding", groups))
        self.classifier_ = clone(self.classifier).set_params(nu=float(groups["classifier/ssvm"].nu))
        self.classifier_.restore(unnest("classifier", groups))
        saved = groups.get("calibration")
        self.calibration_ = None if saved is None else Calibration.from_dataset(saved)

    def __repr__(self) -> str:
        kind = type(self.classifier).__name__
        if not self.__sklearn_is_fitted__():
            return f"PhaseClassifier({type(self.embedding).__name__}, {kind}), not fitted"
        if isinstance(self.classifier_, SSVM):
            kind = f"{self.classifier_.kernel} SSVM with nu = {self.classifier_.nu_:g}"
        told = f"phases {self.classes_.tolist()}"
        if self.target is not None:
            told = f"phase {self.target} against the rest"
        ahead = f" at a lead of {self.lead}" if self.lead else ""
        return (
            f"PhaseClassifier: {told}{ahead} by a {kind}, on {self.dimension_} mode(s) of\n"
            f"{self.embedding_!r}"
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classifier_")

    def __sklearn_tags__(self) -> Tags:
        tags = self.embedding.__sklearn_tags__()
        tags.estimator_type, tags.target_tags.required = "classifier", True
        tags.classifier_tags, tags.transformer_tags = ClassifierTags(), None
        return tags

    def _search(
        self, anom: FieldData, phase: Data, dim: str
    ) -> tuple[DatedSamples, np.ndarray, dict[str, Any]]:
        """The samples, each one's phase, and the parameters of least test error."""
        dated, rows = DatedSamples.fit(self.embedding, anom, dim)
        dated, whole = dated.counted_for(phase), dated.model
        phases = self.phases_of(dated, phase)
        search = self.grid_search(phases, ClassEncoding.of(phases, self.target))
        counts = neighbour_counts(whole)
        if not search.has_choice(counts):
            only = (counts[0], search.dimensions[0], search.nus[0])
            return dated, phases, dict(zip(PARAMETERS, only, strict=True))
        error = search.mean_test_error(embed(whole, rows, whole.timing_), self.folds(dated, phases))
        least = error.isel(best(error))
        return dated, phases, {name: least[name].item() for name in PARAMETERS}

    def _points(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, : self.dimension_] / self.scale_

    def _apply(
        self, method: Callable[[np.ndarray], np.ndarray], anom: FieldData, name: str
    ) -> xr.DataArray:
        scores = self.embedding_.transform(anom)
        points = self._points(scores.values.reshape(-1, scores.sizes["mode"]))
        values = method(np.nan_to_num(points))
        frame = scores.isel(mode=0, drop=True).drop_attrs(deep=False)
        if values.ndim == 2:
            frame = frame.expand_dims(phase=self.classes_, axis=-1)
        result = frame.copy(data=values.reshape(frame.shape).astype(float)).where(frame.notnull())
        return result.rename(name).assign_attrs(self.embedding_.provenance)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise _NotFittedError(
                "This PhaseClassifier is not fitted yet. Call fit(anom, phase) first."
            )


def fitted_on(
    embedding: Reducer, classifier: PhaseClassifier, anom: FieldData, phase: Data
) -> PhaseClassifier:
    """`classifier.fit(anom, phase)`, where its embedding has been fitted to `anom` already."""
    return classifier._fit(anom, phase, "time", embedding)


class _NotFittedError(InputError, NotFittedError):
    """What both this package's callers and scikit-learn expect of a use before `fit`."""
