"""Counting bits, and masks that hold eight elements in a byte."""

import math
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, between, one_of
from gelite.core.declaration.domains import whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, INTEGERS, REALS, Array, DType, bool_, float32, uint8
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    Ints,
    ceil_div,
    like_first,
    require_min_rank,
    require_rank,
    require_shape,
)
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.elementwise.declaration import elementwise
from gelite.ops.image.windows import entries
from gelite.ops.ports import outputs_like, outputs_of

elementwise(
    "PopulationCount",
    "x",
    "The number of bits that are set, in two's complement.",
    lambda x: np.bitwise_count(x.view(f"u{x.itemsize}")),
    INTEGERS,
    output=Output("y", (uint8,)),
    formula=None,
    grade=Grade.PEER,
)


def _mask_of(name: str, x: TensorSpec) -> TensorSpec:
    require_min_rank(name, x, 1)
    if x.shape[-1] != UNKNOWN and x.shape[-1] % 8:
        raise ArgumentError(f"{name} must end in a multiple of 8 elements, got shape {x.shape}")
    return TensorSpec((*x.shape[:-1], x.shape[-1] // 8), uint8)


@operator(
    "ReluV2",
    inputs=[Input("x", REALS)],
    outputs=[Output("y", like="x"), Output("mask", (uint8,))],
    infer=lambda x: (like_first(x), _mask_of("x", x)),
    widen=False,
    choices=["`mask` is uint8, with an eighth of the last axis. Its bytes are those of a uint1."],
    grade=Grade.CONFIRMED,
)
def _relu_with_mask(x: Array) -> tuple[Array, Array]:
    """`max(x, 0)`, and a bit for each `x > 0`, the first in the lowest place of a byte."""
    return np.maximum(x, x.dtype.type(0)) + x.dtype.type(0), np.packbits(x > 0, -1, "little")


def _relu_gradient_infer(gradients: TensorSpec, mask: TensorSpec) -> TensorSpec:
    require_shape("mask", mask, _mask_of("gradients", gradients).shape, "gradients")
    return like_first(gradients)


@operator(
    "ReluGradV2",
    inputs=[Input("gradients", REALS), Input("mask", (uint8,), domain=whole(0, 255))],
    outputs=outputs_like("backprops", "gradients"),
    infer=_relu_gradient_infer,
    widen=False,
    grade=Grade.CONFIRMED,
)
def _relu_gradient(gradients: Array, mask: Array) -> Any:
    """`gradients` where ReluV2's `mask` has its bit set, and 0 elsewhere."""
    bits = np.unpackbits(mask, -1, bitorder="little")
    return (gradients.view(f"u{gradients.itemsize}") * bits).view(gradients.dtype)


def _sign_bits_infer(x: TensorSpec, *, size: int) -> TensorSpec:
    require_rank("x", x, 1)
    if not x.known:
        return TensorSpec((size, UNKNOWN), uint8)
    if (count := ceil_div(x.size, 8)) % size:
        raise ArgumentError(f"size must divide the {count} bytes of the result, got {size}")
    return TensorSpec((size, count // size), uint8)


@operator(
    "SignBitsPack",
    inputs=[Input("x", DEVICE_FLOATS)],
    outputs=outputs_of("y", uint8),
    attrs=[Attr("size", Kind.INT, check=between(1, 2**31))],
    infer=_sign_bits_infer,
    widen=False,
    grade=Grade.CONFIRMED,
)
def _pack_signs(x: Array, *, size: int) -> Array:
    """A bit for each `x < 0`, the first in the highest place of a byte, as `size` rows.

    The last byte is filled with ones.
    """
    packed = ~np.packbits(~(x < 0))
    return packed.reshape(size, len(packed) // size)


def _unpacking_infer(mask: TensorSpec, *, output_shape: Ints, dtype: DType, **_: Any) -> TensorSpec:
    if mask.known and 8 * mask.size < math.prod(output_shape):
        raise ArgumentError(f"mask must have a bit for all of {output_shape}, got {mask.shape}")
    return TensorSpec(output_shape, dtype)


@operator(
    "BernoulliMask",
    inputs=[Input("mask", (uint8,), domain=whole(0, 255))],
    outputs=outputs_of("out", *REALS, bool_),
    attrs=[
        Attr("output_shape", Kind.INTS, check=entries(least=0)),
        Attr("mask_aliases_out", Kind.INT, 0),
        Attr("dtype", Kind.TYPE, float32, one_of(*REALS, bool_), from_context=True),
    ],
    infer=_unpacking_infer,
    choices=["`mask_aliases_out` says where the device keeps `mask`, and changes nothing here."],
    grade=Grade.CONFIRMED,
)
def _unpack_mask(mask: Array, *, output_shape: Ints, **_: Any) -> Array:
    """The first bits of `mask` as zeros and ones, from the lowest place of each byte on."""
    bits = np.unpackbits(mask, count=math.prod(output_shape), bitorder="little")
    return bits.reshape(output_shape)
