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
from nlpca.core.autoencoder.selection import Reason, Rule, Setting, is_candidate
from nlpca.core.autoencoder.significance import SIGNIFICANCE_LEVEL, in_words, influence
from nlpca.groups import Groups
from nlpca.models.nlpca.findings import describe_rows
from nlpca.preprocess.samples import Samples
from nlpca.training.estimator import NLPCAEstimator, Outcome
from nlpca.training.task import Task

Columns = dict[str, Any]

_BY_SETTING = (
    "n_candidates",
    "fev",
    "largest_nmsd",
    "agreement",
    "robust",
    "log_likelihood",
    "weight",
)
_P_OF_TEST = {
    Reason.NOISE: "p_whole_record",
    Reason.ONE_EPISODE: "p_without_influential",
    Reason.TREND: "p_detrended",
    Reason.UNEVEN_NOISE: "p_mean_bend",
}
_ALSO_IN_SUMMARY = ["p_value", "verdict", "failed_test", "influential", "shape", "least_bend"]


def tabulate(fitted: NLPCAEstimator, samples: Samples, share_at_bound: float) -> Groups:
    """The tables that `NLPCA` hands out, by name."""
    outcomes, shares = fitted.outcomes_, fitted.variance_shares()
    eof_shares = fitted.pcs_.square().mean(0).numpy() / outcomes[0].task.total_variance
    widths = sorted({width for outcome in outcomes for width in outcome.grid.widths})
    n_surrogates = max(
        x.significance.whole.n_surrogates if x.significance.whole else 0 for x in outcomes
    )
    tests = [_significance(outcome, samples, n_surrogates) for outcome in outcomes]
    summaries = [
        _summary(outcome, fitted.selection, eof_shares, share_at_bound)
        | {name: test[name] for name in _ALSO_IN_SUMMARY}
        for outcome, test in zip(outcomes, tests, strict=True)
    ]
    networks = [_networks(outcome, eof_shares.sum()) for outcome in outcomes]
    settings, grid = [_widths(outcome, widths) for outcome in outcomes], outcomes[0].grid
    return {
        "shares": _along_modes([{"share": share} for share in shares]),
        "summary": _along_modes(summaries),
        "candidates": _along_modes(networks, "member", member=np.arange(grid.size)),
        "widths": _along_modes(settings, "width", "penalty", width=widths, penalty=grid.penalties),
        "significance": _along_modes(tests, "surrogate").assign(_influence(outcomes, samples)),
    }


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


def _along_modes(rows: list[Columns], *dims: str, **coords: Any) -> xr.Dataset:
    """A table with a row for each mode. A value is a number, or an array along `dims`."""
    columns = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    variables = {name: (("mode", *dims)[: x.ndim], x) for name, x in columns.items()}
    return xr.Dataset(variables, {"mode": np.arange(1, len(rows) + 1), **coords})


def _summary(
    outcome: Outcome, rule: Rule, eof_shares: np.ndarray, share_at_bound: float
) -> Columns:
    task, choice = outcome.task, outcome.search.choice
    dimensions, linear = task.architecture.bottleneck, outcome.manifold.weights is None
    setting = outcome.support or _linear_setting(task, dimensions, 0.0)
    n_settings = len(choice.settings) if rule == "consensus" else 1
    error = task.error(outcome.manifold)
    fev = task.fev(error)
    return {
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
        "n_settings": 0 if linear else n_settings,
        "n_candidates": setting.n_candidates,
        "agreement": setting.agreement,
        "largest_nmsd": setting.largest_nmsd,
        "share_at_bound": share_at_bound,
    }


def _linear_setting(task: Task, width: int, penalty: float) -> Setting:
    return Setting(width, penalty, fev=task.fev(task.linear_error))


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
    return {name: np.reshape([getattr(x, name) for x in settings], shape) for name in _BY_SETTING}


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
    return values


def _significance(outcome: Outcome, samples: Samples, n_surrogates: int) -> Columns:
    found, test = outcome.significance, outcome.significance.whole
    # Modes draw different numbers of surrogates, so rows are padded. The data comes first.
    gains, statistics = np.full((2, 1 + n_surrogates), np.nan)
    share = float(outcome.task.series.square().sum(1).mean()) * outcome.task.share
    if test and found.shape:
        gains[: len(test.gains)] = share * test.gains[:, list(Shape).index(found.shape)]
        statistics[: len(test.gains)] = test.statistics
    return {
        "p_value": found.p_value,
        "verdict": verdict(found.p_value, linear=outcome.manifold.weights is None),
        "failed_test": str(found.failure or ""),
        **{name: found.p_values.get(reason, np.nan) for reason, name in _P_OF_TEST.items()},
        "influential": describe_rows(samples, found.influential),
        "shape": str(found.shape or ""),
        "least_bend": share * found.mean.least_arch(SIGNIFICANCE_LEVEL) if found.mean else np.nan,
        "gain": gains[0],
        "statistic": statistics[0],
        "surrogate_gains": gains[1:],
        "surrogate_statistics": statistics[1:],
    }


def _influence(outcomes: list[Outcome], samples: Samples) -> dict[str, xr.DataArray]:
    """Each calendar year's part in each tested curve. Empty without dates, or without a curve."""
    shapes = [x.significance.shape if x.support else None for x in outcomes]
    if samples.step is None or not any(shapes):
        return {}
    by_time = samples.time.dt.year if samples.is_dated else samples.time
    times = np.unravel_index(samples.positions, samples.frame.shape)[0]
    years, year_of_row = np.unique(by_time.values[times], return_inverse=True)
    lost = np.full((len(outcomes), len(years)), np.nan)
    for row, outcome, shape in zip(lost, outcomes, shapes, strict=True):
        if shape and len(years) > 1:
            task = outcome.task
            row[:] = influence(task.series, year_of_row, task.architecture.bottleneck, shape)
    return {"influence": xr.DataArray(lost, {"year": years}, ("mode", "year"))}


def verdict(p_value: float, *, linear: bool) -> str:
    """The tests' outcome in a few words, which never call a straight line significantly curved."""
    if np.isnan(p_value):
        return "untested"
    if linear and p_value <= SIGNIFICANCE_LEVEL:
        return "not Gaussian, but no curve found"
    return in_words(p_value)
