"""Fourier transforms of complex64 rows, by Stockham's algorithm with a row in each lane.

Before a stage, point `j * rest + s` holds frequency `j` of the transform of `x[s::rest]`. A stage
of radix r joins r of those transforms. Rows with a large prime factor are left to NumPy.
"""

import math
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.staging import in_order, transposed
from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Operand, Scratch, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans, temporary
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    deinterleave,
    fma,
    inline,
    interleave,
    span,
    transpose_square,
    zeros,
)
from gelite.core.dtypes import complex64, float32, int64
from gelite.core.rules import ceil_div

_LARGEST_RADIX = 13
_FEWEST_ROWS = 3
_LONGEST_WHOLE = 2048  # longer rows in every lane would outgrow the second-level cache
_LONGEST = 1 << 16
_POINT = 2 * LANES  # a vector of real parts, then one of imaginary parts


class _Stages(NamedTuple):
    """`roots` has the cosine and sine of `-2 pi i / length` for each i."""

    radices: Pointer
    depth: int
    roots: Pointer
    length: int


@inline
def _turned(points: Pointer, point: int, roots: Pointer, root: int) -> tuple[Vector, Vector]:
    real, imag = points[span(point * _POINT)], points[span(point * _POINT + LANES)]
    if root == 0:
        return real, imag
    cos, sin = roots[2 * root], roots[2 * root + 1]
    return fma(real, cos, imag * -sin), fma(real, sin, imag * cos)


@inline
def _put(points: Pointer, point: int, real: Vector, imag: Vector) -> None:
    points[span(point * _POINT)], points[span(point * _POINT + LANES)] = real, imag


@inline
def _join_fours(old: Pointer, new: Pointer, done: int, rest: int, roots: Pointer) -> None:
    for j in range(done):
        for k in range(rest):
            source, target, root = 4 * j * rest + k, j * rest + k, j * rest
            ar, ai = _turned(old, source, roots, 0)
            br, bi = _turned(old, source + rest, roots, root)
            cr, ci = _turned(old, source + 2 * rest, roots, 2 * root)
            dr, di = _turned(old, source + 3 * rest, roots, 3 * root)
            _put(new, target, (ar + cr) + (br + dr), (ai + ci) + (bi + di))
            _put(new, target + done * rest, (ar - cr) + (bi - di), (ai - ci) - (br - dr))
            _put(new, target + 2 * done * rest, (ar + cr) - (br + dr), (ai + ci) - (bi + di))
            _put(new, target + 3 * done * rest, (ar - cr) - (bi - di), (ai - ci) + (br - dr))


@inline
def _join_twos(old: Pointer, new: Pointer, done: int, rest: int, roots: Pointer) -> None:
    for j in range(done):
        for k in range(rest):
            ar, ai = _turned(old, 2 * j * rest + k, roots, 0)
            br, bi = _turned(old, (2 * j + 1) * rest + k, roots, j * rest)
            _put(new, j * rest + k, ar + br, ai + bi)
            _put(new, (j + done) * rest + k, ar - br, ai - bi)


