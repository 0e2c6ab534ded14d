"""What atc refuses in a frozen graph, and the command that converts one.

The published plugins lack even Conv2D, so a missing one proves nothing, and none is predicted.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

from gelite.atc.command import TENSORFLOW, atc_command
from gelite.atc.findings import WHOLE_MODEL, Finding
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.formats.tensorflow.nodes import TfNode
from gelite.formats.tensorflow.reader import FrozenGraph

_INPUT_TYPES = ("float16", "float32", "uint8", "int32", "int64", "bool")
_LIBRARY = "graph_def_library.pbtxt"


def command_for(path: Path, graph: FrozenGraph, inputs: Mapping[str, TensorSpec]) -> str:
    """`inputs` has the specs by the names that the graph has for them."""
    shapes = {
        edge.node: inputs[name].shape for name, edge in graph.inputs.items() if name in inputs
    }
    outputs = {name: str(edge) for name, edge in graph.outputs.items()}
    return atc_command(path, shapes, outputs, {}, TENSORFLOW)


def findings_of(
    path: Path, graph: FrozenGraph, inputs: Mapping[str, TensorSpec]
) -> Iterator[Finding]:
    if graph.is_text:
        yield Finding(
            "",
            WHOLE_MODEL,
            "refused",
            "atc reads only binary files",
            "Save it with SerializeToString().",
        )
    for name, edge in graph.inputs.items():
        if name in inputs:
            yield from _of_input(graph.nodes[edge.node], edge.position, inputs[name])
    library, needed = {x.signature.name for x in graph.proto.library.function}, graph.needed()
    for node in graph.nodes.values():
        if lost := [
            x for x in (*(edge.node for edge in node.inputs), *node.after) if x not in graph.nodes
        ]:
            yield Finding(
                node.name,
                node.type,
                "refused",
                f"its input {lost[0]!r} names no node (E12009)",
                None,
            )
        if node.name in needed:
            calls = node.type in library or any(
                x.func.name or x.list.func for x in node.attrs.values()
            )
            yield from _of_node(node, calls and not path.with_name(_LIBRARY).is_file())


def _of_input(node: TfNode, position: int, spec: TensorSpec) -> Iterator[Finding]:
    def refused(reason: str, remedy: str) -> Finding:
        return Finding(node.name, node.type, "refused", reason, remedy)

    if spec.dtype.name not in _INPUT_TYPES:
        yield refused(
            f"an input must be one of {', '.join(_INPUT_TYPES)}", "Cut the graph after a Cast."
        )
    if position:
        yield refused(
            "only a node's first output can become an input", "Cut at the node that reads it."
        )
    if 0 in spec.shape:
        yield refused("an input must have no size of 0", "Give it another shape.")
    elif not spec.known:
        what = "rank" if spec.shape == UNKNOWN_RANK else "sizes"
        reason = f"the file does not give the {what} of this input"
        yield Finding(
            node.name, node.type, "warning", reason, "Write the sizes into --input_shape."
        )


def _of_node(node: TfNode, lacks_function: bool) -> Iterator[Finding]:
    if lacks_function:
        reason = "atc does not read the functions in a .pb file (E12029)"
        remedy = f"Run the toolkit's func2graph.py, which puts {_LIBRARY} beside the model."
        yield Finding(node.name, node.type, "refused", reason, remedy)
    if node.type in ("Merge", "Exit"):
        reason = "atc's guide asks for If and While in place of TensorFlow 1's Switch and frames"
        remedy = "Freeze it with lower_control_flow=False, or try --enable_scope_fusion_passes."
        yield Finding(node.name, node.type, "warning", reason, remedy, certain=False)
    if node.type == "LeakyRelu" and "alpha" not in node.attrs:
        remedy = "Freeze it again without stripping default attributes."
        yield Finding(
            node.name, node.type, "refused", "its plugin needs the attribute alpha", remedy
        )
