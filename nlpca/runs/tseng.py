"""The classification experiments of Tseng (2022, Atmosphere 13, 919)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import xarray as xr

from nlpca.models.isomap import Isomap
from nlpca.models.ssvm import SSVM
from nlpca.validation.cross_validation import cross_validate
from nlpca.validation.search import with_neighbours


def tseng_analyses(
    anom: xr.DataArray,
    phase: xr.DataArray,
    *,
    embedding: Isomap,
    classifier: SSVM,
    neighbour_counts: Sequence[int] = range(8, 61),
    seed: int = 0,
) -> dict[str, xr.Dataset]:
    """Results of `cross_validate`, for El Niño and La Niña along `target`.

    tables: the paper's Table 1 (`pca_train_error`, `pca_test_error`) and Table 2.
    neighbour_search: its search over `neighbour_counts`.
    dimension_scan: its scan from 1 to `embedding.n_modes` dimensions.
    without_neutral: its run on the months of events alone.
    """
    options: dict[str, Any] = {"target": [1, -1], "classifier": classifier, "seed": seed}
    paper = partial(cross_validate, anom, phase, protocol="paper", **options)
    return {
        "tables": paper(embedding=embedding),
        "neighbour_search": paper(embedding=with_neighbours(embedding, neighbour_counts)),
        "dimension_scan": paper(embedding=embedding, dimensions=range(1, embedding.n_modes + 1)),
        "without_neutral": paper(embedding=embedding, drop_neutral=True),
    }
