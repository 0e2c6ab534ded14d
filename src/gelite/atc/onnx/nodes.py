"""A node as the rules see it, and the table of rules.

Note: writing a rule
--------------------
    @rule("Selu")
    def _selu(node: SeenNode) -> Iterator[Verdict]:
        if unusual(node):
            yield refused("why", "What to do.", lambda: emit.Elu(node.x, alpha=...) * gamma)

`inspect --atc` prints the words, and `adapt` calls the cure, which emits nodes in the place of this
one (see `gelite.formats.onnx.writing`). A cure keeps the meaning, and sees the node in
`WRITING_OPSET`. It raises `NotKnownYet` if it needs a size, and the rules run again on its nodes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, TypeAlias

from onnx import FunctionProto, GraphProto, NodeProto

from gelite.core.dtypes import Array, float32
from gelite.core.errors import Error
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, Shape, TensorSpec
from gelite.formats.onnx.definition import Results
from gelite.formats.onnx.structure import all_nodes, domain_of
from gelite.formats.onnx.values import read_attribute, text_of
from gelite.formats.onnx.writing import Value, current_writer
from gelite.formats.weight_files import WeightFiles

_UNKNOWN = TensorSpec(UNKNOWN_RANK, float32)


Cure: TypeAlias = Callable[[], Results]


class Verdict(NamedTuple):
    """One that is `of_the_file` needs no cure, as tidying the file or changing its opset mends it.
    One that is not `certain` rests on sizes that are still open."""

    kind: Literal["refused", "differs"]
    reason: str
    remedy: str | None = None
    cure: Cure | None = None
    of_the_file: bool = False
    certain: bool = True


refused, differs = partial(Verdict, "refused"), partial(Verdict, "differs")


class Facts:
    """What is known of the tensors of a graph or a function before it runs, by their names."""

    def __init__(
        self,
        graph: GraphProto | FunctionProto,
        opsets: Mapping[str, int],
        specs: dict[str, TensorSpec],
        files: WeightFiles,
    ) -> None:
        self.opsets, self.specs, self.files = opsets, specs, files
        self.outputs = {x.name for x in graph.output} if isinstance(graph, GraphProto) else set()
        self.producers: dict[str, NodeProto] = {}
        self.readers: defaultdict[str, list[NodeProto]] = defaultdict(list)
        for node in all_nodes(graph):
            self.producers.update(dict.fromkeys(filter(None, node.output), node))
            for name in node.input:
                self.readers[name].append(node)


class SeenNode:
    """`attrs` has only the attributes that the file gives."""

    def __init__(self, proto: NodeProto, facts: Facts) -> None:
        self.proto, self.facts = proto, facts
        self.type, self.domain = text_of(proto.op_type), domain_of(proto.domain)
        self.opset = facts.opsets.get(self.domain, 0)
        self.inputs, self.outputs = proto.input, proto.output

    @cached_property
    def attrs(self) -> dict[str, Any]:
        found = {}
        for attribute in (each for each in self.proto.attribute if not each.ref_attr_name):
            with suppress(Error):  # the import reports it
                found[attribute.name] = read_attribute(attribute, self.facts.files)
        return found

    @property
    def operands(self) -> list[Value | None]:
        """The inputs, for a cure."""
        return [self.operand(at) if name else None for at, name in enumerate(self.inputs)]

    @property
    def x(self) -> Value:
        return self.operand(0)

    def operand(self, index: int) -> Value:
        return Value(self.inputs[index], self.facts.specs.get(self.inputs[index]))

    def given(self, index: int) -> Value | None:
        return self.operand(index) if self.has_input(index) else None

    def again(
        self, inputs: Mapping[int, Value | None] | None = None, /, **changes: Any
    ) -> list[Value]:
        """Emit this node with other inputs, by position, or attributes, of which None deletes one.
        Its results have the dtypes and the ranks that they had."""
        operands = dict(enumerate(self.operands)) | dict(inputs or {})
        ports = [operands.get(at) for at in range(max(operands, default=-1) + 1)]
        attrs = {each.name: each for each in self.proto.attribute} | changes
        results = current_writer().add(self.type, ports, attrs, len(self.outputs))
        specs = map(self.facts.specs.get, self.outputs)
        return [Value(y.name, x and _without_sizes(x)) for y, x in zip(results, specs, strict=True)]

    def has_input(self, index: int) -> bool:
        return any(self.inputs[index : index + 1]) and self.spec(index).size != 0

    def has_output(self, index: int) -> bool:
        return any(self.outputs[index : index + 1])

    def spec(self, index: int) -> TensorSpec:
        return self.facts.specs.get(next(iter(self.inputs[index:]), ""), _UNKNOWN)

    def shape(self, index: int) -> Shape | None:
        shape = self.spec(index).shape
        return None if shape == UNKNOWN_RANK else shape

    def value(self, index: int) -> Array | None:
        return self.spec(index).value

    def producer(self, index: int) -> "SeenNode | None":
        proto = self.facts.producers.get(self.inputs[index])
        return None if proto is None else SeenNode(proto, self.facts)


def _without_sizes(spec: TensorSpec) -> TensorSpec:
    return spec.with_shape(min(size, UNKNOWN) for size in spec.shape)


Rule: TypeAlias = Callable[[SeenNode], Iterator[Verdict]]

StandIn: TypeAlias = Callable[[SeenNode], Results]

RULES: dict[str, list[Rule]] = {}
STAND_INS: dict[str, StandIn] = {}


def rule(*types: str) -> Callable[[Rule], Rule]:
    """A rule speaks only if this node's attributes and shapes make the difference real."""

    def register(function: Rule) -> Rule:
        for name in types:
            RULES.setdefault(name, []).append(function)
        return function

    return register


def stand_in(*types: str) -> Callable[[StandIn], StandIn]:
    """The cure for an operator that has neither a plugin nor a definition."""

    def register(function: StandIn) -> StandIn:
        STAND_INS.update(dict.fromkeys(types, function))
        return function

    return register
