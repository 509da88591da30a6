"""The commands as users run them, each in a process of its own."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest
import xarray as xr

import nlpca
from nlpca import cli
from nlpca.commands.evaluate import evaluate
from nlpca.commands.train import train
from nlpca.runs.folders import find
from nlpca.runs.run import Run

ROOT = Path(__file__).parents[2]
SMALL = ["model=eof", "classification.enabled=false"]


def command(name, *arguments):
    return [sys.executable, str(ROOT / f"{name}.py"), *map(str, arguments)]


def run(folder, name, *arguments):
    return subprocess.run(command(name, *arguments), cwd=folder, capture_output=True, text=True)


def test_help_and_loading_keep_clear_of_the_slow_imports(tmp_path):
    model = nlpca.NLPCA(hidden=2, n_members=8, n_surrogates=0).fit(nlpca.lorenz63())
    model.save(tmp_path / "model.nc")
    script = """if True:
        import sys, nlpca.cli
        assert not {"torch", "xarray", "numpy"} & set(sys.modules)
        model = nlpca.load("model.nc")
        model.inverse_transform(model.transform(nlpca.lorenz63(seed=1)))
        assert not {"lightning", "sklearn", "matplotlib"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert f"n_surrogates: {nlpca.NLPCA().n_surrogates}" in run(tmp_path, "train", "--help").stdout


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (None, ["data.path=absent.nc"], "no NetCDF file"),
        (lambda sst: sst, ["data.variable=tos"], "sst"),
        (lambda sst: sst, ["data.lat=[60,70]"], "lat"),
        (lambda sst: sst[:14], [], "two years"),
        (lambda sst: sst * 0 + 1, [], "constant"),
        (lambda sst: sst.where(sst < 31, float("inf")), [], "infinite"),
        (lambda sst: xr.Dataset({"a": sst, "b": sst}), [], "data.variable="),
        (None, ["model.hiden=3"], "model.hiden"),
        (None, ["model=umap"], "isomap"),
        (None, ["scheduler=nonsense://"], "No dask scheduler"),
    ],
)
def test_bad_input_ends_with_one_message(change, arguments, message, sst, tmp_path, monkeypatch):
    if change:
        change(sst).to_netcdf(tmp_path / "bad.nc")
        arguments = ["data.path=bad.nc", *arguments]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train.py", *arguments])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
    with pytest.raises(SystemExit, match=f"(?s)^Error: .*{message}"):
        cli.train()


@pytest.mark.parametrize("fault", [nlpca.NotEnoughMemoryError, nlpca.ConvergenceError])
def test_a_lack_of_memory_or_convergence_is_not_noted_as_bad_input(fault, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise fault("The cause. The cure.")

    monkeypatch.setattr(nlpca, "cross_validate", fail)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train.py", "model=eof", "data.lat=[-2,2]"])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
    with pytest.raises(SystemExit, match=r"^Error: The cause\. The cure\.$"):
        cli.train()
    assert not list(tmp_path.glob("**/metrics.json"))


def test_a_file_that_cannot_grow_ends_with_one_message(quick, tmp_path):
    """With many members a checkpoint is the first to outgrow the limit, and otherwise the log."""
    for members, limit in ((16, 1000), (256, 100_000)):
        finished = subprocess.run(
            command("train", "data=lorenz", *quick, f"model.n_members={members}"),
            cwd=tmp_path,
            capture_output=True,
            text=True,
            env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit)),
        )
        assert finished.returncode == 1 and "Traceback" not in finished.stderr
        assert "Free some space" in finished.stderr.splitlines()[-1]


def test_a_name_that_looks_like_a_reference_is_only_a_name(sst, tmp_path):
    (folder := tmp_path / "${model}").mkdir()
    sst[:48].to_netcdf(folder / "${year}.nc")
    assert not run(folder, "train", *SMALL, r"data.path='\${year}.nc'").returncode
    assert not run(folder, "evaluate").returncode
    report = next(folder.glob("outputs/*/report.html")).read_text(encoding="utf-8")
    assert "EOFs of ${year}.nc" in report and "needs the fitted field" not in report


