"""The user's own code, named in a config: `imports`, and `model.network._target_`."""

import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from nlpca.errors import InputError


def imported(name: str, option: str) -> Any:
    """The module or function that the value `name` of an option stands for."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{option}={name} cannot be imported ({error}). Install its module, or put its folder "
            "on PYTHONPATH."
        ) from error


def with_network(options: Mapping[str, Any]) -> dict[str, Any]:
    """A model's options, with the function that `network` names in place of its description."""
    if "network" not in options:
        return dict(options)
    return {**options, "network": _network(options["network"])}


def _network(described: Any) -> Callable[..., Any] | None:
    """Unlike Hydra's `instantiate`, this calls nothing, and passes the other keys as plain values.

    The function is only ever given three sizes first, so a stranger's run cannot name a command.
    """
    if described is None or described == {"_target_": None}:
        return None
    if not isinstance(described, dict) or not isinstance(described.get("_target_"), str):
        raise InputError("Name your network's function as model.network._target_=module.function.")
    function = imported(described["_target_"], "model.network._target_")
    keywords = {key: x for key, x in described.items() if key not in ("_target_", "_partial_")}
    return partial(function, **keywords) if keywords and callable(function) else function
