import numpy as np
import torch

from tests.answers import answer
from tests.answers.reductions import listed

aten = torch.ops.aten
REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}


def sliced(x, axis, start, stop, step):
    """PyTorch has no negative steps, but Python's ranges do."""
    return x.index_select(axis, torch.tensor(range(x.shape[axis])[start:stop:step], dtype=int))


@answer("StridedSlice", "StridedSliceD")
def strided_slice(x, begin, end, strides, begin_mask, end_mask, new_axis_mask):
    for axis, (start, stop, step) in enumerate(
        zip(*map(listed, (begin, end, strides)), strict=True)
    ):
        bit = 1 << axis
        if new_axis_mask & bit:
            x = x.unsqueeze(axis)
        else:
            x = sliced(
                x, axis, None if begin_mask & bit else start, None if end_mask & bit else stop, step
            )
    return x


@answer("StridedSliceV2")
def strided_slice_v2(x, begin, end, axes, strides):
    for bounds in zip(*map(listed, (axes, begin, end, strides)), strict=True):
        x = sliced(x, *bounds)
    return x


@answer("Slice", "SliceD")
def block(x, offsets, size):
    for axis, (start, count) in enumerate(zip(listed(offsets), listed(size), strict=True)):
        x = x.narrow(axis, start, x.shape[axis] - start if count == -1 else count)
    return x


answer("Tril")(lambda x, diagonal: x.tril(diagonal))
answer("Triu")(lambda x, diagonal: x.triu(diagonal))
answer("GatherV2", "GatherV2D", arrays=True)(lambda x, indices, axis: np.take(x, indices, axis))
answer("Gather")(lambda x, indices: x[indices.long()])
answer("GatherElements")(lambda x, index, dim: x.gather(dim, index.long()))
answer("GatherNd")(lambda x, indices: aten.index(x, indices.long().unbind(-1)))
answer("ArgMaxV2", "ArgMaxD")(lambda x, dimension: x.argmax(int(dimension)))
answer("ArgMin")(lambda x, dimension: x.argmin(int(dimension)))
answer("ArgMaxWithValue")(lambda x, dimension, keep_dims: x.max(dimension, keep_dims)[::-1])
answer("ArgMinWithValue")(lambda x, dimension, keep_dims: x.min(dimension, keep_dims)[::-1])
answer("Sort")(lambda x, axis, descending: x.sort(stable=True, dim=axis, descending=descending))
answer("NonZero")(lambda x, transpose: x.nonzero().T if transpose else x.nonzero())


@answer("TopKV2", "TopK", "TopKD")
def top_k(x, k, dim, largest):
    order = x.argsort(stable=True, dim=dim, descending=largest)  # `topk` breaks ties as it likes
    return x.topk(int(k), dim, largest).values, order.narrow(dim, 0, int(k))


@answer("SearchSorted")
def search_sorted(sorted_sequence, values, sorter, right):
    return torch.searchsorted(sorted_sequence, values, right=right, sorter=sorter)


@answer("IndexByTensor")
def index_by_tensor(x, indices, indices_mask):
    given = iter(indices)
    return aten.index(x, [next(given) if bit else None for bit in indices_mask])


@answer("ScatterElements")
def scatter_elements(data, indices, updates, axis, reduction):
    if reduction == "none":
        return data.scatter(axis, indices.long(), updates)
    return data.scatter_reduce(axis, indices.long(), updates, REDUCTIONS[reduction])


@answer("internal.ScatterSlices")
def scatter_slices(data, indices, updates, reduction):
    places = torch.arange(data.numel()).view(data.shape)[indices.long().unbind(-1)]
    flat = (x.flatten() for x in (data, places, updates))
    return scatter_elements(*flat, 0, reduction).view(data.shape)


@answer("InplaceIndexAdd")
def index_add(var, indices, updates, alpha, axis):
    return var.index_add(axis, indices, updates, alpha=1 if alpha is None else alpha.item())


@answer("EmbeddingDenseGrad")
def embedding_gradient(grad, indices, num_weights, padding_idx, scale_grad_by_freq):
    return aten.embedding_dense_backward(
        grad, indices, num_weights, padding_idx, scale_grad_by_freq
    )


@answer("EmbeddingBag")
def embedding_bag(
    weight, indices, offsets, per_sample_weights, mode, include_last_offset, padding_idx
):
    if offsets is None:
        offsets = torch.arange(len(indices), dtype=indices.dtype) * indices.shape[1]
    weights = None if per_sample_weights is None else per_sample_weights.flatten()
    y, owners, sizes, winners = aten._embedding_bag(
        *(weight, indices.flatten(), offsets, False, ("sum", "mean", "max").index(mode), False),
        *(weights, include_last_offset, padding_idx),
    )
    if mode == "sum":  # for which PyTorch leaves the others out
        return y, None, None, None
    return y, owners, sizes[: len(y)], winners if mode == "max" else None


@answer("AsStrided")
def as_strided(x, size, stride, storage_offset):
    return x.as_strided(listed(size), listed(stride), int(storage_offset))


@answer("ViewCopy")
def view_copy(
    dst, dst_size, dst_stride, dst_storage_offset, src, src_size, src_stride, src_storage_offset
):
    source = as_strided(src, src_size, src_stride, src_storage_offset)
    return dst.as_strided_scatter(
        source, listed(dst_size), listed(dst_stride), int(dst_storage_offset)
    )


@answer("Unique")
def distinct(x):
    firsts = list(dict.fromkeys(x.tolist()))
    return torch.tensor(firsts), torch.tensor([firsts.index(value) for value in x.tolist()])
