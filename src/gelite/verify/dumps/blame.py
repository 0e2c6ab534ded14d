"""Whether a dumped tensor is wrong by its own kernel's doing.

The nodes behind the tensor are run again, from the nearest tensors that the device also dumped.
Errors made earlier are then in both results, and what is left is the kernel's own.
"""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product, takewhile

import numpy as np

from gelite.core.call import flatten
from gelite.core.dtypes import (
    Array,
    DType,
    float16,
    float32,
    float64,
    float_info,
    is_float,
    round_to,
)
from gelite.core.errors import Error
from gelite.core.tensor_spec import TensorSpec
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import output_index, producer_name, tensor_name
from gelite.graph.run.walk import run_operation
from gelite.ops.elementwise.rounding import HF32, Rounding
from gelite.verify.dumps.expectations import Expectations
from gelite.verify.dumps.findings import (
    BLAMED,
    Finding,
    Status,
    exceeds,
    finding_for,
    precision_of,
)
from gelite.verify.dumps.inserted_kernels import Corruption, Corruptions
from gelite.verify.dumps.matching import Matching
from gelite.verify.dumps.overflow import LIMITERS, Change, Overflow, OverflowTracker
from gelite.verify.dumps.own_error import judge_own
from gelite.verify.dumps.reruns import Cover, Regions, Rerun
from gelite.verify.judge.comparison import Verdict, coarsest, judge
from gelite.verify.judge.criterion import Rule, lenient
from gelite.verify.judge.magnitudes import nudged

HARMLESS = "it leaves the device's range, which changes no output"

_NOISE_MARGIN = 4
_ROUNDING_MARGIN = 3  # a device may truncate, which errs twice as much


@dataclass(frozen=True)
class _Suspect:
    """A tensor that is not what the tensors `inputs` should give. If an `overflow` accounts for
    that, `excused` is the finding in case it does no harm."""

    inputs: set[str]
    overflows_only_here: bool
    overflow: Overflow | None = None
    excused: Finding | None = None


