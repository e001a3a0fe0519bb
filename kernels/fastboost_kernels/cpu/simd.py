"""Fixed-width vectors for Numba, as portable LLVM IR: the back end picks AVX-512, AVX2 or NEON.

Arithmetic, bitwise and comparison operators work lane by lane, and a scalar operand is broadcast. `>>` shifts
in zeros. Comparisons give masks, and are false for NaN.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core.codegen import get_host_cpu_features
from numba.core.typing import signature
from numba.extending import lower_builtin, models, register_model

from .memory import I32, I64, call_symbol, intrinsic, item_address, type_operator

_CHOSEN_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
CPU_FEATURES = (get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES).split(",")
VECTOR_BYTES = 64 if "+avx512bw" in CPU_FEATURES else 32 if "+avx2" in CPU_FEATURES else 16
LANES = VECTOR_BYTES // 8  # of float64 or int64


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}x{lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), None)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), I32(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(I32, vector.lanes), None))


def _vector_among(*operands: Any) -> Any:
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _define(function: Any, on_integers: str, on_floats: str = "") -> None:
    is_comparison = not on_integers[0].isalpha()

    def rule(*operands: Any) -> Any:
        if vector := _vector_among(*operands):
            return signature(Vector(types.boolean, vector.lanes) if is_comparison else vector, *operands)
        return None

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        vector = _vector_among(*sig.args)
        a, b = (_as_vector(context, builder, *pair, vector) for pair in zip(args, sig.args, strict=True))
        if isinstance(vector.dtype, types.Float):
            return (
                builder.fcmp_ordered(on_integers, a, b)
                if is_comparison
                else getattr(builder, on_floats)(a, b)
            )
        if is_comparison:
            return (builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned)(on_integers, a, b)
        return getattr(builder, on_integers)(a, b)

    type_operator(function, rule)
    for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *operands)(lower)


_OPERATIONS: list[tuple[Any, ...]] = [
    (operator.add, "add", "fadd"),
    (operator.sub, "sub", "fsub"),
    (operator.mul, "mul", "fmul"),
    (operator.truediv, "sdiv", "fdiv"),
    (operator.and_, "and_"),
    (operator.or_, "or_"),
    (operator.xor, "xor"),
    (operator.lshift, "shl"),
    (operator.rshift, "lshr"),
    (operator.lt, "<"),
    (operator.le, "<="),
    (operator.gt, ">"),
    (operator.ge, ">="),
    (operator.eq, "=="),
]
for _operation in _OPERATIONS:
    _define(*_operation)


@intrinsic(prefer_literal=True)
def load(typingctx: Any, pointer: Any, index: Any, lanes: Any) -> Any:
    """`lanes` items from `index` on."""
    vector = Vector(pointer.item, lanes.literal_value)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        address = item_address(builder, pointer, args[0], args[1], context.get_value_type(vector))
        return builder.load(address, align=1)

    return vector(pointer, types.int64, lanes), codegen


@intrinsic
def widen(typingctx: Any, vector: Any) -> Any:
    """From float32 to float64."""
    wide = Vector(types.float64, vector.lanes)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.fpext(args[0], context.get_value_type(wide))

    return wide(vector), codegen


@intrinsic
def store(typingctx: Any, pointer: Any, index: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        builder.store(args[2], item_address(builder, pointer, args[0], args[1], args[2].type), align=1)

    return types.void(pointer, types.int64, Vector(pointer.item, vector.lanes)), codegen


@intrinsic(prefer_literal=True)
def splat(typingctx: Any, value: Any, lanes: Any) -> Any:
    vector = Vector(types.unliteral(value), lanes.literal_value)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[0], vector.dtype, vector)

    return vector(vector.dtype, lanes), codegen


@intrinsic(prefer_literal=True)
def lane_numbers(typingctx: Any, lanes: Any) -> Any:
    """0, 1, 2, ... as int64."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(sig.return_type), list(range(lanes.literal_value)))

    return Vector(types.int64, lanes.literal_value)(lanes), codegen


@intrinsic
def lane(typingctx: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, types.int64), lambda context, builder, sig, args: builder.extract_element(
        *args
    )


def shuffle(*lanes: int) -> Any:
    """A function of two vectors that picks these of their lanes, numbered through both."""

    @intrinsic
    def pick(typingctx: Any, first: Any, second: Any) -> Any:
        def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            return builder.shuffle_vector(*args, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))

        return Vector(first.dtype, len(lanes))(first, first), codegen

    return pick


