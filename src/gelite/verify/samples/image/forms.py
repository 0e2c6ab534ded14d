"""Cases of the upsamplings, of further poolings and convolutions, and of the work on boxes."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from gelite.backends import REFERENCE
from gelite.core.call import resolve
from gelite.core.declaration.registry import lookup
from gelite.core.dtypes import DEVICE_FLOATS, Array, float16, float32, int8, int32, is_float
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.ops.image.sampling.upsampling import UPSAMPLINGS
from gelite.verify.samples.draw import Arguments, Draw, largest, sampler
from gelite.verify.samples.patterns import Sizes, patterned, product_of, sum_of


def _largest_data(given: Arguments) -> float:
    tensors = (x for x in given.values() if isinstance(x, np.ndarray) and is_float(x.dtype))
    return 4 * max(map(largest, tensors), default=1)


def _upsampling(label: str, axes: int, draw: Draw) -> Arguments:
    schema = lookup(label).schema
    side = (600, 40, 12)[axes - 1] if draw.large else 1
    old = tuple(side + draw.integer(1, 6) for _ in range(axes))
    scales = [draw.choice(0.5, 1.5, 2.0, 2.3) for _ in old] if draw.flag() else [0.0] * axes
    new = tuple(
        max(int(n * x), 1) if x else draw.integer(n // 2 + 1, 2 * n + 1)
        for n, x in zip(old, scales, strict=True)
    )
    lead = (0 if draw.empty else 2, 24 if draw.large else 3)
    image, result = (*lead, *old), (*lead, *new)
    first, corners = schema.inputs[0].name, draw.flag()
    given = {
        first: draw.tensor(result if "grad" in first else image),
        "original_image": draw.tensor(image),
        "size": np.array(new, int32),
        "output_size": new,
        "input_size": image,
        "align_corners": corners,
        "half_pixel_centers": not corners and draw.flag(),
        "exact_mode": draw.flag(),
        "scales": scales,
    }
    singles = (name for name in schema.attrs if name.startswith("scale") and name != "scales")
    given |= {
        name: 1 / x if x and "exact_mode" in schema.attrs else x
        for name, x in zip(singles, scales, strict=False)
    }
    names = {*schema.attrs, *(port.name for port in schema.inputs)}
    return {name: value for name, value in given.items() if name in names}


for _label, _, _, _, _axes in UPSAMPLINGS:
    sampler(_label, dtypes=DEVICE_FLOATS, terms=_largest_data)(partial(_upsampling, _label, _axes))


def _winning_cells(label: str, **fixed: Any) -> Callable[[Draw, Sizes], Array]:
    """The second result of a pooling."""

    def argmax(draw: Draw, s: Sizes) -> Array:
        operator = lookup(label)
        attrs = {name: s[name] for name in operator.schema.attrs if name in s} | fixed
        inputs = (TensorSpec.of(s["x"]),)
        return REFERENCE.plan(resolve(operator, inputs, attrs)).run((s["x"],))[1]  # type: ignore[no-any-return]

    return argmax


def _gradient_by_argmax(
    label: str, pooling: str, pattern: str, window: Mapping[str, Any], **fixed: Any
) -> None:
    patterned(
        label,
        f"x: {pattern}",
        **window,
        x=lambda draw, s: draw.tensor(s.shape(pattern)),
        argmax=_winning_cells(pooling, **fixed),
        grad=lambda draw, s: draw.tensor(s.argmax.shape),
        terms=product_of("grad", times=2),
    )


_SAME_SIZE: dict[str, Any] = {
    "ksize": ((1, 2, 3, 1),),
    "strides": ((1, 1, 1, 1),),
    "padding": ("SAME",),
    "data_format": ("NHWC",),
}
_LAST: dict[str, Any] = {
    "ksize": ((1, 2, 3, 1), (1, 2, 2, 1)),
    "strides": ((1, 2, 2, 1), (1, 1, 2, 1)),
    "data_format": ("NHWC",),
}
_PLANES: dict[str, Any] = {
    "ksize": ((2, 3), (2,)),
    "strides": ((2, 1), (2,)),
    "pads": ((0, 1), (0,)),
}
_VOLUMES: dict[str, Any] = {
    "ksize": ((2, 2, 3),),
    "strides": ((1, 2, 2),),
    "pads": ((0, 1, 1), (0, 0, 0)),
}

patterned("MaxPoolV2 MaxPoolWithArgmax", "x: n,H,W,c", **_LAST)
patterned("internal.PlaneArgmax", "x: n,c,H,W", ksize=((1, 1, 2, 3),), strides=((1, 1, 2, 1),))
patterned("MaxPoolGrad", "x1 x2 grad: n,H,W,c", terms=product_of("grad", times=2), **_SAME_SIZE)
patterned(
    "AvgPoolGrad",
    "input_grad: n,H,W,c",
    orig_input_shape=lambda _, s: s.shape("n,H,W,c"),
    terms=product_of("input_grad"),
    **_SAME_SIZE,
)
patterned("MaxPoolWithArgmaxV3", "x: n,C,H,W", **_PLANES)
_gradient_by_argmax("MaxPoolGradWithArgmax", "MaxPoolWithArgmax", "n,H,W,c", _LAST)
_gradient_by_argmax("MaxPoolGradWithArgmaxV3", "MaxPoolWithArgmaxV3", "n,C,H,W", _PLANES)
_gradient_by_argmax("MaxPool3DGradWithArgmax", "MaxPool3DWithArgmaxV2", "n,2,D,H,W", _VOLUMES)
_gradient_by_argmax(
    "AdaptiveMaxPool3DGrad", "AdaptiveMaxPool3d", "n,2,D,H,W", {}, output_size=(3, 2, 2)
)
patterned(
    "AdaptiveAvgPool3d AdaptiveMaxPool3d",
    "x: n,2,D,H,W",
    output_size=((3, 2, 5), (2,)),
    terms=_largest_data,
)
patterned(
    "AdaptiveAvgPool3dGrad",
    "x: n,2,D,H,W; y_grad: n,2,3,5,4",
    data_format=("NCDHW",),
    terms=_largest_data,
)
patterned(
    "AvgPool3DGrad",
    "grads: n,2,D,H,W",
    orig_input_shape=lambda _, s: s.shape("n,2,D,2H,W"),
    ksize=((3, 2, 3),),
    strides=((1, 2, 1),),
    pads=((1, 1, 0, 0, 1, 1),),
    divisor_override=(0, 5),
    data_format=("NCDHW",),
    terms=_largest_data,
)


def _convolution(axes: int, *, first: bool = True) -> dict[str, Any]:
    layout = "NCDHW" if axes == 3 else "NCHW"
    return {
        "strides": ((1,) * (axes + 2),),
        "pads": ((1,) * 2 * axes,),
        "data_format": (layout,),
        "filter_format": (layout,),
        "offset_x": (0,),
        "terms": lambda given: (
            8 * _largest_data(given) ** 2
            if first
            else math.sqrt(given["x"].size) * _largest_data(given)
        ),
    }


_VOLUME = "x out_backprop: n,4,3,H,W; filter: 4,4,3,3,3; bias: 4"
patterned("Conv2DV2", "x: n,8,H,W; filter: 6,8,3,3; bias: 6", **_convolution(2))
patterned("Conv3DV2", _VOLUME, **_convolution(3))
patterned(
    "QuantConv3D",
    f"{_VOLUME}; scale: 4",
    dtypes=(int8,),
    near_ties=True,
    bias=lambda draw, _: draw.tensor([4], int32),
    **dict[str, Any](_convolution(3), offset_x=(0, 3), terms=None),
)
patterned(
    "ExtendConv2D",
    "x: n,8,H,W; filter: 6,8,3,3; bias scale0 scale1: 6",
    dtype0=(-1, 0),
    dtype1=(-1, 1),
    **_convolution(2),
)
patterned(
    "Conv3DBackpropInputV2 Conv3DTransposeV2",
    _VOLUME,
    dtypes=DEVICE_FLOATS,
    input_size=lambda _, s: s.shape("n,4,3,H,W"),
    **_convolution(3),
)
patterned(
    "Conv3DBackpropFilterV2",
    _VOLUME,
    filter_size=((4, 4, 3, 3, 3),),
    **_convolution(3, first=False),
)

patterned(
    "Im2col",
    "x: n,c,H,W",
    ksizes=((2, 3), (2,)),
    strides=((1,), (2, 1)),
    dilations=((1,), (2, 1)),
    pads=((0,), (1, 0, 0, 1)),
)
_DILATION: dict[str, Any] = {"rates": ((1, 1, 1, 1), (1, 2, 1, 1)), "data_format": ("NHWC",)}
patterned(
    "Dilation2D",
    "x: n,H,W,c; filter: 2,3,c",
    strides=((1, 1, 1, 1), (1, 2, 2, 1)),
    padding_mode=("SAME", "VALID"),
    **_DILATION,
)
patterned(
    "Dilation2DBackpropFilter",
    "x out_backprop: n,H,W,c; filter: 2,3,c",
    dtypes=(float32,),
    strides=((1, 1, 1, 1),),
    padding_mode=("SAME",),
    terms=sum_of("out_backprop"),
    **_DILATION,
)
patterned("Crop", "x: n,c,2H,2W; size: n,c,H,W", offsets=((1,), (2, 0)))
patterned("GridSample", "x: n,C,H,W; grid: n,P,Q,2", terms=_largest_data)
patterned(
    "GridSampler3DGrad",
    "x: n,2,D,H,W; grad: n,2,P,Q,R; grid: n,P,Q,R,3",
    terms=lambda given: 40 * _largest_data(given),
)
patterned(
    "ROIAlignGrad",
    "ydiff: k,C,2,3; rois: k,5",
    xdiff_shape=lambda _, s: s.shape("2,C,H,W"),
    pooled_height=(2,),
    pooled_width=(3,),
    spatial_scale=(0.5, 1.0),
    sample_num=(0, 2),
    terms=sum_of("ydiff"),
)
patterned(
    "ROIPooling",
    "x: 2,c,H,W; rois: K,5",
    may_be_empty=False,
    pooled_h=(2,),
    pooled_w=(3,),
    spatial_scale_h=(0.5, 1.0),
    spatial_scale_w=(0.5, 1.0),
)

_SPREADS: dict[str, Any] = {
    "means": ((0, 0, 0, 0), (0.1, 0.2, 0, 0)),
    "stds": ((1, 1, 1, 1), (0.1, 0.1, 0.2, 0.2)),
}
patterned("BoundingBoxEncode", "anchor_box ground_truth_box: n,4", terms=lambda _: 32, **_SPREADS)
patterned(
    "BoundingBoxDecode", "rois deltas: n,4", max_shape=((14, 16),), terms=lambda _: 64, **_SPREADS
)
patterned("CheckValid", "bbox_tensor: n,4; img_metas: 3")
patterned(
    "AnchorResponseFlags",
    "gt_bboxes: n,4",
    featmap_size=((4, 5),),
    strides=((3, 2),),
    num_base_anchors=(1, 3),
)
patterned("ToAbsoluteBBox", "normalized_boxes: n,4,4; shape_hw: 4")
patterned("IouV2", "bboxes gtboxes: 9N,4", eps=(1.0, 0.0), terms=lambda _: 2)
patterned("GIoUGrad", "bboxes gtboxes: 4,n; dy: n", is_cross=(False,), terms=product_of("dy"))
patterned(
    "NonMaxSuppressionV3 SortedNMS",
    "boxes: 9N,4; scores sorted_scores input_indices: 9N; "
    "max_output_size iou_threshold score_threshold: ",
)
patterned(
    "CombinedNonMaxSuppression",
    "boxes: 2,9N,1,4; scores: 2,9N,3; iou_threshold score_threshold: ",
    max_output_size_per_class=(2, 9),
    max_total_size=(5, 20),
)


def _new_size(draw: Draw, s: Sizes) -> Shape:
    return s.shape("P,Q")


patterned(
    "CropAndResize",
    "x: 2,H,W,c; boxes: K,4; box_index: K",
    may_be_empty=False,
    crop_size=_new_size,
    terms=_largest_data,
)
patterned(
    "ImageProjectiveTransform",
    "images: n,H,W,c; transforms: n,8",
    dtypes=(float32, float16),
    output_shape=_new_size,
    terms=_largest_data,
)
patterned(
    "ExtractGlimpseV2",
    "input: n,H,W,c; offsets: n,2",
    size=((2, 3),),
    noise=("zero",),
    uniform_noise=(False,),
)
patterned(
    "ScaleAndTranslate",
    "images: n,H,W,c; scale translation: 2",
    size=_new_size,
    terms=product_of("images", times=4),
)
patterned("AdjustSaturation", "images: n,m,3; scale: ", terms=lambda _: 2)
patterned("BlendFaceBgPartTwo", "acc_face acc_mask max_mask bg_img: n,m,3")
patterned("GridUnnormal", "grid assist: n,H,W,2", terms=lambda _: 1)
patterned("IMGWarpResize", "img: n,4,c,H,W; warp_index: n,2,H,W", terms=product_of("img"))
patterned(
    "ThreeInterpolate",
    "idx weight: 2,n,3; features: 2,M,C",
    dtypes=DEVICE_FLOATS,
    terms=product_of("features", "weight"),
)
patterned(
    "ThreeInterpolateBackward",
    "grad_x: 2,C,n; idx weight: 2,n,3",
    m=(1, 20),
    terms=sum_of("grad_x", "weight"),
)
