"""The three stages in which the device finds the top k of one long vector.

They pass on channels of records. A record is eight numbers: the element's index as three digits in
base 1984, lowest first; its value; its sort key; and three that are unused. A channel ends at the
first record that starts with a negative number.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, at_least
from gelite.core.declaration.domains import Situation, counting
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import Array, float16, float32, float64, int32
from gelite.core.errors import ArgumentError
from gelite.core.rules import ceil_div, require_rank, require_shape, round_up
from gelite.core.tensor_spec import UNKNOWN, Shape, TensorSpec

FIELDS, VALUE, KEY = 8, 3, 4
BASE = 1984
SENTINEL = -65504.0
GUARD_ROWS = 16  # of sentinels, after the longest run that a channel can hold
WAYS = 4  # channels in one merge
TABLE_SIZE = 2048
MAX_INDEX = 2**31 - 1

_MOST_SEGMENTS, _SHORTEST_SEGMENT = 32, 4 * BASE

_K_NUM = Attr("k_num", Kind.INT, check=at_least(1))
_LARGEST = Attr("largest", Kind.BOOL, True)

_ORDER = "NaN ranks highest, the two zeros tie, and sentinels rank below all data."
_UNWRITTEN = "Rows that the device leaves unwritten hold sentinels."
_FLOAT32 = "float32 uses the same records; the device's layout for it is not public."
_READING = (
    "A channel ends at its first record whose field 0 is negative, and need not be sorted, so "
    "dumps with stale rows replay."
)
_DECODING = "A sentinel, or a record whose digits make no int32 position, gives the index -1."


def _channels(s: Situation) -> Array:
    """Channels of records in descending order, ending in sentinels."""
    records = np.full(s.shape, SENTINEL)
    if len(s.shape) == 3 and s.shape[2] == FIELDS:
        live = records[:, : max(s.shape[1] - GUARD_ROWS, 0)]
        index = s.rng.permutation(live[..., 0].size).reshape(live.shape[:2])
        keys = -np.sort(s.rng.uniform(-1, 1, index.shape))
        digits = (index % BASE, index // BASE % BASE, index // BASE**2)
        live[...] = np.stack((*digits, keys, keys, *[0 * keys] * 3), axis=-1)
    return records


_PROPOSAL = Input("input_proposal", (float16, float32), domain=_channels)


def _channel_count(filled: int) -> int:
    return filled if filled <= WAYS else round_up(filled, WAYS)


def _sentinels(shape: Shape, like: Array) -> Array:
    return np.full(shape, SENTINEL, like.dtype)


def _best_first(keys: Array) -> Array:
    return np.lexsort((-keys.astype(float32), ~np.isnan(keys)))


def _merged(channels: Array, count: int) -> Array:
    """The best `count` live records of some channels, then sentinels if there are too few."""
    live = channels[~np.logical_or.accumulate(channels[..., 0] < 0, axis=1)]
    best = live[_best_first(live[:, KEY])[:count]]
    return np.concatenate([best, _sentinels((count - len(best), FIELDS), channels)])


def _sorted_shape(size: int) -> Shape:
    segment = max(_SHORTEST_SEGMENT, round_up(ceil_div(size, _MOST_SEGMENTS), BASE))
    return _channel_count(ceil_div(size, segment)), segment + GUARD_ROWS, FIELDS


def _segment_sort_infer(input_data: TensorSpec, input_index: TensorSpec, **_: Any) -> TensorSpec:
    require_rank("input_data", input_data, 1)
    require_shape("input_index", input_index, (TABLE_SIZE,))
    if not input_data.known:
        return input_data.with_shape((UNKNOWN, UNKNOWN, FIELDS))
    if not 1 <= input_data.size <= MAX_INDEX:
        raise ArgumentError(
            f"input_data must have 1 to {MAX_INDEX} elements, got shape {input_data.shape}"
        )
    return input_data.with_shape(_sorted_shape(input_data.size))


@operator(
    "SegmentSort",
    inputs=[
        Input("input_data", (float16, float32)),
        Input("input_index", (float16, int32), domain=counting),
    ],
    outputs=[Output("output_proposal", like="input_data")],
    attrs=[_K_NUM, _LARGEST],
    infer=_segment_sort_infer,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[
        _ORDER,
        _UNWRITTEN,
        "Fields 5 to 7 of a record are 0.",
        "With `largest=False` the records hold negated values, and NaN still comes first.",
        _FLOAT32,
    ],
)
def segment_sort(input_data: Array, input_index: Array, *, k_num: int, largest: bool) -> Array:
    """The first stage of a top k: cut a vector into segments, and sort the best `k_num` of each.

    Apply MultiMerge while there are more than four channels, then SingleMerge, all with the same
    attributes. Equal values keep their order.

    For N elements, a segment has L = max(7936, N/32 rounded up to a multiple of 1984), and the
    output is `[channels, L + 16, 8]`; more than four channels are padded to a multiple of four.
    The record of the value x at index i is `(i % 1984, i // 1984 % 1984, i // 1984**2, x, x, 0, 0,
    0)`, each digit looked up in `input_index`, which should count from 0 to 2047. After a channel's
    records come sentinels, which are -65504 throughout.

    >>> ops.SegmentSort([5, 8, 6], range(2048), k_num=2)[0, :2, :5]
    array([[1., 0., 0., 8., 8.],
           [2., 0., 0., 6., 6.]], dtype=float16)
    """
    values = input_data if largest else -input_data
    proposal = _sentinels(_sorted_shape(values.size), values)
    segment = proposal.shape[1] - GUARD_ROWS
    for channel, first in enumerate(range(0, values.size, segment)):
        best = first + _best_first(values[first:][:segment])[:k_num]
        records = proposal[channel, : len(best)]
        records[:] = 0
        records[:, :VALUE] = input_index[best[:, None] // BASE ** np.arange(VALUE) % BASE]
        records[:, VALUE] = records[:, KEY] = values[best]
    return proposal


def _channels_and_rows(proposal: TensorSpec) -> tuple[int, int]:
    require_rank("input_proposal", proposal, 3)
    channels, rows, _ = proposal.shape
    require_shape("input_proposal", proposal, (channels, rows, FIELDS))
    if channels == 0:
        raise ArgumentError(f"input_proposal must have a channel, got shape {proposal.shape}")
    return channels, rows


def _merged_shape(channels: int, rows: int, k_num: int) -> Shape:
    kept = min(round_up(k_num, GUARD_ROWS), WAYS * (rows - GUARD_ROWS))
    return (
        UNKNOWN if channels == UNKNOWN else _channel_count(channels // WAYS),
        UNKNOWN if rows == UNKNOWN else kept + GUARD_ROWS,
        FIELDS,
    )


def _multi_merge_infer(input_proposal: TensorSpec, *, k_num: int, **_: bool) -> TensorSpec:
    channels, rows = _channels_and_rows(input_proposal)
    if (channels != UNKNOWN and channels % WAYS) or 0 <= rows <= GUARD_ROWS:
        raise ArgumentError(
            f"input_proposal must have a multiple of {WAYS} channels, of more than {GUARD_ROWS} "
            f"rows, got shape {input_proposal.shape}"
        )
    return input_proposal.with_shape(_merged_shape(channels, rows, k_num))


@operator(
    "MultiMerge",
    inputs=[_PROPOSAL],
    outputs=[Output("output_proposal", like="input_proposal")],
    attrs=[_K_NUM, _LARGEST],
    infer=_multi_merge_infer,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[_ORDER, _READING, _UNWRITTEN, _FLOAT32],
)
def multi_merge(input_proposal: Array, *, k_num: int, largest: bool) -> Array:
    """The middle stage of a top k: merge every four channels of SegmentSort's records into one.

    From `[C, R, 8]`, each new channel gets the best `min(k_num rounded up to 16, 4 * (R - 16))`
    records by field 4, then 16 sentinels. Ties go to the lower channel, then the lower row. More
    than four channels are padded to a multiple of four. `largest` changes nothing here, because
    SegmentSort has negated the keys.
    """
    channels, rows, _ = input_proposal.shape
    proposal = _sentinels(_merged_shape(channels, rows, k_num), input_proposal)
    for channel, group in enumerate(input_proposal.reshape(-1, WAYS, rows, FIELDS)):
        proposal[channel, :-GUARD_ROWS] = _merged(group, proposal.shape[1] - GUARD_ROWS)
    return proposal


def _top_specs(proposal: TensorSpec, k_num: int) -> tuple[TensorSpec, TensorSpec]:
    channels, rows = _channels_and_rows(proposal)
    if UNKNOWN not in (channels, rows) and k_num > channels * rows:
        raise ArgumentError(
            f"k_num must be at most the {channels * rows} rows of input_proposal, got {k_num}"
        )
    return proposal.with_shape([k_num]), TensorSpec([k_num], int32)


def _single_merge_infer(input_proposal: TensorSpec, *, k_num: int, **_: bool) -> Any:
    if _channels_and_rows(input_proposal)[0] > WAYS:
        raise ArgumentError(
            f"input_proposal must have at most {WAYS} channels, got shape {input_proposal.shape}; "
            "apply MultiMerge first"
        )
    return _top_specs(input_proposal, k_num)


@operator(
    "SingleMerge",
    inputs=[replace(_PROPOSAL, dtypes=(float16,))],
    outputs=[Output("output_data", like="input_proposal"), Output("output_index", (int32,))],
    attrs=[_K_NUM, _LARGEST],
    infer=_single_merge_infer,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[_ORDER, _READING, _DECODING],
)
def single_merge(input_proposal: Array, *, k_num: int, largest: bool) -> tuple[Array, Array]:
    """The last stage of a top k: the best `k_num` values of up to four channels, and their indices.

    If there are too few records, the rest of the values are -65504. With `largest=False` all values
    are negated, which undoes what SegmentSort did.

    >>> records = ops.SegmentSort([5, 8, 6], range(2048), k_num=2)
    >>> tuple(ops.SingleMerge(records, k_num=2))
    (array([8., 6.], dtype=float16), array([1, 2], dtype=int32))
    """
    records = _merged(input_proposal, k_num)
    index = (np.rint(records[:, :VALUE].astype(float64)) * BASE ** np.arange(VALUE)).sum(1)
    values = records[:, VALUE]
    return values if largest else -values, np.where((index >= 0) & (index <= MAX_INDEX), index, -1)


def _later_merge_infer(
    input_proposal: TensorSpec, *, k_num: int, include_index: bool, largest: bool
) -> tuple[TensorSpec, TensorSpec]:
    if include_index:
        return _top_specs(input_proposal, k_num)
    return _multi_merge_infer(input_proposal, k_num=k_num), TensorSpec([1], int32)


@operator(
    "MultiMerge",
    inputs=[_PROPOSAL],
    outputs=[Output("output_proposal", like="input_proposal"), Output("output_index", (int32,))],
    attrs=[_K_NUM, Attr("include_index", Kind.BOOL, False), _LARGEST],
    infer=_later_merge_infer,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[
        _ORDER,
        _READING,
        _UNWRITTEN,
        _DECODING,
        "With `include_index` any number of channels is merged; without it `output_index` is [0].",
        _FLOAT32,
    ],
    generation=Generation.LATER,
)
def later_multi_merge(
    input_proposal: Array, *, include_index: bool, **attrs: Any
) -> tuple[Array, Array]:
    """MultiMerge as later releases declare it: with `include_index`, it does SingleMerge's work."""
    if include_index:
        return single_merge(input_proposal, **attrs)
    return multi_merge(input_proposal, **attrs), np.zeros(1, int32)
