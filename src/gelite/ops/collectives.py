"""Collective communication in a group of one rank, where every collective is a copy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.domains import Bounds, Situation
from gelite.core.declaration.operator import Grade, first_input
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import REALS, Array, int64
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.tensor_spec import UNKNOWN, TensorSpec

_GROUP = Attr("group", Kind.STRING)
_RANK_SIZE = Attr("rank_size", Kind.INT, check=one_of(1))
_REDUCTION = Attr("reduction", Kind.STRING, check=one_of("sum", "prod", "max", "min"))
_STATED_SIZE = Attr("rank_size", Kind.INT, None, one_of(1), from_context=True)
_ONE_RANK = "The prototype does not give the size of the group, so `rank_size=1` must say it."


def _fusion(default: int) -> list[Attr]:
    return [Attr("fusion", Kind.INT, default), Attr("fusion_id", Kind.INT, -1)]


def _require_one_rank(group: str, rank_size: int | None) -> None:
    if rank_size is None:
        raise UnsupportedError(
            f"the size of the group {group!r} is not recorded, and one shard of a parallel model "
            "would give only a part of the result. If the group has one rank, say so: "
            "--single-rank, gelite.load(..., single_rank=True), or rank_size=1 in a call"
        )


def _copying(name: str, summary: str, attrs: Sequence[Attr]) -> None:
    sized = _RANK_SIZE in attrs

    def infer(x: TensorSpec, *, group: str, rank_size: int | None, **_: Any) -> TensorSpec:
        _require_one_rank(group, rank_size)
        return x.with_shape(x.shape)

    def copy(x: Array, **attrs: Any) -> Array:
        return x

    copy.__doc__ = f"{summary} With one rank, that is a copy of `x`, whatever the attributes say."
    operator(
        name,
        inputs=[Input("x", REALS)],
        outputs=[Output("y", like="x")],
        attrs=attrs if sized else [*attrs, _STATED_SIZE],
        infer=infer,
        widen=False,
        unchanged=first_input,
        collective=True,
        grade=Grade.CONFIRMED,
        choices=[] if sized else [_ONE_RANK],
    )(copy)


_copying("HcomAllReduce", "Reduces `x` over the ranks.", [_REDUCTION, _GROUP, *_fusion(1)])
_copying("HcomAllGather", "Joins every rank's `x` along axis 0.", [_RANK_SIZE, _GROUP, *_fusion(0)])
_copying(
    "HcomReduceScatter",
    "Reduces `x` over the ranks, and gives each its part of axis 0.",
    [_REDUCTION, *_fusion(0), _GROUP, _RANK_SIZE],
)
_copying("HcomAllToAll", "Sends each rank its part of `x`.", [_GROUP])


def _broadcast_infer(
    x: tuple[TensorSpec, ...], *, group: str, rank_size: int | None, **_: Any
) -> list[TensorSpec]:
    _require_one_rank(group, rank_size)
    return [each.with_shape(each.shape) for each in x]


@operator(
    "HcomBroadcast",
    inputs=[Input("x", REALS, dynamic=True)],
    outputs=[Output("y", like="x", dynamic=True)],
    attrs=[Attr("root_rank", Kind.INT, check=one_of(0)), _GROUP, *_fusion(0), _STATED_SIZE],
    infer=_broadcast_infer,
    widen=False,
    collective=True,
    grade=Grade.CONFIRMED,
    choices=[_ONE_RANK],
)
def _broadcast(x: tuple[Array, ...], **attrs: Any) -> tuple[Array, ...]:
    """Sends the tensors `x` of `root_rank` to every rank. With one rank, that is a copy."""
    return x


_LISTS = ("send_counts", "send_displacements", "recv_counts", "recv_displacements")
_START = Bounds((0, math.inf), (0, 0), whole=True)


def _all_to_all_v_infer(send_data: TensorSpec, *lists: TensorSpec, **_: Any) -> TensorSpec:
    for name, spec in zip(_LISTS, lists, strict=True):
        if spec.size not in (1, UNKNOWN):
            raise UnsupportedError(f"{name} must have one entry, for one rank, got {spec.size}")
        if spec.value is not None and spec.ints()[0] < 0:
            raise ArgumentError(f"{name} must not be negative, got {spec.ints()[0]}")
    if any(spec.value is None for spec in lists):
        return send_data.with_shape((UNKNOWN,))
    count, source, received, target = (spec.ints()[0] for spec in lists)
    if received != count:
        raise ArgumentError(f"recv_counts must equal send_counts, {count}, got {received}")
    if 0 <= send_data.size < source + count:
        raise ArgumentError(
            f"send_data must have {source + count} elements or more, got shape {send_data.shape}"
        )
    return send_data.with_shape((target + count,))


def _whole_tensor(s: Situation) -> Array:
    start = s.integer("send_displacements")
    rest = s.integer("recv_counts", int(np.prod(s.shapes["send_data"])) - start)
    return np.full(s.shape, s.integer("send_counts", rest))


@operator(
    "HcomAllToAllV",
    inputs=[
        Input("send_data", REALS),
        *(
            Input(
                name, (int64,), by_value=True, domain=_whole_tensor if "count" in name else _START
            )
            for name in _LISTS
        ),
    ],
    outputs=[Output("recv_data", like="send_data")],
    attrs=[_GROUP, _STATED_SIZE],
    infer=_all_to_all_v_infer,
    widen=False,
    collective=True,
    grade=Grade.CONFIRMED,
    choices=["The result is flat, ends with what was received, and has zeros before that."],
)
def _all_to_all_v(send_data: Array, *lists: Array, **_: Any) -> Array:
    """Sends each rank its own count of elements. With one rank, `send_counts[0]` elements go from
    `send_displacements[0]` to `recv_displacements[0]`."""
    count, source, _, target = (each.item() for each in lists)
    return np.concatenate([np.zeros(target, send_data.dtype), send_data.ravel()[source:][:count]])
