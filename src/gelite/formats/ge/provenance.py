"""What a saved graph remembers of the file that it was imported from.

It is kept in attributes that begin with `_gelite_`, which GE passes over.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gelite.core.errors import FormatError, UnsupportedError
from gelite.graph.model.ir import Model, Node, is_tensor_name, producer_name, typed_attr

VERSION = 1

_VERSION = "_gelite_version"
_OUTPUT_NAMES = "_gelite_output_names"
_ALIASES, _ALIASED = "_gelite_aliases", "_gelite_aliased_tensors"
_ORIGIN, _ORIGIN_TYPE = "_gelite_origin", "_gelite_origin_type"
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
    """A node that the importer refused can be saved if it is dead, and must stay refused."""
    attrs = {_ORIGIN: node.origin, _ORIGIN_TYPE: node.origin_type, _REFUSAL: str(node.fault or "")}
    return {name: text for name, text in attrs.items() if text}


def restored_node(node: Node) -> Node:
    if _ORIGIN not in node.attrs and _REFUSAL not in node.attrs:
        return node
    refusal = typed_attr(node.attrs, _REFUSAL, "")
    fault = UnsupportedError(refusal) if refusal else node.fault
    origin, origin_type = (typed_attr(node.attrs, x, "") for x in (_ORIGIN, _ORIGIN_TYPE))
    return replace(node, origin=origin, origin_type=origin_type, fault=fault)


def restored_model(model: Model, attrs: Mapping[str, Any]) -> Model:
    if _VERSION not in attrs:
        return model
    if (version := typed_attr(attrs, _VERSION, 0)) != VERSION:
        raise UnsupportedError(
            f"its names are in format {version}, and this gelite reads {VERSION}; upgrade gelite"
        )
    outputs, aliases, tensors = (_strings(attrs, x) for x in (_OUTPUT_NAMES, _ALIASES, _ALIASED))
    fitting = len(outputs) == len(set(outputs)) and len(outputs) in (0, len(model.outputs))
    if not fitting or len(aliases) != len(tensors):
        raise FormatError("the names of its outputs and tensors do not fit the graph")
    nodes = {node.name for node in model.nodes}
    pairs = zip(aliases, tensors, strict=True)
    known = {name: x for name, x in pairs if is_tensor_name(x) and producer_name(x) in nodes}
    return replace(model, output_names=outputs, aliases=known)


def _strings(attrs: Mapping[str, Any], name: str) -> tuple[str, ...]:
    items: tuple[Any, ...] = typed_attr(attrs, name, ())
    return tuple(item for item in items if isinstance(item, str))
