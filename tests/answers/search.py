"""The stages of a top k: PyTorch's stable sort, with the records laid out as the vendor does."""

import torch

from tests.answers import answer

SENTINEL, BASE, GUARD = -65504.0, 1984, 16


def up(count, multiple):
    return -(-count // multiple) * multiple


def best(records, k):
    return records[records[:, 4].sort(descending=True, stable=True).indices[:k]]


def laid_out(channels, rows):
    count = len(channels) if len(channels) <= 4 else up(len(channels), 4)
    proposal = torch.full((count, rows + GUARD, 8), SENTINEL, dtype=torch.float64)
    for target, records in zip(proposal, channels, strict=False):
        target[: len(records)] = records
    return proposal


def live(channels):
    return channels[channels[..., 0] >= 0]


@answer("SegmentSort")
def segment_sort(input_data, k_num, largest):
    i, x = torch.arange(len(input_data)), input_data if largest else -input_data
    records = torch.stack([i % BASE, i // BASE % BASE, i // BASE**2, x, x, *[0 * i] * 3], 1)
    length = max(7936, up(-(-len(x) // 32), BASE))
    return laid_out([best(segment, k_num) for segment in records.split(length)], length)


@answer("MultiMerge")
def multi_merge(input_proposal, k_num):
    kept = min(up(k_num, GUARD), 4 * (input_proposal.shape[1] - GUARD))
    return laid_out([best(live(four), kept) for four in input_proposal.split(4)], kept)


@answer("SingleMerge")
def single_merge(input_proposal, k_num, largest):
    records = laid_out([best(live(input_proposal), k_num)], k_num)[0, :k_num]
    index = records[:, 0] + BASE * records[:, 1] + BASE**2 * records[:, 2]
    return records[:, 3] if largest else -records[:, 3], index.clamp(min=-1)


@answer("later.MultiMerge")
def later_multi_merge(input_proposal, k_num, largest, include_index):
    if include_index:
        return single_merge(input_proposal, k_num, largest)
    return multi_merge(input_proposal, k_num), None
