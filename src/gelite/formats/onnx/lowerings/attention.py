"""Attention."""

from dataclasses import replace
from typing import Any

from gelite.core.tracing import Traced
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.graph.frontend.sizes import widened


@lowering("Attention")
def attention(node: OnnxNode, *inputs: Traced | None, **attrs: Any) -> list[Any]:
    """By ONNX's function body, but with 16-bit tensors rounded once, as by any one operator."""
    query, key, value = inputs[:3]
    results = replace(node, inputs=tuple(x and widened(x) for x in inputs)).by_function_body()
    likes = (query, key, value, query)
    return [y and like and y.astype(like.dtype) for y, like in zip(results, likes, strict=False)]
