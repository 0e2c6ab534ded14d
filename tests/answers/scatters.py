"""Writing by indices, masks and segments; diagonals, blocks and borders; further reductions."""

import torch
import torch.nn.functional as F

from tests.answers import answer
from tests.answers.elementwise import gradient

aten = torch.ops.aten


def at_points(reduction):
    def scatter(var, indices, updates):
        rows = (indices[:, 0] * var.shape[1] + indices[:, 1]).long()
        return by_rows(var.flatten(0, 1), rows, updates, reduction).reshape(var.shape)

    return scatter


def by_rows(var, indices, updates, reduction):
    if reduction == "sum":
        return var.index_add(0, indices, updates)
    return var.scatter_reduce(0, indices.long()[:, None].expand(updates.shape), updates, reduction)


def last_wins(var, indices, updates):
    var = var.clone()
    for index, row in zip(indices, updates, strict=True):
        var[index] = row
    return var


def embedding_gradient(grad, sort_indices, pos_idx, num_weights, padding_idx, scale_grad_by_freq):
    return aten.embedding_dense_backward(
        grad[pos_idx], sort_indices, num_weights, padding_idx, scale_grad_by_freq
    )


def scatter_elements(var, indices, updates, axis, reduction, include_self):
    if reduction == "none":
        return var.scatter(axis, indices.long(), updates)
    how = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}[reduction]
    return var.scatter_reduce(axis, indices.long(), updates, how, include_self=include_self)


def key(indexed_sizes, indices):
    rest = iter(indices)
    return tuple(next(rest) if bit else slice(None) for bit in indexed_sizes)


def index_put(x, value, indices, accumulate):
    if accumulate:
        return aten.index_put(x, [indices[0], None, indices[1]], value, True)
    rows = x.movedim(1, 2)
    return (
        last_wins(rows.flatten(0, 1), indices[0] * x.shape[2] + indices[1], value)
        .reshape(rows.shape)
        .movedim(2, 1)
    )


def index_put_sorted(self, linear_index, pos_idx, values, accumulate):
    indices = linear_index // self.shape[2], linear_index % self.shape[2]
    return index_put(self, values[pos_idx], indices, accumulate)


def assign_slice(var, input_value):
    var = var.clone()
    var[:, 1:5:2, 1::2] = input_value.flip(2)
    return var


def map_index(x, data_seq):
    rows = data_seq.reshape(-1, 2).tolist()
    return torch.tensor([rows.index(x.tolist()) if x.tolist() in rows else -1])


def unpadded(mode):
    def answer_for(x, paddings):
        pairs = paddings.reshape(-1, 2)[-2:]
        shape = (len(x), *(torch.tensor(x.shape[1:]) - pairs.sum(1)).tolist())
        return gradient(
            lambda y: F.pad(y, pairs.flip(0).flatten().tolist(), mode), x.new_zeros(shape), x
        )

    return answer_for


def group_sums(grad_y, group_idx, group_idx_type):
    ends = group_idx.cumsum(0) if group_idx_type else group_idx
    return torch.stack([rows.sum(0) for rows in grad_y.tensor_split(ends.long())[:-1]])


def repeat_gradient(y_grad, repeats):
    rows = len(repeats) if len(repeats) > 1 else len(y_grad) // repeats.item()
    return gradient(
        lambda x: x.repeat_interleave(repeats, 0), y_grad.new_zeros(rows, y_grad.shape[1]), y_grad
    )


def transposed_and_reshaped(x, perm, shape, transpose_first):
    return x.permute(perm).reshape(shape) if transpose_first else x.reshape(shape).permute(perm)


def depth_to_space(x, block_size, mode, data_format):
    x = x.movedim(-1, 1) if data_format == "NHWC" else x
    x = x.unflatten(1, (block_size**2, -1)).transpose(1, 2).flatten(1, 2) if mode == "DCR" else x
    y = F.pixel_shuffle(x, block_size)
    return y.movedim(1, -1) if data_format == "NHWC" else y


