"""Recovers branches and loops from TensorFlow 1's Switch, Merge and frames.

Note: guards
------------
Each tensor exists under some guards: the frames that it lies in, and the sides of the Switches that
it follows, through control edges too. A Merge of two tensors that lie on opposite sides of one
predicate ends a branch. An Exit ends a frame. The body of either is all that its ends are computed
from under its guard, and whatever else it reads comes from outside.

Once a body is being recorded, its Switch, Enter and NextIteration nodes only hand their input on.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, TypeAlias

from gelite.core.errors import FormatError
from gelite.formats.tensorflow.nodes import Edge, Nodes, TfNode, source_of, upstream
from gelite.graph.frontend.budget import nested

HANDING_ON = ("Switch", "Enter", "NextIteration", "LoopCond")
_FREE_TO_REPEAT = ("Switch", "Identity", "Const")


class Guard(NamedTuple):
    """A predicate and the side of it, or the name of a frame."""

    subject: Edge | str
    side: int = 0


class Branch(NamedTuple):
    """`sides` has the edges that the `ends` take if the predicate is false, and if it is true."""

    ends: list[str]
    outer: list[Edge]
    predicate: Edge
    sides: tuple[list[Edge], list[Edge]]


class Frame(NamedTuple):
    """The `variables` are Merges, and `results` has the one that each of the `ends` gives."""

    ends: list[str]
    outer: list[Edge]
    name: str
    condition: Edge
    variables: list[Edge]
    initial: list[Edge]
    following: list[Edge]
    results: list[Edge]


Block: TypeAlias = Branch | Frame


class Switches:
    """What the `wanted` edges are computed from, up to the `given` ones. `read` has the outputs of
    each node that are needed."""

    def __init__(self, nodes: Nodes, wanted: Sequence[Edge], given: Collection[Edge]) -> None:
        self._nodes, self._given = nodes, given
        self._guards: dict[str, tuple[Guard, ...]] = {}
        if any(node.type in HANDING_ON for node in nodes.values()):
            for name in self._in_order([x.node for x in wanted if x not in given]):
                self._guards[name] = self._guards_of_node(nodes[name])
                nested(len(self._guards[name]))
        self.read: dict[str, set[int]] = {}
        for edge in self._upstream(wanted, lambda edge: edge not in given):
            if edge not in given:
                if edge.node not in nodes:
                    raise FormatError(f"there is no node {edge.node!r}, whose output is needed")
                self.read.setdefault(edge.node, set()).add(edge.position)

    def guards(self, edge: Edge) -> tuple[Guard, ...]:
        if edge in self._given or edge.node not in self._guards:
            return ()
        node, own = self._nodes[edge.node], self._guards[edge.node]
        if node.type != "Switch" or len(node.inputs) != 2 or self._ends_a_loop(node):
            return own
        return (*own, Guard(self._predicate(node), edge.position))

    def frame_of(self, edge: Edge) -> str | None:
        frames = (x.subject for x in reversed(self.guards(edge)) if isinstance(x.subject, str))
        return next(frames, None)

    def blocks(self) -> dict[str, Block]:
        """By the names of their ends. A Merge or an Exit that has none makes no sense."""
        merges: defaultdict[Edge, list[TfNode]] = defaultdict(list)
        exits: defaultdict[str, list[TfNode]] = defaultdict(list)
        for node in map(self._nodes.__getitem__, self.read):
            if node.type == "Merge" and (predicate := self._merged_on(node)):
                merges[predicate].append(node)
            elif node.type == "Exit" and node.inputs and (frame := self.frame_of(node.inputs[0])):
                exits[frame].append(node)
        blocks: list[Block] = [x for each in merges.items() for x in self._branches(*each)]
        blocks += (self._frame(*each) for each in exits.items())
        return {name: block for block in blocks for name in block.ends}

    def _upstream(self, edges: Sequence[Edge], follows: Callable[[Edge], bool]) -> Iterator[Edge]:
        """Nothing but control edges may lead from a Merge to its predicate."""

        def sources(node: TfNode) -> Sequence[Edge]:
            predicate = self._merged_on(node) if node.type == "Merge" else None
            return (*node.inputs, predicate) if predicate else node.inputs

        return upstream(self._nodes, edges, follows, sources=sources)

    def _in_order(self, last: Sequence[str]) -> list[str]:
        sources: dict[str, list[str]] = {}
        pending = [name for name in last if name in self._nodes]
        while pending:
            if (name := pending.pop()) not in sources:
                node = self._nodes[name]
                names = (*(x.node for x in node.inputs if x not in self._given), *node.after)
                known = [x for x in names if x in self._nodes]
                sources[name] = [x for x in known if self._nodes[x].type != "NextIteration"]
                pending += known
        try:
            return list(TopologicalSorter(sources).static_order())
        except CycleError as error:
            raise cycle_through(error.args[1][0]) from None

    def _guards_of_node(self, node: TfNode) -> tuple[Guard, ...]:
        inputs = [x for x in node.inputs if self._type(x) != "NextIteration"]
        each = [*map(self.guards, inputs), *(self._guards.get(name, ()) for name in node.after)]
        guards = tuple(dict.fromkeys(x for own in sorted(each, key=len)[::-1] for x in own))
        if node.type == "Enter" and "frame_name" in node.attrs:
            return (*guards, Guard(node.attrs["frame_name"].s.decode(errors="replace")))
        if node.type == "Exit" and inputs:
            return tuple(x for x in guards if x.subject != self.frame_of(inputs[0]))
        if node.type == "Merge":
            return tuple(x for x in guards if x.subject != self._merged_on(node))
        return guards

    def _type(self, edge: Edge) -> str | None:
        return self._nodes[edge.node].type if edge.node in self._nodes else None

    def _ends_a_loop(self, switch: TfNode) -> bool:
        return self._type(switch.inputs[-1]) == "LoopCond"

    def _predicate(self, switch: TfNode) -> Edge:
        def through(node: TfNode) -> bool:
            return node.type in ("Identity", "Enter") and Edge(node.name) not in self._given

        return source_of(self._nodes, switch.inputs[1], through)

    def _merged_on(self, merge: TfNode) -> Edge | None:
        if len(merge.inputs) != 2:
            return None
        first, second = map(self.guards, merge.inputs)
        opposed = (x.subject for x in first if Guard(x.subject, 1 - x.side) in second)
        return next((x for x in opposed if isinstance(x, Edge)), None)

    def _lies_under(self, subject: Edge | str, edge: Edge) -> bool:
        return any(guard.subject == subject for guard in self.guards(edge))

    def _body(self, subject: Edge | str, ends: Sequence[Edge]) -> tuple[list[Edge], list[Edge]]:
        """The edges inside, and those from outside."""
        edges = list(self._upstream(ends, lambda edge: self._lies_under(subject, edge)))
        inside = dict.fromkeys(x for x in edges if self._lies_under(subject, x))
        return list(inside), [x for x in edges if x not in inside]

    def _branches(self, predicate: Edge, merges: list[TfNode]) -> Iterator[Branch]:
        for group in self._sharing_work(predicate, merges):
            pairs = [
                sorted(x.inputs, key=lambda edge: Guard(predicate, 1) in self.guards(edge))
                for x in group
            ]
            sides = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
            outer = [predicate, *self._body(predicate, [*sides[0], *sides[1]])[1]]
            yield Branch([x.name for x in group], outer, predicate, sides)

    def _sharing_work(self, predicate: Edge, merges: list[TfNode]) -> list[list[TfNode]]:
        """One predicate may serve many branches, of which one may need the result of another."""
        groups = {merge.name: [merge] for merge in merges}
        owners: dict[str, str] = {}

        def follows(edge: Edge) -> bool:
            if not self._lies_under(predicate, edge):
                return False
            if self._type(edge) in _FREE_TO_REPEAT:
                return True
            owner = owners.setdefault(edge.node, merge.name)
            joined, own = groups[owner], groups[merge.name]
            if joined is not own:
                joined, own = sorted((joined, own), key=len, reverse=True)
                joined += own
                groups.update((each.name, joined) for each in own)
            return owner == merge.name

        for merge in merges:
            list(upstream(self._nodes, merge.inputs, follows))
        return list({id(group): group for group in groups.values()}.values())

    def _frame(self, name: str, exits: list[TfNode]) -> Frame:
        inside, outer = self._body(name, [x.inputs[0] for x in exits])
        nodes = (self._nodes[x] for x in dict.fromkeys(edge.node for edge in inside))
        own = [x for x in nodes if self.frame_of(Edge(x.name)) == name]
        steps = {
            Edge(x.name): sorted(x.inputs, key=lambda edge: self._type(edge) == "NextIteration")
            for x in own
            if x.type == "Merge" and [*map(self._type, x.inputs)].count("NextIteration") == 1
        }
        conditions = [Edge(x.name) for x in own if x.type == "LoopCond"]
        results = [
            source_of(self._nodes, x.inputs[0], lambda node: node.type in ("Switch", "Identity"))
            for x in exits
        ]
        if len(conditions) != 1 or {*results} - {*steps} or {*map(len, steps.values())} != {2}:
            raise FormatError(f"the frame {name!r} is no loop of the form that TensorFlow writes")
        initial, following = ([pair[at] for pair in steps.values()] for at in (0, 1))
        ends = [x.name for x in exits]
        return Frame(ends, outer, name, conditions[0], list(steps), initial, following, results)


def cycle_through(node: str) -> FormatError:
    return FormatError(f"node {node!r} depends on its own result")
