"""The paragraphs and tables of an NLPCA report. The verdict itself is the model's `findings`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from nlpca.core.autoencoder.selection import LEAST_CANDIDATES, NEGLIGIBLE_GAIN, NMSD_LIMIT, Reason
from nlpca.core.autoencoder.significance import SIGNIFICANCE_LEVEL
from nlpca.models.nlpca.findings import bound_warning, mode_name, p_text, verdicts
from nlpca.models.nlpca.model import NLPCA
from nlpca.report import cautions as common
from nlpca.report.document import Part, Table
from nlpca.runs.folders import MAIN_MODEL
from nlpca.runs.index import index_title
from nlpca.runs.run import Metrics, Run
from nlpca.runs.wording import as_text, fit_title, listing
from nlpca.validation.uncertainty import HELD_OUT_CAUTION

QUESTION = (
    "Is the main variability of this field a curve? Principal component analysis (PCA) fits a "
    "straight line through the data: one pattern that only changes its strength and sign. "
    "Nonlinear PCA (NLPCA) uses many neural networks to bend that line, so that the pattern can "
    "change its shape too. Each line or curve is a mode, and a sample's place on it is its score."
)
CYCLE_QUESTION = (
    "Does this field go round a cycle? Principal component analysis (PCA) fits a straight line "
    "through the data. Nonlinear PCA (NLPCA) uses many neural networks to fit a closed loop, its "
    "mode. A sample's angle round the loop is its score, or its phase."
)
NETWORK_TERMS = (
    "Each curve comes from a neural network. The width L is the number of units in its hidden "
    "layers: more allow more bends, and a larger penalty keeps the curve smoother. A candidate is "
    "a network that does no worse on held-out samples than on its training samples. Two curves "
    f"agree if they are within {NMSD_LIMIT:.0%} in normalised mean squared distance (NMSD), which "
    "is their mean squared distance over their mean variance."
)
TEST_OF_TURNING = (
    "Noise goes round a loop too, but in both directions alike. So the PCs, before any lags, were "
    "tested for a preferred direction of turning, in octave bands and by the scatter between "
    "blocks of time. The period is the peak of their quadrature spectrum (with many gaps, that of "
    "a fitted damped sine), and its interval comes from refits without some of those blocks."
)
_RULES = {
    "consensus": (
        "The curve is a weighted mean of the networks that agree. A setting's weight is how often "
        "it is the simplest near the best in held-out likelihood, when the likelihoods are "
        "perturbed by three standard errors."
    ),
    "monahan": (
        "As in Monahan (2001), the curve is the best candidate at the largest width at which all "
        "candidates agree, or at the width given."
    ),
    "hsieh": (
        "After Hsieh (2007), the curve is the candidate with the least product of its error and "
        "the inconsistency between the scores of neighbouring samples."
    ),
}
_BEND = "measured by fitting arches and other simple shapes among the PCs, without a network"
_MEAN_BEND = (
    "for a bend of the mean itself, which noise that is not Gaussian would lack (by a jackknife "
    "over runs of time)"
)
_BEST_SUPPORTED = (
    "The networks agreed at no setting, so the curve is the mean of the largest group that did."
)
_SAME_SHARE = 5e-4


def summary_rows(model: NLPCA) -> dict[Any, Any]:
    """Each row of the model's summary, by the number of its mode."""
    return model.summary().to_dataframe().to_dict("index")


def answer(run: Run) -> Iterator[str]:
    """The model's verdicts. What the refits found comes first if most of them found no curve."""
    first, *others = verdicts(run.model.summary(), run.model.significance())
    if (held_out := run.metrics.get("held_out")) is not None:
        by_fold = (
            run.analyses["held_out"]["nlpca_by_fold"] - run.analyses["held_out"]["pca_by_fold"]
        )
        n_folds, n_curved = by_fold.size, int((abs(by_fold) >= NEGLIGIBLE_GAIN).sum())
        refits = (
            f"{n_curved or 'None'} of {n_folds} refits that each leave out one part of the record "
            "found a curve"
        )
        if not _is_curved(run):
            first += f" {refits}."
        elif n_curved < n_folds / 2:
            first = f"The curve is fragile. {refits}. On the whole record: {first}"
        else:
            gain = 100 * (held_out["nlpca"] - held_out["pca"])
            first += f" {refits}, and on the parts left out they gain {gain:z.1f} points over PCA."
    if run.is_circular:
        turns = summary_rows(run.model)[1]["p_value"] <= SIGNIFICANCE_LEVEL
        first = f"The field {'goes' if turns else 'is not shown to go'} round a cycle. {first}"
    yield from (first, *others)


