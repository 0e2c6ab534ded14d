"""Arithmetic, comparisons and logic."""

from functools import reduce

import ml_dtypes
import numpy as np

from gelite.core.dtypes import HALVES, float32, float64, int64, is_float, is_integer, round_to
from gelite.core.errors import ArgumentError
from gelite.formats.onnx.lowering import OnnxNode, Tensor, constant, ge, lowering
from gelite.formats.onnx.sizes import scalar

_SAME_NAME = """Abs Acos Acosh Add Asin Asinh Atan Atanh BitwiseAnd BitwiseOr BitwiseXor Ceil Cos
    Cosh Equal Erf Exp Expm1 Floor Greater Less Log Log1p Mish Mul Neg Reciprocal Relu Round Sigmoid
    Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh HardSwish""".split()  # noqa: SIM905
_GE_NAMES = {
    "And": "LogicalAnd",
    "BitwiseNot": "Invert",
    "GreaterOrEqual": "GreaterEqual",
    "IsNaN": "IsNan",
    "LessOrEqual": "LessEqual",
    "Not": "LogicalNot",
    "Or": "LogicalOr",
    "Where": "SelectV2",
    "Xor": "NotEqual",
}


@lowering(*_SAME_NAME, *_GE_NAMES)
def namesake(node: OnnxNode, *inputs: Tensor) -> Tensor:
    return ge(_GE_NAMES.get(node.type, node.type), *inputs)


def _kept_axes(reduced: Tensor) -> tuple[int, ...]:
    """The axes of a reduction, if they are known and it keeps them."""
    axes = reduced.part.inputs[1]
    kept = reduced.part.node.attrs["keep_dims"]
    return axes.ints() if kept and axes and axes.value is not None else ()


def _inlined_log_softmax(shifted: Tensor, logarithm: Tensor) -> Tensor | None:
    total = logarithm.argument_of("Log")
    weights = total and total.argument_of("ReduceSum")
    x, peak = (shifted.argument_of("Sub", position) for position in (0, 1))
    if not (total and weights and x and peak):
        return None
    if weights.argument_of("Exp") is not shifted or peak.argument_of("ReduceMax") is not x:
        return None
    axes = _kept_axes(total)
    return ge.LogSoftmaxV2(x, axes=axes) if axes and axes == _kept_axes(peak) else None


@lowering("Sub")
def subtract(node: OnnxNode, a: Tensor, b: Tensor) -> Tensor:
    """As the last node of LogSoftmax's function body, it has that operator's accuracy."""
    return _inlined_log_softmax(a, b) or a - b


@lowering("Div")
def div(node: OnnxNode, a: Tensor, b: Tensor) -> Tensor:
    return ge.TruncateDiv(a, b) if is_integer(a.dtype) else a / b


@lowering("Mod")
def mod(node: OnnxNode, a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return ge.Mod(a, b) if fmod else ge.FloorMod(a, b)


@lowering("Pow")
def power(node: OnnxNode, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype == y.dtype:
        return ge.Pow(x, y)
    if y.value is not None and np.array_equal(round_to(y.value, x.dtype), y.value):
        return ge.Pow(x, constant(y.value, x.dtype))
    if is_float(x.dtype):
        common = float32 if x.dtype in HALVES else x.dtype
    else:
        common = float64 if is_float(y.dtype) else int64
    return ge.Pow(x.astype(common), y.astype(common)).astype(x.dtype)


@lowering("Max", "Min", "Sum")
def combine(node: OnnxNode, *inputs: Tensor) -> Tensor:
    label = {"Max": "Maximum", "Min": "Minimum", "Sum": "Add"}[node.type]
    return reduce(lambda a, b: ge(label, a, b), inputs)


@lowering("Mean")
def mean(node: OnnxNode, *inputs: Tensor) -> Tensor:
    return reduce(lambda a, b: a + b, inputs) / len(inputs)


@lowering("Clip")
def clip(
    node: OnnxNode,
    x: Tensor,
    low: Tensor | None = None,
    high: Tensor | None = None,
    *,
    min: float = ml_dtypes.finfo(float32).min,
    max: float = ml_dtypes.finfo(float32).max,
) -> Tensor:
    if node.opset < 11:
        low, high = constant(min, x.dtype), constant(max, x.dtype)
    if low and high and low.value is not None and high.value is not None:
        least, most = low.value.item(), high.value.item()
        if least <= most:
            return (
                ge.Relu6(x)
                if (least, most) == (0, 6)
                else ge.ClipByValue(x, scalar(low), scalar(high))
            )
    x = ge.Maximum(x, scalar(low)) if low else x
    return ge.Minimum(x, scalar(high)) if high else x  # so the upper bound wins if they cross


@lowering("IsInf")
def is_inf(
    node: OnnxNode, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1
) -> Tensor:
    x = x.astype(float32) if x.dtype.itemsize == 1 else x
    if detect_negative and detect_positive:
        return ge.IsInf(x)
    return ge.Equal(x, np.inf if detect_positive else -np.inf if detect_negative else np.nan)


@lowering("BitShift")
def bit_shift(node: OnnxNode, x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    if direction not in ("LEFT", "RIGHT"):
        raise ArgumentError(f"direction must be 'LEFT' or 'RIGHT', got {direction!r}")
    last = 8 * x.dtype.itemsize - 1
    within = ge.LogicalAnd(y >= 0, y <= last)
    count = ge.SelectV2(within, y, last)
    if direction == "RIGHT" and x.dtype.kind == "i":
        return ge.RightShift(x, count)  # at the last bit, only the sign is left
    return ge.SelectV2(within, ge(f"{direction.title()}Shift", x, count), 0)
