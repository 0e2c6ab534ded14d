"""The graphs of a file, and how they call each other in tail position.

Note: loops
-----------
MindIR writes a loop as recursion: a header graph chooses between a body, whose last act is to call
the header, and whatever follows the loop. `break`, `continue` and inner loops add more such calls.
So a loop is a cycle of tail calls, and its header is the graph at which the program enters it.

It is recorded in two parts. One turn follows the calls until they reach the header again, or a
graph from which they cannot. The While node repeats that turn until the second happens. Then the
last arguments go through the header once more, with every way back to it left out.
"""

from collections.abc import Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

from gelite.core.errors import FormatError

REFERENCE = "REF::"
_DEEPEST_CLOSURE = 32


class TailCall(NamedTuple):
    graph: str
    arguments: tuple[str, ...]


class Program:
    """`graphs` and `primitives` are messages, by their names."""

    def __init__(self, proto: Any) -> None:
        self.graphs = {graph.name: graph for graph in (proto.graph, *proto.functions)}
        self.primitives = {primitive.name: primitive for primitive in proto.primitives}
        for graph in self.graphs.values():
            if len(graph.output) != 1 or any(len(node.output) != 1 for node in graph.node):
                raise FormatError(
                    f"the graph {graph.name!r} and each of its nodes must have one result"
                )
        self.tail = cache(self._tail)
        self.tail_calls = cache(self._tail_calls)
        self._makers = cache(self._makers_in)

    def type_of(self, node: Any) -> str | None:
        """The type of a node's primitive, or None if it is a call."""
        name: str = node.op_type
        if not name.startswith(REFERENCE):
            return name
        primitive = self.primitives.get(name.removeprefix(REFERENCE))
        return None if primitive is None else primitive.op_type

    def reaches(self, start: str, goal: str, barred: Collection[str]) -> bool:
        """Whether tail calls lead from `start` to `goal`, without passing a graph that is
        `barred`."""
        return start not in barred and any(
            call.graph == goal
            for graph in self._after(start, barred)
            for call in self.tail_calls(graph)
        )

    def can_end(self, start: str, barred: Collection[str], ends: Collection[str]) -> bool:
        """Whether they lead to a result, or to one of `ends`."""
        reached = self._after(start, barred)
        return start not in barred and any(x in ends or not self.tail_calls(x) for x in reached)

    def unchanged(self, header: str, barred: Collection[str]) -> set[int]:
        """The positions of the header's arguments that every turn of its loop hands on."""
        own = self.graphs[header].input
        known: dict[str, list[int | None]] = {header: list(range(len(own)))}
        pending, kept = [header], set(range(len(own)))
        while pending:
            name = pending.pop()
            sources = dict(
                zip((x.name for x in self.graphs[name].input), known[name], strict=False)
            )
            for graph, arguments in self.tail_calls(name):
                passed = list(map(sources.get, arguments))
                if graph == header:
                    kept &= {at for at, source in enumerate(passed) if source == at}
                elif graph not in barred:
                    pairs = zip(known.get(graph, passed), passed, strict=False)
                    if (common := [a if a == b else None for a, b in pairs]) != known.get(graph):
                        known[graph] = common
                        pending.append(graph)
        return kept

    def _after(self, start: str, barred: Collection[str]) -> Iterator[str]:
        pending, seen = [start], {start}
        while pending:
            yield (graph := pending.pop())
            new = {x.graph for x in self.tail_calls(graph) if x.graph not in barred} - seen
            pending, seen = [*pending, *new], seen | new

    def _makers_in(self, graph: str) -> dict[str, Any]:
        return {node.output[0]: node for node in self.graphs[graph].node}

    def _tail(self, graph: str) -> str:
        """The name of the value that a graph returns."""
        makers, name = self._makers(graph), self.graphs[graph].output[0].name
        for _ in makers:
            node = makers.get(name)
            if node is None or self.type_of(node) != "Depend" or not node.input:
                break
            name = node.input[0]
        return str(name)

    def _tail_calls(self, graph: str) -> list[TailCall]:
        node = self._makers(graph).get(self.tail(graph))
        if node is None or self.type_of(node) is not None:
            return []
        closures = [(node.op_type.removeprefix(REFERENCE), tuple(node.input))]
        calls: list[TailCall] = []
        for _ in range(_DEEPEST_CLOSURE):
            calls += (TailCall(*each) for each in closures if each[0] in self.graphs)
            closures = list(
                dict.fromkeys(x for each in closures for x in self._parts(graph, *each))
            )
            if len(closures) > len(self._makers(graph)) + len(self.graphs):
                raise FormatError(f"the graph {graph!r} builds too many closures")
        return calls

    def _parts(
        self, graph: str, closure: str, arguments: tuple[str, ...]
    ) -> list[tuple[str, tuple[str, ...]]]:
        """What a call of a closure may come down to, one step on."""
        node = self._makers(graph).get(closure)
        if node is None or not node.input:
            return []
        match self.type_of(node):
            case "Partial":
                return [(node.input[0], (*node.input[1:], *arguments))]
            case "Switch" | "switch_layer" | "SwitchLayer":
                return [(name, arguments) for name in node.input[1:]]
            case "MakeTuple":
                return [(name, arguments) for name in node.input]
        return []
