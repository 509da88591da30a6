"""Whether two records differ, in their curves and in their alphas."""

import xarray as xr

import nlpca
from benchmarks.claims import LEVEL, Trial, as_sst, unrelated_pairs, without
from benchmarks.null_records import NULLS, weak_parabola


def differ(pair: tuple[xr.DataArray, xr.DataArray]) -> list[bool]:
    records = {"first": as_sst(pair[0]), "second": as_sst(pair[1])}
    # Neither test uses a record's own networks.
    found = nlpca.compare(records, model=nlpca.NLPCA(hidden=1, n_surrogates=0), n_exchanges=199)
    names = ("difference_p_value", "alpha_difference_p_value")
    return [found[name].sel(dataset="second") <= LEVEL for name in names]


TRIAL = Trial(
    covers=["compare"],
    claims=["`compare`: the curves differ", "`compare`: the alphas differ"],
    ask=differ,
    # Records whose steps come at different times truly differ.
    nulls=unrelated_pairs(without(NULLS, "step") | {"weak parabola": weak_parabola}),
    true={
        "opposite parabolas": lambda seed: (weak_parabola(2 * seed), -weak_parabola(2 * seed + 1))
    },
    n_records=10,
)
