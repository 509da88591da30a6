"""The smooth support vector machine, as a scikit-learn classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
import xarray as xr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from nlpca.core.devices import choose_device
from nlpca.core.svm.descent import SOLVERS
from nlpca.core.svm.ssvm import KERNELS, FeatureMap, Settings, predict_by_fold, train, winners
from nlpca.errors import InputError
from nlpca.groups import Groups
from nlpca.models.storage import Stored
from nlpca.options import check_choice, check_count, check_number, searched
from nlpca.preprocess.preprocessor import Data, without_tensor

_SEARCH_FOLDS = 5


@dataclass(kw_only=True, eq=False, repr=False)
class SSVM(ClassifierMixin, BaseEstimator, Stored):
    """Smooth support vector machine (Lee and Mangasarian 2001), on features as they are given.

    Minimises (nu/2) sum p(1 - y (x.w + b), alpha)^2 + (‖w‖^2 + b^2)/2, where
    p(z, alpha) = softplus(alpha z) / alpha. For large alpha that is `LinearSVC(C=nu/2)`.
    More than two classes are fitted one against the rest.

    Parameters
    ----------
    nu : float or sequence of float
        The weight of the errors. A sequence is searched on five folds of consecutive samples.
    alpha : float
        The sharpness of the smoothing.
    kernel : {"linear", "gaussian", "reduced"}
        With "gaussian", x becomes exp(-gamma ‖x - c‖^2) for every training point c. "reduced" is
        the same for `n_centres` of them, drawn with `seed`.
    gamma : float, optional
        By default, one over the training points' total variance.
    n_centres, seed : int
        For the reduced kernel.
    solver : {"gradient", "newton"}
        Preconditioned BFGS descent, or Newton-Armijo.
    max_iter : int
        A fit that has not reached the optimum in this many steps raises `ConvergenceError`.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where to compute.

    Attributes
    ----------
    coef_ : ndarray of shape (plane, feature), or (plane, centre) with a kernel
    intercept_ : ndarray of shape (plane,)
    classes_, nu_, n_iter_
        The labels, the value of nu that was used, and the steps that the solver took.

    Examples
    --------
    >>> import nlpca
    >>> model = nlpca.SSVM().fit([[0.0], [1.0], [2.0], [3.0]], [-1, -1, 1, 1])
    >>> model.predict([[0.5], [2.5]]).tolist()
    [-1, 1]
    """

    nu: float | Sequence[float] = 100.0
    alpha: float = 1e4
    kernel: str = "linear"
    gamma: float | None = None
    n_centres: int = 100
    solver: str = "gradient"
    max_iter: int = 20_000
    seed: int = 0
    device: str = "auto"

    def settings(self) -> Settings:
        """Check the options, which scikit-learn forbids a constructor to do. `fit` calls this.

        Returns
        -------
        Settings
            The options as the solver takes them.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.SSVM(nu=[1, 10]).settings().nus
        (1.0, 10.0)
        """
        nus = searched("nu", self.nu)
        for nu in nus:
            check_number("nu", nu)
        check_number("alpha", self.alpha)
        if self.gamma is not None:
            check_number("gamma", self.gamma)
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("solver", self.solver, SOLVERS)
        check_count("n_centres", self.n_centres)
        check_count("max_iter", self.max_iter, most=10**7)
        check_count("seed", self.seed, least=0)
        options: dict[str, Any] = self.get_params() | {"alpha": float(self.alpha)}
        del options["nu"], options["device"]
        return Settings(nus=tuple(map(float, nus)), **options)

    @torch.inference_mode()
    def fit(self, X: Data, y: Data) -> Self:
        """Find the planes that separate the classes.

        Parameters
        ----------
        X : array, tensor or xarray.DataArray
            (sample, feature). Scale the features alike beforehand.
        y : array, tensor or xarray.DataArray
            (sample,) labels of two or more classes.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.SSVM().fit([[0.0], [1.0], [2.0], [3.0]], [-1, -1, 1, 1])
        >>> model.coef_.shape
        (1, 1)
        """
        settings = self.settings()
        self.__dict__.pop("coef_", None)
        values, given = self._validated(X=without_tensor(X), y=without_tensor(y), reset=True)
        classes, numbers = np.unique(given, return_inverse=True)
        if len(classes) < 2:
            raise InputError(
                f"The labels hold one class only ({classes[0]}). A classifier needs two or more."
            )
        device = choose_device(self.device, work=settings.work(*values.shape))
        points, labels = torch.tensor(values, device=device), torch.tensor(numbers, device=device)
        if len(settings.nus) > 1:
            settings = replace(settings, nus=(_best_nu(settings, points, numbers),))
        feature_map = FeatureMap.fit(settings, points)
        planes, self.n_iter_ = train(settings, feature_map(points), labels, len(classes))
        centres, weights = feature_map.centres, planes.cpu().numpy()
        self.centres_ = None if centres is None else centres.cpu().numpy()
        self.classes_, self.nu_, self.gamma_ = classes, settings.nus[0], feature_map.gamma
        self.coef_, self.intercept_ = weights[:, :-1], weights[:, -1]
        return self

    def decision_function(self, X: Data) -> np.ndarray:
        """On which side of each plane the points lie, and how far: x.w + b.

        Parameters
        ----------
        X : array, tensor or xarray.DataArray
            (sample, feature).

        Returns
        -------
        numpy.ndarray
            For two classes (sample,), and positive for `classes_[1]`. For more, (sample, class).

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.SSVM().fit([[0.0], [1.0], [2.0], [3.0]], [-1, -1, 1, 1])
        >>> (model.decision_function([[0.0], [3.0]]) > 0).tolist()
        [False, True]
        """
        decisions = self._decisions(X).cpu().numpy()
        return decisions[0] if len(decisions) == 1 else decisions.T

    def predict(self, X: Data) -> np.ndarray:
        """The class of each point.

        Parameters
        ----------
        X : array, tensor or xarray.DataArray
            (sample, feature).

        Returns
        -------
        numpy.ndarray
            (sample,) values from `classes_`.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.SSVM().fit([[0.0], [1.0], [2.0], [3.0]], [-1, -1, 1, 1])
        >>> model.predict([[2.5]]).tolist()
        [1]
        """
        numbers = winners(self._decisions(X)).cpu().numpy()
        return self.classes_[numbers]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _decisions(self, X: Data) -> Tensor:
        check_is_fitted(self)
        values = self._validated(X=without_tensor(X), reset=False)
        # "auto" for a GPU, so that a model that was fitted on one also runs without.
        device = choose_device(
            "cpu" if self.device == "cpu" else "auto", work=values.size * self.coef_.size
        )
        centres = None if self.centres_ is None else torch.tensor(self.centres_, device=device)
        feature_map = FeatureMap(centres, self.gamma_)
        planes = torch.tensor(np.column_stack([self.coef_, self.intercept_]), device=device)
        batches = torch.tensor(values, device=device).split(2**24 // planes.shape[1] + 1)
        return torch.cat([planes @ feature_map(batch) for batch in batches], 1)

    def _validated(self, **arguments: Any) -> Any:
        try:
            checked = validate_data(self, dtype=np.float64, order="C", **arguments)
            if "y" in arguments and checked[1].dtype.kind not in "biu":
                check_classification_targets(checked[1])
        except ValueError as error:
            raise InputError(str(error)) from error
        return checked

    def to_groups(self) -> Groups:
        check_is_fitted(self)
        state = xr.Dataset(
            {
                "coef": (("plane", "weight"), self.coef_),
                "intercept": ("plane", self.intercept_),
                "classes": ("class", np.array(self.classes_.tolist())),
            },
            attrs={"nu": self.nu_, "gamma": self.gamma_, "n_iter": self.n_iter_},
        )
        if self.centres_ is not None:
            state["centres"] = ("weight", "feature"), self.centres_
        if hasattr(self, "feature_names_in_"):
            state["feature_names"] = "feature", self.feature_names_in_
        return {"ssvm": state}

    def restore(self, groups: Groups) -> None:
        state = groups["ssvm"]
        self.coef_, self.intercept_ = state["coef"].values, state["intercept"].values
        self.classes_ = state["classes"].values
        self.centres_ = state["centres"].values if "centres" in state else None
        self.nu_, self.gamma_, self.n_iter_ = float(state.nu), float(state.gamma), int(state.n_iter)
        self.n_features_in_ = state.sizes.get("feature", state.sizes["weight"])
        if "feature_names" in state:
            self.feature_names_in_ = state["feature_names"].values.astype(object)


def _best_nu(settings: Settings, points: Tensor, numbers: np.ndarray) -> float:
    """The least nu of least error. Folds are runs within each class, as neighbours are alike."""
    counts = np.bincount(numbers)
    fold = np.empty_like(numbers)
    fold[np.argsort(numbers, kind="stable")] = np.concatenate(
        [np.arange(count) * _SEARCH_FOLDS // count for count in counts]
    )
    if not fold.any():
        raise InputError("One sample in each class is too few to search nu. Give a single nu.")
    training = torch.tensor(fold != np.unique(fold)[:, None], device=points.device)
    labels = torch.tensor(numbers, device=points.device)
    predicted = predict_by_fold(
        settings, points[None], labels[None], len(counts), training, rescale=False
    )
    errors = ((predicted[0, :, :, 0] != labels) & ~training).sum((1, 2))
    return settings.nus[int(errors.argmin())]
