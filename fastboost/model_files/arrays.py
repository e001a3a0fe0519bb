"""NumPy's and SciPy's values in a file."""

import re
from typing import Any

import numpy as np
from scipy import sparse

from fastboost_kernels.packed import NODE

from .kind import Fields, Kind, made
from .requirements import (
    require,
    require_array,
    require_count,
    require_shape,
    require_starts,
    require_type,
    require_within,
)

_DTYPE = re.compile(r"[<>|]([biufcSU][1-9]\d*|O|[mM]8(\[([1-9]\d{0,8})?[a-zA-Z]+\])?)")
_GENERATORS = "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"


class Block:
    """Bytes that are written beside the description. Once read, they are a flat uint8 array."""

    def __init__(self, data: Any) -> None:
        self.data = data


def dtype_name(dtype: np.dtype) -> str:
    if dtype == NODE:
        return "node"
    if dtype == np.dtypes.StringDType():
        return "text"
    if not _DTYPE.fullmatch(dtype.str):  # naming a dtype takes longer than writing a small array
        raise ValueError(f"Arrays of dtype {dtype} are not supported.")
    return dtype.str


def dtype_named(name: str) -> np.dtype:
    if name in ("node", "text"):
        return NODE if name == "node" else np.dtypes.StringDType()
    require(_DTYPE.fullmatch(name), f"{name!r} is not a dtype")
    return np.dtype(name)


def array_fields(array: np.ndarray) -> Fields:
    """The order is kept, since the last bits of a matrix product depend on it."""
    order: Any = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    name, flat = dtype_name(array.dtype), np.asarray(array).ravel(order)
    data = flat.tolist() if array.dtype.hasobject else Block(flat.view(np.uint8))
    return {"dtype": name, "shape": list(array.shape), "order": order, "data": data}


def _array(dtype: str, shape: list[int], order: Any, data: Any) -> np.ndarray:
    kind = dtype_named(dtype)
    require_type(data, "data", list if kind.hasobject else Block)
    flat = np.fromiter(data, object, len(data)).astype(kind) if kind.hasobject else data.data.view(kind)
    if kind.kind == "U":
        require_within(flat.view(kind.byteorder + "u4"), "Characters", 0, 0x110000)
    require_shape(shape, flat.size)
    return flat.reshape(shape, order=order)


def _scalar(dtype: str, hex: str) -> Any:
    return _array(dtype, [], "C", Block(np.frombuffer(bytes.fromhex(hex), np.uint8)))[()]


def _scalar_fields(value: Any) -> Fields:
    array = np.array([value])
    return {"dtype": dtype_name(array.dtype), "hex": array.tobytes().hex()}


def _masked_fields(array: Any) -> Fields:
    return {"data": array.data, "mask": np.ma.getmaskarray(array)}


def _masked(data: np.ndarray, mask: np.ndarray) -> Any:
    require_type(data, "data", np.ndarray)
    require_array(mask := mask.copy("C"), "mask", bool, *data.shape)
    return np.ma.MaskedArray(data, mask)


def _sparse(kind: Any) -> Kind:
    def build(shape: tuple[int, int], data: Any, indices: Any, indptr: Any) -> Any:
        n_rows, n_columns = shape
        require_array(indices, "indices", [np.int32, np.int64], None)
        require_array(indptr, "indptr", indices.dtype, None)
        require_array(data, "data", data.dtype, len(indices))
        require(data.dtype.kind in "biuf", "A sparse matrix must hold numbers")
        require_starts(indptr.astype(np.int64), "indptr", n_rows, len(indices))
        require_within(indices, "indices", 0, n_columns)
        return kind((data, indices, indptr), shape)

    names = "shape", "data", "indices", "indptr"
    return made(kind, lambda matrix: {name: getattr(matrix, name) for name in names}, build)


def _bit_generator(state: Fields) -> Any:
    """NumPy takes a position in the state on trust."""
    require(state["bit_generator"] in _GENERATORS, f"A bit generator must be one of {_GENERATORS}")
    require_count(state["state"].get("pos", 0), "pos", 0, 624)
    require_count(state.get("buffer_pos", 0), "buffer_pos", 0, 4)
    words = state["state"].get("key", [1])
    require(len(words) != 624 or np.any(words[1:]), "A state of zeros never changes, and so is not random")
    generator = getattr(np.random, state["bit_generator"])(0)
    generator.state = state
    return generator


def _random_state(state: Fields) -> np.random.RandomState:
    random_state = np.random.RandomState(_bit_generator(state))
    random_state.set_state(state)  # type: ignore[arg-type]
    return random_state


KINDS = {
    "array": made(np.ndarray, array_fields, _array),
    "masked_array": made(np.ma.MaskedArray, _masked_fields, _masked),
    "scalar": made(np.generic, _scalar_fields, _scalar),
    "dtype": made(np.dtype, lambda dtype: {"name": dtype_name(dtype)}, dtype_named),
    "bytes": made(bytes, lambda data: {"data": Block(data)}, lambda data: data.data.tobytes()),
    "csr_array": _sparse(sparse.csr_array),
    "csr_matrix": _sparse(sparse.csr_matrix),
    "RandomState": made(np.random.RandomState, lambda rng: {"state": rng.get_state(False)}, _random_state),
    "Generator": made(
        np.random.Generator,
        lambda rng: {"state": rng.bit_generator.state},
        lambda state: np.random.Generator(_bit_generator(state)),
    ),
}
