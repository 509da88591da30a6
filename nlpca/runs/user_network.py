"""The user's own code, named in a config: `imports`, and `model.network._target_`."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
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


def trusted_network(options: Mapping[str, Any], imports: Sequence[str]) -> Any:
    """The function that a stored model's options name, at any depth, or None.

    They may be a stranger's, so `imports` must name the function, or the module that defines it.
    """
    parts = {key: value for key, value in options.items() if isinstance(value, dict)}
    if (target := parts.pop("network", {}).get("_target_")) and target not in imports:
        module, _, name = str(target).replace(":", ".").rpartition(".")
        function = getattr(imported(module, "imports"), name, None) if module in imports else None
        if getattr(function, "__module__", None) != module:
            raise InputError(
                f"The run names its own network, {target}, and opening it runs no such code. If "
                f"you trust that, add imports=[{target if module in imports else module}]."
            )
    nested = [trusted_network(part, imports) for part in parts.values()]
    return with_network(options).get("network") or next(filter(None, nested), None)


def _network(described: Any) -> Callable[..., Any] | None:
    """Unlike Hydra's `instantiate`, this calls nothing, and passes other keys as plain values."""
    if described is None or described == {"_target_": None}:
        return None
    if not isinstance(described, dict) or not isinstance(described.get("_target_"), str):
        raise InputError("Name your network's function as model.network._target_=module.function.")
    function = imported(described["_target_"], "model.network._target_")
    keywords = {key: x for key, x in described.items() if key not in ("_target_", "_partial_")}
    return partial(function, **keywords) if keywords and callable(function) else function
