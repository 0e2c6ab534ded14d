"""Removes steps that change nothing, and shortens runs of reshapes and transposes.

Every rule is exact. So `x + 0.0` stays, because it turns -0.0 into 0.0.
"""

from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.passes.views import ints, order_of, transposed
from gelite.ops.matmul.products import permuted

_MOST_INPUTS_TRIED = 8  # each try infers the whole step again


def remove_no_ops(program: Program) -> None:
    for step in program.steps():
        if len(step.outputs) != 1:
            continue
        label = step.operator.label
        if simpler := _unchanged_input(step):
            program.replace(step.output, simpler)
        elif step.operator.view and step.output.spec.size:
            program.replace(step.output, _one_reshape(program, step))
        elif label == "Transpose":
            program.replace(step.output, _one_transpose(program, step))
        elif step.operator.broadcasts:
            program.replace(step.output, _without_broadcasts(program, step))


def merge_reshapes(program: Program) -> None:
    """Those that fusions have left side by side."""
    for step in program.steps("Reshape"):
        if step.output.spec.size:
            program.replace(step.output, _unchanged_input(step) or _one_reshape(program, step))


def _unchanged_input(step: Step) -> Value | None:
    operator, call = step.operator, step.call
    position = 0 if operator.view else None
    if operator.unchanged:
        position = operator.unchanged(*call.inputs, **call.keywords)
    candidate = None if position is None else step.inputs[position]
    return candidate if candidate and candidate.spec == step.output.spec else None


def _one_reshape(program: Program, step: Step) -> Value:
    x: Value = step.by_port[0]
    if (inner := x.producer()) and inner.operator.view:
        x = inner.by_port[0]
    elif step.operator.label == "Reshape":
        return step.output
    if x.spec == step.output.spec:
        return x
    return program.add("Reshape", [x, ints(program, step.output.spec.shape)], like=step).output


def _one_transpose(program: Program, step: Step) -> Value:
    x: Value = step.by_port[0]
    order = order_of(step)
    if inner := x.producer("Transpose"):
        x, order = inner.by_port[0], permuted(order_of(inner), order)
    if list(order) == sorted(order):
        return x
    return transposed(program, x, order, step) if inner else step.output


def _without_broadcasts(program: Program, step: Step) -> Value:
    """An elementwise step can broadcast for itself, if another input gives it the full shape."""
    for position, x in enumerate(step.inputs[:_MOST_INPUTS_TRIED]):
        if x and (widening := x.producer("BroadcastTo")):
            inputs = [*step.inputs[:position], widening.inputs[0], *step.inputs[position + 1 :]]
            simpler = program.add(step.operator, step.call.by_port(inputs), step.attrs, like=step)
            if simpler.output.spec == step.output.spec:
                step = simpler
    return step.output
