"""Which elementwise calls get the generated kernel, and which a bare NumPy call."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gelite.backends.cpu.direct import FEW_ELEMENTS, directly
from gelite.backends.cpu.elementwise.generator import FORMULAS, Term, launch
from gelite.backends.cpu.kernels import Launch, Operand
from gelite.backends.cpu.planning import NoKernel, Steps, plans
from gelite.core.call import Call, flatten
from gelite.core.dtypes import DEVICE_FLOATS, HALVES, Array, bool_
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.elementwise.arithmetic import bias_shape
from gelite.ops.elementwise.fused import fits_float32, steps_of
from gelite.ops.elementwise.logic import condition_shape

_MOST_INPUTS = 32  # beyond this, compiling takes many seconds

# NumPy rounds these correctly in every type of its own, so they need no detour through float64.
_EXACT = (
    "Add", "Sub", "Mul", "Maximum", "Minimum", "Neg", "Abs", "Square", "Sqrt", "Equal", "NotEqual",
    "Less", "LessEqual", "Greater", "GreaterEqual", "LogicalAnd", "LogicalOr", "LogicalNot",
)  # fmt: skip


def _launch(terms: Sequence[Term], inputs: Sequence[Operand], y: Operand) -> Launch:
    dtypes = {operand.dtype for operand in (*inputs, y)} - {bool_}
    has_floats_only = dtypes and dtypes <= set(DEVICE_FLOATS)
    if not has_floats_only or y.size < FEW_ELEMENTS or len(inputs) > _MOST_INPUTS:
        raise NoKernel
    return launch(terms, inputs, y)


def _single(name: str, *operands: Any, **attrs: Any) -> Steps:
    *inputs, y = filter(None, flatten(operands))
    if not fits_float32(name, attrs) or (name == "Cast" and inputs[0].dtype == y.dtype):
        raise NoKernel
    yield _launch([Term(name, tuple(range(len(inputs))), attrs, y.dtype)], inputs, y)


for _name in FORMULAS:
    plans(_name)(partial(_single, _name))


@plans("BiasAdd")
def _bias_add(x: Operand, bias: Operand, y: Operand, *, data_format: str) -> Steps:
    return _single("Add", x, bias.view(bias_shape(x.shape, data_format)), y)


@plans("Select")
def _select(condition: Operand, x1: Operand, x2: Operand, y: Operand) -> Steps:
    return _single("SelectV2", condition.view(condition_shape(condition.shape, y.rank)), x1, x2, y)


@plans("fused.Elementwise")
def _fused(x: tuple[Operand, ...], y: Operand, *, program: tuple[str, ...]) -> Steps:
    terms = [
        Term(call.operator.name, operands, dict(call.attrs), call.outputs[0].dtype)
        for call, operands in steps_of(program, [TensorSpec(each.shape, each.dtype) for each in x])
    ]
    yield _launch(terms, x, y)


@directly(*_EXACT)
def _bare_ufunc(call: Call) -> Callable[..., Array] | None:
    first, *others = (spec.dtype for spec in flatten(call.inputs))
    if first in HALVES or first.kind == "c" or any(dtype != first for dtype in others):
        return None
    ufunc: Any = call.operator.reference
    return np.errstate(all="ignore")(lambda *inputs: np.asarray(ufunc(*inputs)))
