"""Pooling and convolution."""

import math
from collections.abc import Iterator
from typing import Any

from gelite.atc.onnx_checks.nodes import SeenNode, Verdict, differs, refused, rule
from gelite.core.errors import ArgumentError
from gelite.core.tensor_spec import UNKNOWN
from gelite.ops.image.onnx_windows import sweeps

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


@rule("MaxPool", "AveragePool")
def _automatic_padding(node: SeenNode) -> Iterator[Verdict]:
    auto_pad, rank = node.attrs.get("auto_pad", ""), len(node.attrs["kernel_shape"])
    if node.type == "AveragePool" and rank == 3:
        if auto_pad.startswith("SAME") and _depends_on(node, auto_pad="VALID"):
            yield differs("atc drops the auto_pad of a 3-D AveragePool", _EXPLICIT)
    elif auto_pad == "SAME_LOWER" and _depends_on(node, auto_pad="SAME_UPPER"):
        yield differs("atc pads SAME_LOWER as SAME_UPPER, which shifts the windows", _EXPLICIT)


@rule("MaxPool")
def _max_pool(node: SeenNode) -> Iterator[Verdict]:
    attrs, taps = node.attrs, node.attrs["kernel_shape"]
    if node.has_output(1):
        yield refused("atc's MaxPool has no output Indices", "Export without return_indices.")
    if attrs.get("storage_order"):
        yield refused("atc's MaxPool takes no storage_order=1", "Leave the attribute out.")
    if len(taps) > 2:
        return
    if any(d > 1 and n > 1 for d, n in zip(attrs.get("dilations", ()), taps, strict=False)):
        yield differs("atc drops dilations", "Take the Max of strided Slices instead.")
    if math.prod(taps) > 255 or max(attrs.get("strides", [1])) > 63:
        large = "with a window over 255 cells or a stride over 63, except on the newest chips"
        if attrs.get("ceil_mode") and _depends_on(node, ceil_mode=0):
            yield differs(f"atc drops ceil_mode {large}", "Pad the end of the image instead.")
        if attrs.get("auto_pad", "").startswith("SAME") and _depends_on(node, auto_pad="VALID"):
            yield differs(f"atc drops auto_pad {large}", _EXPLICIT)


@rule("Conv")
def _conv(node: SeenNode) -> Iterator[Verdict]:
    if node.attrs.keys().isdisjoint(("kernel_shape", "strides", "pads", "dilations")):
        reason = "atc needs one of kernel_shape, strides, pads and dilations, to tell the rank"
        yield refused(reason, "Add kernel_shape.")
    rank = len(node.attrs.get("kernel_shape") or (node.shape(1) or ())[2:])
    if rank == 3 and node.attrs.get("auto_pad", "").startswith("SAME"):
        yield refused("atc's 3-D Conv takes no auto_pad=SAME_UPPER or SAME_LOWER", _EXPLICIT)
