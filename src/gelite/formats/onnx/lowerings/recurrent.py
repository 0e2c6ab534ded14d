"""Recurrent layers."""

from typing import Any

from gelite.core.errors import ArgumentError
from gelite.core.tracing import Traced, op
from gelite.formats.onnx.lowering import OnnxNode, lowering

_LABELS = {"LSTM": "CommonLSTM", "GRU": "CommonGRU", "RNN": "internal.OnnxRNN"}
_SWAP = (1, 0, 2)
_LAID_OUT = (0, 5, 6)  # the inputs that `layout` bears on


@lowering(*_LABELS)
def recurrent(
    node: OnnxNode, *inputs: Traced | None, layout: int = 0, clip: float | None = None, **attrs: Any
) -> list[Traced]:
    if layout not in (0, 1):
        raise ArgumentError(f"layout must be 0 or 1, got {layout}")
    if clip is not None:
        if clip < 0:
            raise ArgumentError(f"clip must not be negative, got {clip}")
        attrs["clip"] = clip
    if "hidden_size" not in attrs and (weights := inputs[2]):
        attrs["hidden_size"] = weights.dims[-1]
    given = [
        op.Transpose(x, _SWAP) if layout and x and position in _LAID_OUT else x
        for position, x in enumerate(inputs)
    ]
    y, *states = op.outputs(_LABELS[node.type], *given, **attrs)
    if not layout:
        return [y, *states]
    return [op.Transpose(y, (2, 0, 1, 3)), *(op.Transpose(x, _SWAP) for x in states)]
