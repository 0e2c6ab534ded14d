"""RandomGamma."""

from typing import Any

from gelite.backends.cpu.kernels import Operand, kernel
from gelite.backends.cpu.planning import Steps
from gelite.backends.cpu.random.drawing import draws
from gelite.backends.cpu.random.parameters import TILE, TILE_SCRATCH, stage
from gelite.backends.cpu.random.philox import Start, blocks_at, box_muller, start_of, uniform_pair
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Span,
    Vector,
    active,
    cast,
    exp,
    inline,
    is_double,
    length_of,
    log,
    mask_to_bits,
    offset_of,
    select,
    spans,
    sqrt,
)
from gelite.ops.random.gamma import SQUEEZE


@inline
def _take_uniform(origin: Start, taking: Vector, offsets: Vector, spare: Vector) -> Any:
    """A uniform for the lanes that are `taking` one, and the new offsets and spares. A block
    gives its second value and leaves its first as a spare; a negative spare means none."""
    u, held = spare, spare >= 0.0
    spare, fresh = select(taking, -1.0, spare), taking & ~held
    if mask_to_bits(fresh):
        first, second = uniform_pair(blocks_at(origin, offsets))
        u, spare = select(held, u, second), select(fresh, first, spare)
    return u, offsets + cast(fresh, offsets), spare


@inline
def _marsaglia_tsang(origin: Start, alpha: Vector, pending: Vector, offsets: Vector) -> Any:
    """The samples for `alpha`, or `alpha + 1` below 1, and the offsets and spares after them."""
    d = alpha + select(alpha < 1.0, cast(2 / 3, alpha), -1 / 3)
    c = 1 / 3 / sqrt(d)
    y = spare = next_x = cast(-1.0, alpha)
    attempt = 0
    while mask_to_bits(pending):
        x = next_x
        if attempt % 2 == 0:
            radial, turns = uniform_pair(blocks_at(origin, offsets))
            next_x, x = box_muller(radial, turns)
            offsets += cast(pending, offsets)
        v = c * x + 1.0
        trying = pending & ~(v <= 0.0)
        u, offsets, spare = _take_uniform(origin, trying, offsets, spare)
        v, square = v * v * v, x * x
        accepted = u < 1.0 - SQUEEZE * square * square
        if mask_to_bits(trying & ~accepted):
            accepted |= log(u) < 0.5 * square + d * (1.0 - v + log(v))
        y = select(trying, d * v, y)
        pending &= ~(trying & accepted)
        attempt += 1
    return y, offsets, spare


@inline
def _power(base: Vector, exponent: Vector, y: Pointer, spent: Pointer, at: Span) -> Vector:
    """`exp(log(base) * exponent)` loses bits that only a float64 `y` would show."""
    if not is_double(y):
        return exp(log(base) * exponent)
    for lane in range(length_of(at)):
        spent[offset_of(at) + lane] = base[lane] ** exponent[lane]
    return spent[at]


@kernel
def _fill_gamma(
    start: int,
    stop: int,
    parameter: Pointer,
    y: Pointer,
    key: Pointer,
    counter: Pointer,
    size: int,
    samples: int,
    alphas: Pointer,
    first_blocks: Pointer,
) -> None:
    origin = start_of(key, counter)
    for tile in range(start, stop, TILE):
        count = min(TILE, stop - tile)
        stage(tile, count, parameter, size, samples, alphas, first_blocks)
        for at in spans(count):
            alpha = alphas[at]
            exponential, small = alpha == 1.0, active(at) & (alpha < 1.0)
            pending = active(at) & ~exponential
            gamma, offsets, spare = _marsaglia_tsang(origin, alpha, pending, first_blocks[at])
            u = _take_uniform(origin, exponential | small, offsets, spare)[0]
            if mask_to_bits(exponential):
                gamma = select(exponential, 0.0 - log(1.0 - u), gamma)
            if mask_to_bits(small):
                gamma = select(small, gamma * _power(u, 1.0 / alpha, y, alphas, at), gamma)
            y[at + tile] = gamma


@draws("RandomGamma")
def _gamma(
    shape: Operand, alpha: Operand, key: Operand, counter: Operand, y: Operand, **_: int
) -> Steps:
    yield _fill_gamma.over(y.size, cost=16, multiple=LANES)(
        alpha, y, key, counter, alpha.size, y.size // alpha.size, *TILE_SCRATCH
    )
