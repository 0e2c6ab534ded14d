"""Whether a dumped tensor is wrong by its own kernel's doing.

The nodes behind the tensor are run again, from the nearest tensors that the device also dumped.
Errors made earlier are then in both results, and what is left is the kernel's own.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import ml_dtypes
import numpy as np

from gelite.core.call import flatten
from gelite.core.dtypes import Array, DType, is_float, round_to
from gelite.core.errors import Error
from gelite.core.tensor_spec import TensorSpec
from gelite.graph.model.flow import Flow
from gelite.graph.model.ir import output_index, producer_name
from gelite.graph.run.walk import run_operation
from gelite.verify.hunting.findings import Finding, Status, exceeds, finding_for, precision_of
from gelite.verify.hunting.inserted_kernels import Corruption, corruption_in
from gelite.verify.hunting.matching import Matching
from gelite.verify.hunting.overflow import LIMITERS, Limiter, Overflow, OverflowTracker
from gelite.verify.hunting.own_error import judge_own
from gelite.verify.judge.comparison import Verdict
from gelite.verify.judge.criterion import Rule
from gelite.verify.judge.magnitudes import nudged
from gelite.verify.replay import Adjust, Replay

HARMLESS = "it leaves the device's range, which changes no output"

_NOISE_MARGIN = 4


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

    def __init__(self, flow: Flow, matching: Matching, rule: Rule | None) -> None:
        self._flow, self._matching, self._rule = flow, matching, rule
        self._name_of = matching.origins.name_of
        self._position = {node.name: index for index, node in enumerate(flow.order)}
        self._specs: dict[str, TensorSpec] = {}
        self._held: dict[str, Array] = {}  # inputs, constants, and what a bad conversion made
        self._trusted: set[str] = set()  # the dumped tensors that fit the graph
        self._spoiled: set[str] = set()  # those that a fault has left out of range
        self._suspects: dict[str, _Suspect] = {}
        self._fault_seen = False
        self.overflows = OverflowTracker(flow)
        self.stray: list[str] = []  # the tensors with a NaN or inf that no overflow explains
        self.corruptions = [*filter(None, (corruption_in(x, rule) for x in matching.conversions))]

    def note(self, tensor: str, reference: Array, *, is_source: bool) -> None:
        self._specs[tensor] = TensorSpec.of(reference)
        if is_source:
            self._held[tensor] = reference

    def dumped(self, tensor: str) -> Array:
        shape, plain = self._specs[tensor].shape, self._matching.plain_format(tensor)
        return self._matching.tensors[tensor].tensor.load(shape, plain)

    def examine(self, tensor: str, actual: Array, reference: Array, total: Verdict) -> Finding:
        """`total` compares `actual` with `reference`, the value in a run without the device."""
        if self._follows_collective(tensor):
            if total.measurement is not None:
                self._trusted.add(tensor)
            return _unchecked("it depends on other ranks")
        if total.measurement is None:
            return Finding(Status.FAULT if total.faults else Status.PASS, total, total.faults)
        unchanged = tensor in self._held and not total.measurement.different  # as most weights are
        finding = (
            Finding(Status.PASS, total) if unchanged else self._examine(tensor, actual, reference)
        )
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
        self._fault_seen |= finding.status in (Status.FAULT, Status.BAD_INPUT)
        return finding

    def corruption_of(self, tensor: str, value: Array) -> Corruption | None:
        """The failed conversion that got this tensor. Its readers are judged on what came out."""
        for corruption in self.corruptions:
            if corruption.before.size == corruption.after.size and self._alike(
                corruption.before, value
            ):
                after = corruption.after.reshape(value.shape)
                self._held[tensor] = round_to(after, self._specs[tensor].dtype)
                if corruption.finding.own and corruption.finding.own.distance == math.inf:
                    self._spoiled.add(tensor)
                return corruption
        return None

    def _follows_collective(self, tensor: str) -> bool:
        """Whether running the nodes behind it again would take a collective."""
        nodes = () if tensor in self._held else self._region(tensor)[0]
        return any(self._flow.operations[name].operator.collective for name in nodes)

    def _examine(self, tensor: str, actual: Array, reference: Array) -> Finding:
        kernel = self._matching.tensors[tensor].kernel
        precision = precision_of(kernel, actual, reference)
        nodes, boundary = ((), set()) if tensor in self._held else self._region(tensor)
        if any(self._flow.operations[name].operator.new_state for name in nodes):
            return _unchecked("it is random")
        try:
            expected = self._replay(nodes, tensor) if nodes else reference
        except Error as error:
            return _unchecked(f"the device's inputs are invalid: {error}")
        own = self._judge(actual, expected, precision)
        if own.passed:
            return Finding(Status.PASS, own, covers=nodes)
        suspect = _Suspect(boundary, exceeds(expected, actual) and not exceeds(reference, actual))
        if precision and (limited := self._limited(nodes, tensor, actual, expected, precision)):
            value, verdict = limited
            kept = (value == expected) | (np.isnan(value) & np.isnan(expected))
            overflow = self.overflows.start(tensor, np.where(kept, reference, value), precision)
            excused = Finding(Status.PASS, verdict, (HARMLESS,), nodes)
            suspect = replace(suspect, overflow=overflow, excused=excused)
        elif not nodes:
            return finding_for(own, actual, expected)
        elif self._rule is None and self._within_noise(own, nodes, tensor, expected, precision):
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
                results.append(self._replay(nodes, tensor, _on_inputs(limit, precision)))
        for result, limit in product(results, LIMITERS):
            value = limit(result, actual.dtype)
            if value.shape == exact.shape and value.tobytes() != exact.tobytes():
                verdict = self._judge(actual, value, precision)
                if verdict.passed:
                    return value, verdict
        return None

    def _region(self, tensor: str) -> tuple[tuple[str, ...], set[str]]:
        """The nodes between `tensor` and the known tensors, in order, and those tensors."""
        nodes, boundary, pending = set(), set(), [producer_name(tensor)]
        while pending:
            if (name := pending.pop()) not in nodes:
                nodes.add(name)
                for read in self._flow.reads(name):
                    if read in self._held or read in self._trusted:
                        boundary.add(read)
                    else:
                        pending.append(producer_name(read))
        return tuple(sorted(nodes, key=self._position.__getitem__)), boundary

    def _known(self, tensor: str) -> Array:
        if tensor in self._held:
            return self._held[tensor]
        return round_to(self.dumped(tensor), self._specs[tensor].dtype)

    def _replay(self, nodes: tuple[str, ...], tensor: str, adjust: Adjust | None = None) -> Array:
        replay = Replay(self._flow, nodes, self._known, [tensor])
        for name in nodes:
            replay.step(name, adjust)
        return replay[tensor]

    def _judge(self, actual: Array, expected: Array, precision: DType | None) -> Verdict:
        return judge_own(actual, expected, precision, self._rule)

    def _alike(self, one: Array, other: Array) -> bool:
        if one.size != other.size:
            return False
        return self._judge(one.reshape(other.shape), other, precision_of(None, one, other)).passed

    def _within_noise(
        self,
        own: Verdict,
        nodes: tuple[str, ...],
        tensor: str,
        exact: Array,
        precision: DType | None,
    ) -> bool:
        """Where terms cancel, even a sound kernel is far off. A nudge shows by how much."""
        if precision is None or not own.measurement or own.measurement.unmatched:
            return False
        rng, eps = np.random.default_rng(0), float(ml_dtypes.finfo(precision).eps)

        try:
            moved = self._replay(nodes, tensor, lambda _, array: nudged(array, eps, rng))
            noise = judge_own(moved, exact, precision).metrics
        except Error:
            return False
        return all(
            own.metrics[name] <= _NOISE_MARGIN * noise.get(name, 0)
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
        known = tensor in self._held or tensor in self._trusted
        sent = self._known(tensor) if known else self._replay(self._region(tensor)[0], tensor)
        versions = [sent, *(x for each in self.corruptions for x in (each.before, each.after))]
        if any(self._alike(received, version) for version in versions):
            return None
        cause = f", which overflows {received.dtype}" if exceeds(sent, received) else ""
        return f"it computes correctly, but was given a wrong {self._name_of(tensor)}{cause}"


def _unchecked(reason: str) -> Finding:
    return Finding(Status.UNCHECKED, remarks=(reason,))


def _on_inputs(limit: Limiter, precision: DType) -> Adjust:
    return lambda _, array: limit(array, precision)
