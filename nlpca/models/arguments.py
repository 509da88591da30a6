"""What callers pass to a model, put in the form that its parts take."""

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.preprocess.preprocessor import Data, without_tensor


def sample_dim(y: object, dim: str) -> str:
    """The sample axis of a call to `fit`, whose second argument is its name or else unused."""
    return y if isinstance(y, str) else dim


def as_scores(scores: Data, n_modes: int) -> xr.DataArray:
    """Scores with `mode` last, holding modes 1 to m."""
    labelled = without_tensor(scores)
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
