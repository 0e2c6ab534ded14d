"""From a node to the operator that it means, with inputs by port and checked attributes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gelite.core.call import ByPort
from gelite.core.declaration.attributes import Attr
from gelite.core.declaration.operator import Generation, Operator
from gelite.core.declaration.registry import generations, lookup
from gelite.core.declaration.schema import Input, Schema
from gelite.core.errors import ArgumentTypeError, Error, UnsupportedError, blaming
from gelite.core.rules import Ints
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.graph.model.ir import Descriptor, Node, typed_attr
from gelite.graph.model.undeclared import refuse_undeclared
from gelite.ops.softmax import joint_axes

GENERATION_ATTR = "_gelite_generation"  # left by the builder, where ports alone might not tell
RUN_OPTIONS = ("training", "seed", "seed2")  # attributes that come from the options of a run

_DATAFLOW_CONTROL = frozenset(
    """Switch RefSwitch StreamSwitch Merge RefMerge StreamMerge Enter RefEnter Exit RefExit
    NextIteration RefNextIteration LoopCond""".split()  # noqa: SIM905
)
_ORDINARY_LAYOUTS = ("", "ND", "RESERVED", "FORMAT_RESERVED")


def _from_axis_on(x: TensorSpec, *, axes: Ints, **attrs: Any) -> Any:
    first = min(joint_axes(axes, x.rank), default=0)
    return [x], {"axes": tuple(range(first, x.rank)), **attrs}


# ONNX's Softmax up to opset 12, which GE's importer marks with `need_fusion`.
_JOINT_SOFTMAX = replace(
    lookup("SoftmaxV2"),
    generation=Generation.FUSED,
    base=lookup("SoftmaxV2"),
    translate=_from_axis_on,
)


class MissingOperator(UnsupportedError):
    """A refusal that a plugin can answer."""


@dataclass(frozen=True, eq=False)
class Operation:
    """A node that computes. `inputs` holds the names of tensors."""

    node: Node
    operator: Operator
    inputs: ByPort[str]
    attrs: Mapping[str, Any]
    outputs_read: int = 0  # one more than the highest index that anything refers to


def is_dataflow_control(node: Node) -> bool:
    """Whether it branches or loops as TensorFlow 1 does, with edges and without subgraphs."""
    return node.type in _DATAFLOW_CONTROL


def bind(node: Node, outputs_read: int) -> Operation:
    """The node as a use of the generation of its operator that fits it best."""
    if is_dataflow_control(node):
        raise UnsupportedError(
            f"{node.type} is control flow in the style of TensorFlow 1, which gelite cannot run; "
            "export the model with If and While nodes (tf.enable_control_flow_v2)"
        )
    if any(node.subgraphs):
        raise UnsupportedError(f"gelite cannot run the subgraphs of a {node.type!r} node")
    candidates = generations(node.type)
    if candidates and candidates[0].generation is Generation.REPLACEMENT:
        candidates = candidates[:1]
    elif node.type == _JOINT_SOFTMAX.name and typed_attr(node.attrs, "need_fusion", 0) == 1:
        candidates = [_JOINT_SOFTMAX]
    if not candidates:
        shown = node.type if node.type.isidentifier() else repr(node.type)
        raise MissingOperator(
            f"gelite has no operator {shown}; a plugin can define it (see --plugin)"
        )
    if len(candidates) > 1:
        known = {name for each in candidates for name in each.schema.attrs if name in node.attrs}
        candidates.sort(key=lambda each: _misfit(node, each, known))
    refusals: list[Error] = []
    for operator in candidates:
        try:
            with blaming(node.type):
                return _bind_to(operator, node, outputs_read)
        except Error as error:
            refusals.append(error)
    raise refusals[0]


def _misfit(node: Node, operator: Operator, known_attrs: set[str]) -> tuple[int, ...]:
    schema = operator.schema
    strangers = sum(_place(schema.inputs, name) is None for name in port_names(node).values())
    return (
        typed_attr(node.attrs, GENERATION_ATTR, "") != operator.generation,
        len(known_attrs - schema.attrs.keys()) + strangers,
        bool(node.output_descs) and len(node.output_descs) != len(schema.outputs),
    )


def _bind_to(operator: Operator, node: Node, outputs_read: int) -> Operation:
    schema = operator.schema
    if outputs_read > len(schema.outputs) and not any(port.dynamic for port in schema.outputs):
        raise ArgumentTypeError(
            f"there are {len(schema.outputs)} outputs, but output {outputs_read - 1} is read"
        )
    positions = _positions(schema, node)
    inputs: list[Any] = []
    for port, taken in zip(schema.inputs, positions, strict=True):
        tensors = tuple(filter(None, (node.inputs[position] for position in taken)))
        if not tensors and not port.optional and not port.dynamic:
            raise ArgumentTypeError(f"input {port.name} is required")
        inputs.append(tensors if port.dynamic else tensors[0] if tensors else None)
    given = {}
    for name, attr in schema.attrs.items():
        if attr.from_context and name in RUN_OPTIONS:
            continue
        value: Any = _from_layout(attr, schema, node, positions) if attr.from_context else None
        if value is None and name in node.attrs:
            value = node.attrs[name]
            value = () if value is None and attr.kind.item else value
        if value is None and attr.from_context and name == "dst_shape" and node.output_descs:
            shape = node.output_descs[0].shape
            value = None if shape in ((), UNKNOWN_RANK) else shape
        if value is not None:
            given[name] = value
    attrs = schema.accept_attrs(given)
    refuse_undeclared(node, operator, attrs)
    if operator.plan and any(port.dynamic for port in schema.outputs):
        operator = _with_output_count(operator, max(outputs_read, len(node.output_descs)))
    return Operation(node, operator, tuple(inputs), attrs, outputs_read)


def _with_output_count(operator: Operator, count: int) -> Operator:
    """For an operator whose rule cannot tell how many dynamic outputs it has."""
    ports = [
        replace(port, name=f"{port.name}{index}", dynamic=False) if port.dynamic else port
        for port in operator.schema.outputs
        for index in range(count - len(operator.schema.outputs) + 1 if port.dynamic else 1)
    ]
    rule = operator.infer
    assert rule is not None

    def infer(*inputs: Any, **attrs: Any) -> list[TensorSpec]:
        specs = list(rule(*inputs, **attrs))
        return (specs + specs[-1:] * len(ports))[: len(ports)]

    return replace(operator, schema=replace(operator.schema, outputs=tuple(ports)), infer=infer)


def _positions(schema: Schema, node: Node) -> list[list[int]]:
    """For each port, the positions among the node's inputs that feed it."""
    ports = schema.inputs
    fed = [position for position, tensor in enumerate(node.inputs) if tensor]
    names = port_names(node)
    places = {position: _place(ports, names.get(position, "")) for position in fed}
    taken: list[list[int]] = [[] for _ in ports]
    named = sorted((place, position) for position, place in places.items() if place)
    for (port_index, _), position in named:
        taken[port_index].append(position)
    dynamic = sum(port.dynamic for port in ports)
    distinct = {place for place, _ in named}
    # Beside a port `x1`, a name such as `x20` may mean a list that another release calls `x2`.
    gapless = all(index < len(taken[port_index]) for port_index, index in distinct)
    if len(distinct) == len(fed) and (dynamic < 2 or gapless):
        return taken
    count = len(node.inputs) if dynamic else fed[-1] + 1
    if count > len(ports) and not dynamic:
        raise ArgumentTypeError(f"there are {len(ports)} inputs, got {count}")
    share, left = divmod(max(count - len(ports) + dynamic, 0), dynamic or 1)
    if dynamic > 1 and (left or any(port.optional for port in ports)):
        raise ArgumentTypeError(
            "with dynamic ports of unlike lengths, the node must name its inputs"
        )
    start = 0
    for port_index, port in enumerate(ports):
        width = share if port.dynamic else 1
        taken[port_index] = list(range(start, min(start + width, count)))
        start += width
    return taken


