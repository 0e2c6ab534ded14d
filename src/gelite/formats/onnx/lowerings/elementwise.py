"""Arithmetic and logic."""

from gelite.formats.onnx.lowering import OnnxNode, Tensor, ge, lowering


@lowering("Add", "Sub", "Mul")
def namesake(node: OnnxNode, *inputs: Tensor) -> Tensor:
    return ge(node.type, *inputs)
