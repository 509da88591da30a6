"""The networks' errors and gradients on a CPU.

Each thread takes whole networks. Samples lie on the last axis and are taken a tile at a time, so
that a network's activations stay in cache however long the record is.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nlpca.core.autoencoder.architecture import LEAST_SQUARED_RADIUS
from nlpca.core.autoencoder.network import RIDGE
from nlpca.core.autoencoder.optimiser.problem import LANES, Evaluation, Kernel, Problem, as_arrays
from nlpca.core.kernels import threaded_kernel
from nlpca.core.lanes import (
    FLOATS_PER_LINE,
    HAS_WIDE_REGISTERS,
    aligned_empty,
    inlined_routine,
    loader,
    maximum,
    minimum,
    root,
    routine,
    spreader,
    store,
    total,
)
from nlpca.threads import thread_budget

Array = np.ndarray
load, spread = loader(4 * LANES), spreader(LANES)
# Ten sums of this many lanes, and their factors, must fit in the registers.
_DOT_LANES = 16 if HAS_WIDE_REGISTERS else 8
load_few, spread_few = loader(4 * _DOT_LANES), spreader(_DOT_LANES)
load_line = loader(4 * FLOATS_PER_LINE)
_DOUBLES_PER_LINE = FLOATS_PER_LINE // 2

# Not a power of two, which would put every row of the tape in the same cache set.
_TILE = 19 * LANES
# Up to this size, reading all tiles' activations back costs less than working them out again.
_MOST_TAPE_BYTES = 4e6

_Sizes = tuple[int, int, int, bool]  # inputs, units, heads, and whether the bottleneck is circular
_Workspace = tuple[_Sizes, bool, Array, Array, Array, Array, Array, Array, Array]


class _Net(NamedTuple):
    """One network's sizes, and where each kind of row starts on its thread's tape."""

    inputs: int
    width: int
    units: int
    heads: int
    circular: bool
    record: int
    residual: int
    slopes: int
    code_slopes: int
    # One tile's activations.
    inverse_radius: int
    hidden: int
    code: int
    features: int  # of each head: the constant, and then the decoding layer
    end: int


# The tape's first rows: one of ones, and two spare. The rest depend on the network's sizes.
_ONES, _SPARE, _FIRST_FREE_ROW = 0, 1, 3


def bind(problem: Problem, trial: Evaluation, running: Tensor) -> Kernel:
    """See `bind_loss`."""
    return lambda _: _evaluate(np.flatnonzero(running), workspace(problem, trial), as_arrays(trial))


def workspace(problem: Problem, trial: Evaluation) -> tuple[Any, ...]:
    """What `evaluate` needs of a problem, with scratch for each thread."""
    shape, threads = problem.architecture, thread_budget()
    rank = trial.output.shape[1]
    sizes = (shape.n_inputs, shape.n_units, shape.n_heads, shape.circular)
    n_tiles = -(-problem.counts.shape[1] // _TILE)
    one, whole = (_lay_out(*sizes, rank - 1, slot).end for slot in (0, n_tiles - 1))
    keeps_all = 4 * whole * _TILE <= _MOST_TAPE_BYTES
    tapes = aligned_empty(threads, whole if keeps_all else one, _TILE)
    tapes[:, _ONES] = 1
    row_size = _whole_lines(shape.n_inputs) + _whole_lines(rank)
    # The spare rows keep one thread's prefetching away from the next one's equations.
    equations = aligned_empty(threads, rank + 8, row_size, dtype=float)
    # A thread's own order of the inputs, the targets if they are others, and the counts.
    data = [problem.series] + ([] if problem.targets is problem.series else [problem.targets])
    ordered = aligned_empty(threads, len(data) * shape.n_inputs + 1, problem.counts.shape[1])
    tensors = torch.cat(data), problem.counts, problem.width, problem.penalty
    return sizes, keeps_all, tapes, equations, ordered, *(tensor.numpy() for tensor in tensors)


@threaded_kernel
def _evaluate(thread: int, n_threads: int, active: Array, work: Any, trial: Any) -> None:
    for b in active[thread::n_threads]:
        evaluate(b, thread, work, trial, training_first(b, thread, work))


@routine
def training_first(b: int, thread: int, work: _Workspace) -> tuple[int, int]:
    """Order the samples: those trained on, those held out, and those that a resample omits.

    Returns how many the gradient needs, and how many the errors need.
    """
    ordered, data, counts = work[4][thread], work[5], work[6][b]
    n_training = 0
    for count in counts:
        n_training += count > 0
    training, held_out, omitted = 0, n_training, len(counts) - 1
    for sample, count in enumerate(counts):
        if count > 0:
            place, training = training, training + 1
        elif count < 0:
            place, held_out = held_out, held_out + 1
        else:
            place, omitted = omitted, omitted - 1
        ordered[-1, np.uint64(place)] = count
        for i in range(len(data)):
            ordered[i, np.uint64(place)] = data[i, sample]
    return -(-training // LANES) * LANES, -(-held_out // LANES) * LANES


@routine
def _lay_out(inputs: int, units: int, heads: int, circular: bool, width: int, slot: int) -> _Net:
    """The rows for a tile whose activations come after those of `slot` others."""
    slopes = _FIRST_FREE_ROW + inputs
    code_slopes, n_activations = slopes + width, 1 + width + units + heads * (1 + width)
    first = code_slopes + units + slot * n_activations
    code = first + 1 + width
    return _Net(
        inputs, width, units, heads, circular, inputs + 2 * units + 2,
        _FIRST_FREE_ROW, slopes, code_slopes,
        first, first + 1, code, code + units, first + n_activations,
    )  # fmt: skip


@inlined_routine
def evaluate(b: int, thread: int, work: _Workspace, trial: Any, ends: tuple[int, int]) -> None:
    """Fill in network `b`'s part of `trial`, once `training_first` has given the `ends`."""
    sizes, keeps_all, tapes, all_equations, ordered, _, _, widths, penalties = work
    tape, equations, width, penalty = tapes[thread], all_equations[thread], widths[b], penalties[b]
    rows = ordered[thread]
    x, y, counts = rows[: sizes[0]], rows[-1 - sizes[0] : -1], rows[-1]
    w, gradient, output = trial.weights[b], trial.gradient[b], trial.output[b]
    n_needed, n_samples = ends
    net = _lay_out(*sizes, width, 0)
    for i in range(net.width + 1):
        for j in range(equations.shape[1]):
            equations[i, j] = 0.0
    for start in range(0, n_samples, _TILE):
        size = min(_TILE, n_samples - start)
        net = _lay_out(*sizes, width, keeps_all * start // _TILE)
        _forward(net, x, w, tape, start, size)
        if start < n_needed:
            needed = min(size, n_needed - start)
            _add_normal_equations(net, y, counts, tape, equations, start, needed)
    n_train = equations[0, _whole_lines(net.inputs)] / net.heads
    shrinkage = _solve(net, equations, output)

    for i in range(len(gradient)):
        gradient[i] = 0.0
    train = held_out = whole = n_held_out = 0.0
    for start in range(0, n_samples, _TILE):
        size = min(_TILE, n_samples - start)
        net = _lay_out(*sizes, width, keeps_all * start // _TILE)
        needed = max(min(size, n_needed - start), 0)
        if n_samples > _TILE and not keeps_all:
            _forward(net, x, w, tape, start, size)
        for p in range(net.units):
            for n in range(0, size, LANES):
                store(tape[net.code_slopes + p], n, spread(0.0))
        for head in range(net.heads):
            sums = _backward_output(
                net, y, counts, output, tape, head, n_train, start, size, needed
            )
            _backward_decoder(net, w, gradient, tape, head, needed)
            train += sums[0]
            held_out += sums[1]
            if head == net.heads - 1:
                whole += sums[0] + sums[1]
                n_held_out += sums[2]
        _backward_encoder(net, x, w, gradient, tape, start, needed)

    for j in range(net.width):
        at = net.units + j * net.record
        for i in range(at, at + net.inputs):
            shrinkage += penalty * w[i] * w[i]
            gradient[i] += 2 * penalty * w[i]
    train /= n_train * net.heads
    trial.objective[b], trial.train_error[b] = train + shrinkage, train
    trial.validation_error[b] = held_out / (n_held_out * net.heads)
    trial.whole_error[b] = whole / (n_train + n_held_out)


@routine
def _tanh(z: Any) -> Any:
    """A rational minimax fit to tanh on |z| <= 7.9, within 2e-7."""
    z = minimum(maximum(z, -7.9), 7.9)
    s = z * z
    above = (((s * -6.25487814e-9 + 7.22407213e-6) * s + 2.70451391e-3) * s + 0.127202539) * s + 1.0
    below = ((s * 1.97791278e-4 + 2.28847168e-2) * s + 0.460534497) * s + 1.0
    return z * above / below


@routine
def _dot(left: Array, right: Array, size: int) -> float:
    sums = spread(0.0)
    for n in range(0, size, LANES):
        sums += load(left, n) * load(right, n)
    return total(sums)


@routine
def _add_dots(
    left: Array, right: Array, start: int, size: int, sums: Array, left_step: int, right_step: int
) -> None:
    """sums[i * left_step + k * right_step] += left[i] . right[k, start:], over `size` samples.

    Rows go two by five, so that seven loads serve ten products. Where they run out, the last
    stands in for the rest.
    """
    last = len(right) - 1
    for i in range(0, len(left), 2):
        first, second = left[i], left[min(i + 1, len(left) - 1)]
        for k in range(0, len(right), 5):
            r0, r1, r2 = right[k], right[min(k + 1, last)], right[min(k + 2, last)]
            r3, r4 = right[min(k + 3, last)], right[min(k + 4, last)]
            u0 = u1 = u2 = u3 = u4 = v0 = v1 = v2 = v3 = v4 = spread_few(0.0)
            for n in range(0, size, _DOT_LANES):
                u, v, at = load_few(first, n), load_few(second, n), start + n
                x0, x1, x2 = load_few(r0, at), load_few(r1, at), load_few(r2, at)
                x3, x4 = load_few(r3, at), load_few(r4, at)
                u0, v0, u1, v1, u2 = u0 + u * x0, v0 + v * x0, u1 + u * x1, v1 + v * x1, u2 + u * x2
                v2, u3, v3, u4, v4 = v2 + v * x2, u3 + u * x3, v3 + v * x3, u4 + u * x4, v4 + v * x4
            block = (u0, u1, u2, u3, u4), (v0, v1, v2, v3, v4)
            for a in range(min(2, len(left) - i)):
                for b in range(min(5, len(right) - k)):
                    place = np.uint64((i + a) * left_step + (k + b) * right_step)
                    sums[place] += total(block[a][b])


@routine
def _two_sums(
    rows: Array, start: int, row_size: int, n_rows: int, first: Array, second: Array, stride: int
) -> tuple[Any, Any]:
    """Two weighted sums of one block of `rows`, which share their loads."""
    u = v = spread(0.0)
    for i in range(n_rows):
        values, at = load(rows, start + i * row_size), np.uint64(i * stride)
        u += values * first[at]
        v += values * second[at]
    return u, v


@routine
def _forward(net: _Net, x: Array, w: Array, tape: Array, start: int, size: int) -> None:
    for j in range(0, net.width, 2):
        k = min(j + 1, net.width - 1)
        first, second = w[net.units + j * net.record :], w[net.units + k * net.record :]
        for n in range(0, size, LANES):
            u, v = _two_sums(x, start + n, x.shape[1], net.inputs, first, second, 1)
            store(tape[net.hidden + j], n, _tanh(u + first[net.inputs]))
            store(tape[net.hidden + k], n, _tanh(v + second[net.inputs]))
    for p in range(net.units):
        at = net.units + net.inputs + 1 + p
        for n in range(0, size, LANES):
            z = spread(w[p])
            for j in range(net.width):
                z += load(tape[net.hidden + j], n) * w[at + j * net.record]
            store(tape[net.code + p], n, z)
    if net.circular:
        for n in range(0, size, LANES):
            u, v = load(tape[net.code], n), load(tape[net.code + 1], n)
            inverse_radius = 1.0 / root(u * u + v * v + LEAST_SQUARED_RADIUS)
            store(tape[net.inverse_radius], n, inverse_radius)
            store(tape[net.code], n, u * inverse_radius)
            store(tape[net.code + 1], n, v * inverse_radius)
    for head in range(net.heads):
        constant = net.features + head * (1 + net.width)
        for n in range(0, size, LANES):
            store(tape[constant], n, spread(1.0))
        for j in range(net.width):
            at = net.units + j * net.record + net.inputs + 1 + net.units
            for n in range(0, size, LANES):
                z = spread(w[at + net.units])
                for p in range(net.units - net.heads + 1 + head):
                    z += load(tape[net.code + p], n) * w[at + p]
                store(tape[constant + 1 + j], n, _tanh(z))


@routine
def _add_normal_equations(
    net: _Net, y: Array, counts: Array, tape: Array, equations: Array, start: int, size: int
) -> None:
    """Add to each row its part of F'CY and then of F'CF's upper triangle, for F the features."""
    rank, step, gram = net.width + 1, equations.shape[1], _whole_lines(net.inputs)
    for head in range(net.heads):
        features = tape[net.features + head * rank :][:rank]
        for j in range(0, rank, 2):
            weighted = tape[_SPARE : _SPARE + min(2, rank - j)]
            for i in range(len(weighted)):
                for n in range(0, size, LANES):
                    train_count = maximum(load(counts, start + n), 0.0)
                    store(weighted[i], n, load(features[j + i], n) * train_count)
            _add_dots(weighted, y, start, size, equations[j], step, 1)
            _add_dots(weighted, features[j:], 0, size, equations[j, gram + j :], step, 1)


@routine
def _solve(net: _Net, equations: Array, output: Array) -> float:
    """Symmetric elimination into `output`. Returns the ridge's part of the objective."""
    rank, gram = net.width + 1, _whole_lines(net.inputs)
    ridge = RIDGE * equations[0, gram]
    for j in range(1, rank):
        equations[j, gram + j] += ridge
    for j in range(rank):
        inverse = 1.0 / equations[j, gram + j]
        for k in range(j + 1, rank):
            _subtract(equations[k], equations[j], equations[j, gram + k] * inverse, gram + rank)
    squares = 0.0
    for j in range(rank - 1, -1, -1):
        inverse = 1.0 / equations[j, gram + j]
        for i in range(net.inputs):
            output[j, i] = value = equations[j, i] * inverse
            squares += value * value if j else 0.0
        for k in range(j):
            _subtract(equations[k], equations[j], equations[k, gram + j] * inverse, gram)
    return RIDGE * squares


@routine
def _whole_lines(n_doubles: int) -> int:
    return -(-n_doubles // _DOUBLES_PER_LINE) * _DOUBLES_PER_LINE


@routine
def _subtract(row: Array, other: Array, factor: float, size: int) -> None:
    for i in range(0, size, _DOUBLES_PER_LINE):
        store(row, i, load_line(row, i) - load_line(other, i) * factor)


@routine
def _backward_output(
    net: _Net, y: Array, counts: Array, output: Array, tape: Array,
    head: int, n_train: float, start: int, size: int, needed: int,
) -> tuple[float, float, float]:  # fmt: skip
    """Fill the decoder's `needed` slopes. Returns two sums of errors and the count held out."""
    # One block of residuals is live at a time, so they are packed into a few cache lines.
    features, residuals = tape[net.features + head * (1 + net.width) + 1], tape[net.residual]
    scale = 2.0 / (n_train * net.heads)
    train = held_out = n_held_out = spread(0.0)
    for n in range(0, size, LANES):
        squared = spread(0.0)
        for i in range(0, net.inputs, 2):
            k = min(i + 1, net.inputs - 1)
            u, v = _two_sums(
                features, n, _TILE, net.width, output[1, i:], output[1, k:], net.inputs
            )
            u += output[0, i] - load(y[i], start + n)
            v += output[0, k] - load(y[k], start + n)
            store(residuals, i * LANES, u)
            store(residuals, k * LANES, v)
            squared += u * u + v * v if k > i else u * u
        count = load(counts, start + n)
        train_count, held_out_count = maximum(count, 0.0), maximum(0.0 - count, 0.0)
        train += squared * train_count
        held_out += squared * held_out_count
        n_held_out += held_out_count
        train_count *= scale
        for j in range(0, net.width if n < needed else 0, 2):
            k = min(j + 1, net.width - 1)
            u, v = _two_sums(residuals, 0, LANES, net.inputs, output[1 + j], output[1 + k], 1)
            first, second = load(features, j * _TILE + n), load(features, k * _TILE + n)
            store(tape[net.slopes + j], n, u * (1.0 - first * first) * train_count)
            store(tape[net.slopes + k], n, v * (1.0 - second * second) * train_count)
    return total(train), total(held_out), total(n_held_out)


@routine
def _backward_decoder(
    net: _Net, w: Array, gradient: Array, tape: Array, head: int, size: int
) -> None:
    slopes, seen = tape[net.slopes : net.slopes + net.width], net.units - net.heads + 1 + head
    at = net.units + net.inputs + 1 + net.units
    for j in range(net.width):
        gradient[at + net.units + j * net.record] += _dot(tape[_ONES], slopes[j], size)
        for p in range(seen):
            gradient[at + p + j * net.record] += _dot(tape[net.code + p], slopes[j], size)
    for p in range(seen):
        for n in range(0, size, LANES):
            z = load(tape[net.code_slopes + p], n)
            for j in range(net.width):
                z += load(slopes[j], n) * w[np.uint64(at + p + j * net.record)]
            store(tape[net.code_slopes + p], n, z)


@routine
def _backward_encoder(
    net: _Net, x: Array, w: Array, gradient: Array, tape: Array, start: int, size: int
) -> None:
    code_slopes = tape[net.code_slopes : net.code_slopes + net.units]
    if net.circular:
        for n in range(0, size, LANES):
            u, v = load(tape[net.code], n), load(tape[net.code + 1], n)
            along_u, along_v = load(code_slopes[0], n), load(code_slopes[1], n)
            turning = (u * along_v - v * along_u) * load(tape[net.inverse_radius], n)
            store(code_slopes[0], n, 0.0 - v * turning)
            store(code_slopes[1], n, u * turning)
    hidden, slopes = tape[net.hidden :][: net.width], tape[net.slopes :][: net.width]
    at_bias = net.units + net.inputs
    for j in range(net.width):
        bias = spread(0.0)
        for n in range(0, size, LANES):
            slope = spread(0.0)
            for p in range(net.units):
                slope += load(code_slopes[p], n) * w[np.uint64(at_bias + 1 + p + j * net.record)]
            value = load(hidden[j], n)
            slope *= 1.0 - value * value
            store(slopes[j], n, slope)
            bias += slope
        gradient[at_bias + j * net.record] += total(bias)
        for p in range(net.units):
            gradient[at_bias + 1 + p + j * net.record] += _dot(code_slopes[p], hidden[j], size)
    for p in range(net.units):
        gradient[p] += _dot(tape[_ONES], code_slopes[p], size)
    _add_dots(slopes, x, start, size, gradient[net.units :], net.record, 1)
