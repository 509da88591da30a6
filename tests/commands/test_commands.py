"""The commands as users run them, each in a process of its own."""

import json
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
import xarray as xr

import nlpca
from nlpca import cli
from nlpca.commands.evaluate import evaluate
from nlpca.commands.train import train
from nlpca.runs.folders import find
from nlpca.runs.run import Run
from tests.processes import ROOT, TIME_LIMIT, Forked, outcome, wait_until

SMALL = ["model=eof", "classification.enabled=false"]


def command(name, *arguments):
    return [sys.executable, str(ROOT / f"{name}.py"), *map(str, arguments)]


def run(folder, name, *arguments):
    """In a new interpreter, which is quick as long as the command imports nothing heavy."""
    return subprocess.run(
        command(name, *arguments), cwd=folder, capture_output=True, text=True, timeout=TIME_LIMIT
    )


def started(folder, name, *arguments):
    return subprocess.Popen(
        command(name, *arguments),
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
        # A test runner in the background may have been told to ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def forked(folder, name, *arguments, first=""):
    """Start a command with the heavy libraries already imported, after the code `first`."""
    script = f"{first}\nimport runpy; runpy.run_path({command(name)[1]!r}, run_name='__main__')"
    return Forked(script, *arguments, cwd=folder)


def test_help_shows_the_defaults(tmp_path):
    assert f"n_surrogates: {nlpca.NLPCA().n_surrogates}" in run(tmp_path, "train", "--help").stdout


def test_each_step_keeps_clear_of_the_slow_imports_that_it_does_not_need(
    nlpca_run, sst_file, tmp_path
):
    """The steps share one new interpreter, since a fork would hide the imports."""
    script = f"""if True:
        import sys, nlpca.cli
        def assert_not_imported(*names):
            assert not (found := [name for name in names if name in sys.modules]), found
        assert_not_imported("torch", "xarray", "numpy")

        model = nlpca.load({str(nlpca_run / "model.nc")!r})
        model.inverse_transform(model.transform(nlpca.open_field({str(sst_file)!r})))
        assert_not_imported("lightning", "sklearn", "matplotlib")

        nlpca.cli.evaluate()
        assert_not_imported("lightning", "sklearn", "numba", "cfgrib")

        model = nlpca.EOF(n_modes=2, prepare=nlpca.Preparation(anomalies=False))
        model.fit(nlpca.lorenz63()).save("model.nc")
        nlpca.load("model.nc"), nlpca.Isomap(), nlpca.NLPCA()
        assert_not_imported("sklearn")
    """
    program = [sys.executable, "-c", script, f"run={nlpca_run}"]
    subprocess.run(program, cwd=tmp_path, check=True, timeout=TIME_LIMIT)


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

    monkeypatch.setattr("nlpca.validation.cross_validation.validate_targets", fail)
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
        first = "import resource, sys; sys.dont_write_bytecode = True\n"
        first += f"resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
        arguments = ["data=lorenz", *quick, f"model.n_members={members}"]
        status, stderr = outcome(forked(tmp_path, "train", *arguments, first=first))
        assert status == 1 and "Traceback" not in stderr
        assert "Free some space" in stderr.splitlines()[-1]


def test_a_name_that_looks_like_a_reference_is_only_a_name(sst, tmp_path):
    (folder := tmp_path / "${model}").mkdir()
    sst[:48].to_netcdf(folder / "${year}.nc")
    assert outcome(forked(folder, "train", *SMALL, r"data.path='\${year}.nc'"))[0] == 0
    assert outcome(forked(folder, "evaluate"))[0] == 0
    report = next(folder.glob("outputs/*/report.html")).read_text(encoding="utf-8")
    assert "EOFs of ${year}.nc" in report and "needs the fitted field" not in report


def test_an_error_shows_no_traceback(tmp_path):
    for name, argument in (("train", "+dta=3"), ("evaluate", "run=nowhere")):
        finished = run(tmp_path, name, argument)
        assert finished.returncode == 1
        assert finished.stderr.startswith("Error: ") and finished.stderr.count("\n") == 1


@pytest.fixture(scope="module")
def lengthy(quick):
    """Arguments for a run that goes on for a while after its first checkpoint."""
    return ["data=lorenz", *quick, "uncertainty.n_resamples=100"]


@pytest.fixture(scope="module")
def uninterrupted(configure, lengthy, tmp_path_factory):
    return train(configure(*lengthy), tmp_path_factory.mktemp("whole"))


@pytest.mark.parametrize(("number", "start"), [(signal.SIGINT, forked), (signal.SIGTERM, started)])
def test_a_stopped_run_exits_non_zero_and_resumes(
    number, start, configure, lengthy, uninterrupted, tmp_path
):
    process = start(tmp_path, "train", *lengthy, "hydra.run.dir=run")
    wait_until(lambda: list(tmp_path.glob("run/nlpca_checkpoints/[!.]*.pt")), process)
    process.send_signal(number)
    status, message = outcome(process)
    assert status == 128 + number
    # Nothing follows the advice, such as Triton's list of what was not freed at the exit.
    assert "hydra.run.dir=" in message.splitlines()[-1] and "Traceback" not in message
    assert not (tmp_path / "run/metrics.json").exists()
    resumed = train(configure(*lengthy), tmp_path / "run")
    assert resumed.metrics == uninterrupted.metrics
    xr.testing.assert_identical(resumed.model.scores(), uninterrupted.model.scores())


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


def test_a_preempted_job_is_requeued_and_goes_on_from_its_checkpoints(configure, lengthy, tmp_path):
    # The variants leave work to do after the second signal.
    arguments = [*lengthy, *(f"+variants.seed_{seed}.seed={seed}" for seed in (1, 2, 3))]
    launch = command("train", "-m", *arguments, "hydra/launcher=submitit_local")

    def checkpoints():
        return list(tmp_path.glob("*/**/0/nlpca_checkpoints/[!.]*.pt"))

    def wait_for(count):
        wait_until(lambda: len(checkpoints()) >= count, sweep)
        return checkpoints()

    def has_ended():
        with suppress(FileNotFoundError):  # a finished run deletes it
            assert first.stat().st_mtime_ns == written, "The batch was trained again."
        return sweep.poll() is not None

    with psutil.Popen(launch, cwd=tmp_path) as sweep:
        first, *others = wait_for(1)
        written = first.stat().st_mtime_ns
        (job,) = (
            x for x in sweep.children(recursive=True) if "submitit.core._submit" in x.cmdline()
        )
        job.send_signal(signal.SIGTERM)  # SLURM's warning
        wait_for(len(others) + 2)
        job.send_signal(signal.SIGUSR2)
        wait_until(has_ended, sweep)
    assert sweep.returncode == 0
    folder = first.parents[1]
    log = "".join(file.read_text() for file in folder.parent.glob(".submitit/*/*_log.*"))
    assert "Bypassing signal SIGTERM" in log and log.count("Starting with") == 2
    assert "Stopped" not in log and "Traceback" not in log
    resumed, whole = Run.read(folder), train(configure(*arguments), tmp_path / "whole")
    assert resumed.metrics["models"] == whole.metrics["models"]
    xr.testing.assert_equal(resumed.model.scores(), whole.model.scores())
