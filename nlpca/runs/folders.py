"""Where things are in a run's folder, and which run is the latest."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from nlpca.errors import InputError
from nlpca.files import write_text

CONFIG = "config.yaml"
CLIMATOLOGY = "climatology.nc"
ANALYSES = "analyses.nc"
CLASSIFIER = "classifier.nc"
METRICS = "metrics.json"  # written last: a folder that has it holds a finished run
FAILURE = "failure.txt"
CHECKPOINTS = "nlpca_checkpoints"  # deleted in the end, so not a name that users' folders have
STAGING = ".nlpca_staging"  # where the files are written before they replace the earlier ones
TENSORBOARD = "tensorboard"
EVALUATION_LOGS = "tensorboard/nlpca_evaluation"
RESULTS = "results.nc"
EVALUATION = "evaluation.yaml"  # the options of the latest evaluation
COMPARISON = "comparison.csv"
FIGURES = "figures"
REPORT = "report.html"

MAIN_MODEL = "model"
RUN_FILES = (METRICS, "model.nc", CONFIG, CLIMATOLOGY, ANALYSES, CLASSIFIER)

_FIGURE_LIST = ".drawn"
_LOCK = ".nlpca_lock"
_LATEST = Path("outputs/latest.txt")


def model_file(name: str) -> str:
    """The file of the main model or of a variant."""
    return "model.nc" if name == MAIN_MODEL else f"model_{name}.nc"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other commands out of `folder`. The system lifts the lock if the process is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout as error:
        raise InputError(
            f"Another command is working in {folder}. Wait for it, or choose another folder."
        ) from error
    with lock:
        yield


@contextmanager
def reading(file: Path, cure: str = "Copy the run again, or train again.") -> Iterator[Path]:
    """Turn the block's failure to read one of a run's files into a message."""
    try:
        yield file
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # the readers of YAML, JSON and NetCDF each have their own
        raise InputError(f"{file} is missing, damaged or not nlpca's. {cure}") from error


def files_to_replace(folder: Path, names: Iterable[str], overwrite: bool) -> list[str]:
    """Those of `names` that `folder` holds already, which are refused without `overwrite`."""
    if (taken := [name for name in names if (folder / name).exists()]) and not overwrite:
        raise InputError(
            f"{folder} already holds {', '.join(taken)}. Choose another folder, or add "
            "overwrite=true."
        )
    return taken


def claim_figure(folder: Path, name: str) -> Path:
    """Where a figure goes. It is listed, so that `clear_evaluation` can spare the user's own."""
    write_text(folder / FIGURES / _FIGURE_LIST, "\n".join(sorted({*_listed_figures(folder), name})))
    return folder / FIGURES / name


def clear_figures(folder: Path) -> None:
    """Delete the figures that were drawn before, but not the user's own."""
    for name in (*_listed_figures(folder), _FIGURE_LIST):
        (folder / FIGURES / name).unlink(missing_ok=True)


def clear_evaluation(folder: Path) -> None:
    """Delete what `evaluate` wrote, and nothing else."""
    clear_figures(folder)
    for name in (RESULTS, REPORT, EVALUATION):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / EVALUATION_LOGS, ignore_errors=True)


def _listed_figures(folder: Path) -> list[str]:
    listing = folder / FIGURES / _FIGURE_LIST
    names = listing.read_text(encoding="utf-8").split() if listing.exists() else []
    return [Path(name).name for name in names]


def note_latest(folder: Path) -> None:
    """Let `evaluate` find `folder` unasked, if the working directory can be written to."""
    with suppress(OSError):
        write_text(_LATEST, str(folder.resolve()))


def note_failure(folder: Path, message: str) -> None:
    """Leave the cause in a failed job's folder, for the sweep's table."""
    # A full disk, or a lock, must not hide the failure itself.
    with suppress(OSError, InputError), locked(folder):
        if not (folder / METRICS).exists():
            write_text(folder / FAILURE, message)


def find(run: str | None) -> Path:
    """The folder named, or else the latest that was trained from the working directory."""
    if run is None and not _LATEST.exists():
        raise InputError("No run was trained from this directory. Train one, or give run=DIR.")
    folder = Path(run or _LATEST.read_text(encoding="utf-8")).expanduser().resolve()
    if not (folder / METRICS).exists() and not any(folder.glob(f"*/{METRICS}")):
        raise InputError(f"{folder} holds no finished run or sweep. Check run=DIR, or train again.")
    return folder
