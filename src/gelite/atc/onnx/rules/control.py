"""If, and the unrolling of loops."""

from collections import ChainMap
from collections.abc import Iterator, Sequence

import numpy as np
from onnx import GraphProto, NodeProto

from gelite.atc.onnx.evaluation import specs_after
from gelite.atc.onnx.nodes import SeenNode, Verdict, differs, rule, stand_in
from gelite.core.dtypes import Array
from gelite.core.errors import UnsupportedError
from gelite.core.rules import Ints
from gelite.core.tensor_spec import NotKnownYet, TensorSpec
from gelite.formats.onnx.definition import Results
from gelite.formats.onnx.idioms import (
    scalar,
    stacked,
)
from gelite.formats.onnx.structure import (
    needed_nodes,
    reads,
)
from gelite.formats.onnx.writing import (
    Value,
    constant,
    current_writer,
    emit,
)
from gelite.graph.frontend.sizes import END

MOST_NODES = 100_000  # that one node may be unrolled into


def require_short(steps: int, nodes_each: int) -> None:
    if steps * max(nodes_each, 1) > MOST_NODES:
        raise UnsupportedError(f"unrolled, it would have more than {MOST_NODES:,} nodes")


@rule("If")
def _condition(node: SeenNode) -> Iterator[Verdict]:
    if node.shape(0):
        yield differs(
            "GE takes a condition that is no scalar as true, even if its element is false",
            "Reshape the condition to a scalar.",
            lambda: node.again({0: scalar(node.x)}),
        )


def _controls(body: GraphProto, step: int) -> list[Array]:
    """A Loop body's first two inputs, which some exporters declare as vectors."""
    ranks = (len(x.type.tensor_type.shape.dim) for x in body.input)
    return [np.full([1] * rank, x) for x, rank in zip((step, True), ranks, strict=False)]


def _steering(body: GraphProto) -> tuple[list[NodeProto], list[int]]:
    """The nodes of a Loop's body that decide whether it goes on, and the carried values that they
    read, by position."""
    carried: list[int] = []
    while True:
        results = [body.output[0].name, *(body.output[1 + at].name for at in carried)]
        nodes = needed_nodes(body.node, results)
        read = {*results, *(name for node in nodes for name in reads(node))}
        found = [at for at, x in enumerate(body.input[2:]) if x.name in read]
        if found == carried:
            return nodes, carried
        carried = found


def _trip_count(node: SeenNode) -> int:
    """Follows the condition through the iterations, for as long as it is known."""
    body, specs = node.attrs["body"], node.facts.specs
    limit = node.operand(0).ints()[0] if node.has_input(0) else END
    going = node.operand(1).ints()[0] if node.has_input(1) else True
    nodes, steering = _steering(body)
    state = {body.input[2 + at].name: node.operand(2 + at).spec for at in steering}
    count = 0
    while going and count < limit:
        require_short(count + 1, len(body.node))
        controls = zip(body.input, _controls(body, count), strict=False)
        state |= {x.name: TensorSpec.of(value, keep_value=True) for x, value in controls}
        known = ChainMap(
            specs_after(nodes, ChainMap(state, specs), node.facts.opsets), state, specs
        )
        results = [Value(x.name, known.get(x.name)) for x in body.output]
        count += 1
        going = count < limit and results[0].ints()[0]
        state = {body.input[2 + at].name: results[1 + at].spec for at in steering}
    return count


def _stacks(rows: Sequence[Sequence[Value | None]], count: int) -> list[list[Value]]:
    """The last `count` results of each iteration, by output."""
    if count and not rows:
        raise UnsupportedError("it never runs, so the shape of what it collects is not known")
    return [list(filter(None, (row[at] for row in rows))) for at in range(-count, 0)]


@stand_in("Loop")
def _loop(node: SeenNode) -> Results:
    body, carried, rows = node.attrs["body"], node.operands[2:], []
    try:
        trips = _trip_count(node)
    except NotKnownYet:
        raise NotKnownYet("the number of iterations") from None
    for step in range(trips):
        inputs = [*map(constant, _controls(body, step)), *carried]
        rows.append(current_writer().inline(body, inputs, f"{node.proto.name}/{step}/"))
        carried = rows[-1][1 : 1 + len(carried)]
    return [*carried, *map(stacked, _stacks(rows, len(body.output) - 1 - len(carried)))]


@stand_in("Scan")
def _scan(node: SeenNode) -> Results:
    def listed(name: str, count: int) -> Ints:
        return node.attrs.get(name) or (0,) * count

    body, count, rows = node.attrs["body"], node.attrs["num_scan_inputs"], []
    states, scanned = node.operands[:-count], list(filter(None, node.operands[-count:]))
    axes, backwards = listed("scan_input_axes", count), listed("scan_input_directions", count)
    if (steps := max(x.dims[axis] for x, axis in zip(scanned, axes, strict=True))) < 0:
        raise NotKnownYet("the number of iterations")
    require_short(steps, len(body.node))
    for step in range(steps):
        slices = [
            emit.Gather(x, steps - 1 - step if reverse else step, axis=axis)
            for x, axis, reverse in zip(scanned, axes, backwards, strict=True)
        ]
        rows.append(current_writer().inline(body, [*states, *slices], f"{node.proto.name}/{step}/"))
        states = rows[-1][: len(states)]
    count = len(body.output) - len(states)
    ways = listed("scan_output_axes", count), listed("scan_output_directions", count)
    stacks = zip(_stacks(rows, count), *ways, strict=True)
    return [*states, *(stacked(x[::-1] if flip else x, axis) for x, axis, flip in stacks)]
