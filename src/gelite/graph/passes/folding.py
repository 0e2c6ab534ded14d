"""Computes, once, whatever depends only on constants and on known shapes."""

from functools import cache

import numpy as np

from gelite.core.dtypes import Array
from gelite.core.errors import blaming
from gelite.core.plan import Tensors
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.run.plans import plan_step

_ALWAYS_FOLDED_ELEMENTS = 1 << 20
_LARGEST_COPIED_BYTES = 256 << 10


def fold_constants(program: Program) -> None:
    """A result far larger than the graph's own constants is left for the run to compute."""
    largest = max(_ALWAYS_FOLDED_ELEMENTS, program.constant_elements)
    for step in program.steps():
        for old, new in zip(step.outputs, folded(program, step, largest), strict=False):
            program.replace(old, new)


def folded(program: Program, step: Step, largest: int) -> list[Value]:
    """The outputs of a step as constants of at most `largest` elements, or nothing."""
    if step.late or step.operator.stateful or any(x.spec.size > largest for x in step.outputs):
        return []
    inputs = [value for value in step.inputs if value]
    if step.operator.shape_only:
        arrays = tuple(x and _stand_in(x) for x in step.inputs)
        return [program.constant(array) for array in _evaluate(step, arrays)]
    if any(value.constant is None for value in inputs):
        return []
    results = cache(lambda: _evaluate(step, tuple(x and x.constant for x in step.inputs)))
    recipe = (step.operator.label, step.attrs, [x is None for x in step.inputs])
    return [
        program.derive((recipe, index), inputs, lambda *_, index=index: results()[index])
        for index in range(len(step.call.outputs))
    ]


def _evaluate(step: Step, inputs: Tensors) -> list[Array]:
    # The reference compiles nothing, and gives views for Transpose and Reshape, so a large
    # weight stays in its file until a kernel packs it. A small one is better made contiguous.
    plan = plan_step(step, "reference")
    with blaming(f"node {step.name!r}: {step.operator.name}"):
        results = plan.run(inputs)
    return [x if x.nbytes > _LARGEST_COPIED_BYTES else np.array(x, order="C") for x in results]


def _stand_in(value: Value) -> Array:
    return np.broadcast_to(np.zeros((), value.spec.dtype), value.spec.shape)
