"""Rotary position embeddings: `x * cos + turn(x) * sin`, where `turn` takes a pair (a, b) of
elements to (-b, a). The forms differ in which elements are a pair."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, Array, float64, round_to
from gelite.core.errors import ArgumentError
from gelite.core.rules import (
    Ints,
    dims_agree,
    require_broadcasts_to,
    require_min_rank,
    require_shape,
)
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.matmul.fused import result_shape
from gelite.ops.matmul.products import transposed

_X = Input("x", DEVICE_FLOATS)
_Y = Output("y", like="x")


def _tables(like: str, names: str = "cos sin") -> list[Input]:
    return [Input(name, like=like) for name in names.split()]


def _rotated_spec(name: str, x: TensorSpec, **tables: TensorSpec) -> TensorSpec:
    require_min_rank(name, x, 1)
    width = x.shape[-1]
    if width > 0 and width % 2:
        raise ArgumentError(f"{name} must have an even last axis, got shape {x.shape}")
    for port, table in tables.items():
        require_min_rank(port, table, 1)
        if not dims_agree(table.shape[-1], width):
            raise ArgumentError(
                f"{port} must have the full width of {name}, {width}, got shape {table.shape}"
            )
        require_broadcasts_to(port, table, x.shape, name)
    return x.with_shape(x.shape)


def _turned(x: Array, *, interleaved: bool = False) -> Array:
    if interleaved:
        return np.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    first, second = np.split(x, 2, -1)
    return np.concatenate([-second, first], -1)


@operator(
    "RotaryMul",
    inputs=[_X, *_tables("x", "r1 r2")],
    outputs=[_Y],
    infer=lambda x, r1, r2: _rotated_spec("x", x, r1=r1, r2=r2),
    grade=Grade.CONFIRMED,
)
def _rotary_mul(x: Array, r1: Array, r2: Array) -> Any:
    """`x * r1 + concat(-x[D/2:], x[:D/2]) * r2` along the last axis, for cosines `r1` and sines
    `r2`. They have the full width D, and broadcast to `x` on the other axes.

    >>> ops.RotaryMul([1.0, 2.0], [0.0, 0.0], [1.0, 1.0])
    array([-2.,  1.], dtype=float32)
    """
    return x * r1 + _turned(x) * r2


def _embedding_infer(
    x: TensorSpec, cos: TensorSpec, sin: TensorSpec, rotate: TensorSpec | None, *, mode: int
) -> TensorSpec:
    y = _rotated_spec("x", x, cos=cos, sin=sin)
    if rotate:
        require_shape("rotate", rotate, x.shape[-1:] * 2, "the width of x")
    return y


def _by_matrix(x: Traced, cos: Traced, sin: Traced, rotate: Traced | None, *, mode: int) -> Any:
    matrix = rotate or _turned(np.eye(x.shape[-1]), interleaved=mode == 1)
    rows = op.Reshape(x, [int(np.prod(x.shape[:-1])), x.shape[-1]])
    return x * cos + op.Reshape(op.BatchMatMulV2(rows, matrix), list(x.shape)) * sin


@operator(
    "RotaryPositionEmbedding",
    inputs=[_X, *_tables("x"), Input("rotate", like="x", optional=True)],
    outputs=[_Y],
    attrs=[Attr("mode", Kind.INT, 0, one_of(0, 1))],
    infer=_embedding_infer,
    decompose=_by_matrix,
    grade=Grade.CONFIRMED,
)
def _rotary_position_embedding(
    x: Array, cos: Array, sin: Array, rotate: Array | None, *, mode: int
) -> Any:
    """RotaryMul in `mode` 0. In mode 1 neighbours are pairs: `x[2i]` gains `-x[2i+1] * sin`, and
    `x[2i+1]` gains `x[2i] * sin`. With `rotate`, it is `x * cos + (x @ rotate) * sin`."""
    return x * cos + (_turned(x, interleaved=mode == 1) if rotate is None else x @ rotate) * sin


@operator(
    "ApplyRotaryPosEmb",
    inputs=[Input("query", DEVICE_FLOATS), Input("key", like="query"), *_tables("query")],
    outputs=[Output("query", like="query"), Output("key", like="query")],
    attrs=[
        Attr("layout", Kind.INT, 1, one_of(1, 2, 3, 4)),
        Attr("rotary_mode", Kind.STRING, "half", one_of("half", "interleave")),
    ],
    infer=lambda query, key, cos, sin, **_: (
        _rotated_spec("query", query, cos=cos, sin=sin),
        _rotated_spec("key", key, cos=cos, sin=sin),
    ),
    grade=Grade.CONFIRMED,
    choices=["The results are new tensors, where the device overwrites `query` and `key`."],
)
def _apply_rotary_pos_emb(
    query: Array, key: Array, cos: Array, sin: Array, *, layout: int, rotary_mode: str
) -> tuple[Any, ...]:
    """RotaryPositionEmbedding of `query` and of `key`, whose numbers of heads may differ.

    `layout` 1 to 4 is BSND, SBND, BNSD or TND. The tables have one head, so they broadcast in all.
    """
    interleaved = rotary_mode == "interleave"
    return tuple(x * cos + _turned(x, interleaved=interleaved) * sin for x in (query, key))


@operator(
    "InterleaveRope",
    inputs=[_X, *_tables("x")],
    outputs=[_Y],
    infer=lambda x, cos, sin: _rotated_spec("x", x, cos=cos, sin=sin),
    grade=Grade.CONFIRMED,
)
def _interleave_rope(x: Array, cos: Array, sin: Array) -> Any:
    """RotaryMul of `concat(x[0::2], x[1::2])`. The result stays in that order."""
    return _rotary_mul(np.concatenate([x[..., ::2], x[..., 1::2]], -1), cos, sin)


def _fused_infer(x: TensorSpec, cos: TensorSpec, sin: TensorSpec, *, perm: Ints) -> TensorSpec:
    return _rotated_spec("x", x.with_shape(result_shape(x.shape, perm, "perm")), cos=cos, sin=sin)


@operator(
    "Rotary",
    inputs=[_X, *_tables("x")],
    outputs=[_Y],
    attrs=[Attr("perm", Kind.INTS, ())],
    infer=_fused_infer,
    widen=False,
    generation=Generation.FUSED,
    grade=Grade.PEER,
)
def _fused_rotary(x: Array, cos: Array, sin: Array, *, perm: Ints) -> Any:
    """RotaryMul of `transpose(x, perm)`, in which each product is rounded before the sum."""
    wide = transposed(x, perm).astype(float64)
    products = (wide * cos.astype(float64), _turned(wide) * sin.astype(float64))
    return np.add(*(round_to(each, x.dtype).astype(float64) for each in products))
