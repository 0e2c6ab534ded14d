"""Distances from a query to the scalar-quantised vectors of an inverted file."""

from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Check, Kind, at_least, one_of
from gelite.core.declaration.domains import NOT_NEGATIVE, Bounds, Situation, whole
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import INDICES, Array, DType, float16, float32, float64, uint8
from gelite.core.errors import ArgumentError
from gelite.core.rules import common_shape, require_rank, require_shape, round_up
from gelite.core.tensor_spec import TensorSpec

BLOCK = 1024  # every bucket fills whole blocks of slots

_DIVIDES_BLOCK = Check(f"divide {BLOCK}", lambda size: size > 0 and BLOCK % size == 0)


def padding_distance(dtype: DType, extreme_mode: int) -> float:
    """The finite value that is least likely to be a group's extreme."""
    return float(np.finfo(dtype).min if extreme_mode else np.finfo(dtype).max)


def _scan_infer(
    ivf: TensorSpec,
    query: TensorSpec,
    bucket_list: TensorSpec,
    bucket_limits: TensorSpec,
    bucket_offsets: TensorSpec,
    vmin: TensorSpec,
    vdiff: TensorSpec,
    *,
    total_limit: int,
    group_size: int,
    extreme_mode: int,
) -> tuple[TensorSpec, ...]:
    require_rank("ivf", ivf, 2)
    require_shape("query", query, ivf.shape[1:], to_match="a row of ivf")
    if 0 in (*ivf.shape[1:], *common_shape(query=query, vmin=vmin, vdiff=vdiff)):
        raise ArgumentError("query must have at least one element, got shape (0,)")
    require_rank("bucket_list", bucket_list, 1)
    common_shape(
        bucket_list=bucket_list, bucket_limits=bucket_limits, bucket_offsets=bucket_offsets
    )
    slots = round_up(total_limit, BLOCK)
    if slots > np.iinfo(bucket_list.dtype).max:
        raise ArgumentError(
            f"total_limit, rounded up to {BLOCK}, must fit {bucket_list.dtype.name}, "
            f"the dtype of bucket_list, got {total_limit}"
        )
    return (
        bucket_list.with_shape([1]),
        query.with_shape([slots]),
        query.with_shape([slots // group_size]),
        bucket_list.with_shape([slots]),
        bucket_list.with_shape([slots]),
    )


def _check_buckets(
    ivf: Any, query: Any, ids: Any, limits: Any, offsets: Any, *_: Any, total_limit: int, **__: int
) -> None:
    rows, needed = ivf.shape[0], 0
    for probe, (limit, offset) in enumerate(zip(limits.tolist(), offsets.tolist(), strict=True)):
        if limit < 0 or offset < 0 or (limit and offset + limit > rows):
            raise ArgumentError(
                f"bucket_offsets and bucket_limits must not be negative, and must stay within the "
                f"{rows} rows of ivf, got offset {offset} and limit {limit} at probe {probe}"
            )
        needed += limit + -limit % BLOCK
    if needed > round_up(total_limit, BLOCK):
        raise ArgumentError(
            f"total_limit must hold every bucket padded to a multiple of {BLOCK}, "
            f"which takes {needed}, got {total_limit}"
        )


def _distances(codes: Array, query: Array, vmin: Array, vdiff: Array) -> Array:
    working = float16 if query.dtype == float16 else float64
    decoded = codes.astype(working) * working.type(1 / 255) * vdiff + vmin
    terms: Array = np.square(query - decoded)
    while (width := terms.shape[1]) > 1:
        terms = np.pad(terms, [(0, 0), (0, width % 2)])
        terms = terms[:, 0::2] + terms[:, 1::2]
    return terms[:, 0]


def _limits(s: Situation) -> Bounds:
    rows = s.dim("ivf", 0)
    return Bounds((0, rows), (1, min(max(rows // 2, 1), 1024)), whole=True)


def _offsets(s: Situation) -> Bounds:
    rows, longest = s.dim("ivf", 0), int(s.values["bucket_limits"].max(initial=0))
    return replace(whole(0, rows - longest), edge=(0, rows))  # a short bucket may start later


@operator(
    "ScanSQCodes",
    inputs=[
        Input("ivf", (uint8,), domain=whole(0, 255)),
        Input("query", (float32, float16)),
        Input("bucket_list", INDICES, domain=Bounds((0, np.inf), (0, 100), whole=True)),
        Input("bucket_limits", INDICES, domain=_limits),
        Input("bucket_offsets", INDICES, domain=_offsets),
        Input("vmin", like="query"),
        Input("vdiff", like="query", domain=NOT_NEGATIVE),
    ],
    outputs=[
        Output("actual_count", like="bucket_list"),
        Output("sq_distance", like="query"),
        Output("grouped_extreme_distance", like="query"),
        Output("sq_ivf", like="bucket_list"),
        Output("sq_index", like="bucket_list"),
    ],
    attrs=[
        Attr("total_limit", Kind.INT, check=at_least(1)),
        Attr("group_size", Kind.INT, 64, _DIVIDES_BLOCK),
        Attr("extreme_mode", Kind.INT, 0, one_of(0, 1)),
    ],
    infer=_scan_infer,
    check=_check_buckets,
    widen=False,
    grade=Grade.CONFIRMED,
    choices=[
        "The outputs have `total_limit` slots, rounded up to 1024; needing more is an error.",
        "Slots from `actual_count` on hold the padding distance, and -1 as bucket and index.",
        "float16 rounds after every operation, and sums adjacent pairs as a balanced tree. The "
        "device may fuse a product with a sum, so compare with it by tolerance.",
        "Any width, number of probes and `group_size` that divides 1024 runs, and so does float32. "
        "The device takes widths 32 and 64, groups of 64 and float16.",
        "A group that holds NaN has the extreme NaN.",
    ],
)
def scan_sq_codes(
    ivf: Array,
    query: Array,
    bucket_list: Array,
    bucket_limits: Array,
    bucket_offsets: Array,
    vmin: Array,
    vdiff: Array,
    *,
    total_limit: int,
    group_size: int,
    extreme_mode: int,
) -> tuple[Array, ...]:
    """Squared distances from `query` to the 8-bit vectors in some buckets of an inverted file.

    A row of `ivf` stands for `row / 255 * vdiff + vmin`. Probe p scans `bucket_limits[p]` rows from
    row `bucket_offsets[p]`, and takes the next slots of the outputs, in a multiple of 1024. Each
    slot gets its distance, `bucket_list[p]`, and its position in the bucket. `actual_count` counts
    the slots taken, padding included.

    `grouped_extreme_distance` is the minimum of every `group_size` slots, or with `extreme_mode=1`
    the maximum. Padding has the largest finite distance, negated with `extreme_mode=1`.

    faiss decodes half a step higher: for its codes, add `vdiff / 510` to its `vmin`.

    >>> codes = np.array([[0, 0], [255, 0], [255, 255]], np.uint8)
    >>> scan = ops.ScanSQCodes(codes, [0, 0], [7], [2], [1], [0, 0], [3, 4], total_limit=1024)
    >>> scan.sq_distance[:2], scan.sq_ivf[:2], scan.actual_count
    (array([ 9., 25.], dtype=float32), array([7, 7], dtype=int32), array([1024], dtype=int32))
    """
    slots = round_up(total_limit, BLOCK)
    distance = np.full(slots, padding_distance(query.dtype, extreme_mode), query.dtype)
    bucket, index = np.full((2, slots), -1, bucket_list.dtype)
    taken = 0
    probes = zip(bucket_list, bucket_limits.tolist(), bucket_offsets.tolist(), strict=True)
    for name, limit, offset in probes:
        padded = round_up(limit, BLOCK)
        distance[taken:][:limit] = _distances(ivf[offset:][:limit], query, vmin, vdiff)
        bucket[taken:][:padded] = name
        index[taken:][:padded] = np.arange(padded)
        taken += padded
    groups = distance.reshape(-1, group_size)
    extremes = groups.max(1) if extreme_mode else groups.min(1)
    return np.array([taken]), distance, extremes, bucket, index
