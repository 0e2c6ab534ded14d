"""Cases of the search family."""

import numpy as np

from gelite.core.dtypes import INDICES, Array, float16, float32, int32, uint8
from gelite.core.rules import round_up
from gelite.ops.search.scan import BLOCK
from gelite.ops.search.stages import (
    BASE,
    FIELDS,
    GUARD_ROWS,
    KEY,
    SENTINEL,
    TABLE_SIZE,
    VALUE,
    WAYS,
)
from gelite.verify.samples.draw import Arguments, Draw, sampler


@sampler("InTopKV2")
def _in_top_k(draw: Draw) -> Arguments:
    rows, classes = draw.shape(2)
    predictions, index = draw.tensor((rows, classes), scale=3), draw.choice(*INDICES)
    return {
        "predictions": draw.choice(predictions, predictions.round()),
        "targets": draw.integers([rows], -1, classes, index),
        "k": draw.integers(draw.choice((), (1,)), 1, classes // 2 + 1, index),
    }


@sampler("ScanSQCodes", dtypes=(float16, float32))
def _scan_sq_codes(draw: Draw) -> Arguments:
    rows = 6000 if draw.large else draw.choice(draw.size(), 1500)
    width = draw.choice(32, 64, draw.size(129))
    probes = 0 if draw.empty else 4 if draw.large else draw.size(4)
    limits = draw.rng.integers(rows + 1, size=probes)
    return {
        "ivf": draw.integers((rows, width), 0, 255, uint8),
        "query": draw.tensor([width]),
        "bucket_list": draw.integers([probes], 0, 999, draw.choice(*INDICES)),
        "bucket_limits": draw.array(limits, int32),
        "bucket_offsets": draw.array(draw.rng.integers(rows - limits + 1), draw.choice(*INDICES)),
        "vmin": draw.uniform([width], -2, -1),
        "vdiff": draw.uniform([width], 2, 4),
        "total_limit": sum(round_up(n, BLOCK) for n in limits.tolist()) + draw.integer(1, 2000),
        "group_size": draw.choice(64, 2 ** draw.integer(0, 10)),
        "extreme_mode": draw.choice(0, 1),
    }


@sampler("SegmentSort")
def _segment_sort(draw: Draw) -> Arguments:
    size = 300_000 if draw.large else draw.choice(draw.size(), draw.integer(2000, 40_000))
    return {
        "input_data": draw.tensor([size]),
        "input_index": draw.array(range(TABLE_SIZE), float16 if draw.dtype == float16 else int32),
        "k_num": draw.choice(draw.size(), draw.integer(1, 10_000)),
        "largest": draw.flag(),
    }


def _proposal(draw: Draw, channels: int) -> Array:
    """Sorted channels of various lengths, as SegmentSort leaves them."""
    longest = 5000 if draw.large else draw.size()
    proposal = np.full((channels, longest + GUARD_ROWS, FIELDS), SENTINEL, draw.dtype)
    for channel in proposal:
        records = channel[: draw.choice(longest, draw.integer(0, longest))]
        records[:] = 0
        records[:, :VALUE] = draw.rng.integers([BASE, BASE, 3], size=(len(records), VALUE))
        records[:, VALUE] = records[:, KEY] = np.sort(draw.tensor([len(records)]))[::-1]
    return proposal


def _merge(draw: Draw, channels: int) -> Arguments:
    proposal = _proposal(draw, channels)
    k_num = draw.integer(1, min(channels, WAYS) * proposal.shape[1])
    return {"input_proposal": proposal, "k_num": k_num, "largest": draw.flag()}


@sampler("MultiMerge")
def _multi_merge(draw: Draw) -> Arguments:
    return _merge(draw, WAYS * draw.integer(1, 8))


@sampler("SingleMerge")
def _single_merge(draw: Draw) -> Arguments:
    return _merge(draw, draw.integer(1, WAYS))


@sampler("later.MultiMerge")
def _later_multi_merge(draw: Draw) -> Arguments:
    include_index = draw.flag()
    stage = _single_merge if include_index else _multi_merge
    return {**stage(draw), "include_index": include_index}