def space_to_depth(x, block_size, data_format):
    y = F.pixel_unshuffle(x.movedim(-1, 1) if data_format == "NHWC" else x, block_size)
    y = y.unflatten(1, (-1, block_size**2)).transpose(1, 2).flatten(1, 2)
    return y.movedim(1, -1) if data_format == "NHWC" else y


def eye(num_rows, num_columns, batch_shape):
    return torch.eye(num_rows, num_columns or num_rows).repeat(*batch_shape, 1, 1)


def norm_from_sum(x, p, epsilon):
    return (x if p > 3 else x ** (1 / p)).clamp(min=epsilon)


def fused_product(x1, x2, bias, x3, enable_hf32, fused_op_type):
    y = product(x1, x2, bias, enable_hf32)
    endings = {"": lambda: y, "relu": y.relu, "add": lambda: y + x3, "mul": lambda: y * x3}
    approximate = "tanh" if fused_op_type == "gelu_tanh" else "none"
    return endings.get(fused_op_type, lambda: F.gelu(y, approximate=approximate))()


def hf32(x, enabled):
    """It leaves 16-bit values as they are."""
    if not enabled:
        return x
    fraction, exponent = torch.frexp(x)
    return torch.ldexp((fraction.abs() * 4096 + 0.5).floor().copysign(x) / 4096, exponent)


def product(x1, x2, bias, enable_hf32):
    y = hf32(x1, enable_hf32) @ hf32(x2, enable_hf32)
    return y if bias is None else y + bias


def sparse_product(x1_indices, x1_values, x1_shape, x2, adjoint_a, adjoint_b):
    a = torch.sparse_coo_tensor(
        x1_indices.T, x1_values, x1_shape.tolist(), check_invariants=True
    ).to_dense()
    return (a.T if adjoint_a else a) @ (x2.T if adjoint_b else x2)


