"""A forecaster's fitted parts, which are dataclasses of arrays, as groups of the model file."""

from typing import Any

import xarray as xr

_AXES = {
    "polynomials": ("month", "power", "cell"),
    **dict.fromkeys(("scale", "floor"), ("month", "cell")),
    **dict.fromkeys(("widening", "skew"), ("cell",)),
    **dict.fromkeys(("lags", "lag_weights"), ("lag",)),
    **dict.fromkeys(("leads", "gamma", "ridge"), ("lead",)),
    "centres": ("centre", "feature"),
    "centre_months": ("centre",),
    "weights": ("lead", "centre", "pattern"),
    "patterns": ("pattern", "cell"),
    "mix": ("lead", "case", "guess", "cell"),
    "spread": ("lead", "case", "month", "cell"),
    "projection": ("grid_cell", "pc"),
    "edges": ("edge",),
    "coefficients": ("month", "feature", "lead", "pattern"),
}


def to_group(arrays: dict[str, Any]) -> xr.Dataset:
    """A part's arrays and numbers, by name."""
    return xr.Dataset({name: (_AXES.get(name, ()), value) for name, value in arrays.items()})


def from_group(group: xr.Dataset) -> dict[str, Any]:
    """The inverse of `to_group`."""
    return {str(name): saved.values[()] for name, saved in group.items()}
