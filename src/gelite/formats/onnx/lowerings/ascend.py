"""The operators that Ascend's tools write into the standard domain.

Exporters trace them with dummy results, so what a file declares of their outputs is not used.
"""

from typing import Any

import numpy as np

from gelite.core.dtypes import int32
from gelite.core.errors import ArgumentError
from gelite.core.rules import Ints
from gelite.core.tracing import Traced, op
from gelite.formats.onnx.lowering import OnnxNode, lowering


@lowering("BatchMultiClassNMS")
def suppress_all_classes(
    node: OnnxNode,
    boxes: Traced,
    scores: Traced,
    *,
    score_threshold: float,
    iou_threshold: float,
    max_size_per_class: int,
    max_total_size: int,
    change_coordinate_frame: int = 0,
    transpose_box: int = 0,
) -> tuple[Traced, ...]:
    return op.outputs(
        "BatchMultiClassNonMaxSuppression",
        boxes,
        scores,
        score_threshold=score_threshold,
        iou_threshold=iou_threshold,
        max_size_per_class=max_size_per_class,
        max_total_size=max_total_size,
        change_coordinate_frame=bool(change_coordinate_frame),
        transpose_box=bool(transpose_box),
    )


@lowering("RoiExtractor")
def extract_regions(node: OnnxNode, *inputs: Traced, aligned: int = 1, **attrs: Any) -> Traced:
    return op.RoiExtractor(inputs[:-1], inputs[-1], aligned=bool(aligned), **attrs)


@lowering("DeformableConv2D")
def deformable_conv(
    node: OnnxNode,
    x: Traced,
    weights: Traced,
    offsets: Traced,
    bias: Traced | None = None,
    *,
    strides: Ints,
    pads: Ints,
    dilations: Ints = (1,),
    groups: int = 1,
    deformable_groups: int = 1,
    modulated: int = 1,
    data_format: str = "NCHW",
) -> Traced:
    """The tensors are NCHW whatever `data_format` says, as they are to atc."""
    down, across = _pair("pads", pads)
    return op.DeformableConv2D(
        *(x, weights, offsets, bias),
        strides=(1, 1, *_pair("strides", strides)),
        pads=(down, down, across, across),
        dilations=(1, 1, *_pair("dilations", dilations)),
        groups=groups or 1,
        data_format="NCHW",
        deformable_groups=deformable_groups,
        modulated=bool(modulated),
    )


def _pair(name: str, values: Ints) -> Ints:
    if len(values) not in (1, 2):
        raise ArgumentError(f"{name} must have 1 or 2 values, got {list(values)}")
    return values[0], values[-1]


@lowering("AdaptiveAvgPool2d")
def adaptive_average_pool(node: OnnxNode, x: Traced, *, output_size: Ints) -> Traced:
    return op.AdaptiveAvgPool2d(x, output_size=output_size)


@lowering("Yolo")
def yolo(
    node: OnnxNode,
    x: Traced,
    *,
    softmax: int = 0,
    background: int = 0,
    softmaxtree: int = 0,
    **attrs: Any,
) -> tuple[Traced, ...]:
    switches = {"softmax": softmax, "background": background, "softmaxtree": softmaxtree}
    return op.outputs("Yolo", x, **attrs, **{name: bool(on) for name, on in switches.items()})


@lowering("NMSRotated")
@lowering("NMSRotated", domain="mmdeploy")
def suppress_rotated(
    node: OnnxNode,
    boxes: Traced,
    scores: Traced,
    labels: Traced | None = None,
    *,
    iou_threshold: float,
) -> tuple[Traced, ...]:
    """The boxes come in radians and, as on the device, go back in degrees."""
    in_degrees = boxes * np.array([1, 1, 1, 1, 57.29578])
    labels = labels or op.ZerosLike(scores).astype(int32)
    return op.outputs("RotatedNMS", in_degrees, scores, labels, iou_threshold=iou_threshold)


@lowering("RoiAlignRotated")
@lowering("RoiAlignRotated", domain="mmdeploy")
def roi_align_rotated(
    node: OnnxNode,
    x: Traced,
    rois: Traced,
    *,
    output_height: int,
    output_width: int,
    spatial_scale: float,
    sampling_ratio: int = 0,
    aligned: int = 1,
    clockwise: int = 0,
) -> Traced:
    y = op.RoiAlignRotated(
        op.Transpose(x, [0, 2, 3, 1]),
        op.Transpose(rois, [1, 0]),
        pooled_h=output_height,
        pooled_w=output_width,
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
        aligned=bool(aligned),
        clockwise=bool(clockwise),
    )
    return op.Transpose(y, [0, 3, 1, 2])
