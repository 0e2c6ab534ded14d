"""What is found about one dumped tensor."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from gelite.core.dtypes import Array, DType, float64, float_info, is_float
from gelite.formats.tensors.dump_kernels import DumpedKernel
from gelite.formats.tensors.stored import StoredTensor
from gelite.verify.judge.comparison import Verdict, coarsest, judge
from gelite.verify.judge.criterion import lenient
from gelite.verify.judge.magnitudes import peak


class Status(StrEnum):
    PASS = "pass"
    FAULT = "FAULT"
    BAD_INPUT = "BAD INPUT"
    UNCHECKED = "unchecked"
    UNREADABLE = "UNREADABLE"


BLAMED = (Status.FAULT, Status.BAD_INPUT)


@dataclass(frozen=True)
class Finding:
    """`covers` lists the nodes that were run again: those fused into the kernel, or not dumped."""

    status: Status
    own: Verdict | None = None
    remarks: tuple[str, ...] = ()
    covers: tuple[str, ...] = ()


def finding_for(own: Verdict, actual: Array, expected: Array) -> Finding:
    """With a hint at the cause of a fault, where the values give one."""
    if own.passed:
        return Finding(Status.PASS, own)
    hints: tuple[str, ...] = ()
    if exceeds(expected, actual):
        hints = (f"overflow: the result reaches {peak(expected):.3g}, beyond {actual.dtype}",)
    elif is_float(actual.dtype) and 0 < peak(expected) < float_info(actual.dtype).smallest_normal:
        hints = (f"underflow: the result is at most {peak(expected):.3g}",)
    elif own.distance > 0.1 and actual.size == expected.size and _is_shuffled(actual, expected):
        hints = ("the values are right, but in another order: a wrong layout",)
    return Finding(Status.FAULT, own, (*hints, *own.faults))


def precision_of(kernel: DumpedKernel | None, *arrays: Array) -> DType | None:
    """The coarsest float type that the kernel handles."""
    tensors = [x.data for x in (*kernel.inputs, *kernel.outputs) if x] if kernel else []
    stored = [x.dtype for x in tensors if isinstance(x, StoredTensor)]
    floats = [*filter(is_float, (*stored, *(array.dtype for array in arrays)))]
    return coarsest(*floats) if floats else None


def exceeds(values: Array, like: Array) -> bool:
    return is_float(like.dtype) and peak(values) > float(float_info(like.dtype).max)


def _is_shuffled(actual: Array, expected: Array) -> bool:
    one, other = (np.sort(x.real.astype(float64), axis=None) for x in (actual, expected))
    return judge("", one, other, lenient).distance < 0.01
