"""Explicit SIMD vectors for Numba kernels.

Numba's own vectoriser keeps to 256 bits, and adds alias checks and scalar tails that cost more than
these kernels' short loops. LLVM splits these vectors into the machine's widest registers.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

# For functions that only kernels call. They keep no reference counts, which are atomic, so that
# threads sharing an array do not fight over them; and wrappers for Python would be slow to compile.
_BARE: Any = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
routine = extending.register_jitable(error_model="numpy", **_BARE)
# Each level of calls is optimised again with all below it, so a large routine is merged upward.
inlined_routine = njit(inline="always")
# Its type hints keep the typing context as a first argument, which callers do not pass.
intrinsic: Any = extending.intrinsic

FLOATS_PER_LINE = 16  # float32 values in a cache line
# With AVX-512 there are 32 registers of 16 floats. Other CPUs have a quarter of that room.
HAS_WIDE_REGISTERS = torch.backends.cpu.get_cpu_capability() == "AVX512"


def aligned_empty(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    """Scratch that starts on a cache line. NumPy's memory, unlike torch's, comes in huge pages."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(n_bytes + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:n_bytes].view(dtype).reshape(shape)


class Lanes(types.Type):
    """The Numba type of `count` floats that are worked on at once."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def loader(n_bytes: int) -> Any:
    """A `load(array, offset)` for `n_bytes` of a C-contiguous array, from an element. Unchecked."""

    @intrinsic
    def load(_: Any, array: Any, offset: Any) -> Any:
        lanes = Lanes(array.dtype, n_bytes * 8 // array.dtype.bitwidth)

        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            vector = context.get_value_type(lanes)
            return builder.load(
                _address(context, builder, array, args, vector), align=1, typ=vector
            )

        return lanes(array, types.intp), generate

    return load


def spreader(count: int) -> Any:
    """A `spread(number)` that puts one number in each of `count` float32 lanes."""
    lanes = Lanes(types.float32, count)

    @intrinsic
    def spread(_: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return _as_vector(context, builder, lanes, number, args[0])

        return lanes(number), generate

    return spread


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """The inverse of a `load`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args, args[2].type), align=1)

    return types.none(array, types.intp, lanes), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring an element into the L2 cache. An offset beyond the array does no harm."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, array, args, cgutils.int8_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 2, 1))])  # read, L2, data

    return types.none(array, types.intp), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum over the lanes."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        zero = args[0].type.element(-0.0)
        add = _llvm_function(builder, "vector.reduce.fadd", lanes, zero.type, zero, *args)
        return builder.call(add, [zero, *args], fastmath=("reassoc",))

    return lanes.dtype(lanes), generate


@intrinsic
def least(_: Any, lanes: Any) -> Any:
    """The least of the lanes, of which none may be NaN."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        reduce = _llvm_function(builder, "vector.reduce.fmin", lanes, args[0].type.element, *args)
        return builder.call(reduce, args, fastmath=("nnan",))

    return lanes.dtype(lanes), generate


@intrinsic
def claim(_: Any, counter: Any) -> Any:
    """Add 1 to `counter[0]`, an int64, and give what it was. No two threads get the same number."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), generate


@intrinsic
def root(_: Any, lanes: Any) -> Any:
    """The square root of each lane."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.call(_llvm_function(builder, "sqrt", lanes, args[0].type, *args), args)

    return lanes(lanes), generate


def _llvm_function(builder: Any, name: str, lanes: Lanes, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in args])
    full_name = f"llvm.{name}.v{lanes.count}f{lanes.dtype.bitwidth}"
    return cgutils.get_or_insert_function(builder.module, signature, full_name)


def _address(context: Any, builder: Any, array_type: Any, args: Any, vector: Any) -> Any:
    data = context.make_array(array_type)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _as_vector(context: Any, builder: Any, lanes: Lanes, kind: Any, value: Any) -> Any:
    if isinstance(kind, Lanes):
        return value
    blank = context.get_value_type(lanes)(ir.Undefined)
    number = context.cast(builder, value, kind, lanes.dtype)
    lone = builder.insert_element(blank, number, cgutils.int32_t(0))
    return builder.shuffle_vector(lone, blank, ir.VectorType(cgutils.int32_t, lanes.count)(None))


def _lanewise(operation: Callable[[Any, Any, Any], Any], result: Any = None) -> Any:
    """An intrinsic of two vectors, or of a vector and a number that stands in every lane."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pairs = zip(signature.args, args, strict=True)
            return operation(builder, *(_as_vector(context, builder, lanes, *x) for x in pairs))

        return (result or lanes)(left, right), generate

    return apply


def _comparison(symbol: str) -> Any:
    """It gives an integer with one bit for each lane."""

    def compare(builder: Any, left: Any, right: Any) -> Any:
        bits = builder.bitcast(
            builder.fcmp_ordered(symbol, left, right), ir.IntType(left.type.count)
        )
        return builder.zext(bits, ir.IntType(64))

    return _lanewise(compare, types.int64)


def _define(opcode: str, *symbols: Any) -> None:
    # "contract" lets a multiplication and an addition become one instruction.
    apply = _lanewise(lambda builder, a, b: getattr(builder, opcode)(a, b, flags=["contract"]))

    def choose(left: Any, right: Any) -> Any:
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)
        return None

    for symbol in symbols:
        overload(symbol, strict=False)(choose)


minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
below, at_most = _comparison("<"), _comparison("<=")
_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
