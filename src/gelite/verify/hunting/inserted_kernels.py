"""The Cast and TransData kernels that the compiler adds. They must not change the values, which
takes no graph to check."""

from dataclasses import dataclass

from gelite.core.dtypes import Array, is_float, round_to
from gelite.core.errors import Error
from gelite.core.layouts import PLAIN_FORMATS
from gelite.formats.tensors.dump_kernels import DumpedKernel
from gelite.verify.hunting.findings import Finding, finding_for, precision_of
from gelite.verify.hunting.own_error import judge_own
from gelite.verify.judge.criterion import Rule
from gelite.verify.judge.magnitudes import saturated


@dataclass(frozen=True)
class Corruption:
    """What went into a conversion that failed, and what came out."""

    kernel: DumpedKernel
    before: Array
    after: Array
    finding: Finding


def corruption_in(kernel: DumpedKernel, rule: Rule | None) -> Corruption | None:
    if not (kernel.inputs and kernel.outputs and kernel.outputs[0]):
        return None
    source, target = kernel.inputs[0], kernel.outputs[0]
    plain = next((x for x in (source, target) if x.format in PLAIN_FORMATS), None)
    try:
        shape, format = (plain.load().shape, plain.format) if plain else (None, None)
        before = source.load(shape, format)
        after = target.load(before.shape, format)
    except Error:
        return None
    if is_float(before.dtype) and is_float(after.dtype):
        rounded = round_to(before, after.dtype)
        if rounded.tobytes() == after.tobytes():
            return None
        # An overflow is for the node that reads the result to answer for.
        if saturated(rounded, after.dtype).tobytes() == after.tobytes():
            return None
    own = judge_own(after, before, precision_of(kernel, after, before), rule)
    if own.passed or own.measurement is None:
        return None
    return Corruption(kernel, before, after, finding_for(own, after, before))
