"""The networks' errors and gradients on CUDA, in three kernels.

The first sums the output layer's normal equations, the second solves them, and the third takes the
errors back through the network. The first and third have a program for each part of each network's
samples, so that a few networks on a long record still fill the device.

The inputs and the hidden layers are padded to a power of two, at least the 16 that `tl.dot` takes.
Row 0 of the hidden layers stands for the constant that the output layer's bias multiplies. The
bottleneck is too narrow for that padding, so what belongs to its units is a tuple, one item a unit.
"""

# Triton has no `append`, so tuples grow by `+=`, which mypy takes for a change of type.
# mypy: disable-error-code="assignment, misc"

import torch
import triton
import triton.language as tl
from torch import Tensor

from nlpca.core.autoencoder.architecture import LEAST_SQUARED_RADIUS, Architecture
from nlpca.core.autoencoder.network import RIDGE, TanhNetwork
from nlpca.core.autoencoder.optimiser.problem import LANES, Evaluation, Kernel, Problem, whole_lanes

# Up to these sizes the kernels need less than `backend.TRITON_SHARED_MEMORY`.
_LARGEST_LAYER, _LARGEST_BOTTLENECK = 64, 16
_LEAST_FOR_A_DOT = 16
_SAMPLES_IN_A_PART, _MOST_PARTS = 256, 128
_RIDGE, _LEAST_SQUARED_RADIUS = tl.constexpr(RIDGE), tl.constexpr(LEAST_SQUARED_RADIUS)


def supports(shape: TanhNetwork, n_weights: int) -> bool:
    """Whether the layers are small enough for these kernels. Larger ones suit cuBLAS anyway."""
    widest = max(shape.n_inputs, shape.n_features(n_weights))
    return widest <= _LARGEST_LAYER and shape.n_units <= _LARGEST_BOTTLENECK


def constants(shape: Architecture, n_rows: int) -> dict[str, float]:
    """The sizes that the kernels are compiled for."""
    return {
        "INPUTS": shape.n_inputs,
        "PADDED_INPUTS": max(_LEAST_FOR_A_DOT, triton.next_power_of_2(shape.n_inputs)),
        "PADDED_ROWS": max(_LEAST_FOR_A_DOT, triton.next_power_of_2(n_rows)),
        "UNITS": shape.n_units,
        "HEADS": shape.n_heads,
        "CIRCULAR": shape.circular,
        "TILE": LANES // 2,  # more samples at once overflow the registers
    }


def options(sizes: dict[str, float]) -> dict[str, int]:
    """For the compiler: a warp for each 16 rows of the largest layer, with all its registers."""
    n_warps = int(max(sizes["PADDED_INPUTS"], sizes["PADDED_ROWS"])) // _LEAST_FOR_A_DOT
    return {"num_warps": n_warps, "maxnreg": 255, "enable_fp_fusion": True}


