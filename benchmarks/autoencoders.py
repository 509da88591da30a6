"""NLPCA ensembles against SciPy's L-BFGS, and how their cost grows."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import nlpca
from benchmarks import torch_peer
from benchmarks.harness import Measurement, measure, report
from benchmarks.inputs import bent_noise, monahan_sst
from benchmarks.scipy_peer import train_members
from nlpca.core.autoencoder.ensemble import Cohort

PEER = "SciPy L-BFGS"
UNTESTED = {"n_surrogates": 0, "n_members": 20, "penalty": 0}


def run(scale: int) -> None:
    """Monahan's SST, or ten times as many samples; then shapes that nothing was tuned to."""
    anom = nlpca.anomalies(monahan_sst()) if scale == 1 else bent_noise(588 * scale)
    peer = _against_scipy("160 members, widths 1 to 8", anom, range(1, 9))
    default = measure(lambda: nlpca.NLPCA().fit(anom))
    report("NLPCA, whole default fit", default, {f"{PEER}, 160 members": peer})

    other = bent_noise(350 * scale, 30, seed=1)
    _against_scipy("20 EOFs, 2-D, widths 5 and 12", other, (5, 12), n_eofs=20, n_modes=2)
    _against_scipy("Lorenz, widths 2 to 6", nlpca.lorenz63(n_samples=900 * scale), range(2, 7))

    _against_torch("width 4", anom, 4)
    _against_torch("width 32", other, 32, n_members=20)

    model = default.result
    scores = model.scores()
    report("NLPCA.transform", measure(lambda: model.transform(anom)), {})
    report("NLPCA.inverse_transform", measure(lambda: model.inverse_transform(scores)), {})
    report("bootstrap, 200 resamples", measure(lambda: nlpca.bootstrap(model), repeats=1), {})
    held_out = measure(lambda: nlpca.held_out_variance(model, anom), repeats=1, warm=False)
    report("held_out_variance, 5 folds", held_out, {})
    if scale == 1:
        _variants(anom)


def run_large() -> None:
    """From 600 to 60,000 samples, and from 160 to 16,000 members."""
    for n_samples, n_members in ((600, 20), (6000, 20), (60_000, 20), (600, 200), (600, 2000)):
        found = _fit(bent_noise(n_samples), n_members=n_members)
        each = 1e6 * found.seconds / (n_samples * 8 * n_members)
        name = f"NLPCA, {n_samples:,} samples, {8 * n_members:,} members"
        report(name, found, {}, f"{each:.2f} us a sample and member")


def run_gpu() -> None:
    """10,000 members on Monahan-sized data, and the default fit on ever longer records."""
    anom = nlpca.anomalies(monahan_sst())
    many = UNTESTED | {"hidden": range(2, 10), "n_members": 1250}
    _against_the_cpu("10,000 members", anom, **many)
    surfaces = many | {"hidden": (5, 12), "n_eofs": 20, "n_modes": 2, "modal": False}
    _against_the_cpu("2,500 surfaces", bent_noise(350, 30, seed=1), **surfaces)
    for data in (anom, bent_noise(6000), bent_noise(60_000)):
        _against_the_cpu(f"default fit, {len(data):,} samples", data)


def _against_the_cpu(name: str, data: Any, **options: Any) -> None:
    cuda, cpu = (
        measure(partial(nlpca.NLPCA(device=device, **options).fit, data), repeats=3)
        for device in ("cuda", "cpu")
    )
    note = f"median FEV {_median_fev(cuda):.2%}, on the CPU {_median_fev(cpu):.2%}"
    report(f"NLPCA on CUDA, {name}", cuda, {"the CPU": cpu}, note)


def _fit(data: Any, **options: Any) -> Measurement:
    return measure(lambda: nlpca.NLPCA(**UNTESTED | options).fit(data), repeats=5)


def _median_fev(fit: Measurement) -> float:
    members = fit.result.candidates()
    return members["fev"].where(members["verdict"] != "linear").median().item()


def _against_scipy(name: str, data: Any, widths: Sequence[int], **options: Any) -> Measurement:
    """Our time includes the EOFs and the selection; the peer is handed its PCs."""
    ours = _fit(data, hidden=widths, modal=False, **options)
    model = ours.result
    pcs = model.eof.scores().values
    # Matrices this small are slower on several threads.
    with threadpool_limits(1):
        peer = measure(
            lambda: train_members(pcs, model.estimator_.blocks_, widths, 20, model.n_modes),
            warm=False,
            repeats=1,
        )
    theirs = np.median(peer.result) * model.eof.explained_variance_ratio().sum().item()
    note = f"median FEV {_median_fev(ours):.2%}, peer's {theirs:.2%}"
    report(f"NLPCA, {name}", ours, {PEER: peer}, note)
    # The peer's own work and no more: from PCs to trained networks.
    task = model.estimator_.task(1, model.estimator_.pcs_, nlpca.Monitor())
    cohorts = [Cohort((0, width), 20, width) for width in widths if width > model.n_modes]
    report("The same, training alone", measure(lambda: task.train(cohorts, "")), {PEER: peer})
    return peer


def _against_torch(name: str, data: Any, width: int, n_members: int = 64) -> None:
    """A user's network with two GELU layers on each side."""
    ours = _fit(data, network=torch_peer.make, hidden=width, n_members=n_members)
    pcs, blocks = ours.result.eof.scores().values, ours.result.estimator_.blocks_
    with threadpool_limits(1):
        peer = measure(
            lambda: torch_peer.train_members(pcs, blocks, width, n_members), warm=False, repeats=1
        )
    theirs = np.median(peer.result) * ours.result.eof.explained_variance_ratio().sum().item()
    note = f"median FEV {_median_fev(ours):.2%}, peer's {theirs:.2%}"
    title = f"NLPCA, {n_members} networks of the user's, {name}"
    report(title, ours, {"a loop with torch.optim.LBFGS": peer}, note)


def _variants(anom: Any) -> None:
    surface = {"n_modes": 2, "modal": False}
    for name, common, own in (
        ("penalty, chosen by H", {}, {"penalty": 0.01, "selection": "hsieh"}),
        ("circular", {}, {"circular": True}),
        ("hierarchical", surface, {"hierarchical": True}),
    ):
        plain, variant = (_fit(anom, hidden=5, n_members=400, **common, **x) for x in ({}, own))
        report(f"NLPCA, {name}, 400 members", variant, {"the standard network": plain})
