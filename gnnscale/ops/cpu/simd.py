"""A vector of floats as a Numba type, so that a kernel can keep its sums in registers.

Numba's own vectoriser goes through memory between loop iterations. These vectors add and
multiply with the usual operators; LLVM maps them to whatever registers the CPU has.
A mask is an integer with a bit for each lane. Offsets count elements from an array's start.
"""

import operator
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = codegen.get_host_cpu_features()
HAS_BF16 = "+avx512bf16" in _FEATURES
STRIP = 64  # lanes of a row that are moved at once, and the bits of a mask
# Lanes of a product's accumulator: six of them must fit the CPU's registers.
PANEL = 64 if "+avx512f" in _FEATURES else 16

_FLAGS = ("contract", "reassoc", "nsz")
_I32 = ir.IntType(32)
_I64 = ir.IntType(64)
_FLOAT = ir.FloatType()


class _BFloat(ir.HalfType):
    def __str__(self) -> str:
        return "bfloat"


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(_FLOAT, lanes)
        super().__init__(f"Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, shape, name)
    return builder.call(function, arguments, **options)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def _lanes(builder: Any, mask: Any, vector: Vector) -> Any:
    bits = builder.trunc(mask, ir.IntType(vector.lanes))
    return builder.bitcast(bits, ir.VectorType(ir.IntType(1), vector.lanes))


def _spread(builder: Any, scalar: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, _I32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, lanes)(None))


def _take(builder: Any, first: Any, second: Any, lanes: range) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(lanes))(list(lanes)))


def _loader(vector: Vector) -> Any:
    def load(_: Any, array: Any, offset: Any, mask: Any) -> Any:
        """The floats at `offset`. Lanes outside the mask are zero, and their memory is not read."""

        def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
            address = _address(context, builder, array, *values[:2])
            address = builder.bitcast(address, vector.llvm.as_pointer())
            lanes = _lanes(builder, values[2], vector)
            zero = vector.llvm(None)
            name = f"llvm.masked.load.v{vector.lanes}f32.p0"
            return _call(builder, name, vector.llvm, address, _I32(4), lanes, zero)

        return vector(array, types.int64, types.int64), build

    return intrinsic(load)


def _zeros(vector: Vector) -> Any:
    return intrinsic(lambda _: (vector(), lambda *_: vector.llvm(None)))


load = _loader(Vector(STRIP))
zeros = _zeros(Vector(STRIP))
load_panel = _loader(Vector(PANEL))
zero_panel = _zeros(Vector(PANEL))


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any, mask: Any) -> Any:
    """Write the lanes inside the mask at `offset`."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, *values[:2])
        address = builder.bitcast(address, vector.llvm.as_pointer())
        lanes = _lanes(builder, values[3], vector)
        name = f"llvm.masked.store.v{vector.lanes}f32.p0"
        _call(builder, name, ir.VoidType(), values[2], address, _I32(4), lanes)

    return types.void(array, types.int64, vector, types.int64), build


@intrinsic
def element(_: Any, array: Any, offset: Any) -> Any:
    """One element of an array of any rank, without the test for a negative index."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values))

    return array.dtype(array, types.int64), build


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring an element's cache line in. Any offset is safe."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(2), _I32(1))

    return types.void(array, types.int64), build


@intrinsic
def keep(_: Any, vector: Any, mask: Any) -> Any:
    """The vector with zeros outside the mask."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(_lanes(builder, values[1], vector), values[0], vector.llvm(None))

    return vector(vector, types.int64), build


def _comparison(relation: str) -> Any:
    def compare(_: Any, vector: Any) -> Any:
        """The mask of the lanes that stand in the relation to zero, or are NaN."""

        def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return builder.bitcast(
                builder.fcmp_unordered(relation, values[0], vector.llvm(None)), _I64
            )

        return types.int64(vector), build

    return intrinsic(compare)


positive = _comparison(">")
nonzero = _comparison("!=")


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{vector.lanes}f32"
        return _call(builder, name, _FLOAT, _FLOAT(0), values[0], fastmath=_FLAGS)

    return types.float32(vector), build


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])


@intrinsic
def pair(_: Any, low: Any, high: Any) -> Any:
    """Two vectors rounded to bfloat16, and packed lane by lane into the bits of one."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        words = ir.VectorType(_I32, low.lanes)
        first, second = (
            builder.add(builder.bitcast(value, words), words(0x8000)) for value in values
        )
        packed = builder.or_(builder.lshr(first, words(16)), builder.and_(second, words(-0x10000)))
        return builder.bitcast(packed, low.llvm)

    return low(low, high), build


@intrinsic
def add_pairs(_: Any, sums: Any, scalar: Any, panel: Any) -> Any:
    """`sums` plus the dot product of one pair with the pair in each lane. Needs HAS_BF16."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if not HAS_BF16:
            return sums.llvm(float("nan"))
        halves = ir.VectorType(_BFloat(), 32)
        floats = ir.VectorType(_FLOAT, 16)
        parts = []
        left = builder.bitcast(_spread(builder, values[1], 16), halves)
        for first in range(0, PANEL, 16):
            part, right = (_take(builder, v, v, range(first, first + 16)) for v in values[::2])
            right = builder.bitcast(right, halves)
            parts.append(
                _call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", floats, part, right, left)
            )
        front, back = (_take(builder, parts[i], parts[i + 1], range(32)) for i in (0, 2))
        return _take(builder, front, back, range(64))

    return sums(sums, types.float32, panel), build


def _define(operators: list[Any], instruction: str) -> None:
    """Give vectors an operator whose left side is a vector or a number."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
            first, second = values
            if left != right:
                first = _spread(builder, first, right.lanes)
            return getattr(builder, instruction)(first, second, flags=_FLAGS)

        return right(left if left == right else types.float32, right), build

    def choose(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if isinstance(right, Vector) else None

    for symbol in operators:
        overload(symbol, jit_options={"forceinline": True})(choose)


_define([operator.add, operator.iadd], "fadd")
_define([operator.mul], "fmul")
