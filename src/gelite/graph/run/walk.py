"""Runs a graph as it is written, a node at a time, for tools that look at every tensor.

It shares the executor's plans, but not its loop. That one counts on outputs whose number, shapes
and dtypes were inferred beforehand, and here a tool may put any tensor in the place of any other.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gelite.core.call import flatten, resolve, specs_of
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, Error, blaming
from gelite.core.plan import Tensors
from gelite.graph.compile.construction import Mode, attrs_for, unset_variable
from gelite.graph.graph import (
    Graph,
    accept_fetches,
    accept_variables,
    backend_for_graphs,
    flow_of,
    output_names,
)
from gelite.graph.model.binding import Operation
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import Node, producer_name, tensor_name
from gelite.graph.run.feeds import accept_feeds
from gelite.graph.run.plans import plan_call


@dataclass(frozen=True)
class Visit:
    """A node that has just run: number `index` of `total`, counting from 0.

    Inputs, constants and variables have no `operation`. `inputs` is flat and in the order of
    `flatten(operation.inputs)`, which names them. No array here may be written to.
    """

    node: Node
    operation: Operation | None
    inputs: Tensors
    outputs: Tensors
    index: int
    total: int


def walk(
    graph: Graph,
    feeds: Mapping[str, Any],
    visit: Callable[[Visit], Sequence[Array] | None],
    *,
    fetch: Sequence[str] = (),
    dead_nodes: bool = False,
    mode: Mode | None = None,
) -> dict[str, Array]:
    """Run without passes on the current backend, and return what `Graph.run` would.

    `visit` sees each node in running order, and may return outputs to go on with instead, of any
    dtype and shape. The graph's variables stay as they are, and random nodes start afresh.
    """
    flow = flow_of(graph)
    sources = accept_feeds(flow.inputs, feeds) | accept_variables(flow, graph.variables)
    sources |= flow.constants
    wanted = output_names(flow) | dict(zip(fetch, accept_fetches(flow, fetch), strict=True))
    needed = flow.needed(wanted.values())
    chosen = flow.runnable() if dead_nodes else needed
    names = [x.name for x in flow.order if x.name in sources or x.name in flow.operations]
    names = [name for name in names if name in chosen]
    readers = Counter(
        [*wanted.values(), *(tensor for name in names for tensor in flow.reads(name))]
    )
    live: dict[str, Array] = {}
    for index, name in enumerate(names):
        operation = flow.operations.get(name)
        try:
            inputs = _gather(flow, live, flatten(operation.inputs)) if operation else ()
            outputs = run_operation(operation, inputs, mode) if operation else (sources[name],)
        except Error:
            if name in needed:
                raise
            continue
        replaced = visit(Visit(flow.nodes[name], operation, inputs, outputs, index, len(names)))
        for position, array in enumerate(outputs if replaced is None else replaced):
            if readers[tensor_name(name, position)]:
                live[tensor_name(name, position)] = array
        for tensor in flow.reads(name):
            readers[tensor] -= 1
            if not readers[tensor]:
                del live[tensor]
    results = _gather(flow, live, list(wanted.values()))
    return {name: array.copy() for name, array in zip(wanted, results, strict=True)}


def run_operation(operation: Operation, inputs: Sequence[Any], mode: Mode | None = None) -> Tensors:
    """The outputs of one node, for flat `inputs` of any dtypes and shapes that it takes."""
    operator, items = operation.operator, iter(inputs)
    by_port = tuple(
        tuple(next(items) for _ in port) if isinstance(port, tuple) else next(items)
        for port in operation.inputs
    )
    attrs = attrs_for(operation, mode or Mode())
    with blaming(operation.node.mention):
        call = resolve(operator, specs_of(operator.schema, by_port), attrs)
        plan = plan_call(call, backend_for_graphs())
        with blaming(operator.name):
            return plan.run(tuple(inputs), None, call.new_state())


def _gather(flow: Flow, live: Mapping[str, Array], tensors: Sequence[str | None]) -> Tensors:
    for tensor in tensors:
        if tensor and tensor not in live:
            if producer_name(tensor) in flow.variables:
                raise unset_variable(producer_name(tensor))
            raise ArgumentError(f"node {producer_name(tensor)!r} has no output {tensor!r}")
    return tuple(live[tensor] if tensor else None for tensor in tensors)
