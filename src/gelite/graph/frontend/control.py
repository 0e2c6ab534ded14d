"""GE's branches and loops, from Python functions that record their bodies.

The note in `gelite.graph.model.nesting` has the form of the nodes.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

from gelite.core.dtypes import bool_, int64
from gelite.core.errors import FormatError
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, TensorSpec
from gelite.core.tracing import Traced, constant, op
from gelite.graph.control.shapes import either
from gelite.graph.frontend.containers import as_edges, from_edges
from gelite.graph.frontend.sizes import scalar
from gelite.graph.frontend.tracer import GraphTracer, graph_tracer
from gelite.graph.frontend.translation import Translation
from gelite.graph.model.ir import Descriptor, Node
from gelite.graph.model.nesting import PARENT_INDEX

# From a prefix for names, the count so far, and the carried values: whether to go on (None for
# yes), the next values, and the tensors to stack.
Iteration: TypeAlias = Callable[
    [str, Traced, list[Any]], tuple[Traced | None, list[Any], list[Traced]]
]


def branch(
    translation: Translation,
    node: str,
    condition: Traced,
    bodies: Mapping[str, Callable[[str], list[Any]]],
    kind: str = "If",
) -> list[Any]:
    """The results of the first of two `bodies` if `condition` holds, and otherwise the second's.
    For a Case, it is the number of the body."""
    names, tracers, results, edges = [], [], [], []
    for role, body in bodies.items():
        names.append(translation.new_graph_name(f"{node}_{role}"))
        tracers.append(tracer := GraphTracer(nested=True))
        with tracer.recording():
            results.append(body(f"{names[-1]}/"))
            edges.append(list(map(tracer.own, as_edges(results[-1]))))
    for others in results[1:]:
        _require_alike(results[0], others)
    outer = list(dict.fromkeys(x for tracer in tracers for x in _captures(tracer)))
    positions = {tensor: position for position, tensor in enumerate(outer)}
    for name, tracer, outputs in zip(names, tracers, edges, strict=True):
        for tensor, data in _captures(tracer).items():
            _number(data, positions[tensor], controls=1)
        translation.add_subgraph(name, tracer, outputs)
    specs = [reduce(either, map(_plain, each)) for each in zip(*edges, strict=True)]
    return from_edges(_add(kind, names, [scalar(condition), *outer], specs), results[0])


def loop(
    translation: Translation,
    node: str,
    trips: Traced | None,
    condition: Traced | None,
    initial: list[Any],
    iteration: Iteration,
) -> tuple[list[Any], list[Traced]]:
    """Record a loop for the node of that name. Returns the last values, and the stacked tensors."""
    limit = None if trips is None else scalar(trips).astype(int64)
    start = constant(0, int64)
    values = [start, _going_on(condition, start, limit), *as_edges(initial)]
    test_name, name = (translation.new_graph_name(f"{node}_{x}") for x in ("0_cond", "1_body"))
    # Carried values may change their sizes. If one changes its rank, the body is recorded again.
    specs = [x.spec.with_shape([UNKNOWN] * x.rank if x.ranked else UNKNOWN_RANK) for x in values]
    while True:
        body = GraphTracer(nested=True)
        with body.recording():
            count, _, *carried = inputs = list(map(body.input, specs))
            again, following, stacked = iteration(f"{name}/", count, from_edges(carried, initial))
            _require_alike(initial, following)
            count += 1
            results = [count, _going_on(again, count, limit), *as_edges(following), *stacked]
            results = list(map(body.own, results))
        merged = [either(spec, _plain(x)) for spec, x in zip(specs, results, strict=False)]
        merged[:2] = specs[:2]
        if merged == specs:
            break
        specs = merged
    captures = _captures(body)
    for position, data in enumerate([*inputs, *captures.values()]):
        _number(data, position)
    results[len(values) : len(values)] = captures.values()
    translation.add_subgraph(name, body, results)
    test = GraphTracer(nested=True)
    flag = _number(test.input(TensorSpec((), bool_)), 1)
    translation.add_subgraph(test_name, test, [flag])
    specs += [*map(_plain, captures), *map(_stack_of, stacked)]
    kind = "OnnxLoop" if stacked else "While"
    outputs = _add(kind, [test_name, name], [*values, *captures], specs)
    return from_edges(outputs[2:], initial), outputs[len(outputs) - len(stacked) :]


def _going_on(condition: Traced | None, count: Traced, limit: Traced | None) -> Traced:
    tests = [] if condition is None else [scalar(condition).astype(bool_)]
    tests += [] if limit is None else [count < limit]
    return reduce(op.LogicalAnd, tests) if tests else constant(True)


def _require_alike(first: Sequence[Any], second: Sequence[Any]) -> None:
    if [isinstance(x, Traced) for x in first] != [isinstance(x, Traced) for x in second]:
        raise FormatError(
            f"its subgraph must return {len(first)} values of the same kinds, got {len(second)}"
        )


def _captures(tracer: GraphTracer) -> dict[Traced, Traced]:
    """The outer tensors that have to be passed in, with their Data nodes."""
    return {outer: inner for outer, inner in tracer.captured.items() if outer.value is None}


def _number(data: Traced, index: int, controls: int = 0) -> Traced:
    data.producer.update(attrs={"index": index, PARENT_INDEX: index + controls})
    return data


def _plain(x: Traced) -> TensorSpec:
    return x.spec.with_shape(x.spec.shape)


def _stack_of(x: Traced) -> TensorSpec:
    return x.spec.with_shape((UNKNOWN, *x.dims) if x.ranked else UNKNOWN_RANK)


def _add(
    kind: str, subgraphs: Sequence[str], inputs: Sequence[Traced], specs: Sequence[TensorSpec]
) -> list[Traced]:
    node = Node(
        "",
        kind,
        subgraphs=tuple(subgraphs),
        input_descs=tuple(Descriptor(x.spec.shape, x.dtype) for x in inputs),
        output_descs=tuple(Descriptor(x.shape, x.dtype) for x in specs),
    )
    return list(graph_tracer().add(node, inputs, specs))
