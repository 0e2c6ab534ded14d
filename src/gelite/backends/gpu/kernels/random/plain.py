"""Uniform, normal and truncated normal values, from the same blocks as on the CPU."""

import math
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from gelite.backends.gpu.kernels.random.philox import (
    blocks,
    in_order,
    key_and_counter,
    own_blocks,
    random_kernel,
    words,
)
from gelite.backends.gpu.runtime.language import Number, Pointer, Values, span, store
from gelite.backends.gpu.runtime.planning import launches
from gelite.backends.gpu.runtime.tiling import launch_flat
from gelite.core.dtypes import INDICES, Array
from gelite.ops.random.philox import SMALLEST_UNIFORM, Origin
from gelite.ops.random.plain import BLOCKS_PER_TRUNCATED_VALUE, TRUNCATION
from gelite.ops.random.stream import BLOCKS_PER_VALUE, Stream, reserved

_SMALLEST_UNIFORM, _TURN = tl.constexpr(SMALLEST_UNIFORM), tl.constexpr(2 * math.pi)
# pi / 2 in three parts, the first two so short that their products with 0 to 4 are exact.
_QUARTER_HIGH, _QUARTER_MIDDLE = tl.constexpr(1.5703125), tl.constexpr(2029 / 2**22)
_QUARTER_LOW = tl.constexpr(math.pi / 2 - 1.5703125 - 2029 / 2**22)
_TRUNCATION = tl.constexpr(TRUNCATION)
_BLOCKS_PER_FOUR = tl.constexpr(4 * BLOCKS_PER_TRUNCATED_VALUE)


@triton.jit
def _uniforms(bits: Values, DIGITS: tl.constexpr) -> Values:
    """The low bits as the leading digits of a number in [1, 2), less 1."""
    fraction = (bits & ((1 << DIGITS) - 1)) << (23 - DIGITS)
    return (fraction | 0x3F800000).to(tl.float32, bitcast=True) - 1.0


@triton.jit
def _sine_and_cosine(angle: Values) -> tuple[Values, Values]:
    """Both within 2 ulp for an angle in [0, 2 pi], by one reduction and two Taylor series."""
    quarters = tl.floor(angle * (4 / _TURN) + 0.5)
    r = angle - quarters * _QUARTER_HIGH - quarters * _QUARTER_MIDDLE - quarters * _QUARTER_LOW
    s = r * r
    sine = r + r * s * (-1 / 6 + s * (1 / 120 + s * (-1 / 5040 + s * (1 / 362880))))
    cosine = 1 + s * (-1 / 2 + s * (1 / 24 + s * (-1 / 720 + s * (1 / 40320 - s * (1 / 3628800)))))
    quadrant = quarters.to(tl.int32)
    odd = (quadrant & 1) != 0
    sine, cosine = tl.where(odd, cosine, sine), tl.where(odd, -sine, cosine)
    sign = tl.where((quadrant & 2) != 0, -1.0, 1.0)
    return sine * sign, cosine * sign


@triton.jit
def _normals(first: Values, second: Values) -> tuple[Values, Values]:
    radius = tl.sqrt_rn(-2.0 * tl.log(tl.maximum(_uniforms(first, 23), _SMALLEST_UNIFORM)))
    angle = (_uniforms(second, 23).to(tl.float64) * tl.full((), _TURN, tl.float64)).to(tl.float32)
    sine, cosine = _sine_and_cosine(angle)
    return radius * sine, radius * cosine


@random_kernel
def _uniform_kernel(
    size: Number, BLOCK: tl.constexpr, key: tl.uint64, low: tl.uint64, high: tl.uint64, y: Pointer
) -> None:
    at, live = span(size, BLOCK)
    DIGITS: tl.constexpr = y.dtype.element_ty.fp_mantissa_width
    store(y + at, _uniforms(words(key, low, high, BLOCK), DIGITS), live)


