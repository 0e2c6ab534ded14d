"""Maxima over windows together with where they lie, as in PyTorch, and their gradient."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, dtype_attr, one_of
from gelite.core.declaration.domains import whole
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, FLOATS, INDICES, Array, as_dtype, int32, int64
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, require_rank, require_shape
from gelite.core.tensor_spec import Shape, TensorSpec, element_count
from gelite.ops.image.pools.pooling import TENSORFLOW_WINDOW, pool_sweep, pool_sweeps
from gelite.ops.image.windows import (
    FOUR_PADS,
    FOUR_STEPS,
    Sweep,
    entries,
    places_of,
    require_cells,
    spatial,
)
from gelite.ops.indexing.indices import require_indexable, require_indices

_CEIL_MODE = Attr("ceil_mode", Kind.BOOL, False)
_IMAGE_ATTRS = [
    *(Attr(name, Kind.INTS, check=FOUR_STEPS) for name in ("ksize", "strides")),
    Attr("pads", Kind.INTS, check=FOUR_PADS),
    dtype_attr("dtype", int32),
    Attr("dilation", Kind.INTS, (1, 1, 1, 1), FOUR_STEPS),
    _CEIL_MODE,
]
_POSITIONS = (
    "`argmax` holds `h * W + w` as int32, as in PyTorch, and never the device's uint16 bit mask."
)


def _sweeps(
    shape: Shape, ksize: Ints, strides: Ints, dilation: Ints, pads: Ints, ceil_mode: bool
) -> list[Sweep]:
    """Along the last axes, one for each entry of the lists."""
    sizes = shape[-len(ksize) :]
    require_cells("x", shape, sizes)
    if math.prod(sizes) > 2**31:
        raise ArgumentError(f"x must have at most 2**31 cells an image, got shape {shape}")
    axes = zip(sizes, ksize, strides, dilation, pads, strict=True)
    return [
        pool_sweep(size, taps, stride, step, (pad, pad), ceil_mode)
        for size, taps, stride, step, pad in axes
    ]


def argmax_sweeps(
    shape: Shape,
    *,
    ksize: Ints,
    strides: Ints,
    pads: Ints,
    dtype: int,
    dilation: Ints,
    ceil_mode: bool,
) -> list[Sweep]:
    """The sweeps along H and W of MaxPoolWithArgmaxV1 and its gradient."""
    if max(pads[0], pads[3]) > 1:
        raise ArgumentError(f"pads must have the form [1, h, w, 1], got {list(pads)}")
    return _sweeps(
        shape,
        spatial("ksize", ksize, "NHWC"),
        spatial("strides", strides, "NHWC"),
        spatial("dilation", dilation, "NHWC"),
        pads[1:3],
        ceil_mode,
    )


def volume_sweeps(
    shape: Shape,
    *,
    ksize: Ints,
    strides: Ints,
    pads: Ints,
    dilation: Ints,
    ceil_mode: bool,
    **_: Any,
) -> list[Sweep]:
    """The sweeps along D, H and W of MaxPool3DWithArgmaxV2."""
    ksize, strides, dilation, pads = (
        (x * 3)[:3] for x in (ksize, strides or ksize, dilation, pads)
    )
    return _sweeps(shape, ksize, strides, dilation, pads, ceil_mode)


def _pooled(x: TensorSpec, sweeps: list[Sweep]) -> TensorSpec:
    return x.with_shape((*x.shape[: -len(sweeps)], *places_of(sweeps)))


def winners(x: Array, axes: Sequence[tuple[int, Iterable[Any]]]) -> tuple[Array, Array]:
    """Each of the last axes has its count of places, and for each tap in turn some places and the
    cells that they see."""
    sizes = x.shape[-len(axes) :]
    at = np.broadcast_to(np.arange(math.prod(sizes)).reshape(sizes), x.shape)
    for count, taps in reversed(axes):
        best = np.full((*x.shape[:-1], count), -np.inf)
        best_at = np.full(best.shape, -1)
        for places, cells in taps:
            seen, held, held_at = x[..., cells], best[..., places], best_at[..., places]
            wins = (seen > held) | np.isnan(seen) | (held_at < 0)
            best[..., places] = np.where(wins, seen, held)
            best_at[..., places] = np.where(wins, at[..., cells], held_at)
        x, at = (np.moveaxis(each, -1, -len(axes)) for each in (best, best_at))
    return x, at


def _winners(x: Array, sweeps: list[Sweep]) -> tuple[Array, Array]:
    return winners(x, [(along.places, along.reaches()) for along in sweeps])


def _image_infer(x: TensorSpec, **attrs: Any) -> tuple[TensorSpec, TensorSpec]:
    require_rank("x", x, 4, 3)
    y = _pooled(x, argmax_sweeps(x.shape, **attrs))
    return y, y.with_dtype(int32)


@operator(
    "MaxPoolWithArgmaxV1",
    inputs=[Input("x", DEVICE_FLOATS)],
    outputs=[Output("y", like="x"), Output("argmax", (int32,))],
    attrs=_IMAGE_ATTRS,
    infer=_image_infer,
    choices=[_POSITIONS],
    layout="NCHW",
    grade=Grade.PEER,
)
def max_pool_with_argmax(x: Array, **attrs: Any) -> tuple[Array, Array]:
    """PyTorch's `max_pool2d` with indices: of equal cells the first wins, and of NaNs the last.

    `x` is NCHW or CHW, but `ksize`, `strides`, `pads` and `dilation` have the form [1, h, w, 1].
    """
    return _winners(x, argmax_sweeps(x.shape, **attrs))


def _gradient_infer(
    x: TensorSpec, grad: TensorSpec, argmax: TensorSpec, **attrs: Any
) -> TensorSpec:
    pooled, _ = _image_infer(x, **attrs)
    require_shape("grad", grad, pooled.shape, to_match="the pooled x")
    require_shape("argmax", argmax, pooled.shape, to_match="the pooled x")
    return x.with_shape(x.shape)


def _check_argmax(x: Array, grad: Array, argmax: Array, **attrs: Any) -> None:
    require_indices("argmax", argmax, x.shape[-2] * x.shape[-1], from_end=False)


@operator(
    "MaxPoolGradWithArgmaxV1",
    inputs=[
        Input("x", DEVICE_FLOATS),
        Input("grad", like="x"),
        Input("argmax", INDICES, domain=lambda s: whole(0, s.dim("x", -2) * s.dim("x", -1) - 1)),
    ],
    outputs=[Output("y", like="x")],
    attrs=_IMAGE_ATTRS,
    infer=_gradient_infer,
    check=_check_argmax,
    choices=[_POSITIONS],
    layout="NCHW",
    grade=Grade.PEER,
)
def max_pool_grad_with_argmax(x: Array, grad: Array, argmax: Array, **attrs: Any) -> Array:
    """The gradient of MaxPoolWithArgmaxV1's `x`: each `grad` is added to the cell that won."""
    planes = np.arange(0, x.size, x.shape[-2] * x.shape[-1]).reshape(*x.shape[:-2], 1, 1)
    return np.bincount((planes + argmax).ravel(), grad.ravel(), x.size).reshape(x.shape)


