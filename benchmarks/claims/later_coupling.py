"""Whether two fields with one coupled mode have a second, and whether their first is bent."""

from functools import partial

import nlpca
from benchmarks.claims import Trial, without
from benchmarks.claims.coupling import Fields, sharing
from benchmarks.null_records import NULLS


def has_more(fields: Fields) -> list[bool]:
    options = {"n_modes": 2, "n_surrogates": 99, "n_folds": 0}
    mca, cca = (nlpca.CoupledModes(method=x, **options).fit(fields) for x in ("mca", "cca"))
    second = [model.summary()["p_value"][1] <= 0.05 for model in (mca, cca)]
    return [*second, mca.summary()["bend_p_value"] <= 0.05]


def _bent(seed: int) -> Fields:
    fields = sharing(seed, n_shared=1, size=2)
    fields["b"][:, 0] += 0.1 * fields["a"][:, 0] ** 2
    return fields


# Series that share a skewed part or a jump are truly bent, each on the other. Trends add modes.
_KINDS = without(NULLS, "trends", "skewed", "step")
TRIAL = Trial(
    covers=["CoupledModes.summary"],
    claims=[
        *(f"`CoupledModes`, {method}: mode 2 is coupled" for method in ("MCA", "CCA")),
        "`CoupledModes`: the leading pair is bent",
    ],
    ask=has_more,
    nulls={name: partial(sharing, n_shared=1, record=record) for name, record in _KINDS.items()},
    true={"two shared series": partial(sharing, n_shared=2), "one bent pair": _bent},
    n_records=30,
)
