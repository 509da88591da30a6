"""The verdict of `Regimes`, in sentences."""

from collections.abc import Iterator
from math import floor

import xarray as xr

from nlpca.core.autoencoder.significance import SIGNIFICANCE_LEVEL

_SET_ASIDE = {
    "cycle": "The samples go round a ring, one way. Clusters on it are the phases of a cycle.",
    "wave": "Peaks that take turns at regular times are the phases of a wave, and are not counted.",
    "episode": "A peak that most of the record or most members lack is not counted.",
    "season": "A peak that fills only part of the year or day is not counted. Remove that cycle.",
}


def sentences(summary: xr.Dataset) -> Iterator[str]:
    """The verdict, what it rests on, and what the clusters are. It takes `Regimes.summary()`."""
    found = {name: value.item() for name, value in summary.items() if not value.ndim}
    p_value = found["p_value"]
    if found["n_peaks"] > 1:
        yield f"There are {found['verdict']}."
    else:
        yield f"No separate regimes were found. The verdict: {found['verdict']}."
    if p_value <= SIGNIFICANCE_LEVEL:
        yield f"k-means divides the samples better than it does Gaussian noise (p = {p_value:.2g})."
    else:
        yield f"k-means divides Gaussian noise about as well as the samples (p = {p_value:.2g})."
    if found["n_peaks"] > 1:
        yield f"Their density has {found['n_peaks']} peaks that recur, with clear dips between."
    elif p_value <= SIGNIFICANCE_LEVEL and not found["set_aside"]:
        yield "But their density has no clear dip, so the cloud may be merely skewed or bent."
    if found["set_aside"]:
        yield _SET_ASIDE[found["set_aside"]]
    kind = "are those peaks" if found["method"] == "peaks" else "are a classification by k-means"
    shares = ", ".join(f"{share:.0%}" for share in summary["share"].values)
    yield f"The {found['n_regimes']} clusters {kind}, and hold {shares} of the samples."
    same = "the same" if found["halves_agree"] else "different"
    # Rounded down, or a value just short of the limit would seem to reach it.
    least = floor(100 * summary["halves_correlation"].min().item()) / 100
    yield f"The two halves of the record find {same} clusters (least correlation {least:z.2f})."
