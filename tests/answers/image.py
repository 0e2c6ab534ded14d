import math

import torch
import torch.nn.functional as F

from tests.answers import NoAnswer, answer
from tests.answers.elementwise import gradient
from tests.answers.reductions import listed

aten = torch.ops.aten


def arranged(x, source, target):
    return x.permute([source.index(axis) for axis in target])


def channels_first(layout):
    return "NCDHW" if "D" in layout else "NCHW"


def along_image(values, layout):
    return [values[layout.index(axis)] for axis in channels_first(layout)[2:]]


def padded(x, pads, rule, extents, strides, value=0.0):
    amounts = []
    for axis, (extent, stride) in enumerate(zip(extents, strides, strict=True)):
        pair, size = list(pads[2 * axis : 2 * axis + 2]), x.shape[axis + 2]
        if rule in ("SAME", "SAME_LOWER", "VALID"):
            total = max(extent - (size % stride or stride), 0) * (rule != "VALID")
            pair = sorted([total // 2, total - total // 2], reverse=rule == "SAME_LOWER")
        amounts = pair + amounts
    return F.pad(x, amounts, value=value)


@answer("Conv2D", "Conv3D")
def convolve(x, filter, strides, pads, dilations, groups, data_format, filter_format, **rest):
    first = channels_first(data_format)
    x, weights = (
        arranged(x, data_format, first).double(),
        arranged(filter, filter_format, first).double(),
    )
    strides, dilations = along_image(strides, data_format), along_image(dilations, data_format)
    extents = [
        (taps - 1) * step + 1 for taps, step in zip(weights.shape[2:], dilations, strict=True)
    ]
    x = padded(x, pads, rest["padding"] or rest["auto_pad"], extents, strides)
    bias = None if rest.get("bias") is None else rest["bias"].double()
    y = (F.conv2d if x.ndim == 4 else F.conv3d)(x, weights, bias, strides, 0, dilations, groups)
    return arranged(y, first, data_format)


def zeros(shape):
    return torch.zeros(listed(shape), dtype=float)


@answer("Conv2DBackpropInput", "Conv2DBackpropInputD", "Conv3DBackpropInput")
def input_gradient(input_size, out_backprop, **rest):
    return gradient(lambda x: convolve(x, **rest), zeros(input_size), out_backprop.double())


@answer("Conv2DBackpropFilter", "Conv2DBackpropFilterD", "Conv3DBackpropFilter")
def filter_gradient(filter_size, out_backprop, **rest):
    return gradient(lambda w: convolve(filter=w, **rest), zeros(filter_size), out_backprop)


@answer("Conv2DTranspose", "Conv3DTranspose")
def transposed(x, bias, **rest):
    y, channels = input_gradient(out_backprop=x, **rest), rest["data_format"].index("C")
    return y if bias is None else (y.movedim(channels, -1) + bias).movedim(-1, channels)


def pool(function, fill, x, ksize, strides, data_format, **rest):
    x = arranged(x, data_format, "NCHW").double()
    ksize, strides = along_image(ksize, data_format), along_image(strides, data_format)
    rule, pads = rest.get("padding") or rest["padding_mode"], rest.get("pads", (0,) * 4)
    if rest.get("global_pooling"):
        ksize, rule = x.shape[2:], "VALID"
    ceil_mode = rest.get("ceil_mode", False) and rule != "SAME"
    y, real = (
        function(
            padded(each, pads, rule, ksize, strides, value), ksize, strides, ceil_mode=ceil_mode
        )
        for each, value in ((x, fill), (torch.ones_like(x), 0))
    )
    kept = (..., *(slice(int((real[0, 0].sum(axis) > 0).sum())) for axis in (1, 0)))
    return [arranged(each[kept], "NCHW", data_format) for each in (y, real)]


@answer("MaxPool", "MaxPoolV3")
def max_pool(**given):
    return pool(F.max_pool2d, -math.inf, **given)[0]


@answer("AvgPool", "AvgPoolV2")
def avg_pool(exclusive=True, divisor_override=0, **given):
    def average(*arguments, **options):
        return F.avg_pool2d(*arguments, **options, divisor_override=divisor_override or None)

    y, real = pool(average, 0, **given)
    return y / real if exclusive and not divisor_override else y


@answer("AvgPoolV2Grad")
def avg_pool_gradient(orig_input_shape, input_grad, **attrs):
    return gradient(lambda x: avg_pool(x=x, **attrs), zeros(orig_input_shape), input_grad)


@answer("MaxPoolWithArgmaxV1")
def max_pool_with_argmax(x, ksize, strides, pads, dilation, ceil_mode):
    return aten.max_pool2d_with_indices(
        x, *(each[1:3] for each in (ksize, strides, pads, dilation)), ceil_mode
    )


@answer("MaxPoolGradWithArgmaxV1")
def max_pool_gradient(x, grad, argmax, ksize, strides, pads, dilation, ceil_mode):
    window = (each[1:3] for each in (ksize, strides, pads, dilation))
    return aten.max_pool2d_with_indices_backward(grad, x, *window, ceil_mode, argmax.long())


@answer("MaxPool3DWithArgmaxV2")
def max_pool_3d_with_argmax(x, ksize, strides, pads, dilation, ceil_mode):
    return aten.max_pool3d_with_indices(x, ksize, strides, pads, dilation, ceil_mode)


answer("AdaptiveAvgPool2d")(lambda x, output_size: aten._adaptive_avg_pool2d(x, output_size))


@answer("AdaptiveAvgPool2dGrad")
def adaptive_gradient(input_grad, orig_input_shape):
    return aten._adaptive_avg_pool2d_backward(
        input_grad, input_grad.new_zeros(listed(orig_input_shape))
    )


@answer("ResizeBilinearV2", "ResizeBilinearV2D")
def resize_bilinear(x, size, align_corners, half_pixel_centers, data_format):
    if not (align_corners or half_pixel_centers):
        raise NoAnswer  # TensorFlow's own grid, which tests/recorded covers
    images = arranged(x, data_format, "NCHW").double()
    y = F.interpolate(images, listed(size), mode="bilinear", align_corners=align_corners)
    return arranged(y, "NCHW", data_format)


@answer("ResizeNearestNeighborV2", "ResizeNearestNeighborV2D")
def resize_nearest(x, size, align_corners, half_pixel_centers, data_format):
    if align_corners:
        raise NoAnswer
    mode = "nearest-exact" if half_pixel_centers else "nearest"
    y = F.interpolate(arranged(x, data_format, "NCHW").double(), listed(size), mode=mode)
    return arranged(y, "NCHW", data_format)


@answer("ResizeNearestNeighborV2Grad")
def resize_nearest_gradient(grads, size, scales, data_format, **grid):
    shape, rows = list(grads.shape), data_format.index("H")
    new, shape[rows : rows + 2] = shape[rows : rows + 2], listed(size)
    return gradient(
        lambda x: resize_nearest(x, new, data_format=data_format, **grid),
        zeros(shape),
        grads.double(),
    )


@answer("GridSampler2D", "GridSampler3D")
def grid_sample(x, grid, interpolation_mode, padding_mode, align_corners, data_format="NC"):
    channels = data_format.index("C")
    y = F.grid_sample(x.movedim(channels, 1), grid, interpolation_mode, padding_mode, align_corners)
    return y.movedim(1, channels)


@answer("GridSampler2DGrad")
def grid_sample_gradient(grad, x, grid, **attrs):
    y = grid_sample(x.requires_grad_(), grid.requires_grad_(), **attrs)
    return torch.autograd.grad(y, (x, grid), grad)


@answer("MaxPool3D")
def max_pool_3d(x, ksize, strides, pads, dilation, ceil_mode, data_format):
    if any(pad > size // 2 for pad, size in zip(pads[::2], ksize, strict=True)):
        raise NoAnswer
    y = F.max_pool3d(
        arranged(x, data_format, "NCDHW"), ksize, strides, pads[::2], dilation, bool(ceil_mode)
    )
    return arranged(y, "NCDHW", data_format)


@answer("AvgPool3D")
def average_pool_3d(
    x, ksize, strides, pads, ceil_mode, count_include_pad, divisor_override, data_format
):
    window = ksize, strides, pads[::2], ceil_mode, count_include_pad, divisor_override or None
    return arranged(F.avg_pool3d(arranged(x, data_format, "NCDHW"), *window), "NCDHW", data_format)


@answer("Col2im")
def fold(grad_out, output_size, kernel_size, dilation, padding, stride):
    return F.fold(
        grad_out.flatten(1, 2), output_size.tolist(), kernel_size, dilation, padding, stride
    )


@answer("ROIAlign")
def roi_align(
    features, rois, rois_n, spatial_scale, pooled_height, pooled_width, sample_num, roi_end_mode
):
    """The mean of bilinear samples from `grid_sample`. Those beyond the image count as 0."""
    images, corners = (rois[:, 0], rois[:, 1:]) if rois_n is None else (rois_n, rois)
    ends = (corners + torch.tensor([0, 0, 1, 1]) * (roi_end_mode == 1)) * spatial_scale
    pooled = []
    for image, box in zip(
        images.long(), (ends - 0.5 * (roi_end_mode == 2)).view(-1, 2, 2), strict=True
    ):
        lengths = (box[1] - box[0]).clamp_min(-math.inf if roi_end_mode == 2 else 1)
        points, counts = [], []
        for start, length, bins in zip(box[0], lengths, (pooled_width, pooled_height), strict=True):
            counts.append(sample_num or math.ceil(length / bins))
            steps = torch.arange(bins * counts[-1], dtype=torch.float64)
            points.append(start + (steps + 0.5) * length / len(steps))
        grid = torch.stack(torch.meshgrid(*points, indexing="xy"), -1)
        sizes = torch.tensor(features.shape[:1:-1])
        seen = F.grid_sample(
            features[image, None],
            (2 * grid / (sizes - 1) - 1)[None],
            padding_mode="border",
            align_corners=True,
        )
        pooled.append(F.avg_pool2d(seen * (grid <= sizes).all(-1), counts[::-1]))
    return torch.cat(pooled)


@answer("NonMaxSuppression")
def suppress(boxes, scores, max_output_size, iou_threshold):
    low, high = boxes.view(-1, 2, 2).aminmax(dim=1)
    shared = (
        (torch.minimum(high, high[:, None]) - torch.maximum(low, low[:, None]))
        .clamp_min(0)
        .prod(-1)
    )
    overlaps = shared / (shared.diag() + shared.diag()[:, None] - shared)
    kept = []
    for box in scores.argsort(descending=True, stable=True).tolist():
        kept += [box] * (not (overlaps[box, kept] > iou_threshold).any())
    return torch.tensor(kept[: int(max_output_size)])


@answer("RoiExtractor")
def extract_regions(
    features, rois, finest_scale, spatial_scale, pooled_height, pooled_width, sample_num, aligned
):
    sizes = (rois[:, 3:] - rois[:, 1:3]).prod(1).sqrt()
    levels = torch.log2(sizes / finest_scale + 1e-6).floor().clamp(0, len(features) - 1).long()
    pooling = pooled_height, pooled_width, sample_num, 2 * aligned
    pairs = zip(rois, levels, strict=True)
    return torch.cat(
        [roi_align(features[k], roi[None], None, spatial_scale[k], *pooling) for roi, k in pairs]
    )


@answer("BatchMultiClassNonMaxSuppression")
def suppress_all_classes(
    boxes, scores, score_threshold, iou_threshold, max_size_per_class, max_total_size
):
    table, counts = torch.zeros(len(boxes), max_total_size, 6, dtype=boxes.dtype), []
    for image, own in enumerate(boxes.expand(*scores.shape, 4)):
        rows = []
        for label, (corners, merits) in enumerate(zip(own.unbind(1), scores[image].T, strict=True)):
            enters = (merits > score_threshold) & (corners[:, 2:] > corners[:, :2]).all(1)
            corners, merits = corners[enters], merits[enters]
            kept = suppress(corners, merits, max_size_per_class, iou_threshold).tolist()
            rows += [[*corners[at].tolist(), merits[at].item(), label] for at in kept]
        best = sorted(rows, key=lambda row: -row[4])[:max_total_size]
        table[image, : len(best)] = torch.tensor(best, dtype=table.dtype).view(-1, 6)
        counts.append(len(best))
    return table[..., :4], table[..., 4], table[..., 5], torch.tensor(counts)


@answer("Yolo")
def yolo(x, boxes, classes):
    cx, cy, w, h, objects, *scores = x.unflatten(1, (5 + classes, boxes)).flatten(3).unbind(1)
    coordinates = torch.cat([cx.sigmoid(), cy.sigmoid(), h, w], 1)
    results = coordinates, objects.flatten(1).sigmoid(), torch.stack(scores, 1).flatten(2).sigmoid()
    return tuple(F.pad(y, (0, -y.shape[-1] % 16 + 16)) for y in results)


@answer("DeformableConv2D")
def deformable_conv2d(
    x, filter, offsets, bias, strides, pads, dilations, groups, deformable_groups
):
    """Each tap by `grid_sample`, and then a 1x1 convolution."""
    moves, y = offsets.unflatten(1, (3, deformable_groups, *filter.shape[2:])), 0
    rows, columns = torch.meshgrid(*map(torch.arange, offsets.shape[2:]), indexing="ij")
    for i in range(filter.shape[2]):
        for j in range(filter.shape[3]):
            dx, dy, mask = moves[:, :, :, i, j].transpose(0, 1).flatten(1, 2)
            across = columns * strides[3] - pads[2] + j * dilations[3] + dx
            down = rows * strides[2] - pads[0] + i * dilations[2] + dy
            grid = (2 * torch.stack([across, down], -1) + 1) / torch.tensor(x.shape[:1:-1]) - 1
            parts = x.unflatten(1, (deformable_groups, -1)).flatten(0, 1)
            seen = F.grid_sample(parts, grid, align_corners=False) * mask[:, None]
            image = seen.reshape(*x.shape[:2], *offsets.shape[2:])
            y = y + F.conv2d(image, filter[..., i, j, None, None], groups=groups)
    return y if bias is None else y + bias[:, None, None]


@answer("RoiAlignRotated")
def roi_align_rotated(
    x, rois, pooled_h, pooled_w, spatial_scale, sampling_ratio, aligned, clockwise
):
    """A turned grid by `affine_grid`, whose samples are then pooled."""
    sizes, pooled = torch.tensor(x.shape[2:0:-1]), []
    for roi in rois.T:
        centre, sides = (roi[1:5] * spatial_scale).view(2, 2)
        sides, angle = sides if aligned else sides.clamp(min=1), -roi[5] if clockwise else roi[5]
        adaptive = (sides / torch.tensor([pooled_w, pooled_h])).ceil().long().tolist()
        across, down = [sampling_ratio] * 2 if sampling_ratio else adaptive
        turn = torch.stack([angle.cos(), angle.sin(), -angle.sin(), angle.cos()]).view(2, 2)
        matrix = torch.column_stack([turn * sides / 2, centre - 0.5 * aligned])
        at = F.affine_grid(matrix[None], (1, 1, pooled_h * down, pooled_w * across), False)
        image = x[int(roi[0])].permute(2, 0, 1)[None]
        seen = F.grid_sample(image, (2 * at + 1) / sizes - 1, "bilinear", "border", False)
        pooled.append(F.avg_pool2d(seen * ((at >= -1) & (at <= sizes)).all(-1), (down, across)))
    return torch.cat(pooled).permute(0, 2, 3, 1)
