"""An ONNX graph as it is written: its nodes, its size, and the matrices that its trees wait for."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from ..inputs.schema import Schema

ML = "ai.onnx.ml"
OPSETS = {"": 14, ML: 5}
MOST_BYTES = 2**31 - 2**20  # protobuf's limit, less room for what is not counted


class Request(NamedTuple):
    """The float64 matrix `name` is to hold these columns of X as `schema` reads them."""

    name: str
    schema: Schema
    columns: np.ndarray


class Graph:
    def __init__(self, new_name: Callable[[str], str]) -> None:
        self.new_name = new_name
        self.requests: list[Request] = []
        self._makers: dict[str, NodeProto] = {}
        self._n_bytes = 0

    def op(self, kind: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """Add a node, and name its first output. An input that is not a name becomes a constant."""
        names = [
            one if isinstance(one, str) else self.op("Constant", value=np.asarray(one)) for one in inputs
        ]
        outputs = [output or self.new_name(kind)] + [self.new_name(kind) for _ in range(kind == "TopK")]
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = numpy_helper.from_array(value)
        domain = ML if kind in ("TreeEnsemble", "LabelEncoder") else ""
        node = helper.make_node(
            kind, names, outputs, self.new_name(f"{kind}_node"), None, domain, **attributes
        )
        self.spend(node.ByteSize())
        self._makers.update(dict.fromkeys(outputs, node))
        return outputs[0]

    def maker(self, name: str) -> NodeProto:
        return self._makers[name]

    def cast(self, name: str, dtype: Any, output: str | None = None) -> str:
        return self.op("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), output=output)

    def mean(self, names: list[str]) -> str:
        total = names[0]
        for name in names[1:]:
            total = self.op("Add", total, name)
        return self.op("Div", total, float(len(names)))

    def matrix(self, schema: Schema, columns: np.ndarray) -> str:
        for request in self.requests:
            if request.schema is schema and np.array_equal(request.columns, columns):
                return request.name
        self.requests.append(Request(self.new_name("matrix"), schema, columns))
        return self.requests[-1].name

    def require_room(self, n_bytes: int) -> None:
        if self._n_bytes + n_bytes > MOST_BYTES:
            raise ValueError(
                "The model needs more than the 2 GB that an ONNX file can hold. Fit fewer or smaller trees: "
                "see n_estimators, max_leaf_nodes and min_samples_leaf."
            )

    def spend(self, n_bytes: int) -> None:
        self.require_room(n_bytes)
        self._n_bytes += n_bytes

    def nodes_for(self, outputs: Iterable[str]) -> list[NodeProto]:
        """Only those that the outputs need, each after those that it needs."""
        ordered: dict[str, NodeProto] = {}
        waiting = [self._makers[name] for name in outputs]
        while waiting:
            makers = [self._makers[name] for name in waiting[-1].input if name in self._makers]
            if first := [maker for maker in makers if maker.name not in ordered]:
                waiting += first[::-1]
            else:
                node = waiting.pop()
                ordered.setdefault(node.name, node)
        return list(ordered.values())
