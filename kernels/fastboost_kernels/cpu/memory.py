"""Teaches Numba the pointers, records and steps of `records.py`."""

import ctypes
import operator
from collections.abc import Callable
from typing import Any, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import extending, from_dtype, types
from numba.core import cgutils
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from ..records import Pointer, Record, Step, fields_of

I8, I32, I64 = (ir.IntType(bits) for bits in (8, 32, 64))

# As kernels see them: an intrinsic's caller passes no typing context, and `np.int64(x)` is a plain int.
intrinsic: Any = extending.intrinsic
as_int: Any = np.int64


class RecordType(types.Type):
    def __init__(self, record_class: type) -> None:
        self.record_class = record_class
        super().__init__(f"{record_class.__module__}.{record_class.__name__}")

    def field(self, name: str) -> Any:
        return numba_type(fields_of(self.record_class)[name])


class PointerType(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Pointer[{item}]")

    @property
    def read_as(self) -> Any:
        """Widening at the load keeps Numba from turning mixed signed and unsigned sums into floats."""
        if isinstance(self.item, RecordType):
            return self.item
        return types.float64 if isinstance(self.item, types.Float) else types.int64

    @property
    def item_size(self) -> int:
        is_record = isinstance(self.item, RecordType)
        return ctypes.sizeof(self.item.record_class) if is_record else self.item.bitwidth // 8


class StepType(types.Callable):
    def __init__(self) -> None:
        super().__init__("Step")

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        return signature(types.int64, *map(types.unliteral, args), recvr=self)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, sig: Any) -> Any:
        return StepType


for _type in RecordType, PointerType, StepType:
    register_model(_type)(models.OpaqueModel)


def numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is Pointer:
        (item,) = get_args(annotation)
        return PointerType(RecordType(item) if issubclass(item, Record) else from_dtype(np.dtype(item)))
    scalars = {int: types.int64, float: types.float64, type(None): types.void, Step: StepType()}
    return scalars[annotation] if annotation in scalars else RecordType(annotation)


