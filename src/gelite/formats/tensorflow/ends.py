"""The inputs and outputs of a frozen graph, which declares neither."""

import difflib
import re
from collections.abc import Sequence
from contextlib import suppress

from gelite.core.dtypes import DType, as_dtype, bool_, float32
from gelite.core.errors import ArgumentError, Error, FormatError
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.formats.tensorflow.nodes import Edge, Nodes, TfNode
from gelite.formats.tensorflow.switches import Switches
from gelite.formats.tensorflow.values import dtype_of, shape_of

PLACEHOLDERS = ("Placeholder", "PlaceholderV2")

_NO_RESULT = re.compile(r"NoOp|Assert|PrintV2|Save\w*|\w*Summary\w*|Assign\w*|Merge\w+|\w*Close\w*")
_TRUTHS = re.compile(r"(Less|Greater|Not)?Equal|Less|Greater|Is[A-Z]\w+")
_FIRST_WITH_SCALARS = 22  # an older producer's empty shape is unknown


def edges_called(nodes: Nodes, names: Sequence[str]) -> dict[str, Edge]:
    edges = {name: Edge(name) if name in nodes else Edge.named(name) for name in names}
    for name, edge in edges.items():
        if edge.node not in nodes:
            close = difflib.get_close_matches(edge.node, nodes, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise ArgumentError(f"the graph has no tensor {name!r}{hint}")
    return edges


def last_nodes(nodes: Nodes) -> list[TfNode]:
    """atc's outputs by default: the nodes that have an input, and that nothing follows."""
    followed = {name for x in nodes.values() for name in (*x.after, *(e.node for e in x.inputs))}
    return [x for x in nodes.values() if (x.inputs or x.after) and x.name not in followed]


def default_outputs(nodes: Nodes) -> dict[str, Edge]:
    """Those of the last nodes that are results: no savers, summaries or loose ends of a branch."""
    last = [x for x in last_nodes(nodes) if x.inputs and not _NO_RESULT.fullmatch(x.type)]
    switches = Switches(nodes, [Edge(x.name) for x in last], ())
    edges = [
        Edge(node.name, position)
        for node in last
        for position in range(_result_count(node))
        if not switches.guards(Edge(node.name))
    ]
    if not edges:
        raise FormatError("no node looks like a result; name the outputs with --out-nodes")
    return {str(edge): edge for edge in edges}


def _result_count(node: TfNode) -> int:
    has_extras = node.type == "Merge" or node.type.startswith("FusedBatchNorm")
    return 1 if has_extras else min(node.output_count, 1 << 10)


def placeholders_behind(nodes: Nodes, outputs: Sequence[Edge], fed: Sequence[Edge]) -> list[str]:
    needed = Switches(nodes, outputs, set(fed)).read
    return [name for name, node in nodes.items() if name in needed and node.type in PLACEHOLDERS]


def declared_spec(nodes: Nodes, edge: Edge, producer: int) -> TensorSpec:
    """What the attributes of the nodes around an edge say of it."""
    node, shape = nodes[edge.node], UNKNOWN_RANK
    if node.type.startswith("Placeholder") and "shape" in node.attrs:
        shape = shape_of(node.attrs["shape"].shape)
        is_vague = node.type == "Placeholder" and producer < _FIRST_WITH_SCALARS
        shape = UNKNOWN_RANK if is_vague and not shape else shape
    return TensorSpec(shape, _declared_dtype(nodes, edge))


def _declared_dtype(nodes: Nodes, edge: Edge) -> DType:
    node = nodes[edge.node]
    if _TRUTHS.fullmatch(node.type):
        return bool_
    for key in ("dtype", "DstT", "out_type", "output_type", "output_types", "Tout", "T"):
        if key in node.attrs and (edge.position == 0 or node.attrs[key].list.type):
            listed = node.attrs[key].list.type[edge.position :]
            return dtype_of(listed[0] if listed else node.attrs[key].type)
    for reader in (x for x in nodes.values() if x.inputs[:1] == (edge,)):
        for key in (x for x in ("SrcT", "T") if x in reader.attrs):
            with suppress(Error):
                return dtype_of(reader.attrs[key].type)
    return as_dtype("uint8") if node.type in ("DecodeJpeg", "DecodeGif", "DecodeBmp") else float32
