"""What a saved graph remembers of the file that it was imported from.

It is kept in attributes that begin with `_gelite_`, which GE passes over.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gelite.core.errors import FormatError, UnsupportedError
from gelite.graph.model.ir import Model, Node, Origin, is_tensor_name, producer_name, typed_attr
from gelite.graph.model.migration import with_complete_origins

VERSION = 2

_VERSION = "_gelite_version"
_OUTPUT_NAMES = "_gelite_output_names"
_ALIASES, _ALIASED = "_gelite_aliases", "_gelite_aliased_tensors"
_ORIGIN, _ORIGIN_TYPE = "_gelite_origin", "_gelite_origin_type"
_FORMAT, _GE_TYPES, _OUTPUTS = "_gelite_format", "_gelite_ge_types", "_gelite_outputs"
_REFUSAL = "_gelite_refusal"


def graph_attrs(model: Model) -> dict[str, Any]:
    if not model.output_names and not model.aliases:
        return {}
    return {
        _VERSION: VERSION,
        _OUTPUT_NAMES: model.output_names,
        _ALIASES: tuple(model.aliases),
        _ALIASED: tuple(model.aliases.values()),
    }


def node_attrs(node: Node) -> dict[str, Any]:
    """The origin of a node, and its refusal: a dead node can be saved, and must stay refused."""
    attrs: dict[str, Any] = {_REFUSAL: str(node.fault or "")}
    if origin := node.origin:
        attrs |= {_FORMAT: origin.format, _ORIGIN: origin.node, _ORIGIN_TYPE: origin.type}
        attrs |= {_GE_TYPES: origin.ge_types, _OUTPUTS: origin.outputs}
    return {name: value for name, value in attrs.items() if value}


def restored_node(node: Node) -> Node:
    if _ORIGIN not in node.attrs and _REFUSAL not in node.attrs:
        return node
    refusal = typed_attr(node.attrs, _REFUSAL, "")
    origin = Origin(
        typed_attr(node.attrs, _FORMAT, "onnx"),  # the only format of version 1
        typed_attr(node.attrs, _ORIGIN, ""),
        typed_attr(node.attrs, _ORIGIN_TYPE, ""),
        _strings(node.attrs, _GE_TYPES),
        tuple(x if is_tensor_name(x) else "" for x in _strings(node.attrs, _OUTPUTS)),
    )
    fault = UnsupportedError(refusal) if refusal else node.fault
    return replace(node, origin=origin if origin.node else None, fault=fault)


def restored_model(model: Model, attrs: Mapping[str, Any]) -> Model:
    if _VERSION not in attrs:
        return model
    if not 1 <= (version := typed_attr(attrs, _VERSION, 0)) <= VERSION:
        raise UnsupportedError(
            f"its names are in format {version}, and {VERSION} is the newest known; upgrade gelite"
        )
    outputs, aliases, tensors = (_strings(attrs, x) for x in (_OUTPUT_NAMES, _ALIASES, _ALIASED))
    fitting = len(outputs) == len(set(outputs)) and len(outputs) in (0, len(model.outputs))
    if not fitting or len(aliases) != len(tensors):
        raise FormatError("the names of its outputs and tensors do not fit the graph")
    nodes = {node.name for node in model.nodes}
    pairs = zip(aliases, tensors, strict=True)
    known = {name: x for name, x in pairs if is_tensor_name(x) and producer_name(x) in nodes}
    model = replace(model, output_names=outputs, aliases=known)
    return with_complete_origins(model) if version == 1 else model


def _strings(attrs: Mapping[str, Any], name: str) -> tuple[str, ...]:
    items: tuple[Any, ...] = typed_attr(attrs, name, ())
    return tuple(item for item in items if isinstance(item, str))
