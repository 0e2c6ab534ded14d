"""Bitcast, which is a view unless int4 is packed or unpacked."""

from collections.abc import Callable

import numpy as np

from gelite.backends.cpu.runtime.direct import directly
from gelite.backends.cpu.runtime.launch import Launch, Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plans
from gelite.backends.cpu.simd import Pointer, cast, spans
from gelite.core.call import Call, flatten
from gelite.core.dtypes import Array, DType, bool_, int4, uint8, uint16


@kernel
def _unpack(start: int, stop: int, x: Pointer, y: Pointer) -> None:
    for at in spans(start, stop):
        pairs = cast(x[at], y)
        y[at] = (pairs | pairs << 4) & 0x0F0F


@kernel
def _pack(start: int, stop: int, x: Pointer, y: Pointer) -> None:
    for at in spans(start, stop):
        pairs = x[at] & 0x0F0F
        y[at] = pairs | pairs >> 4


def pack_nibbles(x: Operand, y: Operand) -> Launch:
    return _pack.over(x.size // 2, cost=0.5)(x.view(dtype=uint16), y.view(dtype=uint8))


@plans("Bitcast")
def _bitcast(x: Operand, y: Operand, *, type: DType, keep_dim: bool) -> Actions:
    if (x.dtype == int4) == (type == int4) or type == bool_:
        raise NoKernel
    if type == int4:
        yield _unpack.over(y.size // 2, cost=0.5)(x.view(dtype=uint8), y.view(dtype=uint16))
    else:
        yield pack_nibbles(x, y)


@directly("Bitcast")
def _reinterpreted(call: Call) -> Callable[..., Array] | None:
    (x,), (y,) = flatten(call.inputs), call.outputs
    shape, dtype = y.shape, y.dtype
    if dtype in (int4, bool_) or x.dtype == int4:
        return None
    return lambda array: np.ascontiguousarray(array).reshape(-1).view(dtype).reshape(shape)
