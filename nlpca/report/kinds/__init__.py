"""The kinds of model that the commands know, by their `model.name`.

To add one, write a module here with a subclass of `Workflow`, enter it below, and give its default
options in conf/model/.
"""

import pkgutil

from nlpca.report.kinds.base import Workflow

WORKFLOWS = {
    "nlpca": "NLPCAWorkflow",
    "isomap": "IsomapWorkflow",
    "eof": "EOFWorkflow",
    "forecast": "ForecastWorkflow",
}


def workflow_of(kind: str) -> type[Workflow]:
    """Imported only now, so that a run does not wait for the libraries of other kinds."""
    return pkgutil.resolve_name(f"{__name__}.{kind}:{WORKFLOWS[kind]}")