def _volume_infer(x: TensorSpec, **attrs: Any) -> tuple[TensorSpec, TensorSpec]:
    require_rank("x", x, 5, 4)
    y = _pooled(x, volume_sweeps(x.shape, **attrs))
    return y, y.with_dtype(as_dtype(attrs["dtype"]))


@operator(
    "MaxPool3DWithArgmaxV2",
    inputs=[Input("x", FLOATS)],
    outputs=[Output("y", like="x"), Output("argmax", INDICES)],
    attrs=[
        Attr("ksize", Kind.INTS, check=entries(1, 3, least=1)),
        Attr("strides", Kind.INTS, check=entries(0, 1, 3, least=1)),
        Attr("pads", Kind.INTS, check=entries(1, 3, least=0)),
        Attr("dilation", Kind.INTS, (1, 1, 1), entries(1, 3, least=1)),
        _CEIL_MODE,
        Attr("data_format", Kind.STRING, "NCDHW", one_of("NCDHW")),
        dtype_attr("dtype", int32, int64),
    ],
    infer=_volume_infer,
    grade=Grade.PEER,
)
def max_pool_3d_with_argmax(x: Array, **attrs: Any) -> tuple[Array, Array]:
    """PyTorch's `max_pool3d` with indices, which are `(d * H + h) * W + w`. N may be left out.

    A list has an entry for each of D, H and W, or one for all. Empty `strides` mean `ksize`.
    """
    return _winners(x, volume_sweeps(x.shape, **attrs))


def plane_sweeps(shape: Shape, *, ksize: Ints, strides: Ints, padding: str) -> list[Sweep]:
    fixed: dict[str, Any] = {"pads": (), "global_pooling": False, "ceil_mode": False}
    return pool_sweeps(
        shape, ksize=ksize, strides=strides, padding_mode=padding, data_format="NCHW", **fixed
    )


def _plane_infer(x: TensorSpec, **attrs: Any) -> tuple[TensorSpec, TensorSpec]:
    require_rank("x", x, 4)
    require_indexable("x", (element_count(x.shape[2:]),), int32)
    y = _pooled(x, plane_sweeps(x.shape, **attrs))
    return y, y.with_dtype(int32)


@operator(
    "PlaneArgmax",
    inputs=[Input("x", FLOATS)],
    outputs=[Output("y", like="x"), Output("argmax", (int32,))],
    attrs=TENSORFLOW_WINDOW[:3],
    infer=_plane_infer,
    generation=Generation.INTERNAL,
    grade=Grade.PEER,
)
def _plane_argmax(x: Array, **attrs: Any) -> tuple[Array, Array]:
    """MaxPoolWithArgmaxV1 with the windows of MaxPool, for NCHW images."""
    return _winners(x, plane_sweeps(x.shape, **attrs))