def cautions(run: Run) -> Iterator[str]:
    rows, model = summary_rows(run.model), run.model
    for number, row in rows.items():
        if common.is_borderline(row["p_value"]):
            yield (
                f"{mode_name(number, row)} is borderline: p = {row['p_value']:.2g} is close to the "
                f"limit of {SIGNIFICANCE_LEVEL}, so another period or region could reverse the "
                "verdict."
            )
        follows_a_curve = number > 1 and not rows[number - 1]["linear"]
        if follows_a_curve and not row["linear"] and not model.circular:
            yield (
                f"The test of mode {number} is weaker evidence than mode 1's, because what a curve "
                "leaves behind is not Gaussian even if the noise is."
            )
    yield from bound_warning(rows[1])
    is_chance = rows[1]["reason"] in (Reason.NOISE, Reason.UNEVEN_NOISE)
    if is_chance and common.years_of(model.samples_) < common.FEW_YEARS:
        yield f"In a record of under {common.FEW_YEARS} years, a weak curve can go unnoticed."
    held_out = run.metrics.get("held_out")
    if held_out and _is_curved(run) and held_out["nlpca"] < held_out["pca"] - _SAME_SHARE:
        yield (
            f"On samples left out of the fit, NLPCA explains less than PCA does "
            f"({held_out['nlpca']:.1%} against {held_out['pca']:.1%}), so it may be overfitted."
        )
    if model.circular and "share_2" in (eof := run.metrics["eof"]):
        yield (
            f"A loop spans a plane, and PCA's first two modes explain "
            f"{eof['share_1'] + eof['share_2']:.1%} together."
        )
    if not model.circular:
        yield from common.of_modes(model.eof, "PCA's mode")


def noise_test(run: Run) -> Iterator[str]:
    """How the test works, and its p values. They are of the main model."""
    test = run.model.significance()
    bend = _worded(run, "bend", _BEND)
    yield (
        "A curve can be bent through pure noise too. So the data is set against surrogates: "
        "series of linear Gaussian noise with the data's covariance and spectrum. The bend of each "
        f"is {bend}, and is not the share of variance that the fitted curve adds. p is about the "
        f"share of the surrogates that bend at least as much as the data; {SIGNIFICANCE_LEVEL} or "
        "less is significant."
    )
    for number, row in summary_rows(run.model).items():
        own = test.sel(mode=number)
        tests = {
            "p_whole_record": "for the whole record",
            "p_without_influential": f"without {row['influential']}, which the bend rests on most",
            "p_detrended": "without a quadratic trend",
            "p_mean_bend": _MEAN_BEND,
        }
        found = [
            f"{p_text(p)} {how}" for key, how in tests.items() if np.isfinite(p := own[key].item())
        ]
        if len(found) > 1:
            count = int(own["surrogate_statistics"].count())
            sentence = f"{mode_name(number, row)} has {'; '.join(found)}. The largest counts."
            if np.isclose(row["p_value"], 1 / (1 + count)):
                sentence += f" With {count:,} surrogates, p cannot be lower."
            yield sentence


