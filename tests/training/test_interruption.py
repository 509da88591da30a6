import logging
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

from nlpca import NLPCA, InputError, Monitor

T = np.random.default_rng(0).normal(size=(200, 3))
DATA = np.c_[T[:, 0], T[:, 0] ** 2 / 3, 0.1 * T[:, 1]]
OPTIONS = {"hidden": [2, 3], "n_members": 24, "n_surrogates": 19}


@pytest.fixture(scope="module")
def whole():
    return NLPCA(**OPTIONS, n_modes=2).fit(DATA)


@pytest.fixture
def handle():
    """`signal.signal`, undone after the test."""
    earlier = {}
    yield lambda number, handler: earlier.setdefault(number, signal.signal(number, handler))
    for number, handler in earlier.items():
        signal.signal(number, handler)


def signal_in_mode_2(number, **options):
    def log(tag, value, step):
        if tag.startswith("mode 2"):
            signal.raise_signal(number)

    return Monitor(log=log, **options)


@pytest.mark.parametrize(
    ("number", "handler", "raised", "status"),
    [
        (signal.SIGINT, signal.default_int_handler, KeyboardInterrupt, None),
        (signal.SIGTERM, signal.SIG_DFL, SystemExit, 143),
        (signal.SIGTERM, lambda *_: sys.exit(7), SystemExit, 7),
        (signal.SIGUSR2, lambda *_: sys.exit(144), SystemExit, 144),  # as submitit requeues
    ],
)
def test_a_signal_stops_the_fit_and_it_resumes_to_the_same_result(
    number, handler, raised, status, handle, whole, tmp_path
):
    handle(number, handler)
    model = NLPCA(**OPTIONS, n_modes=2)
    with pytest.raises((KeyboardInterrupt, SystemExit)) as stopped:
        model.fit(DATA, monitor=signal_in_mode_2(number, checkpoints=tmp_path))
    assert stopped.type is raised and getattr(stopped.value, "code", None) == status
    assert signal.getsignal(number) is handler

    trained = set()
    model.fit(DATA, monitor=Monitor(log=lambda tag, *_: trained.add(tag[:6]), checkpoints=tmp_path))
    assert trained == {"mode 2"}
    xr.testing.assert_identical(model.scores(), whole.scores())
    xr.testing.assert_identical(model.significance(), whole.significance())


def test_a_sigterm_that_the_program_passes_over_does_not_stop_the_fit(handle, whole):
    received = []
    handle(signal.SIGTERM, lambda number, _: received.append(number))
    model = NLPCA(**OPTIONS, n_modes=2).fit(DATA, monitor=signal_in_mode_2(signal.SIGTERM))
    assert received
    xr.testing.assert_identical(model.scores(), whole.scores())


def test_overlapping_fits_leave_loggers_warnings_and_signals_as_they_were(whole, capfd):
    def state():
        loggers = map(logging.getLogger, ("lightning.pytorch", "lightning.fabric"))
        handlers = [signal.getsignal(number) for number in signal.valid_signals()]
        return [logger.level for logger in loggers], list(warnings.filters), handlers

    def fit(on_step):
        return NLPCA(**OPTIONS).fit(DATA, monitor=Monitor(log=lambda *_: on_step())).scores()

    # The first to start is the first to end, which is the order that saving and restoring fails in.
    both_training, first_ended, second = threading.Event(), threading.Event(), []

    def in_first():
        if not second:
            second.append(pool.submit(fit, in_second))
        assert both_training.wait(120)

    def in_second():
        both_training.set()
        assert first_ended.wait(120)

    before = state()
    with ThreadPoolExecutor(1) as pool:
        try:
            first = fit(in_first)
            assert state()[0] == [logging.ERROR] * 2
        finally:
            first_ended.set()
    xr.testing.assert_identical(first, second[0].result())
    assert state() == before
    assert tuple(capfd.readouterr()) == ("", "")


@pytest.mark.parametrize(("data", "options"), [(DATA[::-1], {}), (DATA, {"patience": 5})])
def test_checkpoints_of_another_fit_are_not_used(data, options, tmp_path):
    NLPCA(**OPTIONS).fit(DATA, monitor=Monitor(checkpoints=tmp_path))
    second = NLPCA(**OPTIONS, **options).fit(data, monitor=Monitor(checkpoints=tmp_path))
    xr.testing.assert_identical(second.scores(), NLPCA(**OPTIONS, **options).fit(data).scores())


def test_a_fit_is_silent_and_runs_inside_a_slurm_job(monkeypatch, capfd, tmp_path):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    monkeypatch.setenv("SLURM_JOB_NAME", "fit")
    monkeypatch.chdir(tmp_path)
    assert NLPCA(**OPTIONS).fit(DATA).summary()["gain"].item() > 0.05
    assert tuple(capfd.readouterr()) == ("", "")
    assert not list(tmp_path.iterdir())


def test_a_folder_is_refused_as_a_log():
    with pytest.raises(InputError, match="add_scalar"):
        Monitor(log="tensorboard")
