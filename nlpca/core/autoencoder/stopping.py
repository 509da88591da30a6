"""The samples that early stopping holds out."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from nlpca.times.blocks import blocks_of_length

Validation = Literal["blocks", "random"]

HELD_OUT_SHARE = 0.2
_LEAST_BLOCKS = 10


def time_blocks(
    series: Tensor, steps: np.ndarray, steps_per_year: int | None, span: int = 0
) -> np.ndarray:
    """Each sample's block of consecutive times, numbered from 0.

    A block is a year of monthly data. Otherwise it spans three e-folding times of the
    autocorrelation of (sample, PC) `series`. Short records get shorter blocks, to have ten.
    With fewer times than that, the samples are ensemble members, and runs of those make the blocks.
    Rows with lags share data over `span` steps, so their blocks are at least twice as long as that.
    """
    if len(np.unique(steps)) < _LEAST_BLOCKS:
        steps, steps_per_year = np.arange(len(steps)), None
    length = 12 if steps_per_year == 12 else 1 + 3 * correlated_lags(series)
    length *= max(1, -(-2 * span // length))
    return blocks_of_length(steps, length, at_least=_LEAST_BLOCKS)


def draw_counts(
    rng: np.random.Generator, blocks: np.ndarray, n_networks: int, repeats: np.ndarray | None = None
) -> np.ndarray:
    """(network, sample) counts, negative on the fifth of the blocks that each network holds out.

    `repeats` gives how often each block counts in a bootstrap resample. All of a block's repeats
    fall on one side, so that no network is validated on samples that it trains on.
    """
    repeats = np.ones(blocks.max() + 1) if repeats is None else repeats
    present = np.flatnonzero(repeats)
    n_held_out = max(1, round(HELD_OUT_SHARE * len(present)))
    signs = np.ones((n_networks, len(present)), dtype=np.float32)
    signs[:, :n_held_out] = -1
    counts = np.zeros((n_networks, len(repeats)), dtype=np.float32)
    counts[:, present] = rng.permuted(signs, axis=1) * repeats[present]
    return counts[:, blocks]


def fold_counts(key: tuple[int, ...], blocks: np.ndarray, networks: range) -> np.ndarray:
    """(network, sample) counts from repeated five-fold cross-validation over the blocks.

    Networks 0 to 4 hold out each block once between them, 5 to 9 do so for another partition, and
    so on. Held-out samples count -1 and the others 1.
    """
    n_blocks = int(blocks.max()) + 1
    n_folds = min(round(1 / HELD_OUT_SHARE), n_blocks)
    repeats, folds = np.divmod(networks, n_folds)
    orders = {n: np.random.default_rng((*key, n)).permutation(n_blocks) for n in set(repeats)}
    fold_of_block = np.stack([orders[n] for n in repeats]) % n_folds
    return np.where(fold_of_block == folds[:, None], -1, 1).astype(np.float32)[:, blocks]


def correlated_lags(series: Tensor) -> int:
    """How many lags from 1 on have an autocorrelation above 1/e, pooled over the PCs."""
    n_samples = len(series)
    power = torch.fft.rfft(series, n=2 * n_samples, dim=0).abs().square().sum(1)
    covariance = torch.fft.irfft(power)[:n_samples]
    return int((covariance[1:] > covariance[0] / np.e).cumprod(0).sum())
