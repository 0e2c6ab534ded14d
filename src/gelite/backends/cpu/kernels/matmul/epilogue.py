"""The epilogue of a GEMM: what becomes of a sum on its way to memory.

    sum + bias,   then * scale + shift,   then + residual,   then the activation

Each of the four stands for one node of a graph, and is rounded to the result's dtype as that node's
result would be. So a 16-bit graph rounds and overflows alike with fusion and without. A
simulated device keeps float32 tensors, and names its `rounding` instead.
"""

import math
from collections.abc import Generator
from functools import cache
from typing import Any, NamedTuple

from gelite.backends.cpu.kernels.elementwise.functions import (
    exact_gelu,
    gelu,
    hard_swish,
    relu,
    relu6,
    sigmoid,
    swish,
)
from gelite.backends.cpu.kernels.elementwise.rounding import step_rounding
from gelite.backends.cpu.kernels.matmul.staging import widened
from gelite.backends.cpu.runtime.launch import Operand
from gelite.backends.cpu.runtime.planning import Action
from gelite.backends.cpu.simd import (
    Pointer,
    Vector,
    as_stored,
    cast,
    inline,
    larger,
    smaller,
    spans,
)
from gelite.core.dtypes import float32, is_float
from gelite.ops.matmul.fused import ACTIVATIONS, SIGMOID_PRODUCT

# The parts are chosen at run time, which costs a predicted branch, and saves compiling a kernel
# for each combination.
_BIAS, _SCALE, _SHIFT, RESIDUAL = 1, 2, 4, 8
_RELU, _RELU6, _GELU, _HARD_SWISH, _SWISH, _EXACT_GELU, _ = (
    16 << index for index in range(len(ACTIVATIONS))
)
CLAMPS = {None: (-math.inf, math.inf), "Relu": (0.0, math.inf), "Relu6": (0.0, 6.0)}


def activation_flag(activation: str | None) -> int:
    return _RELU << ACTIVATIONS.index(activation) if activation else 0


class Epilogue(NamedTuple):
    """A `Finish` as a kernel gets it: `parts` has a flag for each that is to be read. Relu, Relu6
    and no activation are all a clamp between `low` and `high`."""

    bias: Pointer
    scale: Pointer
    shift: Pointer
    residual: Pointer
    parts: int
    rounded: Any
    activate: Any
    low: Any
    high: Any


class Finish(NamedTuple):
    """The first three have a value for each channel; `residual` is laid out like the result."""

    bias: Operand | None = None
    scale: Operand | None = None
    shift: Operand | None = None
    residual: Operand | None = None
    activation: str | None = None
    rounding: str | None = None

    def staged(self) -> Generator[Action, None, "Finish"]:
        """The same, with the values for channels in the type of the sums."""
        bias = self.bias and (yield from widened(self.bias))
        scale = self.scale and (yield from widened(self.scale))
        shift = self.shift and (yield from widened(self.shift))
        return self._replace(bias=bias, scale=scale, shift=shift)

    def epilogue(self, y: Operand) -> Epilogue:
        """`y` stands in, unread, for what is absent."""
        parts = sum(1 << index for index, operand in enumerate(self[:4]) if operand)
        parts += activation_flag(self.activation)
        floats = is_float(y.dtype)
        unread = y.view(dtype=float32) if floats else y
        vectors = (self.bias or unread, self.scale or unread, self.shift or unread)
        rounded = step_rounding(self.rounding)
        activate = _activated_result if floats else _unchanged
        if self.rounding:
            activate = _simulated_ending(self.rounding, self.activation == SIGMOID_PRODUCT)
        bounds = CLAMPS.get(self.activation, CLAMPS[None]) if floats else (-(2**31), 2**31 - 1)
        return Epilogue(*vectors, self.residual or y, parts, rounded, activate, *bounds)


@inline
def activated(x: Vector, parts: int) -> Vector:
    if parts < _RELU6:
        return relu(x)
    if parts < _GELU:
        return relu6(x)
    if parts < _HARD_SWISH:
        return gelu(x)
    if parts < _SWISH:
        return hard_swish(x)
    return swish(x, cast(1, x)) if parts < _EXACT_GELU else exact_gelu(x)


@inline
def _activated_result(x: Vector, y: Pointer, parts: int) -> Vector:
    return activated(as_stored(x, y), parts) if parts >= _RELU else x


@inline
def _unchanged(x: Vector, y: Pointer, parts: int) -> Vector:
    return x


@cache
def _simulated_ending(rounding: str, sigmoid_product: bool) -> Any:
    """No activation makes a value larger, so none needs saturation."""
    rounded, narrowed = step_rounding(rounding), step_rounding(rounding, in_range=True)

    def then_activated(x: Vector, y: Pointer, parts: int) -> Vector:
        x = rounded(x, y)
        return narrowed(activated(x, parts), y) if parts >= _RELU else x

    def times_sigmoid(x: Vector, y: Pointer, parts: int) -> Vector:
        x = rounded(x, y)
        return narrowed(x * narrowed(sigmoid(x), y), y)

    return inline(times_sigmoid if sigmoid_product else then_activated)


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
    epilogue: Epilogue,
) -> None:
    """Sum (i, j), of channel `channel + j`, goes to `y[origin + row_offsets[i] + j]`."""
    parts = epilogue.parts
    for at in spans(columns):
        nothing = -cast(0, sums)  # adding -0 changes no bit
        bias = epilogue.bias[at + channel] if parts & _BIAS else nothing
        if parts & ~(_BIAS | _RELU | _RELU6) == 0:  # the usual case, in a loop without branches
            for i in range(rows):
                value = epilogue.rounded(sums[at + i * stride] + bias, y)
                y[at + (origin + row_offsets[i])] = smaller(
                    epilogue.high, larger(epilogue.low, value)
                )
            continue
        scale = epilogue.scale[at + channel] if parts & _SCALE else cast(1, sums)
        shift = epilogue.shift[at + channel] if parts & _SHIFT else nothing
        for i in range(rows):
            place = at + (origin + row_offsets[i])
            value = sums[at + i * stride] + bias
            if parts & (_SCALE | _SHIFT):
                value = epilogue.rounded(value, y) * scale + shift
            if parts & RESIDUAL:
                value = epilogue.rounded(value, y) + epilogue.residual[place]
            y[place] = epilogue.activate(value, y, parts)
