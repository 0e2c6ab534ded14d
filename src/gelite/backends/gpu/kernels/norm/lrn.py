"""Local response normalisation, and its gradient. A group is the channels of one pixel."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from gelite.backends.gpu.runtime.language import (
    Number,
    Pointer,
    Sizes,
    Values,
    block_at,
    groups_of,
    inverse_root,
    load,
    program,
    share,
    store,
)
from gelite.backends.gpu.runtime.launching import temporary
from gelite.backends.gpu.runtime.planning import launches
from gelite.backends.gpu.runtime.tiling import Groups, streaming


@triton.jit
def _window_sums(
    centre: Pointer,
    live: Values,
    channel: Values,
    groups: Sizes,
    RADIUS: tl.constexpr,
    SQUARED: tl.constexpr,
) -> Values:
    """Neighbours come from the cache. A running sum would be cheaper, but it cancels."""
    middle = load(centre, live)
    sums = middle * middle if SQUARED else middle
    for distance in range(1, RADIUS + 1):
        offset = tl.cast(distance, tl.int64) * groups.inner
        below = load(centre - offset, live & (channel >= distance))
        above = load(centre + offset, live & (channel + distance < groups.length))
        sums += below * below + above * above if SQUARED else below + above
    return sums


@triton.jit
def _inverse_power(n: Values, BETA: tl.constexpr, NARROW: tl.constexpr) -> Values:
    """`n ** -BETA`, by roots for the usual exponents: quick ones, for a `NARROW` result."""
    if BETA == 0:
        result = tl.full(n.shape, 1.0, tl.float32)
    elif BETA == 0.5:
        result = tl.rsqrt(n) if NARROW else inverse_root(n)
    elif BETA == 0.75:
        root = tl.rsqrt(n) if NARROW else inverse_root(n)
        result = root * (tl.sqrt(root) if NARROW else tl.sqrt_rn(root))
    elif BETA == 1:
        result = tl.div_rn(1.0, n)
    elif BETA % 1 == 0:
        result = tl.exp2(-BETA * tl.log2(tl.abs(n))) * tl.where(n < 0, 1.0 - BETA % 2 * 2, 1.0)
    else:
        result = tl.exp2(-BETA * tl.log2(n))
    return result


@triton.jit
def _lrn_kernel(
    groups: Sizes,
    TILE: tl.constexpr,
    RADIUS: tl.constexpr,
    bias: Number,
    alpha: Number,
    BETA: tl.constexpr,
    STAGE: tl.constexpr,
    x: Pointer,
    grads: Pointer,
    other: Pointer,
    result: Pointer,
) -> None:
    """The gradient takes two stages, as it sums over windows what depends on sums over windows.

    `other` is the output of LRN for the stage "ratios", and those ratios for the stage "gradient".
    """
    NARROW: tl.constexpr = x.dtype.element_ty.primitive_bitwidth == 16
    pixel = groups_of(program(), TILE)
    first, end, step = share(groups, TILE)
    for start in range(first, end, step):
        at, live, channel = block_at(start, pixel, groups, TILE)
        centre = load(x + at, live)
        n = bias + alpha * _window_sums(x + at, live, channel, groups, RADIUS, True)
        if STAGE == "forward":
            values = centre * _inverse_power(n, BETA, NARROW)
        elif STAGE == "ratios":
            values = load(grads + at, live) * load(other + at, live) / n
        else:
            spread = _window_sums(other + at, live, channel, groups, RADIUS, False)
            values = load(grads + at, live) * _inverse_power(n, BETA, NARROW)
            values -= 2.0 * alpha * BETA * centre * spread
        store(result + at, values, live)


def _launch(stage: str, x: Tensor, *tensors: Tensor | None, **attrs: Any) -> None:
    axis = attrs["data_format"].index("C")
    formula = (
        min(attrs["depth_radius"], x.shape[axis]),
        attrs["bias"],
        attrs["alpha"],
        attrs["beta"],
    )
    tiling = streaming(Groups.along(x.shape, axis, axis + 1))
    tiling.launch(_lrn_kernel, *formula, stage, x, *tensors)


@launches("LRN")
def _lrn(x: Tensor, y: Tensor, **attrs: Any) -> None:
    _launch("forward", x, None, None, y, **attrs)


@launches("LRNGrad")
def _lrn_grad(grads: Tensor, x: Tensor, y: Tensor, z: Tensor, **attrs: Any) -> None:
    ratios = temporary(x, *x.shape)
    _launch("ratios", x, grads, y, ratios, **attrs)
    _launch("gradient", x, grads, ratios, z, **attrs)
