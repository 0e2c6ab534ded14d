"""What becomes of a sum on its way to memory: `activation(sum * scale + bias + residual)`."""

from collections.abc import Generator
from typing import Any, NamedTuple

from gelite.backends.cpu.kernels.elementwise.functions import gelu, hard_swish, relu, relu6
from gelite.backends.cpu.kernels.matmul.staging import widened
from gelite.backends.cpu.runtime.launch import Operand
from gelite.backends.cpu.runtime.planning import Step
from gelite.backends.cpu.simd import Pointer, Vector, cast, inline, spans
from gelite.core.dtypes import float32, is_float
from gelite.ops.matmul.fused import ACTIVATIONS

# The parts are chosen at run time, which costs a predicted branch, and saves compiling a kernel
# for each combination.
_SCALE, _BIAS, RESIDUAL = 1, 2, 4
_RELU, _RELU6, _GELU, _HARD_SWISH = (8 << index for index in range(len(ACTIVATIONS)))


class Finish(NamedTuple):
    """`scale` and `bias` have a value for each channel; `residual` is laid out like the result."""

    scale: Operand | None = None
    bias: Operand | None = None
    residual: Operand | None = None
    activation: str | None = None

    def staged(self) -> Generator[Step, None, "Finish"]:
        """The same, with the bias in the type of the sums."""
        return self._replace(bias=(yield from widened(self.bias))) if self.bias else self

    def arguments(self, y: Operand) -> tuple[Any, ...]:
        """The last five arguments of `finish_rows`. `y` stands in, unread, for what is absent."""
        parts = sum(flag for flag, x in zip((_SCALE, _BIAS, RESIDUAL), self, strict=False) if x)
        parts += _RELU << ACTIVATIONS.index(self.activation) if self.activation else 0
        floats = is_float(y.dtype)
        unread = y.view(dtype=float32) if floats else y
        pointers = (self.scale or unread, self.bias or unread, self.residual or y)
        return *pointers, parts, _activated if floats else _unchanged


@inline
def _activated(x: Vector, parts: int) -> Vector:
    if parts < _RELU:
        return x
    if parts < _RELU6:
        return relu(x)
    if parts < _GELU:
        return relu6(x)
    return gelu(x) if parts < _HARD_SWISH else hard_swish(x)


@inline
def _unchanged(x: Vector, parts: int) -> Vector:
    return x


@inline
def finish_rows(
    y: Pointer,
    origin: int,
    row_offsets: Pointer,
    sums: Pointer,
    stride: int,
    rows: int,
    columns: int,
    channel: int,
    scale: Pointer,
    bias: Pointer,
    residual: Pointer,
    parts: int,
    activate: Any,
) -> None:
    """Sum (i, j), of channel `channel + j`, goes to `y[origin + row_offsets[i] + j]`."""
    for at in spans(columns):
        factor = scale[at + channel] if parts & _SCALE else cast(1, sums)
        shift = bias[at + channel] if parts & _BIAS else cast(0, sums)
        for i in range(rows):
            place = at + (origin + row_offsets[i])
            value = sums[at + i * stride] * factor + shift
            if parts & RESIDUAL:
                value += residual[place]
            y[place] = activate(value, parts)
