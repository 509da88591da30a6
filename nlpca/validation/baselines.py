"""The simple rules that an embedding with a classifier has to beat."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from nlpca.enso.boxes import NINO_BOXES
from nlpca.enso.coverage import IndexUnavailableError, dated_map, require_box
from nlpca.enso.events import known_phase
from nlpca.enso.indices import nino_index
from nlpca.grids.regions import select_region
from nlpca.notices import gaps_unreported
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.preprocessor import Data
from nlpca.preprocess.several import by_name, first_field
from nlpca.times.blocks import Folds
from nlpca.times.calendar import month_starts
from nlpca.validation.classification import Classification
from nlpca.validation.dated_samples import DatedSamples
from nlpca.validation.labels import ClassEncoding

_log = logging.getLogger(__name__)


def baseline_index(
    task: Classification, dated: DatedSamples, folds: Folds, index: Data | None
) -> np.ndarray | None:
    """The given index, or else the field's own Niño-3.4 if it has one, as (1 or fold, row)."""
    if index is not None:
        return dated.index_of(index, known=task.lead > 0)[None]
    raw, name = first_field(dated.fields), next(iter(by_name(dated.fields)))
    prepare = task.embedding.prepare
    prepare = prepare[name] if isinstance(prepare, Mapping) else prepare
    try:
        if raw.size > first_field(dated.for_folds).size:  # so no other cells matter to the box's
            require_box(dated_map(raw, "Niño-3.4", "temperature"), "Niño-3.4", *NINO_BOXES["3.4"])
            raw = select_region(raw, lat=(-15, 15), lon=(180, 250))
        with gaps_unreported():
            fields = _prepared_by_fold(task, dated, folds, raw, prepare) if prepare else [raw]
            return np.array([dated.index_of(nino_index(field)) for field in fields])
    except IndexUnavailableError as error:
        _log.info("No Niño-3.4 or persistence baseline, unless `index` is given. %s", error)
        return None


def _prepared_by_fold(
    task: Classification, dated: DatedSamples, folds: Folds, raw: xr.DataArray, prepare: Preparation
) -> Iterator[xr.DataArray]:
    """`raw` by each fold's preparation, but in its own units, like the threshold of persistence."""
    times, plain = [raw[dated.dim]], replace(prepare, standardize=False)
    if task.protocol == "blocked":
        gap = dated.gap(task.lead)
        times = [first_field(dated.split(test, gap)[0])[dated.dim] for test in folds.test]
    for time in times:
        plain.fit(raw.sel({dated.dim: time.values}), dim=dated.dim)
        yield plain.transform(raw, check_range=task.embedding.check_range)


def simple_rules(
    index: np.ndarray | None,
    present_phases: np.ndarray | None,
    encoding: ClassEncoding,
    labels: np.ndarray,
    train: np.ndarray,
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By name, class numbers that broadcast to (fold, target, row), and the rows that have one.

    `present_phases` are those of the samples' own months, given only if the labels lie ahead.
    """
    # Of all rows: between even classes, a training part's commonest is its test part's rarest.
    majority = np.stack([majority_class(each, np.ones_like(train)) for each in labels], 1)
    rules = {"majority": (majority, np.ones(labels.shape[1], dtype=bool))}
    if index is None:
        return rules
    known = np.isfinite(index).all(0)
    rules["nino34"] = np.stack([thresholded(index, each, train) for each in labels], 1), known
    if present_phases is not None and set(encoding.classes) <= {-1, 0, 1}:
        states = [_persisted(values, encoding.classes) for values in index]
        if -1 not in encoding.classes:
            # Booleans do not say which phase they stand for, but the index's sign then does.
            warm = np.nansum(index[:, present_phases == 1]) >= 0
            states = [state == (1 if warm else -1) for state in states]
        rules["persistence"] = np.array([encoding.encode(state) for state in states]), known
    return rules


def majority_class(labels: np.ndarray, train: np.ndarray) -> np.ndarray:
    """(fold, 1): the commonest of the (row,) class numbers in each fold's training part."""
    return np.array([[np.bincount(labels[mask]).argmax()] for mask in train])


def thresholded(index: np.ndarray, labels: np.ndarray, train: np.ndarray) -> np.ndarray:
    """(fold, row) classes from the cuts on `index` that make the fewest training errors."""
    index = np.broadcast_to(index, train.shape)
    predicted = np.repeat(majority_class(labels, train), len(labels), axis=1)
    for fold, (values, mask) in enumerate(zip(index, train & np.isfinite(index), strict=True)):
        if mask.any():
            classes, cuts = _best_cuts(values[mask], labels[mask])
            predicted[fold] = classes[np.searchsorted(cuts, values)]
    return predicted


def _persisted(index: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The phase that each row's index shows by itself."""
    if 0 not in classes:
        return np.where(index > 0, 1, -1)
    # Without a lag the rule takes each value alone, so any distinct months serve as its dates.
    dates = month_starts(np.arange(len(index)))
    return known_phase(xr.DataArray(index, coords={"time": dates}), lag=0).values


def _best_cuts(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes in order of their mean value, and the best cut between each two."""
    classes, numbers = np.unique(labels, return_inverse=True)
    order = np.argsort(np.bincount(numbers, values) / np.bincount(numbers))
    levels, level = np.unique(values, return_inverse=True)
    places = np.r_[-np.inf, (levels[1:] + levels[:-1]) / 2, np.inf]
    below = [np.r_[0, np.bincount(level, numbers == number).cumsum()] for number in order]
    # gains[c][i]: the hits to be had if class c + 1 starts at place i, less a constant.
    hits, gains = below[0], []
    for count in below[1:]:
        gains.append(hits - count)
        hits = np.maximum.accumulate(gains[-1]) + count
    cuts, end = [], len(levels)
    for gain in reversed(gains):
        best = np.flatnonzero(gain[: end + 1] == gain[: end + 1].max())
        end = best[len(best) // 2]
        cuts.append(places[end])
    return classes[order], np.array(cuts[::-1])
