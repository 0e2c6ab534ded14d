"""TensorFlow's front end: lowers the nodes that some edges need, and no others."""

import inspect
import re
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from gelite.core.errors import Error, FormatError, UnsupportedError, blaming
from gelite.core.tracing import Traced
from gelite.formats.kinds import FREEZE
from gelite.formats.tensorflow.lowering import GE_TYPES, LOWERINGS, Site
from gelite.formats.tensorflow.nodes import (
    MOST_OUTPUTS,
    Edge,
    Function,
    Nodes,
    TfNode,
    function_of,
)
from gelite.formats.tensorflow.switches import (
    HANDING_ON,
    Block,
    Branch,
    Frame,
    Switches,
    cycle_through,
)
from gelite.formats.tensorflow.values import Call, Constants
from gelite.graph.frontend.budget import Budget, nested
from gelite.graph.frontend.control import branch, loop
from gelite.graph.frontend.lowerings import apply_lowering
from gelite.graph.frontend.plugins import (
    lower_by_position,
    missing_operator,
    plugin_for,
    plugin_name,
)
from gelite.graph.frontend.tracer import GraphTracer
from gelite.graph.frontend.translation import SourceNode, Translation
from gelite.graph.model.binding import MissingOperator

FORMAT = "tensorflow"

# Attributes that cannot change a result: the types and the number of the inputs, and hints.
_IDLE = re.compile(
    r"""_.* | T(?!out$|runcate$|argmax$)\w* | [A-SU-Z] | SrcT | Index | (element|shape)_d?type
    | grad_[abxy] | use_cudnn_on_gpu | validate_indices | parallel_iterations | output_shapes
    | message | config(_proto)? | executor_type | sparse_gradient""",
    re.VERBOSE,
)
_OF_VARIABLES = re.compile(
    r"Variable(V2)?|VarHandleOp|ReadVariableOp|Assign\w*|Resource\w*|Ref[A-Z]\w*"
)
_WRITING = re.compile(r"Assign\w*|ResourceScatter\w*|TensorArray(Write|Scatter|Split)V3")
_DECODING = re.compile(r"Decode\w+|Parse\w+|ReadFile|Iterator\w*|\w*Queue\w*|AudioSpectrogram|Mfcc")


@dataclass
class Import:
    """What the main graph and all calls of functions have in common."""

    translation: Translation
    library: Mapping[str, Any]
    budget: Budget
    constants: Constants = field(default_factory=Constants)


