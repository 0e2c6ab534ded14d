"""Computes, once, whatever depends only on constants and on shapes.

Arithmetic on shapes with open sizes gives constants that hold those sizes.
"""

from functools import cache

import numpy as np

from gelite.backends import REFERENCE
from gelite.core.call import Call, flatten
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, blaming
from gelite.core.tensor_spec import TensorSpec
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.compile.symbolic import evaluate_open, is_shape_tensor

_ALWAYS_FOLDED_ELEMENTS = 1 << 20
_LARGEST_COPIED_BYTES = 64 << 10


def fold_constants(program: Program) -> None:
    """A result far larger than the graph's own constants is left for the run to compute."""
    largest = max(_ALWAYS_FOLDED_ELEMENTS, program.constant_elements)
    for step in program.steps():
        for old, new in zip(step.outputs, folded(program, step, largest), strict=False):
            program.replace(old, new)


def folded(program: Program, step: Step, largest: int) -> list[Value]:
    """The outputs of a step as constants of at most `largest` elements, or nothing."""
    call, inputs = step.call, [value for value in step.inputs if value]
    known = step.operator.shape_only or all(x.spec.value is not None for x in inputs)
    if step.late or step.operator.stateful or not known:
        return []
    with blaming(step.node.mention):
        if step.open:
            arrays = (
                evaluate_open(call, _evaluate) if all(map(is_shape_tensor, call.outputs)) else []
            )
            return [program.numbers(x, y.dtype) for x, y in zip(arrays, call.outputs, strict=False)]
        if any(spec.size > largest for spec in call.outputs):
            return []
        if step.operator.shape_only:
            return [program.constant(array) for array in _evaluate(call)]
        results = cache(lambda: _evaluate(call))
        recipe = (step.operator.label, step.attrs, [x is None for x in step.inputs])
        return [
            program.derive((recipe, index), inputs, lambda *_, index=index: results()[index])
            for index in range(len(call.outputs))
        ]


def _evaluate(call: Call) -> list[Array]:
    # The reference compiles nothing, and gives views for Transpose and Reshape, so a large
    # weight stays in its file until a kernel packs it. A small one is better made contiguous.
    plan = REFERENCE.plan(call)
    with blaming(call.operator.name):
        results = plan.run(tuple(spec and _data(spec) for spec in flatten(call.inputs)))
    return [x if x.nbytes > _LARGEST_COPIED_BYTES else np.array(x, order="C") for x in results]


def _data(spec: TensorSpec) -> Array:
    """The value, or a stand-in for an operator that reads only the shape."""
    if spec.value is not None:
        return spec.value
    if spec.size * spec.dtype.itemsize >= 2**63:
        raise ArgumentError(f"no tensor can have the shape {spec.shape}")
    return np.broadcast_to(np.zeros((), spec.dtype), spec.shape)
