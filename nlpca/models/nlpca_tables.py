"""An NLPCA fit's results as labelled tables."""

from itertools import product
from typing import Any

import numpy as np
import torch
import xarray as xr

from nlpca.core.autoencoder.architecture import Architecture
from nlpca.core.autoencoder.bends import Shape
from nlpca.core.autoencoder.modes import Manifold, Mode
from nlpca.core.autoencoder.network import TanhNetwork
from nlpca.core.autoencoder.selection import Setting, is_candidate
from nlpca.core.autoencoder.significance import SIGNIFICANCE_LEVEL
from nlpca.core.linear.products import as_tensor, times
from nlpca.groups import Groups
from nlpca.models.nlpca_findings import describe_rows
from nlpca.preprocess.layout import Matrix
from nlpca.preprocess.preprocessor import Preprocessor
from nlpca.preprocess.rows import tiled
from nlpca.preprocess.samples import Samples
from nlpca.training.estimator import NLPCAEstimator, Outcome
from nlpca.training.task import Task

Columns = dict[str, tuple[tuple[str, ...], Any]]

_BY_SETTING = (
    "n_candidates",
    "fev",
    "largest_nmsd",
    "agreement",
    "robust",
    "log_likelihood",
    "weight",
)


def tabulate(fitted: NLPCAEstimator, samples: Samples, share_at_bound: float) -> Groups:
    """The tables that `NLPCA` hands out, by name."""
    outcomes, shares = fitted.outcomes_, fitted.variance_shares()
    eof_shares = fitted.pcs_.square().mean(0).numpy() / outcomes[0].task.total_variance
    widths = sorted({width for outcome in outcomes for width in outcome.grid.widths})
    n_surrogates = max(
        x.significance.whole.n_surrogates if x.significance.whole else 0 for x in outcomes
    )
    tests = _along_modes([_significance(each, samples, n_surrogates) for each in outcomes])
    summary = _along_modes([_summary(each, eof_shares, share_at_bound) for each in outcomes])
    return {
        "shares": _along_modes([{"share": ((), share)} for share in shares]),
        "summary": summary.assign(tests[["p_value", "verdict", "failed_test", "influential"]]),
        "candidates": _along_modes(
            [_networks(outcome, eof_shares.sum()) for outcome in outcomes],
            member=np.arange(outcomes[0].grid.size),
        ),
        "widths": _along_modes(
            [_widths(outcome, widths) for outcome in outcomes],
            width=widths,
            penalty=outcomes[0].grid.penalties,
        ),
        "significance": tests,
    }


def field_shares(fitted: NLPCAEstimator, fields: Preprocessor, rows: Matrix) -> xr.Dataset:
    """What each mode adds to 1 - MSE / variance in each of several fields."""
    patterns, totals = fitted.eof_.basis_.patterns.cpu().numpy(), []
    is_ordered = fitted.modal or fitted.hierarchical
    for count in range(1, fitted.n_modes + 1) if is_ordered else [fitted.n_modes]:
        pcs = fitted.decode(fitted.scores_[:, :count]).numpy()
        covariances = times(tiled(rows).T, as_tensor(pcs).double()).numpy().T
        # |x|^2 - |x - a|^2 = (2 x - a) . a, which spares forming the approximation a.
        excess = (2 * covariances - pcs.T @ pcs @ patterns) / len(pcs)
        totals.append(fields.shares_by_field(excess, patterns).sum(1))
    return xr.Dataset({"share": (("field", "mode"), np.diff(np.transpose(totals), prepend=0))})


def mode_to_dataset(mode: Mode) -> xr.Dataset:
    """A mode as the model file holds it."""
    manifold = mode.manifold
    tensors = {
        "centre": ("pc", manifold.centre),
        "weights": ("weight", manifold.weights),
        "output": (("output_row", "pc"), manifold.output),
        "origin": ("unit", mode.origin),
        "rotation": (("unit", "score"), mode.rotation),
        "knots": (("side", "knot"), mode.knots),
    }
    return xr.Dataset(
        {name: (dims, x.numpy()) for name, (dims, x) in tensors.items() if x is not None},
        attrs={"scale": manifold.scale, "width": manifold.width},
    )


def mode_from_dataset(saved: xr.Dataset, architecture: Architecture) -> Mode:
    """The inverse of `mode_to_dataset`. A mode without weights is linear."""
    tensors = {name: torch.from_numpy(values.values) for name, values in saved.items()}
    if "weights" not in tensors:
        architecture = TanhNetwork(architecture.n_inputs, len(tensors["output"]))
    manifold = Manifold(
        architecture,
        tensors["centre"],
        float(saved.scale),
        tensors.get("weights"),
        tensors["output"],
        int(saved.width),
    )
    return Mode(manifold, tensors["origin"], tensors["rotation"], tensors.get("knots"))


def _along_modes(rows: list[Columns], **coords: Any) -> xr.Dataset:
    columns = {
        name: (("mode", *dims), np.stack([row[name][1] for row in rows]))
        for name, (dims, _) in rows[0].items()
    }
    return xr.Dataset(columns, {"mode": np.arange(1, len(rows) + 1), **coords})


