"""Holds a node to ONNX's schema of its operator, and finds the function body that defines it."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import onnx
from onnx import FunctionProto
from onnx.defs import OpSchema

from gelite.core.errors import FormatError, UnsupportedError
from gelite.formats.onnx.containers import Listed, Packed
from gelite.formats.onnx.lowering import OnnxNode, Tensor
from gelite.formats.onnx.values import number_of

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


def check_node(node: OnnxNode, schema: OpSchema) -> None:
    if len(node.inputs) > schema.max_input:
        raise FormatError(f"there are {schema.max_input} inputs at most, got {len(node.inputs)}")
    if any(node.outputs[schema.max_output :]):
        raise FormatError(f"there are {schema.max_output} outputs at most, got {len(node.outputs)}")
    for index, port in enumerate(schema.inputs):
        given = node.inputs[index:] if port.option == _Option.Variadic else node.inputs[index:][:1]
        least = port.min_arity if port.option == _Option.Variadic else port.option == _Option.Single
        if least and (len(given) < least or any(x is None for x in given)):
            raise FormatError(f"input {port.name} is required")
        only_tensors = all(kind.startswith("tensor") for kind in port.types)
        if only_tensors and not all(x is None or isinstance(x, Tensor) for x in given):
            raise FormatError(f"input {port.name} must be a tensor")
    for name, declared in schema.attributes.items():
        if name not in node.attributes and declared.required:
            raise FormatError(f"attribute {name} is required")
        wanted: Any = declared.type
        if name in node.attributes and node.attributes[name].type != wanted.value:
            raise FormatError(f"attribute {name} must be of type {wanted.name}")
    for name in node.attributes.keys() - schema.attributes.keys():
        raise FormatError(f"there is no attribute {name!r} in opset {node.opset}")


def check_signature(node: OnnxNode, function: Callable[..., Any]) -> None:
    """Refuse an input or an attribute that the lowering would not read."""
    try:
        _signature(function).bind(node, *node.inputs, **node.attributes)
    except TypeError as error:
        raise UnsupportedError(f"gelite does not support this form: {error}") from None


_signature = cache(inspect.signature)


def has_function_body(schema: OpSchema | None) -> bool:
    return schema is not None and (schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def function_body(node: OnnxNode, schema: Any) -> FunctionProto:
    """The definition of the node's operator in terms of others, with its attributes' defaults."""
    dependent = schema.has_context_dependent_function
    known = (
        schema.context_dependent_function_opset_versions
        if dependent
        else schema.function_opset_versions
    )
    version = max((each for each in known if each <= node.opset), default=min(known))
    if dependent:
        proto = onnx.NodeProto(op_type=node.type, domain=node.domain, output=node.outputs)
        proto.input.extend("" if x is None else f"x{i}" for i, x in enumerate(node.inputs))
        proto.attribute.extend(node.attributes.values())
        types = [_type_of(x).SerializeToString() for x in node.inputs]
        try:
            content = schema.get_context_dependent_function_with_opset_version(
                version, proto.SerializeToString(), types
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


def _type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, Tensor):
        dims = [dim if dim >= 0 else None for dim in value.shape] if value.ranked else None
        return onnx.helper.make_tensor_type_proto(number_of(value.dtype), dims)
    if isinstance(value, Listed | Packed):
        dtype = value.dtype if isinstance(value, Listed) else value.data.dtype
        item = onnx.helper.make_tensor_type_proto(number_of(dtype), None)
        return onnx.helper.make_sequence_type_proto(item)
    return onnx.TypeProto()
