"""Cases of the operators that write by indices, masks and segments, and of their relatives."""

from typing import Any

from gelite.core.dtypes import float16, float32, int32
from gelite.verify.samples.forms import MOVED
from gelite.verify.samples.patterns import patterned, product_of, sum_of

_ADDED = sum_of("updates")

patterned("ScatterUpdate ScatterMax", "updates: k,c; var: 4N,c; indices: k")
patterned("ScatterAdd InplaceScatterAdd", "updates: k,c; var: 4N,c; indices: k", terms=_ADDED)
patterned(
    "ScatterNdAdd ScatterNdMax ScatterNdMin", "updates: k,c; var: N,M,c; indices: k,2", terms=_ADDED
)
patterned(
    "ScatterNd", "x: k,c; indices: k,2", shape=lambda _, s: (s.N, s.M, s.c), terms=sum_of("x")
)
patterned("InplaceAdd InplaceSub", "v: k,c; x: 4N,c; indices: k", terms=sum_of("v"))
patterned(
    "ScatterAddWithSorted", "value: k,c; var: 4N,c; sorted_index pos: k", terms=sum_of("value")
)
patterned(
    "ScatterElementsV2",
    "var: n,2K; indices updates: n,K",
    axis=(1, -1),
    terms=product_of("updates", "updates"),
)
patterned(
    "EmbeddingDenseGradV2",
    "grad: k,c; sort_indices pos_idx: k",
    num_weights=(5, 40),
    padding_idx=(-1, 2),
    terms=sum_of("grad"),
)
patterned(
    "UnfoldGrad",
    "grad_out: n,W,c,3",
    dim=(1, -2),
    size=(3,),
    step=(1, 2, 4),
    input_sizes=lambda _, s: (s.n, (s.W - 1) * s.step + 3, s.c),
    terms=product_of("grad_out"),
)

_KEY: dict[str, Any] = {"count": (2,), "indexed_strides": ((0, 0, 0),)}
patterned("Embedding", "indices: n,K; x: 4N,C", dtypes=MOVED)
patterned(
    "Index",
    "x: n,H,W; indices: K",
    indexed_sizes=((0, 1, 1), (1, 0, 1)),
    may_be_empty=False,
    **_KEY,
)
patterned(
    "IndexPutV2",
    "x: H,c,W; indices: K; value: K,c",
    indexed_sizes=((1, 0, 1),),
    terms=product_of("value"),
    **_KEY,
)
patterned(
    "IndexPutWithSortV2",
    "self: H,c,W; linear_index pos_idx: K; values: K,c",
    indexed_sizes=((1, 0, 1),),
    may_be_empty=False,
    terms=product_of("values"),
)
patterned("IndexFill", "x: n,H,c; indices: 2; val: 1", dim=(1, -2))
patterned("IndexFillD", "x assist1 assist2: *,n", dim=(0,))
patterned(
    "MaskedScatter MaskedScatterWithPosition MaskedSelectV3", "x mask position: n,m; updates: nm"
)
patterned(
    "RepeatInterleave",
    "x: n,H",
    axis=(1, -1),
    repeats=lambda draw, s: draw.integers([draw.choice(1, s.H)], 0, 3, int32),
)
patterned(
    "RepeatInterleaveGrad",
    "y_grad: 3H,n",
    axis=(0,),
    repeats=lambda draw, s: draw.choice([3], [0, 3 * s.H - 2, 2]),
    terms=sum_of("y_grad"),
)

_SLICE: dict[str, Any] = {
    "begin": ((1, -1),),
    "end": ((5, -9),),
    "axes": ((1, 2),),
    "strides": ((2, -2),),
}
patterned("StridedSliceV3 StridedSliceAssignV2", "x var: n,6,8; input_value: n,2,4", **_SLICE)
patterned(
    "MapIndex",
    "x: 2; data_seq: 20N",
    x=lambda draw, _: draw.integers([2], 0, 4),
    data_seq=lambda draw, s: draw.integers([20 * s.N], 0, 3),
)
patterned(
    "UniqueConsecutive", "x: n,2", axis=(1000, 0), x=lambda draw, s: draw.integers([s.n, 2], 0, 1)
)
patterned(
    "SparseToDense",
    "values: k; indices: k,2; default_value: ",
    output_shape=lambda _, s: (s.k + 1, 3),
    validate_indices=(True,),
)
patterned("SparseSlice", "values: k; indices: k,2; shape start size: 2")
patterned("DynamicStitch", "x: k,c; indices: k", count=(1, 2), N=lambda _, s: s.count)

_SUMS = sum_of("x")
patterned(
    "UnsortedSegmentSum UnsortedSegmentMin",
    "x: k,c; segment_ids: k",
    num_segments=(1, 5, 40),
    terms=_SUMS,
)
patterned("SegmentSum", "x: k,c; segment_ids: k", terms=product_of("x"))
patterned("SparseSegmentMean", "x: k,c; indices segment_ids: k", terms=product_of("x"))
patterned(
    "GroupedBiasAddGrad",
    "grad_y: n,c",
    group_idx=lambda draw, s: draw.valid(
        "GroupedBiasAddGrad",
        "group_idx",
        [3],
        int32,
        group_idx_type=s.group_idx_type,
        shapes={"grad_y": (s.n, s.c)},
    ),
    terms=sum_of("grad_y"),
)
patterned("HistogramV2", "x: *,n; min max: 1", bins=(7, 100), dtypes=(float32, float16))
patterned("Bincount", "weights array: n", size=(1, 40), terms=sum_of("weights"))
patterned("RaggedBinCount", "weights values: n; splits: R", size=(1, 9), terms=sum_of("weights"))
