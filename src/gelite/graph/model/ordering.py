"""The order in which nodes run, and the faults of wiring that leave a graph without one."""

import heapq
from collections.abc import Callable, Iterator, Mapping

from gelite.core.errors import FormatError
from gelite.graph.model.binding import is_dataflow_control
from gelite.graph.model.ir import Model, Node, is_tensor_name, producer_name
from gelite.graph.model.problems import Problem, some_of


def predecessors(node: Node) -> Iterator[str]:
    yield from (producer_name(tensor) for tensor in node.inputs if tensor)
    yield from node.after


def wiring_problems(model: Model) -> list[Problem]:
    problems = []
    names: set[str] = set()
    for node in model.nodes:
        if node.name in names or not node.name:
            problems.append(Problem(node.name, FormatError("each node needs a name of its own")))
        names.add(node.name)
    readers = [(node.name, node.inputs, node.after) for node in model.nodes]
    for reader, tensors, after in [*readers, (None, model.outputs, ())]:
        missing = [
            tensor
            for tensor in filter(None, tensors)
            if not is_tensor_name(tensor) or producer_name(tensor) not in names
        ]
        for edge in [*missing, *(name for name in after if name not in names)]:
            subject = "the graph's output" if reader is None else "its edge from"
            reason = f"{subject} {edge!r} is dangling: no node has such an output"
            problems.append(Problem(reader, FormatError(reason)))
    return problems


def running_order(
    nodes: Mapping[str, Node], writes: Callable[[Node], bool]
) -> tuple[list[Node], list[Problem]]:
    """A topological order of all that is not on or behind a cycle.

    A node that `writes` waits while any other can run. So a read that no edge orders against a
    write sees the old value, wherever the two stand in the file.
    """
    listed = list(nodes.values())
    followers: dict[str, list[int]] = {name: [] for name in nodes}
    waiting = [0] * len(listed)
    for position, node in enumerate(listed):
        for name in predecessors(node):
            if name in nodes:
                followers[name].append(position)
                waiting[position] += 1
    ready = [(writes(node), at) for at, node in enumerate(listed) if not waiting[at]]
    heapq.heapify(ready)
    order = []
    while ready:
        order.append(listed[heapq.heappop(ready)[1]])
        for position in followers[order[-1].name]:
            waiting[position] -= 1
            if not waiting[position]:
                heapq.heappush(ready, (writes(listed[position]), position))
    stuck = {node.name: node for node, count in zip(listed, waiting, strict=True) if count}
    return order, [_cycle(stuck)] if stuck else []


def _cycle(stuck: Mapping[str, Node]) -> Problem:
    trail: dict[str, int] = {}
    name = next(iter(stuck))
    while name not in trail:
        trail[name] = len(trail)
        name = next(each for each in predecessors(stuck[name]) if each in stuck)
    cycle = list(trail)[trail[name] :]
    reason = f"it depends on itself, in a cycle of {some_of(cycle, 8)}"
    if any(is_dataflow_control(stuck[each]) for each in cycle):
        reason += "; that is a loop of TensorFlow 1's control flow, which gelite cannot run"
    return Problem(name, FormatError(reason))
