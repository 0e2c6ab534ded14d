"""PyTorch's `interpolate` and its gradients, under the many names that the vendor gives them.

A form is a row of a table: its ports, its attributes, and its filter.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from gelite.core.data import memory
from gelite.core.declaration.attributes import REQUIRED, Attr, Check, Kind
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import Situation
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import FLOATS, Array, float32, float64, uint8
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.rules import Ints, require_rank
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.core.tracing import Traced
from gelite.ops.image.resampling import InterpolationMatrix, cubic, through
from gelite.ops.image.sampling.resize import interpolation
from gelite.ops.image.windows import IMAGE_FORMAT, entries
from gelite.ops.operands import index_input
from gelite.ops.parts import require_dims
from gelite.ops.ports import outputs_like

_Filter: TypeAlias = Callable[[int, int, float, bool], InterpolationMatrix]

_SIZES = entries(least=0)
_STEP = Check(
    "be finite and not negative", lambda x: bool(np.all(np.isfinite(x) & (np.array(x) >= 0)))
)
_UNCONFIRMED = (
    "A scale is new over old, as in PyTorch. That it is not the reciprocal is unconfirmed."
)
_WIDEST = 2**27  # taps in one table


def _matrix(old: int, cells: Array, weights: Array) -> InterpolationMatrix:
    """From tables of [new, taps]."""
    targets, taps = np.nonzero((cells >= 0) & (cells < old))
    return InterpolationMatrix(
        old, len(cells), targets, cells[targets, taps], weights[targets, taps]
    )


def _step(old: int, new: int, scale: float, align_corners: bool) -> float:
    """The distance between new cells, in old ones."""
    if align_corners:
        return (old - 1) / (new - 1) if new > 1 else 0.0
    return min(1 / scale, 2.0**31) if scale else old / new


def _centres(old: int, new: int, scale: float, align_corners: bool) -> Array:
    shift = 0 if align_corners else 0.5
    return (np.arange(new) + shift) * _step(old, new, scale, align_corners) - shift


def _nearest(offset: float, old: int, new: int, scale: float, _: bool) -> InterpolationMatrix:
    step = np.float32(_step(old, new, scale, False))  # PyTorch picks cells in float32
    at = (np.arange(new, dtype=float32) + np.float32(offset)) * step
    return InterpolationMatrix.copying(old, np.minimum(at, old - 1).astype(int))


def _linear(old: int, new: int, scale: float, align_corners: bool) -> InterpolationMatrix:
    at = (
        np.arange(new)
        if old == new
        else np.clip(_centres(old, new, scale, align_corners), 0, old - 1)
    )
    before, share = np.divmod(at[:, None], 1)
    return _matrix(
        old, np.where(share > 0, [0, 1], [0, -old]) + before.astype(int), np.c_[1 - share, share]
    )


def triangle(distance: Array) -> Array:
    return np.asarray(np.maximum(1 - np.abs(distance), 0))


def _cubic(old: int, new: int, scale: float, align_corners: bool) -> InterpolationMatrix:
    before, share = np.divmod(_centres(old, new, scale, align_corners)[:, None], 1)
    steps = np.arange(-1, 3)
    return _matrix(
        old, np.clip(before + steps, 0, old - 1).astype(int), cubic(share - steps, -0.75)
    )


def filtered(
    old: int, centres: Array, radius: float, stretch: float, kernel: Callable[[Array], Array]
) -> InterpolationMatrix:
    """Means under a kernel that is `stretch` times its own width. Cell `i` lies at `i + 0.5`."""
    taps = int(min(2 * radius * stretch + 2, old))
    if taps * len(centres) > _WIDEST:
        raise UnsupportedError(f"a filter may have at most {_WIDEST} taps in all")
    firsts = np.clip(np.floor(centres - radius * stretch), 0, old - taps).astype(int)
    cells = firsts[:, None] + np.arange(taps)
    weights = kernel((cells + 0.5 - centres[:, None]) / stretch)
    totals = weights.sum(1, keepdims=True)
    return _matrix(old, np.where(weights != 0, cells, -1), weights / np.where(totals, totals, 1))


def _antialiased(
    radius: int,
    kernel: Callable[[Array], Array],
    old: int,
    new: int,
    scale: float,
    align_corners: bool,
) -> InterpolationMatrix:
    if old == new:
        return InterpolationMatrix.copying(old, np.arange(old))
    step = _step(old, new, scale, align_corners)
    return filtered(old, (np.arange(new) + 0.5) * step, radius, max(step, 1), kernel)


_FILTERS: dict[str, _Filter] = {
    "nearest": partial(_nearest, 0),
    "nearest-exact": partial(_nearest, 0.5),
    "linear": _linear,
    "cubic": _cubic,
    "antialiased linear": partial(_antialiased, 1, triangle),
    "antialiased cubic": partial(_antialiased, 2, partial(cubic, slope=-0.5)),
}


def _attr(marked: str, axes: int) -> Attr:
    """A name that ends in `=` has a default."""
    name = marked.removesuffix("=")
    if name in ("align_corners", "exact_mode", "half_pixel_centers"):
        return Attr(name, Kind.BOOL, False)
    if name == "data_format":
        return Attr(name, Kind.STRING, "NCHW", IMAGE_FORMAT, from_context=True)
    if name.endswith("size"):
        return Attr(name, Kind.INTS, () if "=" in marked else REQUIRED, _SIZES)
    kind, default = (Kind.FLOATS, (0.0,) * axes) if name == "scales" else (Kind.FLOAT, 0.0)
    return Attr(name, kind, default if "=" in marked else REQUIRED, _STEP)


def _scales(attrs: Mapping[str, Any], axes: int) -> Sequence[float]:
    single = [
        value for name, value in attrs.items() if name.startswith("scale") and name != "scales"
    ]
    scales = single or attrs.get("scales") or [0.0] * axes
    if len(scales) != axes:
        raise ArgumentError(f"scales must have {axes} entries, got {list(scales)}")
    return [1 / x if x else 0 for x in scales] if "exact_mode" in attrs else scales


def _new_sizes(old: Shape, given: Ints, scales: Sequence[float]) -> Shape:
    new = (
        given
        if any(given)
        else tuple(int(min(n * x, 2**31)) for n, x in zip(old, scales, strict=True))
    )
    if len(new) != len(old) or not 0 < min(*new, *old) <= max(*new, *old) < 2**31:
        raise ArgumentError(
            f"the old and new sizes must be {len(old)} positive ones, "
            f"got {list(old)} and {list(new)}"
        )
    return new


def _form(name: str, ports: str, attrs: str, mode: str, axes: int) -> None:
    """`ports` ends with the output. A second input is the new `size`, or a gradient's old image."""
    first, *others, output = ports.split()
    back, declared = "grad" in first, [_attr(each, axes) for each in attrs.split()]
    inputs = [Input(first, (*FLOATS, uint8) if mode.startswith("nearest") else FLOATS)]
    inputs += [
        Input(x, like=first, also=FLOATS) if back else index_input(x, domain=_output_sizes)
        for x in others
    ]

    def decompose(x: Traced, other: Traced | None = None, **given: Any) -> Traced:
        require_rank(first, x.spec, axes + 2)
        start = 1 if given.get("data_format") == "NHWC" else 2
        span, scales = slice(start, start + axes), _scales(given, axes)
        if back:
            image = other.shape if other else given["input_size"]
            require_rank("the input", TensorSpec(image, x.dtype), axes + 2)
            old, new = (
                image[span],
                _new_sizes(image[span], given.get("output_size", x.shape[span]), scales),
            )
            require_dims(first, x, *image[:start], *new, *image[span.stop :])
        else:
            old = x.shape[span]
            new = _new_sizes(old, other.ints() if other else given["output_size"], scales)
        memory.allocator(old if back else new, float64)
        return through(
            x.astype(float32) if x.dtype == uint8 else x,
            dict(enumerate(_matrices(mode, old, new, scales, given), start)),
            back=back,
        ).astype(x.dtype)

    over = f"{axes} axes" if axes > 1 else "1 axis"
    subject = f'PyTorch\'s `interpolate` over {over}, in the mode "{mode}"'
    decompose.__doc__ = (
        f"{'The gradient of the input of ' * back}{subject}.\n\n"
        "A scale sets the step between cells, and if it is 0 the sizes do. Sizes that are not "
        "given follow from the scales."
    ) + _NOTES.get(name, "")
    composed(
        name,
        inputs=inputs,
        outputs=outputs_like(output, first),
        attrs=declared,
        choices=[_UNCONFIRMED] * (name not in _NOTES),
        grade=Grade.PEER,
    )(decompose)


