"""A node of control flow as an operation, whose operator is made for that node alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gelite.core.call import ByPort, Call, flatten
from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.operator import Generation, Grade, Operator
from gelite.core.declaration.schema import Input, Output, Schema
from gelite.core.dtypes import ALL, INDICES, Array
from gelite.core.errors import ArgumentError, FormatError
from gelite.core.plan import Plan, Tensors
from gelite.core.tensor_spec import TensorSpec
from gelite.graph.control.compiled import CompiledSubgraph, GraphMaker, Graphs
from gelite.graph.control.semantics import Body, evaluate
from gelite.graph.control.shapes import infer_control
from gelite.graph.control.subgraph import Subgraph
from gelite.graph.model.binding import Operation
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import Node, producer_name
from gelite.graph.model.nesting import CASE, FORMS, IF, Form
from gelite.graph.passes import FOLDING

_RUN_OPTIONS = (
    Attr("training", Kind.BOOL, False, from_context=True),
    Attr("seed", Kind.INT, None, from_context=True),
    Attr("seed2", Kind.INT, 0, from_context=True),
    Attr("passes", Kind.STRINGS, None, from_context=True),
)

# By the position of a subgraph, and whether constant arguments are folded into it.
_Compiled = dict[tuple[int, bool], Graphs]


@dataclass(frozen=True, eq=False, kw_only=True)
class ControlOperation(Operation):
    """A branch of Case is None if its slot is unused."""

    form: Form
    subgraphs: Sequence[Subgraph | None]


def bind_control(
    make_graph: GraphMaker, node: Node, flow: Flow, outputs_read: int
) -> ControlOperation:
    form = FORMS[node.type]
    names = node.subgraphs if form is CASE else filter(None, node.subgraphs)
    subgraphs = [Subgraph(name, node, flow) if name else None for name in names]
    flow.subflows[node.name] = [subgraph.flow for subgraph in subgraphs if subgraph]
    count = _checked_output_count(form, node, list(filter(None, subgraphs)), outputs_read)
    for subgraph in filter(None, subgraphs):
        subgraph.check(node, flow.variables)
    constants = _constant_arguments(form, node, subgraphs[-1], flow)
    stateful = any(subgraph.stateful for subgraph in filter(None, subgraphs))

    def infer(*inputs: Any, **options: Any) -> list[TensorSpec]:
        return [x.with_shape(x.shape) for x in infer_control(form, subgraphs, flatten(inputs))]

    controls = [Input(name, ALL if form is IF else INDICES) for name in form.controls]
    operator = Operator(
        Schema.of(
            node.type,
            [*controls, Input("input", ALL, dynamic=True)],
            [Output(f"output{index}", ALL) for index in range(count)],
            _RUN_OPTIONS,
        ),
        "control",
        "Runs its subgraphs.",
        Grade.CONFIRMED,
        generation=Generation.FUSED,
        infer=infer,
        new_state=(lambda **_: {}) if stateful else None,
        holds_subgraphs=True,
        plan=partial(_ControlPlan, make_graph, form, subgraphs, constants, {}),
    )
    tensors = tuple(filter(None, node.inputs))
    inputs: ByPort[str] = (*tensors[: len(controls)], tensors[len(controls) :])
    return ControlOperation(
        node, operator, inputs, {}, outputs_read, form=form, subgraphs=subgraphs
    )


def _checked_output_count(form: Form, node: Node, graphs: list[Subgraph], outputs_read: int) -> int:
    values = len(node.inputs) - len(form.controls)
    if values < 0 or None in node.inputs:
        wanted = ", ".join([*form.controls, "values"])
        raise FormatError(f"{node.type} must have the inputs {wanted}, none of them absent")
    if len(graphs) != len(form.roles) if form.roles else not graphs:
        wanted = " and ".join(form.roles or ["branches"])
        raise FormatError(f"{node.type} must name its {wanted}, got {len(graphs)} subgraphs")
    count = values if form.loops else graphs[0].output_count
    count = max(count, graphs[-1].output_count) if form.stacks else count
    for position, graph in enumerate(graphs):
        expected = 1 if form.tests_first and position == 0 else count
        if graph.output_count != expected:
            raise FormatError(
                f"subgraph {graph.name!r} must have {expected} outputs, got {graph.output_count}"
            )
    if outputs_read > count:
        raise FormatError(f"there are {count} outputs, but output {outputs_read - 1} is read")
    return count


def _constant_arguments(
    form: Form, node: Node, body: Subgraph | None, flow: Flow
) -> dict[int, Array]:
    """The constants among the inputs, but for those that a loop only starts from."""
    kept = body.forwarded if body else {}
    return {
        position: flow.constants[producer_name(tensor)]
        for position, tensor in enumerate(node.inputs)
        if tensor
        and producer_name(tensor) in flow.constants
        and flow.latest(tensor) == tensor
        and (not form.loops or kept.get(position - len(form.controls)) == position)
    }


class _ControlPlan(Plan):
    """All plans of a node share its `compiled` subgraphs, unless those have state: then they are
    the node's state, which is pickled with its graph."""

    def __init__(
        self,
        make_graph: GraphMaker,
        form: Form,
        subgraphs: Sequence[Subgraph | None],
        constants: Mapping[int, Array],
        compiled: _Compiled,
        call: Call,
    ) -> None:
        super().__init__(call)
        training, seed, stream, passes = (call.attrs[attr.name] for attr in _RUN_OPTIONS)
        folded = constants if FOLDING in (passes or ()) else {}
        self._form, self._compiled, self._folds = form, compiled, bool(folded)
        self._subgraphs = [
            CompiledSubgraph(x, folded, make_graph) if x else None for x in subgraphs
        ]
        self._options = {
            "training": training,
            "seed": None if seed is None else seed ^ stream,
            "passes": True if passes is None else passes,
        }

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        compiled = self._compiled if state is None else state
        bodies: list[Body] = [
            partial(self._enter, compiled, i) for i in range(len(self._subgraphs))
        ]
        return tuple(evaluate(self._form, bodies, inputs, self.call.outputs))

    def _enter(self, compiled: _Compiled, index: int, arguments: Sequence[Array]) -> list[Array]:
        if (subgraph := self._subgraphs[index]) is None:
            raise ArgumentError(f"branch {index} has no subgraph")
        graphs = compiled.setdefault((index, self._folds), {})
        return subgraph.run(graphs, arguments, **self._options)
