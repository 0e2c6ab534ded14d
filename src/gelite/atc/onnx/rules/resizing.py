"""Resize and Upsample."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from gelite.atc.onnx.nodes import SeenNode, Verdict, differs, refused, rule
from gelite.atc.onnx.rules.resampling import for_every_axis, gathered, multiplied
from gelite.core.dtypes import Array, float32, float64
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.image.sampling.onnx_resize import (
    CROP,
    Axis,
    described_axes,
    nearest_cells,
    positions_of,
)

_TRIAL_SIZES = (8, 14, 15)  # stand in for a size that is open
_MOST_CELLS = 1 << 20
_GATHER = "Gather the cells instead."
_MULTIPLY = "Multiply by the matrix of the weights instead, if the sizes are fixed."
_AS_PYTORCH = (
    "Use coordinate_transformation_mode asymmetric with nearest_mode floor, as PyTorch does."
)


def _is_early(node: SeenNode) -> bool:
    return node.type == "Upsample" or node.opset < 11


def _axes(node: SeenNode) -> list[Axis]:
    """The axes that change. One that is open comes several times, with sizes that it may have."""
    if "scales" in node.attrs:
        given = TensorSpec.of(np.array(node.attrs["scales"], float32), keep_value=True)
    else:
        given = node.spec(1 if _is_early(node) else 3 if node.has_input(3) else 2)
    shape = node.shape(0) or (UNKNOWN,) * (
        4 if "axes" in node.attrs or given.size < 0 else given.size
    )
    numbers = tuple(axis % len(shape) for axis in node.attrs.get("axes", range(len(shape))))
    crops = node.attrs.get("coordinate_transformation_mode") == CROP
    if given.value is None or (crops and node.value(1) is None):
        trials = product(
            numbers[-2:] if "axes" in node.attrs else numbers[2:], _TRIAL_SIZES, (4, 21)
        )
        return [Axis(number, old, new, new / old, 0.25 * crops) for number, old, new in trials]
    by_size, policy = node.has_input(3), node.attrs.get("keep_aspect_ratio_policy", "stretch")
    inputs = (node.spec(1) if crops else None, *((None, given) if by_size else (given, None)))
    found = (
        axis
        for trial in _TRIAL_SIZES
        for axis in described_axes(
            tuple(trial if n < 0 else n for n in shape), numbers, policy, *inputs
        )
        if axis.number > 1 or shape[axis.number] >= 0 or not by_size  # an open batch stays
    )
    return [
        axis
        for axis in dict.fromkeys(found)
        if axis != Axis(axis.number, axis.old, axis.old, 1.0) and 0 < axis.new <= _MOST_CELLS
    ]


def _atc_cells(axis: Axis, transformation: str) -> Array:
    places = np.arange(axis.new)
    if transformation in ("half_pixel", "pytorch_half_pixel"):
        return (2 * places + 1) * axis.old // (2 * axis.new)
    if transformation == "align_corners" and axis.new > 1:
        return (2 * places * (axis.old - 1) + axis.new - 1) // (2 * (axis.new - 1))
    return places * axis.old // axis.new


def _nearest(node: SeenNode, axes: list[Axis]) -> Iterator[Verdict]:
    meant = node.attrs.get("coordinate_transformation_mode", "half_pixel")
    rounding = node.attrs.get("nearest_mode", "round_prefer_floor")
    if _is_early(node):
        meant, rounding = "asymmetric", "outwards"
    for axis in axes:
        # To four places, so that a scale's last bit counts as no difference.
        wanted = nearest_cells(axis, positions_of(axis, meant, float64).round(4), rounding)
        taken = _atc_cells(axis, "half_pixel" if node.type == "Upsample" else meant)
        if len(wrong := np.flatnonzero(wanted != taken)):
            inexact = abs(axis.scale * axis.old - axis.new) > 1e-3
            yield differs(
                f"atc reads no nearest_mode, and goes by the ratio of the sizes: from {axis.old} "
                f"cells to {axis.new}, cell {wrong[0]} copies cell {taken[wrong[0]]}, and not "
                f"{wanted[wrong[0]]}",
                "Give sizes in place of scales. " * inexact + _AS_PYTORCH,
                partial(gathered, node),
            )
            return


@rule("Resize", "Upsample")
def _resize(node: SeenNode) -> Iterator[Verdict]:
    attrs, axes = node.attrs, _axes(node)
    mode, rank = attrs.get("mode", "nearest"), len(node.shape(0) or ())
    by_hand = (
        (_GATHER, partial(gathered, node))
        if mode == "nearest"
        else (_MULTIPLY, partial(multiplied, node))
    )
    listed = [axis % rank if rank else axis for axis in attrs.get("axes", ())]
    if listed and listed != list(range(rank)):
        remedy = "Give scales or sizes for every axis."
        yield differs("atc drops axes", remedy, partial(for_every_axis, node))
    if attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch" and node.has_input(3):
        yield differs("atc drops keep_aspect_ratio_policy", *by_hand)
    if attrs.get("coordinate_transformation_mode") == "half_pixel_symmetric":
        yield refused("atc's opsets have no half_pixel_symmetric", *by_hand)
    if not axes:
        return
    if mode == "nearest":
        if node.type == "Resize" and (others := {axis.number for axis in axes} - {2, 3}):
            yield differs(f"atc resizes only axes 2 and 3, and not axis {min(others)}", *by_hand)
        yield from _nearest(node, axes)
    elif _is_early(node):
        reason = "atc uses half_pixel coordinates, where ONNX means asymmetric"
        yield differs(
            reason, "Export at opset 11 or later, which states the rule.", of_the_file=True
        )
    if mode == "cubic" and attrs.get("cubic_coeff_a", -0.75) != -0.75:
        reason = f"atc takes cubic_coeff_a as -0.75, and not {attrs['cubic_coeff_a']:g}"
        yield differs(reason, *by_hand)
    if mode == "cubic" and attrs.get("exclude_outside"):
        yield differs("atc drops exclude_outside", *by_hand)
    if mode != "nearest" and attrs.get("antialias") and any(axis.scale < 1 for axis in axes):
        yield differs("atc drops antialias", *by_hand)
    if attrs.get("coordinate_transformation_mode") == CROP and attrs.get("extrapolation_value"):
        yield differs("atc drops extrapolation_value", *by_hand)
