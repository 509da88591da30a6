"""How an NLPCA fit to several fields does in each of them."""

from dataclasses import replace

import numpy as np
import xarray as xr
from torch import Tensor

from nlpca.core.autoencoder.mean_bend import Coefficients
from nlpca.core.autoencoder.significance import MARGINAL, Significance
from nlpca.core.linear.products import as_tensor, times
from nlpca.groups import Groups
from nlpca.notices import gaps_unreported
from nlpca.preprocess.layout import Matrix
from nlpca.preprocess.preprocessor import FieldData, Preprocessor
from nlpca.tiles.matrix import tiled
from nlpca.training.estimator import NLPCAEstimator


def by_field(
    tables: Groups, fitted: NLPCAEstimator, fields: Preprocessor, rows: Matrix, data: FieldData
) -> Groups:
    """`tables` with each field's share of the variance, and its gain and p under `significance`."""
    patterns = fitted.eof_.basis_.patterns.cpu().numpy()

    def explained(approximation: Tensor) -> np.ndarray:
        """(field,): 1 - MSE / variance, for a (sample, pc) approximation of the PCs."""
        pcs = approximation.numpy()
        # |x|^2 - |x - a|^2 = (2 x - a) . a, which spares forming the approximation a.
        excess = (2 * _products(pcs.T, rows) - pcs.T @ pcs @ patterns) / len(pcs)
        return fields.shares_by_field(excess, patterns).sum(1)

    is_ordered = fitted.modal or fitted.hierarchical
    counts = range(1, fitted.n_modes + 1) if is_ordered else [fitted.n_modes]
    totals = [explained(fitted.decode(fitted.scores_[:, :count])) for count in counts]

    gains = np.zeros((len(fitted.outcomes_), len(fields.names)))
    p_values = np.full_like(gains, np.nan)
    for number, outcome in enumerate(fitted.outcomes_):
        if outcome.manifold.weights is not None:
            points = outcome.task.points
            straight = fitted.pcs_ - (points - outcome.task.linear.project(points)).cpu()
            gains[number] = totals[number if fitted.modal else -1] - explained(straight)
            p_values[number] = _p_values(outcome.significance, fields, rows, data)
    columns = {"field_gain": gains, "field_p_value": p_values}
    test = tables["significance"].assign(
        {key: (("mode", "field"), x) for key, x in columns.items()}
    )
    shares = np.diff(np.transpose(totals), prepend=0)
    return tables | {
        "field_shares": xr.Dataset({"share": (("field", "mode"), shares)}),
        "significance": test.assign_coords(field=fields.names),
    }


def _p_values(
    found: Significance, fields: Preprocessor, rows: Matrix, data: FieldData
) -> list[float] | float:
    """Of each field's own mean being straight. NaN unless the joint bend is a plain arch or S.

    The test takes the field's cells. Cut to the joint EOFs, any field would share the others' bend.
    """
    mean, shape = found.mean, found.shape
    if mean is None or shape not in mean.regressions:
        return np.nan
    if mean.regressions[shape].p_value > MARGINAL[1] and not found.failure:
        return np.nan  # it was found by its depth, along no steady axis
    filters = np.concatenate([mean.filters(kept)[shape] for kept in mean.subsets])
    if fields.lagged:  # the maps of the first lag are tested
        with gaps_unreported():
            rows = replace(fields, lagged=None).to_rows(data, check_range=False)[0]
        filters, by_window = np.zeros((len(filters), len(rows))), filters
        filters[:, fields.lagged.windows[:, 0]] = by_window
    estimates = _products(filters, rows).reshape(len(mean.subsets), -1, rows.shape[1])
    ends = np.cumsum([len(layout.weights) for layout in fields.layouts.values()])
    return [Coefficients.of(own).p_value for own in np.split(estimates, ends[:-1], axis=2)]


def _products(series: np.ndarray, rows: Matrix) -> np.ndarray:
    """(k, sample) `series` times the rows, wherever those lie."""
    return times(tiled(rows).T, as_tensor(series.T.copy()).double()).numpy().T