def type_operator(function: Any, rule: Callable[..., Any]) -> None:
    """`rule` maps operand types to a signature or None. Unlike `numba.overload`, this compiles nothing."""

    class Template(AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            return rule(*map(types.unliteral, args))

    infer_global(function)(Template)


def item_address(builder: Any, pointer_type: PointerType, pointer: Any, index: Any, pointee: Any = I8) -> Any:
    items = builder.bitcast(pointer, ir.ArrayType(I8, pointer_type.item_size).as_pointer())
    return builder.bitcast(builder.gep(items, [index], inbounds=True), pointee.as_pointer())


def call_symbol(builder: Any, name: str, result: Any, args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _pointer_rule(result: Callable[[PointerType], Any]) -> Callable[..., Any]:
    def rule(pointer: Any, *rest: Any) -> Any:
        if isinstance(pointer, PointerType):
            return signature(result(pointer), pointer, types.int64, *[pointer.read_as] * (len(rest) - 1))
        return None

    return rule


type_operator(operator.getitem, _pointer_rule(lambda pointer: pointer.read_as))
type_operator(operator.setitem, _pointer_rule(lambda pointer: types.void))
type_operator(operator.add, _pointer_rule(lambda pointer: pointer))
type_operator(bool, lambda x: signature(types.boolean, x) if isinstance(x, PointerType | StepType) else None)


@lower_builtin(bool, PointerType)
@lower_builtin(bool, StepType)
def _is_set(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return cgutils.is_not_null(builder, args[0])


@lower_builtin(operator.add, PointerType, types.int64)
def _advance(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return item_address(builder, sig.args[0], *args)


@lower_builtin(operator.getitem, PointerType, types.int64)
def _get_item(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    pointer = sig.args[0]
    if isinstance(pointer.item, RecordType):
        return item_address(builder, pointer, *args)
    address = item_address(builder, pointer, args[0], args[1], context.get_value_type(pointer.item))
    return context.cast(builder, builder.load(address, align=1), pointer.item, pointer.read_as)


@lower_builtin(operator.setitem, PointerType, types.int64, types.Any)
def _set_item(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    pointer = sig.args[0]
    if isinstance(pointer.item, RecordType):
        cgutils.raw_memcpy(
            builder, item_address(builder, pointer, *args[:2]), args[2], I64(pointer.item_size), 1
        )
    else:
        value = context.cast(builder, args[2], pointer.read_as, pointer.item)
        builder.store(value, item_address(builder, pointer, args[0], args[1], value.type))
    return context.get_dummy_value()


@infer_getattr
class _Fields(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> Any:  # type: ignore[override]
        return record.field(name)


def _field_address(context: Any, builder: Any, record: RecordType, value: Any, name: str) -> Any:
    position = list(fields_of(record.record_class)).index(name)
    field = context.get_value_type(record.field(name))
    return item_address(builder, PointerType(types.int64), value, I64(position), field)


@lower_getattr_generic(RecordType)
def _get_field(context: Any, builder: Any, record: RecordType, value: Any, name: str) -> Any:
    return builder.load(_field_address(context, builder, record, value, name))


@lower_setattr_generic(RecordType)
def _set_field(context: Any, builder: Any, sig: Any, args: Any, name: str) -> None:
    value = context.cast(builder, args[1], sig.args[1], sig.args[0].field(name))
    builder.store(value, _field_address(context, builder, sig.args[0], args[0], name))


@lower_builtin(StepType, StepType, types.VarArg(types.Any))
def _call_step(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    kind = ir.FunctionType(I64, [arg.type for arg in args[1:]])
    return builder.call(builder.bitcast(args[0], kind.as_pointer()), args[1:])


@intrinsic
def pointer_to(typingctx: Any, address: Any, dtype: Any) -> Any:
    """An integer address, or another pointer, as a pointer to a NumPy scalar type."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return args[0] if isinstance(address, PointerType) else builder.inttoptr(args[0], I8.as_pointer())

    return PointerType(dtype.dtype)(types.unliteral(address), dtype), codegen


@intrinsic
def prefetch(typingctx: Any, pointer: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        address = item_address(builder, pointer, *args)
        call_symbol(builder, "llvm.prefetch.p0", ir.VoidType(), [address, I32(0), I32(3), I32(1)])

    return types.void(pointer, types.int64), codegen


@intrinsic
def copy_items(typingctx: Any, target: Any, source: Any, count: Any) -> Any:
    """The two ranges may overlap."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        cgutils.raw_memmove(builder, args[0], args[1], args[2], target.item_size)

    return types.void(target, target, types.int64), codegen


@intrinsic
def fill_bytes(typingctx: Any, target: Any, count: Any, byte: Any) -> Any:
    """Set every byte of `count` items."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        cgutils.memset(builder, args[0], builder.mul(args[1], I64(target.item_size)), args[2])

    return types.void(target, types.int64, types.uint8), codegen


@intrinsic
def store_release(typingctx: Any, pointer: Any, index: Any, value: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        builder.store_atomic(args[2], item_address(builder, pointer, args[0], args[1], I64), "release", 8)

    return types.void(PointerType(types.int64), types.int64, types.int64), codegen


@intrinsic
def load_acquire(typingctx: Any, pointer: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load_atomic(item_address(builder, pointer, args[0], args[1], I64), "acquire", 8)

    return types.int64(PointerType(types.int64), types.int64), codegen


@intrinsic
def fetch_add(typingctx: Any, pointer: Any, index: Any, amount: Any) -> Any:
    """Add atomically, and return what was there before."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        address = item_address(builder, pointer, args[0], args[1], I64)
        return builder.atomic_rmw("add", address, args[2], "acq_rel")

    return types.int64(PointerType(types.int64), types.int64, types.int64), codegen
