"""The operations that `emit` defines, by name: importing them does not import Numba."""

from typing import TYPE_CHECKING

from gelite.backends.cpu.simd.deferred import Primitive

if TYPE_CHECKING:
    from gelite.backends.cpu.simd.emit.access import (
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
    from gelite.backends.cpu.simd.emit.alignment import lanes_to_boundary
    from gelite.backends.cpu.simd.emit.arithmetic import (
        cast,
        copysign,
        floor,
        fma,
        frexp,
        is_double,
        larger,
        ldexp,
        low_bits_as_exponent,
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
    from gelite.backends.cpu.simd.emit.bulk_stores import publish, store_uncached
    from gelite.backends.cpu.simd.emit.dots import add_quads, as_words, unsigned_excess
    from gelite.backends.cpu.simd.emit.lanes import (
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
    from gelite.backends.cpu.simd.emit.packing import (
        deinterleave_blocks,
        highest_bit,
        interleave_four,
        joined,
        repeated_pair,
        store_packed,
    )
    from gelite.backends.cpu.simd.emit.philox import philox
    from gelite.backends.cpu.simd.emit.span_type import (
        active,
        length_of,
        offset_of,
        span,
        spans,
        within,
    )
    from gelite.backends.cpu.simd.emit.streaming import load_like
    from gelite.backends.cpu.simd.emit.sums import store_four_sums
    from gelite.backends.cpu.simd.emit.system import (
        atomic_add,
        atomic_load,
        atomic_replace,
        atomic_swap,
        call_address,
        pause,
    )
    from gelite.backends.cpu.simd.emit.tables import look_up_grid
    from gelite.backends.cpu.simd.emit.tiles import multiply_tile

__all__ = [
    "active", "add_quads", "as_bfloat16", "as_float16", "as_stored", "as_words", "atomic_add",
    "atomic_load", "atomic_replace", "atomic_swap", "bits_to_mask", "call_address", "cast",
    "copysign", "count_lanes", "deinterleave", "deinterleave_blocks", "floor", "fma", "frexp",
    "gather", "highest_bit", "interleave", "interleave_four", "is_double", "joined",
    "lane_numbers", "lanes_to_boundary", "larger", "ldexp", "length_of", "load", "load_like",
    "look_up_grid", "low_bits_as_exponent", "lowest_bit", "mask_to_bits", "max_lanes", "maximum",
    "min_lanes", "minimum", "multiply_tile", "offset_of", "pause", "permute", "philox",
    "polynomial", "prefetch", "prefetch_far", "publish", "reinterpret", "repeated_pair", "rint",
    "same_address", "select", "smaller", "span", "spans", "sqrt", "store_four_sums",
    "store_packed", "store_selected", "store_uncached", "sum_lanes", "transpose_square",
    "unsigned_excess", "view", "within", "zeros",
]  # fmt: skip

globals().update({name: Primitive(name) for name in __all__})
