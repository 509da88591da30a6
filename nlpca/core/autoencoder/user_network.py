"""The user's own encoder and decoder, trained many at a time through `torch.func`.

A network's weights are its modules' parameters and floating-point buffers, end to end. Networks of
one width share a template module, and are evaluated together by `vmap`.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.overrides import TorchFunctionMode

from nlpca.core.autoencoder.architecture import Architecture, linear_layer
from nlpca.errors import InputError

# make(n_inputs, width, bottleneck) -> (encoder, decoder)
MakeNetwork = Callable[[int, int, int], tuple[nn.Module, nn.Module]]

# Making modules borrows torch's global generator, and `functional_call` borrows a template.
_BORROWING = threading.RLock()
_CPU = torch.device("cpu")
_WINDING_STEPS, _WINDING_RATE, _WINDING_SAMPLES = 60, 0.05, 128


class _Pair:
    """An encoder and a decoder, and where each of their tensors lies in a network's weights."""

    def __init__(self, encoder: nn.Module, decoder: nn.Module) -> None:
        self.halves = nn.ModuleDict({"encoder": encoder, "decoder": decoder})

    @cached_property
    def tensors(self) -> list[Tensor]:
        """Each once, even if the halves share it."""
        found = chain(self.halves.parameters(), self.halves.buffers())
        return [tensor for tensor in found if tensor.is_floating_point()]

    @cached_property
    def places(self) -> dict[str, dict[str, int]]:
        """For each half, the place in `tensors` of each name."""
        place = {id(tensor): number for number, tensor in enumerate(self.tensors)}
        return {
            half: {
                name: place[id(tensor)]
                for named in (module.named_parameters, module.named_buffers)
                for name, tensor in named(remove_duplicate=False)
                if id(tensor) in place
            }
            for half, module in self.halves.items()
        }

    @cached_property
    def ends(self) -> list[int]:
        return list(accumulate(tensor.numel() for tensor in self.tensors))

    @cached_property
    def penalised(self) -> slice:
        """The weights of the encoder's first matrix."""
        for place in self.places["encoder"].values():
            if (tensor := self.tensors[place]).ndim > 1 and tensor.requires_grad:
                return slice(self.ends[place] - tensor.numel(), self.ends[place])
        raise InputError("The encoder has no matrix of weights to train. Give it a Linear layer.")

    def flat(self) -> Tensor:
        if not self.tensors:
            raise InputError("The network has no weights to train. Give it Linear layers.")
        return torch.cat([tensor.detach().flatten() for tensor in self.tensors])

    def call(self, half: str, weights: Tensor, values: Tensor) -> Tensor:
        """One half of each network, with (network, weight) `weights`, on (..., sample, n)."""
        sizes = [tensor.numel() for tensor in self.tensors]
        parts = weights.split_with_sizes([*sizes, weights.shape[1] - self.ends[-1]], dim=1)
        tensors = []
        for place in self.places[half].values():
            part, like = parts[place], self.tensors[place]
            tensors.append((part if like.requires_grad else part.detach()).view(-1, *like.shape))

        def one_network(inputs: Tensor, *own: Tensor) -> Tensor:
            named = dict(zip(self.places[half], own, strict=True))
            with _SamplesInnermost():
                return functional_call(self.halves[half], named, inputs, tie_weights=False)

        batched = (0 if values.ndim == 3 else None, *[0] * len(tensors))
        with _BORROWING:
            return vmap(one_network, batched)(values, *tensors)


