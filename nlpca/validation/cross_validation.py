"""Cross-validation of an embedding with a classifier, beside its baselines."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import phases_of
from nlpca.errors import InputError
from nlpca.models.eof import EOF
from nlpca.models.reducer import Reducer
from nlpca.preprocess.preprocessor import Data, FieldData
from nlpca.times.blocks import N_BLOCKS, Folds
from nlpca.validation.baselines import baseline_index, simple_rules
from nlpca.validation.classification import Classification
from nlpca.validation.dated_samples import DatedSamples
from nlpca.validation.folds import CONFIDENCE, interval_half_width, masked_mean
from nlpca.validation.labels import ClassEncoding
from nlpca.validation.protocols import nested_search, search_on_test_error
from nlpca.validation.search import ABSENT, embed, neighbour_counts

_log = logging.getLogger(__name__)

_BY_FOLD = ("fold", "target")


def cross_validate(
    anom: FieldData,
    phase: Data,
    *,
    target: int | Sequence[int] | None = None,
    embedding: Reducer,
    classifier: Any,
    protocol: str = "blocked",
    lead: int = 0,
    dimensions: int | Sequence[int] | None = None,
    drop_neutral: bool = False,
    index: Data | None = None,
    n_folds: int | None = None,
    n_repeats: int = 20,
    seed: int = 0,
    dim: str = "time",
) -> xr.Dataset:
    """Cross-validate the prediction of a phase from an embedding, beside PCA and simple rules.

    Parameters
    ----------
    anom : xarray.DataArray, or an array or tensor of shape (sample, feature)
        What the embedding takes. Anomalies that you computed beforehand used the test years too;
        give raw data, and the embedding a `prepare`, to refit the climatology in each fold.
    phase : xarray.DataArray or array
        Whole numbers or booleans, matched by date, by `year`, or else by position. A map that
        averages several labels' times gets their commonest. Maps whose phase is NaN are embedded,
        but neither train nor test.
    target : int or sequence of int, optional
        The phase to tell from the rest. A sequence adds a `target` dimension, and None tells all
        classes apart.
    embedding : EOF, NLPCA or Isomap
        Its scores are divided by mode 1's standard deviation. A sequence of `n_neighbors` is
        searched.
    classifier : SSVM or any scikit-learn classifier
        SSVM is by far the fastest, as its folds are solved at once. A sequence of `nu` is searched.
    protocol : {"blocked", "paper"}
        "blocked" tests on runs of months, kept a year and `lead` from all that is fitted or
        searched. "paper" is Tseng's (2022): random folds on one embedding of all months, with
        searches settled by the test error.
    lead : int
        Predict the phase this many months later: years along a `year` axis, and the field's time
        steps if both it and the labels are finer than months. The count starts at the last month
        or step that went into a map, which for a running or seasonal mean follows its date.
    dimensions : int or sequence of int, optional
        How many leading modes the classifier sees, by default all. A sequence is searched.
    drop_neutral : bool
        Leave out the months of phase 0.
    index : xarray.DataArray or array, optional
        The series for the threshold and persistence baselines, by default the field's Niño-3.4.
        With a `lead` it is the latest value that has seen no more than the map, by its period and
        its attribute `look_ahead`.
    n_folds : int, optional
        By default 7 blocks, or 5 random folds.
    n_repeats, seed : int
        How often, and with what seed, the random folds are drawn.
    dim : str
        The axis that runs over samples.

    Returns
    -------
    xarray.Dataset
        `train_error` and `test_error` along `fold`; the same for each baseline, as
        `pca_test_error` and so on; and along `baseline` the mean `difference` in test error, with
        its 95% interval from `difference_low` to `difference_high`. docs/classification.md lists
        the searches' results too.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=30)
    >>> result = nlpca.cross_validate(
    ...     sst,
    ...     nlpca.enso_phase(nlpca.oni(sst)),
    ...     embedding=nlpca.EOF(n_modes=4, prepare=nlpca.Preparation()),
    ...     classifier=nlpca.SSVM(),
    ... )
    >>> bool(result.difference_high.sel(baseline="majority") < 0)
    True
    """
    task = Classification(
        embedding=embedding,
        classifier=classifier,
        target=target,
        lead=lead,
        dimensions=dimensions,
        drop_neutral=drop_neutral,
        protocol=protocol,
        n_folds=n_folds,
        n_repeats=n_repeats,
        seed=seed,
    )
    return validate_targets(task, anom, phase, [target], index, dim)[0]


def validate_targets(
    task: Classification,
    anom: FieldData,
    phase: Data,
    targets: Sequence[int | Sequence[int] | None],
    index: Data | None,
    dim: str = "time",
) -> list[xr.Dataset]:
    """`cross_validate` with each of `targets` in turn, from one embedding of each fold."""
    embedding, lead, protocol = task.embedding, task.lead, task.protocol
    dated, rows = DatedSamples.fit(embedding, anom, dim)
    dated = dated.counted_for(phase)
    phases = task.phases_of(dated, phase)
    encodings = [ClassEncoding.of(phases, target) for target in targets]
    searches = [task.grid_search(phases, encoding) for encoding in encodings]
    folds = task.folds(dated, phases)
    _require_two_classes(np.vstack([search.labels for search in searches]), folds)
    index_values = baseline_index(task, dated, folds, index)

    attrs = {
        **dated.model.preprocessor_.provenance,
        **phases_of(phase),
        "protocol": protocol,
        "embedding": type(embedding).__name__,
        "lead": int(lead),
        "drop_neutral": int(task.drop_neutral),
        "confidence": CONFIDENCE,
    }
    models = embedding, EOF(n_modes=max(task.searched_dimensions()), device=embedding.device)
    if protocol == "paper":
        embeddings = [embed(model, rows, dated.model.timing_) for model in models]
        outcomes = [[search_on_test_error(x, each, folds) for each in embeddings] for x in searches]
    else:
        del rows  # each fold makes its own, and needs the memory
        outcomes, folds = nested_search(searches, models, dated, folds, dated.gap(lead))

    present, results = dated.labels_of(phase) if lead else None, []
    for encoding, search, (ours, pca) in zip(encodings, searches, outcomes, strict=True):
        labels, wrong = search.labels, ours["wrong"].values
        rules = simple_rules(index_values, present, encoding, labels, folds.train)
        baselines = {"pca": (pca["wrong"].values, ~np.isnan(phases))}
        baselines |= {name: (guess != labels, known) for name, (guess, known) in rules.items()}
        result = _compared(wrong, baselines, folds, dated.steps, protocol)
        result.update(_search_results(ours, neighbour_counts(embedding), ""))
        result.update(_search_results(pca, [ABSENT], "pca_"))
        result["test_error_by_month"] = dated.samples.label(
            _held_out(wrong, folds).T, target=np.arange(len(labels))
        ).drop_vars("target")
        results.append(encoding.label(result.assign_attrs(attrs).transpose("target", ...)))
    return results


def _require_two_classes(labels: np.ndarray, folds: Folds) -> None:
    for number, mask in enumerate(folds.train, 1):
        if not np.ptp(labels[:, mask], axis=1).all():
            raise InputError(
                f"The training part of fold {number} holds one class only, as the events are "
                "too few to spread over the folds. Use a longer record."
            )


def _compared(
    wrong: np.ndarray,
    baselines: dict[str, tuple[np.ndarray, np.ndarray]],
    folds: Folds,
    steps: np.ndarray,
    protocol: str,
) -> xr.Dataset:
    """Error rates and paired differences, from (fold, target, row) mistakes.

    A baseline comes with the rows that it can be scored on, and is compared on those alone.
    """
    used = folds.test.any(0)
    result = xr.Dataset(coords={"fold": np.arange(1, len(wrong) + 1), "baseline": list(baselines)})
    scored = {"": (wrong, used)} | {f"{name}_": pair for name, pair in baselines.items()}
    for part, mask in (("train", folds.train), ("test", folds.test)):
        result[f"n_{part}"] = "fold", mask.sum(1)
        for prefix, (mistaken, known) in scored.items():
            rates = masked_mean(mistaken, (mask & known)[:, None])
            result[f"{prefix}{part}_error"] = _BY_FOLD, rates

    # Under "blocked" the interval's blocks are the folds themselves.
    n_blocks = len(wrong) if protocol == "blocked" else N_BLOCKS
    means, halves = [], []
    for mistaken, known in baselines.values():
        excess = wrong.astype(np.int8) - mistaken
        rates = masked_mean(excess, (folds.test & known)[:, None])
        means.append(xr.DataArray(rates, dims=_BY_FOLD).mean("fold").values)
        paired = _held_out(excess, folds)[:, used & known]
        halves.append(interval_half_width(paired, steps[used & known], n_blocks))
    for suffix, side in (("", 0), ("_low", -1), ("_high", 1)):
        values = np.add(means, side * np.array(halves)) if side else np.array(means)
        result[f"difference{suffix}"] = ("baseline", "target"), values
    return result


def _held_out(values: np.ndarray, folds: Folds) -> np.ndarray:
    """(target, row) means of (fold, target, row) values over the folds that test each row."""
    return masked_mean(np.moveaxis(values, 0, -1), folds.test.T)


def _search_results(outcome: xr.Dataset, counts: list[int], prefix: str) -> xr.Dataset:
    """Each fold's choices, and the error curves as means over the folds."""
    outcome = outcome.drop_vars("wrong").reindex(n_neighbors=counts)
    curves = [name for name in outcome if "_by_" in str(name)]
    outcome.update(outcome[curves].mean("fold", skipna=False))
    if left_out := outcome["test_error_by_k"].isnull().any("target").sum().item():
        _log.info("%d value(s) of k were left out wherever the graph was disconnected.", left_out)
    for name in ("n_neighbors", "nu"):
        if outcome[name].values.tolist() == [ABSENT]:
            outcome = outcome.drop_dims(name).drop_vars(f"chosen_{name}")
    return outcome.rename({name: f"{prefix}{name}" for name in outcome})
