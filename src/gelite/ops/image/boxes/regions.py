"""GE's operators on regions and boxes, on the operators that serve ONNX."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least, between, one_of
from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import FRACTION, Bounds, Situation, index_into, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, INDICES, Array, float16, float32, int32
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints, require_one_element, require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.image.boxes.onnx_detection import bin_taps, require_regions
from gelite.ops.image.windows import entries, require_cells
from gelite.ops.parts import require_dims
from gelite.ops.ports import alike, attributes, choice, each_of, outputs_like

_BOXES = [Input("boxes", (float32, float16)), Input("scores", like="boxes")]
_SAMPLING = [Attr("sample_num", Kind.INT, 2, between(0, 4096)), choice("roi_end_mode", 1, 0, 2)]
_MOST = whole(0, 100)
_SELECTED = [Output("selected_indices", (int32,))]
_TIES = ["Overlaps are computed in float32, and of equal scores the earlier box wins."]


def _regions(s: Situation) -> Array | Bounds:
    """Boxes inside the image, after the number of an image if the rows are long enough."""
    if len(s.shape) != 2 or s.shape[1] != 5:
        return Bounds((-(2**20), 2**20), (0, 8))
    corners = np.sort(s.rng.uniform(0, 8, (s.shape[0], 2, 2)), 1).reshape(-1, 4)
    return np.column_stack([s.rng.integers(0, s.dim("features", 0) or 1, len(corners)), corners])


def _align_infer(
    features: TensorSpec,
    rois: TensorSpec,
    rois_n: TensorSpec | None,
    *,
    pooled_height: int,
    pooled_width: int,
    **_: Any,
) -> TensorSpec:
    require_rank("features", features, 4)
    require_shape("rois", rois, (UNKNOWN, 4 if rois_n else 5))
    if rois_n:
        require_shape("rois_n", rois_n, rois.shape[:1], to_match="rois")
    return features.with_shape((rois.shape[0], features.shape[1], pooled_height, pooled_width))


@composed(
    "ROIAlign",
    inputs=[
        Input("features", FLOATS),
        Input("rois", like="features", domain=_regions),
        Input("rois_n", (int32,), optional=True, domain=index_into("features", 0)),
    ],
    outputs=[Output("y", like="features")],
    attrs=[
        Attr("spatial_scale", Kind.FLOAT),
        Attr("pooled_height", Kind.INT, check=at_least(1)),
        Attr("pooled_width", Kind.INT, check=at_least(1)),
        *_SAMPLING,
        Attr("pool_mode", Kind.STRING, "avg", one_of("avg", "max")),
    ],
    infer=_align_infer,
    choices=["With `rois_n`, which then gives each region's image, `rois` has only the corners."],
    grade=Grade.PEER,
)
def roi_align(
    features: Traced,
    rois: Traced,
    rois_n: Traced | None,
    *,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sample_num: int,
    roi_end_mode: int,
    pool_mode: str,
) -> Traced:
    """Each region (image, x1, y1, x2, y2) of NCHW `features`, pooled from bilinear samples.

    A bin has `sample_num` samples each way, or with 0 as many as it is large. `roi_end_mode` 0 and
    2 are torchvision's `aligned=False` and `True`; 1 is like 0, with 1 added to x2 and y2.
    """
    if rois_n is None:
        images, rois = op.outputs("SplitV", rois, [1, 4], 1, num_split=2)
        rois_n = op.Reshape(images, [-1]).astype(int32)
    return op(
        "internal.OnnxRoiAlign",
        features,
        rois + np.array([0, 0, 1, 1]) if roi_end_mode == 1 else rois,
        rois_n,
        output_height=pooled_height,
        output_width=pooled_width,
        sampling_ratio=sample_num,
        spatial_scale=spatial_scale,
        mode=pool_mode,
        coordinate_transformation_mode="half_pixel" if roi_end_mode == 2 else "output_half_pixel",
    )


def _extractor_infer(
    features: tuple[TensorSpec, ...],
    rois: TensorSpec,
    *,
    spatial_scale: Sequence[float],
    **attrs: Any,
) -> TensorSpec:
    if not 0 < len(features) <= len(spatial_scale):
        raise ArgumentError(
            f"features must have 1 to {len(spatial_scale)} levels, one for each spatial_scale, "
            f"got {len(features)}"
        )
    first = _align_infer(features[0], rois, None, **attrs)
    for level in features[1:]:
        require_shape("features", level, (*features[0].shape[:2], UNKNOWN, UNKNOWN), "the first")
    return first


@composed(
    "RoiExtractor",
    inputs=[
        Input("features", FLOATS, dynamic=True),
        Input("rois", like="features", domain=Bounds((-(2**20), 2**20), (0, 0.9))),
    ],
    outputs=[Output("y", like="features")],
    attrs=[
        Attr("finest_scale", Kind.INT, 56, at_least(1)),
        Attr("roi_scale_factor", Kind.FLOAT, 0.0, one_of(0.0)),
        Attr("spatial_scale", Kind.FLOATS, (1 / 4, 1 / 8, 1 / 16, 1 / 32)),
        Attr("pooled_height", Kind.INT, 7, at_least(1)),
        Attr("pooled_width", Kind.INT, 7, at_least(1)),
        Attr("sample_num", Kind.INT, 0, between(0, 4096)),
        Attr("pool_mode", Kind.STRING, "avg", one_of("avg")),
        Attr("aligned", Kind.BOOL, True),
    ],
    infer=_extractor_infer,
    choices=["The prototype's `index` is not taken."],
    grade=Grade.PEER,
)
def extract_regions(
    features: tuple[Traced, ...],
    rois: Traced,
    *,
    finest_scale: int,
    roi_scale_factor: float,
    spatial_scale: Sequence[float],
    aligned: bool,
    **pooling: Any,
) -> Traced:
    """mmdetection's SingleRoIExtractor: ROIAlign of each region, on the level that suits its size.

    `features` are NCHW, the finest first. A region (image, x0, y0, x1, y1) has the level
    `floor(log2(sqrt(w * h) / finest_scale + 1e-6))`, as far as there is one.
    """
    _, left, top, right, bottom = op.outputs("Split", 1, rois, num_split=5)
    size = op.Sqrt((right - left) * (bottom - top)) / finest_scale + 1e-6
    reaches = [size >= 2**level for level in range(1, len(features))]
    pooled = []
    for level, (image, scale) in enumerate(zip(features, spatial_scale, strict=False)):
        # A region of another level shrinks to a point, which costs next to nothing.
        own = op.SelectV2(reaches[level - 1], rois, 0) if level else rois
        own = op.SelectV2(reaches[level], 0, own) if level < len(reaches) else own
        pooled.append(
            op.ROIAlign(image, own, spatial_scale=scale, roi_end_mode=2 * aligned, **pooling)
        )
    y = pooled[0]
    for reached, coarser in zip(reaches, pooled[1:], strict=True):
        y = op.SelectV2(op.Unsqueeze(reached, axes=[2, 3]), coarser, y)
    return y


def _by_class_infer(
    boxes: TensorSpec, scores: TensorSpec, *limits: Any, max_boxes_size: int, **_: Any
) -> TensorSpec:
    require_rank("scores", scores, 3)
    require_shape("boxes", boxes, (scores.shape[0], scores.shape[2], 4), to_match="scores")
    return TensorSpec((max_boxes_size or UNKNOWN, 3), int32)


@composed(
    "NonMaxSuppressionV6",
    inputs=[
        *_BOXES,
        Input("max_output_size", INDICES, optional=True, domain=_MOST),
        Input("iou_threshold", (float32,), optional=True, domain=FRACTION),
        Input("score_threshold", (float32,), optional=True),
    ],
    outputs=_SELECTED,
    attrs=[
        Attr("center_point_box", Kind.INT, 0, one_of(0, 1)),
        Attr("max_boxes_size", Kind.INT, 0, at_least(0)),
    ],
    infer=_by_class_infer,
    choices=[*_TIES, "A `max_boxes_size` above 0 is the number of rows; unused ones hold -1."],
    grade=Grade.ONNX,
)
def suppress_by_class(*inputs: Traced | None, center_point_box: int, max_boxes_size: int) -> Traced:
    """ONNX's NonMaxSuppression: rows of (image, class, box) for the best boxes of each image and
    class that score above `score_threshold`, and overlap no better one by over `iou_threshold`."""
    rows = op("internal.OnnxNonMaxSuppression", *inputs, center_point_box=center_point_box)
    if max_boxes_size:
        padded = op.PadV3(rows, [0, max_boxes_size, 0, 0], -1)
        rows = op.StridedSliceV2(padded, [0], [max_boxes_size], [0])
    return rows.astype(int32)


def _one_class_infer(
    boxes: TensorSpec, scores: TensorSpec, most: TensorSpec, *limits: TensorSpec, **_: Any
) -> TensorSpec:
    require_rank("scores", scores, 1)
    require_shape("boxes", boxes, (scores.shape[0], 4), to_match="scores")
    require_one_element("max_output_size", most)
    return TensorSpec((UNKNOWN,), int32)


@composed(
    "NonMaxSuppression",
    inputs=[*_BOXES, Input("max_output_size", (int32,), domain=_MOST)],
    outputs=_SELECTED,
    attrs=[Attr("iou_threshold", Kind.FLOAT, 0.5, between(0, 1))],
    infer=_one_class_infer,
    choices=_TIES,
    grade=Grade.PEER,
)
def suppress(boxes: Traced, scores: Traced, most: Traced, *, iou_threshold: float) -> Traced:
    """The positions of the best boxes (y1, x1, y2, x2), best first, of which none overlaps a
    better one by more than `iou_threshold`.

    >>> ops.NonMaxSuppression([[0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]], [0.5, 0.9, 0.1], 9)
    array([1, 2], dtype=int32)
    """
    batch = op.Unsqueeze(boxes, axes=[0]), op.Unsqueeze(scores, axes=[0, 1])
    rows = op("internal.OnnxNonMaxSuppression", *batch, most, iou_threshold)
    return op.GatherV2(rows, 2, 1).astype(int32)


def _align_gradient_infer(
    ydiff: TensorSpec,
    rois: TensorSpec,
    rois_n: TensorSpec | None,
    *,
    xdiff_shape: Ints,
    **attrs: Any,
) -> TensorSpec:
    features = ydiff.with_shape(xdiff_shape)
    require_cells("xdiff_shape", xdiff_shape, xdiff_shape[2:])
    require_shape(
        "ydiff", ydiff, _align_infer(features, rois, rois_n, **attrs).shape, "the regions"
    )
    return features


def _regions_of_gradient(s: Situation) -> Array | Bounds:
    return _regions(replace(s, shapes={"features": s.attrs.get("xdiff_shape", ())}))


@operator(
    "ROIAlignGrad",
    inputs=[
        *alike("ydiff rois", FLOATS, rois=_regions_of_gradient),
        Input(
            "rois_n",
            (int32,),
            optional=True,
            domain=lambda s: whole(0, s.integer("xdiff_shape") - 1),
        ),
    ],
    outputs=outputs_like("xdiff", "ydiff"),
    attrs=[
        Attr("xdiff_shape", Kind.INTS, check=entries(4, least=0)),
        *(Attr(name, Kind.INT, check=at_least(1)) for name in ("pooled_width", "pooled_height")),
        Attr("spatial_scale", Kind.FLOAT),
        *_SAMPLING,
    ],
    infer=_align_gradient_infer,
    grade=Grade.CONFIRMED,
)
def _roi_align_gradient(
    ydiff: Array,
    rois: Array,
    rois_n: Array | None,
    *,
    xdiff_shape: Ints,
    spatial_scale: float,
    sample_num: int,
    roi_end_mode: int,
    **_: int,
) -> Array:
    """The gradient of ROIAlign's `features`, whose shape is `xdiff_shape`, for the mean."""
    xdiff, shifted = np.zeros(xdiff_shape), roi_end_mode == 2
    images = rois[:, 0] if rois_n is None else rois_n
    corners = (
        rois[:, -4:] + np.array([0, 0, 1, 1]) * (roi_end_mode == 1)
    ) * spatial_scale - 0.5 * shifted
    require_regions(xdiff, images, corners)
    for grad, image, box in zip(ydiff, images.astype(int), corners, strict=True):
        spans, shares = [], []
        for start, end, bins, size in zip(
            box[1::-1], box[:1:-1], grad.shape[1:], xdiff_shape[2:], strict=True
        ):
            cells, weights = bin_taps(
                start, max(end - start, -np.inf if shifted else 1), bins, sample_num, size
            )
            first = cells.min(initial=size)
            matrix = np.zeros((bins, max(cells.max(initial=0) + 1 - first, 0)))
            np.add.at(
                matrix,
                (np.arange(bins)[:, None], cells - first),
                2 * weights / max(cells.shape[1], 1),
            )
            spans.append(slice(first, first + matrix.shape[1]))
            shares.append(matrix)
        xdiff[image, :, *spans] += shares[0].T @ grad @ shares[1]
    return xdiff


