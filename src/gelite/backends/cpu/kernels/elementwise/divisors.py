"""The kernel of the greatest common divisor."""

import numpy as np

from gelite.backends.cpu.runtime.direct import is_small
from gelite.backends.cpu.runtime.launch import Operand, kernel
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, expanded, plans
from gelite.backends.cpu.simd import Pointer, cast, fma, mask_to_bits, rint, select, spans


@kernel
def _nearest_remainders(start: int, stop: int, x1: Pointer, x2: Pointer, y: Pointer) -> None:
    """Euclid's method in float64, which is exact for 32 bits."""
    for at in spans(start, stop):
        a, b = abs(cast(x1[at], np.float64)), abs(cast(x2[at], np.float64))
        while mask_to_bits(b != 0.0):
            a, b = select(b != 0.0, b, a), select(b != 0.0, abs(fma(-rint(a / b), b, a)), 0.0)
        y[at] = cast(a, np.int64)


@kernel
def _remainders(start: int, stop: int, x1: Pointer, x2: Pointer, y: Pointer) -> None:
    for i in range(start, stop):
        a, b = np.uint64(abs(x1[i])), np.uint64(abs(x2[i]))
        while b:
            a, b = b, a % b
        y[i] = a


@plans("Gcd")
def _gcd(x1: Operand, x2: Operand, y: Operand) -> Actions:
    if is_small(y.size) or not x1.dtype == x2.dtype == y.dtype:
        raise NoKernel
    x1 = yield from expanded(x1, y.shape)
    x2 = yield from expanded(x2, y.shape)
    euclid = _nearest_remainders if y.dtype.itemsize < 8 else _remainders
    yield euclid.over(y.size, cost=32)(x1, x2, y)
