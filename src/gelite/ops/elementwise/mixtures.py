"""Scaling, masking and combining tensors, as a few elementwise steps."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import ascending
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import variant
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    FLOATS,
    NUMBERS,
    REALS,
    float16,
    float32,
    int8,
    int32,
    int64,
    uint8,
    uint16,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import require_rank
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.operands import require_count
from gelite.ops.parts import columns, require_alike, require_dims, scalar
from gelite.ops.ports import alike, attributes, choice, each_of, outputs_like, outputs_of

_LARGEST_HALF = 65504


@composed(
    "AdaCast",
    inputs=[Input("x", (uint16,))],
    outputs=outputs_of("y", float16),
    attrs=attributes(pixel=65535),
    widen=False,
    grade=Grade.CONFIRMED,
)
def _ada_cast(x: Traced, *, pixel: int) -> Traced:
    """`x` times the float32 reciprocal of `pixel`, as float16 and at most 65504.

    A `pixel` below 1 means 65535.
    """
    scaled = x.astype(float32) * (1 / (pixel if pixel > 0 else 65535))
    return op.Minimum(scaled, _LARGEST_HALF).astype(float16)


@composed(
    "MaskedScale",
    inputs=[Input("x", DEVICE_FLOATS), Input("mask", (*DEVICE_FLOATS, int8, uint8))],
    outputs=outputs_like("y", "x"),
    attrs=attributes(value=float),
    grade=Grade.CONFIRMED,
)
def _masked_scale(x: Traced, mask: Traced, *, value: float) -> Traced:
    """`x * mask * value`."""
    require_alike(x=x, mask=mask)
    return x * mask.astype(x.dtype) * value


@composed(
    "Modulate",
    inputs=alike("x scale? shift?", DEVICE_FLOATS),
    outputs=outputs_like("y", "x"),
    grade=Grade.PEER,
)
def _modulate(x: Traced, scale: Traced | None, shift: Traced | None) -> Traced:
    """`x * (1 + scale) + shift`, for `x` of shape [B, L, D] and the others of shape [B, D]."""
    require_rank("x", x.spec, 3)
    require_dims("scale", scale, *x.dims[::2])
    require_dims("shift", shift, *x.dims[::2])
    y = x * (op.ExpandDims(scale, 1) + 1) if scale else x
    return y + op.ExpandDims(shift, 1) if shift else y


@composed(
    "Eltwise",
    inputs=each_of("x*", DEVICE_FLOATS),
    outputs=outputs_like("y", "x"),
    attrs=[Attr("N", Kind.INT, None), choice("mode", 1, 0, 2), Attr("coeff", Kind.FLOATS, ())],
    grade=Grade.CONFIRMED,
)
def _eltwise(x: tuple[Traced, ...], *, N: int | None, mode: int, coeff: Sequence[float]) -> Traced:
    """Caffe's Eltwise: in `mode` 0 the product, in 1 the sum weighted by `coeff`, in 2 the
    maximum."""
    require_count([each.spec for each in x], N)
    require_alike(**{f"x{index}": each for index, each in enumerate(x)})
    if len(coeff) not in (0, len(x)):
        raise ArgumentError(f"coeff must have a number for each of {len(x)} tensors, got {coeff}")
    if mode == 1 and coeff:
        x = tuple(each * weight for each, weight in zip(x, coeff, strict=True))
    return reduce(partial(op, ("Mul", "Add", "Maximum")[mode]), x)


@composed(
    "FusedMulAddNL2loss",
    inputs=alike("x1 x2 x3", FLOATS),
    outputs=outputs_like("y1 y2", "x1"),
    grade=Grade.CONFIRMED,
)
def _mul_add_and_loss(x1: Traced, x2: Traced, x3: Traced) -> Any:
    """`x1 * x3 + x2`, where `x3` has one element, and `sum(x1 ** 2) / 2`."""
    require_alike(x1=x1, x2=x2)
    return op.FusedMulAddN(x1, x2, scalar("x3", x3)), op.L2Loss(x1)


_ANY_AXIS = -65530


@composed(
    "Cross",
    inputs=alike("x1 x2", NUMBERS),
    outputs=outputs_like("y", "x1"),
    attrs=attributes(dim=_ANY_AXIS),
    choices=["The default `dim` is taken for the first axis of size 3, which is unconfirmed."],
    grade=Grade.PEER,
)
def _cross(x1: Traced, x2: Traced, *, dim: int) -> Traced:
    """The cross products of the vectors of three along `dim`. The other axes broadcast."""
    require_rank("x2", x2.spec, x1.rank)
    if dim == _ANY_AXIS:
        dim = x1.shape.index(3) if 3 in x1.shape else -1
    a, b = columns("x1", x1, 3, dim), columns("x2", x2, 3, dim)
    return op.ConcatV2([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], dim)


@variant(
    "BucketizeV2",
    of="SearchSorted",
    inputs=[Input("x", REALS), Input("boundaries", REALS, domain=ascending)],
    outputs=outputs_of("y", int64, int32),
    attrs=attributes(out_int32=False, right=False),
)
def _bucketize(x: TensorSpec, boundaries: TensorSpec, *, out_int32: bool, right: bool) -> Any:
    """How many of the ascending `boundaries` lie below each `x`, or with `right` not above it."""
    require_rank("boundaries", boundaries, 1)
    return [boundaries, x], {"dtype": int32 if out_int32 else int64, "right": right}
