"""What a device makes of values beyond its range, and whether that matters.

An attention mask of -1e9 becomes -inf or -65504 in float16, and the softmax after it comes out the
same. The square of 300 becomes the same inf, and ruins the norm after it. Only the later nodes
tell the two apart, so each overflow is followed through the reference run until it fades.
An underflow, as of a layer scale of 1e-6, is treated alike.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np

from gelite.core.call import flatten
from gelite.core.dtypes import Array, DType, float_info, is_float, round_to
from gelite.core.errors import Error
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import tensor_name
from gelite.graph.run.walk import Visit, run_operation
from gelite.verify.dumps.own_error import judge_own
from gelite.verify.judge.magnitudes import saturated, to_infinity

_LONGEST_PATH = 32  # an overflow that still shows after so many nodes in a row will not fade

Change: TypeAlias = Callable[[Array, DType], Array]  # what a precision does to a tensor


def _limited(overflow: Change, array: Array, dtype: DType) -> Array:
    """At the other end of the range, every device loses the digits of subnormal values."""
    with np.errstate(all="ignore"):
        tiny = np.abs(array) < float(float_info(dtype).smallest_normal)
    return np.where(tiny, round_to(round_to(array, dtype), array.dtype), overflow(array, dtype))


LIMITERS: tuple[Change, ...] = (partial(_limited, to_infinity), partial(_limited, saturated))


@dataclass(eq=False)
class Overflow:
    """`altered` has the tensors that differ from the reference by this overflow alone and are yet
    to be read, each with its distance in nodes. `reached` names all that ever differed."""

    precision: DType
    altered: dict[str, tuple[Array, int]] = field(default_factory=dict)
    reached: set[str] = field(default_factory=set)
    harmful: bool = False


class OverflowTracker:
    """Must see every step of the reference run. An overflow's `harmful` is final after the last."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        needed = flow.needed()
        names = [node.name for node in flow.order if node.name in needed]
        self._last_reader = {tensor: name for name in names for tensor in flow.reads(name)}
        self._live: list[Overflow] = []

    def start(self, tensor: str, value: Array, precision: DType) -> Overflow:
        overflow = Overflow(precision)
        self._alter(overflow, tensor, value, 0)
        self._live.append(overflow)
        return overflow

    def follow(self, step: Visit) -> None:
        for overflow in self._live:
            if overflow.altered.keys() & self._flow.reads(step.node.name):
                self._run(overflow, step)
        self._live = [each for each in self._live if each.altered and not each.harmful]

    def explains(self, tensor: str, actual: Array, reference: Array) -> bool:
        """Whether overflows account for each NaN or inf that only one side has."""
        finite = np.isfinite(actual)
        stray = finite != np.isfinite(reference)
        values = [each.altered[tensor][0] for each in self._live if tensor in each.altered]
        for value in values:
            stray = stray & (finite != np.isfinite(value))
        return bool(values) and not stray.any()

    def _run(self, overflow: Overflow, step: Visit) -> None:
        assert step.operation is not None
        name, altered = step.node.name, overflow.altered
        reads = flatten(step.operation.inputs)
        inputs = [altered.get(x, (value,))[0] for x, value in zip(reads, step.inputs, strict=True)]
        distance = 1 + max(altered[x][1] for x in reads if x in altered)
        for tensor in reads:
            if tensor in altered and self._last_reader[tensor] == name:
                del altered[tensor]
        try:
            outputs = run_operation(step.operation, inputs)
        except Error:
            overflow.harmful = True
            return
        for index, (value, reference) in enumerate(zip(outputs, step.outputs, strict=True)):
            precision = overflow.precision if is_float(value.dtype) else None
            if not judge_own(value, reference, precision).passed:
                self._alter(overflow, tensor_name(name, index), value, distance)

    def _alter(self, overflow: Overflow, tensor: str, value: Array, distance: int) -> None:
        overflow.reached.add(tensor)
        overflow.harmful |= tensor in self._flow.outputs or distance > _LONGEST_PATH
        if tensor in self._last_reader:
            overflow.altered[tensor] = value, distance
