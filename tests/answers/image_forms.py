import math
from functools import partial

import torch
import torch.nn.functional as F

from gelite.ops.image.sampling.upsampling import UPSAMPLINGS
from tests.answers import NoAnswer, answer
from tests.answers.elementwise import gradient
from tests.answers.image import padded, roi_align
from tests.answers.scatters import hf32

aten = torch.ops.aten

UPSAMPLERS = {
    ("nearest", 2): aten.upsample_nearest2d,
    ("nearest", 3): aten.upsample_nearest3d,
    ("nearest-exact", 2): aten._upsample_nearest_exact2d,
    ("nearest-exact", 3): aten._upsample_nearest_exact3d,
    ("linear", 1): aten.upsample_linear1d,
    ("linear", 2): aten.upsample_bilinear2d,
    ("linear", 3): aten.upsample_trilinear3d,
    ("cubic", 2): aten.upsample_bicubic2d,
    ("antialiased linear", 2): aten._upsample_bilinear2d_aa,
    ("antialiased cubic", 2): aten._upsample_bicubic2d_aa,
}


def upsample(first, mode, axes, **given):
    x, singles = given[first], [v for k, v in given.items() if "scale" in k and k != "scales"]
    scales = [each or None for each in singles or given["scales"]]
    if "exact_mode" in given:
        mode, scales = mode + "-exact" * given["exact_mode"], [x and 1 / x for x in scales]
    if given.get("half_pixel_centers") is False and not given["align_corners"]:
        raise NoAnswer
    corners = [] if mode.startswith("nearest") else [given["align_corners"]]
    function = UPSAMPLERS[mode, axes]
    if "grad" not in first:
        size = given["size"].tolist() if "size" in given else given["output_size"]
        # Cells are picked in the precision of the data, and ours is that of the device.
        return function(x if corners else x.float(), size, *corners, *scales)
    shape = given["original_image"].shape if "original_image" in given else given["input_size"]
    backward = getattr(aten, f"{function.__name__}_backward")
    return backward(x, x.shape[2:], shape, *corners, *scales)


for name, ports, _, mode, axes in UPSAMPLINGS:
    answer(name)(partial(upsample, ports.split()[0], mode, axes))


def in_format(function, data_format, *tensors):
    if not data_format.endswith("C"):
        return function(*tensors)
    results = function(*(x.movedim(-1, 1) for x in tensors))
    return (
        [y.movedim(1, -1) for y in results]
        if isinstance(results, tuple)
        else results.movedim(1, -1)
    )


@answer("MaxPoolWithArgmaxV3")
def max_pool_with_indices(x, ksize, strides, pads, dilation, ceil_mode, data_format):
    return in_format(
        lambda x: F.max_pool2d(x, ksize, strides, pads, dilation, ceil_mode, True), data_format, x
    )


@answer("MaxPoolGradWithArgmaxV3")
def max_pool_gradient(x, grad, argmax, ksize, strides, pads, dilation, ceil_mode, data_format):
    def backward(grad, x, argmax):
        return aten.max_pool2d_with_indices_backward(
            grad, x, ksize, strides, pads, dilation, ceil_mode, argmax.long()
        )

    return in_format(backward, data_format, grad, x, argmax)


@answer("MaxPool3DGradWithArgmax")
def max_pool_3d_gradient(x, grad, argmax, ksize, strides, pads, dilation, ceil_mode):
    return aten.max_pool3d_with_indices_backward(
        grad, x, ksize, strides, pads, dilation, ceil_mode, argmax.long()
    )


@answer("internal.PlaneArgmax")
def plane_argmax(x, ksize, strides, padding):
    if padding == "SAME":  # which the records of MaxPoolWithArgmax cover
        raise NoAnswer
    return F.max_pool2d(x, ksize[2:], strides[2:], return_indices=True)


@answer("AvgPool3DGrad")
def average_gradient(
    orig_input_shape, grads, ksize, strides, pads, ceil_mode, count_include_pad, divisor_override
):
    x = grads.new_empty(orig_input_shape.tolist())
    return aten.avg_pool3d_backward(
        grads, x, ksize, strides, pads[::2], ceil_mode, count_include_pad, divisor_override or None
    )


def convolve(x, filter, bias, pad_mode, enable_hf32=False, offset_x=0):
    """The samples have windows of three, and a cell of padding."""
    x, filter = (
        hf32(each if each.is_floating_point() else each.double(), enable_hf32)
        for each in (x, filter)
    )
    function, pad = F.conv2d if x.ndim == 4 else F.conv3d, int(pad_mode != "VALID")
    if offset_x:
        x, pad = F.pad(x, [pad] * 6, value=offset_x), 0
    return function(x, filter, None if bias is None else bias.to(x.dtype), padding=pad)


