"""The shape rule of control flow: what holds whichever branch runs, and however often a body does.

A subgraph that may not run is no reason to refuse its node. Exporters guard a branch that suits
only some shapes with a test of those shapes.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

from gelite.core.dtypes import float32
from gelite.core.errors import ArgumentTypeError, Error
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, TensorSpec
from gelite.graph.compile.digest import digest
from gelite.graph.compile.evaluation import LARGEST_SHAPE_ARITHMETIC
from gelite.graph.compile.inference import infer_specs
from gelite.graph.control.semantics import branch_taken, changed_dtype
from gelite.graph.control.subgraph import Subgraph
from gelite.graph.model.flow import Flow
from gelite.graph.model.nesting import CALL, FOR, Form
from gelite.graph.model.problems import Problem, refuse

_Specs = Sequence[TensorSpec]

_MOST_ROUNDS = 8  # of inferring a loop's body, before it is taken to change every shape


def infer_control(form: Form, subgraphs: Sequence[Subgraph | None], inputs: _Specs) -> _Specs:
    if form.loops:
        assert subgraphs[-1] is not None
        values = _steady(form, subgraphs[-1], inputs)[len(form.controls) :]
        return [*values, *_stacks(subgraphs[-1], values)] if form.stacks else values
    results, refusals = [], []
    for subgraph, arguments in possible_calls(form, subgraphs, inputs):
        try:
            results.append(_outputs(subgraph, arguments))
        except Error as error:
            refusals.append(error)
    if not results:
        raise refusals[0] if refusals else ArgumentTypeError("the branch has no subgraph")
    return [reduce(either, specs) for specs in zip(*results, strict=True)]


def possible_calls(
    form: Form, subgraphs: Sequence[Subgraph | None], inputs: _Specs
) -> Iterator[tuple[Subgraph, _Specs]]:
    """The subgraphs that a run may enter, each with specs that fit all its arguments."""
    if form.loops:
        assert subgraphs[-1] is not None
        inputs = _steady(form, subgraphs[-1], inputs)
    elif form is not CALL and inputs[0].value is not None:
        subgraphs = [subgraphs[branch_taken(form, inputs[0].value, len(subgraphs))]]
    return ((subgraph, inputs) for subgraph in subgraphs if subgraph)


def flow_with(subgraph: Subgraph, arguments: _Specs) -> Flow:
    return subgraph.flow.with_inputs({x: arguments[at] for x, at in subgraph.positions.items()})


def _outputs(subgraph: Subgraph, arguments: _Specs) -> _Specs:
    """Remembered, as each level of nested loops asks the next more than once."""
    arguments = [
        x if x.size <= LARGEST_SHAPE_ARITHMETIC else x.with_shape(x.shape) for x in arguments
    ]
    key = digest([(spec, spec.value) for spec in arguments])
    outputs, problems = subgraph.inferred.get(key) or subgraph.inferred.put(
        key, _inferred(flow_with(subgraph, arguments))
    )
    refuse(problems)
    return outputs


def _inferred(flow: Flow) -> tuple[_Specs, list[Problem]]:
    specs, problems = infer_specs(flow)
    # What follows a node that cannot run has no spec; the flow reports that node.
    return [specs.get(x, TensorSpec(UNKNOWN_RANK, float32)) for x in flow.outputs], problems


def _steady(form: Form, body: Subgraph, inputs: _Specs) -> _Specs:
    """Specs for the arguments of every iteration. Each round of inference can only forget sizes."""
    first = len(form.controls)
    counter = [inputs[0].with_shape(()), *inputs[1:first]] if form is FOR else []
    values = [
        spec if body.forwarded.get(index) == first + index else spec.with_shape(spec.shape)
        for index, spec in enumerate(inputs[first:])
    ]
    for iteration in range(_MOST_ROUNDS):
        try:
            results = _outputs(body, [*counter, *values])[: len(values)]
        except Error:
            if iteration:
                break
            return [*counter, *values]
        for index, (old, new) in enumerate(zip(values, results, strict=True)):
            if old.dtype != new.dtype and UNKNOWN_RANK not in (old.shape, new.shape):
                raise changed_dtype(index, old.dtype, new.dtype)
        if (merged := list(map(either, values, results))) == values:
            return [*counter, *values]
        values = merged
    return [*counter, *(spec.with_shape(UNKNOWN_RANK) for spec in values)]


def _stacks(body: Subgraph, values: _Specs) -> _Specs:
    try:
        parts = _outputs(body, values)
    except Error:  # which the run will report, if it enters the body
        parts = _outputs(body, [x.with_shape(UNKNOWN_RANK) for x in values])
    return [
        x if x.shape == UNKNOWN_RANK else x.with_shape((UNKNOWN, *x.shape))
        for x in parts[len(values) :]
    ]


def either(first: TensorSpec, second: TensorSpec) -> TensorSpec:
    """A spec that fits both. The dtype that comes with an unknown rank is only a guess."""
    if first == second or first.shape == UNKNOWN_RANK:
        return first
    if (first.dtype, first.rank) != (second.dtype, second.rank) or second.shape == UNKNOWN_RANK:
        return first.with_shape(UNKNOWN_RANK)
    pairs = zip(first.shape, second.shape, strict=True)
    return first.with_shape(a if a == b else UNKNOWN for a, b in pairs)
