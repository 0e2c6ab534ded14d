"""Assign, as it looks once the flow has turned every write into a new tensor."""

from typing import Any

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.operator import Generation, Grade, Operator, first_input
from gelite.core.declaration.schema import Input, Output, Schema
from gelite.core.dtypes import ALL, DType
from gelite.core.errors import ArgumentTypeError
from gelite.core.rules import require_shape
from gelite.core.tensor_spec import UNKNOWN_RANK, Shape, TensorSpec
from gelite.graph.model.binding import Operation
from gelite.graph.model.ir import Node


def _infer(value: TensorSpec, *, shape: Shape, dtype: DType | None) -> TensorSpec:
    if dtype is not None and value.dtype != dtype:
        raise ArgumentTypeError(f"value must be {dtype.name} to match ref, got {value.dtype.name}")
    if shape != UNKNOWN_RANK:
        require_shape("value", value, shape, to_match="ref")
    return value


ASSIGN = Operator(
    Schema.of(
        "Assign",
        [Input("value", ALL)],
        [Output("ref", like="value")],
        [Attr("shape", Kind.INTS, UNKNOWN_RANK), Attr("dtype", Kind.TYPE, None)],
    ),
    "custom",
    "`value`, once it is known to fit the tensor that it replaces.",
    Grade.PEER,
    generation=Generation.FUSED,
    infer=_infer,
    reference=lambda value, **attrs: value,
    widen=False,
    unchanged=first_input,
)


def bind_assign(node: Node, target: TensorSpec | None, outputs_read: int) -> Operation:
    """`target` is what the file declares for the tensor that is written."""
    if len(node.inputs) != 2 or None in node.inputs or outputs_read > 1:
        raise ArgumentTypeError("Assign must have the inputs ref and value, and one output")
    attrs: dict[str, Any] = {}
    if target is not None:
        attrs["dtype"] = target.dtype
        if node.attrs.get("validate_shape") is not False:
            attrs["shape"] = target.shape
    return Operation(node, ASSIGN, node.inputs[1:], attrs, outputs_read)
