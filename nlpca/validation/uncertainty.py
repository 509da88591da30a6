"""How sure a fitted curve is: the block bootstrap, and its skill on years that it never saw."""

from dataclasses import replace

import numpy as np
import torch
import xarray as xr

from nlpca.core.autoencoder.stopping import correlated_lags, time_blocks
from nlpca.errors import InputError
from nlpca.models.nlpca.model import NLPCA
from nlpca.notices import gaps_unreported
from nlpca.options import check_choice, check_count, check_share, searched
from nlpca.preprocess.layout import Matrix
from nlpca.preprocess.preprocessor import FieldData
from nlpca.preprocess.rows import squared_lengths
from nlpca.threads import one_thread
from nlpca.tiles.chunks import evenly
from nlpca.tiles.matrix import tiled
from nlpca.times.blocks import blocked_folds, fold_gap
from nlpca.training.bootstrap import BOOTSTRAP_NETWORKS, refit_resamples
from nlpca.training.monitor import Monitor
from nlpca.validation.dated_samples import DatedSamples

HELD_OUT_CAUTION = (
    "A gain on held-out years is not by itself evidence of a curve, since a longer line lies "
    "nearer to any cloud of points. The test against noise is that evidence."
)
_MOST_RESAMPLES = 10**5
_CELLS_FOR_MEMORY = 127


def bootstrap(
    model: NLPCA,
    *,
    mode: int = 1,
    n_resamples: int = 200,
    level: float = 0.9,
    monitor: Monitor | None = None,
) -> xr.Dataset:
    """A band for one mode's curve, and an interval for its gain over PCA.

    Blocks of time (years, for monthly data) are drawn with replacement, and the mode is refitted to
    each resample at the width and penalty in its `summary()`. The EOFs and earlier modes stay.

    Parameters
    ----------
    model : NLPCA
        A fitted model.
    mode : int
        The mode's number, from 1.
    n_resamples : int
        How many times to refit; at least 10.
    level : float
        The share of the resamples that the bounds enclose; they are percentiles.
    monitor : Monitor, optional
        Shows progress, logs the training curves, and makes the fits resumable.

    Returns
    -------
    xarray.Dataset
        `gain` (the fit's), `gain_interval` (bound) and `resampled_gains` (resample), as shares of
        the field's variance. A curve also has `curve` (score, pc) and `band` (bound, score, pc),
        which bounds where each of its points is projected to on the resamples' curves.

    Examples
    --------
    >>> import nlpca
    >>> model = nlpca.NLPCA(hidden=2).fit(nlpca.lorenz63())
    >>> bool(nlpca.bootstrap(model, n_resamples=20)["gain_interval"][0] > 0)
    True
    """
    _require_nlpca(model)
    summary = model.summary()
    check_choice("mode", mode, summary["mode"].values.tolist())
    check_count("n_resamples", n_resamples, least=10, most=_MOST_RESAMPLES)
    check_share("level", level)
    row = summary.sel(mode=mode)
    estimator, timing = model.estimator_, model.timing_
    device = estimator.device_for(BOOTSTRAP_NETWORKS * n_resamples)
    _, points = estimator.residuals()[mode - 1]
    task = estimator.task(mode, points.to(device), monitor or Monitor())
    blocks = time_blocks(points, timing.steps, timing.steps_per_year, timing.span)
    manifolds, gains = refit_resamples(
        replace(task, blocks=blocks),
        width=int(row["width"]),
        penalty=float(row["penalty"]),
        n_resamples=n_resamples,
        seed=int(searched("seed", model.seed)[0]),
    )
    tails = [(1 - level) / 2, (1 + level) / 2]
    result = xr.Dataset(
        {
            "gain": float(row["gain"]),
            "gain_interval": ("bound", np.quantile(gains, tails)),
            "resampled_gains": ("resample", gains),
        },
        coords={"bound": ["lower", "upper"]},
        attrs={"level": level, "mode": mode, **model.provenance},
    )
    if row["dimensions"] == 1:
        result["curve"] = curve = model.curve(mode)
        along = torch.tensor(curve.values, device=device)
        images = torch.stack([manifold.project(along) for manifold in manifolds]).cpu().numpy()
        result["band"] = ("bound", *curve.dims), np.quantile(images, tails, axis=0)
    return result