@intrinsic
def where(typingctx: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """One of `chosen` and `other` may be a scalar."""
    vector = _vector_among(chosen, other)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.select(
            args[0], *(_as_vector(context, builder, args[i], sig.args[i], vector) for i in (1, 2))
        )

    return vector(mask, types.unliteral(chosen), types.unliteral(other)), codegen


@intrinsic
def count_true(typingctx: Any, mask: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.ctpop(builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), I64))

    return types.int64(mask), codegen


@intrinsic
def mask_bits(typingctx: Any, mask: Any) -> Any:
    """An integer with a bit for each lane."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), I64)

    return types.int64(mask), codegen


def _reduction(operation: str) -> Any:
    @intrinsic
    def reduce(typingctx: Any, vector: Any) -> Any:
        def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            name = f"llvm.vector.reduce.{operation}.v{vector.lanes}i{vector.dtype.bitwidth}"
            return builder.sext(call_symbol(builder, name, args[0].type.element, args), I64)

        return types.int64(vector), codegen

    return reduce


largest, smallest, lane_sum = map(_reduction, ("smax", "smin", "add"))  # of signed integers


def _reinterpretation(dtype: Any) -> Any:
    @intrinsic
    def reinterpret(typingctx: Any, value: Any) -> Any:
        result = Vector(dtype, value.lanes) if isinstance(value, Vector) else dtype

        def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(result))

        return result(types.unliteral(value)), codegen

    return reinterpret


# The same 64 bits under the other type, for a scalar or a vector.
bits_of, float_from_bits = _reinterpretation(types.int64), _reinterpretation(types.float64)


@intrinsic
def lowest_bit(typingctx: Any, bits: Any) -> Any:
    """The position of the lowest set bit of a nonzero integer."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), codegen


@intrinsic
def count_bits(typingctx: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, sig, args: builder.ctpop(args[0])


@intrinsic
def compress(typingctx: Any, vector: Any, bits: Any) -> Any:
    """Of 8 or 16 integer lanes, those whose bit is set, moved to the front. Needs a `VECTOR_BYTES` of 64."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        name = f"llvm.x86.avx512.mask.compress.v{vector.lanes}i{vector.dtype.bitwidth}"
        return call_symbol(
            builder, name, args[0].type, [args[0], args[0], _mask_of(builder, args[1], vector)]
        )

    return vector(vector, types.int64), codegen


@intrinsic
def store_some(typingctx: Any, pointer: Any, index: Any, vector: Any, bits: Any) -> Any:
    """Store the integer lanes whose bit is set, and touch nothing else."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        address = item_address(builder, pointer, args[0], args[1], args[2].type)
        name = f"llvm.masked.store.v{vector.lanes}i{vector.dtype.bitwidth}.p0"
        call_symbol(
            builder, name, ir.VoidType(), [args[2], address, I32(1), _mask_of(builder, args[3], vector)]
        )

    return types.void(pointer, types.int64, vector, types.int64), codegen


def _mask_of(builder: Any, bits: Any, vector: Vector) -> Any:
    lanes = vector.lanes
    return builder.bitcast(builder.trunc(bits, ir.IntType(lanes)), ir.VectorType(ir.IntType(1), lanes))


@intrinsic
def shift_signed(typingctx: Any, vector: Any, n_bits: Any) -> Any:
    """As `>>`, but keeping the lanes' signs."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.ashr(args[0], _as_vector(context, builder, args[1], types.int64, vector))

    return vector(vector, types.int64), codegen


@intrinsic
def running_sum(typingctx: Any, vector: Any) -> Any:
    """Each integer lane plus all those before it."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        sums, lanes = args[0], vector.lanes
        for step in (1 << power for power in range(lanes.bit_length() - 1)):
            places = ir.Constant(ir.VectorType(I32, lanes), list(range(lanes - step, 2 * lanes - step)))
            sums = builder.add(sums, builder.shuffle_vector(ir.Constant(sums.type, None), sums, places))
        return sums

    return vector(vector), codegen


@intrinsic
def bit_length(typingctx: Any, bits: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.sub(I64(64), builder.ctlz(args[0], ir.IntType(1)(0)))

    return types.int64(types.int64), codegen
