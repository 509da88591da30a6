"""What callers pass to a model, put in the form that its parts take."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from torch import Tensor

from nlpca.errors import InputError
from nlpca.preprocess.several import as_fields, by_field

Data = xr.DataArray | np.ndarray | Tensor
FieldData = Data | xr.Dataset | Mapping[str, Data]  # one field, or several by name


def sample_dim(y: object, dim: str) -> str:
    """The sample axis of a call to `fit`, whose second argument is its name or else unused."""
    return y if isinstance(y, str) else dim


def on_host(data: FieldData) -> Any:
    """`data`, with NumPy arrays in place of tensors."""
    return by_field(without_tensor, data)


def without_tensor(values: Any) -> Any:
    """A tensor as a NumPy array, and anything else as it is."""
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values


def as_input(data: FieldData, dim: str) -> Any:
    """What was given to `fit`: one field, or a dict of labelled fields."""
    return as_fields(data := on_host(data), dim) or data


def as_scores(scores: Data, n_modes: int) -> xr.DataArray:
    """Scores with `mode` last, holding modes 1 to m."""
    labelled = on_host(scores)
    if not isinstance(labelled, xr.DataArray):
        values = np.asarray(labelled, dtype=float)
        if values.ndim not in (1, 2):
            raise InputError(f"Bare scores must be (sample, mode), not of shape {values.shape}.")
        labelled = xr.DataArray(values.reshape(len(values), -1), dims=("sample", "mode"))
    if "mode" not in labelled.dims:
        labelled = labelled.expand_dims("mode")
    count = labelled.sizes["mode"]
    if "mode" in labelled.coords:
        labelled = labelled.sortby("mode")
    modes = labelled["mode"].values.tolist() if "mode" in labelled.coords else range(1, count + 1)
    if not 1 <= count <= n_modes or list(modes) != list(range(1, count + 1)):
        raise InputError(
            f"Scores must hold the leading modes, from 1 up to at most {n_modes}, "
            f"not modes {list(modes)}."
        )
    return labelled.transpose(..., "mode")
