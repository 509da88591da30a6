"""The commands. Heavy imports wait until a job starts, so that `--help` is quick."""

import errno
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from nlpca import __version__
from nlpca.errors import ConvergenceError, InputError, NotEnoughMemoryError
from nlpca.runs.comparison_config import CompareConfig
from nlpca.runs.config import EvaluateConfig, TrainConfig, explain, literal, typed
from nlpca.runs.folders import find, note_failure, note_latest
from nlpca.threads import all_threads
from nlpca.tiles.passes import on_cluster

if TYPE_CHECKING:
    from nlpca.commands.compare import Jobs

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds the configs inside the package; a checkout, beside it.
CONFIGS = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def train() -> None:
    """Fit a model, or a sweep of them, and write its run folder."""
    _main("train", _train_job)


def evaluate() -> None:
    """Add results, figures and a report to a run's or a sweep's folder."""
    _main("evaluate", _evaluate_job)


def compare() -> None:
    """Compare records with a reference, and write one table and one report."""
    # The records are the sweep, and a launcher is all that it takes to spread them.
    sys.argv = [word for word in sys.argv if word not in ("-m", "--multirun")]
    asked: list[tuple[CompareConfig, Any]] = []
    # Hydra cannot start a sweep from inside a job, so this one only reads the options.
    _main("compare", lambda given: asked.append((typed(given, CompareConfig), HydraConfig.get())))
    for config, runtime in asked:  # none after --help
        _show_notices()
        as_written: Any = OmegaConf.to_container(runtime, resolve=False)
        folder = Path(as_written["runtime"]["output_dir"])
        with _one_message():
            from nlpca.commands.compare import Jobs, compare_files

            launch = partial(_launch, folder=folder, settings=as_written["overrides"]["hydra"])
            in_turn = runtime.launcher._target_.endswith(".BasicLauncher")
            compare_files(config, folder, Jobs.run_in_turn if in_turn else launch)


def _launch(jobs: "Jobs", folder: Path, settings: list[str]) -> None:
    """Run a comparison's jobs as a sweep, with the user's launcher and its `settings`."""

    def job(options: DictConfig) -> None:
        _limit_threads(HydraConfig.get().launcher)
        jobs.run(options.record)

    logs = QuotedString(literal(str(folder / "jobs")), Quote.single).with_quotes()
    settings = [setting for setting in settings if not setting.startswith("hydra.mode=")]
    sweep = [f"+record=range({len(jobs)})", f"hydra.sweep.dir={logs}"]
    sys.argv = [sys.argv[0], "--multirun", *settings, *sweep]
    try:
        hydra.main(str(CONFIGS), "compare", version_base="1.3")(job)()
    except Exception as error:  # the rows that were finished are still worth a report
        print(f"Not every job finished: {error}", file=sys.stderr)


def _main(name: str, job: Callable[[DictConfig], None]) -> None:
    if "--version" in sys.argv:  # or Hydra would print its own
        print(f"nlpca {__version__}")
        return
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach `_one_message`
    # Or NumPy's idle threads spin for a while after each product, on the cores that torch needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with _one_message():
        hydra.main(str(CONFIGS), name, version_base="1.3")(job)()


@contextmanager
def _one_message() -> Iterator[None]:
    """Exit without a traceback on errors that are the user's to mend."""
    try:
        yield
    except OmegaConfBaseException as error:
        sys.exit(f"Error: {explain(error)}")
    except OSError as error:
        cure = ". Free some space, and repeat the command." if error.errno in _NO_SPACE else ""
        sys.exit(f"Error: {error}{cure}")
    except (InputError, NotEnoughMemoryError, ConvergenceError, HydraException) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _train_job(options: DictConfig) -> None:
    runtime = HydraConfig.get()
    as_written: Any = OmegaConf.to_container(runtime, resolve=False)  # a name may hold "${...}"
    folder = Path(as_written["runtime"]["output_dir"])
    label = ", ".join(as_written["overrides"]["task"])
    if runtime.mode != RunMode.MULTIRUN:
        with _one_message():
            _train(options, folder, f"hydra.run.dir={folder}", label=label)
        note_latest(folder)
        return
    # A sweep goes on after an exception, but not after an exit.
    try:
        _train(options, folder, f"hydra.sweep.dir={folder.parent}", label=label, progress=False)
    except Exception as error:
        note_failure(folder, f"{label}: {error}")
        raise
    note_latest(folder.parent)


def _train(options: DictConfig, folder: Path, resume: str, **how: Any) -> None:
    _show_notices()
    try:
        config = typed(options, TrainConfig)
        from nlpca.commands.train import repeated, train

        if config.repeat:
            config = repeated(find(config.repeat), HydraConfig.get().overrides.task)
        _limit_threads(HydraConfig.get().launcher)  # now that the libraries are loaded
        with on_cluster(config.scheduler), all_threads():
            train(config, folder, **how)
    except (KeyboardInterrupt, SystemExit) as stop:
        # Any other exit is submitit's, which has put the job back in the queue.
        if not isinstance(stop, SystemExit) or stop.code == 128 + signal.SIGTERM:
            print(f"\nStopped. To go on, repeat the command with {resume}", file=sys.stderr)
        raise


def _evaluate_job(options: DictConfig) -> None:
    _show_notices()
    with _one_message():
        config = typed(options, EvaluateConfig)
        folder = find(config.run)
        from nlpca.commands.evaluate import evaluate

        with on_cluster(config.scheduler), all_threads():
            evaluate(config, folder)


def _limit_threads(launcher: DictConfig) -> None:
    """Keep one of submitit's jobs to its cores. joblib sets its workers' limits itself."""
    if "cpus_per_task" in launcher:
        import torch
        from threadpoolctl import threadpool_limits

        torch.set_num_threads(threads := launcher.cpus_per_task or 1)
        threadpool_limits(threads)


def _show_notices() -> None:
    logging.basicConfig(format="%(message)s")
    threading.excepthook = _show_thread_failure


def _show_thread_failure(failure: threading.ExceptHookArgs) -> None:
    """Stay silent on a failed write by TensorBoard's thread: the main thread raises it again."""
    is_tensorboard = type(failure.thread).__module__.startswith("tensorboard.")
    if not (is_tensorboard and issubclass(failure.exc_type, OSError)):
        threading.__excepthook__(failure)