def gains(run: Run) -> Iterator[Part]:
    """The gain over PCA in the fit and on held-out samples, and why the two differ."""
    rows, held_out = summary_rows(run.model), run.metrics.get("held_out")
    together = f", with its {len(rows)} modes together" if len(rows) > 1 else ""
    if not _is_curved(run):
        if held_out:
            ours, linear = (f"{held_out[name]:.1%}" for name in ("nlpca", "pca"))
            yield (
                f"Nothing, since the fit is PCA's. Refitted without each part of the record in "
                f"turn, it explains {ours} of the variance in the part left out{together}."
            )
            if ours != linear:
                yield f"PCA explains {linear} there, since some refits found a curve."
        return
    fev, pca = (sum(row[name] for row in rows.values()) for name in ("fev", "pca_fev"))
    table = [_gain_row("the samples that were fitted", fev, pca)]
    if held_out:
        table.append(_gain_row("samples left out of the fit", held_out["nlpca"], held_out["pca"]))
    yield Table(
        f"The share of the variance that each explains{together}. The gain is the difference, in "
        "percentage points, taken before rounding.",
        table,
    )
    if (interval := run.metrics.get("bootstrap")) and not rows[1]["linear"]:
        yield (
            f"{mode_name(1, rows[1])} gains {100 * rows[1]['gain']:.1f} points in the fit. "
            "Refitted to blocks of time drawn at random (a bootstrap), it gains between "
            f"{100 * interval['low']:z.1f} and {100 * interval['high']:z.1f} points "
            f"{interval['level']:.0%} of the time."
        )
        if len(rows) > 1:
            yield "The table's gain differs, since PCA's later modes make up for part of a bend."
    if held_out:
        folds = run.analyses["held_out"]
        yield (
            f"For the second row, everything was refitted without each of {folds.sizes['fold']} "
            "parts of the record in turn. Its gain is usually the smaller, since a fit cannot "
            "adapt to samples that it has not seen, and a refit without a curve gains nothing. "
            f"{HELD_OUT_CAUTION}"
        )


def agreement(run: Run) -> Iterator[str]:
    """Which networks each curved mode of the main model rests on."""
    enough = "all" if run.model.selection == "monahan" else "two thirds"
    yield (
        f"{NETWORK_TERMS} A setting is robust if it has {LEAST_CANDIDATES} candidates or more, and "
        f"{enough} of them agree."
    )
    for number, row in summary_rows(run.model).items():
        if not row["linear"]:
            how = "comes from the setting"
            if run.model.selection == "consensus" and row["reason"] != Reason.NO_AGREEMENT:
                how = _worded(run, "setting", "is a weighted mean of settings, led by")
            setting = f"L = {row['width']} with a penalty of {row['penalty']:g}"
            yield f"{mode_name(number, row)} {how} {setting}."


def methods(run: Run) -> Iterator[str]:
    model, rows = run.model, summary_rows(run.model)
    kind = "closed curve" if model.circular else "curve"
    if not model.modal and model.n_modes > 1:
        kind = f"{model.n_modes}-dimensional surface"
    n_pcs = model.eof.explained_variance_ratio().size
    yield (
        f"We fitted a {kind} to the {n_pcs} leading principal "
        f"components ({run.metrics['eof']['share_all']:.1%} of the variance) by nonlinear "
        "principal component analysis with bottleneck neural networks (Kramer 1991; Monahan 2001)."
    )
    if model.network is not None:
        yield "The networks had an architecture of our own."
    if len(rows) > 1:
        yield "Each further mode was fitted to the residual of those before."
    networks = model.candidates().sel(mode=1).to_dataframe().query("verdict != 'linear'")
    if len(networks):
        widths, penalties = (np.unique(networks[name]) for name in ("width", "penalty"))
        penalty = f" and a weight penalty of {_one_of(penalties)}" if penalties.any() else ""
        unseen = "blocks of time" if model.validation == "blocks" else "random samples"
        yield (
            f"{'For mode 1 we' if len(rows) > 1 else 'We'} trained {len(networks):,} networks, "
            f"with hidden layers of {_one_of(widths)} units{penalty}, and stopped each early on "
            f"held-out {unseen}."
        )
        rule = _RULES[model.selection]
        if rows[1]["reason"] == Reason.NO_AGREEMENT and not rows[1]["linear"]:
            rule = _BEST_SUPPORTED if model.selection == "consensus" else rule
        yield _worded(run, model.selection, rule)
    test = model.significance().sel(mode=1)
    if model.circular:
        yield TEST_OF_TURNING
    elif count := int(test["surrogate_statistics"].count()):
        yield (
            f"Curvature was tested against {count:,} phase-randomised surrogates with the data's "
            "covariance and spectra (after Prichard and Theiler 1994)."
        )
        again = {
            "p_without_influential": "without the most influential block of time",
            "p_detrended": "without a quadratic trend",
        }
        if done := [how for key, how in again.items() if np.isfinite(test[key].item())]:
            yield f"The test was repeated {listing(done)}, and we report the largest p."
        if np.isfinite(test["p_mean_bend"].item()):
            yield (
                "The bend of the mean also had to pass a block jackknife test, which allows for "
                "noise that is not Gaussian."
            )
        if model.selection != "monahan":
            yield f"A mode with p > {SIGNIFICANCE_LEVEL} was taken to be linear."
    if "bootstrap" in run.analyses and not rows[1]["linear"]:
        count = run.analyses["bootstrap"].sizes["resample"]
        yield f"The uncertainty of the {kind} comes from {count:,} block bootstrap resamples."
    if (held_out := run.analyses.get("held_out")) is not None:
        yield (
            f"Explained variance was cross-validated on {held_out.sizes['fold']} consecutive parts "
            "of the record."
        )