def test_a_report_needs_none_of_the_libraries_of_training(nlpca_run):
    script = """if True:
        import sys, nlpca.cli
        nlpca.cli.evaluate()
        assert not {"lightning", "sklearn", "numba", "cfgrib"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script, f"run={nlpca_run}"], check=True)


def test_an_error_shows_no_traceback(tmp_path):
    for name, argument in (("train", "+dta=3"), ("evaluate", "run=nowhere")):
        finished = run(tmp_path, name, argument)
        assert finished.returncode == 1
        assert finished.stderr.startswith("Error: ") and finished.stderr.count("\n") == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_exits_non_zero_and_resumes(number, configure, quick, tmp_path):
    arguments = ["data=lorenz", *quick, "uncertainty.n_resamples=300"]
    process = subprocess.Popen(
        command("train", *arguments, "hydra.run.dir=run"),
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        # A test runner in the background may have been told to ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and not list(tmp_path.glob("run/nlpca_checkpoints/[!.]*.pt")):
        time.sleep(0.01)
    process.send_signal(number)
    message = process.communicate()[1]
    assert process.returncode == 128 + number
    # Nothing follows the advice, such as Triton's list of what was not freed at the exit.
    assert "hydra.run.dir=" in message.splitlines()[-1] and "Traceback" not in message
    assert not (tmp_path / "run/metrics.json").exists()
    resumed, whole = (train(configure(*arguments), tmp_path / name) for name in ("run", "whole"))
    assert resumed.metrics == whole.metrics
    xr.testing.assert_identical(resumed.model.scores(), whole.model.scores())


@pytest.mark.parametrize("launcher", ["cores", "submitit_local"])
def test_a_sweep_shares_the_cores_outlives_a_failed_job_and_is_compared(
    launcher, configure, tmp_path, monkeypatch, capsys
):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.chdir(tmp_path)
    jobs = ["data=lorenz", *SMALL, "model.n_modes=1,0,2", f"hydra/launcher={launcher}"]
    finished = run(tmp_path, "train", "-m", *jobs, "hydra.sweep.dir=sweep")
    assert finished.returncode == 1 and "Traceback" not in finished.stderr
    metrics = [json.loads((tmp_path / f"sweep/{job}/metrics.json").read_text()) for job in (0, 2)]
    assert [each["threads"] for each in metrics] == [1, 1]
    fewer, more = (each["models"]["model"]["share_all"] for each in metrics)
    assert fewer < more
    evaluate(configure(command="evaluate"), find(None))
    printed = capsys.readouterr().out
    assert f"Run 2 (model.n_modes=2) explains the most variance: {more:.1%}" in printed
    assert "n_modes must be a whole number" in printed
    assert (tmp_path / "sweep/figures/sweep.png").exists()


def test_the_slurm_launcher_is_configured(tmp_path):
    shown = run(tmp_path, "train", "hydra/launcher=slurm", "--cfg", "hydra", "-p", "hydra.launcher")
    assert "SlurmLauncher" in shown.stdout and "cpus_per_task: 4" in shown.stdout


def test_a_preempted_job_is_requeued_and_goes_on_from_its_checkpoints(configure, quick, tmp_path):
    # The variants leave work to do after the second signal.
    arguments = ["data=lorenz", *quick, "uncertainty.n_resamples=300"]
    arguments += [f"+variants.seed_{seed}.seed={seed}" for seed in (1, 2, 3)]
    launch = command("train", "-m", *arguments, "hydra/launcher=submitit_local")

    def checkpoints():
        return list(tmp_path.glob("*/**/0/nlpca_checkpoints/[!.]*.pt"))

    def wait_for(count):
        while len(checkpoints()) < count:
            assert sweep.poll() is None
            time.sleep(0.01)
        return checkpoints()

    with psutil.Popen(launch, cwd=tmp_path) as sweep:
        first, *others = wait_for(1)
        written = first.stat().st_mtime_ns
        (job,) = (
            x for x in sweep.children(recursive=True) if "submitit.core._submit" in x.cmdline()
        )
        job.send_signal(signal.SIGTERM)  # SLURM's warning
        wait_for(len(others) + 2)
        job.send_signal(signal.SIGUSR2)
        while sweep.poll() is None:
            with suppress(FileNotFoundError):  # a finished run deletes it
                assert first.stat().st_mtime_ns == written, "The batch was trained again."
            time.sleep(0.01)
    assert sweep.returncode == 0
    folder = first.parents[1]
    log = "".join(file.read_text() for file in folder.parent.glob(".submitit/*/*_log.*"))
    assert "Bypassing signal SIGTERM" in log and log.count("Starting with") == 2
    assert "Stopped" not in log and "Traceback" not in log
    resumed, whole = Run.read(folder), train(configure(*arguments), tmp_path / "whole")
    assert resumed.metrics["models"] == whole.metrics["models"]
    xr.testing.assert_equal(resumed.model.scores(), whole.model.scores())
