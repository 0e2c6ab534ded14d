"""RandomGamma.

Nine outputs in ten pass the cheap test at their first attempt. That attempt runs without branches,
and the other outputs are then made afresh, a vector of them going through the whole loop in step.
"""

from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.random.parameters import (
    COLUMN,
    LIST,
    PLACE,
    TILE,
    Layout,
    Outputs,
    list_tile,
    relist,
    uniforms_of,
)
from gelite.backends.cpu.kernels.random.philox import Start, box_muller, start_of
from gelite.backends.cpu.kernels.random.stream_plans import draws
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions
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
    span,
    spans,
    sqrt,
    zeros,
)
from gelite.core.dtypes import float64
from gelite.ops.random.gamma import SQUEEZE


@inline
def _constants(alpha: Vector) -> tuple[Vector, Vector]:
    d = alpha + select(alpha < 1.0, cast(2 / 3, alpha), -1 / 3)
    return d, 1 / 3 / sqrt(d)


@inline
def _squeezed(x: Vector, u: Vector) -> Vector:
    return u < 1.0 - SQUEEZE * (x * x) * (x * x)


@inline
def _first_attempts(
    origin: Start, outputs: Outputs, count: int, again: Outputs, gammas: Pointer, extras: Pointer
) -> int:
    """Returns how many outputs it has listed in `again`. Three passes need fewer registers."""
    for at in spans(count):
        whole = span(offset_of(at))
        gammas[whole], extras[whole] = uniforms_of(origin, outputs, at, 0)
    for i in range(0, count, LANES):
        if mask_to_bits(outputs.parameters[span(i)] != 1.0):
            gammas[span(i)] = box_muller(gammas[span(i)], extras[span(i)])[1]
    failures = 0
    for at in spans(count):
        whole = span(offset_of(at))
        if mask_to_bits(outputs.parameters[whole] != 1.0):
            extra, u = uniforms_of(origin, outputs, at, 1)
            alpha, x = outputs.parameters[whole], gammas[whole]
            d, c = _constants(alpha)
            v = c * x + 1.0
            gammas[whole] = d * (v * v * v)
            extras[whole] = select(alpha == 1.0, extras[whole], extra)
            failed = active(at) & (alpha != 1.0) & ((v <= 0.0) | ~_squeezed(x, u))
            failures = relist(outputs, at, failed, again, failures)
    return failures


@inline
def _all_attempts(origin: Start, outputs: Outputs, at: Span) -> tuple[Vector, Vector]:
    """The samples, and the next uniform after each. A block gives its second value, and leaves
    its first as a spare; a negative spare means none."""
    alpha = outputs.parameters[at]
    d, c = _constants(alpha)
    gamma = extra = spare = next_x = cast(-1.0, alpha)
    pending, owed, read, attempt = active(at), active(at) & (alpha < 1.0), zeros(np.uint32), 0
    while mask_to_bits(pending | owed):
        x = next_x
        if attempt % 2 == 0 and mask_to_bits(pending):
            radial, turns = uniforms_of(origin, outputs, at, read)
            next_x, x = box_muller(radial, turns)
            read += cast(pending, read)
        v = c * x + 1.0
        trying, collecting = pending & ~(v <= 0.0), owed & ~pending
        u, fresh = spare, (trying | collecting) & (spare < 0.0)
        spare = select(trying, -1.0, spare)
        if mask_to_bits(fresh):
            first, second = uniforms_of(origin, outputs, at, read)
            u, spare = select(fresh, second, u), select(fresh, first, spare)
            read += cast(fresh, read)
        v, accepted = v * v * v, _squeezed(x, u)
        if mask_to_bits(trying & ~accepted):
            accepted |= log(u) < 0.5 * (x * x) + d * (1.0 - v + log(v))
        gamma, extra = select(trying, d * v, gamma), select(collecting, u, extra)
        pending, owed, attempt = pending & ~(trying & accepted), owed & ~collecting, attempt + 1
    return gamma, extra


@inline
def _finish(alphas: Pointer, gammas: Pointer, extras: Pointer, y: Pointer, count: int) -> None:
    """An `alpha` of 1 needs only the extra uniform, and a smaller one a power of it too."""
    for at in spans(count):
        alpha, gamma, u = alphas[at], gammas[at], extras[at]
        if mask_to_bits(active(at) & (alpha == 1.0)):
            gamma = select(alpha == 1.0, 0.0 - log(1.0 - u), gamma)
        if mask_to_bits(active(at) & (alpha < 1.0)):
            if is_double(y):  # which would show the bits that exp and log lose
                for i in range(offset_of(at), offset_of(at) + length_of(at)):
                    extras[i] = extras[i] ** (1 / alphas[i]) if alphas[i] < 1 else 1.0
            power = extras[at] if is_double(y) else exp(log(u) / alpha)
            gamma = select(alpha < 1.0, gamma * power, gamma)
        y[at] = gamma


@kernel
def _fill_gamma(
    start: int,
    stop: int,
    alpha: Pointer,
    y: Pointer,
    key: Pointer,
    counter: Pointer,
    layout: Layout,
    gammas: Pointer,
    extras: Pointer,
    outputs: Outputs,
    again: Outputs,
) -> None:
    origin = start_of(key, counter)
    for tile in range(start, stop, TILE):
        count = min(TILE, stop - tile)
        list_tile(tile, count, alpha, layout, outputs)
        for at in spans(_first_attempts(origin, outputs, count, again, gammas, extras)):
            gamma, extra = _all_attempts(origin, again, at)
            for lane in range(length_of(at)):
                place = again.words[PLACE + offset_of(at) + lane]
                gammas[place], extras[place] = gamma[lane], extra[lane]
        _finish(outputs.parameters, gammas, extras, y + tile, count)


@draws("RandomGamma")
def _gamma(
    shape: Operand, alpha: Operand, key: Operand, counter: Operand, y: Operand, **_: Any
) -> Actions:
    layout, column = Layout(alpha.size, y.size // alpha.size), Scratch(float64, COLUMN)
    yield _fill_gamma.over(y.size, cost=8, multiple=TILE)(
        alpha, y, key, counter, layout, column, column, LIST, LIST
    )
