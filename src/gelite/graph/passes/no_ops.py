"""Removes steps that change nothing, and shortens runs of reshapes and transposes.

Every rule is exact. So `x + 0.0` stays, because it turns -0.0 into 0.0.
"""

import numpy as np

from gelite.core.dtypes import float64, int64, is_float, is_integer
from gelite.graph.assign import ASSIGN
from gelite.graph.program import Program, Step, Value
from gelite.ops.elementwise.declaring import BROADCASTING

_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "ExpandDims", "Flatten", "FlattenV2")
# These return their first input whenever the result has its shape and dtype.
_COPIES = (
    *_RESHAPES,
    *("Identity", "TensorMove", "Cast", "BroadcastTo", "Tile", "Slice", "SplitV", ASSIGN.label),
)
# The right operand that changes nothing, and whether it may stand on the left too.
_NEUTRAL = {
    "Mul": (1.0, True),
    "Add": (-0.0, True),
    "Sub": (0.0, False),
    "Div": (1.0, False),
    "RealDiv": (1.0, False),
    "Pow": (1.0, False),
}
_LARGEST_SEARCHED = 4096


def remove_no_ops(program: Program) -> None:
    for step in program.steps():
        if len(step.outputs) != 1:
            continue
        label = step.operator.label
        if simpler := _unchanged_input(step):
            program.replace(step.output, simpler)
        elif label in _RESHAPES and step.output.spec.size:
            program.replace(step.output, _one_reshape(program, step))
        elif label == "Transpose":
            program.replace(step.output, _one_transpose(program, step))
        elif label in BROADCASTING:
            program.replace(step.output, _without_broadcasts(program, step))


def _unchanged_input(step: Step) -> Value | None:
    label, inputs = step.operator.label, step.inputs
    candidate = None
    if (
        label in _COPIES
        or (label == "Dropout" and not step.attrs["training"])
        or (label == "Muls" and step.attrs["value"] == 1)
        or (label == "ConcatV2" and len(inputs) == 2)
    ):
        candidate = inputs[0]
    elif label in _NEUTRAL:
        neutral, commutes = _NEUTRAL[label]
        if _is_all(inputs[1], neutral):
            candidate = inputs[0]
        elif commutes and _is_all(inputs[0], neutral):
            candidate = inputs[1]
    return candidate if candidate and candidate.spec == step.output.spec else None


def _is_all(value: Value | None, number: float) -> bool:
    array = value.constant if value else None
    if array is None or array.size > _LARGEST_SEARCHED:
        return False
    if not is_float(array.dtype):
        return is_integer(array.dtype) and bool((array == int(number)).all())
    wide = array.astype(float64)
    return bool(((wide == number) & (np.signbit(wide) == np.signbit(number))).all())


def _one_reshape(program: Program, step: Step) -> Value:
    x: Value = step.by_port[0]
    if inner := x.producer(*_RESHAPES):
        x = inner.by_port[0]
    elif step.operator.label == "Reshape":
        return step.output
    if x.spec == step.output.spec:
        return x
    shape = program.constant(np.array(step.output.spec.shape, int64))
    return program.add("Reshape", [x, shape], like=step).output


def _one_transpose(program: Program, step: Step) -> Value:
    x: Value = step.by_port[0]
    perm = _permutation(step)
    if inner := x.producer("Transpose"):
        first = _permutation(inner)
        x, perm = inner.by_port[0], [first[axis] for axis in perm]
    if perm == sorted(perm):
        return x
    if not inner:
        return step.output
    return program.add("Transpose", [x, program.constant(np.array(perm, int64))], like=step).output


def _permutation(transpose: Step) -> list[int]:
    axes = transpose.input("perm").spec.ints()
    return [axis % len(axes) for axis in axes]


def _without_broadcasts(program: Program, step: Step) -> Value:
    """An elementwise step can broadcast for itself, if another input gives it the full shape."""
    for position, x in enumerate(step.inputs):
        if x and (widening := x.producer("BroadcastTo")):
            inputs = [*step.inputs[:position], widening.inputs[0], *step.inputs[position + 1 :]]
            simpler = program.add(step.operator, step.call.by_port(inputs), step.attrs, like=step)
            if simpler.output.spec == step.output.spec:
                step = simpler
    return step.output