@dataclass(frozen=True)
class Scope:
    """A graph, a call of a function, or the body of a branch or loop in either.

    `read` has the outputs of each node that are needed. `prefix` goes before the nodes' names.
    """

    model: Import
    nodes: Nodes
    read: Mapping[str, Collection[int]]
    blocks: Mapping[str, Block]
    values: ChainMap[Edge, Any]
    prefix: str = ""
    depth: int = 0

    @staticmethod
    def of(
        model: Import,
        nodes: Nodes,
        given: Mapping[Edge, Any],
        wanted: Sequence[Edge],
        effects: Sequence[str] = (),
    ) -> "Scope":
        switches = Switches(nodes, wanted, given)
        _refuse_unseen_writes(nodes, switches.read, given, effects)
        for edge in wanted:
            if frame := switches.frame_of(edge):
                raise UnsupportedError(
                    f"{str(edge)!r} lies inside the loop {frame!r}; name one of its Exit nodes"
                )
        return Scope(model, nodes, switches.read, switches.blocks(), ChainMap(dict(given)))

    def compute(self, edges: Sequence[Edge]) -> list[Any]:
        """Their values. It keeps its own stack, as a graph may be deeper than Python's."""
        pending, waiting = list(reversed(edges)), set()
        while pending:
            if (edge := pending[-1]) in self.values:
                pending.pop()
                continue
            node, block = self.nodes[edge.node], self.blocks.get(edge.node)
            if missing := [
                x for x in (block.outer if block else node.inputs) if x not in self.values
            ]:
                if edge in waiting:
                    raise cycle_through(edge.node)
                waiting.add(edge)
                pending += reversed(missing)
            elif block:
                self._add_block(block)
            else:
                self._add_node(node)
        return [self.values[edge] for edge in edges]

    def function(self, call: Call) -> Function:
        if call.name not in self.model.library:
            raise FormatError(f"the file's library has no function {call.name!r}")
        proto = self.model.library[call.name]
        self.model.budget.spend(len(proto.node_def))
        return function_of(proto, self.model.library, call.attrs)

    def inline(
        self, function: Function, arguments: Sequence[Any], wanted: Sequence[int], prefix: str
    ) -> list[Any]:
        if len(arguments) != len(function.arguments) or max(wanted, default=-1) >= len(
            function.results
        ):
            raise FormatError(
                f"its function has {len(function.arguments)} arguments and "
                f"{len(function.results)} results, which does not fit the call"
            )
        given = dict(zip(function.arguments, arguments, strict=True))
        results = [function.results[position] for position in wanted]
        scope = Scope.of(self.model, function.nodes, given, results, function.effects)
        return replace(scope, prefix=prefix, depth=nested(self.depth)).compute(results)

    def _inner(self, given: Mapping[Edge, Any], prefix: str = "") -> "Scope":
        values = self.values.new_child(dict(given))
        return replace(self, values=values, prefix=self.prefix + prefix, depth=nested(self.depth))

    def _add_node(self, node: TfNode) -> None:
        self.model.budget.spend()
        name, inputs = self.prefix + node.name, [self.values[edge] for edge in node.inputs]
        if inputs and (node.type in HANDING_ON or (node.type, len(inputs)) == ("Merge", 1)):
            results = inputs[:1] * (max(self.read[node.name]) + 1)
        elif node.type == "Const":
            results = [self.model.translation.source(name, partial(self._constant, node))]
        else:
            results = self._translate(node, inputs, partial(self._lower, node, inputs))
        self._bind(node, results)

    def _bind(self, node: TfNode, results: Sequence[Any]) -> None:
        if max(self.read[node.name]) >= len(results):
            raise FormatError(f"node {node.name!r} has no output {max(self.read[node.name])}")
        for position, result in enumerate(results):
            if result is not None and (edge := Edge(node.name, position)) not in self.values:
                self.values[edge] = result

    def _constant(self, node: TfNode, tracer: GraphTracer) -> Traced:
        if "value" not in node.attrs:
            raise FormatError("the constant has no value")
        return tracer.constant(self.model.constants.read(node.attrs["value"].tensor))

    def _translate(
        self, node: TfNode, inputs: Sequence[Any], lower: Callable[[], Any]
    ) -> list[Any]:
        def checked() -> list[Any]:
            if node.output_count > MOST_OUTPUTS:
                raise UnsupportedError(f"a node may have at most {MOST_OUTPUTS} outputs")
            self.model.budget.spend(max(node.output_count, 0) // 16)
            results = lower()
            results = list(results) if isinstance(results, list | tuple) else [results]
            for position in self.read[node.name]:
                if position >= len(results) or results[position] is None:
                    raise UnsupportedError(f"gelite cannot compute its output {position}")
            return results

        def for_plugin() -> tuple[str, dict[str, Any]]:
            attrs = {}
            with suppress(Error):
                attrs = self._attributes(node)
            return plugin_name(FORMAT, node.type), attrs

        count = max(
            max(self.read[node.name]) + 1, node.output_count * (node.output_count <= MOST_OUTPUTS)
        )
        calls = node.type in self.model.library or node.type.endswith("PartitionedCall")
        ge_types = () if calls else (GE_TYPES.get(node.type, node.type),)
        source = SourceNode(self.prefix + node.name, node.type, inputs, count, ge_types, for_plugin)
        return self.model.translation.node(source, checked)

    def _lower(self, node: TfNode, inputs: Sequence[Any]) -> Any:
        site = Site(
            self.prefix + node.name, sorted(self.read[node.name]), self, self.model.translation
        )
        if node.type in self.model.library:
            call = Call(node.type, node.attrs)
            return LOWERINGS["PartitionedCall"](*inputs, site=site, f=call)
        if function := LOWERINGS.get(node.type):
            keywords = _keywords_of(function)
            attrs = self._attributes(node, keywords)
            return apply_lowering(
                function, inputs, attrs | ({"site": site} if "site" in keywords else {})
            )
        if plugin := plugin_for(FORMAT, node.type):
            return lower_by_position(plugin, inputs, self._attributes(node, plugin.schema.attrs))
        raise _refusal_of(node)

    def _attributes(self, node: TfNode, asked: Collection[str] = ()) -> dict[str, Any]:
        attrs = {}
        for key in sorted(node.attrs):
            is_list_of_types = key == "Tout" and node.attrs[key].HasField("list")
            if key in asked or not (_IDLE.fullmatch(key) or is_list_of_types):
                with blaming(f"attribute {key}"):
                    attrs[key] = self.model.constants.attribute(node.attrs[key])
        return attrs

    def _add_block(self, block: Block) -> None:
        inputs, count = [self.values[edge] for edge in block.outer], len(block.ends)
        if isinstance(block, Branch):
            name, kind = f"{self.prefix}{block.ends[0]}/If", "If"
            lower = partial(self._branch, name, block)
        else:
            name, kind = self.prefix + block.name, "While"
            lower = partial(self._loop, name, block)
        results = self.model.translation.node(SourceNode(name, kind, inputs, count, (kind,)), lower)
        for end, result in zip(map(self.nodes.__getitem__, block.ends), results, strict=True):
            self._bind(end, self._translate(end, [result], partial(list, [result])))

    def _branch(self, name: str, block: Branch) -> list[Any]:
        predicate = self.values[block.predicate]
        if not isinstance(predicate, Traced):
            raise FormatError("its predicate must be a tensor")
        if predicate.value is not None:
            return self._inner({}).compute(block.sides[bool(predicate.value.all())])
        bodies = {
            "0_then_branch": lambda _: self._inner({}).compute(block.sides[1]),
            "1_else_branch": lambda _: self._inner({}).compute(block.sides[0]),
        }
        return branch(self.model.translation, name, predicate, bodies)

    def _loop(self, name: str, frame: Frame) -> list[Any]:
        def at(values: Sequence[Any], edges: Sequence[Edge], prefix: str = "") -> list[Any]:
            return self._inner(dict(zip(frame.variables, values, strict=True)), prefix).compute(
                edges
            )

        def iteration(prefix: str, count: Traced, carried: list[Any]) -> Any:
            following = at(carried, frame.following)
            return at(following, [frame.condition], "next/")[0], following, []

        initial = self._inner({}).compute(frame.initial)
        (going,) = at(initial, [frame.condition], "first/")
        finals = loop(self.model.translation, name, None, going, initial, iteration)[0]
        return list(map(dict(zip(frame.variables, finals, strict=True)).get, frame.results))


@cache
def _keywords_of(function: Callable[..., Any]) -> frozenset[str]:
    parameters = inspect.signature(function).parameters.values()
    return frozenset(x.name for x in parameters if x.kind is x.KEYWORD_ONLY)


def _refusal_of(node: TfNode) -> Error:
    if _OF_VARIABLES.fullmatch(node.type):
        return UnsupportedError(
            f"the graph is not frozen, so its weights lie in a checkpoint; {FREEZE}"
        )
    if node.type in ("Merge", "Exit"):
        return UnsupportedError("it ends no branch or loop of the form that TensorFlow writes")
    if _DECODING.fullmatch(node.type):
        return MissingOperator(
            "gelite does not read or decode data; name its result in --in-nodes, and feed that"
        )
    return missing_operator()


def _refuse_unseen_writes(
    nodes: Nodes, needed: Collection[str], given: Collection[Edge], effects: Sequence[str]
) -> None:
    """What only control edges lead to is not run. That is harmless for checks, but not for
    state."""

    def sources(node: TfNode) -> Iterator[str]:
        yield from node.after
        yield from (edge.node for edge in node.inputs if edge not in given)

    pending, seen = [*effects, *(x for name in needed for x in nodes[name].after)], set(needed)
    while pending:
        if (name := pending.pop()) not in seen and name in nodes:
            seen.add(name)
            if _WRITING.fullmatch(nodes[name].type):
                raise UnsupportedError(
                    f"node {name!r} changes state, which only a control edge orders; {FREEZE}"
                )
            pending += sources(nodes[name])
