"""Complex numbers, which kernels see as pairs of floats."""

from functools import partial
from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.shapes.copying import copy_view
from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, expanded, plans
from gelite.backends.cpu.simd import LANES, Pointer, interleave, length_of, offset_of, span, spans
from gelite.ops.indexing.strided import View


def _as_pairs(z: Operand) -> Operand:
    if z.dtype.kind != "c" or is_small(z.size):
        raise NoKernel
    return z.view((z.size, 2), np.finfo(z.dtype).dtype)


@kernel
def _join(start: int, stop: int, real: Pointer, imag: Pointer, pairs: Pointer) -> None:
    for at in spans(start, stop):
        first, left = 2 * offset_of(at), 2 * length_of(at)
        low, high = span(first, left), span(first + LANES, left - LANES)
        pairs[low], pairs[high] = interleave(real[at], imag[at])


@plans("Complex")
def _complex(real: Operand, imag: Operand, y: Operand, **_: Any) -> Actions:
    pairs = _as_pairs(y)
    real = yield from expanded(real, y.shape)
    imag = yield from expanded(imag, y.shape)
    yield _join.over(y.size, cost=2)(real, imag, pairs)


def _part(offset: int, z: Operand, y: Operand, **_: Any) -> Actions:
    return copy_view(_as_pairs(z), View((z.size,), (2,), offset), y)


plans("Real")(partial(_part, 0))
plans("Imag")(partial(_part, 1))
