"""Conversion between formats."""

from typing import Any

from gelite.core.data import layouts
from gelite.core.data.layouts import DEVICE_FORMATS, PLAIN_FORMATS
from gelite.core.declaration.attributes import Attr, Kind, at_least, one_of
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import STORED, Array, DType
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, require_rank, shapes_agree
from gelite.core.tensor_spec import Shape, TensorSpec

_KNOWN_FORMAT = one_of(*PLAIN_FORMATS, *DEVICE_FORMATS)


def _groups(**stated: int) -> int:
    """The group count, which any of three attributes may state."""
    counts = set(stated.values()) - {0, 1}
    if len(counts) > 1:
        raise ArgumentError(f"groups and the subformats must agree, got {stated}")
    return max(counts, default=1)


def _c0(dtype: DType, dst_shape: Ints | None) -> int:
    return dst_shape[-1] if dst_shape and dst_shape[-1] > 0 else layouts.default_c0(dtype)


def _unchanged(src_format: str, dst_format: str) -> bool:
    formats = {src_format, dst_format}
    return len(formats) == 1 or ("ND" in formats and formats <= set(PLAIN_FORMATS))


def _converted_shape(
    src: TensorSpec, src_format: str, dst_format: str, dst_shape: Ints | None, groups: int
) -> Shape:
    if _unchanged(src_format, dst_format):
        return src.shape
    if dst_format in DEVICE_FORMATS:
        c0 = _c0(src.dtype, dst_shape)
        return layouts.device_shape(src.shape, src_format, dst_format, c0, groups=groups)
    if src_format in PLAIN_FORMATS:
        order = layouts.permutation(src_format, dst_format)
        require_rank("src", src, len(order))
        return tuple(src.shape[axis] for axis in order)
    if dst_shape is None or min(dst_shape, default=0) < 0:
        raise ArgumentError(
            f"dst_shape must give every dimension, because {src_format} is padded, got {dst_shape}"
        )
    layouts.require_device_shape(src.shape, dst_shape, dst_format, src_format, groups=groups)
    return dst_shape


def _infer(
    src: TensorSpec, *, src_format: str, dst_format: str, dst_shape: Ints | None, **groups: int
) -> TensorSpec:
    shape = _converted_shape(src, src_format, dst_format, dst_shape, _groups(**groups))
    if dst_shape and not shapes_agree(dst_shape, shape):
        raise ArgumentError(f"dst_shape must be {shape}, got {dst_shape}")
    return src.with_shape(shape)


@operator(
    "TransData",
    inputs=[Input("src", STORED)],
    outputs=[Output("dst", like="src")],
    attrs=[
        Attr("src_format", Kind.STRING, check=_KNOWN_FORMAT),
        Attr("dst_format", Kind.STRING, check=_KNOWN_FORMAT),
        Attr("src_subformat", Kind.INT, 0, at_least(0)),
        Attr("dst_subformat", Kind.INT, 0, at_least(0)),
        Attr("groups", Kind.INT, 1, at_least(0)),
        Attr("dst_shape", Kind.INTS, None, from_context=True),
    ],
    infer=_infer,
    widen=False,
    grade=Grade.CONFIRMED,
)
def trans_data(
    src: Array, *, src_format: str, dst_format: str, dst_shape: Any, **counts: int
) -> Array:
    """`src` in another format: between plain ones, or to or from a blocked format of the device.

    The blocked formats are NC1HWC0, NDC1HWC0, FRACTAL_NZ and FRACTAL_Z, which may have `groups`.
    They are padded with zeros, so the way back needs `dst_shape`; a graph takes it from the
    node's output. On the way there, `dst_shape` may choose a C0 other than 16 (32 for bytes).

    >>> blocked = ops.TransData(np.ones((20, 3)), src_format="ND", dst_format="FRACTAL_NZ")
    >>> blocked.shape
    (1, 2, 16, 16)
    >>> ops.TransData(blocked, src_format="FRACTAL_NZ", dst_format="ND", dst_shape=[20, 3]).shape
    (20, 3)
    """
    groups = _groups(**counts)
    if _unchanged(src_format, dst_format):
        return src
    if dst_format in DEVICE_FORMATS:
        c0 = _c0(src.dtype, dst_shape)
        return layouts.to_device(src, src_format, dst_format, groups=groups, c0=c0)
    if src_format in PLAIN_FORMATS:
        return src.transpose(layouts.permutation(src_format, dst_format))
    return layouts.from_device(src, src_format, dst_format, dst_shape, groups=groups)
