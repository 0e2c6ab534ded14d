"""Cases of the operators on images that serve ONNX, and of GE's that are built on them."""

import math

import numpy as np

from gelite.core.dtypes import float16, float32, int32, int64
from gelite.ops.image.onnx_windows import sweeps
from gelite.ops.image.windows import places_of
from gelite.verify.samples.draw import Arguments, Draw, largest, largest_of, sampler

_USUAL = (float32, float16)


def _image(draw: Draw, rank: int) -> Arguments:
    sizes = [draw.integer(5, 9) for _ in range(rank)]
    batch = 0 if draw.empty else 10_000 // math.prod(sizes) if draw.large else 2
    return {"x": draw.tensor((batch, 2 * draw.integer(1, 3), *sizes))}


def _placement(draw: Draw, rank: int) -> Arguments:
    return {
        "strides": tuple(draw.integer(1, 3) for _ in range(rank)),
        "dilations": tuple(draw.choice(1, 1, 2) for _ in range(rank)),
        "pads": tuple(draw.integer(0, 1) for _ in range(2 * rank)),
    }


def _kernel(draw: Draw, rank: int) -> tuple[int, ...]:
    return tuple(draw.integer(2, 3) for _ in range(rank))


@sampler("internal.OnnxMaxPoolIndices", dtypes=_USUAL)
def _window(draw: Draw) -> Arguments:
    rank = draw.integer(1, 3)
    window = {"kernel_shape": _kernel(draw, rank), "ceil_mode": draw.flag()}
    return _image(draw, rank) | _placement(draw, rank) | window


@sampler("internal.OnnxPool", dtypes=_USUAL, terms=largest_of("x"))
def _pool(draw: Draw) -> Arguments:
    return {
        **_window(draw),
        "mode": draw.choice("max", "average"),
        "count_include_pad": draw.flag(),
    }


@sampler("internal.OnnxMaxUnpool", dtypes=_USUAL)
def _unpool(draw: Draw) -> Arguments:
    x = _image(draw, 2)["x"]
    indices = draw.rng.permutation(4 * x.size)[: x.size].reshape(x.shape)
    return {"x": x, "indices": indices, "kernel_shape": (2, 2), "strides": (2, 2)}


@sampler("internal.Resample", dtypes=_USUAL, terms=lambda arguments: 16 * largest(arguments["x"]))
def _resample(draw: Draw) -> Arguments:
    shape = draw.shape()
    axes = sorted({draw.axis(len(shape)) % len(shape) for _ in range(2)})
    taps = [(draw.integer(1, 9 if draw.large else 33), draw.integer(1, 4)) for _ in axes]
    return {
        "x": draw.tensor(shape),
        "indices": [draw.integers(t, -1, shape[a], int32) for a, t in zip(axes, taps, strict=True)],
        "weights": draw.choice([], [draw.rng.uniform(-1, 1, each) for each in taps]),
        "axes": axes,
    }


