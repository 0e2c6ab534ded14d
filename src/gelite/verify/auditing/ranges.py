"""Whether a kernel's tensors fit the type that it computes in."""

from collections.abc import Iterator, Mapping
from enum import StrEnum

import numpy as np

from gelite.atc.kernels import Kernel, KernelGraph
from gelite.atc.modes import Treatment
from gelite.core.dtypes import Array, float_info, is_float, round_to
from gelite.graph.model.ir import producer_name
from gelite.ops.elementwise.rounding import HF32, Rounding
from gelite.verify.judge.comparison import Verdict, judge
from gelite.verify.judge.criterion import lenient
from gelite.verify.judge.magnitudes import peak

HEADROOM = 4  # the factor by which another input may exceed those that were audited


class Status(StrEnum):
    OK = "ok"
    OVERFLOW = "OVERFLOW"
    UNDERFLOW = "UNDERFLOW"
    LOSSY = "LOSSY"  # in range, but its own error is above the tolerance
    NEAR_LIMIT = "near limit"
    CLIPPED = "clipped"  # it reads a weight that atc has brought into range
    INHERITED = "inherited"  # an input is out of range, by the doing of an earlier node


class Ranges:
    """Follows one run of a graph. It must see the kernels in running order."""

    def __init__(self, graph: KernelGraph, clips_weights: bool, tolerance: float) -> None:
        self._graph, self._clips_weights, self._tolerance = graph, clips_weights, tolerance
        self._out_of_range: set[str] = set()
        self._narrowed: set[str] = set()
        self._folded: set[str] = set()

    def inherited(self, kernel: Kernel, treatment: Treatment) -> list[str]:
        """The inputs that an earlier kernel has put out of range."""
        return [x for x in kernel.reads if x in self._out_of_range] if any(treatment) else []

    def status(
        self,
        kernel: Kernel,
        treatment: Treatment,
        inputs: Mapping[str, Array],
        results: Mapping[str, Array],
        own: Verdict,
        largest: float,
    ) -> tuple[Status, tuple[str, ...]]:
        """With its reasons. The tensors are exact, and `own` is the kernel's own error."""
        inherited, name_of = self.inherited(kernel, treatment), self._graph.file_nodes.name_of
        rounded = {x: array for x, array in inputs.items() if x not in kernel.unrounded}
        arriving = {x: array for x, array in rounded.items() if x not in self._narrowed}
        leaving = dict(self._breaches(results, treatment.outputs))
        breaches = dict(self._breaches(arriving, treatment.inputs)) | leaving
        self._out_of_range.update(leaving)
        self._narrowed.update(results if treatment.outputs else ())
        self._folded.update(results if kernel.folded and not treatment.inputs else ())
        if inherited:
            return Status.INHERITED, (f"{name_of(inherited[0])} is out of range already",)
        # A tiny constant, such as an epsilon, may vanish without effect on the result.
        harmed = any(treatment) and own.distance > _negligible(
            treatment.inputs or treatment.outputs
        )
        remarks = tuple(remark for _, remark in breaches.values())
        for status, _ in breaches.values():
            if harmed or status is not Status.UNDERFLOW:
                return status, remarks
        of_floats = any(is_float(x.dtype) for x in results.values())
        if harmed and of_floats and own.distance > self._tolerance:
            if vanishing := [
                x for x, array in rounded.items() if _vanishes(array, treatment.inputs)
            ]:
                return Status.UNDERFLOW, (
                    *remarks,
                    f"small values of {name_of(vanishing[0])} become 0",
                )
            return Status.LOSSY, (
                *remarks,
                "rounding its inputs moves the result beyond the tolerance",
            )
        if treatment.outputs and largest * HEADROOM > treatment.outputs.largest:
            share = largest / treatment.outputs.largest
            return Status.NEAR_LIMIT, (
                *remarks,
                f"it reaches {largest:.3g}, {share:.0%} of the range",
            )
        return Status.OK, remarks

    def _breaches(
        self, tensors: Mapping[str, Array], rounding: Rounding | None
    ) -> Iterator[tuple[str, tuple[Status, str]]]:
        """Small values that vanish beside large ones do no harm, so only their weight counts."""
        if rounding is None or rounding == HF32:
            return
        limit = f"{rounding.largest:.5g}"
        for tensor, array in tensors.items():
            largest, name = peak(array), self._graph.file_nodes.name_of(tensor)
            if largest > rounding.largest and np.isinf(round_to(largest, rounding.dtype)):
                reach = f"{name} reaches {largest:.3g}"
                if self._clips_weights and self._is_weight(tensor):
                    yield tensor, (Status.CLIPPED, f"{reach}, and is clipped to {limit}")
                else:
                    yield tensor, (Status.OVERFLOW, f"{reach}, beyond {limit}")
            elif 0 < largest < 16 * float(float_info(rounding.dtype).smallest_normal):
                lost = judge("", rounding.apply(array), array, lenient).distance
                if lost > _negligible(rounding):
                    remark = f"{name} is at most {largest:.3g}, and rounding loses {lost:.2%} of it"
                    yield tensor, (Status.UNDERFLOW, remark)

    def _is_weight(self, tensor: str) -> bool:
        return tensor in self._folded or producer_name(tensor) in self._graph.flow.constants


def _negligible(rounding: Rounding | None) -> float:
    return 4 * float(float_info(rounding.dtype).eps) if rounding and rounding != HF32 else 2e-3


def _vanishes(array: Array, rounding: Rounding | None) -> bool:
    return bool(rounding and ((rounding.apply(array) == 0) & (array != 0)).any())
