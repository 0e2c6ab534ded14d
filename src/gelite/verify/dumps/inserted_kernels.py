"""The Cast and TransData kernels that the compiler adds. They must not change the values, which
takes no graph to check."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gelite.core.data.layouts import PLAIN_FORMATS
from gelite.core.dtypes import Array, canonical, float16, float64, is_float, round_to, string
from gelite.core.errors import Error
from gelite.formats.tensors.dump_kernels import UNSTATED, DumpedKernel, DumpTensor
from gelite.verify.dumps.findings import Finding, finding_for, precision_of
from gelite.verify.dumps.own_error import judge_own
from gelite.verify.judge.criterion import Rule
from gelite.verify.judge.magnitudes import saturated

_SAMPLED = 32
_NEAREST = 3


@dataclass(frozen=True)
class Corruption:
    """What went into a conversion that failed, and what came out."""

    kernel: DumpedKernel
    before: Array
    after: Array
    finding: Finding


class Corruptions:
    """The failed conversions. One bad kernel can fail at every node, so a tensor is compared only
    with those that come nearest to it in a sample of its elements."""

    def __init__(self, kernels: Iterable[DumpedKernel], rule: Rule | None) -> None:
        self.all = [*filter(None, (_corruption_in(kernel, rule) for kernel in kernels))]
        self._by_size: defaultdict[int, list[Corruption]] = defaultdict(list)
        for each in self.all:
            self._by_size[each.before.size].append(each)
        self._samples = {
            size: np.array([(_sample(x.before), _sample(x.after)) for x in members])
            for size, members in self._by_size.items()
        }

    def near(self, array: Array) -> list[Corruption]:
        """Those that may have got or made `array`, in running order."""
        if array.size not in self._samples or canonical(array.dtype) == string:
            return []
        distances = np.abs(self._samples[array.size] - _sample(array)).sum(-1).min(-1)
        limit = np.sort(distances)[:_NEAREST].max()
        return [self._by_size[array.size][at] for at in np.flatnonzero(distances <= limit)]


def _sample(array: Array) -> Array:
    """Clipped, so that an overflow makes no difference."""
    places = np.random.default_rng(0).integers(array.size, size=_SAMPLED)
    return saturated(array.flat[places].real.astype(float64), float16)


def _corruption_in(kernel: DumpedKernel, rule: Rule | None) -> Corruption | None:
    if not (kernel.inputs and kernel.outputs and kernel.outputs[0]):
        return None
    source, target = kernel.inputs[0], kernel.outputs[0]
    found = [_corruption(kernel, *pair, rule) for pair in _readings(source, target)]
    return found[0] if found and all(found) else None


def _readings(source: DumpTensor, target: DumpTensor) -> Iterator[tuple[Array, Array]]:
    """Both tensors with their layouts undone. Converted files name none, so either may be plain."""
    sides = (source, target)
    stated = [(x, x.format) for x in sides if x.format in PLAIN_FORMATS][:1]
    guessed = [(x, axes) for x in sides if x.format == UNSTATED for axes in (None, "NHWC", "HWCN")]
    for plain, format in stated or guessed or [(source, None)]:
        with suppress(Error):
            shape = plain.load().shape
            before, after = (x.load(shape, format) for x in sides)
            # Two blocked layouts, or a wrong guess, leave the stored shapes apart.
            if not guessed or all(
                x.placement(shape, format) or x.load().shape == shape for x in sides
            ):
                yield before, after


def _corruption(
    kernel: DumpedKernel, before: Array, after: Array, rule: Rule | None
) -> Corruption | None:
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