def modes_table(run: Run) -> Table:
    rows = [
        {
            "fit": fit_title(name),
            "mode": number if row["dimensions"] == 1 else f"{row['dimensions']}-D",
            "variance": row["fev"],
            "straight": row["fev"] - row["gain"],
            "width L": "linear" if row["linear"] else row["width"],
            "candidates": "-" if row["linear"] else row["n_candidates"],
            "NMSD": row["largest_nmsd"] if row["n_candidates"] > 1 else np.nan,
            "robust": "-" if row["linear"] else row["robust"],
            "p": as_text(row["p_value"], ".2g"),
            "verdict": row["verdict"],
        }
        for name, model in run.models.items()
        for number, row in summary_rows(model).items()
    ]
    caption = (
        "The share of the variance that each mode explains (fev in metrics.json), and that of a "
        "straight line or plane in its place. NMSD is the largest among the candidates that must "
        "agree for the fit to be robust."
    )
    return Table(caption, rows, ".1%")


def correlations_table(run: Run) -> Table:
    correlations = pd.DataFrame(run.metrics["correlations"])
    numbers = range(1, len(correlations) + 1)
    table = correlations.set_axis(numbers, axis=1).set_axis(numbers)
    table.insert(0, "series", [_series_name(run, key) for key in correlations.index])
    caption = (
        "Correlations among the series. Monahan (2001) and metrics.json call a curve's scores "
        "alpha, a surface's raw coordinates beta, and its uncorrelated scores gamma."
    )
    return Table(caption, table.reset_index(names=""))


def _series_name(run: Run, key: str) -> str:
    """The words for a key of the metrics' correlations, such as "nonmodal_gamma_1"."""
    if key == "index":
        return index_title(run)
    *fit, letter, number = key.split("_")
    what = {"alpha": "mode", "beta": "raw coordinate", "gamma": "score"}[letter]
    return f"{fit_title('_'.join(fit) or MAIN_MODEL)}, {what} {number}"


def _gain_row(measured_on: str, nlpca: float, pca: float) -> Metrics:
    shares = {"NLPCA": f"{nlpca:.1%}", "PCA": f"{pca:.1%}"}
    return {"measured on": measured_on, **shares, "gain": f"{100 * (nlpca - pca):z.1f}"}


def _one_of(values: np.ndarray) -> str:
    return listing((f"{value:g}" for value in values), "or")


def _is_curved(run: Run) -> bool:
    return not run.model.summary()["linear"].all()


def _worded(run: Run, step: str, today: str) -> str:
    """The words for a step of the method, which an earlier release may have done otherwise."""
    return run.metrics.get("wording", {}).get(step, today)
