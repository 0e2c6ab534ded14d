"""TensorFlow's ways to read NHWC images at other places."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gelite.core.data import memory
from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import ANY, POSITIVE, Bounds, Situation, index_into
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import (
    FLOATS,
    INDICES,
    Array,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    uint8,
    uint16,
)
from gelite.core.errors import ArgumentError
from gelite.core.rules import dims_agree, require_rank, require_shape, shape_from_value
from gelite.core.tensor_spec import NotKnownYet, Shape, TensorSpec
from gelite.core.tracing import Traced
from gelite.ops.image.resampling import cubic, through
from gelite.ops.image.sampling.upsampling import filtered, triangle
from gelite.ops.image.windows import require_cells
from gelite.ops.indexing.indices import require_indices
from gelite.ops.operands import index_input
from gelite.ops.parts import require_dims
from gelite.ops.ports import attributes, choice, outputs_like, outputs_of

_IMAGES = (*FLOATS, uint8, uint16, int8, int16, *INDICES)


def _two_sizes(name: str, size: TensorSpec, least: int = 1) -> Shape:
    require_shape(name, size, (2,))
    if any(0 <= each < least for each in shape_from_value(name, size)):
        raise ArgumentError(f"{name} must be at least {least} each way, got {list(size.ints())}")
    return shape_from_value(name, size)


def _size(name: str) -> Input:
    return index_input(name, domain=lambda s: np.array(s.output()[1:3]))


def _require_images(name: str, x: TensorSpec) -> None:
    require_rank(name, x, 4)
    require_cells(name, x.shape, x.shape[1:3])


def _pixels(images: Array, batch: Array, rows: Array, columns: Array) -> Array:
    """At whole coordinates, with 0 outside the image."""
    _, height, width, channels = images.shape
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    places = np.where(inside, (batch * height + rows) * width + columns, 0).astype(np.intp)
    seen = images.reshape(len(images) * height * width, channels).take(places, 0)
    return np.where(inside[..., None], seen, 0)


def _interpolated(images: Array, batch: Array, y: Array, x: Array, bilinear: bool) -> Array:
    if not bilinear:
        return _pixels(images, batch, *(np.trunc(at + np.copysign(0.5, at)) for at in (y, x)))
    (top, down), (left, across) = (
        np.divmod(np.nan_to_num(at.astype(float64), nan=-9), 1) for at in (y, x)
    )
    lines = [
        _pixels(images, batch, row, left) * (1 - across[..., None])
        + _pixels(images, batch, row, left + (across > 0)) * across[..., None]
        for row in (top, top + (down > 0))
    ]
    return np.asarray(lines[0] * (1 - down[..., None]) + lines[1] * down[..., None])


_IN_FLOAT32 = "Positions are computed in float32, as in TensorFlow."


def _crop_infer(
    x: TensorSpec, boxes: TensorSpec, box_index: TensorSpec, size: TensorSpec, **_: Any
) -> TensorSpec:
    _require_images("x", x)
    require_rank("box_index", box_index, 1)
    require_shape("boxes", boxes, (*box_index.shape, 4), "box_index")
    return boxes.with_shape((boxes.shape[0], *_two_sizes("crop_size", size), x.shape[3]))


@operator(
    "CropAndResize",
    inputs=[
        Input("x", _IMAGES),
        Input("boxes", (float32, float16), domain=Bounds(ANY, (0, 1))),
        Input("box_index", (int32,), domain=index_into("x", 0)),
        _size("crop_size"),
    ],
    outputs=outputs_like("y", "boxes"),
    attrs=[*attributes(extrapolation_value=0.0), choice("method", "bilinear", "nearest")],
    infer=_crop_infer,
    check=lambda x, _, box_index, *__, **___: require_indices(
        "box_index", box_index, len(x), from_end=False
    ),
    choices=[_IN_FLOAT32],
    grade=Grade.PEER,
)
def _crop_and_resize(
    x: Array,
    boxes: Array,
    box_index: Array,
    size: Array,
    *,
    extrapolation_value: float,
    method: str,
) -> Array:
    """Each box (y1, x1, y2, x2) of its image, sampled at `crop_size` points from corner to corner.

    0 and 1 are the centres of the outer pixels. A point beyond them gives `extrapolation_value`.
    """
    places = []
    for axis, count in enumerate(size.tolist()):
        first, last, extent = *boxes.astype(float32).T[axis::2, :, None], x.shape[1 + axis] - 1
        steps = np.arange(count, dtype=float32) * ((last - first) * extent / max(count - 1, 1))
        places.append(first * extent + steps if count > 1 else 0.5 * (first + last) * extent)
    rows, columns = places[0][:, :, None], places[1][:, None]
    inside = (rows >= 0) & (rows <= x.shape[1] - 1) & (columns >= 0) & (columns <= x.shape[2] - 1)
    y = _interpolated(x, box_index[:, None, None], rows, columns, method == "bilinear")
    return np.where(inside[..., None], y, extrapolation_value)


def _transform_infer(
    images: TensorSpec, transforms: TensorSpec, size: TensorSpec, **_: str
) -> TensorSpec:
    _require_images("images", images)
    single = transforms.rank == 2 and dims_agree(transforms.shape[0], 1)
    require_shape("transforms", transforms, (1 if single else images.shape[0], 8), "images")
    return images.with_shape((images.shape[0], *_two_sizes("output_shape", size), images.shape[3]))


def _brought_inside(at: Array, size: int, fill_mode: str) -> Array:
    if fill_mode == "CONSTANT":
        return at
    if fill_mode == "REFLECT":
        folded = np.where(at < 0, -np.fmod(at, 2 * size) - 1, np.fmod(at, 2 * size))
        mirrored = np.where(
            folded >= np.where(at < 0, size - 1, size), 2 * size - 1 - folded, folded
        )
        at = np.where((at < 0) | (at > size - 1), mirrored, at)
    elif fill_mode == "WRAP" and size > 1:
        turns = np.trunc(np.abs(at) / (size - 1))
        at = np.where(
            at < 0, at + size * (turns + 1), np.where(at > size - 1, at - size * turns, at)
        )
    return np.clip(at, 0, size - 1)


def _near_identity(s: Situation) -> Array:
    spread = np.resize([0.2, 0.2, 2, 0.2, 0.2, 2, 1e-4, 1e-4], s.shape)
    return np.asarray(
        np.resize([1, 0, 0, 0, 1, 0, 0, 0], s.shape) + spread * s.rng.uniform(-1, 1, s.shape)
    )


@operator(
    "ImageProjectiveTransform",
    inputs=[
        Input("images", _IMAGES),
        Input("transforms", (float32,), domain=_near_identity),
        _size("output_shape"),
    ],
    outputs=outputs_like("transformed_images", "images"),
    attrs=[
        Attr("interpolation", Kind.STRING, check=one_of("NEAREST", "BILINEAR")),
        choice("fill_mode", "CONSTANT", "REFLECT", "WRAP", "NEAREST"),
    ],
    infer=_transform_infer,
    choices=[_IN_FLOAT32],
    grade=Grade.PEER,
)
def _projective_transform(
    images: Array, transforms: Array, size: Array, *, interpolation: str, fill_mode: str
) -> Array:
    """The pixel (x, y) is read at `(a0 * x + a1 * y + a2, b0 * x + b1 * y + b2) / k`, where
    `k = c0 * x + c1 * y + 1`. A row of `transforms` holds those eight numbers.

    `fill_mode` says what lies outside the image; the constant is 0.
    """
    t = transforms.astype(float32).T[:, :, None, None]
    y, x = np.indices(size.tolist(), float32, sparse=True)
    k = t[6] * x + t[7] * y + 1
    rows, columns = (
        _brought_inside((t[i] * x + t[i + 1] * y + t[i + 2]) / k, images.shape[axis], fill_mode)
        for i, axis in ((3, 1), (0, 2))
    )
    batch = np.arange(len(images))[:, None, None]
    return np.where(
        k[..., None] == 0,
        0,
        _interpolated(images, batch, rows, columns, interpolation == "BILINEAR"),
    )


def _glimpse_infer(
    images: TensorSpec, size: TensorSpec, offsets: TensorSpec, **_: Any
) -> TensorSpec:
    _require_images("input", images)
    require_shape("offsets", offsets, (images.shape[0], 2), "input")
    return images.with_shape((images.shape[0], *_two_sizes("size", size, 0), images.shape[3]))


@operator(
    "ExtractGlimpseV2",
    inputs=[
        Input("input", (float32,)),
        _size("size"),
        Input("offsets", (float32,), domain=Bounds(ANY, (0, 0.5))),
    ],
    outputs=outputs_like("glimpse", "input"),
    attrs=[
        *attributes(centered=True, normalized=True, uniform_noise=True),
        choice("noise", "uniform", "gaussian", "zero"),
    ],
    infer=_glimpse_infer,
    choices=[
        'Random noise has no right value, so a window that leaves its image needs `noise="zero"`.'
    ],
    grade=Grade.PEER,
)
def _glimpse(
    images: Array,
    size: Array,
    offsets: Array,
    *,
    centered: bool,
    normalized: bool,
    uniform_noise: bool,
    noise: str,
) -> Array:
    """A window of `size` from each image, at its (y, x) in `offsets`.

    That is the window's first corner, which `normalized` gives as a share of the image, and
    `centered` counts from the image's centre. With both, it is the window's centre, from -1 to 1.
    """
    extent, at = np.array(images.shape[1:3], float32), offsets.astype(float32)
    at = at * extent if normalized else at
    if centered:
        at = at / 2 + extent / 2 - size.astype(float32) / 2 if normalized else at + extent / 2
    first = np.trunc(at)
    if noise != "zero" and size.all() and not ((first >= 0) & (first + size <= extent)).all():
        raise ArgumentError(f'noise must be "zero" where a window leaves its image, got {noise!r}')
    rows, columns = np.indices(size.tolist(), sparse=True)
    batch = np.arange(len(images))[:, None, None]
    return _pixels(images, batch, first[:, :1, None] + rows, first[:, 1:, None] + columns)


def _lanczos(radius: int, x: Array) -> Array:
    return np.where(np.abs(x) > radius, 0, np.sinc(x) * np.sinc(x / radius))


def _mitchell(distance: Array) -> Array:
    x = np.abs(distance)
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, near, np.where(x < 2, far, 0))


# Each with its radius.
_KERNELS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    **{f"lanczos{radius}": (radius, partial(_lanczos, radius)) for radius in (3, 1, 5)},
    "gaussian": (1.5, lambda x: np.where(np.abs(x) < 1.5, np.exp(-2 * x * x), 0)),
    "box": (1, lambda x: np.heaviside(0.5 - np.abs(x), 0.5)),
    "triangle": (1, triangle),
    "keyscubic": (2, partial(cubic, slope=-0.5)),
    "mitchellcubic": (2, _mitchell),
}


@composed(
    "ScaleAndTranslate",
    inputs=[
        Input("images", _IMAGES),
        _size("size"),
        Input("scale", (float32,), by_value=True, domain=Bounds(POSITIVE.valid, (0.5, 2))),
        Input("translation", (float32,), by_value=True, domain=Bounds(ANY, (-1, 1))),
    ],
    outputs=outputs_of("y", float32),
    attrs=[choice("kernel_type", *_KERNELS), *attributes(antialias=True)],
    grade=Grade.PEER,
)
def _scale_and_translate(
    images: Traced,
    size: Traced,
    scale: Traced,
    translation: Traced,
    *,
    kernel_type: str,
    antialias: bool,
) -> Traced:
    """The images enlarged by `scale` and moved by `translation`, both (y, x), in a frame of `size`.

    With `antialias`, the kernel widens where an image shrinks. Outside the image lies 0.
    """
    _require_images("images", images.spec)
    require_dims("scale", scale, 2)
    require_dims("translation", translation, 2)
    if size.value is None or scale.value is None or translation.value is None:
        raise NotKnownYet
    if not (np.isfinite([scale.value, translation.value]).all() and (scale.value > 0).all()):
        raise ArgumentError(
            f"scale must be positive and translation finite, "
            f"got {scale.value} and {translation.value}"
        )
    sizes, (radius, kernel), matrices = _two_sizes("size", size.spec), _KERNELS[kernel_type], {}
    memory.allocator(sizes, float64)
    for axis, (new, factor, shift) in enumerate(
        zip(sizes, scale.value.tolist(), translation.value.tolist(), strict=True), 1
    ):
        old, centres = images.shape[axis], (np.arange(new) + 0.5 - shift) / factor
        centres = np.where((centres < 0) | (centres > old), -(2.0**40), centres)
        matrices[axis] = filtered(
            old, centres, radius, max(1 / factor, 1) if antialias else 1, kernel
        )
    return through(images.astype(float32), matrices)
