"""Whether models bend otherwise than a reference, one by one and as a whole."""

from collections.abc import Callable

import xarray as xr

import nlpca
from benchmarks.claims import LEVEL, Trial
from benchmarks.null_records import NULLS, Record, bent, red, weak_parabola

# Two models that are tested on their windows, and one that has too few.
_MEMBERS = (6, 4, 1)


def archive(reference: Record, model: Record) -> Callable[[int], dict[str, xr.DataArray]]:
    def records(seed: int) -> dict[str, xr.DataArray]:
        seeds = iter(range(100 * seed, 100 * seed + 100))
        return {"reference": reference(next(seeds))} | {
            str(count): xr.concat([model(next(seeds)) for _ in range(count)], "member")
            for count in _MEMBERS
        }

    return records


def forced(seed: int) -> dict[str, xr.DataArray | list[xr.DataArray]]:
    """The runs of each model share a forcing, which makes half of their variance."""
    noise = (red(100 * seed + number) for number in range(100))
    records: dict = {"reference": next(noise)}
    for count in _MEMBERS:
        forcing = next(noise)
        records[str(count)] = [(forcing + next(noise)) / 2**0.5 for _ in range(count)]
    return records


def halved(record: Record) -> Record:
    """The same with a PC 1 that stands clear of the rest, as ENSO's does."""
    return lambda seed: record(seed) * ([1] + [0.5] * 9)


def differ(records: dict[str, xr.DataArray]) -> list[bool]:
    found = nlpca.compare(records, model=nlpca.NLPCA(hidden=1, n_surrogates=0), n_exchanges=19)
    return [found["model_p_value"].min() <= LEVEL, found["mean_bend_p_value"] <= LEVEL]


_KINDS = {"weak parabola": weak_parabola, "bent": bent} | {
    name: NULLS[name] for name in ("red", "stormy", "multiplicative")
}

TRIAL = Trial(
    covers=["compare"],
    claims=[
        "`compare`: one of three models bends otherwise",
        "`compare`: three models as a whole bend otherwise",
    ],
    ask=differ,
    nulls={name: archive(record, record) for name, record in _KINDS.items()} | {"forced": forced},
    true={
        "linear models of a bent reference": archive(bent, red),
        "the same, with later series half as large": archive(halved(bent), halved(red)),
    },
    n_records=25,
)
