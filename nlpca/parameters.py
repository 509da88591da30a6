"""Options read and set as scikit-learn expects, and the classes that a model file may name.

scikit-learn's `BaseEstimator` is not used, since its import takes longer than all that a
`Preparation` needs.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, Self

import nlpca
from nlpca.errors import InputError

_DEFINED: dict[str, type] = {}
# They say how a model is used, and not what it learns.
OPTIONS_OF_USE = ("check_range", "device")


@dataclass(eq=False, repr=False)
class Parameters(ABC):
    """`get_params` and `set_params` for a dataclass, whose fitted attributes end in `_`.

    Defining a subclass registers it, so that a model file or a config can name it.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _DEFINED[f"{cls.__module__}.{cls.__qualname__}"] = cls

    def __setattr__(self, name: str, value: Any) -> None:
        """What was fitted holds only for the options that it was fitted with."""
        if name in self.__dataclass_fields__ and name not in OPTIONS_OF_USE:
            self._forget_fit()
        super().__setattr__(name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options by name.

        Parameters
        ----------
        deep : bool
            Whether to add the options of options, with names such as `prepare__detrend`.

        Returns
        -------
        dict

        Examples
        --------
        >>> import nlpca
        >>> nlpca.EOF(prepare=nlpca.Preparation(detrend=2)).get_params()["prepare__detrend"]
        2
        """
        options = {option.name: getattr(self, option.name) for option in fields(self)}
        nested = {
            f"{name}__{inner}": value
            for name, part in options.items()
            if deep and hasattr(part, "get_params")
            for inner, value in part.get_params().items()
        }
        return options | nested

    def set_params(self, **options: Any) -> Self:
        """Change options, and forget what was fitted with the old ones.

        Parameters
        ----------
        **options
            New values, named as by `get_params`. They are checked by the next `fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> nlpca.Isomap().set_params(n_neighbors=30)
        Isomap(n_modes=2, n_neighbors=30), not fitted
        """
        # An option comes before its own options, which must go to the new value.
        for key in sorted(options):
            if key not in (known := self.get_params()):
                raise InputError(f"{type(self).__name__} has no option {key!r}, only {[*known]}.")
            name, _, inner = key.partition("__")
            if inner:
                getattr(self, name).set_params(**{inner: options[key]})
            else:
                setattr(self, name, options[key])
            self._forget_fit()
        return self

    @abstractmethod
    def __sklearn_is_fitted__(self) -> bool:
        """Whether the last step of `fit` has been done."""

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            cure = "Call fit(data) first, and again after you change an option."
            raise InputError(f"This {type(self).__name__} is not fitted yet. {cure}")

    def _forget_fit(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)


def name_of(kind: type) -> str:
    """A public class's own name, and "module.Class" for any other, so that no two can clash."""
    if kind.__name__ in dir(nlpca) and getattr(nlpca, kind.__name__) is kind:
        return kind.__name__
    if not issubclass(kind, Parameters):
        raise InputError(
            f"A model file holds no code, so it cannot hold a {kind.__name__}. Keep this model "
            "with pickle."
        )
    return f"{kind.__module__}.{kind.__qualname__}"


def class_named(name: str) -> type:
    """The inverse of `name_of`. The name may be a stranger's, so its module is never imported."""
    if name in dir(nlpca) and hasattr(kind := getattr(nlpca, name), "get_params"):
        return kind
    if "." in name and name not in _DEFINED:
        raise InputError(
            f"No model {name} has been defined. If you trust its module, import that first; the "
            f"commands do so with imports=[{name.rpartition('.')[0]}]."
        )
    return _DEFINED[name]
