"""The tracer that keeps calls as the nodes of a graph."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from gelite.core.call import ByPort, Call, flatten, map_inputs
from gelite.core.declaration.operator import Operator
from gelite.core.dtypes import Array
from gelite.core.errors import Error
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.core.tracing import Traced, Tracer, current_tracer
from gelite.graph.compile.evaluation import LARGEST_SHAPE_ARITHMETIC, evaluate
from gelite.graph.model.description import node_of
from gelite.graph.model.ir import Descriptor, Node, tensor_name
from gelite.graph.model.weights import constant_node


@dataclass(eq=False)
class Draft:
    """A node that has been recorded. It has no name at first, and so its edges have none."""

    node: Node
    inputs: tuple[Traced | None, ...]
    tracer: "GraphTracer"
    operator: Operator | None = None

    def update(self, **fields: Any) -> None:
        """In place, as nothing else has the node yet."""
        for name, value in fields.items():
            object.__setattr__(self.node, name, value)


class GraphTracer(Tracer):
    """The nodes of one graph. In a subgraph, `captured` has what stands for each outer tensor.

    A subgraph may never run with the shapes that it is given, so it leaves their checks to the run.
    """

    def __init__(self, *, nested: bool = False) -> None:
        self._nested = nested
        self.drafts: list[Draft] = []
        self.captured: dict[Traced, Traced] = {}

    def add(
        self, node: Node, inputs: Sequence[Traced | None], specs: Sequence[TensorSpec]
    ) -> tuple[Traced, ...]:
        """Record a node that is no call of an operator, and return its outputs."""
        draft = Draft(node, tuple(x and self.own(x) for x in inputs), self)
        self.drafts.append(draft)
        return tuple(Traced(spec, draft, index) for index, spec in enumerate(specs))

    def input(self, spec: TensorSpec, **attrs: int) -> Traced:
        desc = Descriptor(spec.shape, spec.dtype, name="y")
        return self.add(Node("", "Data", attrs=attrs, output_descs=(desc,)), (), [spec])[0]

    def variable(self, value: Array) -> Traced:
        desc = Descriptor(value.shape, value.dtype, name="y")
        return self.add(
            Node("", "Variable", value=value, output_descs=(desc,)), (), [TensorSpec.of(value)]
        )[0]

    def own(self, tensor: Traced) -> Traced:
        """`tensor` as this graph sees it: GE's edges do not cross from one graph to another."""
        if tensor.producer.tracer is self:
            return tensor
        if tensor not in self.captured:
            value = tensor.value
            self.captured[tensor] = (
                self.input(tensor.spec) if value is None else self.constant(value)
            )
        return self.captured[tensor]

    def resolve(
        self, operator: Operator, inputs: ByPort[TensorSpec], attrs: Mapping[str, Any]
    ) -> Call:
        try:
            return super().resolve(operator, inputs, attrs)
        except Error:
            if not self._nested:
                raise
            unranked = map_inputs(lambda spec: spec.with_shape(UNKNOWN_RANK), inputs)
            return super().resolve(operator, unranked, attrs)

    def record(self, call: Call, inputs: Sequence[Traced | None]) -> tuple[Traced, ...]:
        specs = self.folded(call) or [spec.with_shape(spec.shape) for spec in call.outputs]
        dynamic = any(port.dynamic for port in call.operator.schema.outputs)
        if dynamic and specs and specs[-1].shape == UNKNOWN_RANK:
            stated = call.attrs.get("num_split") or call.attrs.get("num") or 0
            specs += specs[-1:] * (stated - len(specs))
        outputs = self.add(node_of(call, specs), inputs, specs)
        self.drafts[-1].operator = call.operator
        return outputs

    def record_constant(self, spec: TensorSpec, unrounded: Any) -> Traced:
        assert spec.value is not None
        return self.add(constant_node("", spec.value), (), [spec])[0]

    def folded(self, call: Call) -> list[TensorSpec]:
        """The outputs with their data, if they are small and it can be had now; or nothing."""
        with suppress(Error):  # the call may lie in a branch that is never taken
            return small_results(call)
        return []

    def nodes(self) -> tuple[Node, ...]:
        return tuple(
            replace(draft.node, inputs=tuple(edge(x) if x else None for x in draft.inputs))
            if draft.inputs
            else draft.node
            for draft in self.drafts
        )


def small_results(call: Call) -> list[TensorSpec]:
    """The outputs of a call with their data, if it is arithmetic on shapes; or nothing."""

    def is_small(spec: TensorSpec) -> bool:
        return 0 <= spec.size <= LARGEST_SHAPE_ARITHMETIC

    inputs = filter(None, flatten(call.inputs))
    known = call.operator.shape_only or all(x.value is not None and is_small(x) for x in inputs)
    if call.operator.stateful or not (known and call.ready and all(map(is_small, call.outputs))):
        return []
    return [TensorSpec.of(array, keep_value=True) for array in evaluate(call)]


def graph_tracer() -> GraphTracer:
    """The tracer of the graph that is being recorded."""
    tracer = current_tracer()
    assert isinstance(tracer, GraphTracer)
    return tracer


def edge(tensor: Traced) -> str:
    """The name of a tensor whose node has been named."""
    return tensor_name(tensor.producer.node.name, tensor.index)


def measured_tensor(tensor: Traced) -> Traced | None:
    """The tensor that this one is the shape of, if it is."""
    draft: Draft = tensor.producer
    return draft.inputs[0] if draft.node.type == "Shape" else None
