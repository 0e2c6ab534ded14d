"""Arithmetic, comparisons and logic."""

from functools import partial, reduce
from typing import Any

import ml_dtypes
import numpy as np

from gelite.core.dtypes import HALVES, float32, float64, int64, is_float, is_integer, round_to
from gelite.core.errors import ArgumentError
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.graph.frontend.sizes import rounding_once, scalar

_SAME_NAME = """Abs Acos Acosh Add Asin Asinh Atan Atanh BitwiseAnd BitwiseOr BitwiseXor Ceil Cos
    Cosh Equal Erf Exp Expm1 Floor Greater Less Log Log1p Mish Mul Neg Reciprocal Relu Round Sigmoid
    Sign Sin Sinh Softplus Softsign Sqrt Sub Tan Tanh HardSwish""".split()  # noqa: SIM905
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
def namesake(node: OnnxNode, *inputs: Traced) -> Traced:
    return op(_GE_NAMES.get(node.type, node.type), *inputs)


@lowering("Div")
def div(node: OnnxNode, a: Traced, b: Traced) -> Traced:
    return op.TruncateDiv(a, b) if is_integer(a.dtype) else a / b


@lowering("Mod")
def mod(node: OnnxNode, a: Traced, b: Traced, *, fmod: int = 0) -> Traced:
    return op.Mod(a, b) if fmod else op.FloorMod(a, b)


@lowering("Pow")
def power(node: OnnxNode, x: Traced, y: Traced) -> Traced:
    if x.dtype == y.dtype:
        return op.Pow(x, y)
    if y.value is not None and np.array_equal(round_to(y.value, x.dtype), y.value):
        return op.Pow(x, constant(y.value, x.dtype))
    if is_float(x.dtype):
        common = float32 if x.dtype in HALVES else x.dtype
    else:
        common = float64 if is_float(y.dtype) else int64
    return op.Pow(x.astype(common), y.astype(common)).astype(x.dtype)


@lowering("Max", "Min")
def extreme(node: OnnxNode, *inputs: Traced) -> Traced:
    return reduce(partial(op, f"{node.type}imum"), inputs)


@lowering("Sum", "Mean")
def total(node: OnnxNode, *inputs: Traced) -> Any:
    def add_up(*terms: Traced) -> Traced:
        return reduce(op.Add, terms) / len(terms) if node.type == "Mean" else reduce(op.Add, terms)

    is_one_step = node.type == "Sum" and len(inputs) <= 2
    return add_up(*inputs) if is_one_step else rounding_once(add_up, inputs)


@lowering("Clip")
def clip(
    node: OnnxNode,
    x: Traced,
    low: Traced | None = None,
    high: Traced | None = None,
    *,
    min: float = ml_dtypes.finfo(float32).min,
    max: float = ml_dtypes.finfo(float32).max,
) -> Traced:
    if node.opset < 11:
        low, high = constant(min, x.dtype), constant(max, x.dtype)
    if low and high and low.value is not None and high.value is not None:
        least, most = low.value.item(), high.value.item()
        if least <= most:
            return (
                op.Relu6(x)
                if (least, most) == (0, 6)
                else op.ClipByValue(x, scalar(low), scalar(high))
            )
    x = op.Maximum(x, scalar(low)) if low else x
    return op.Minimum(x, scalar(high)) if high else x  # so the upper bound wins if they cross


@lowering("IsInf")
def is_inf(
    node: OnnxNode, x: Traced, *, detect_negative: int = 1, detect_positive: int = 1
) -> Traced:
    x = x.astype(float32) if x.dtype.itemsize == 1 else x
    if detect_negative and detect_positive:
        return op.IsInf(x)
    return op.Equal(x, np.inf if detect_positive else -np.inf if detect_negative else np.nan)


@lowering("BitShift")
def bit_shift(node: OnnxNode, x: Traced, y: Traced, *, direction: str) -> Traced:
    if direction not in ("LEFT", "RIGHT"):
        raise ArgumentError(f"direction must be 'LEFT' or 'RIGHT', got {direction!r}")
    last = 8 * x.dtype.itemsize - 1
    within = op.LogicalAnd(y >= 0, y <= last)
    count = op.SelectV2(within, y, last)
    if direction == "RIGHT" and x.dtype.kind == "i":
        return op.RightShift(x, count)  # at the last bit, only the sign is left
    return op.SelectV2(within, op(f"{direction.title()}Shift", x, count), 0)
