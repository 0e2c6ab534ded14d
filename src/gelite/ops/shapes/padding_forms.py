"""Further names for padding and its gradient, and padding that wraps around."""

from itertools import chain
from typing import Any

import numpy as np

from gelite.core.declaration.composition import composed
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import variant
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import BASIC, FLOATS, STORED, Array
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.image.resampling import InterpolationMatrix, through
from gelite.ops.operands import index_input
from gelite.ops.ports import attributes, choice, outputs_like
from gelite.ops.shapes.padding import pad_pairs

_PADDINGS = index_input("paddings")
_PAIRS = "`paddings` has a pair for each of the last axes, in their order."


@variant(
    "PadV2",
    of="PadV3",
    inputs=[Input("x", STORED), _PADDINGS, Input("constant_values", like="x")],
)
def _pad_v2(*inputs: TensorSpec) -> Any:
    """PadV3 with a constant."""
    return inputs, {}


def last_pairs(rank: int, amounts: Ints, contiguous: bool = True) -> list[tuple[int, int]]:
    if len(amounts) % 2 or len(amounts) > 2 * rank:
        raise ArgumentError(f"paddings must hold at most {rank} pairs, got {list(amounts)}")
    return [(0, 0)] * (rank - len(amounts) // 2) + pad_pairs(amounts, contiguous)


@composed(
    "PadV3GradReplicate",
    inputs=[Input("x", FLOATS), _PADDINGS],
    outputs=outputs_like("y", "x"),
    attrs=[choice("mode", "edge"), *attributes(paddings_contiguous=True)],
    choices=[_PAIRS],
    grade=Grade.PEER,
)
def _edge_gradient(x: Traced, paddings: Traced, *, mode: str, paddings_contiguous: bool) -> Traced:
    """PadV3Grad in the mode "edge"."""
    return op.PadV3Grad(
        x, list(chain(*last_pairs(x.rank, paddings.ints(), paddings_contiguous))), mode=mode
    )


@variant("PadV3GradReplication", of="PadV3GradReplicate", outputs=outputs_like("z", "x"))
def _edge_gradient_of_volumes(*inputs: TensorSpec) -> Any:
    """PadV3Grad in the mode "edge"."""
    return inputs, {}


def wrapped(size: int, before: int, after: int) -> Array:
    """The old place of each new one. A negative amount crops first."""
    kept = size + min(before, 0) + min(after, 0)
    if kept < 0 or max(before, after) > kept:
        raise ArgumentError(
            f"paddings must wrap at most once around {size} cells, got {before, after}"
        )
    return np.arange(-max(before, 0), kept + max(after, 0)) % max(kept, 1) - min(before, 0)


@composed(
    "CircularPad",
    inputs=[Input("x", BASIC), _PADDINGS],
    outputs=outputs_like("y", "x"),
    widen=False,
    choices=[f"{_PAIRS} That is unconfirmed."],
    grade=Grade.PEER,
)
def _circular_pad(x: Traced, paddings: Traced) -> Traced:
    """`x` with a border that is taken from its opposite side. A negative amount crops."""
    for axis, pair in reversed(list(enumerate(last_pairs(x.rank, paddings.ints())))):
        x = op.GatherV2(x, wrapped(x.shape[axis], *pair), axis) if any(pair) else x
    return x


@composed(
    "CircularPadGrad",
    inputs=[Input("x", FLOATS), _PADDINGS],
    outputs=outputs_like("y", "x"),
    choices=[_PAIRS],
    grade=Grade.CONFIRMED,
)
def _circular_gradient(x: Traced, paddings: Traced) -> Traced:
    """The gradient of CircularPad's input, from that of its output."""
    sizes = {
        axis: (x.shape[axis] - sum(pair), pair)
        for axis, pair in enumerate(last_pairs(x.rank, paddings.ints()))
        if any(pair)
    }
    if any(size >= 2**31 for size, _ in sizes.values()):
        raise ArgumentError(f"paddings must crop fewer than 2**31 cells, got {paddings.ints()}")
    copies = {
        axis: InterpolationMatrix.copying(size, wrapped(size, *pair))
        for axis, (size, pair) in sizes.items()
    }
    return through(x, copies, back=True)