class Examiner:
    """Judges tensors in running order, and then settles the findings in the same order.
    `rule` replaces the built-in limit on a kernel's error."""

    def __init__(
        self, flow: Flow, matching: Matching, rule: Rule | None, expectations: Expectations
    ) -> None:
        self._expectations = expectations
        self._flow, self._matching, self._rule = flow, matching, rule
        self._name_of = matching.file_nodes.name_of
        self._regions = Regions(flow)
        self._cover = Cover(self._regions, self._kind_of)
        self._reruns: dict[tuple[Change | None, DType | None], Rerun] = {}
        self._specs: dict[str, TensorSpec] = {}
        # Inputs, constants, and what a bad conversion made.
        self._held = {tensor_name(name): array for name, array in flow.constants.items()}
        self._trusted: set[str] = set()  # the dumped tensors that fit the graph
        self._spoiled: set[str] = set()  # those that a fault has left out of range
        self._suspects: dict[str, _Suspect] = {}
        self._fault_seen = False
        self._rng = np.random.default_rng(0)
        self.overflows = OverflowTracker(flow)
        self.stray: list[str] = []  # the tensors with a NaN or inf that no overflow explains
        self.corruptions = Corruptions(matching.inserted, rule)

    def note(self, tensor: str, reference: Array, *, is_source: bool) -> None:
        self._specs[tensor] = TensorSpec.of(reference)
        if is_source:
            self._held[tensor] = reference

    def dumped(self, tensor: str) -> Array:
        shape, plain = self._specs[tensor].shape, self._matching.plain_format(tensor)
        return self._matching.tensors[tensor].tensor.load(shape, plain)

    def stands_for(self, tensor: str, actual: Array, reference: Array) -> str | None:
        """The later tensor that was dumped under this one's name, if its file does not say so."""
        dumped = self._matching.tensors
        precision = self._precision(tensor, (producer_name(tensor),), actual, reference)
        later = [*takewhile(lambda x: x not in dumped, self._expectations.absorbed(tensor))]
        if not later or dumped[tensor].tensor.origin or self._fits(actual, reference, precision):
            return None
        rerun = Rerun(self._regions, self._is_known, self._known, lambda _, array: array)
        with suppress(Error, KeyError):  # a size that it needs may not be known yet
            tensors = (tensor, *later)
            found = next(
                (x for x in tensors if self._fits(actual, rerun.result(x), precision)), None
            )
            return None if found == tensor else found
        return None

    def examine_strided(self, tensor: str, reference: Array) -> tuple[Finding, Verdict] | None:
        """If the tensor holds only the rows and columns that a later convolution reads."""
        match, plain = self._matching.tensors[tensor], self._matching.plain_format(tensor)
        for strides in self._expectations.strides(tensor) if reference.ndim == 4 else ():
            picked = tuple(slice(None, None, step) for step in strides)
            with suppress(Error):
                actual = match.tensor.load(reference[picked].shape, plain)
                if actual.shape == reference[picked].shape and tensor not in self._held:
                    nodes, _ = self._regions.behind(tensor, self._is_known)
                    expected = self._rerun(tensor)[picked]
                    own = self._judge(
                        actual, expected, self._precision(tensor, nodes, actual, reference)
                    )
                    finding = finding_for(own, actual, expected)
                    remarks = (*finding.remarks, "atc has moved a later stride into it")
                    total = judge(tensor, actual, reference[picked], lenient)
                    return replace(finding, remarks=remarks, covers=nodes), total
        return None

    def examine(self, tensor: str, actual: Array, reference: Array, total: Verdict) -> Finding:
        """`total` compares `actual` with `reference`, the value in a run without the device."""
        covers, nodes = (
            ((), ()) if tensor in self._held else self._cover.behind(tensor, self._is_known)
        )
        if any(self._flow.operations[name].operator.collective for name in nodes):
            if total.measurement is not None:
                self._trusted.add(tensor)
            return _unchecked("it depends on other ranks")
        if total.measurement is None:
            return Finding(Status.FAULT if total.faults else Status.PASS, total, total.faults)
        if nodes or total.measurement.different:
            finding = self._examine(tensor, actual, reference, nodes, covers)
        else:  # as for most weights
            finding = Finding(Status.PASS, total)
        self._trusted.add(tensor)
        if total.measurement.unmatched and not self.overflows.explains(tensor, actual, reference):
            self.stray.append(tensor)
            self._spoiled.add(tensor)
        return finding

    def settle(self, tensor: str, finding: Finding) -> Finding:
        """The last word, once the run has shown which overflows do harm."""
        if suspect := self._suspects.get(tensor):
            if suspect.overflow and suspect.excused and not suspect.overflow.harmful:
                return suspect.excused
            if spoiled := sorted(suspect.inputs & self._spoiled):
                finding = _unchecked(f"{self._name_of(spoiled[0])} is out of range already")
            elif self._fault_seen and suspect.overflows_only_here:
                finding = _unchecked("it overflows after an earlier fault")
            self._spoiled |= suspect.overflow.reached if suspect.overflow else set()
        self._fault_seen |= finding.status in BLAMED
        return finding

    def corruption_of(self, tensor: str, value: Array) -> Corruption | None:
        """The failed conversion that got this tensor. Its readers are judged on what came out."""
        for corruption in self.corruptions.near(value):
            if self._alike(corruption.before, value):
                after = corruption.after.reshape(value.shape)
                self._held[tensor] = round_to(after, self._specs[tensor].dtype)
                if corruption.finding.own and corruption.finding.own.distance == math.inf:
                    self._spoiled.add(tensor)
                return corruption
        return None

    def _examine(
        self,
        tensor: str,
        actual: Array,
        reference: Array,
        nodes: tuple[str, ...],
        covers: tuple[str, ...],
    ) -> Finding:
        """`nodes` has one of each kind behind the tensor. Only a failure gets the whole list."""
        precision = self._precision(tensor, nodes, actual, reference)
        if any(self._flow.operations[name].operator.new_state for name in nodes):
            return _unchecked("it is random")
        try:
            expected = self._rerun(tensor) if nodes else reference
        except Error as error:
            return _unchecked(f"the device's inputs are invalid: {error}")
        own = self._judge(actual, expected, precision)
        if own.passed:
            return Finding(Status.PASS, own, covers=covers)
        nodes, boundary = self._regions.behind(tensor, self._is_known) if nodes else ((), set())
        suspect = _Suspect(boundary, exceeds(expected, actual) and not exceeds(reference, actual))
        if precision and (limited := self._limited(nodes, tensor, actual, expected, precision)):
            value, verdict = limited
            kept = (value == expected) | (np.isnan(value) & np.isnan(expected))
            overflow = self.overflows.start(tensor, np.where(kept, reference, value), precision)
            excused = Finding(Status.PASS, verdict, (HARMLESS,), nodes)
            suspect = replace(suspect, overflow=overflow, excused=excused)
        elif not nodes:
            return finding_for(own, actual, expected)
        elif rounding := self._cube_rounding(own, tensor, nodes, expected, precision):
            remark = f"it has read its inputs in {rounding}"
            return Finding(Status.PASS, replace(own, faults=()), (remark,), nodes)
        elif self._rule is None and self._within_noise(own, tensor, expected, precision):
            remark = "the error is large, but rounding the inputs moves the result as much"
            return Finding(Status.PASS, replace(own, faults=()), (remark,), nodes)
        finding = self._on_its_own_inputs(tensor, actual, precision) if nodes else None
        if finding is None or finding.status is not Status.PASS:
            self._suspects[tensor] = suspect
        return replace(finding or finding_for(own, actual, expected), covers=nodes)

    def _limited(
        self, nodes: tuple[str, ...], tensor: str, actual: Array, exact: Array, precision: DType
    ) -> tuple[Array, Verdict] | None:
        """The result on a device of limited range, if there is such a one that `actual` matches.
        Weights may be clipped while results become inf, so the two are tried apart."""
        if not (is_float(actual.dtype) and is_float(exact.dtype)):
            return None
        results = [exact]
        for limit in LIMITERS if nodes else ():
            with suppress(Error):
                results.append(self._rerun(tensor, limit, precision))
        for result, limit in product(results, LIMITERS):
            value = limit(result, actual.dtype)
            if value.shape == exact.shape and value.tobytes() != exact.tobytes():
                verdict = self._judge(actual, value, precision)
                if verdict.passed:
                    return value, verdict
        return None

    def _kind_of(self, name: str) -> Hashable:
        operator = self._flow.operations[name].operator
        precision = self._expectations.precision([name], float64)
        return operator.collective, bool(operator.new_state), precision

    def _precision(self, tensor: str, nodes: Sequence[str], *arrays: Array) -> DType | None:
        stored = precision_of(self._matching.tensors[tensor].kernel, *arrays)
        return self._expectations.precision(nodes, stored)

    def _fits(self, actual: Array, expected: Array, precision: DType | None) -> bool:
        """Closely enough to tell which tensor it is, even if its kernel has read float16."""
        if actual.size != expected.size or precision is None:
            return False
        return judge_own(
            actual.reshape(expected.shape), expected, coarsest(precision, float16)
        ).passed

    def _cube_rounding(
        self, own: Verdict, tensor: str, nodes: Sequence[str], exact: Array, precision: DType | None
    ) -> str | None:
        """The precision of a cube kernel's inputs, if that explains the error of its float32."""
        rounding = self._expectations.cube_rounding(nodes)
        if self._rule or not rounding or precision != float32:
            return None
        explained = self._moves_as_much(
            own, tensor, exact, _rounded, rounding.dtype, _ROUNDING_MARGIN
        )
        return ("HF32" if rounding == HF32 else "16 bits or HF32") if explained else None

    def _is_known(self, tensor: str) -> bool:
        return tensor in self._held or tensor in self._trusted

    def _known(self, tensor: str) -> Array:
        if tensor in self._held:
            return self._held[tensor]
        return round_to(self.dumped(tensor), self._specs[tensor].dtype)

    def _rerun(
        self, tensor: str, change: Change | None = None, precision: DType | None = None
    ) -> Array:
        """From the device's tensors, with `change` applied to the inputs of every node."""

        def adjust(_: str, array: Array) -> Array:
            return change(array, precision) if change and precision is not None else array

        if (change, precision) not in self._reruns:
            rerun = Rerun(self._regions, self._is_known, self._known, adjust)
            self._reruns[change, precision] = rerun
        return self._reruns[change, precision].result(tensor)

    def _nudged(self, array: Array, precision: DType) -> Array:
        return nudged(array, float(float_info(precision).eps), self._rng)

    def _judge(self, actual: Array, expected: Array, precision: DType | None) -> Verdict:
        return judge_own(actual, expected, precision, self._rule)

    def _alike(self, one: Array, other: Array) -> bool:
        if one.size != other.size:
            return False
        return self._judge(one.reshape(other.shape), other, precision_of(None, one, other)).passed

    def _within_noise(
        self, own: Verdict, tensor: str, exact: Array, precision: DType | None
    ) -> bool:
        """Where terms cancel, even a sound kernel is far off. A nudge shows by how much."""
        if precision is None:
            return False
        return self._moves_as_much(own, tensor, exact, self._nudged, precision, _NOISE_MARGIN)

    def _moves_as_much(
        self,
        own: Verdict,
        tensor: str,
        exact: Array,
        change: Change,
        precision: DType,
        margin: float,
    ) -> bool:
        """Whether `own` is within `margin` times the effect of a `change` to every input."""
        if not own.measurement or own.measurement.unmatched:
            return False
        try:
            noise = judge_own(self._rerun(tensor, change, precision), exact, precision).metrics
        except Error:
            return False
        return all(
            own.metrics[name] <= margin * noise.get(name, 0)
            for name in ("RootMeanSquareError", "MaxAbsoluteError")
        )

    def _on_its_own_inputs(
        self, tensor: str, actual: Array, precision: DType | None
    ) -> Finding | None:
        """A finding if the kernel did right by the inputs that its own file holds."""
        name = producer_name(tensor)
        operands = self._matching.operands(name, self._matching.tensors[tensor].kernel)
        if not operands:
            return None
        try:
            fed = [
                (read, dumped.load(self._specs[read].shape, self._matching.plain_format(read)))
                for read, dumped in operands
            ]
            arrays = (round_to(array, self._specs[read].dtype) for read, array in fed)
            operation = self._flow.operations[name]
            inputs = [read and next(arrays) for read in flatten(operation.inputs)]
            expected = run_operation(operation, inputs)[output_index(tensor)]
            own = self._judge(actual, expected, precision)
            remarks = tuple(filter(None, (self._discrepancy(read, array) for read, array in fed)))
        except Error:
            return None
        if not own.passed:
            return None
        return Finding(Status.BAD_INPUT if remarks else Status.PASS, own, remarks)

    def _discrepancy(self, tensor: str, received: Array) -> str | None:
        sent = self._known(tensor) if self._is_known(tensor) else self._rerun(tensor)
        near = self.corruptions.near(received)
        versions = [sent, *(x for each in near for x in (each.before, each.after))]
        if any(self._alike(received, version) for version in versions):
            return None
        cause = f", which overflows {received.dtype}" if exceeds(sent, received) else ""
        return f"it computes correctly, but was given a wrong {self._name_of(tensor)}{cause}"


def _rounded(array: Array, precision: DType) -> Array:
    return Rounding(precision).apply(array)


def _unchecked(reason: str) -> Finding:
    return Finding(Status.UNCHECKED, remarks=(reason,))