def port_names(node: Node, side: str = "input") -> dict[int, str]:
    """What the file calls the node's inputs, or its outputs, by position."""
    for stem in (f"_{side}_name", f"_{side}_name_idx"):
        names, positions = node.attrs.get(f"{stem}_key"), node.attrs.get(f"{stem}_value")
        if isinstance(names, tuple) and isinstance(positions, tuple):
            pairs = zip(positions, names, strict=False)
            return {at: name for at, name in pairs if type(at) is int and type(name) is str}
    descs = node.input_descs if side == "input" else node.output_descs
    return {position: desc.name for position, desc in enumerate(descs) if desc.name}


def _place(ports: Sequence[Input], name: str) -> tuple[int, int] | None:
    """The port that a name such as `bias` or `x3` means, and the index within a dynamic one."""
    for index, port in enumerate(ports):
        if name == port.name and not port.dynamic:
            return index, 0
    for index, port in sorted(enumerate(ports), key=lambda each: -len(each[1].name)):
        suffix = name.removeprefix(port.name)
        if port.dynamic and suffix != name and suffix.isdecimal() and len(suffix) < 10:
            return index, int(suffix)
    return None


def layout_port(attr: Attr, schema: Schema) -> int | None:
    """The input whose layout is the value of `attr`, or -1 for the first output."""
    names = [port.name for port in schema.inputs]
    if attr.from_context and attr.name == "filter_format":
        return names.index("filter") if "filter" in names else -1
    if attr.from_context and attr.name == "data_format":
        images = (x for x in schema.inputs if not x.by_value and x.name != "filter")
        return next((names.index(port.name) for port in images), -1)
    return None


def _from_layout(attr: Attr, schema: Schema, node: Node, positions: list[list[int]]) -> str | None:
    port = layout_port(attr, schema)
    if port is None:
        return None
    descs, taken = (node.output_descs, [0]) if port < 0 else (node.input_descs, positions[port])
    desc = descs[taken[0]] if taken and taken[0] < len(descs) else Descriptor()
    layouts = (desc.layout, typed_attr(desc.attrs, "origin_format", ""))
    return next((x for x in layouts if x not in _ORDINARY_LAYOUTS), None)