@random_kernel
def _normal_kernel(
    size: Number, BLOCK: tl.constexpr, key: tl.uint64, low: tl.uint64, high: tl.uint64, y: Pointer
) -> None:
    at, live = span(size, BLOCK)
    w0, w1, w2, w3 = own_blocks(key, low, high, BLOCK // 4)
    z0, z1 = _normals(w0, w1)
    z2, z3 = _normals(w2, w3)
    store(y + at, in_order(z0, z1, z2, z3), live)


@triton.jit
def _offer(z: Values, fours: Values, filled: Values) -> tuple[Values, Values]:
    """Put each candidate that is within the bound in the next free place of its four."""
    keep = tl.abs(z) < _TRUNCATION
    place = keep[:, None] & (filled[:, None] == tl.arange(0, 4)[None, :])
    return tl.where(place, z[:, None], fours), filled + keep.to(tl.int32)


@random_kernel
def _truncated_kernel(
    size: Number, BLOCK: tl.constexpr, key: tl.uint64, low: tl.uint64, high: tl.uint64, y: Pointer
) -> None:
    four, _exists = span(size, BLOCK // 4)
    offsets = four * _BLOCKS_PER_FOUR
    fours, filled = tl.zeros((BLOCK // 4, 4), tl.float32), tl.zeros((BLOCK // 4,), tl.int32)
    while tl.min(filled) < 4:  # nearly always two rounds
        w0, w1, w2, w3 = blocks(key, low, high, offsets)
        z0, z1 = _normals(w0, w1)
        z2, z3 = _normals(w2, w3)
        fours, filled = _offer(z0, fours, filled)
        fours, filled = _offer(z1, fours, filled)
        fours, filled = _offer(z2, fours, filled)
        fours, filled = _offer(z3, fours, filled)
        offsets += 1
    at, live = span(size, BLOCK)
    store(y + at, tl.reshape(fours, (BLOCK,)), live)


@random_kernel
def _uniform_int_kernel(
    size: Number,
    BLOCK: tl.constexpr,
    key: tl.uint64,
    low: tl.uint64,
    high: tl.uint64,
    y: Pointer,
    first: tl.uint64,
    count: tl.uint64,
) -> None:
    at, live = span(size, BLOCK)
    if y.dtype.element_ty == tl.int32:
        bits = words(key, low, high, BLOCK)
    else:
        w0, w1, w2, w3 = own_blocks(key, low, high, BLOCK // 2)
        bits = (tl.interleave(w1, w3).to(tl.uint64) << 32) | tl.interleave(w0, w2).to(tl.uint64)
    values = tl.cast(first, bits.dtype) + bits % tl.cast(count, bits.dtype)
    tl.store(y + at, values.to(y.dtype.element_ty, bitcast=True), live)


def _draw(kernel: Any, state: Stream, y: Tensor, *arguments: int) -> None:
    with reserved(state, BLOCKS_PER_VALUE * y.numel()) as origin:
        launch_flat(kernel, y.numel(), *key_and_counter(origin), y, *arguments)


def _stateful(kernel: Any) -> Callable[..., None]:
    return lambda shape, y, *, state, **attrs: _draw(kernel, state, y)


def _stateless(kernel: Any) -> Callable[..., None]:
    def launcher(shape: Array, key: Any, counter: Any, alg: Array, y: Tensor, **attrs: Any) -> None:
        origin = Origin.of(key.item(), *counter[:2].tolist())
        launch_flat(kernel, y.numel(), *key_and_counter(origin), y)

    return launcher


launches("RandomUniform")(_stateful(_uniform_kernel))
launches("RandomStandardNormal")(_stateful(_normal_kernel))
launches("TruncatedNormal")(_stateful(_truncated_kernel))
launches("StatelessRandomUniformV2", as_given=["key", "counter"])(_stateless(_uniform_kernel))
launches("StatelessRandomNormalV2", as_given=["key", "counter"])(_stateless(_normal_kernel))


@launches("RandomUniformInt", dtypes=INDICES, as_given=["min", "max"])
def _uniform_int(
    shape: Array, low: Any, high: Any, y: Tensor, *, state: Stream, **seeds: int
) -> None:
    first, end = low.item(), high.item()
    _draw(_uniform_int_kernel, state, y, first % 2**64, end - first)
