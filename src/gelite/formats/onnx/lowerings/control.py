"""If, Loop and Scan."""

from functools import partial
from typing import Any

from onnx import GraphProto

from gelite.core.errors import FormatError, UnsupportedError
from gelite.core.rules import Ints
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.graph.frontend.control import branch, loop
from gelite.graph.frontend.sizes import as_tensor, reshaped, size_of, vector
from gelite.ops.image.onnx_windows import per_axis
from gelite.ops.parts import moved


@lowering("If")
def if_(
    node: OnnxNode, condition: Traced, *, then_branch: GraphProto, else_branch: GraphProto
) -> list[Any]:
    """Of a condition that is known on loading, only the branch taken is read."""
    graphs = {"0_then_branch": then_branch, "1_else_branch": else_branch}
    if condition.value is not None:
        role = list(graphs)[0 if condition.value.item() else 1]
        return node.graph.inline(graphs[role], [], f"{node.name}_{role}/")
    bodies = {role: partial(node.graph.inline, graph, []) for role, graph in graphs.items()}
    return branch(node.translation, node.name, condition, dict(bodies))


@lowering("Loop")
def loop_(
    node: OnnxNode,
    trips: Traced | None = None,
    condition: Traced | None = None,
    *initial: Any,
    body: GraphProto,
) -> list[Any]:
    """The body's condition counts even if the node has none, as in ONNX Runtime."""

    def iteration(prefix: str, count: Traced, carried: list[Any]) -> Any:
        # Some exporters declare the count and the condition as vectors.
        controls = [
            reshaped(x, [1]) if declared.type.tensor_type.shape.dim else x
            for x, declared in zip((count, constant(True)), body.input, strict=False)
        ]
        again, *results = node.graph.inline(body, [*controls, *carried], prefix)
        _require_tensors([again])
        return again, results[: len(carried)], _require_tensors(results[len(carried) :])

    finals, stacks = loop(node.translation, node.name, trips, condition, list(initial), iteration)
    return [*finals, *stacks]


@lowering("Scan")
def scan(
    node: OnnxNode,
    *inputs: Any,
    body: GraphProto,
    num_scan_inputs: int,
    directions: Ints = (),
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> list[Traced]:
    """In opset 8, not with `sequence_lens`."""
    count = num_scan_inputs
    axes = per_axis("scan_input_axes", scan_input_axes, count, 0)
    backwards = per_axis("scan_input_directions", scan_input_directions or directions, count, 0)

    def scan_one(inputs: list[Traced]) -> tuple[list[Traced], list[Traced]]:
        if not 0 < count <= len(inputs):
            raise FormatError(f"num_scan_inputs must lie in [1, {len(inputs)}], got {count}")
        states, scanned = inputs[:-count], inputs[-count:]
        length = _common_length(scanned, axes)

        def iteration(prefix: str, step: Traced, carried: list[Traced]) -> Any:
            slices = [
                op.GatherV2(x, length - 1 - step if reverse else step, axis)
                for x, axis, reverse in zip(scanned, axes, backwards, strict=True)
            ]
            results = _require_tensors(node.graph.inline(body, [*carried, *slices], prefix))
            return None, results[: len(states)], results[len(states) :]

        return loop(node.translation, node.name, length, None, states, iteration)

    if node.opset < 9:
        lengths, *batches = inputs
        if lengths is not None:
            raise UnsupportedError("gelite does not support sequence_lens")

        def example(prefix: str, index: Traced, carried: list[Traced]) -> Any:
            finals, stacks = scan_one([op.GatherV2(x, index, 0) for x in batches])
            return None, [], [*finals, *stacks]

        return loop(
            node.translation, node.name, as_tensor(size_of(batches[0], 0)), None, [], example
        )[1]
    finals, stacks = scan_one(list(inputs))
    targets = per_axis("scan_output_axes", scan_output_axes, len(stacks), 0)
    flips = per_axis("scan_output_directions", scan_output_directions, len(stacks), 0)
    stacks = [op.ReverseV2(x, [0]) if flip else x for x, flip in zip(stacks, flips, strict=True)]
    return [*finals, *(moved(x, 0, to) if to else x for x, to in zip(stacks, targets, strict=True))]


def _common_length(scanned: list[Traced], axes: Ints) -> Traced:
    """The longest, so that an input which is shorter is refused when its end is passed."""
    sizes = vector([size_of(x, axis) for x, axis in zip(scanned, axes, strict=True)])
    return op.ReduceMax(sizes, [0])


def _require_tensors(values: list[Any]) -> list[Traced]:
    if not all(isinstance(x, Traced) for x in values):
        raise FormatError("the body's condition and scan outputs must be tensors")
    return values
