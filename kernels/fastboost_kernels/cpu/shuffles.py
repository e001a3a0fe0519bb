"""Vector operations that change the lanes' type or look lanes up in a table."""

from typing import Any

from llvmlite import ir
from numba import types

from .memory import I8, I32, I64, call_symbol, intrinsic
from .simd import LANES, VECTOR_BYTES, Vector

# AVX-512 looks up in a pair of registers. Elsewhere a look-up is a load for each lane, from any table.
HAS_PERMUTES = VECTOR_BYTES == 64
LANE_TABLE = 16 if HAS_PERMUTES else 256
_DOUBLE = ir.DoubleType()


def shuffled(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes)))


def pieces_of(builder: Any, vector: Any, size: int) -> list[Any]:
    return [shuffled(builder, vector, vector, range(i, i + size)) for i in range(0, vector.type.count, size)]


def joined(builder: Any, pieces: list[Any]) -> Any:
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [shuffled(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return pieces[0]


def from_lanes(builder: Any, lanes: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(lanes[0].type, len(lanes)), None)
    for i, value in enumerate(lanes):
        vector = builder.insert_element(vector, value, I32(i))
    return vector


def load_at(builder: Any, address: Any, item: Any, count: int) -> Any:
    return builder.load(builder.bitcast(address, ir.VectorType(item, count).as_pointer()), align=1)


def _entries_at(builder: Any, table: Any, positions: list[Any]) -> Any:
    doubles = builder.bitcast(table, _DOUBLE.as_pointer())
    return from_lanes(builder, [builder.load(builder.gep(doubles, [at])) for at in positions])


@intrinsic
def convert(typingctx: Any, vector: Any, dtype: Any) -> Any:
    """To other integers, keeping the low bits; or from floats that they can hold, truncating."""
    result = Vector(dtype.dtype, vector.lanes)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        resize = (
            (builder.sext if getattr(vector.dtype, "signed", True) else builder.zext)
            if result.dtype.bitwidth > vector.dtype.bitwidth
            else builder.trunc
        )
        cast = builder.fptosi if isinstance(vector.dtype, types.Float) else resize
        return cast(args[0], context.get_value_type(result))

    return result(vector, dtype), codegen


@intrinsic
def look_up_bytes(typingctx: Any, table: Any, indices: Any) -> Any:
    """The bytes `table[indices]`, for a register of indices. One above 15 gives any byte."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        entries = load_at(builder, args[0], I8, 16)
        entries = shuffled(builder, entries, entries, [i % 16 for i in range(VECTOR_BYTES)])

        if name := {64: "avx512.pshuf.b.512", 32: "avx2.pshuf.b"}.get(VECTOR_BYTES):
            return call_symbol(builder, f"llvm.x86.{name}", entries.type, [entries, args[1]])
        positions = [builder.and_(builder.extract_element(args[1], I32(i)), I8(15)) for i in range(16)]
        return from_lanes(builder, [builder.extract_element(entries, at) for at in positions])

    return indices(table, indices), codegen


@intrinsic
def look_up_lanes(typingctx: Any, table: Any, indices: Any) -> Any:
    """The float64 `table[indices % LANE_TABLE]`, for int64 lanes below 256. It may read that many entries."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        if not HAS_PERMUTES:
            positions = [builder.extract_element(args[1], I32(i)) for i in range(indices.lanes)]
            return _entries_at(builder, args[0], positions)
        low, high = pieces_of(builder, load_at(builder, args[0], _DOUBLE, 16), 8)
        name, pieces = "llvm.x86.avx512.vpermi2var.pd.512", pieces_of(builder, args[1], 8)
        return joined(builder, [call_symbol(builder, name, low.type, [low, at, high]) for at in pieces])

    return Vector(types.float64, indices.lanes)(table, indices), codegen


@intrinsic
def look_up(typingctx: Any, table: Any, indices: Any) -> Any:
    """Two registers of the float64 `table[indices[i]]`, where `indices` points to unsigned bytes."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        positions = [builder.load(builder.gep(args[1], [I64(i)])) for i in range(2 * LANES)]
        return _entries_at(builder, args[0], [builder.zext(at, I64) for at in positions])

    return Vector(types.float64, 2 * LANES)(table, indices), codegen


@intrinsic
def look_up_held(typingctx: Any, table: Any, indices: Any) -> Any:
    """As `look_up`, where HAS_PERMUTES, in a vector of 32 entries. It looks their two halves up apart."""
    result = Vector(types.float64, 2 * LANES)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        if not HAS_PERMUTES:
            return ir.Constant(context.get_value_type(result), None)
        # Interleaving is quickest within 128 bits, so the lanes are looked up in the order that this undoes.
        order = [0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15]
        at = load_at(builder, args[1], I8, 16)
        at = builder.zext(shuffled(builder, at, at, order), ir.VectorType(I32, 16))
        halves, found = builder.bitcast(args[0], ir.VectorType(I32, 64)), []
        for half in range(2):
            a, b = pieces_of(builder, shuffled(builder, halves, halves, range(half, 64, 2)), 16)
            found.append(call_symbol(builder, "llvm.x86.avx512.vpermi2var.d.512", at.type, [a, at, b]))
        whole = shuffled(
            builder, found[0], found[1], [order.index(i) + 16 * half for i in range(16) for half in range(2)]
        )
        return builder.bitcast(whole, context.get_value_type(result))

    return result(table, indices), codegen


@intrinsic
def square_quarters(typingctx: Any, vector: Any) -> Any:
    """Each half of an int64 lane becomes the sum of the squares of its two signed 16-bit quarters."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        count = 4 * vector.lanes
        wide = builder.sext(
            builder.bitcast(args[0], ir.VectorType(ir.IntType(16), count)), ir.VectorType(I32, count)
        )
        squares = builder.mul(wide, wide)
        even, odd = (shuffled(builder, squares, squares, range(first, count, 2)) for first in range(2))
        return builder.bitcast(builder.add(even, odd), args[0].type)

    return vector(vector), codegen