def _summary(outcome: Outcome, eof_shares: np.ndarray, share_at_bound: float) -> Columns:
    task, choice = outcome.task, outcome.search.choice
    dimensions, linear = task.architecture.bottleneck, outcome.manifold.weights is None
    setting = choice.setting
    if linear or setting is None:
        setting = _linear_setting(task, dimensions, 0.0)
    error = task.error(outcome.manifold)
    fev = task.fev(error)
    values = {
        "dimensions": dimensions,
        "linear": linear,
        "width": setting.width,
        "penalty": setting.penalty,
        "reason": outcome.reason.value,
        "fev": fev,
        "fev_eof_space": fev / eof_shares.sum(),
        "pca_fev": eof_shares[task.mode - 1 : task.mode - 1 + dimensions].sum(),
        "gain": (task.linear_error - error) * task.share,
        "robust": setting.robust,
        "n_candidates": setting.n_candidates,
        "agreement": setting.agreement,
        "largest_nmsd": setting.largest_nmsd,
        "share_at_bound": share_at_bound,
    }
    return {name: ((), value) for name, value in values.items()}


def _linear_setting(task: Task, width: int, penalty: float) -> Setting:
    fev = task.fev(task.linear_error)
    return Setting(width, penalty, fev=fev, largest_nmsd=0.0, agreement=1.0, robust=True)


def _widths(outcome: Outcome, widths: list[int]) -> Columns:
    task, penalties = outcome.task, outcome.grid.penalties
    trained = {
        (setting.width, setting.penalty): setting for setting in outcome.search.choice.settings
    }
    settings = [
        trained.get(pair, Setting(*pair))
        if pair[0] > task.architecture.bottleneck
        else _linear_setting(task, *pair)
        for pair in product(widths, penalties)
    ]
    shape = (len(widths), len(penalties))
    return {
        name: (("width", "penalty"), np.reshape([getattr(each, name) for each in settings], shape))
        for name in _BY_SETTING
    }


def _networks(outcome: Outcome, eof_share: float) -> Columns:
    task, grid, found = outcome.task, outcome.grid, outcome.search
    axes = np.meshgrid(
        grid.widths, grid.penalties, grid.seeds, range(grid.n_networks), indexing="ij"
    )
    width, penalty, seed, _ = (axis.ravel() for axis in axes)
    trained = np.flatnonzero(width > task.architecture.bottleneck)

    def column(owner: object, name: str, if_linear: float) -> np.ndarray:
        values = np.full(len(width), if_linear)
        if len(trained):
            values[trained] = getattr(owner, name).cpu().numpy()
        return values

    # The linear model is exact, so nothing is held out from it.
    train_error = column(found.networks, "train_error", task.linear_error)
    validation_error = column(found.networks, "validation_error", np.nan)
    error = column(found.networks, "whole_error", task.linear_error)
    inconsistency = column(found, "inconsistency", np.nan)
    candidate = is_candidate(train_error, validation_error)
    verdict = np.full(len(width), "linear", dtype="U10")
    verdict[trained] = np.where(candidate[trained], "candidate", "overfitted")
    if found.choice.setting and outcome.manifold.weights is not None:
        verdict[trained[found.choice.setting.network]] = "selected"
    fev = task.fev(error)
    values = {
        "width": width,
        "penalty": penalty,
        "seed": seed,
        "train_error": train_error,
        "validation_error": validation_error,
        "iterations": column(found.networks, "iterations", 0),
        "fev": fev,
        "fev_eof_space": fev / eof_share,
        "candidate": candidate,
        "verdict": verdict,
        "nmsd": column(found, "nmsd", 0.0),
    }
    if np.isfinite(inconsistency).any():
        values |= {"inconsistency": inconsistency, "H": error * inconsistency}
    return {name: (("member",), value) for name, value in values.items()}


def _significance(outcome: Outcome, samples: Samples, n_surrogates: int) -> Columns:
    found, test = outcome.significance, outcome.significance.whole
    # Modes draw different numbers of surrogates, so rows are padded. The data comes first.
    gains, statistics = np.full((2, 1 + n_surrogates), np.nan)
    if test:
        share = float(outcome.task.series.square().sum(1).mean()) * outcome.task.share
        gains[: len(test.gains)] = share * test.gains[:, list(Shape).index(test.shape)]
        statistics[: len(test.gains)] = test.statistics
    values = {
        "p_value": found.p_value,
        "verdict": verdict(found.p_value, linear=outcome.manifold.weights is None),
        "failed_test": str(found.failure or ""),
        "p_whole_record": found.p_whole,
        "p_without_influential": found.p_without_block,
        "p_detrended": found.p_detrended,
        "influential": describe_rows(samples, found.influential),
        "shape": str(test.shape if test else ""),
        "gain": gains[0],
        "statistic": statistics[0],
    }
    return {
        **{name: ((), value) for name, value in values.items()},
        "surrogate_gains": (("surrogate",), gains[1:]),
        "surrogate_statistics": (("surrogate",), statistics[1:]),
    }


def verdict(p_value: float, *, linear: bool) -> str:
    """The test's outcome in a few words, which never call a straight line significantly curved."""
    if np.isnan(p_value):
        return "untested"
    if p_value > SIGNIFICANCE_LEVEL:
        return "not significant"
    return "not Gaussian, but no curve found" if linear else "significant"
