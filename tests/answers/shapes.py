import math

import numpy as np
import torch
import torch.nn.functional as F

from tests.answers import answer
from tests.answers.elementwise import gradient
from tests.answers.reductions import listed

answer("Identity", "TensorMove")(lambda x: x.clone())
answer("Shape")(lambda x: torch.tensor(x.shape))
answer("ZerosLike")(lambda x: torch.zeros_like(x))
answer("OnesLike")(lambda x: torch.ones_like(x))
answer("Empty")(lambda shape: torch.zeros(listed(shape)))
answer("Fill", "FillD")(lambda dims, value: value.expand(listed(dims)))
answer("Range", "RangeD")(
    lambda start, limit, delta: torch.arange(*map(float, (start, limit, delta)))
)
answer("Reshape")(lambda x, shape: x.reshape(listed(shape)))
answer("Flatten")(lambda x, axis: x.reshape(math.prod(x.shape[:axis]), -1))
answer("FlattenV2")(lambda x, axis, end_axis: x.flatten(axis, end_axis))
answer("ExpandDims")(lambda x, axis: x.unsqueeze(int(axis)))
answer("Unsqueeze", arrays=True)(lambda x, axes: np.expand_dims(x, axes))
answer("Squeeze")(lambda x, axis: x.squeeze(axis) if axis else x.squeeze())
answer("Transpose", "TransposeD")(lambda x, perm: x.permute(listed(perm)))
answer("Permute")(lambda x, order: x.movedim(order, tuple(range(len(order)))))
answer("ReverseV2")(lambda x, axis: x.flip(listed(axis)))
answer("BroadcastTo", "BroadcastToD")(lambda x, shape: x.expand(listed(shape)))
answer("Expand")(lambda x, shape: torch.broadcast_tensors(x, torch.empty(listed(shape)))[0])
answer("Tile", "TileD")(lambda x, multiples: x.tile(listed(multiples)))
answer("ConcatV2", "Concat", "ConcatD", "ConcatV2D")(
    lambda x, concat_dim: torch.cat(x, int(concat_dim))
)
answer("Pack")(lambda x, axis: torch.stack(x, axis))
answer("Unpack")(lambda x, axis: x.unbind(axis))
answer("Split", "SplitD")(lambda x, split_dim, num_split: x.chunk(num_split, int(split_dim)))


@answer("ShuffleChannel")
def shuffle_channel(x, group):
    channels = torch.arange(x.shape[1]).view(1, -1, 1)
    return x.numpy()[:, F.channel_shuffle(channels, group).flatten().numpy()]


@answer("SplitV", "SplitVD")
def split(x, size_splits, split_dim):
    return x.tensor_split(np.cumsum(listed(size_splits)[:-1], dtype=int).tolist(), int(split_dim))


@answer("OneHot", "OneHotD")
def one_hot(x, depth, on_value, off_value, axis):
    hot = F.one_hot(x.long() + 1, int(depth) + 2)[..., 1:-1]  # the samples go one beyond each end
    return torch.where(hot.movedim(-1, axis).bool(), on_value, off_value)


@answer("PadV3", "PadV3D", "Pad", "PadD", "MirrorPad")
def pad(x, paddings, mode="constant", constant_values=None):
    for axis, (before, after) in enumerate(torch.as_tensor(paddings).view(-1, 2).tolist()):
        rows = x.movedim(axis, -1)
        if mode.lower() == "symmetric":
            ends = rows[..., :before].flip(-1), rows.flip(-1)[..., :after]
            padded = torch.cat([ends[0], rows, ends[1]], -1)
        else:
            kind = {"edge": "replicate"}.get(mode, mode.lower())
            value = float(constant_values or 0) if mode == "constant" else None
            padded = F.pad(rows.reshape(-1, rows.shape[-1]), (before, after), kind, value)
        x = padded.reshape(*rows.shape[:-1], -1).movedim(-1, axis)
    return x


@answer("PadV3Grad")
def pad_gradient(x, paddings, mode):
    original = torch.zeros((torch.tensor(x.shape) - paddings.sum(1)).tolist(), dtype=float)
    return gradient(lambda each: pad(each, paddings, mode), original, x.double())


@answer("LinSpaceD")
def lin_space_d(assist, start, stop, num):
    return torch.lerp(start.reshape(()), stop.reshape(()), assist / max(int(num) - 1, 1))
