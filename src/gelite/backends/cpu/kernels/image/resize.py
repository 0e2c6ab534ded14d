"""Kernels of resizing."""

from collections.abc import Sequence
from typing import Any

from gelite.backends.cpu.kernels.image.resampling import resample_pair
from gelite.backends.cpu.kernels.shapes.copying import copy_all
from gelite.backends.cpu.kernels.shapes.padding import pick
from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Operand
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans, temporary
from gelite.core.dtypes import DType, float32, is_integer
from gelite.ops.image.sampling.resize import interpolation, nearest_pixels, nearest_sums


@plans("ResizeBilinearV2")
def _bilinear(
    x: Operand,
    size: Operand,
    y: Operand,
    *,
    dtype: DType,
    scales: Sequence[float],
    data_format: str,
    **grid: Any,
) -> Actions:
    rows = data_format.index("H")
    if x.dtype.itemsize <= 2 and is_integer(x.dtype):  # which float32 holds exactly
        pixels, x = x, temporary(x.shape, float32)
        yield from copy_all(pixels, x)
    yield from resample_pair(
        x,
        y,
        rows,
        [
            interpolation(x.shape[i], y.shape[i], scale=scales[i - rows], **grid)
            for i in (rows, rows + 1)
        ],
    )


@plans("ResizeNearestNeighborV2")
def _nearest(
    x: Operand, size: Operand, y: Operand, *, scales: Sequence[float], data_format: str, **grid: Any
) -> Actions:
    if is_small(y.size):
        raise NoKernel
    axes = zip(map(data_format.index, "HW"), scales, strict=True)
    return pick(
        x, y, {i: nearest_pixels(x.shape[i], y.shape[i], scale=scale, **grid) for i, scale in axes}
    )


@plans("ResizeNearestNeighborV2Grad")
def _nearest_gradient(
    grads: Operand,
    size: Operand,
    y: Operand,
    *,
    scales: Sequence[float],
    data_format: str,
    **grid: Any,
) -> Actions:
    rows = data_format.index("H")
    return resample_pair(
        grads,
        y,
        rows,
        [
            nearest_sums(y.shape[i], grads.shape[i], scale=scales[i - rows], **grid)
            for i in (rows, rows + 1)
        ],
    )
