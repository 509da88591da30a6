"""The two ways to run a search through the folds: on one embedding, or on one for each fold.

Either gives a Dataset along `fold`. It holds the chosen parameters, that classifier's mistakes
`wrong` (fold, target, row), and the errors along each parameter with the others chosen.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from nlpca.models.reducer import Reducer
from nlpca.notices import gaps_unreported
from nlpca.times.blocks import Folds, blocked_folds
from nlpca.validation.dated_samples import DatedSamples
from nlpca.validation.search import PARAMETERS, Embeddings, GridSearch, best, embed, error_rates


def search_on_test_error(search: GridSearch, embeddings: Embeddings, folds: Folds) -> xr.Dataset:
    """The paper's protocol: all folds share the embeddings, and the mean test error chooses."""
    return _outcome(search, embeddings, folds, None)


@gaps_unreported()
def nested_search(
    searches: Sequence[GridSearch],
    models: Sequence[Reducer],
    dated: DatedSamples,
    folds: Folds,
    gap: int,
) -> tuple[list[list[xr.Dataset]], Folds]:
    """Nested cross-validation: for each test block, tune and fit every model on the other blocks.

    The first model's preparation and layout, refitted in each fold, give the rows for all.
    Returns the outcomes by search and model, and the folds as they were used: a mean over time
    loses the samples beside a gap.
    """
    outcomes: list[list[list[xr.Dataset]]] = [[[] for _ in models] for _ in searches]
    trained = []
    for test, train in zip(folds.test, folds.train, strict=True):
        training_field, test_field = dated.split(test, gap)
        refit = replace(models[0])
        rows = refit.fit_rows(training_field, str(dated.dim))
        new_rows, new_samples = refit.to_rows(test_field)
        fitted = dated.rows_of(refit.samples_)
        places = np.r_[fitted, dated.rows_of(new_samples)]
        trained.append(train & np.isin(np.arange(len(train)), fitted))
        fold = Folds(test[None], trained[-1][None])
        for number, model in enumerate(models):
            embeddings = embed(model, rows, refit.timing_, new_rows).on_rows(places, len(test))
            for search, found in zip(searches, outcomes, strict=True):
                inner_error = None
                if search.has_choice(embeddings.counts):
                    inner = blocked_folds(dated.steps, len(folds.test), gap=gap, used=trained[-1])
                    inner_error = search.mean_test_error(embeddings, inner)
                found[number].append(_outcome(search, embeddings, fold, inner_error))
    results = [[xr.concat(each, "fold", join="outer") for each in found] for found in outcomes]
    return results, Folds(folds.test, np.array(trained))


def _outcome(
    search: GridSearch, embeddings: Embeddings, folds: Folds, inner_error: xr.DataArray | None
) -> xr.Dataset:
    wrong = search.mistakes(embeddings, folds.train)
    errors = {"train": error_rates(wrong, folds.train), "test": error_rates(wrong, folds.test)}
    criterion = errors["test"].mean("fold") if inner_error is None else inner_error
    chosen = wrong.isel(best(criterion)).transpose("fold", "target", "row")
    outcome = xr.Dataset({"wrong": chosen.reset_coords(drop=True)})
    for name, short in zip(PARAMETERS, ("k", "dimension", "nu"), strict=True):
        outcome[f"chosen_{name}"] = chosen[name].variable.set_dims(
            {"fold": len(folds.train), "target": len(search.labels)}
        )
        rest = best(criterion, for_each=name)
        for part, error in errors.items():
            outcome[f"{part}_error_by_{short}"] = error.isel(rest).reset_coords(drop=True)
    return outcome