def _matrices(
    mode: str, old: Shape, new: Shape, scales: Sequence[float], attrs: Mapping[str, Any]
) -> list[InterpolationMatrix]:
    align_corners = attrs.get("align_corners", False)
    if "half_pixel_centers" in attrs:
        grid = align_corners, attrs["half_pixel_centers"]
        if all(grid):
            raise ArgumentError("align_corners and half_pixel_centers must not both be true")
        return [
            interpolation(size, new_size, grid[0], grid[1], scale)
            for size, new_size, scale in zip(old, new, scales, strict=True)
        ]
    make = _FILTERS["nearest-exact" if attrs.get("exact_mode") else mode]
    return [make(*each, align_corners) for each in zip(old, new, scales, strict=True)]


def _output_sizes(s: Situation) -> Array:
    start = 1 if s.attrs.get("data_format") == "NHWC" else 2
    return np.array(s.output()[start : start + math.prod(s.shape)])


_NOTES = {
    "UpsampleNearest": ' Here a scale is old over new, and `exact_mode` means "nearest-exact".',
    "ResizeBilinearV2Grad": " The cells lie where ResizeBilinearV2 has them.",
}
_PLANE = "output_size align_corners scales_h scales_w"
_PLANE_BACK = "output_size input_size align_corners scales_h scales_w"
_NEAREST_BACK = "output_size input_size scales_h scales_w"
_VOLUME_BACK = "input_size output_size= scales="
_BACK, _LIKE = "grad_output grad_input", "grads original_image y"

