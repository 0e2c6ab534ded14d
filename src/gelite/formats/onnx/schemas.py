"""Holds a node to ONNX's schema of its operator, and finds the function body that defines it."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import onnx
from onnx import FunctionProto
from onnx.defs import OpSchema

from gelite.core.errors import FormatError, UnsupportedError
from gelite.core.tracing import Traced
from gelite.formats.onnx.lowering import OnnxNode
from gelite.formats.onnx.values import number_of, type_of_spec
from gelite.graph.frontend.containers import Listed, Packed

OLDEST_OPSET = 7
NEWEST_OPSET = min(29, onnx.defs.onnx_opset_version())  # the lowerings know of no later changes

_Option = OpSchema.FormalParameterOption


@cache
def schema_of(domain: str, name: str, opset: int) -> OpSchema | None:
    """An operator of the standard domain is refused if its meaning is too old or too new."""
    if not onnx.defs.has(name, opset, domain):
        return None
    schema = onnx.defs.get_schema(name, opset, domain)
    if domain:
        return schema
    if schema.since_version > NEWEST_OPSET or opset > onnx.defs.onnx_opset_version():
        raise UnsupportedError(
            f"opset {opset} is too new: {NEWEST_OPSET} is the newest that gelite reads"
        )
    if onnx.defs.get_schema(name, max(opset, OLDEST_OPSET)).since_version != schema.since_version:
        raise UnsupportedError(
            f"opset {opset} is too old; onnx.version_converter can raise it to {OLDEST_OPSET}"
        )
    return schema


@cache
def nearest_schema(domain: str, name: str, opset: int) -> OpSchema | None:
    """`schema_of`, or the first schema of an operator that is newer than the opset. ONNX Runtime's
    optimiser writes such nodes."""
    later = range(max(opset, OLDEST_OPSET), NEWEST_OPSET + 1)
    first = next((each for each in later if onnx.defs.has(name, each, domain)), opset)
    return schema_of(domain, name, opset) or schema_of(domain, name, first)


class _Port(NamedTuple):
    name: str
    is_variadic: bool
    least: int
    only_tensors: bool


class _Declared(NamedTuple):
    """A schema in Python's types, as ONNX converts it anew at every access."""

    ports: list[_Port]
    attributes: dict[str, Any]
    required: list[str]


@lru_cache(1024)
def _declared(schema: OpSchema) -> _Declared:
    def port(each: Any) -> _Port:
        is_variadic = each.option == _Option.Variadic
        least = each.min_arity if is_variadic else each.option == _Option.Single
        return _Port(each.name, is_variadic, least, all(x.startswith("tensor") for x in each.types))

    return _Declared(
        list(map(port, schema.inputs)),
        {name: x.type for name, x in schema.attributes.items()},
        [name for name, x in schema.attributes.items() if x.required],
    )


def check_node(node: OnnxNode, schema: OpSchema) -> None:
    if len(node.inputs) > schema.max_input:
        raise FormatError(f"there are {schema.max_input} inputs at most, got {len(node.inputs)}")
    if any(node.outputs[schema.max_output :]):
        raise FormatError(f"there are {schema.max_output} outputs at most, got {len(node.outputs)}")
    for index, port in enumerate(_declared(schema).ports):
        given = node.inputs[index : None if port.is_variadic else index + 1]
        if port.least and (len(given) < port.least or any(x is None for x in given)):
            raise FormatError(f"input {port.name} is required")
        if port.only_tensors and not all(x is None or isinstance(x, Traced) for x in given):
            raise FormatError(f"input {port.name} must be a tensor")
    check_attributes(node.attributes, schema)


def check_attributes(given: Mapping[str, onnx.AttributeProto], schema: OpSchema) -> None:
    _, types, required = _declared(schema)
    for name in (x for x in required if x not in given):
        raise FormatError(f"attribute {name} is required")
    for name, attribute in given.items():
        if name not in types:
            raise FormatError(f"there is no attribute {name!r} in its opset")
        if attribute.type != types[name].value:
            raise FormatError(f"attribute {name} must be of type {types[name].name}")


def has_function_body(schema: OpSchema | None) -> bool:
    return schema is not None and (schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def function_body(
    node: onnx.NodeProto, types: Sequence[onnx.TypeProto | None], schema: Any, opset: int
) -> FunctionProto:
    """ONNX's definition of a node, with its attributes' defaults. An absent input has no type."""
    dependent = schema.has_context_dependent_function
    known = (
        schema.context_dependent_function_opset_versions
        if dependent
        else schema.function_opset_versions
    )
    version = max((each for each in known if each <= opset), default=min(known))
    if dependent:
        proto = onnx.NodeProto(op_type=node.op_type, output=node.output, attribute=node.attribute)
        proto.input.extend("" if x is None else f"x{i}" for i, x in enumerate(types))
        listed = [(x or onnx.TypeProto()).SerializeToString() for x in types]
        try:
            content = schema.get_context_dependent_function_with_opset_version(
                version, proto.SerializeToString(), listed
            )
        except (ValueError, RuntimeError, onnx.shape_inference.InferenceError) as error:
            raise UnsupportedError(f"ONNX gives no definition for this node: {error}") from None
    else:
        content = schema.get_function_with_opset_version(version)
    body = FunctionProto.FromString(content)
    if not body.node:
        raise UnsupportedError("ONNX gives no definition for these inputs and attributes")
    defaults: Mapping[str, Any] = schema.attributes
    body.attribute_proto.extend(x.default_value for x in defaults.values() if x.default_value.type)
    return body


def type_of(value: Any) -> onnx.TypeProto | None:
    if value is None:
        return None
    if isinstance(value, Traced):
        return type_of_spec(value.spec)
    if isinstance(value, Listed | Packed):
        dtype = value.dtype if isinstance(value, Listed) else value.data.dtype
        item = onnx.helper.make_tensor_type_proto(number_of(dtype), None)
        return onnx.helper.make_sequence_type_proto(item)
    return onnx.TypeProto()
