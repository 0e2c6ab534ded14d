"""The PyTorch node behind each node of a torchair export, and what PyTorch said of its tensors."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gelite.core.dtypes import as_dtype
from gelite.core.errors import Error
from gelite.core.rules import MAX_RANK
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.graph.model.ir import INPUT_TYPES, Descriptor, Node, producer_name, typed_attr

_FX_NAME = re.compile(r"(?P<node>[^-]+)-(?P<target>.+?)(\.default)?\.OUTPUT\.\d+")
_META = re.compile(r"Tensor\(dtype=(?P<dtype>[\w.]+), shape=torch\.Size\(\[(?P<dims>[^]]*)]")
_INNERMOST_BRACKETS = re.compile(r"\([^()]*\)")


def with_pytorch_nodes(order: Sequence[Node]) -> tuple[Node, ...]:
    """The nodes of an export, in the order of its file, each with its `pytorch_node`.

    A converter names only the tensors that it returns. The nodes before those are its work too.
    """
    stated = {node.name: name for node in order if (name := _stated(node))}
    found = dict(stated)
    inputs = {node.name for node in order if node.type in INPUT_TYPES}
    for node in reversed(order):
        for producer in map(producer_name, filter(None, node.inputs)):
            if node.name in found and producer not in stated and producer not in inputs:
                found[producer] = found[node.name]
    return tuple(replace(x, pytorch_node=found[x.name]) if x.name in found else x for x in order)


def hinted_spec(desc: Descriptor) -> TensorSpec | None:
    """PyTorch's dtype and shape, with each symbolic size unknown."""
    match = _META.match(typed_attr(desc.attrs, "_meta", "")[:1000])
    if match is None:
        return None
    listed, nested = match["dims"], 1
    while nested:  # a size such as Max(1, s0) has commas of its own
        listed, nested = _INNERMOST_BRACKETS.subn("s", listed)
    dims = [dim.strip() for dim in listed.split(",") if dim.strip()][:MAX_RANK]
    try:
        dtype = as_dtype(match["dtype"])
    except Error:
        return None
    return TensorSpec((int(x) if x.isdecimal() and len(x) < 19 else UNKNOWN for x in dims), dtype)


def _stated(node: Node) -> str:
    carriers: list[Mapping[str, Any]] = [node.attrs, *(desc.attrs for desc in node.output_descs)]
    text = next(filter(None, (typed_attr(x, "_fx_tensor_name", "") for x in carriers)), "")[:200]
    match = _FX_NAME.fullmatch(text)
    name = f"{match['node']} ({match['target']})" if match else text
    return name if name.isprintable() else repr(name)
