"""What a walk does without branches: gathering by lists of int32, dropping their lanes, and choosing."""

from typing import Any

import numpy as np
from numba import types

from ..memory import I8, I32, I64, call_symbol, intrinsic, item_address
from ..shuffles import from_lanes, joined, load_at, shuffled
from ..simd import VECTOR_BYTES, Vector, compress

WIDTH = max(VECTOR_BYTES // 4, 8)
EVERY_LANE = 2**WIDTH - 1
_INTEGERS, _FLOATS = Vector(types.int32, WIDTH), Vector(types.float64, WIDTH)
# For each byte, the positions of its set bits, then the others.
_SET_BITS_FIRST = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.uint8)


def _addresses(builder: Any, sig: Any, args: Any, widen: Any, pointee: Any) -> list[Any]:
    """Indices come from memory one by one, which on many CPUs is quicker than a gather instruction."""
    places = [item_address(builder, sig.args[1], args[1], I64(i), I32) for i in range(WIDTH)]
    indices = [widen(builder.load(place), I64) for place in places]
    return [item_address(builder, sig.args[0], args[0], index, pointee) for index in indices]


@intrinsic
def gather(typingctx: Any, table: Any, indices: Any) -> Any:
    """`table[indices[i]]` for each lane i. Floats are widened to float64."""
    is_float = isinstance(table.item, types.Float)
    result = _FLOATS if is_float else Vector(table.item, WIDTH)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        addresses = _addresses(builder, sig, args, builder.sext, context.get_value_type(table.item))
        items = from_lanes(builder, [builder.load(address, align=1) for address in addresses])
        return builder.fpext(items, context.get_value_type(result)) if is_float else items

    return result(table, indices), codegen


@intrinsic
def gather_nodes(typingctx: Any, words: Any, indices: Any) -> Any:
    """The numbers, columns and links of the `NODE`s at these unsigned positions among 8-byte words."""
    result = types.Tuple([_FLOATS, _INTEGERS, _INTEGERS])

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        nodes = [load_at(builder, at, I32, 4) for at in _addresses(builder, sig, args, builder.zext, I8)]
        whole = joined(builder, nodes)
        numbers = shuffled(builder, whole, whole, [i for i in range(4 * WIDTH) if i % 4 < 2])
        fields = [shuffled(builder, whole, whole, range(field, 4 * WIDTH, 4)) for field in (2, 3)]
        numbers = builder.bitcast(numbers, context.get_value_type(_FLOATS))
        return context.make_tuple(builder, result, [numbers, *fields])

    return result(words, indices), codegen


@intrinsic
def _keep_by_table(typingctx: Any, vector: Any, bits: Any) -> Any:
    """The lanes whose bit is set, moved to the front."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        lanes, kind = args[0], args[0].type
        table = context.insert_const_bytes(builder.module, _SET_BITS_FIRST.tobytes(), "set_bits_first")
        at = builder.gep(builder.bitcast(table, I8.as_pointer()), [builder.mul(args[1], I64(8))])
        order = builder.zext(load_at(builder, at, I8, 8), kind)
        if VECTOR_BYTES == 32:
            return call_symbol(builder, "llvm.x86.avx2.permd", kind, [lanes, order])
        positions = [builder.extract_element(order, I32(i)) for i in range(WIDTH)]
        return from_lanes(builder, [builder.extract_element(lanes, at) for at in positions])

    return _INTEGERS(_INTEGERS, types.int64), codegen


keep = compress if VECTOR_BYTES == 64 else _keep_by_table


@intrinsic
def pick(typingctx: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """One of two integers, without the branch that LLVM is apt to make of a choice in a loop."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.int64(types.boolean, types.int64, types.int64), codegen
