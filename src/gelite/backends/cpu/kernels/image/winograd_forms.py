"""Winograd's F(2, 3) and F(4, 3) along one axis: 2 or 4 results of 3 taps, from 4 or 6 products.

Each evaluates polynomials at some points and at infinity. Those of F(4, 3) are 0, ±5/8 and ±3/2,
which err a third as much as the usual 0, ±1 and ±2, and keep every coefficient exact.
"""

from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu.kernels.matmul.pieces import compiled_in
from gelite.backends.cpu.simd import Pointer, Span, Vector, fma, inline, span, zeros
from gelite.core.dtypes import Array

_A, _B = 5 / 8, 3 / 2
_POINTS = {2: (0, 1, -1), 4: (0, _A, -_A, _B, -_B)}


class Form(NamedTuple):
    """`forward(target, apart, cells, step, at, inside)` transforms `side() + 2` vectors of cells;
    those without their bit in `inside` are padding. `backward(target, apart, products, step)` makes
    `side()` results, and returns their sum."""

    side: Any
    forward: Any
    backward: Any


@inline
def _cell(cells: Pointer, step: int, at: Span, inside: int, index: int) -> Vector:
    return cells[at + index * step] if inside >> index & 1 else zeros(cells)


@inline
def _forward_two(y: Pointer, apart: int, x: Pointer, step: int, at: Span, inside: int) -> None:
    d0, d1 = _cell(x, step, at, inside, 0), _cell(x, step, at, inside, 1)
    d2, d3 = _cell(x, step, at, inside, 2), _cell(x, step, at, inside, 3)
    y[span(0)], y[span(apart)] = d2 - d0, d2 + d1
    y[span(2 * apart)], y[span(3 * apart)] = d2 - d1, d3 - d1


@inline
def _backward_two(y: Pointer, apart: int, m: Pointer, step: int) -> Vector:
    m1, m2 = m[span(step)], m[span(2 * step)]
    y0, y1 = m[span(0)] + m1 + m2, m1 - m2 + m[span(3 * step)]
    y[span(0)], y[span(apart)] = y0, y1
    return y0 + y1


@inline
def _forward_four(y: Pointer, apart: int, x: Pointer, step: int, at: Span, inside: int) -> None:
    d0, d1 = _cell(x, step, at, inside, 0), _cell(x, step, at, inside, 1)
    d2, d3 = _cell(x, step, at, inside, 2), _cell(x, step, at, inside, 3)
    d4, d5 = _cell(x, step, at, inside, 4), _cell(x, step, at, inside, 5)
    even, odd = fma(d2, -_B * _B, d4), fma(d1, -_B * _B, d3)
    y[span(apart)], y[span(2 * apart)] = fma(odd, _A, even), fma(odd, -_A, even)
    y[span(0)] = fma(fma(d0, -_B * _B, d2), -_A * _A, even)
    y[span(5 * apart)] = fma(odd, -_A * _A, fma(d3, -_B * _B, d5))
    even, odd = fma(d2, -_A * _A, d4), fma(d1, -_A * _A, d3)
    y[span(3 * apart)], y[span(4 * apart)] = fma(odd, _B, even), fma(odd, -_B, even)


@inline
def _backward_four(y: Pointer, apart: int, m: Pointer, step: int) -> Vector:
    m1, m2, m3, m4 = m[span(step)], m[span(2 * step)], m[span(3 * step)], m[span(4 * step)]
    even_a, odd_a, even_b, odd_b = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    y0, y1 = m[span(0)] + even_a + even_b, fma(odd_a, _A, odd_b * _B)
    y2 = fma(even_a, _A * _A, even_b * (_B * _B))
    y3 = fma(odd_a, _A * _A * _A, fma(odd_b, _B * _B * _B, m[span(5 * step)]))
    y[span(0)], y[span(apart)], y[span(2 * apart)], y[span(3 * apart)] = y0, y1, y2, y3
    return (y0 + y1) + (y2 + y3)


FORMS = {
    2: Form(compiled_in(2), _forward_two, _backward_two),
    4: Form(compiled_in(4), _forward_four, _backward_four),
}


def filter_transform(side: int) -> Array:
    """From 3 taps to a weight for each point."""
    points = np.array(_POINTS[side], float)
    distances = np.prod(points[:, None] - points + np.eye(len(points)), axis=1, keepdims=True)
    return np.vstack([np.vander(points, 3, increasing=True) / distances, [0, 0, 1]])
