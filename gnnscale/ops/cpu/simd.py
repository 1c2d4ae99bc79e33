"""A vector of floats as a Numba type, so that a kernel can keep its sums in registers.

Numba's own vectoriser goes through memory between loop iterations. These vectors add and
multiply with the usual operators; LLVM maps them to whatever registers the CPU has.
A mask is an integer with a bit for each lane. Offsets count elements from an array's start.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, overload, register_model

from gnnscale.ops.cpu.jit import inlined

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = codegen.get_host_cpu_features()
HAS_BF16 = "+avx512bf16" in _FEATURES
_HAS_LANE_MASKS = "+avx512f" in _FEATURES
REGISTER = 16 if _HAS_LANE_MASKS else 8 if "+avx," in f"{_FEATURES}," else 4  # lanes of one
STRIP = 64  # lanes of a row that are moved at once, and the bits of a mask
# Lanes of a product's accumulator: six of them must fit the CPU's registers.
PANEL = 64 if _HAS_LANE_MASKS else 16

_FLAGS = ("contract", "reassoc", "nsz")
_VOID = ir.VoidType()
_I1 = ir.IntType(1)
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


def _spread(builder: Any, scalar: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, _I32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, lanes)(None))


def _take(builder: Any, first: Any, second: Any, lanes: range) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(lanes))(list(lanes)))


def _join(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        lanes = range(2 * parts[0].type.count)
        parts = [_take(builder, parts[i], parts[i + 1], lanes) for i in range(0, len(parts), 2)]
    return parts[0]


def _lanes(builder: Any, mask: Any, lanes: int) -> Any:
    """A mask's bits as a vector of booleans."""
    if _HAS_LANE_MASKS:
        return builder.bitcast(builder.trunc(mask, ir.IntType(lanes)), ir.VectorType(_I1, lanes))
    # LLVM would do that a lane at a time. Here each lane tests its own bit of a copy of the mask.
    words = ir.VectorType(_I32, lanes)
    halves = builder.bitcast(mask, ir.VectorType(_I32, 2))
    copies = builder.shuffle_vector(halves, halves, words([lane // 32 for lane in range(lanes)]))
    bits = builder.and_(copies, words([1 << lane % 32 for lane in range(lanes)]))
    return builder.icmp_unsigned("!=", bits, words(None))


def _move(builder: Any, count: Any, lanes: int, move: Callable[[int, Any], None]) -> None:
    """Call `move(register, mask)` for the first `count` lanes. A mask of None means all of it.

    Only the last register is masked, and none after it is touched: a masked move is slow without
    AVX-512, and with it still waits for the memory that it leaves out.
    """
    registers = range(lanes // REGISTER)
    done = builder.append_basic_block()
    with builder.if_then(builder.icmp_signed(">=", count, _I64(lanes))):
        for register in registers:
            move(register, None)
        builder.branch(done)
    numbers = ir.VectorType(_I32, REGISTER)(list(range(REGISTER)))
    rest = _spread(builder, builder.trunc(builder.and_(count, _I64(REGISTER - 1)), _I32), REGISTER)
    last_mask = builder.icmp_signed("<", numbers, rest)
    for register in registers:
        with builder.if_then(builder.icmp_signed("<", count, _I64((register + 1) * REGISTER))):
            with builder.if_then(builder.icmp_signed(">", count, _I64(register * REGISTER))):
                move(register, last_mask)
            builder.branch(done)
        move(register, None)
    builder.branch(done)
    builder.position_at_end(done)


def _register_at(builder: Any, address: Any, register: int) -> Any:
    shape = ir.VectorType(address.type.pointee, REGISTER)
    return builder.bitcast(builder.gep(address, [_I64(register * REGISTER)]), shape.as_pointer())


def _masked(name: str, shape: Any) -> str:
    return f"llvm.masked.{name}.v{shape.count}{shape.element.intrinsic_name}.p0"


def _widened(builder: Any, elements: Any, dtype: Any) -> Any:
    """Floats from an array's elements. Those of type uint16 are the bits of bfloat16 numbers."""
    floats = ir.VectorType(_FLOAT, elements.type.count)
    words = ir.VectorType(_I32, elements.type.count)
    if dtype == types.uint16:
        return builder.bitcast(builder.shl(builder.zext(elements, words), words(16)), floats)
    return builder.sitofp(elements, floats) if dtype == types.int16 else elements


def _narrowed(builder: Any, floats: Any, dtype: Any) -> Any:
    """The nearest elements of that type."""
    lanes = floats.type.count
    words = ir.VectorType(_I32, lanes)
    if dtype == types.uint16:
        bits = builder.lshr(builder.add(builder.bitcast(floats, words), words(0x8000)), words(16))
    elif dtype == types.int16:  # adding this leaves the whole number in the low bits
        bits = builder.bitcast(builder.fadd(floats, floats.type(1.5 * 2**23)), words)
    else:
        return floats
    return builder.trunc(bits, ir.VectorType(ir.IntType(16), lanes))


def _loader(vector: Vector) -> Any:
    def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
        """At most `count` elements from `offset`. Other lanes are zero, and are not read."""

        def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
            address = _address(context, builder, array, *values[:2])
            shape = ir.VectorType(address.type.pointee, REGISTER)
            pieces = [
                cgutils.alloca_once_value(builder, shape(None))
                for _ in range(vector.lanes // REGISTER)
            ]

            def move(register: int, mask: Any) -> None:
                at = _register_at(builder, address, register)
                if mask is None:
                    piece = builder.load(at, align=2)
                else:
                    name = _masked("load", shape)
                    piece = _call(builder, name, shape, at, _I32(2), mask, shape(None))
                builder.store(piece, pieces[register])

            _move(builder, values[2], vector.lanes, move)
            return _widened(builder, _join(builder, [*map(builder.load, pieces)]), array.dtype)

        return vector(array, types.int64, types.int64), build

    return intrinsic(load)


def _zeros(vector: Vector) -> Any:
    return intrinsic(lambda _: (vector(), lambda *_: vector.llvm(None)))


load = _loader(Vector(STRIP))
zeros = _zeros(Vector(STRIP))
load_panel = _loader(Vector(PANEL))
zero_panel = _zeros(Vector(PANEL))


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any, count: Any) -> Any:
    """Write at most `count` lanes at `offset`."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, *values[:2])
        elements = _narrowed(builder, values[2], array.dtype)

        def move(register: int, mask: Any) -> None:
            piece = _take(builder, elements, elements, range(REGISTER * register, STRIP)[:REGISTER])
            at = _register_at(builder, address, register)
            if mask is None:
                builder.store(piece, at, align=2)
            else:
                _call(builder, _masked("store", piece.type), _VOID, piece, at, _I32(2), mask)

        _move(builder, values[3], vector.lanes, move)

    return types.void(array, types.int64, vector, types.int64), build


@intrinsic
def stream(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write every lane past the caches, without first reading the memory. It must be aligned."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        elements = _narrowed(builder, values[2], array.dtype)
        address = _address(context, builder, array, *values[:2])
        write = builder.store(elements, builder.bitcast(address, elements.type.as_pointer()), 64)
        write.set_metadata("nontemporal", builder.module.add_metadata([_I32(1)]))

    return types.void(array, types.int64, vector), build


@intrinsic
def element(_: Any, array: Any, offset: Any) -> Any:
    """One element of an array of any rank, without the test for a negative index."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values))

    return array.dtype(array, types.int64), build


@intrinsic
def address_of(_: Any, array: Any, offset: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.ptrtoint(_address(context, builder, array, *values), _I64)

    return types.int64(array, types.int64), build


@intrinsic
def prefetch_at(_: Any, address: Any) -> Any:
    """Start to bring a cache line in. Any address is safe."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", _VOID, pointer, _I32(0), _I32(3), _I32(1))

    return types.void(types.int64), build


@inlined
def prefetch(array: Any, offset: int) -> None:
    prefetch_at(address_of(array, offset))


@intrinsic
def keep(_: Any, vector: Any, mask: Any) -> Any:
    """The vector with zeros outside the mask."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        lanes = _lanes(builder, values[1], vector.lanes)
        return builder.select(lanes, values[0], vector.llvm(None))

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
def largest(_: Any, vector: Any) -> Any:
    """The largest size of a lane."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        sizes = _call(builder, f"llvm.fabs.v{vector.lanes}f32", vector.llvm, values[0])
        name = f"llvm.vector.reduce.fmax.v{vector.lanes}f32"
        return _call(builder, name, _FLOAT, sizes, fastmath=("nnan",))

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
        return _join(builder, parts)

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
_define([operator.sub], "fsub")
_define([operator.mul], "fmul")
