"""The Lightning module: an ensemble of bottleneck autoencoders, modal or nonmodal."""

import sys
from collections.abc import Generator, Iterator
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from tqdm.auto import tqdm

from nlpca.core.autoencoder.ensemble import Ensemble, Networks, batches
from nlpca.core.autoencoder.optimiser.descent import Descent, stages
from nlpca.core.autoencoder.optimiser.problem import Problem
from nlpca.training.checkpoints import Checkpoints
from nlpca.training.monitor import Monitor

# A step of the Trainer costs as much as several evaluations of a small batch.
_BLOCK = 24


class BottleneckEnsemble(LightningModule):
    """All networks of all widths, advancing together, each stopping on its own validation error.

    A bottleneck of one unit gives a modal analysis its next mode; a wider one is nonmodal. A
    training step is a block of BFGS iterations on the whole record, so the loader only ticks.
    """

    def __init__(self, ensemble: Ensemble, monitor: Monitor, label: str) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.ensemble, self.monitor, self.label = ensemble, monitor, label
        self._finished: list[Networks] = []
        self._blocks = self._train_batches()

    def networks(self) -> Networks:
        """The trained networks, in the cohorts' order."""
        return Networks.join(self._finished)

    def configure_optimizers(self) -> Any:
        """None: `Descent` keeps an inverse Hessian and a step length for each network."""

    def training_step(self, tick: int) -> None:
        self.trainer.should_stop = next(self._blocks, None) is None

    def _train_batches(self) -> Iterator[int]:
        """Train batch after batch, yielding the number of running networks before each block."""
        folder = self.monitor.checkpoints
        checkpoints = Checkpoints(folder, self.ensemble) if folder else None
        batch = range(0)
        with tqdm(
            desc=self.label,
            total=self.ensemble.n_networks,
            unit=" networks",
            leave=False,
            mininterval=0.5,
            disable=None if self.monitor.progress else True,  # None: unless it goes to a terminal
        ) as bar:
            if self.monitor.progress and bar.disable:
                print(f"{self.label}: {self.ensemble.n_networks:,} networks", file=sys.stderr)
            for problem, weights in batches(self.ensemble, self.device):
                batch = range(batch.stop, batch.stop + len(weights))
                networks = checkpoints.read(batch, self.device) if checkpoints else None
                if networks is None:
                    networks = yield from self._descend(problem, weights, bar)
                    if checkpoints:
                        checkpoints.write(batch, networks)
                self._finished.append(networks)
                bar.update(batch.stop - bar.n)

    def _descend(
        self, problem: Problem, weights: Tensor, bar: Any
    ) -> Generator[int, None, Networks]:
        n_evaluations, n_before, earlier = 0, bar.n, None
        for stage in stages(problem):
            descent = Descent(stage, weights, patience=self.ensemble.patience)
            if earlier is not None:
                descent.take_over(earlier)
            earlier = descent
            while n_running := int(descent.running.sum()):
                if stage is problem:
                    bar.update(n_before + len(weights) - n_running - bar.n)
                yield n_running
                # A training curve needs a point after each short block.
                block = _BLOCK if self.monitor.log else max(_BLOCK, descent.longest_block())
                descent.advance(block)
                n_evaluations += block
                self._log_errors(problem, descent, n_evaluations)
        return _collect(problem, descent)

    def _log_errors(self, problem: Problem, descent: Descent, step: int) -> None:
        """Median errors of each width, from the first batch that holds it."""
        if self.monitor.log is None:
            return
        logged = {width for networks in self._finished for width in networks.width.tolist()}
        for width in set(problem.width.tolist()) - logged:
            for name in ("train_error", "validation_error"):
                errors = getattr(descent.trial, name)[problem.width == width]
                tag = f"{self.label}/{name}/width {width}"
                self.monitor.log(tag, float(torch.nanmedian(errors)), step)


def _collect(problem: Problem, descent: Descent) -> Networks:
    best = descent.finish()
    return Networks(
        architecture=problem.architecture,
        width=problem.width,
        penalty=problem.penalty,
        weights=best.weights,
        output=best.output,
        train_error=best.train_error,
        validation_error=best.validation_error,
        whole_error=best.whole_error,
        iterations=descent.progress.iterations.long(),
    )
