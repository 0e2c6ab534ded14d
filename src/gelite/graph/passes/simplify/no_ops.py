"""Removes steps that change nothing, and shortens runs of reshapes and transposes.

Every rule is exact. So `x + 0.0` stays, because it turns -0.0 into 0.0.
"""

from dataclasses import replace

from gelite.graph.compile.program import Step, Value
from gelite.graph.passes.patterns import ANYTHING, call, variables
from gelite.graph.passes.rules import Pass, Site, require, rule
from gelite.graph.passes.views import ints, order_of, step_of, transposed
from gelite.ops.matmul.products import permuted

_MOST_INPUTS_TRIED = 8  # each try infers the whole step again

(X,) = variables("x")
_SINGLE = ANYTHING.where(lambda value: len(step_of(value).outputs) == 1)


@rule(_SINGLE.where(lambda y: step_of(y).operator.view or step_of(y).operator.unchanged))
def copy(site: Site) -> Value:
    step = site.step
    unchanged = step.operator.unchanged
    position = unchanged(*step.call.inputs, **step.call.keywords) if unchanged else 0
    x = require(None if position is None else step.inputs[position], "it changes the values")
    require(x.spec == step.output.spec, "it changes the shape or the dtype")
    return x


@rule(_SINGLE.where(lambda y: step_of(y).operator.view))
def one_reshape(site: Site) -> Value:
    step, x = site.step, site.step.by_port[0]
    require(step.output.spec.size, "the tensor is empty")
    if (inner := x.producer()) and inner.operator.view:
        x = inner.by_port[0]
    else:
        require(step.operator.label != "Reshape", "it is one Reshape already")
    if x.spec == step.output.spec:
        return x  # type: ignore[no-any-return]
    return site.add("Reshape", x, ints(site, step.output.spec.shape))


@rule(call("Transpose", call("Transpose", X).named("inner") | X))
def one_transpose(site: Site, x: Value, inner: Value | None) -> Value:
    order = order_of(site.step)
    order = permuted(order_of(step_of(inner)), order) if inner else order
    if list(order) == sorted(order):
        return x
    require(inner, "it is one Transpose already")
    return transposed(site, x, order)


@rule(_SINGLE.where(lambda y: _reads_broadcast(step_of(y))))
def implicit_broadcast(site: Site) -> Value:
    """An elementwise step can broadcast for itself, if another input gives it the full shape."""
    step = site.step
    for position, x in enumerate(step.inputs[:_MOST_INPUTS_TRIED]):
        if x and (widening := x.producer("BroadcastTo")):
            inputs = [*step.inputs[:position], widening.inputs[0], *step.inputs[position + 1 :]]
            simpler = site.add(step.operator, *step.call.by_port(inputs), **step.attrs)
            if simpler.spec == step.output.spec:
                step = step_of(simpler)
    require(step is not site.step, "no other input has the full shape")
    return step.output


def _reads_broadcast(step: Step) -> bool:
    return step.operator.broadcasts and any(x and x.producer("BroadcastTo") for x in step.inputs)


remove_no_ops = Pass(copy, one_reshape, one_transpose, implicit_broadcast)
# For the reshapes that fusions have left side by side.
merge_reshapes = Pass(*(replace(each, pattern=call("Reshape")) for each in (copy, one_reshape)))
