"""The peer for a user's own network: `torch.optim.LBFGS`, one network after another."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from nlpca.core.autoencoder.optimiser.policy import LEAST_GAIN, MAX_ITERATIONS
from nlpca.core.autoencoder.stopping import draw_counts

_PATIENCE = 50
# Validating after every iteration would make the optimiser evaluate each point twice.
_ITERATIONS_A_STEP = 5


def make(n_inputs: int, width: int, bottleneck: int) -> tuple[nn.Module, nn.Module]:
    def half(n_in: int, n_out: int) -> nn.Module:
        hidden = nn.Linear(n_in, width), nn.GELU(), nn.Linear(width, width), nn.GELU()
        return nn.Sequential(*hidden, nn.Linear(width, n_out))

    return half(n_inputs, bottleneck), half(bottleneck, n_inputs)


def train_members(pcs: np.ndarray, blocks: np.ndarray, width: int, n_members: int) -> np.ndarray:
    """Each network's share of the PCs' variance. Hold-outs and stopping are NLPCA's defaults."""
    torch.manual_seed(0)
    x = torch.tensor(pcs / pcs[:, 0].std(), dtype=torch.float32)
    splits = draw_counts(np.random.default_rng(0), blocks, n_members) > 0
    errors = [_train(nn.Sequential(*make(x.shape[1], width, 1)), x, used) for used in splits]
    return 1 - np.array(errors) / x.var(0, correction=0).sum().item()


def _train(network: nn.Module, x: Tensor, used: np.ndarray) -> float:
    train, held_out = x[used], x[~used]
    optimizer = torch.optim.LBFGS(
        network.parameters(), max_iter=_ITERATIONS_A_STEP, line_search_fn="strong_wolfe"
    )

    def error(data: Tensor) -> Tensor:
        return (network(data) - data).square().sum(1).mean()

    def closure() -> Tensor:
        optimizer.zero_grad()
        (loss := error(train)).backward()
        return loss

    best, least, to_beat, deadline = network.state_dict(), np.inf, np.inf, _PATIENCE
    for iteration in range(0, MAX_ITERATIONS, _ITERATIONS_A_STEP):
        optimizer.step(closure)
        with torch.no_grad():
            if (found := error(held_out).item()) < least:
                best, least = deepcopy(network.state_dict()), found
        if least < to_beat:
            to_beat, deadline = least * (1 - LEAST_GAIN), iteration + _PATIENCE
        if iteration >= deadline:
            break
    network.load_state_dict(best)
    return error(x).item()