class _SamplesInnermost(TorchFunctionMode):
    """Makes linear layers lay their results out with the samples next to each other in memory.

    The values are the same. But a row of a few hidden units is too short for a CPU's vector
    instructions, and a row of samples is not.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not nn.functional.linear or len(args) != 3 or args[0].ndim != 2:
            return func(*args, **kwargs or {})
        inputs, weight, bias = args
        product = weight @ inputs.T
        return (product if bias is None else product.add_(bias[:, None])).T


@dataclass(frozen=True, kw_only=True, repr=False)
class UserNetwork(Architecture):
    """Networks from `make`. Their features are a constant and the decoder's own outputs."""

    make: MakeNetwork
    _templates: dict[tuple[int, torch.device], _Pair] = field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        return f"{super().__repr__()} of {self._template(self.bottleneck + 1).halves}"

    def n_weights(self, width: int) -> int:
        return self._template(width).ends[-1]

    def n_features(self, n_weights: int) -> int:
        return 1 + self.n_inputs

    def n_activations(self, width: int) -> int:
        return sum(len(matrix) for matrix in self._template(width).tensors if matrix.ndim > 1)

    def starting_weights(self, rng: np.random.Generator, width: int, n_networks: int) -> np.ndarray:
        seeds = rng.integers(2**63, size=n_networks).tolist()
        starts = np.stack([self._made(width, seed).flat().numpy() for seed in seeds])
        if n_networks > 1 and (starts == starts[0]).all():
            raise InputError(
                "network gives the same weights at every call, so the networks would agree "
                "whatever the data. Build new modules in each call, and set no seed there."
            )
        return starts

    @torch.enable_grad()
    def wind(self, weights: Tensor, width: Tensor, inputs: Tensor, filters: Tensor) -> None:
        some = inputs[:: -(-len(inputs) // _WINDING_SAMPLES)]
        free = weights.detach().requires_grad_()
        optimizer = torch.optim.Adam([free], lr=_WINDING_RATE)
        for _ in range(_WINDING_STEPS):
            optimizer.zero_grad()
            (self.free_units(free, width, some) - some @ filters).square().sum().backward()
            optimizer.step()

    def project_inputs(self, weights: Tensor, width: Tensor, projector: Tensor) -> None:
        def of_one_width(template: _Pair, rows: slice) -> Tensor:
            matrix = weights[rows, template.penalised]
            if matrix.shape[1] % self.n_inputs == 0:  # or else it does not take the inputs
                matrix.copy_((matrix.unflatten(1, (-1, self.n_inputs)) @ projector).flatten(1))
            return weights[rows]

        self._by_width(width, of_one_width)

    def free_units(self, weights: Tensor, width: Tensor, inputs: Tensor) -> Tensor:
        return self._apply("encoder", weights, width, inputs)

    def features(self, weights: Tensor, width: Tensor, units: Tensor) -> Tensor:
        return nn.functional.pad(self._apply("decoder", weights, width, units), (1, 0), value=1.0)

    def reconstruct(
        self, weights: Tensor, width: Tensor, units: Tensor, targets: Tensor, shares: Tensor
    ) -> tuple[Tensor, Tensor, float]:
        decoded = self._apply("decoder", weights, width, units.transpose(0, 1).flatten(1, 2))
        unchanged = torch.eye(1 + self.n_inputs, device=weights.device)[:, 1:]
        return decoded.unflatten(1, (len(units), -1)).transpose(0, 1), unchanged, 0.0

    def squared_input_weights(self, weights: Tensor, width: Tensor) -> Tensor:
        def of_one_width(template: _Pair, rows: slice) -> Tensor:
            return weights[rows, template.penalised].square().sum(1)

        return self._by_width(width, of_one_width)

    def modules(self, weights: Tensor, width: int, output: Tensor) -> tuple[nn.Module, nn.Module]:
        pair = self._made(width, 0)
        with torch.no_grad():
            for tensor, values in zip(pair.tensors, weights.tensor_split(pair.ends), strict=False):
                tensor.copy_(values.view(tensor.shape))
        encoder, decoder = pair.halves.values()
        return encoder, nn.Sequential(decoder, linear_layer(output[1:].T, output[0]))

    def _apply(self, half: str, weights: Tensor, width: Tensor, values: Tensor) -> Tensor:
        def of_one_width(template: _Pair, rows: slice) -> Tensor:
            return template.call(half, weights[rows], values[rows] if values.ndim == 3 else values)

        return self._by_width(width, of_one_width)

    def _by_width(self, width: Tensor, work: Callable[[_Pair, slice], Tensor]) -> Tensor:
        """Do `work` for each run of networks of one width, and join the results."""
        widths, counts = (x.tolist() for x in width.unique_consecutive(return_counts=True))
        parts = [
            work(self._template(each, width.device), slice(end - count, end))
            for each, count, end in zip(widths, counts, np.cumsum(counts).tolist(), strict=True)
        ]
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    def _template(self, width: int, device: torch.device = _CPU) -> _Pair:
        key = (width, device)
        if key not in self._templates:
            self._check(self._made(width, 0), width)
            self._templates[key] = self._made(width, 0, device)
        return self._templates[key]

    def _made(self, width: int, seed: int, device: torch.device = _CPU) -> _Pair:
        with _BORROWING, torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            torch.default_generator.manual_seed(seed)
            halves: Any = self.make(self.n_inputs, width, self.n_units)
        is_pair = isinstance(halves, tuple | list) and len(halves) == 2
        if not is_pair or not all(isinstance(half, nn.Module) for half in halves):
            raise InputError(
                "network(n_inputs, width, bottleneck) must return two torch modules, "
                f"(encoder, decoder), not a {type(halves).__name__}."
            )
        return _Pair(*(half.to(device, torch.float32).train() for half in halves))

    def _check(self, pair: _Pair, width: int) -> None:
        weights = pair.flat()[None]
        sizes = {"encoder": (self.n_inputs, self.n_units), "decoder": (self.n_units, self.n_inputs)}
        for half, (n_in, n_out) in sizes.items():
            samples = torch.arange(3.0 * n_in, device="cpu").cos().view(1, 3, n_in)
            try:
                whole, part = (pair.call(half, weights, samples[:, :n]) for n in (3, 2))
            except RuntimeError as error:
                raise InputError(
                    f"The {half} of width {width} failed on a batch of (sample, {n_in}) values: "
                    f"{_why_it_fails(pair.halves[half], samples[0], error)}"
                ) from error
            if whole.shape[1:] != (3, n_out):
                raise InputError(
                    f"The {half} must map (sample, {n_in}) values to (sample, {n_out}), but for 3 "
                    f"samples it gave {tuple(whole.shape[1:])}."
                )
            if not torch.allclose(whole[:, :2], part, rtol=1e-3, atol=1e-4):
                raise InputError(
                    f"The {half} mixes samples, as batch normalisation does, so held-out samples "
                    "would leak into training. Use LayerNorm, or none."
                )


def _why_it_fails(module: nn.Module, samples: Tensor, in_a_batch: RuntimeError) -> str:
    """Whether `module` fails by itself, or only among other networks, and what to do."""
    try:
        with _BORROWING, torch.random.fork_rng(devices=[]):
            module(samples)
    except RuntimeError as alone:
        return f"{str(alone).splitlines()[0].rstrip('.')}. Check the sizes of its layers."
    return (
        f"{str(in_a_batch).splitlines()[0].rstrip('.')}. It runs alone, but many are trained at "
        "once by torch.func.vmap, which allows neither dropout nor batch normalisation."
    )