@inline
def _join_odd(old: Pointer, new: Pointer, radix: int, done: int, rest: int, roots: Pointer) -> None:
    """Opposite parts meet conjugate roots, so their sum and difference serve two frequencies."""
    apart = done * rest
    for j in range(done):
        for k in range(rest):
            source, target = radix * j * rest + k, j * rest + k
            first = total = _turned(old, source, roots, 0)
            for part in range(1, radix // 2 + 1):
                near, far = source + part * rest, source + (radix - part) * rest
                ar, ai = _turned(old, near, roots, part * j * rest)
                br, bi = _turned(old, far, roots, (radix - part) * j * rest)
                _put(old, near, ar + br, ai + bi), _put(old, far, ar - br, ai - bi)
                total = total[0] + (ar + br), total[1] + (ai + bi)
            _put(new, target, total[0], total[1])
            for frequency in range(1, radix // 2 + 1):
                (ar, ai), br, bi, turn = first, zeros(old), zeros(old), 0
                for part in range(1, radix // 2 + 1):
                    turn += frequency - (radix if turn + frequency >= radix else 0)
                    cos, sin = roots[2 * turn * apart], roots[2 * turn * apart + 1]
                    sums = _turned(old, source + part * rest, roots, 0)
                    gaps = _turned(old, source + (radix - part) * rest, roots, 0)
                    ar, ai = fma(sums[0], cos, ar), fma(sums[1], cos, ai)
                    br, bi = fma(gaps[0], sin, br), fma(gaps[1], sin, bi)
                _put(new, target + frequency * apart, ar - bi, ai + br)
                _put(new, target + (radix - frequency) * apart, ar + bi, ai - br)


@kernel
def _transform(
    start: int,
    stop: int,
    x: Pointer,
    y: Pointer,
    rows: int,
    stages: _Stages,
    old: Pointer,
    new: Pointer,
) -> None:
    """An item is a row for each lane."""
    width = 2 * stages.length
    for row in range(start * LANES, stop * LANES, LANES):
        for i in range(0, width, LANES):
            transpose_square(
                old + i * LANES, LANES, x + (row * width + i), width, rows - row, width - i
            )
        done = 1
        for stage in range(stages.depth):
            radix = stages.radices[stage]
            rest = stages.length // (radix * done)
            if radix == 4:
                _join_fours(old, new, done, rest, stages.roots)
            elif radix == 2:
                _join_twos(old, new, done, rest, stages.roots)
            else:
                _join_odd(old, new, radix, done, rest, stages.roots)
            old, new, done = new, old, done * radix
        for i in range(0, width, LANES):
            transpose_square(
                y + (row * width + i), width, old + i * LANES, LANES, width - i, rows - row
            )


def _stages(length: int) -> _Stages:
    radices: list[int] = []
    rest = length
    for radix in (4, *range(2, _LARGEST_RADIX + 1)):
        while rest % radix == 0:
            radices, rest = [*radices, radix], rest // radix
    if rest > 1 or length > _LONGEST:
        raise NoKernel
    roots = np.exp(-2j * np.pi * np.arange(length) / length).astype(complex64)
    return _Stages(np.array(radices, int64), len(radices), roots.view(float32), length)


@kernel
def _twiddle(start: int, stop: int, z: Pointer, roots: Pointer, length: int) -> None:
    """An item is a complex number, which is multiplied by the root at its place in the row."""
    while start < stop:
        place = start % length
        count = min(length - place, stop - start)
        own, root = z + 2 * start, roots + 2 * place
        for i in range(0, 2 * count, 2 * LANES):
            low, high = span(i, 2 * count - i), span(i + LANES, 2 * count - i - LANES)
            real, imag = deinterleave(own[low], own[high])
            cos, sin = deinterleave(root[low], root[high])
            own[low], own[high] = interleave(
                fma(real, cos, imag * -sin), fma(real, sin, imag * cos)
            )
        start += count


def _in_four_steps(x: Operand, y: Operand, rows: int, short: int, long: int) -> Actions:
    """Bailey's way: each row is a matrix, whose columns and then rows are transformed."""
    columns = yield from transposed(x.view((rows, short, long)), (0, 2, 1))
    halfway = temporary(columns.shape, complex64)
    yield from _along_rows(columns, halfway)
    turns = np.outer(np.arange(long), np.arange(short)) / (short * long)
    roots = np.exp(-2j * np.pi * turns).astype(complex64).view(float32)
    yield _twiddle.over(x.size, cost=4)(halfway.view(dtype=float32), roots, short * long)
    draft, afterwards = in_order(y.view(columns.shape), (0, 2, 1))
    yield from _along_rows((yield from transposed(halfway, (0, 2, 1))), draft)
    yield from afterwards


@plans("FFT")
def _along_rows(x: Operand, y: Operand) -> Actions:
    length, rows = x.shape[-1], math.prod(x.shape[:-1])
    if x.dtype != complex64:
        raise NoKernel
    if length > _LONGEST_WHOLE:
        short = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
        if short >= LANES:
            yield from _in_four_steps(x, y, rows, short, length // short)
            return
    if is_small(rows, _FEWEST_ROWS):
        raise NoKernel
    stages, points = _stages(length), Scratch(float32, length * _POINT)
    yield _transform.over(ceil_div(rows, LANES), cost=length * _POINT * (stages.depth + 1))(
        x.view(dtype=float32), y.view(dtype=float32), rows, stages, points, points
    )


@plans("FFT2D")
def _over_matrices(x: Operand, y: Operand) -> Actions:
    swap, half_done = (*range(x.rank - 2), x.rank - 1, x.rank - 2), temporary(x.shape, x.dtype)
    yield from _along_rows(x, half_done)
    draft, afterwards = in_order(y, swap)
    yield from _along_rows((yield from transposed(half_done, swap)), draft)
    yield from afterwards
