"""DynamicQuant, which reads a row twice: for its largest magnitude, then from the cache."""

import ml_dtypes
import numpy as np

from gelite.backends.cpu.kernels.quant.packed_scales import clamped
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    cast,
    larger,
    max_lanes,
    offset_of,
    prefetch,
    reinterpret,
    rint,
    spans,
)
from gelite.core.dtypes import float32, int32, is_integer


@kernel
def _dynamic_quant(
    start: int,
    stop: int,
    x: Pointer,
    smooth: Pointer,
    ends: Pointer,
    y: Pointer,
    scales: Pointer,
    width: int,
    is_smoothed: int,
    is_grouped: int,
    limit: float,
    t: Pointer,
) -> None:
    group = 0
    for row in range(start, stop):
        while is_grouped and ends[group] <= row:
            group += 1
        source, factors, target = x + row * width, smooth + group * width, y + row * width
        peak = cast(0, np.int32)  # as bits, by which NaN is the largest
        for at in spans(width):
            values = source[at] * factors[at] if is_smoothed else source[at]
            t[at], peak = values, larger(peak, reinterpret(abs(values), peak))
        scale = reinterpret(cast(max_lanes(peak), peak), t) / limit
        scales[row] = scale[0]
        for at in spans(width):
            prefetch(source, width + offset_of(at))
            target[at] = clamped(rint(t[at] / scale), -limit - 1, limit)


@plans("DynamicQuant")
def _plan(
    x: Operand,
    smooth_scales: Operand | None,
    group_index: Operand | None,
    y: Operand,
    scale: Operand,
    *,
    dst_type: int,
) -> Actions:
    if not is_integer(y.dtype):
        raise NoKernel
    width = x.shape[-1]
    yield _dynamic_quant.over(scale.size, cost=2 * width + LANES)(
        *(x, smooth_scales or x, group_index or x.view(dtype=int32), y, scale, width),
        *(int(smooth_scales is not None), int(group_index is not None)),
        *(float(ml_dtypes.iinfo(y.dtype).max), Scratch(float32, width)),
    )
