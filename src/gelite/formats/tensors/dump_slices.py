"""Sliced kernels (FFTS+), which leave a dump file for each slice."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from gelite.core.errors import Error, FormatError
from gelite.core.tensor_spec import Shape
from gelite.formats.tensors.dump_kernels import DumpedKernel, DumpTensor
from gelite.formats.tensors.stored import StoredTensor, same_bytes

_MANUAL_SUFFIX = re.compile(r"_lxslice(\d{1,9})", re.ASCII)


def join_slices(kernels: Sequence[DumpedKernel]) -> tuple[list[DumpedKernel], dict[Path, str]]:
    """The whole kernels in the same order, and why the slices of others cannot be joined."""
    runs: defaultdict[object, dict[int, DumpedKernel]] = defaultdict(dict)
    seen: Counter[tuple[str, int]] = Counter()
    for position, kernel in enumerate(kernels):
        number, name = _number(kernel), _MANUAL_SUFFIX.sub("", kernel.name)
        if number is None:
            runs[position][0] = kernel
        else:
            seen[name, number] += 1
            runs[name, seen[name, number]][number] = replace(kernel, name=name)
    whole, incomplete = [], {}
    for run in runs.values():
        slices = [run[number] for number in sorted(run)]
        try:
            whole.append(_joined(slices))
        except Error as error:
            incomplete[slices[0].path] = f"{slices[0].name}: {error}"
    return whole, incomplete


def _number(kernel: DumpedKernel) -> int | None:
    suffix = _MANUAL_SUFFIX.search(kernel.name)
    if kernel.thread is None or (kernel.slicing and kernel.slicing.automatic) or not suffix:
        return kernel.thread
    return int(suffix[1])


def _joined(slices: list[DumpedKernel]) -> DumpedKernel:
    first, slicing = slices[0], slices[0].slicing
    if slicing and len(slices) != max(slicing.count, 1):
        raise FormatError(f"it ran in {slicing.count} slices, and the dump has {len(slices)}")
    if len(slices) == 1:
        return first
    if not slicing:
        raise FormatError("its slices do not say how they join, as the device's own files do")
    if len({(len(each.inputs), len(each.outputs)) for each in slices}) > 1:
        raise FormatError("its slices differ in their number of tensors")
    axes = [next((axis for axis, n in enumerate(cuts) if n != 1), None) for cuts in slicing.cuts]
    axes += [None] * len(first.outputs)
    outputs = [
        _tensor([*filter(None, parts)], axis)
        for parts, axis in zip(zip(*(x.outputs for x in slices), strict=True), axes, strict=False)
    ]
    inputs = [_input(parts, axes[0]) for parts in zip(*(x.inputs for x in slices), strict=True)]
    return replace(first, inputs=tuple(inputs), outputs=tuple(outputs))


def _input(parts: Sequence[DumpTensor], output_axis: int | None) -> DumpTensor:
    """The header does not say how inputs were cut: either not at all, or like the result."""
    stored = [part.data for part in parts if isinstance(part.data, StoredTensor)]
    if all(same_bytes(stored[0], other) for other in stored[1:]):
        return parts[0]
    if output_axis is None:
        return replace(parts[0], data="its slices cannot be joined")
    return _tensor(parts, output_axis)


def _tensor(parts: Sequence[DumpTensor], axis: int | None) -> DumpTensor:
    first = parts[0]
    if first.origin:
        first = replace(first, origin=(_MANUAL_SUFFIX.sub("", first.origin[0]), first.origin[1]))
    if axis is None:
        return first
    stored = [part.data for part in parts if isinstance(part.data, StoredTensor)]
    shape = _summed([each.shape for each in stored], axis)
    if shape is None or len(stored) < len(parts) or len({each.dtype for each in stored}) > 1:
        return replace(first, data=f"its slices cannot be joined along axis {axis}")

    def concatenated() -> io.BytesIO:
        return io.BytesIO(np.concatenate([each.load() for each in stored], axis).tobytes())

    joined = replace(
        first, data=StoredTensor(stored[0].source, shape, stored[0].dtype, concatenated)
    )
    # The origin shape is the whole tensor's, or each slice's own. The cut is of the stored shape.
    origins = [part.origin_shape or () for part in parts]
    for origin in (origins[0], *(_summed(origins, each) for each in range(len(origins[0])))):
        with suppress(Error):
            if (tensor := replace(joined, origin_shape=origin)).placement():
                return tensor
    return replace(joined, origin_shape=None)


def _summed(shapes: list[Shape], axis: int) -> Shape | None:
    """The shape of tensors that are joined along `axis`, if they can be."""
    others = {(shape[:axis], shape[axis + 1 :]) for shape in shapes}
    if len(others) != 1 or any(len(shape) <= axis for shape in shapes):
        return None
    before, after = others.pop()
    return (*before, sum(shape[axis] for shape in shapes), *after)
