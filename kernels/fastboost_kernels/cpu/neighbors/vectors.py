"""Vector operations of the neighbour kernels. A panel is several registers, which LLVM keeps apart."""

from typing import Any

from llvmlite import ir
from numba import types

from ..memory import I32, call_symbol, intrinsic, item_address
from ..shuffles import joined, pieces_of, shuffled
from ..simd import VECTOR_BYTES, Vector

PANEL = {64: 64, 32: 16, 16: 8}[VECTOR_BYTES]  # int32 lanes: six sums of this size fill the registers
_REGISTER = VECTOR_BYTES // 4
_I16 = ir.IntType(16)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    """One of LLVM's lane-by-lane functions of integers."""
    kind = vectors[0].type
    flags = [ir.IntType(1)(0)] if name == "abs" else []
    return call_symbol(builder, f"llvm.{name}.v{kind.count}{kind.element}", kind, [*vectors, *flags])


def _multiply_pairs(builder: Any, a: Any, b: Any) -> Any:
    """pmaddwd. With the addition that follows, LLVM makes it one VNNI instruction where there is one."""
    result = ir.VectorType(I32, _REGISTER)
    if name := {64: "avx512.pmaddw.d.512", 32: "avx2.pmadd.wd"}.get(VECTOR_BYTES):
        return call_symbol(builder, f"llvm.x86.{name}", result, [a, b])
    products = builder.mul(*(builder.sext(x, ir.VectorType(I32, 2 * _REGISTER)) for x in (a, b)))
    return builder.add(*(shuffled(builder, products, products, range(i, 2 * _REGISTER, 2)) for i in (0, 1)))


def _pair_step(step: Any) -> Any:
    """A function of (sums, rows, query), whose int32 lanes each hold two int16 coordinates."""

    @intrinsic
    def apply(typingctx: Any, sums: Any, rows: Any, query: Any) -> Any:
        def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            halves, whole = ir.VectorType(_I16, 2 * _REGISTER), ir.VectorType(I32, _REGISTER)
            pair = builder.insert_element(ir.Constant(whole, None), builder.trunc(args[2], I32), I32(0))
            pair = builder.bitcast(shuffled(builder, pair, pair, [0] * _REGISTER), halves)
            pieces = zip(*(pieces_of(builder, arg, _REGISTER) for arg in args[:2]), strict=True)
            return joined(builder, [step(builder, s, builder.bitcast(x, halves), pair) for s, x in pieces])

        return sums(sums, rows, types.int64), codegen

    return apply


@_pair_step
def add_products(builder: Any, sums: Any, x: Any, q: Any) -> Any:
    return builder.add(sums, _multiply_pairs(builder, x, q))


@_pair_step
def add_twice_larger(builder: Any, sums: Any, x: Any, q: Any) -> Any:
    twos = ir.Constant(x.type, [2] * x.type.count)
    return builder.add(sums, _multiply_pairs(builder, _call(builder, "smax", x, q), twos))


@_pair_step
def keep_widest(builder: Any, widest: Any, x: Any, q: Any) -> Any:
    gaps = _call(builder, "abs", builder.sub(x, q))
    return builder.bitcast(_call(builder, "smax", builder.bitcast(widest, x.type), gaps), widest.type)


@intrinsic
def any_at_most(typingctx: Any, panel: Any, limit: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        least, *others = pieces_of(builder, args[0], _REGISTER)
        for piece in others:
            least = _call(builder, "smin", least, piece)
        bound = builder.insert_element(least, builder.trunc(args[1], I32), I32(0))
        mask = builder.icmp_signed("<=", least, shuffled(builder, bound, bound, [0] * _REGISTER))
        bits = builder.bitcast(mask, ir.IntType(_REGISTER))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(panel, types.int64), codegen


def _reduction(combine: Any) -> Any:
    """Joins neighbouring lanes, then neighbouring pairs, and so on."""

    @intrinsic
    def reduce(typingctx: Any, vector: Any) -> Any:
        def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            value = args[0]
            for level in range(vector.lanes.bit_length() - 1):
                partners = [lane ^ 1 << level for lane in range(vector.lanes)]
                value = combine(builder, value, shuffled(builder, value, value, partners))
            return builder.extract_element(value, I32(0))

        return types.float64(vector), codegen

    return reduce


lane_sum = _reduction(lambda builder, a, b: builder.fadd(a, b))
lane_max = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def load_floats(typingctx: Any, pointer: Any, index: Any, count: Any) -> Any:
    """Eight floats as float64. Those past the first `count` are not read, and are zero."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        kind, lanes = ir.VectorType(context.get_value_type(pointer.item), 8), ir.VectorType(I32, 8)
        ends = builder.insert_element(ir.Constant(lanes, None), builder.trunc(args[2], I32), I32(0))
        ends = shuffled(builder, ends, ends, [0] * 8)
        mask = builder.icmp_signed("<", ir.Constant(lanes, list(range(8))), ends)
        operands = [
            item_address(builder, pointer, args[0], args[1], kind),
            I32(1),
            mask,
            ir.Constant(kind, None),
        ]
        values = call_symbol(builder, f"llvm.masked.load.v8f{pointer.item.bitwidth}.p0", kind, operands)
        return builder.fpext(values, ir.VectorType(ir.DoubleType(), 8))

    return Vector(types.float64, 8)(pointer, types.int64, types.int64), codegen