for name, function in {
    "ScatterUpdate": last_wins,
    "ScatterAdd": lambda var, indices, updates: by_rows(var, indices, updates, "sum"),
    "InplaceScatterAdd": lambda var, indices, updates: by_rows(var, indices, updates, "sum"),
    "ScatterMax": lambda var, indices, updates: by_rows(var, indices, updates, "amax"),
    "ScatterNdAdd": at_points("sum"),
    "ScatterNdMax": at_points("amax"),
    "ScatterNdMin": at_points("amin"),
    "ScatterNd": lambda indices, x, shape: at_points("sum")(
        x.new_zeros(shape.tolist()), indices, x
    ),
    "InplaceAdd": lambda x, indices, v: x.index_add(0, indices, v),
    "InplaceSub": lambda x, indices, v: x.index_add(0, indices, v, alpha=-1),
    "ScatterAddWithSorted": lambda var, value, sorted_index, pos: var.index_add(
        0, sorted_index, value if pos is None else value[pos]
    ),
    "ScatterElementsV2": scatter_elements,
    "EmbeddingDenseGradV2": embedding_gradient,
    "UnfoldGrad": lambda grad_out, input_sizes, size, step: aten.unfold_backward(
        grad_out, input_sizes.tolist(), 1, size, step
    ),
    "Embedding": lambda x, indices: F.embedding(indices, x),
    "Index": lambda x, indexed_sizes, indices: x[key(indexed_sizes, indices)],
    "IndexPutV2": index_put,
    "IndexPutWithSortV2": index_put_sorted,
    "IndexFill": lambda x, indices, val, dim: x.index_fill(dim, indices.long(), val.item()),
    "IndexFillD": lambda x, assist1, assist2: torch.where(assist1 > 0, x, assist2),
    "MaskedScatter": lambda x, mask, updates: x.masked_scatter(mask, updates),
    "MaskedScatterWithPosition": lambda x, mask, updates: x.masked_scatter(mask, updates),
    "MaskedSelectV3": lambda x, mask: x.masked_select(mask),
    "RepeatInterleave": lambda x, repeats, axis: x.repeat_interleave(repeats, axis),
    "RepeatInterleaveGrad": repeat_gradient,
    "StridedSliceV3": lambda x: x[:, 1:5:2, 1::2].flip(2),
    "StridedSliceAssignV2": assign_slice,
    "MapIndex": map_index,
    "UniqueConsecutive": lambda x, axis: x.unique_consecutive(
        True, True, None if axis == 1000 else axis
    ),
    "GroupedBiasAddGrad": group_sums,
    "HistogramV2": lambda x, min, max, bins: x.histc(bins, min.item(), max.item()),
    "Bincount": lambda array, size, weights: array.bincount(weights.double(), size.item()),
    "DiagFlat": lambda x, diagonal: x.diagflat(diagonal),
    "DiagV2": lambda x, diagonal: x.diag(diagonal),
    "Diag": lambda x: x.diagflat().reshape(x.shape * 2),
    "DiagPart": lambda x: torch.einsum("ijij->ij", x),
    "MatrixSetDiag": lambda x, diagonal: x.diagonal_scatter(diagonal, 0, -2, -1),
    "Eye": eye,
    "Trilu": lambda x, k, upper: (torch.triu if upper else torch.tril)(
        x, 0 if k is None else k.item()
    ),
    "DepthToSpace": depth_to_space,
    "SpaceToDepth": space_to_depth,
    "ConfusionTransposeD": transposed_and_reshaped,
    "Roll": lambda x, shifts, dims: x.roll(shifts, dims),
    "GetShape": lambda x: torch.tensor([size for each in x for size in each.shape]),
    "Fills": lambda x, value: torch.full_like(x, value),
    "PadV2": lambda x, paddings, constant_values: F.pad(
        x, paddings.flip(0).flatten().tolist(), value=constant_values.item()
    ),
    "CircularPad": lambda x, paddings: F.pad(
        x, paddings.reshape(-1, 2)[-2:].flip(0).flatten().tolist(), "circular"
    ),
    "CircularPadGrad": unpadded("circular"),
    "PadV3GradReplicate": unpadded("replicate"),
    "PadV3GradReplication": unpadded("replicate"),
    "SquareSumV1": lambda x, axis, keep_dims, noop_with_empty_axes: (
        x.square()
        if noop_with_empty_axes and not axis
        else x.square().sum(axis or (0, 1, 2), keep_dims)
    ),
    "SquareSumAll": lambda x1, x2: (x1.square().sum(), x2.square().sum()),
    "LpNormUpdate": norm_from_sum,
    "GlobalLpPool": lambda x, p: torch.linalg.vector_norm(x, p, (2, 3), True),
    "BiasAddGrad": lambda x, data_format: x.sum((0, 1) if data_format == "NHWC" else (0, 2)),
    "Trace": lambda x: x.trace(),
    "TensorEqual": lambda input_x, input_y: torch.tensor([input_x.equal(input_y)]),
    "DataCompare": lambda x1, x2, atol, rtol: (
        ~torch.isclose(x1.float(), x2.float(), rtol, atol)
    ).sum(),
    "AdjacentDifference": lambda x: (x.flatten().diff(prepend=x.flatten()[:1]) != 0).reshape(
        x.shape
    ),
    "Cummin": lambda x, axis: tuple(x.cummin(axis)),
    "Cdist": lambda x1, x2, p: torch.cdist(x1, x2, p),
    "Pdist": lambda x, p: F.pdist(x, p),
    "ReduceVar": lambda x, dim, correction, keepdim: torch.var_mean(
        x, dim or None, correction=correction, keepdim=keepdim
    ),
    "BatchMatMulV3": lambda x1, x2, bias, adj_x2, enable_hf32: product(
        x1, x2.mT if adj_x2 else x2, bias, enable_hf32
    ),
    "MatMulV3": lambda x1, x2, bias, opImplMode: product(x1, x2, bias, opImplMode == 64),
    "FusedMatMul": fused_product,
    "Ger": lambda x1, x2: x1.outer(x2),
    "Dot": lambda input_x, input_y: input_x.dot(input_y),
    "SparseTensorDenseMatMul": sparse_product,
}.items():
    answer(name)(function)
