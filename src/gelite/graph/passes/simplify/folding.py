"""Computes, once, whatever depends only on constants and on shapes.

Arithmetic on shapes with symbolic dimensions gives constants that hold those sizes.
"""

from functools import cache

from gelite.core.dtypes import float32
from gelite.core.errors import blaming
from gelite.graph.compile.evaluation import evaluate
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.compile.symbolic import evaluate_symbolic, is_shape_tensor
from gelite.ops.quant.fused import BYTES

_ALWAYS_FOLDED_ELEMENTS = 1 << 20


def fold_constants(program: Program) -> None:
    for step in program.steps():
        for old, new in zip(step.outputs, folded(program, step), strict=False):
            program.replace(old, new)
        if not step.active:
            step.discard()  # or a long chain of constants would keep every link


def folded(program: Program, step: Step, largest: int = 0) -> list[Value]:
    """The outputs of a step as constants of at most `largest` elements, or nothing. By default, a
    result far larger than the graph's own constants is left for the run to compute."""
    largest = largest or max(_ALWAYS_FOLDED_ELEMENTS, program.constant_elements)
    call, inputs = step.call, [value for value in step.inputs if value]
    known = step.operator.shape_only or all(x.spec.value is not None for x in inputs)
    if step.data_dependent or step.operator.stateful or not known:
        return []
    if program.keeps_weights_narrow and _widens_weights(step):
        return []
    with blaming(step.node.mention):
        if step.symbolic:
            arrays = (
                evaluate_symbolic(call, evaluate) if all(map(is_shape_tensor, call.outputs)) else []
            )
            return [program.numbers(x, y.dtype) for x, y in zip(arrays, call.outputs, strict=False)]
        if any(spec.size > largest for spec in call.outputs):
            return []
        if step.operator.shape_only:
            return [program.constant(array) for array in evaluate(call)]
        results = cache(lambda: evaluate(call))
        recipe = (step.operator.label, step.attrs, [x is None for x in step.inputs])
        return [
            program.derive((recipe, index), inputs, lambda *_, index=index: results()[index])
            for index in range(len(call.outputs))
        ]


def _widens_weights(step: Step) -> bool:
    if step.operator.label != "Cast" or step.output.spec.dtype != float32:
        return False
    weights = step.by_port[0].spec
    return weights.dtype in BYTES and weights.rank > 1
