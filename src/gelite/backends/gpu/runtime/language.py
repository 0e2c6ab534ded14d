"""The vocabulary of the kernels. Arithmetic is in float32 or wider, and offsets have 64 bits.

Note: passes over a group
-------------------------
A kernel writes each pass as a loop over `range(0, extent(groups, TILE), TILE.block)`. Where a group
fits a block, the bound is a constant: the compiler drops the loops and merges their equal loads, so
memory is read once. A store between two passes would prevent that.
"""

from typing import TypeAlias

import triton
import triton.language as tl

from gelite.backends.gpu.runtime import launching

# Triton would take `int` to mean 32 bits, so parameters have these names instead.
Pointer: TypeAlias = tl.tensor  # None for an absent tensor
Number: TypeAlias = tl.tensor
Values: TypeAlias = tl.tensor
Sizes: TypeAlias = tl.tuple  # a `tiling.Groups`
Record: TypeAlias = tl.tuple  # any other NamedTuple

INFINITY = tl.constexpr(float("inf"))
_LOG2_E = tl.constexpr(1.4426950408889634)
# log(2) in two parts, the first so short that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = tl.constexpr(0.693145751953125), tl.constexpr(1.4286068203094173e-06)
_UNDERFLOW = tl.constexpr(-104.0)
_INTERPRETED = tl.constexpr(launching.INTERPRETED)
_USUAL = tl.constexpr("")  # eviction policy; Triton 3.6 takes no bare string as a default


@triton.jit
def load(
    pointer: Pointer, live: Values, fill: tl.constexpr = 0.0, EVICT: tl.constexpr = _USUAL
) -> Values:
    """Float32 values, with `fill` where `live` is false."""
    values = tl.load(pointer, live, eviction_policy=EVICT)
    if values.dtype == tl.bfloat16:
        values = (values.to(tl.uint16, bitcast=True).to(tl.uint32) << 16).to(
            tl.float32, bitcast=True
        )
    return tl.where(live, values.to(tl.float32), fill)


@triton.jit
def store(pointer: Pointer, values: Values, live: Values, EVICT: tl.constexpr = _USUAL) -> None:
    """Round to nearest even, by way of float32."""
    values = values.to(tl.float32)
    if _INTERPRETED and pointer.dtype.element_ty == tl.bfloat16:  # the interpreter's cast truncates
        bits = values.to(tl.uint32, bitcast=True)
        rounded = tl.where(values == values, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16, 0x7FC0)
        tl.store(pointer, rounded.to(tl.uint16).to(tl.bfloat16, bitcast=True), live)
    else:
        tl.store(pointer, values, live, eviction_policy=EVICT)


@triton.jit
def scalar(source: Pointer) -> Number:
    """In float32, a number that was passed either by value or in a tensor."""
    value = source  # assignment turns a Python number into a Triton one
    if value.dtype.is_ptr():
        value = tl.load(value)
    return value.to(tl.float32)


@triton.jit
def load_factor(pointer: Pointer, at: Values, live: Values, SINGLE: tl.constexpr) -> Values:
    """A factor that is absent, or one number, or a number for each element."""
    if pointer is None:
        factor = 1.0
    elif SINGLE:
        factor = scalar(pointer)
    else:
        factor = load(pointer + at, live)
    return factor


@triton.jit
def program(AXIS: tl.constexpr = 0) -> Number:
    return tl.program_id(AXIS).to(tl.int64)


@triton.jit
def span(size: Number, BLOCK: tl.constexpr) -> tuple[Values, Values]:
    """The offsets of this program's elements, and which of them exist."""
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    return at, at < size


@triton.jit
def groups_of(tile: Number, TILE: tl.constexpr) -> Values:
    """The numbers of a tile's groups. Every value that a group has one of takes this shape."""
    return tl.expand_dims(tile * TILE.groups + tl.arange(0, TILE.groups), TILE.axis)


@triton.jit
def block_at(
    start: Number, group: Values, groups: Sizes, TILE: tl.constexpr
) -> tuple[Values, Values, Values]:
    """The offsets of a block, which of them exist, and their positions along a group."""
    along = tl.expand_dims(tl.arange(0, TILE.block), 1 - TILE.axis).to(tl.int64) + start
    first = group // groups.inner * groups.length * groups.inner + group % groups.inner
    return first + along * groups.inner, (group < groups.total) & (along < groups.length), along


@triton.jit
def extent(groups: Sizes, TILE: tl.constexpr) -> Number:
    """Where a pass ends; see the note above."""
    return tl.cast(TILE.block if TILE.whole else groups.length, tl.int64)


@triton.jit
def backwards(start: Number, groups: Sizes, TILE: tl.constexpr) -> Number:
    """The start of a block in a second pass, which begins with what the cache still holds."""
    return start if TILE.whole else (groups.length - 1) // TILE.block * TILE.block - start


@triton.jit
def share(groups: Sizes, TILE: tl.constexpr) -> tuple[Number, Number, Number]:
    """The start, end and step of this part's walk, under `tiling.streaming`."""
    start, step = tl.program_id(1) * TILE.block, tl.num_programs(1) * TILE.block
    return start.to(tl.int64), tl.cast(groups.length, tl.int64), step.to(tl.int64)


@triton.jit
def sum_along(values: Values, TILE: tl.constexpr) -> Values:
    """Each group's sum in float64, so that adding up many blocks loses nothing more.

    A row is summed as a tree. Much of a column is summed in sequence, which needs the wider type.
    """
    if TILE.axis == 0:
        values = values.to(tl.float64)
    return tl.sum(values, TILE.axis, keep_dims=True).to(tl.float64)


@triton.jit
def average(total: Values, count: Number) -> Values:
    return tl.div_rn(total.to(tl.float32), tl.cast(count, tl.float32))


@triton.jit
def inverse_root(values: Values) -> Values:
    """`1 / sqrt(values)`. Triton's plain division and root are approximations."""
    return tl.div_rn(1.0, tl.sqrt_rn(values))


@triton.jit
def rough_log(x: Values) -> Values:
    """`log(x)` in two instructions, within 2**-22 absolutely or 2 ulp: for 16-bit results."""
    if _INTERPRETED:
        result = tl.log(x)
    else:
        log2 = tl.inline_asm_elementwise("lg2.approx.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)
        result = log2 * (1 / _LOG2_E)
    return result


@triton.jit
def exp_nonpositive(x: Values) -> Values:
    """`exp(x)` to about 3 ulp of the result itself, however small that is.

    `tl.exp` rounds `x * log2(e)` first, and so is some `|x|` ulp off. That suits only a sum in
    which the largest term has `x = 0`. Here it gets the remainder of a Cody-Waite reduction.
    """
    x = tl.where(x < _UNDERFLOW, _UNDERFLOW, x)  # keeps NaN
    n = tl.floor(x * _LOG2_E + 0.5)
    # The power of two is built 2**64 too large, so that a subnormal result rounds only once.
    power = ((n.to(tl.int32) + (127 + 64)) << 23).to(tl.float32, bitcast=True)
    return tl.exp(x - n * _LN2_HIGH - n * _LN2_LOW) * power * 2.0**-64