@sampler("internal.OnnxResize", dtypes=_USUAL, terms=lambda arguments: 8 * largest(arguments["x"]))
def _resize(draw: Draw) -> Arguments:
    rank = draw.integer(1, 3)
    return {
        **_image(draw, rank),
        "sizes": draw.integers((rank,), 1, 12, int64),
        "axes": tuple(range(2, 2 + rank)),
        "mode": draw.choice("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": draw.choice("half_pixel", "align_corners", "asymmetric"),
    }


@sampler("internal.OnnxCol2Im", dtypes=_USUAL)
def _col2im(draw: Draw) -> Arguments:
    rank = draw.integer(1, 3)
    image, block, placement = (5,) * rank, _kernel(draw, rank), _placement(draw, rank)
    blocks = math.prod(places_of(sweeps(image, block, **placement)))
    x = draw.tensor((0 if draw.empty else 2, 3 * math.prod(block), blocks))
    return {"x": x, "image_shape": np.array(image), "block_shape": np.array(block), **placement}


def _deform_terms(arguments: Arguments) -> float:
    return 8 * largest(arguments["x"]) * largest(arguments["filter"])


@sampler("internal.OnnxDeformConv", dtypes=_USUAL, terms=_deform_terms)
def _deform_conv(draw: Draw) -> Arguments:
    x, taps, placement = _image(draw, 2)["x"], _kernel(draw, 2), _placement(draw, 2)
    group, image = draw.choice(1, 2), places_of(sweeps(x.shape[2:], taps, **placement))
    return {
        "x": x,
        "filter": draw.tensor((4, x.shape[1] // group, *taps)),
        "offset": draw.tensor((len(x), 2 * math.prod(taps), *image)),
        "mask": draw.choice(None, draw.tensor((len(x), math.prod(taps), *image))),
        "group": group,
        **placement,
    }


@sampler("internal.OnnxNonMaxSuppression")
def _suppression(draw: Draw) -> Arguments:
    count = 0 if draw.empty else draw.size(65)
    return {
        "boxes": draw.uniform((2, count, 4), 0, 4),
        "scores": draw.tensor((2, 3, count)),
        "most": draw.integers((), 1, 20, int64),
        "iou_threshold": draw.uniform((), 0.1, 0.9),
        "center_point_box": draw.integer(0, 1),
    }


@sampler("internal.OnnxRoiAlign", dtypes=_USUAL, terms=largest_of("x"))
def _roi_align(draw: Draw) -> Arguments:
    count = 0 if draw.empty else draw.size(9)
    return {
        "x": draw.tensor((2, 3, 8, 9)),
        "rois": np.sort(draw.uniform((count, 2, 2), 0, 9), 1).reshape(count, 4),
        "batch_indices": draw.integers((count,), 0, 1, int64),
        "output_height": draw.integer(1, 3),
        "sampling_ratio": draw.integer(0, 2),
        "mode": draw.choice("avg", "max"),
    }


@sampler("internal.OnnxMaxRoiPool", dtypes=_USUAL)
def _roi_pool(draw: Draw) -> Arguments:
    drawn = _roi_align(draw)
    rois = np.column_stack([draw.array(drawn["batch_indices"]), drawn["rois"]])
    return {"x": drawn["x"], "rois": rois, "pooled_shape": (2, 3)}


@sampler("Resize", dtypes=_USUAL, terms=lambda arguments: 8 * largest(arguments["x"]))
def _ge_resize(draw: Draw) -> Arguments:
    drawn = _resize(draw)
    del drawn["axes"]
    return {**drawn, "sizes": np.array([*drawn["x"].shape[:2], *drawn["sizes"]])}


@sampler("ROIAlign", dtypes=_USUAL, terms=largest_of("features"))
def _ge_roi_align(draw: Draw) -> Arguments:
    drawn = _roi_align(draw)
    numbered = np.column_stack([draw.array(drawn["batch_indices"]), drawn["rois"]])
    apart = {"rois": drawn["rois"], "rois_n": drawn["batch_indices"].astype(int32)}
    return {
        "features": drawn["x"],
        **draw.choice({"rois": numbered}, apart),
        "spatial_scale": draw.choice(1.0, 0.5),
        "pooled_height": drawn["output_height"],
        "pooled_width": 2,
        "sample_num": drawn["sampling_ratio"],
        "roi_end_mode": draw.integer(0, 2),
    }


@sampler("NonMaxSuppressionV6", dtypes=(float32,))
def _by_class(draw: Draw) -> Arguments:
    drawn = _suppression(draw)
    most = drawn.pop("most").astype(int32)
    return {**drawn, "max_output_size": most, "max_boxes_size": draw.choice(0, 5, 200)}


@sampler("NonMaxSuppression", dtypes=(float32,))
def _one_class(draw: Draw) -> Arguments:
    drawn = _suppression(draw)
    return {
        "boxes": drawn["boxes"][0],
        "scores": drawn["scores"][0, 0],
        "max_output_size": drawn["most"].astype(int32),
        "iou_threshold": draw.choice(0.25, 0.5),
    }


@sampler("Col2im", dtypes=_USUAL)
def _fold(draw: Draw) -> Arguments:
    block, placement = _kernel(draw, 2), _placement(draw, 2)
    placement["pads"] = placement["pads"][:2] * 2
    blocks = math.prod(places_of(sweeps((5, 6), block, **placement)))
    return {
        "grad_out": draw.tensor((0 if draw.empty else 2, 3, math.prod(block), blocks)),
        "output_size": np.array([5, 6], int32),
        "kernel_size": block,
        "dilation": placement["dilations"],
        "padding": placement["pads"][:2],
        "stride": placement["strides"],
    }


def _volume_window(draw: Draw) -> Arguments:
    x, placement = _image(draw, 3)["x"], _placement(draw, 3)
    data_format = draw.choice("NCDHW", "NDHWC")
    return {
        "x": np.ascontiguousarray(np.moveaxis(x, 1, data_format.index("C"))),
        "ksize": _kernel(draw, 3),
        "strides": placement["strides"],
        "pads": tuple(np.repeat(placement["pads"][:3], 2).tolist()),
        "data_format": data_format,
    }


@sampler("MaxPool3D", dtypes=_USUAL)
def _max_pool_3d(draw: Draw) -> Arguments:
    own = {"dilation": _placement(draw, 3)["dilations"], "ceil_mode": draw.integer(0, 1)}
    return {**_volume_window(draw), **own, "padding": "CALCULATED"}


@sampler("AvgPool3D", dtypes=_USUAL, terms=largest_of("x"))
def _average_pool_3d(draw: Draw) -> Arguments:
    flags = {"ceil_mode": draw.flag(), "count_include_pad": draw.flag()}
    return {**_volume_window(draw), **flags, "divisor_override": draw.choice(0, 0, 30)}


@sampler("DeformableConv2D", dtypes=_USUAL, terms=_deform_terms)
def _deformable(draw: Draw) -> Arguments:
    drawn, parts = _deform_conv(draw), draw.choice(1, 2)
    batch, channels, *image = drawn["offset"].shape
    top, left, bottom, right = drawn["pads"]
    return {
        "x": drawn["x"],
        "filter": drawn["filter"],
        "offsets": draw.tensor((batch, channels // 2 * 3 * parts, *image)),
        "bias": draw.choice(None, draw.tensor((4,))),
        **{name: (1, 1, *drawn[name]) for name in ("strides", "dilations")},
        "pads": (top, bottom, left, right),
        "groups": drawn["group"],
        "deformable_groups": parts,
        "data_format": "NCHW",
    }


@sampler("RoiExtractor", dtypes=_USUAL, terms=lambda arguments: 4.0)
def _extractor(draw: Draw) -> Arguments:
    count, levels = 0 if draw.empty else draw.size(9), draw.integer(1, 3)
    corners = np.sort(draw.uniform((count, 2, 2), 0, 30), 1).reshape(count, 4)
    return {
        "features": [draw.tensor((2, 3, 16 >> level, 16 >> level)) for level in range(levels)],
        "rois": np.column_stack([draw.array(draw.integers((count,), 0, 1, int64)), corners]),
        "finest_scale": 3,
        "spatial_scale": (0.5, 0.25, 0.125),
        "pooled_height": 2,
        "pooled_width": 3,
        "sample_num": draw.integer(0, 2),
        "aligned": draw.flag(),
    }


@sampler("BatchMultiClassNonMaxSuppression")
def _all_classes(draw: Draw) -> Arguments:
    count = 0 if draw.empty else draw.size(65)
    corners = draw.uniform((2, count, draw.choice(1, 3), 4), 0, 3) + draw.array(
        np.array([0, 0, 2, 2])
    )
    return {
        "boxes": corners,
        "scores": draw.uniform((2, count, 3), 0, 1),
        "score_threshold": 0.25,
        "iou_threshold": draw.choice(0.25, 0.5),
        "max_size_per_class": draw.integer(1, 9),
        "max_total_size": draw.integer(1, 20),
    }


@sampler("Yolo")
def _yolo(draw: Draw) -> Arguments:
    boxes, classes = draw.integer(1, 3), draw.integer(1, 4)
    shape = (0 if draw.empty else 2, (5 + classes) * boxes, draw.size(9), 4)
    return {"x": draw.tensor(shape), "boxes": boxes, "classes": classes}


@sampler("RoiAlignRotated", terms=lambda arguments: 4.0)
def _rotated_regions(draw: Draw) -> Arguments:
    count = 0 if draw.empty else draw.size(9)
    images = draw.array(draw.integers((1, count), 0, 1, int64))
    return {
        "x": draw.tensor((2, 7, 9, 3)),
        "rois": np.vstack([images, draw.uniform((5, count), 0, 15)]),
        "pooled_h": 2,
        "pooled_w": 3,
        "spatial_scale": 0.5,
        "sampling_ratio": draw.integer(0, 2),
        "aligned": draw.flag(),
        "clockwise": draw.flag(),
    }
