"""Copying and filling runs of neighbouring elements, which kernels of every family do."""

from typing import Any

import numpy as np

from gelite.backends.cpu.runtime.launch import Operand
from gelite.backends.cpu.runtime.planning import NoKernel
from gelite.backends.cpu.simd import Pointer, inline, spans
from gelite.core.dtypes import string, uint32


def as_bits(operand: Operand) -> Operand:
    """The operand as unsigned integers, so that one kernel moves every dtype of a size."""
    if operand.dtype == string or operand.dtype.itemsize > 8:
        raise NoKernel
    return operand.view(dtype=np.dtype(f"u{operand.dtype.itemsize}"))


def as_rows_of_bits(x: Operand, y: Operand, width: int) -> tuple[Operand, Operand, int]:
    """`as_bits` for rows that move whole, and how many elements of theirs one now stands for. It
    takes 32 bits to fill the vectors."""
    together = 4 // x.dtype.itemsize
    if together < 2 or width % together or x.dtype == string:
        return as_bits(x), as_bits(y), 1
    return x.view(dtype=uint32), y.view(dtype=uint32), together


@inline
def copy_row(target: Pointer, source: Pointer, width: int) -> None:
    for at in spans(width):
        target[at] = source[at]


@inline
def fill_row(target: Pointer, value: Any, width: int) -> None:
    for at in spans(width):
        target[at] = value
