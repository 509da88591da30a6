"""The kinds of model that the commands know.

`model.name=NAME` takes the `Workflow` that the module NAME in this folder defines. A name such as
`my_models.Mine` takes that class, with its own workflow or else that of its nearest base.
"""

import pkgutil
from importlib import import_module
from inspect import isabstract
from typing import Any

from nlpca.errors import InputError
from nlpca.options import check_choice
from nlpca.parameters import class_named
from nlpca.report.kinds.base import WORKFLOWS, Workflow


def workflow_of(kind: object, option: str = "model.name") -> type[Workflow]:
    """Imported only now, so that a run does not wait for the libraries of other kinds."""
    modules = [module.name for module in pkgutil.iter_modules(__path__)]
    for module in [kind] if kind in modules else modules:
        import_module(f"{__name__}.{module}")
    if "." in str(kind):
        return _workflow_for(class_named(str(kind)))
    built_in = {
        workflow.__module__.removeprefix(f"{__name__}."): workflow
        for model, workflow in WORKFLOWS.items()
        if workflow.__module__.startswith(f"{__name__}.") and not isabstract(model)
    }
    check_choice(option, kind, built_in)
    return built_in[str(kind)]


def with_embedding_made(options: dict[str, Any], where: str) -> dict[str, Any]:
    """The options under the key `where`, with a model in place of their `embedding`'s options."""
    if not isinstance(embedding := options.get("embedding"), dict):
        raise InputError(f"Choose the embedding as in {where}.embedding.name=isomap.")
    own = {key: value for key, value in embedding.items() if key != "name"}
    kind = workflow_of(embedding.get("name"), f"{where}.embedding.name")
    return options | {"embedding": kind.make_model(own, f"{where}.embedding")}


def _workflow_for(model: type) -> type[Workflow]:
    bases = [WORKFLOWS[base] for base in model.__mro__ if base in WORKFLOWS]
    if not bases:
        raise InputError(f"{model.__name__} is no Reducer, so it needs a Workflow of its own.")
    return type(bases[0].__name__, (bases[0],), {"estimator": model, "__module__": __name__})
