"""Operators whose inputs or results are shapes."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import Bounds, Situation, whole, with_edge
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import BASIC, INDICES, Array, int32
from gelite.core.rules import (
    broadcast_shape,
    common_shape,
    normalize_axis,
    require_one_element,
    require_rank,
)
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.operands import require_count
from gelite.ops.ports import alike, each_of, outputs_like, outputs_of


@composed(
    "GetShape",
    inputs=each_of("x*", BASIC),
    outputs=outputs_of("y", int32),
    widen=False,
    choices=[
        "The inputs are the tensors themselves, and not the descriptors that the kernel reads."
    ],
    grade=Grade.CONFIRMED,
)
def _get_shape(x: tuple[Traced, ...]) -> Traced:
    """The shapes of all the inputs, one after another."""
    return op.ConcatV2(list(map(op.Shape, x)), 0)


def _offsets_infer(concat_dim: TensorSpec, x: tuple[TensorSpec, ...], *, N: int) -> Any:
    require_count(x, N)
    require_rank("x", x[0], 1)
    require_one_element("concat_dim", concat_dim)
    return [x[0].with_shape(common_shape(**{f"x{i}": each for i, each in enumerate(x)}))] * len(x)


@operator(
    "ConcatOffset",
    inputs=[
        Input("concat_dim", (int32,), domain=with_edge(lambda s: whole(0, s.dim("x", 0) - 1))),
        *each_of("x*", (int32,), x=Bounds((0, 2**31), (1, 9), whole=True)),
    ],
    outputs=outputs_like("y*", "x"),
    attrs=[Attr("N", Kind.INT, None)],
    infer=_offsets_infer,
    choices=["The other sizes of the shapes need not agree."],
    grade=Grade.PEER,
)
def _concat_offsets(concat_dim: Array, x: tuple[Array, ...], *, N: int) -> list[Array]:
    """Where tensors of the shapes `x` would begin in their concatenation along `concat_dim`."""
    shapes, axis = np.stack(x), normalize_axis(concat_dim.item(), len(x[0]), "concat_dim")
    offsets = np.zeros_like(shapes)
    offsets[1:, axis] = shapes[:-1, axis].cumsum()
    return list(offsets)


def _gradient_axes_infer(x1: TensorSpec, x2: TensorSpec) -> list[TensorSpec]:
    require_rank("x1", x1, 1)
    require_rank("x2", x2, 1)
    return [x1.with_shape([UNKNOWN])] * 2


def _ones_and_twos(s: Situation) -> Array:
    return s.rng.integers(1, 3, s.shape)


@operator(
    "BroadcastGradientArgs",
    inputs=alike("x1 x2", INDICES, x1=_ones_and_twos, x2=_ones_and_twos),
    outputs=outputs_like("y1 y2", "x1"),
    infer=_gradient_axes_infer,
    grade=Grade.PEER,
)
def _gradient_axes(x1: Array, x2: Array) -> list[Array]:
    """For two shapes that broadcast, the axes of the result at which each has size 1 or no axis.

    Equal shapes give two empty lists.
    """
    rank = len(broadcast_shape(x1=tuple(x1.tolist()), x2=tuple(x2.tolist())))
    if np.array_equal(x1, x2):
        return [x1[:0], x2[:0]]
    return [np.flatnonzero(np.r_[[1] * (rank - len(x)), x] == 1) for x in (x1, x2)]
