"""Running the module under a Lightning Trainer that stays quiet and stops honestly."""

import itertools
import logging
import pickle
import re
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment

from nlpca.core.autoencoder.ensemble import Ensemble, Networks
from nlpca.training.module import BottleneckEnsemble
from nlpca.training.monitor import Monitor


def train(ensemble: Ensemble, device: torch.device, monitor: Monitor, label: str) -> Networks:
    """Train every network of `ensemble`. `label` names it in the progress bar and the log."""
    module = BottleneckEnsemble(ensemble, monitor, label)
    # Lightning makes its GPU the current one, which the caller did not ask for.
    on_gpu = device.type == "cuda"
    with _QUIET, torch.cuda.device(device if on_gpu else -1):
        trainer = pickle.loads(_new_trainer(torch.cuda.current_device() if on_gpu else None))
        trainer.fit(module, train_dataloaders=itertools.count())
    return module.networks()


@cache
def _new_trainer(gpu: int | None) -> bytes:
    """Pickled, since making each anew would search all installed packages for callbacks."""
    trainer: Any = _Trainer(
        accelerator="cpu" if gpu is None else "cuda",
        devices=1 if gpu is None else [gpu],
        # Left to itself, Lightning takes a SLURM job's tasks for a distributed fit.
        plugins=[LightningEnvironment()],
        max_epochs=1,
        barebones=True,
    )
    trainer.callbacks = []  # those of other packages
    return pickle.dumps(trainer)


class _Trainer(Trainer):
    """A Trainer that leaves the meaning of each signal, and any unused GPU, to its caller.

    Lightning calls the program's own SIGTERM handler, and then stops with status 0 whatever that
    did. But submitit's handler returns, so that the job lives to be requeued by its next signal.
    """

    _sigterm_is_fatal = True

    @property
    def received_sigterm(self) -> bool:
        return self._sigterm_is_fatal and super().received_sigterm

    def _run_stage(self) -> None:
        # Lightning would first save every GPU's random state, for a sanity check that is off. That
        # starts CUDA even for a fit on the CPU, and fails in a forked process.
        self.fit_loop.run()

    def fit(self, *arguments: Any, **options: Any) -> None:
        on_interrupt = signal.getsignal(signal.SIGINT)
        self._sigterm_is_fatal = signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, None)
        try:
            super().fit(*arguments, **options)
        except SystemExit as stop:
            if isinstance(stop.__context__, KeyboardInterrupt):
                # Lightning answers Ctrl-C by ignoring all later ones and leaving Python.
                signal.signal(signal.SIGINT, on_interrupt)
                raise KeyboardInterrupt from None
            if not self.received_sigterm:
                raise  # a handler's own exit, whose status may ask for a requeue
        if self.received_sigterm:
            raise SystemExit(128 + signal.SIGTERM)


class _Quiet:
    """Silences Lightning from when the first of any overlapping fits starts until the last ends."""

    def __init__(self) -> None:
        self._lock, self._n_fits, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_fits:
                self._undo.enter_context(_warnings_ignored())
                for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric")):
                    self._undo.callback(logger.setLevel, logger.level)
                    logger.setLevel(logging.ERROR)
            self._n_fits += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_fits -= 1
            if not self._n_fits:
                self._undo.close()


_QUIET = _Quiet()


@contextmanager
def _warnings_ignored() -> Iterator[None]:
    """Add one filter, and take it out again.

    `catch_warnings` would put back a whole list, which another thread may have changed meanwhile.
    """
    entry = ("ignore", None, Warning, re.compile("lightning"), 0)
    filters: Any = warnings.filters
    filters.insert(0, entry)
    try:
        yield
    finally:
        # They are two lists while another thread is within `catch_warnings`.
        current: Any = warnings.filters
        for each in (filters, current):
            each[:] = [other for other in each if other is not entry]
