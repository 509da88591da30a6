"""How much of each of several fields a model explains."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from nlpca.core.linear.products import as_tensor, times
from nlpca.models.lagged_layout import LaggedLayout
from nlpca.models.layouts import AnyLayout, field_layouts, field_names, without_lags
from nlpca.models.storage import Groups
from nlpca.preprocess.joint_layout import JointLayout, tiled
from nlpca.preprocess.layout import Matrix

if TYPE_CHECKING:
    from nlpca.training.estimator import NLPCAEstimator


def field_shares_table(fitted: "NLPCAEstimator", layout: AnyLayout, rows: Matrix) -> Groups:
    """What each nonlinear mode adds in each field, which takes the rows. Empty for one field."""
    if field_names(layout) is None:
        return {}
    patterns, scores = fitted.eof_.basis_.patterns.cpu().numpy(), fitted.scores_
    is_ordered = fitted.modal or fitted.hierarchical
    totals = [
        _approximation_shares(layout, rows, patterns, fitted.decode(scores[:, :n]).numpy())
        for n in (range(1, fitted.n_modes + 1) if is_ordered else [fitted.n_modes])
    ]
    shares = np.diff(np.transpose(totals), prepend=0)
    return {"field_shares": xr.Dataset({"share": (("field", "mode"), shares)})}


def shares_by_field(layout: AnyLayout, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(field, k): the products of two sets of (k, feature) rows, summed over each field's part.

    They are divided by that field's variance, which is 1 without lags.
    """
    joint = without_lags(layout)
    assert isinstance(joint, JointLayout)
    if not isinstance(layout, LaggedLayout):
        return np.stack([part.sum(1) for part in joint.split(left * right).values()])
    left, right = (rows.reshape(len(rows), len(layout.lags), -1) for rows in (left, right))
    pcs, shares = layout.basis.scores.numpy(), []
    # The windows miss the ends of the record, so their covariance is not quite the record's.
    departures = (
        pcs[rows] - centre for rows, centre in zip(layout.windows.T, layout.centre, strict=True)
    )
    excess = sum(x.T @ x / len(x) - pcs.T @ pcs / len(pcs) for x in departures)
    for part in joint.split(layout.basis.patterns.numpy()).values():
        metric = part @ part.T
        variance = len(layout.lags) + (excess * metric).sum()
        shares.append((left @ metric * right).sum((1, 2)) / variance)
    return np.stack(shares)


def _approximation_shares(
    layout: AnyLayout, rows: Matrix, patterns: np.ndarray, series: np.ndarray
) -> np.ndarray:
    """(field,): 1 - MSE / variance when `series` (sample, k) times `patterns` stand for `rows`."""
    covariances = times(tiled(rows).T, as_tensor(series).double()).numpy().T
    # |x|^2 - |x - a|^2 = (2 x - a) . a, which spares forming the approximation a.
    excess = (2 * covariances - series.T @ series @ patterns) / len(series)
    return shares_by_field(layout, excess, patterns).sum(1)


def labelled_shares(layout: AnyLayout, shares: Any) -> xr.DataArray:
    """(field, mode) shares of each field's variance, with their labels."""
    names = field_names(layout) or [field_layouts(layout)[0].name or "field"]
    coords = {"field": names, "mode": np.arange(1, np.shape(shares)[1] + 1)}
    name = "explained_variance_by_field"
    return xr.DataArray(np.array(shares), coords, list(coords), name, layout.provenance)
