"""The vector vocabulary that CPU kernels are written in.

A kernel sees arrays as pointers, and walks a row in spans of `LANES` elements:

    total = zeros(x)
    for at in spans(width):
        weights = exp(x[at] - peak)     # x[at] is a vector; x[i] is one element; x + n a pointer
        y[at] = weights
        total += within(at, weights)    # the last span may be short

Pointers to float16 and bfloat16 give and take float32, so one source serves all three. Vectors
have Python's arithmetic, comparisons, bit operations and `abs`; a comparison gives a mask.
"""

from typing import Any, TypeAlias

from gelite.backends.cpu.simd.deferred import Static as Static
from gelite.backends.cpu.simd.deferred import inline as inline
from gelite.backends.cpu.simd.functions import *  # noqa: F403
from gelite.backends.cpu.simd.geometry import *  # noqa: F403
from gelite.backends.cpu.simd.primitives import *  # noqa: F403

# These exist only inside compiled code, so to a type checker they are just names.
Pointer: TypeAlias = Any
Vector: TypeAlias = Any
Span: TypeAlias = Any
