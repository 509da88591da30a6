"""`model.network._target_`: the user's own network, named in a config."""

import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from nlpca.errors import InputError


def with_network(options: Mapping[str, Any]) -> dict[str, Any]:
    """A model's options, with the function that `network` names in place of its description."""
    if "network" not in options:
        return dict(options)
    return {**options, "network": _imported(options["network"])}


def _imported(described: Any) -> Callable[..., Any] | None:
    """Unlike Hydra's `instantiate`, this calls nothing, and passes the other keys as plain values.

    The function is only ever given three sizes first, so a stranger's run cannot name a command.
    """
    if described is None or described == {"_target_": None}:
        return None
    if not isinstance(described, dict) or not isinstance(described.get("_target_"), str):
        raise InputError("Name your network's function as model.network._target_=module.function.")
    target = described["_target_"]
    try:
        function = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"model.network._target_={target} cannot be imported ({error}). Install its module, or "
            "put its folder on PYTHONPATH."
        ) from error
    keywords = {key: x for key, x in described.items() if key not in ("_target_", "_partial_")}
    return partial(function, **keywords) if keywords and callable(function) else function
