"""From a call of an operator to the node that stands for it in a file: the inverse of binding."""

from collections.abc import Sequence
from typing import Any

from gelite.core.call import Call, flatten
from gelite.core.declaration.operator import Generation
from gelite.core.declaration.schema import Port
from gelite.core.dtypes import ge_number
from gelite.core.errors import ArgumentError
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.graph.model.binding import GENERATION_ATTR, RUN_OPTIONS, layout_port
from gelite.graph.model.ir import Descriptor, Node

# GE declares these as Int, although they name a type.
_TYPES_STORED_AS_INT = {("Cast", "dst_type"), ("Shape", "dtype"), ("Size", "dtype")}
_USUAL_FILTERS = {"NHWC": "HWCN", "NDHWC": "DHWCN"}  # otherwise a filter is laid out like its image


def node_of(call: Call, outputs: Sequence[TensorSpec], name: str = "") -> Node:
    """The node without its edges, with every port described as GE's compiler needs it."""
    schema = call.operator.schema
    widths = [len(port) if isinstance(port, tuple) else 1 for port in call.inputs]
    inputs = _spread(schema.inputs, widths)
    spare = len(outputs) - len(schema.outputs) + 1
    results = _spread(schema.outputs, [spare if port.dynamic else 1 for port in schema.outputs])
    attrs = _stored_attrs(call)
    for stem, labels in (("_input_name", inputs), ("_output_name", results)):
        if labels:
            attrs |= {f"{stem}_key": tuple(labels), f"{stem}_value": tuple(range(len(labels)))}

    def described(ports: dict[str, Port], specs: Sequence[Any]) -> tuple[Descriptor, ...]:
        return tuple(
            Descriptor(spec.shape, spec.dtype, _layout(call, port, spec), name=label)
            if spec
            else Descriptor(layout="FORMAT_RESERVED", name=label)
            for (label, port), spec in zip(ports.items(), specs, strict=True)
        )

    return Node(
        name,
        schema.name,
        attrs=attrs,
        input_descs=described(inputs, flatten(call.inputs)),
        output_descs=described(results, outputs),
    )


def usual_filter_format(data_format: str) -> str:
    return _USUAL_FILTERS.get(data_format, data_format)


def _spread(ports: Sequence[Port], widths: Sequence[int]) -> dict[str, Port]:
    return {
        f"{port.name}{index}" if port.dynamic else port.name: port
        for port, width in zip(ports, widths, strict=True)
        for index in range(width)
    }


def _stored_attrs(call: Call) -> dict[str, Any]:
    operator = call.operator
    # A convolution states its data_format twice: as an attribute, and in its descriptors.
    twice = {"data_format"} if "filter_format" in call.attrs else set()
    stored: dict[str, Any] = {}
    for name, value in call.attrs.items():
        attr = operator.schema.attrs[name]
        if attr.from_context and name in RUN_OPTIONS:
            if value != attr.default:
                raise ArgumentError(f"in a graph, {name} comes from the options of Graph.run")
        elif value is not None and (name in twice or layout_port(attr, operator.schema) is None):
            as_int = (operator.name, name) in _TYPES_STORED_AS_INT
            stored[name] = ge_number(value) if as_int else value
    if operator.generation not in (Generation.MAIN, Generation.REPLACEMENT):
        stored[GENERATION_ATTR] = str(operator.generation)
    return stored


def _layout(call: Call, port: Port, spec: TensorSpec) -> str:
    """Images and filters have a layout, where the operator says which; all else is ND."""
    schema = call.operator.schema
    carriers = {
        attr.name: schema.outputs[0] if position < 0 else schema.inputs[position]
        for attr in schema.attrs.values()
        if (position := layout_port(attr, schema)) is not None
    }
    if not carriers and call.operator.family != "image":
        return "ND"
    image: str = call.attrs.get("data_format") or "ND"
    if port is carriers.get("filter_format"):
        stated: str | None = call.attrs["filter_format"]
        return stated or usual_filter_format(image)
    is_image = spec.rank == len(image) or (spec.shape == UNKNOWN_RANK and port in schema.outputs)
    return image if is_image or port is carriers.get("data_format") else "ND"