def scaled(y, words):
    if words is None:
        return y
    return y * words.to(torch.int32).view(torch.float32).reshape(-1, *[1] * (y.ndim - 2))


@answer("QuantConv3D")
def quantised_convolution(x, filter, scale, bias, pad_mode, offset_x, dtype, round_mode):
    y = scaled(convolve(x, filter, bias, pad_mode, offset_x=offset_x), scale)
    if dtype in (34, 36) or (dtype == 2 and round_mode == "round"):  # see internal.Narrow
        raise NoAnswer
    return y.round().clamp(-128, 127) if dtype == 2 else y


@answer("ExtendConv2D")
def extended_convolution(x, filter, bias, pad_mode, enable_hf32, dual_output, **given):
    sums = convolve(x, filter, bias, pad_mode, enable_hf32 and x.is_floating_point())
    ends = [scaled(sums, given[f"scale{k}"]) for k in (0, 1)]
    ends = [y.relu() if given[f"enable_relu{k}"] else y for k, y in enumerate(ends)]
    return ends[0], ends[1] if dual_output else None


@answer("Im2col")
def unfold(x, ksizes, strides, dilations, padding_mode, pads):
    ksizes, strides, dilations = ((each * 2)[:2] for each in (ksizes, strides, dilations))
    extents = [(taps - 1) * step + 1 for taps, step in zip(ksizes, dilations, strict=True)]
    x = padded(x, (pads * 4)[:4], padding_mode, extents, strides)
    height = (x.shape[2] - extents[0]) // strides[0] + 1
    return F.unfold(
        x if x.is_floating_point() else x.double(), ksizes, dilations, 0, strides
    ).unflatten(2, (height, -1))


@answer("GridSample")
def grid_sample(x, grid, interpolation_mode, padding_mode, align_corners, channel_last):
    return F.grid_sample(
        x.movedim(-1, 1) if channel_last else x,
        grid,
        interpolation_mode,
        padding_mode,
        align_corners,
    )


@answer("GridSampler3DGrad")
def grid_sample_gradient(grad, x, grid, interpolation_mode, padding_mode, align_corners):
    modes = (
        int(interpolation_mode == "nearest"),
        ["zeros", "border", "reflection"].index(padding_mode),
    )
    return aten.grid_sampler_3d_backward(grad, x, grid, *modes, align_corners, [True, True])


@answer("ROIAlignGrad")
def roi_align_gradient(ydiff, xdiff_shape, **given):
    return gradient(
        lambda x: roi_align(features=x, **given),
        ydiff.new_zeros(xdiff_shape),
        ydiff,
    )


@answer("ROIPooling")
def roi_pool(x, rois, pooled_h, pooled_w, spatial_scale_h, spatial_scale_w):
    cells = (rois[:, 1:] * torch.tensor([spatial_scale_w, spatial_scale_h] * 2) + 0.5).long()
    regions = []
    for image, (left, top, right, bottom) in zip(rois[:, 0].long(), cells.tolist(), strict=True):
        beyond = F.pad(x[image], (0, 9, 0, 9), value=-math.inf)[
            :, top : bottom + 1, left : right + 1
        ]
        regions.append(F.adaptive_max_pool2d(beyond, (pooled_h, pooled_w)))
    return torch.stack(regions).nan_to_num(neginf=0)


def centre_form(boxes):
    return (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2] + 1


@answer("BoundingBoxEncode")
def encode(anchor_box, ground_truth_box, means, stds):
    (centre, sides), (true_centre, true_sides) = map(centre_form, (anchor_box, ground_truth_box))
    deltas = torch.cat([(true_centre - centre) / sides, true_sides.log() - sides.log()], 1)
    return (deltas - torch.tensor(means)) / torch.tensor(stds)


@answer("BoundingBoxDecode")
def decode(rois, deltas, means, stds, max_shape):
    (centre, sides), d = centre_form(rois), deltas * torch.tensor(stds) + torch.tensor(means)
    centre, sides = centre + sides * d[:, :2], sides * d[:, 2:].exp()
    corners = torch.cat([centre - sides / 2 + 0.5, centre + sides / 2 - 0.5], 1)
    return corners.clamp(min=0).minimum(torch.tensor(max_shape[::-1] * 2))


@answer("CheckValid")
def check_valid(bbox_tensor, img_metas):
    (x1, y1, x2, y2), (height, width, ratio) = bbox_tensor.split(1, 1), img_metas
    return (x1 >= 0) & (y1 >= 0) & (x2 <= width * ratio - 1) & (y2 <= height * ratio - 1)


