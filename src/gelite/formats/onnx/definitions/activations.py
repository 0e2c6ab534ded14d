"""Activations and other functions of single elements."""

import math

from gelite.formats.onnx.definition import definition
from gelite.formats.onnx.idioms import (
    plus,
)
from gelite.formats.onnx.lowering import MICROSOFT
from gelite.formats.onnx.writing import Value, emit


@definition("Gelu")
def gelu(x: Value, *, approximate: str = "none") -> Value:
    """In the order in which PyTorch spells it out, which atc recognises."""
    if approximate == "tanh":
        return x * (emit.Tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1.0) * 0.5
    return x * (emit.Erf(x / math.sqrt(2)) + 1.0) * 0.5


@definition("Swish")
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return x * emit.Sigmoid(x if alpha == 1 else x * alpha)


@definition("Expm1")
def expm1(x: Value) -> Value:
    return emit.Tanh(x * 0.5) * (emit.Exp(x) + 1.0)  # in which nothing cancels


@definition("Log1p")
def log1p(x: Value) -> Value:
    # Near 0, the second factor makes up for what the rounding of 1 + x has lost.
    total = x + 1.0
    kept = total - 1.0
    factor = emit.Where(emit.Abs(x) < 0.5, x / kept, 1.0)
    return emit.Where(emit.Equal(kept, 0.0), x, emit.Log(total) * factor)


@definition("Gelu", "BiasGelu", domain=MICROSOFT)
def biased_gelu(x: Value, bias: Value | None = None) -> Value:
    return emit.Gelu(plus(x, bias))


@definition("FastGelu", domain=MICROSOFT)
def fast_gelu(x: Value, bias: Value | None = None) -> Value:
    return emit.Gelu(plus(x, bias), approximate="tanh")


@definition("QuickGelu", domain=MICROSOFT)
def quick_gelu(x: Value, *, alpha: float = 1.702) -> Value:
    return emit.Swish(x, alpha=alpha)