@gaps_unreported()
def held_out_variance(
    model: NLPCA,
    data: FieldData,
    dim: str = "time",
    *,
    n_folds: int = 5,
    monitor: Monitor | None = None,
) -> xr.Dataset:
    """The share of variance explained on runs of years that the fit never saw, beside PCA's.

    The record is cut into `n_folds` runs. For each, the preparation, the EOFs and a model with
    `model`'s options are fitted to the rest, less a gap on each side: a year, or for undated data
    three e-folding times of the autocorrelation, and with `lags` their reach too. The share is
    1 - sum ‖x - approximation‖^2 / sum ‖x - mean‖^2 over the whole weighted field, with all
    `n_modes` together.

    A gain here is not by itself evidence of a curve: a longer line lies nearer to any cloud of
    points, noise included. `NLPCA.significance` gives that evidence.

    Parameters
    ----------
    model : NLPCA
        Fitted or not; only its options are used.
    data : xarray.DataArray, or an array of shape (sample, feature)
        Anomalies that you computed beforehand used the test years too. To avoid that, pass raw
        data and a model with `prepare=`.
    dim : str
        The axis that runs over samples.
    n_folds : int
        The number of runs of years.
    monitor : Monitor, optional
        Shows progress, logs the training curves, and makes the fits resumable.

    Returns
    -------
    xarray.Dataset
        `nlpca` and `pca` over all folds, and `nlpca_by_fold` and `pca_by_fold`. The attribute
        `gap` is in time steps.

    Examples
    --------
    >>> import nlpca
    >>> skill = nlpca.held_out_variance(nlpca.NLPCA(hidden=2), nlpca.lorenz63(), n_folds=2)
    >>> bool(skill["nlpca"] > skill["pca"])
    True
    """
    _require_nlpca(model)
    check_count("n_folds", n_folds, least=2)
    dated, rows = DatedSamples.fit(model, data, dim, by_month=False)
    gap = _gap(dated, rows, n_folds)
    del rows
    sums = []
    for test in blocked_folds(dated.steps, n_folds, gap=gap).test:
        training, held_out = dated.split(test, gap)
        refit = _refitted(model, training, str(dated.dim), monitor)
        rows, samples = refit.to_rows(held_out)
        tested, estimator = test[dated.rows_of(samples)], refit.estimator_
        pcs = estimator.eof_.transform(rows).cpu()[torch.from_numpy(tested)]
        residual = pcs - estimator.decode(estimator.encode(pcs))
        # What lies outside the EOFs is lost to both alike, so neither needs the field again.
        explained = pcs.square().sum() - residual.square().sum()
        linear = pcs[:, : model.n_modes].square().sum()
        squares = squared_lengths(rows) + refit.preprocessor_.omitted_squares(held_out)
        sums.append([float(explained), float(linear), squares[tested].sum()])
    nonlinear, linear, total = np.transpose(sums)
    return xr.Dataset(
        {
            "nlpca": nonlinear.sum() / total.sum(),
            "pca": linear.sum() / total.sum(),
            "nlpca_by_fold": ("fold", nonlinear / total),
            "pca_by_fold": ("fold", linear / total),
        },
        attrs={**refit.provenance, "gap": gap, "comment": HELD_OUT_CAUTION},
    )


@one_thread()
def _refitted(model: NLPCA, data: FieldData, dim: str, monitor: Monitor | None) -> NLPCA:
    """The modes that `fit` would give, without the tables and the work that only they need."""
    refit = replace(model)
    rows = refit.fit_rows(data, dim)
    estimator = refit.make_estimator()
    refit.estimator_ = estimator.fit(rows, refit.timing_, monitor=monitor, tabulated=False)
    return refit


def _require_nlpca(model: object) -> None:
    if not isinstance(model, NLPCA):
        raise InputError(
            f"This sets a curve beside PCA, so it takes an NLPCA, not a {type(model).__name__}."
        )


def _gap(dated: DatedSamples, rows: Matrix, n_folds: int) -> int:
    """The steps to leave out beside a test run. A short record can spare only half a run."""
    memory = per_year = dated.samples.steps_per_year
    if memory is None:
        some = tiled(rows).select(columns=evenly(rows.shape[1], _CELLS_FOR_MEMORY))
        memory = 3 * correlated_lags(torch.from_numpy(np.array(some)))
    n_samples = min(memory, len(np.unique(dated.steps)) // (2 * n_folds))
    # The gap is cut from the raw field, in which a season's samples lie a year of steps apart.
    spacing = max(round(dated.steps_per_year / per_year), 1) if per_year else 1
    return fold_gap(n_samples * spacing, look_ahead=dated.look_ahead, look_back=dated.look_back)