@answer("AnchorResponseFlags")
def responsible_anchors(gt_bboxes, featmap_size, strides, num_base_anchors):
    x, y = (centre_form(gt_bboxes)[0] // torch.tensor(strides)).long().T
    flags = torch.zeros(featmap_size)
    flags[y.clamp(0, featmap_size[0] - 1), x.clamp(0, featmap_size[1] - 1)] = 1
    return flags.flatten().repeat_interleave(num_base_anchors)


def area(low, high, eps=0):
    return (high - low + eps).clamp(min=0).prod(-1)


@answer("IouV2")
def overlaps(bboxes, gtboxes, mode, eps, aligned):
    a, b = gtboxes[:, None], bboxes[:, None] if aligned else bboxes
    shared = area(a[..., :2].maximum(b[..., :2]), a[..., 2:].minimum(b[..., 2:]), eps)
    own, other = (area(x[..., :2], x[..., 2:], eps) for x in (a, b))
    return shared / (own if mode == "iof" else own + other - shared)


@answer("GIoUGrad")
def giou_gradient(dy, bboxes, gtboxes, trans):
    def giou(both):
        (a, b), (c, d) = (
            (x[:, :2] - x[:, 2:] / 2, x[:, :2] + x[:, 2:] / 2) if trans else (x[:, :2], x[:, 2:])
            for x in both.mT
        )
        shared, hull = area(a.maximum(c), b.minimum(d)), area(a.minimum(c), b.maximum(d))
        union = area(a, b) + area(c, d) - shared
        return shared / union - (hull - union) / hull

    return tuple(gradient(giou, torch.stack([bboxes, gtboxes]), dy))


@answer("SortedNMS")
def suppress_in_order(
    boxes, sorted_scores, input_indices, max_output_size, iou_threshold, score_threshold, offset
):
    kept, table = [], overlaps(boxes, boxes, "iou", offset, False)
    for index in input_indices[sorted_scores > score_threshold].tolist():
        kept += [index] * bool((table[index, kept] <= iou_threshold).all())
    return torch.tensor(kept[: max_output_size.item()])


@answer("GridUnnormal")
def unnormalise(grid, assist, align_corners):
    grid, assist = grid.float(), assist.float()
    at = (grid + 1) * (assist - 1) / 2 if align_corners else ((grid + 1) * assist - 1) / 2
    return at - at.floor(), at.floor()


@answer("IMGWarpResize")
def mix_neighbours(img, warp_index):
    across, down = warp_index.frac().split(1, 1)
    return img[:, 0].lerp(img[:, 1], across).lerp(img[:, 2].lerp(img[:, 3], across), down)


def three_interpolate(features, idx, weight):
    return (features[torch.arange(len(idx))[:, None, None], idx] * weight[..., None]).sum(2)


def weight_gradient(x, filter_size, out_backprop, enable_hf32):
    x, grad = hf32(x, enable_hf32), hf32(out_backprop, enable_hf32)
    return torch.nn.grad.conv3d_weight(x, filter_size.tolist(), grad, padding=1)


def transposed(x, filter, enable_hf32, bias=None):
    return F.conv_transpose3d(hf32(x, enable_hf32), hf32(filter, enable_hf32), bias, padding=1)


for name, function in {
    "AdaptiveAvgPool3d": lambda x, output_size, data_format: in_format(
        lambda x: F.adaptive_avg_pool3d(x, (output_size * 3)[:3]), data_format, x
    ),
    "AdaptiveAvgPool3dGrad": lambda y_grad, x: aten._adaptive_avg_pool3d_backward(y_grad, x),
    "AdaptiveMaxPool3d": lambda x, output_size: F.adaptive_max_pool3d(
        x, (output_size * 3)[:3], True
    ),
    "AdaptiveMaxPool3DGrad": lambda x, grad, argmax: aten.adaptive_max_pool3d_backward(
        grad, x, argmax.long()
    ),
    "Conv2DV2": convolve,
    "Conv3DV2": convolve,
    "Conv3DBackpropInputV2": lambda filter, out_backprop, enable_hf32: transposed(
        out_backprop, filter, enable_hf32
    ),
    "Conv3DBackpropFilterV2": weight_gradient,
    "Conv3DTransposeV2": transposed,
    "Crop": lambda x, size, offsets: x.narrow(2, offsets[0], size.shape[2]).narrow(
        3, offsets[-1], size.shape[3]
    ),
    "ToAbsoluteBBox": lambda normalized_boxes, shape_hw, reversed_box: (
        normalized_boxes * shape_hw[1:3].repeat(2).reshape((4, 1) if reversed_box else 4)
    ),
    "BlendFaceBgPartTwo": lambda acc_face, acc_mask, max_mask, bg_img, epsilon: bg_img.lerp(
        acc_face / (acc_mask + epsilon), max_mask
    ),
    "ThreeInterpolate": three_interpolate,
    "ThreeInterpolateBackward": lambda grad_x, idx, weight, m: gradient(
        lambda x: three_interpolate(x.mT, idx, weight).mT,
        grad_x.new_zeros(*grad_x.shape[:2], m),
        grad_x,
    ),
}.items():
    answer(name)(function)
