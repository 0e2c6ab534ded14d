"""Loads for a dot product that reads a large matrix once."""

from llvmlite import ir
from numba import types

from gelite.backends.cpu.simd.emit.access import address, read_span
from gelite.backends.cpu.simd.emit.values import (
    I16,
    I64,
    IR,
    Emitter,
    Typed,
    VectorType,
    primitive,
    vector_ir,
)
from gelite.backends.cpu.simd.target import LANES, REGISTER_BITS
from gelite.core.dtypes import bfloat16

# AVX2 widens bfloat16 in one instruction, not two, if no lane leaves its half of the register.
_UNCROSSED = [*range(4), *range(8, 12), *range(4, 8), *range(12, 16)]


@primitive(lambda pointer, offset, matrix: VectorType(pointer.element))
def load_like(e: Emitter, pointer: Typed, offset: Typed, matrix: Typed) -> IR:
    """A whole vector, with its lanes in the order in which those of `matrix` load fastest."""
    reorders = REGISTER_BITS == 256 and matrix.type.storage == bfloat16
    if reorders and pointer.type.storage == bfloat16:
        raw = e.b.load(address(e, pointer, e.scalar(offset), ir.VectorType(I16, LANES)), align=1)
        zipped = e.shuffle(
            raw.type(None), raw, [i + side for i in _UNCROSSED for side in (0, LANES)]
        )
        return e.b.bitcast(zipped, vector_ir(types.float32))
    vector = read_span(e, pointer, e.scalar(offset), I64(LANES))
    return e.shuffle(vector, vector, _UNCROSSED) if reorders else vector