UPSAMPLINGS = [
    ("UpsampleLinear1d", "x size y", "align_corners scale", "linear", 1),
    ("ResizeLinear", "x size y", "align_corners scale=", "linear", 1),
    ("ResizeLinearGrad", _LIKE, "align_corners scale=", "linear", 1),
    ("UpsampleNearest", "x y", "output_size scales_h= scales_w= exact_mode", "nearest", 2),
    ("UpsampleNearest2dGrad", _BACK, _NEAREST_BACK, "nearest", 2),
    ("UpsampleNearestExact2dGrad", _BACK, _NEAREST_BACK, "nearest-exact", 2),
    ("UpsampleBilinear2d", "x size y", "align_corners scales", "linear", 2),
    ("UpsampleBilinear2dGrad", _BACK, _PLANE_BACK, "linear", 2),
    (
        "ResizeBilinearV2Grad",
        _LIKE,
        "align_corners half_pixel_centers scales= data_format",
        "linear",
        2,
    ),
    ("UpsampleBilinear2dAA", "input output", _PLANE, "antialiased linear", 2),
    ("UpsampleBilinear2dAABackward", _BACK, _PLANE_BACK, "antialiased linear", 2),
    ("UpsampleBicubic2d", "input output", _PLANE, "cubic", 2),
    ("ResizeBicubicV2", "x size y", "align_corners scales= data_format", "cubic", 2),
    ("ResizeBicubicV2Grad", _LIKE, "align_corners scales= data_format", "cubic", 2),
    (
        "UpsampleBicubic2dAA",
        "x y",
        "output_size align_corners scales_h= scales_w=",
        "antialiased cubic",
        2,
    ),
    ("UpsampleBicubic2dAAGrad", _BACK, _PLANE_BACK, "antialiased cubic", 2),
    ("UpsampleNearest3d", "x y", "output_size= scales=", "nearest", 3),
    ("UpsampleNearest3dGrad", "grad_output y", _VOLUME_BACK, "nearest", 3),
    ("UpsampleNearestExact3d", "x y", "output_size scale_d= scale_h= scale_w=", "nearest-exact", 3),
    ("UpsampleNearestExact3dGrad", "grad_output y", _VOLUME_BACK, "nearest-exact", 3),
    (
        "ResizeUpsampleTrilinear",
        "input output",
        "output_size align_corners scales_d scales_h scales_w",
        "linear",
        3,
    ),
    (
        "UpsampleTrilinear3dBackward",
        _BACK,
        "output_size input_size align_corners scale_d scale_h scale_w",
        "linear",
        3,
    ),
]
for _row in UPSAMPLINGS:
    _form(*_row)