@composed(
    "ROIPooling",
    inputs=[
        *alike(
            "x rois",
            (float32, float16),
            rois=lambda s: _regions(replace(s, shapes={"features": s.shapes["x"]})),
        ),
        *each_of("roi_actual_num?", (int32,)),
    ],
    outputs=outputs_like("y", "x"),
    attrs=attributes(pooled_h=int, pooled_w=int, spatial_scale_h=float, spatial_scale_w=float),
    widen=False,
    choices=["Every region is pooled, whatever `roi_actual_num` says."],
    grade=Grade.PEER,
)
def _roi_pool(
    x: Traced,
    rois: Traced,
    _: Any,
    *,
    pooled_h: int,
    pooled_w: int,
    spatial_scale_h: float,
    spatial_scale_w: float,
) -> Traced:
    """torchvision's `roi_pool`, with a scale for each axis: the maximum of each bin of whole cells
    of each region (image, x1, y1, x2, y2), or 0 for an empty bin."""
    require_dims("rois", rois, UNKNOWN, 5)
    scaled = rois.astype(float32) * [1, *(spatial_scale_w, spatial_scale_h) * 2]
    return op(
        "internal.OnnxMaxRoiPool", x.astype(float32), scaled, pooled_shape=(pooled_h, pooled_w)
    ).astype(x.dtype)
