"""The vector vocabulary that CPU kernels are written in, and the one place that knows LLVM.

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

from gelite.backends.cpu.simd.access import (
    as_bfloat16,
    as_float16,
    as_stored,
    gather,
    load,
    prefetch,
    prefetch_far,
    same_address,
    store_selected,
    transpose_square,
    view,
)
from gelite.backends.cpu.simd.arithmetic import (
    cast,
    copysign,
    floor,
    fma,
    is_double,
    larger,
    maximum,
    minimum,
    polynomial,
    reinterpret,
    rint,
    select,
    smaller,
    sqrt,
    zeros,
)
from gelite.backends.cpu.simd.codegen import Static, inline
from gelite.backends.cpu.simd.functions import (
    exp,
    exp_difference,
    exp_nonpositive,
    log,
    log1p,
    tanh,
)
from gelite.backends.cpu.simd.lanes import (
    bits_to_mask,
    count_lanes,
    deinterleave,
    interleave,
    lane_numbers,
    lowest_bit,
    mask_to_bits,
    max_lanes,
    min_lanes,
    permute,
    sum_lanes,
)
from gelite.backends.cpu.simd.span_type import active, length_of, offset_of, span, spans, within
from gelite.backends.cpu.simd.target import LANES, REGISTERS

# These exist only inside compiled code, so to a type checker they are just names.
Pointer: TypeAlias = Any
Vector: TypeAlias = Any
Span: TypeAlias = Any

__all__ = [
    "LANES",
    "REGISTERS",
    "Pointer",
    "Span",
    "Static",
    "Vector",
    "active",
    "as_bfloat16",
    "as_float16",
    "as_stored",
    "bits_to_mask",
    "cast",
    "copysign",
    "count_lanes",
    "deinterleave",
    "exp",
    "exp_difference",
    "exp_nonpositive",
    "floor",
    "fma",
    "gather",
    "inline",
    "interleave",
    "is_double",
    "lane_numbers",
    "larger",
    "length_of",
    "load",
    "log",
    "log1p",
    "lowest_bit",
    "mask_to_bits",
    "max_lanes",
    "maximum",
    "min_lanes",
    "minimum",
    "offset_of",
    "permute",
    "polynomial",
    "prefetch",
    "prefetch_far",
    "reinterpret",
    "rint",
    "same_address",
    "select",
    "smaller",
    "span",
    "spans",
    "sqrt",
    "store_selected",
    "sum_lanes",
    "tanh",
    "transpose_square",
    "view",
    "within",
    "zeros",
]  # fmt: skip
