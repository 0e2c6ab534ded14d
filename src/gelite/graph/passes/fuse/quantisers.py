"""Recognises quantisation and dequantisation, as front ends spell them in elementwise steps."""

from typing import NamedTuple

import numpy as np

from gelite.core.dtypes import Array, float32, int8, uint8
from gelite.graph.compile.program import Value
from gelite.graph.passes.chains import constant_factor, constant_term, is_tame
from gelite.graph.passes.patterns import Pattern, call, variables
from gelite.ops.quant.fused import BYTES, Levels


class Dequantised(NamedTuple):
    """`(q - zero) * scale` in float32, by constants."""

    q: Value
    zero: Array
    scale: Array

    @property
    def is_per_tensor(self) -> bool:
        return self.zero.size == self.scale.size == 1

    @property
    def levels(self) -> Levels:
        return Levels(zero=self.zero.item(), scale=self.scale.item())


def _constant(name: str) -> Pattern:
    return variables(name)[0].where(lambda x: x.constant is not None and x.spec.dtype == float32)


_Q = variables("q")[0]
_WIDE = call("Cast", _Q.where(lambda q: q.spec.dtype in BYTES))
_DEQUANTISED = ((_WIDE - _constant("zero")) | _WIDE) * _constant("scale")
_SIGNED = call("Cast", call("Cast", _Q.where(lambda q: q.spec.dtype == uint8)) - 128)


def dequantised(value: Value) -> Dequantised | None:
    """What `value` is the dequantisation of, if it is one."""
    for found in _DEQUANTISED.matches(value, {}):
        q, scale = found["q"], np.asarray(found["scale"].constant)
        zero = np.asarray(found["zero"].constant if "zero" in found else np.float32(0))
        limits = np.iinfo(q.spec.dtype)
        is_plain = is_tame(scale) and (np.clip(np.rint(zero), limits.min, limits.max) == zero).all()
        if is_plain and (value.spec.shape, value.spec.dtype) == (q.spec.shape, float32):
            return Dequantised(q, zero, scale)
    return None


def before_sign_change(value: Value) -> Value:
    """The uint8 that is 128 more than an int8 `value`, if that comes from one; or else `value`."""
    found = next(_SIGNED.matches(value, {}), None) if value.spec.dtype == int8 else None
    return found["q"] if found and found["q"].spec.shape == value.spec.shape else value


def quantisation_after(value: Value) -> tuple[Levels, Value] | None:
    """The levels and the bytes of a quantisation that alone reads `value`."""
    factor, zero, step = 1.0, 0.0, value.only_consumer()
    if step and (constant := constant_factor(step, value)) is not None and constant.size == 1:
        factor, value = float(constant.item()), step.output
    if not (step := value.only_consumer("Round")) or step.attrs.get("decimals"):
        return None
    value = step.output
    if (step := value.only_consumer()) and (term := constant_term(step, value)) is not None:
        zero, value = term, step.output
    cast = value.only_consumer("Cast")
    if not cast or cast.output.spec.dtype not in BYTES or not (is_tame(factor) and factor > 0):
        return None
    limits = np.iinfo(cast.output.spec.dtype)
    fits = zero in range(limits.min, limits.max + 1)
    return (Levels(factor, zero, limits.min, limits.max), cast.output) if fits else None


def dequantisation_after(q: Value, levels: Levels) -> tuple[Levels, Value] | None:
    """The levels with their scale, and the result, of a dequantisation that alone reads `q`."""
    value = q
    while step := value.only_consumer("Cast", "Sub", "Mul"):
        value = step.output
        if step.operator.label == "Mul":
            break
    found = dequantised(value)
    if found and found.q is q and found.is_per_tensor and found.zero.item() == levels.zero:
        return levels._replace(scale=found.scale.item()), value
    return None
