"""The kernel of rotary embeddings."""

from typing import NamedTuple

from gelite.backends.cpu.kernels.strides import merged_axes, offset_at, strides_of, table_of
from gelite.backends.cpu.runtime.launch import Launch, Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import (
    LANES,
    Pointer,
    Vector,
    as_stored,
    deinterleave,
    fma,
    inline,
    interleave,
    span,
)
from gelite.core.rules import Ints
from gelite.ops.matmul.products import permuted


class Form(NamedTuple):
    """Whether the two of a pair are neighbours, and not half a row apart: in `x`, and in the
    tables and the result. If `stepwise`, each product is rounded."""

    adjacent_in: int = 0
    adjacent_out: int = 0
    stepwise: int = 0


class Walk(NamedTuple):
    """Planes of `height` rows, which `planes` finds in `x`, `cos` and `sin`, and the three strides
    from row to row."""

    planes: Pointer
    height: int
    x: int
    cos: int
    sin: int


@inline
def _pairs(row: Pointer, i: int, half: int, adjacent: int) -> tuple[Vector, Vector]:
    """The first and the second elements of the pairs from number i on."""
    if adjacent:
        left = 2 * (half - i)
        return deinterleave(row[span(2 * i, left)], row[span(2 * i + LANES, left - LANES)])  # type: ignore[no-any-return]
    return row[span(i, half - i)], row[span(half + i, half - i)]


@inline
def _rotate_row(y: Pointer, x: Pointer, cos: Pointer, sin: Pointer, half: int, form: Form) -> None:
    for i in range(0, half, LANES):
        a, b = _pairs(x, i, half, form.adjacent_in)
        cos_a, cos_b = _pairs(cos, i, half, form.adjacent_out)
        sin_a, sin_b = _pairs(sin, i, half, form.adjacent_out)
        if form.stepwise:
            first = as_stored(a * cos_a, y) - as_stored(b * sin_a, y)
            second = as_stored(b * cos_b, y) + as_stored(a * sin_b, y)
        else:
            first, second = fma(a, cos_a, -b * sin_a), fma(b, cos_b, a * sin_b)
        if form.adjacent_out:
            left = 2 * (half - i)
            y[span(2 * i, left)], y[span(2 * i + LANES, left - LANES)] = interleave(first, second)
        else:
            y[span(i, half - i)], y[span(half + i, half - i)] = first, second


@kernel
def _rotate(
    start: int,
    stop: int,
    x: Pointer,
    cos: Pointer,
    sin: Pointer,
    y: Pointer,
    walk: Walk,
    half: int,
    form: Form,
) -> None:
    for plane in range(start // walk.height, (stop - 1) // walk.height + 1):
        xs, cosines = x + offset_at(walk.planes, plane, 0), cos + offset_at(walk.planes, plane, 1)
        sines, top = sin + offset_at(walk.planes, plane, 2), plane * walk.height
        for row in range(max(start - top, 0), min(stop - top, walk.height)):
            target, own = y + (top + row) * 2 * half, xs + row * walk.x
            _rotate_row(target, own, cosines + row * walk.cos, sines + row * walk.sin, half, form)


def _rotation(
    x: Operand, cos: Operand, sin: Operand, y: Operand, form: Form, perm: Ints = ()
) -> Launch:
    strides = [
        permuted(strides_of(x.shape), perm),
        *(strides_of(t.shape, y.rank) for t in (cos, sin)),
    ]
    *planes, rows = merged_axes(y.shape[:-1], [each[:-1] for each in strides], at_least=1)
    width, walk = y.shape[-1], Walk(table_of(planes), rows.size, *rows.strides)
    return _rotate.over(y.size // width, cost=width + 16)(x, cos, sin, y, walk, width // 2, form)


@plans("RotaryMul")
def _rotary_mul(x: Operand, cos: Operand, sin: Operand, y: Operand) -> Actions:
    yield _rotation(x, cos, sin, y, Form())


@plans("RotaryPositionEmbedding")
def _rotary_position_embedding(
    x: Operand, cos: Operand, sin: Operand, rotate: Operand | None, y: Operand, *, mode: int
) -> Actions:
    if rotate:
        raise NoKernel  # its composition has the matrix product
    yield _rotation(x, cos, sin, y, Form(mode, mode))


@plans("ApplyRotaryPosEmb")
def _apply_rotary_pos_emb(
    query: Operand,
    key: Operand,
    cos: Operand,
    sin: Operand,
    *ys: Operand,
    layout: int,
    rotary_mode: str,
) -> Actions:
    adjacent = int(rotary_mode == "interleave")
    for x, y in zip((query, key), ys, strict=True):
        yield _rotation(x, cos, sin, y, Form(adjacent, adjacent))


@plans("InterleaveRope")
def _interleave_rope(x: Operand, cos: Operand, sin: Operand, y: Operand) -> Actions:
    yield _rotation(x, cos, sin, y, Form(adjacent_in=1))


@plans("fused.Rotary")
def _fused_rotary(x: Operand, cos: Operand, sin: Operand, y: Operand, *, perm: Ints) -> Actions:
    yield _rotation(x, cos, sin, y, Form(stepwise=1), perm)
