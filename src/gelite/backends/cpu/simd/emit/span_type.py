"""Spans: the stretches of a row that one vector covers. They solve the loop remainder once."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin

from gelite.backends.cpu.simd.emit.arithmetic import MASK
from gelite.backends.cpu.simd.emit.lanes import LANE_NUMBERS
from gelite.backends.cpu.simd.emit.values import (
    I32,
    I64,
    IR,
    SPAN,
    Emitter,
    SpanType,
    Typed,
    always,
    define,
    primitive,
    represent,
    span_type,
)
from gelite.backends.cpu.simd.target import LANES


class _SpansType(types.SimpleIteratorType):  # type: ignore[misc]
    """An iterator, held as the address of the span that comes next."""


represent(_SpansType, lambda kind: SPAN.as_pointer())


def _make(builder: Any, offset: IR, count: IR) -> IR:
    return builder.insert_value(builder.insert_value(SPAN(ir.Undefined), offset, 0), count, 1)


def parts(builder: Any, span: IR) -> tuple[IR, IR]:
    return builder.extract_value(span, 0), builder.extract_value(span, 1)


def mask_of(e: Emitter, count: IR) -> IR:
    return e.b.icmp_signed("<", LANE_NUMBERS, e.splat(e.b.trunc(clamped(e, count), I32)))


def clamped(e: Emitter, count: IR) -> IR:
    at_most = e.call("llvm.smin.i64", I64, count, I64(LANES))
    return e.call("llvm.smax.i64", I64, at_most, I64(0))


def is_whole(e: Emitter, count: IR) -> IR:
    return e.b.icmp_signed(">=", count, I64(LANES))


@primitive(always(_SpansType("Spans", span_type)))
def spans(e: Emitter, first: Typed, second: Typed | None = None) -> IR:
    """Iterate over `[0, stop)` or `[start, stop)` a vector at a time; the last may be short."""
    start, stop = (e.scalar(first), e.scalar(second)) if second else (I64(0), e.scalar(first))
    return cgutils.alloca_once_value(e.b, _make(e.b, start, e.b.sub(stop, start)))


@lower_builtin("iternext", _SpansType)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _next_span(context: Any, builder: Any, typed: Any, arguments: list[IR], result: Any) -> None:
    current = builder.load(arguments[0])
    offset, count = parts(builder, current)
    result.set_valid(builder.icmp_signed(">", count, I64(0)))
    result.yield_(current)
    following = _make(builder, builder.add(offset, I64(LANES)), builder.sub(count, I64(LANES)))
    builder.store(following, arguments[0])


@primitive(always(span_type))
def span(e: Emitter, offset: Typed, count: Typed | None = None) -> IR:
    """`count` lanes at `offset`: all of them if it is left out, and none if it is 0 or less."""
    return _make(e.b, e.scalar(offset), e.scalar(count) if count else I64(LANES))


@primitive(always(types.int64))
def offset_of(e: Emitter, at: Typed) -> IR:
    return parts(e.b, at.ir)[0]


@primitive(always(types.int64))
def length_of(e: Emitter, at: Typed) -> IR:
    return clamped(e, parts(e.b, at.ir)[1])


@primitive(always(MASK))
def active(e: Emitter, at: Typed) -> IR:
    """The mask of the lanes that a span covers."""
    return mask_of(e, parts(e.b, at.ir)[1])


@primitive(lambda at, vector, fill=None: vector)
def within(e: Emitter, at: Typed, vector: Typed, fill: Typed | None = None) -> IR:
    """`vector` with `fill`, by default 0, in the lanes beyond the span: use it before a sum."""
    count = parts(e.b, at.ir)[1]
    beyond = e.vector(fill, vector.element) if fill else vector.ir.type(None)
    return either(
        e,
        is_whole(e, count),
        lambda: vector.ir,
        lambda: e.b.select(mask_of(e, count), vector.ir, beyond),
    )


def either(e: Emitter, condition: IR, usual: Any, otherwise: Any) -> IR:
    """Branch to the code of one of two functions, and join their results, if they have any."""
    arms = []
    with e.b.if_else(condition, likely=True) as branches:
        for branch, emit in zip(branches, (usual, otherwise), strict=True):
            with branch:
                arms.append((emit(), e.b.block))
    if arms[0][0] is None:
        return None
    joined = e.b.phi(arms[0][0].type)
    for value, block in arms:
        joined.add_incoming(value, block)
    return joined


def _shifted(e: Emitter, at: Typed, distance: Typed) -> IR:
    offset, count = parts(e.b, at.ir)
    return _make(e.b, e.b.add(offset, e.scalar(distance)), count)


define(
    operator.add,
    lambda at, distance: at if at == span_type and isinstance(distance, types.Integer) else None,
    _shifted,
    (SpanType, types.Integer),
)
