"""A small builder of ONNX graphs."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from torch import Tensor

MICROSOFT = "com.microsoft"  # ONNX Runtime's fused operators


class Graph:
    """Values are names. Any other operand becomes a constant, and a subgraph sees the values of its parent."""

    def __init__(self, parent: "Graph | None" = None) -> None:
        self._numbers: Iterator[int] = parent._numbers if parent else count()
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def name(self) -> str:
        return f"v{next(self._numbers)}"

    def __call__(self, operator: str, *operands: Any, output: str | None = None, **attributes: Any) -> str:
        output = output or self.name()
        self._nodes.append(helper.make_node(operator, list(map(self.constant, operands)), [output], **attributes))
        return output

    def finish(self, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]) -> GraphProto:
        return helper.make_graph(self._nodes, self.name(), inputs, outputs, self._constants)

    def constant(self, operand: Any) -> str:
        """The name of an `operand`, which is stored in this graph unless it is a name already."""
        if isinstance(operand, str):
            return operand
        array = operand.detach().cpu().contiguous().numpy() if isinstance(operand, Tensor) else np.asarray(operand)
        self._constants.append(numpy_helper.from_array(array, self.name()))
        return self._constants[-1].name
