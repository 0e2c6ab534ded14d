"""Pooling and convolution."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from gelite.atc.onnx.nodes import SeenNode, Verdict, differs, refused, rule
from gelite.core.dtypes import is_float
from gelite.core.errors import ArgumentError
from gelite.core.tensor_spec import UNKNOWN, NotKnownYet
from gelite.formats.onnx.definition import Results
from gelite.formats.onnx.idioms import (
    count_to,
    padded,
    reshaped,
    sizes_of,
    sliced,
    vector,
)
from gelite.formats.onnx.writing import (
    Value,
    constant,
    emit,
)
from gelite.graph.frontend.sizes import END
from gelite.ops.image.onnx_windows import sweeps
from gelite.ops.image.windows import Sweep

_EXPLICIT = "Give pads in place of auto_pad."
_TRIAL_SIZES = range(1 << 20, (1 << 20) + 128)  # stand in for a size that is open
_PLACING = ("strides", "dilations", "pads", "auto_pad", "ceil_mode")


def _depends_on(node: SeenNode, **changes: Any) -> bool:
    """Whether the windows lie elsewhere with these attributes changed."""
    taps = node.attrs["kernel_shape"]
    given = {name: node.attrs[name] for name in _PLACING if name in node.attrs}
    shape = (node.shape(0) or ())[2:] or (UNKNOWN,) * len(taps)
    trials = {tuple(trial if n == UNKNOWN else n for n in shape) for trial in _TRIAL_SIZES}
    meant = {sizes: sweeps(sizes, taps, **given) for sizes in trials}
    try:
        return any(sweeps(sizes, taps, **given | changes) != x for sizes, x in meant.items())
    except ArgumentError:  # no window fits any more
        return True


def _windows(node: SeenNode) -> list[Sweep]:
    """Where the windows lie. Without sizes, that is known only of plain padding."""
    taps = node.attrs.get("kernel_shape") or node.operand(1).shape[2:]
    given = {name: node.attrs[name] for name in _PLACING if name in node.attrs}
    found = sweeps(node.x.dims[2:], taps, **given)
    if any(x.before < 0 or (x.places < 0 and given.get("ceil_mode")) for x in found):
        raise NotKnownYet("the size of the image")
    return found


def _with_pads(node: SeenNode) -> Results:
    found = _windows(node)
    pads = [*(x.before for x in found), *(x.after for x in found)]
    return node.again(pads=pads, auto_pad=None, ceil_mode=None)


def _padded(x: Value, windows: Sequence[Sweep], fill: float) -> Value:
    """`x` with all the cells that its windows reach, those that `ceil_mode` adds included."""

    def after(x: Sweep) -> int:
        reach = (x.places - 1) * x.stride + (x.taps - 1) * x.dilation + 1
        return x.after if x.places < 0 else max(x.after, reach - x.before - x.size)

    return padded(x, {2 + at: (x.before, after(x)) for at, x in enumerate(windows)}, fill)


def _tap(x: Value, axis: int, window: Sweep, tap: int) -> Value:
    """What one tap sees of a padded image, at every place along an axis."""
    stop = (tap + 1 - window.taps) * window.dilation or END
    return sliced(x, tap * window.dilation, stop, axis, window.stride)


def _pooled(join: Callable[..., Value], x: Value, windows: Sequence[Sweep], fill: float) -> Value:
    y = _padded(x, windows, fill)
    for axis, window in enumerate(windows, 2):
        y = join(*(_tap(y, axis, window, tap) for tap in range(window.taps)))
    return y


def _lowest(x: Value) -> float:
    return -math.inf if is_float(x.dtype) else np.iinfo(x.dtype).min


def _with_indices(node: SeenNode) -> Results:
    """The first of the largest cells under each window, and where it lies in the flat input."""
    windows, sizes = _windows(node), sizes_of(node.x)
    flat = count_to(math.prod(sizes))
    by_column = node.attrs.get("storage_order")
    cells = reshaped(flat, [*sizes[:2], *sizes[2:][:: -1 if by_column else 1]])
    if by_column:
        cells = emit.Transpose(cells, perm=[0, 1, *range(node.x.rank - 1, 1, -1)])
    best = [_padded(node.x, windows, _lowest(node.x)), _padded(cells, windows, -1)]
    for axis, window in reversed(list(enumerate(windows, 2))):
        best, *others = ([_tap(x, axis, window, tap) for x in best] for tap in range(window.taps))
        for other in others:
            wins = (other[0] > best[0]) | (best[1] < 0)
            best = [emit.Where(wins, *pair) for pair in zip(other, best, strict=True)]
    return best


def _is_dilated(node: SeenNode) -> bool:
    pairs = zip(node.attrs.get("dilations", ()), node.attrs["kernel_shape"], strict=False)
    return any(dilation > 1 and taps > 1 for dilation, taps in pairs)


@rule("MaxPool")
def _max_pool(node: SeenNode) -> Iterator[Verdict]:
    def without_ceiling() -> Results:
        x = _padded(node.x, _windows(node), _lowest(node.x))
        return node.again({0: x}, pads=None, auto_pad=None, ceil_mode=None)

    attrs, taps = node.attrs, node.attrs["kernel_shape"]
    if node.has_output(1):
        remedy = "Compare strided Slices instead."
        yield refused("atc's MaxPool has no output Indices", remedy, partial(_with_indices, node))
    if attrs.get("storage_order"):
        cure = None if node.has_output(1) else partial(node.again, storage_order=None)
        yield refused("atc's MaxPool takes no storage_order=1", "Leave the attribute out.", cure)
    if len(taps) > 2:
        return
    if _is_dilated(node):
        yield differs(
            "atc drops dilations",
            "Take the Max of strided Slices instead.",
            lambda: _pooled(emit.Max, node.x, _windows(node), _lowest(node.x)),
        )
    if math.prod(taps) > 255 or max(attrs.get("strides", [1])) > 63:
        large = "with a window over 255 cells or a stride over 63, except on the newest chips"
        if attrs.get("ceil_mode") and _depends_on(node, ceil_mode=0):
            remedy = "Pad the end of the image instead."
            yield differs(f"atc drops ceil_mode {large}", remedy, without_ceiling)
        if attrs.get("auto_pad", "").startswith("SAME") and _depends_on(node, auto_pad="VALID"):
            yield differs(f"atc drops auto_pad {large}", _EXPLICIT, partial(_with_pads, node))


@rule("AveragePool")
def _average_pool(node: SeenNode) -> Iterator[Verdict]:
    def cure() -> Value:
        windows = _windows(node)
        sums = _pooled(emit.Sum, node.x, windows, 0)
        if node.attrs.get("count_include_pad"):
            return sums / math.prod(x.taps for x in windows)
        ones = emit.Expand(constant(1, node.x.dtype), vector([1, 1, *sizes_of(node.x)[2:]]))
        return sums / _pooled(emit.Sum, ones, windows, 0)

    if _is_dilated(node):
        yield refused("atc's opsets have no dilations here", "Sum strided Slices instead.", cure)
    elif "dilations" in node.attrs:
        cure_plain = partial(node.again, dilations=None)
        yield refused("atc's opsets have no dilations here", "Leave them out.", cure_plain)


@rule("MaxPool", "AveragePool")
def _automatic_padding(node: SeenNode) -> Iterator[Verdict]:
    auto_pad, rank = node.attrs.get("auto_pad", ""), len(node.attrs["kernel_shape"])
    explicit = _EXPLICIT, partial(_with_pads, node)
    if node.type == "AveragePool" and rank == 3:
        if auto_pad.startswith("SAME") and _depends_on(node, auto_pad="VALID"):
            yield differs("atc drops the auto_pad of a 3-D AveragePool", *explicit)
    elif auto_pad == "SAME_LOWER" and _depends_on(node, auto_pad="SAME_UPPER"):
        yield differs("atc pads SAME_LOWER as SAME_UPPER, which shifts the windows", *explicit)


@rule("Conv")
def _conv(node: SeenNode) -> Iterator[Verdict]:
    if node.attrs.keys().isdisjoint(("kernel_shape", "strides", "pads", "dilations")):
        reason = "atc needs one of kernel_shape, strides, pads and dilations, to tell the rank"
        yield refused(
            reason, "Add strides.", lambda: node.again(strides=[1] * (node.operand(1).rank - 2))
        )
    rank = len(node.attrs.get("kernel_shape") or (node.shape(1) or ())[2:])
    if rank == 3 and node.attrs.get("auto_pad", "").startswith("SAME"):
        reason = "atc's 3-D Conv takes no auto_pad=SAME_UPPER or SAME_LOWER"
        yield refused(reason, _EXPLICIT, partial(_with_pads, node))
