"""The exponential of attention."""

from gelite.backends.cpu.simd import Vector, exp_difference, inline, larger, select

# Weights below exp of this are taken as 0: underflow is slow, and a mask brings plenty of it.
_NEGLIGIBLE = -70.0


@inline
def weight_of(difference: Vector) -> Vector:
    """`exp` of a score less the largest one."""
    return select(difference < _NEGLIGIBLE, 0.0, exp_difference(larger(_NEGLIGIBLE, difference)))