def bind(problem: Problem, trial: Evaluation, running: Tensor) -> Kernel:
    """See `bind_loss`."""
    (n_networks, n_samples), n_weights = problem.counts.shape, trial.weights.shape[1]
    n_rows, sizes = trial.output.shape[1], constants(problem.architecture, trial.output.shape[1])
    rows, inputs = int(sizes["PADDED_ROWS"]), int(sizes["PADDED_INPUTS"])
    # They depend on the record alone, so that no network's rounding depends on its batch.
    part_size = whole_lanes(max(_SAMPLES_IN_A_PART, n_samples // _MOST_PARTS))
    grid = n_networks, triton.cdiv(n_samples, part_size)
    grams, moments, gradients, errors = (
        trial.weights.new_zeros(*grid, size) for size in (rows**2, rows * inputs, n_weights, 4)
    )
    totals = torch.stack([(side * problem.counts).clamp_(min=0).sum(1) for side in (1, -1)], 1)
    data = running, problem.width, problem.series, problem.targets, problem.counts, trial.weights
    shapes = n_samples, part_size, n_weights

    def evaluate(active: Tensor) -> None:
        with torch.cuda.device_of(running):
            sum_normal_equations[grid](*data, grams, moments, *shapes, **sizes, **options(sizes))
            solve_output_layers[(n_networks,)](
                running, problem.width, grams, moments, trial.output, grid[1], n_rows,
                sizes["INPUTS"], inputs, rows, **options(sizes),
            )  # fmt: skip
            sum_errors_and_gradients[grid](
                *data, trial.output, problem.penalty, totals, gradients, errors, *shapes, n_rows,
                **sizes, **options(sizes),
            )  # fmt: skip
        torch.sum(gradients, 1, out=trial.gradient)
        results = trial.objective, trial.train_error, trial.validation_error, trial.whole_error
        for parts, result in zip(errors.unbind(2), results, strict=True):
            torch.sum(parts, 1, out=result)

    return evaluate


@triton.jit
def _times(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """a @ b on tensor cores, to about six digits.

    They keep ten bits of each factor, too few for the normal equations and the line search. So the
    rest of each is multiplied as well. Triton's own "tf32x3" spends a fifth more on infinities.
    """
    a_high, b_high = _leading_bits(a), _leading_bits(b)
    product = tl.dot(a - a_high, b_high, input_precision="tf32")
    product = tl.dot(a_high, b - b_high, product, input_precision="tf32")
    return tl.dot(a_high, b_high, product, input_precision="tf32")


@triton.jit
def _leading_bits(x: tl.tensor) -> tl.tensor:
    return (x.to(tl.int32, bitcast=True) & -(2**13)).to(tl.float32, bitcast=True)


@triton.jit
def _tanh(z: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * z) - 1


@triton.jit
def _outer_sum(columns: tl.tuple, rows: tl.tuple, COUNT: tl.constexpr) -> tl.tensor:
    """The sum of the outer products of the first `COUNT` columns and rows."""
    total = columns[0][:, None] * rows[0][None, :]
    for unit in tl.static_range(1, COUNT):
        total += columns[unit][:, None] * rows[unit][None, :]
    return total


@triton.jit
def _encode(
    x: tl.tensor, w1: tl.tensor, b1: tl.tensor, w2: tl.tuple, b2: tl.tuple,
    CIRCULAR: tl.constexpr,
) -> tuple[tl.tensor, tl.tuple, tl.tensor]:  # fmt: skip
    hidden = _tanh(_times(w1, x) + b1[:, None])
    code = ()
    for unit in tl.static_range(len(w2)):
        code += (tl.sum(w2[unit][:, None] * hidden, 0) + b2[unit],)
    inverse_radius = 1.0
    if CIRCULAR:
        inverse_radius = tl.rsqrt(code[0] * code[0] + code[1] * code[1] + _LEAST_SQUARED_RADIUS)
        code = code[0] * inverse_radius, code[1] * inverse_radius
    return hidden, code, inverse_radius


@triton.jit
def _features(
    code: tl.tuple, w3: tl.tuple, b3: tl.tensor, row: tl.tensor, SEEN: tl.constexpr
) -> tl.tensor:
    return tl.where(row[:, None] == 0, 1.0, _tanh(_outer_sum(w3, code, SEEN) + b3[:, None]))


@triton.jit
def _places(
    row: tl.tensor, pc: tl.tensor, INPUTS: tl.constexpr, UNITS: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """Where w1, b1, unit 0's w2 and w3, and b3 lie in a network's weights: see `network`."""
    records = UNITS + (row - 1) * (INPUTS + 2 * UNITS + 2)
    b1 = records + INPUTS
    return records[:, None] + pc[None, :], b1, b1 + 1, b1 + 1 + UNITS, b1 + 1 + 2 * UNITS


@triton.jit
def _load_layers(
    weights: tl.tensor, width: tl.tensor, row: tl.tensor, pc: tl.tensor,
    INPUTS: tl.constexpr, UNITS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tuple, tl.tuple, tl.tuple, tl.tensor]:  # fmt: skip
    at_w1, at_b1, at_w2, at_w3, at_b3 = _places(row, pc, INPUTS, UNITS)
    is_row = (row >= 1) & (row <= width)
    w1 = tl.load(weights + at_w1, is_row[:, None] & (pc < INPUTS)[None, :], 0.0)
    b1, b3 = tl.load(weights + at_b1, is_row, 0.0), tl.load(weights + at_b3, is_row, 0.0)
    w2, b2, w3 = (), (), ()
    for unit in tl.static_range(UNITS):
        w2 += (tl.load(weights + at_w2 + unit, is_row, 0.0),)
        b2 += (tl.load(weights + unit),)
        w3 += (tl.load(weights + at_w3 + unit, is_row, 0.0),)
    return w1, b1, w2, b2, w3, b3


@triton.jit
def _load_tile(
    series: tl.tensor, targets: tl.tensor, counts: tl.tensor, start: tl.tensor,
    n_samples: tl.tensor, pc: tl.tensor, INPUTS: tl.constexpr, TILE: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """The inputs, targets and counts of `TILE` samples. A record is a whole number of tiles."""
    samples, is_pc = start + tl.arange(0, TILE), (pc < INPUTS)[:, None]
    at = pc[:, None] * n_samples + samples[None, :]
    x, y = tl.load(series + at, is_pc, 0.0), tl.load(targets + at, is_pc, 0.0)
    return x, y, tl.load(counts + samples)


@triton.jit
def _matrix(start: tl.tensor, index: tl.tensor, row: tl.tensor, column: tl.tensor) -> tl.tensor:
    """The addresses of the matrix numbered `index`, in an array of such."""
    return start + (index * row.shape[0] + row[:, None]) * column.shape[0] + column[None, :]


@triton.jit
def _added(totals: tl.tuple, terms: tl.tuple) -> tl.tuple:
    """`totals` with `terms` added to the leading ones."""
    sums = ()
    for unit in tl.static_range(len(totals)):
        sums += (totals[unit] + terms[unit] if unit < len(terms) else totals[unit],)
    return sums


@triton.jit
def sum_normal_equations(
    running: tl.tensor, widths: tl.tensor, series: tl.tensor, targets: tl.tensor,
    counts: tl.tensor, weights: tl.tensor, grams: tl.tensor, moments: tl.tensor,
    n_samples: tl.tensor, part_size: tl.tensor, n_weights: tl.tensor,
    INPUTS: tl.constexpr, PADDED_INPUTS: tl.constexpr, PADDED_ROWS: tl.constexpr,
    UNITS: tl.constexpr, HEADS: tl.constexpr, CIRCULAR: tl.constexpr, TILE: tl.constexpr,
) -> None:  # fmt: skip
    """F'CF and F'CY over one part of one network's samples. F is the output layer's input."""
    network, part = tl.program_id(0).to(tl.int64), tl.program_id(1)
    if tl.load(running + network):
        row, pc = tl.arange(0, PADDED_ROWS), tl.arange(0, PADDED_INPUTS)
        width, counts = tl.load(widths + network).to(tl.int32), counts + network * n_samples
        weights += network * n_weights
        w1, b1, w2, b2, w3, b3 = _load_layers(weights, width, row, pc, INPUTS, UNITS)
        gram = tl.zeros((PADDED_ROWS, PADDED_ROWS), tl.float32)
        moment = tl.zeros((PADDED_ROWS, PADDED_INPUTS), tl.float32)
        start, end = part * part_size, tl.minimum((part + 1) * part_size, n_samples)
        while start < end:
            x, y, count = _load_tile(series, targets, counts, start, n_samples, pc, INPUTS, TILE)
            code = _encode(x, w1, b1, w2, b2, CIRCULAR)[1]
            # A hierarchical network's heads see its first 1, 2, ... units.
            for seen in tl.static_range(UNITS - HEADS + 1, UNITS + 1):
                features = _features(code, w3, b3, row, seen)
                weighted = features * tl.maximum(count, 0.0)[None, :]
                gram += _times(weighted, tl.trans(features))
                moment += _times(weighted, tl.trans(y))
            start += TILE
        index = network * tl.num_programs(1) + part
        tl.store(_matrix(grams, index, row, row), gram)
        tl.store(_matrix(moments, index, row, pc), moment)


@triton.jit(do_not_specialize=["n_parts", "n_rows"])
def solve_output_layers(
    running: tl.tensor, widths: tl.tensor, grams: tl.tensor, moments: tl.tensor,
    outputs: tl.tensor, n_parts: tl.tensor, n_rows: tl.tensor,
    INPUTS: tl.constexpr, PADDED_INPUTS: tl.constexpr, PADDED_ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Gauss-Jordan elimination in float64, a row or column being picked out by a masked sum."""
    network = tl.program_id(0).to(tl.int64)
    if tl.load(running + network):
        row, pc = tl.arange(0, PADDED_ROWS), tl.arange(0, PADDED_INPUTS)
        left = tl.zeros((PADDED_ROWS, PADDED_ROWS), tl.float64)
        right = tl.zeros((PADDED_ROWS, PADDED_INPUTS), tl.float64)
        index = network * n_parts
        while index < (network + 1) * n_parts:
            left += tl.load(_matrix(grams, index, row, row))
            right += tl.load(_matrix(moments, index, row, pc))
            index += 1
        n_terms = tl.sum(tl.where((row[:, None] == 0) & (row[None, :] == 0), left, 0.0))
        left += tl.where((row[:, None] == row[None, :]) & (row[:, None] > 0), _RIDGE * n_terms, 0.0)

        j, width = 0, tl.load(widths + network).to(tl.int32)
        while j <= width:
            here = row[:, None] == j
            column = tl.sum(tl.where(row[None, :] == j, left, 0.0), 1)
            inverse = 1 / tl.sum(tl.where(row == j, column, 0.0))
            left_row = tl.sum(tl.where(here, left, 0.0), 0)[None, :] * inverse
            right_row = tl.sum(tl.where(here, right, 0.0), 0)[None, :] * inverse
            left = tl.where(here, left_row, left - column[:, None] * left_row)
            right = tl.where(here, right_row, right - column[:, None] * right_row)
            j += 1
        at = outputs + (network * n_rows + row[:, None]) * INPUTS + pc[None, :]
        tl.store(at, right, (row <= width)[:, None] & (pc < INPUTS)[None, :])


@triton.jit(do_not_specialize=["n_rows"])
def sum_errors_and_gradients(
    running: tl.tensor, widths: tl.tensor, series: tl.tensor, targets: tl.tensor,
    counts: tl.tensor, weights: tl.tensor, outputs: tl.tensor, penalties: tl.tensor,
    totals: tl.tensor, gradients: tl.tensor, errors: tl.tensor,
    n_samples: tl.tensor, part_size: tl.tensor, n_weights: tl.tensor, n_rows: tl.tensor,
    INPUTS: tl.constexpr, PADDED_INPUTS: tl.constexpr, PADDED_ROWS: tl.constexpr,
    UNITS: tl.constexpr, HEADS: tl.constexpr, CIRCULAR: tl.constexpr, TILE: tl.constexpr,
) -> None:  # fmt: skip
    """One part's terms in a network's gradient and four errors. Part 0 has the penalties too.

    `totals` are each network's counts of the samples that it trains on, and that it holds out.
    """
    network, part = tl.program_id(0).to(tl.int64), tl.program_id(1)
    if tl.load(running + network):
        row, pc = tl.arange(0, PADDED_ROWS), tl.arange(0, PADDED_INPUTS)
        width, counts = tl.load(widths + network).to(tl.int32), counts + network * n_samples
        weights += network * n_weights
        w1, b1, w2, b2, w3, b3 = _load_layers(weights, width, row, pc, INPUTS, UNITS)
        is_row, is_pc = (row >= 1) & (row <= width), (pc < INPUTS)[None, :]
        at_output = outputs + (network * n_rows + row[:, None]) * INPUTS + pc[None, :]
        output = tl.load(at_output, (row <= width)[:, None] & is_pc, 0.0)
        n_train, n_held_out = tl.load(totals + 2 * network), tl.load(totals + 2 * network + 1)
        penalty = tl.load(penalties + network, part == 0, 0.0)
        ridge = tl.where(is_row & (part == 0), _RIDGE, 0.0)[:, None]
        shrinkage = tl.sum(ridge * output * output + penalty * w1 * w1)

        g_w1, g_b1, g_b3 = 2 * penalty * w1, tl.zeros_like(b1), tl.zeros_like(b3)
        g_w2, g_w3 = [tl.zeros_like(w) for w in w2], [tl.zeros_like(w) for w in w3]
        g_b2 = [tl.zeros_like(b) for b in b2]
        train, held_out, whole = 0.0, 0.0, 0.0
        start, end = part * part_size, tl.minimum((part + 1) * part_size, n_samples)
        while start < end:
            x, y, count = _load_tile(series, targets, counts, start, n_samples, pc, INPUTS, TILE)
            shares = tl.maximum(count, 0.0) * (1 / (HEADS * n_train))
            hidden, code, inverse_radius = _encode(x, w1, b1, w2, b2, CIRCULAR)
            code_slopes = [tl.zeros_like(values) for values in code]
            for seen in tl.static_range(UNITS - HEADS + 1, UNITS + 1):
                features = _features(code, w3, b3, row, seen)
                residual = _times(tl.trans(output), features) - y
                squared = tl.sum(residual * residual, 0)
                train += tl.sum(squared * shares)
                held_out += tl.sum(squared * tl.maximum(-count, 0.0))
                if seen == UNITS:
                    whole += tl.sum(squared * tl.abs(count))
                slopes = _times(output, residual) * (1 - features * features) * 2 * shares[None, :]
                g_b3 += tl.sum(slopes, 1)
                g_w3 = _added(g_w3, [tl.sum(slopes * u[None, :], 1) for u in code[:seen]])
                back = [tl.sum(slopes * w[:, None], 0) for w in w3[:seen]]
                code_slopes = _added(code_slopes, back)
            if CIRCULAR:
                turning = (code[0] * code_slopes[1] - code[1] * code_slopes[0]) * inverse_radius
                code_slopes = -code[1] * turning, code[0] * turning
            g_w2 = _added(g_w2, [tl.sum(hidden * u[None, :], 1) for u in code_slopes])
            g_b2 = _added(g_b2, [tl.sum(u) for u in code_slopes])
            hidden_slopes = _outer_sum(w2, code_slopes, UNITS) * (1 - hidden * hidden)
            g_w1 += _times(hidden_slopes, tl.trans(x))
            g_b1 += tl.sum(hidden_slopes, 1)
            start += TILE

        index = network * tl.num_programs(1) + part
        gradients, errors = gradients + index * n_weights, errors + index * 4
        at_w1, at_b1, at_w2, at_w3, at_b3 = _places(row, pc, INPUTS, UNITS)
        tl.store(gradients + at_w1, g_w1, is_row[:, None] & is_pc)
        tl.store(gradients + at_b1, g_b1, is_row)
        tl.store(gradients + at_b3, g_b3, is_row)
        for unit in tl.static_range(UNITS):
            tl.store(gradients + at_w2 + unit, g_w2[unit], is_row)
            tl.store(gradients + unit, g_b2[unit])
            tl.store(gradients + at_w3 + unit, g_w3[unit], is_row)
        tl.store(errors, train + shrinkage)
        tl.store(errors + 1, train)
        tl.store(errors + 2, held_out / (HEADS * n_held_out))
        tl.store(errors + 3, whole / (n_train + n_held_out))
