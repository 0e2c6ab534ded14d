"""One product for each expert."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind, between, one_of
from gelite.core.declaration.domains import POSITIVE, Situation
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    DEVICE_FLOATS,
    HALVES,
    Array,
    DType,
    bfloat16,
    float16,
    float32,
    int4,
    int8,
    int32,
    int64,
    is_float,
    is_integer,
    listed,
)
from gelite.core.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from gelite.core.rules import dims_agree, require_min_rank, require_rank, require_shape
from gelite.core.tensor_spec import UNKNOWN, NotKnownYet, Shape, TensorSpec, element_count
from gelite.ops.quant.groups import group_ends, random_ends
from gelite.ops.quant.packed_scales import OFFSETS, scales_or_words
from gelite.ops.quant.products import SCALE_DTYPES, quantised_product, require_per_column
from gelite.ops.quant.weights import (
    WEIGHT_DTYPES,
    WEIGHT_SCALES,
    any_nibbles,
    dequantised,
    float_product,
    require_bias,
    require_per_group,
    weight_columns,
)

_Tensor = TypeVar("_Tensor")

_INTEGER_RESULTS = {-1: int8, 0: float16, 1: bfloat16, 2: int32}


class Expert(NamedTuple, Generic[_Tensor]):
    """The parameters of one group or, each under a first axis E, of all."""

    weight: _Tensor
    bias: _Tensor | None
    scale: _Tensor | None
    offset: _Tensor | None
    antiquant_scale: _Tensor | None
    antiquant_offset: _Tensor | None


def listed_experts(lists: Sequence[Sequence[Any] | None]) -> list[Expert[Any]]:
    """From the inputs that an `Expert` names: one for each weight."""
    count, columns = len(lists[0] or ()), []
    if count == 0:
        raise ArgumentError("weight must hold a tensor, got none")
    for name, given in zip(Expert._fields, lists, strict=True):
        if name != "weight" and all(x.shape == (0,) for x in given or ()):
            columns.append([None] * count)
        elif given and len(given) == count and len({x.dtype for x in given}) == 1:
            columns.append(list(given))
        else:
            got = ", ".join(x.dtype.name for x in given or ())
            raise ArgumentError(
                f"{name} must hold a tensor for each of the {count} in weight, all of one dtype, "
                f"got [{got}]"
            )
    return [Expert(*row) for row in zip(*columns, strict=True)]


def is_stacked(experts: Sequence[Expert[Any]]) -> bool:
    return len(experts) == 1 and len(experts[0].weight.shape) == 3


def is_cut(x: Sequence[Any], group_type: int) -> bool:
    """Whether `group_list` cuts one tensor into the groups."""
    return group_type == 0 and len(x) == 1


def group_size(scale: Shape, depth: int, transposed: bool) -> int:
    """The rows of the weights that share a row of one expert's antiquant scales; 0 is all."""
    groups = scale[transposed] if len(scale) == 2 else 1
    if groups == 1:
        return 0
    if UNKNOWN in (groups, depth):
        raise NotKnownYet
    if groups == 0 or depth % groups or depth == 0:
        raise ArgumentError(
            f"antiquant_scale must have a number of groups that divides K, {depth}, got {groups}"
        )
    return depth // groups


def _unstacked(experts: Expert[TensorSpec]) -> Expert[Any]:
    for name, spec in zip(Expert._fields, experts, strict=True):
        if spec and not (spec.rank > 1 and dims_agree(spec.shape[0], experts.weight.shape[0])):
            raise ArgumentError(
                f"{name} must have a first axis for the {experts.weight.shape[0]} experts in "
                f"weight, and another, got shape {spec.shape}"
            )
    return Expert(*(spec and spec.with_shape(spec.shape[1:]) for spec in experts))


def _result_dtype(x: DType, expert: Expert[TensorSpec], has_token_scale: bool, code: int) -> DType:
    """After refusing what does not belong to this kind of product."""
    weight = expert.weight.dtype
    if expert.offset:
        raise UnsupportedError("offset must be left out")
    if is_integer(x) and weight != x and not is_float(weight):
        raise UnsupportedError("weight must have the dtype of an integer x")
    has_codes = x in HALVES and not is_float(weight)
    if weight != x and not has_codes:
        raise ArgumentTypeError(f"weight must have the dtype of x, {x.name}, got {weight.name}")
    dtype = _INTEGER_RESULTS[code] if is_integer(x) else x
    for name, given, is_allowed, is_needed in (
        ("scale", expert.scale, is_integer(x), is_integer(x) and dtype != int32),
        ("per_token_scale", has_token_scale, is_integer(x), False),
        ("antiquant_scale", expert.antiquant_scale, has_codes, has_codes),
        ("antiquant_offset", expert.antiquant_offset, has_codes, False),
    ):
        if not is_allowed if given else is_needed:
            rule = "left out" if given else "given"
            raise ArgumentError(f"{name} must be {rule} for {x.name} x and {weight.name} weight")
    int8_biases = (int32,) if dtype == int32 else (int32, *DEVICE_FLOATS)
    for name, spec, allowed in (
        ("bias", expert.bias, int8_biases if is_integer(x) else (x, float32)),
        ("antiquant_scale", expert.antiquant_scale, (x,)),
        ("antiquant_offset", expert.antiquant_offset, (x,)),
    ):
        if spec and spec.dtype not in allowed:
            raise ArgumentTypeError(
                f"{name} must be {listed(allowed)} beside {x.name} x, got {spec.dtype.name}"
            )
    return dtype


def _columns(expert: Expert[TensorSpec], depth: int, transposed: bool) -> int:
    columns = weight_columns(expert.weight, depth, transposed)
    require_bias(expert.bias, columns)
    if expert.scale:
        require_per_column("scale", expert.scale, columns)
    scale = expert.antiquant_scale
    if scale and scale.known and depth != UNKNOWN:
        size = group_size(scale.shape, depth, transposed)
        require_per_group("antiquant_scale", scale, depth, columns, size, transposed)
        if offset := expert.antiquant_offset:
            require_per_group("antiquant_offset", offset, depth, columns, size, transposed)
    return columns


def _joined(shapes: Sequence[Shape], rows: int) -> Shape:
    columns = max(shape[-1] for shape in shapes)
    if not all(len(shape) == 2 and dims_agree(shape[1], columns) for shape in shapes):
        raise ArgumentError(
            f"the products must be matrices of one width to be joined, got shapes {list(shapes)}"
        )
    return rows, columns


def _grouped_infer(
    x: Sequence[TensorSpec],
    *others: Any,
    split_item: int,
    dtype: int,
    transpose_weight: bool,
    transpose_x: bool,
    group_type: int,
    **_: Any,
) -> list[TensorSpec]:
    *lists, group_list, token_scale = others
    experts = listed_experts(lists)
    if len({spec.dtype for spec in x}) != 1:
        raise ArgumentError("x must hold one tensor or more, all of one dtype")
    result = _result_dtype(x[0].dtype, experts[0], token_scale is not None, dtype)
    count, cut = len(experts), is_cut(x, group_type)
    if is_stacked(experts):
        count, experts = experts[0].weight.shape[0], [_unstacked(experts[0])] * len(x)
    if not (cut or dims_agree(len(x), count)):
        raise ArgumentError(
            f"x must hold a tensor for each of the {count} weights, or else just one with "
            f"group_type 0, got {len(x)} with group_type {group_type}"
        )
    if group_list is not None:
        require_shape("group_list", group_list, (count,), to_match="the number of weights")
    elif cut:
        raise ArgumentError("group_list must be given to cut x into groups")
    for spec in x:
        require_rank("x", spec, 2) if cut or transpose_x else require_min_rank("x", spec, 2)
    lefts = [spec.shape[::-1] if transpose_x else spec.shape for spec in x]
    shapes = [
        (*left[:-1], _columns(expert, left[-1], transpose_weight))
        for left, expert in zip(lefts * len(experts) if cut else lefts, experts, strict=True)
    ]
    heights = [element_count(left[:-1]) for left in lefts]
    rows = UNKNOWN if UNKNOWN in heights else sum(heights)
    if token_scale is not None:
        require_shape("per_token_scale", token_scale, (rows,), to_match="the rows of x")
    if split_item >= 2:
        shapes = [_joined(shapes, rows)]
    elif cut:
        if count == UNKNOWN:
            raise NotKnownYet
        shapes = [(UNKNOWN, shapes[index % len(shapes)][1]) for index in range(count)]
    return [TensorSpec(shape, result) for shape in shapes]


def row_ends(x: Sequence[Array], group_list: Array | None, **attrs: Any) -> list[int]:
    """Where each group ends among all the rows. It refuses a `group_list` that does not fit."""
    heights = [each.shape[1] if attrs["transpose_x"] else math.prod(each.shape[:-1]) for each in x]
    own = list(accumulate(heights))
    if group_list is None:
        return own
    ends = group_ends("group_list", group_list, own[-1], counts=attrs["group_list_type"] == 1)
    if not is_cut(x, attrs["group_type"]) and ends != own:
        raise ArgumentError(
            f"group_list must agree with the rows of the tensors in x, {heights}, "
            f"got {group_list.tolist()}"
        )
    return ends


def _grouped_check(x: Sequence[Array], *others: Any, **attrs: Any) -> None:
    row_ends(x, others[-2], **attrs)


def _group_list(s: Situation) -> Array:
    rows = s.dim("x", 1 if s.attrs.get("transpose_x") else 0)
    ends = random_ends(s.rng, math.prod(s.shape), rows)
    return np.diff(ends, prepend=0) if s.integer("group_list_type") else ends


def _list(name: str, dtypes: tuple[DType, ...], domain: Any = None) -> Input:
    return Input(name, dtypes, dynamic=True, optional=True, placeholder=True, domain=domain)


def _product(
    x: Array, expert: Expert[Array], token_scale: Array | None, dtype: DType, transposed: bool
) -> Array:
    weight, bias, scale, _, antiquant_scale, antiquant_offset = expert
    if antiquant_scale is not None:
        layout = (x.shape[1], group_size(antiquant_scale.shape, x.shape[1], transposed), transposed)
        return float_product(
            x, dequantised(weight, antiquant_scale, antiquant_offset, *layout), bias
        )
    weight = weight.T if transposed else weight
    if is_integer(x.dtype):
        return quantised_product(x, weight, scale, None, bias, token_scale, dtype)
    return float_product(x, weight, bias)


@operator(
    "GroupedMatmul",
    inputs=[
        Input("x", (*DEVICE_FLOATS, int8, int4), dynamic=True),
        Input("weight", (*DEVICE_FLOATS, *WEIGHT_DTYPES), dynamic=True, domain=any_nibbles),
        _list("bias", (*DEVICE_FLOATS, int32)),
        _list("scale", SCALE_DTYPES, scales_or_words),
        _list("offset", (float32,)),
        _list("antiquant_scale", HALVES, WEIGHT_SCALES),
        _list("antiquant_offset", HALVES, OFFSETS),
        Input("group_list", (int64,), optional=True, domain=_group_list),
        Input("per_token_scale", (float32,), optional=True, domain=POSITIVE),
    ],
    outputs=[Output("y", (*DEVICE_FLOATS, int8, int32), like="x", dynamic=True)],
    attrs=[
        Attr("split_item", Kind.INT, 0, between(0, 3)),
        Attr("dtype", Kind.INT, 0, one_of(*_INTEGER_RESULTS)),
        Attr("transpose_weight", Kind.BOOL, False),
        Attr("transpose_x", Kind.BOOL, False),
        Attr("group_type", Kind.INT, -1, one_of(-1, 0)),
        Attr("group_list_type", Kind.INT, 0, one_of(0, 1)),
        Attr("act_type", Kind.INT, 0, one_of(0)),
        Attr("tuning_config", Kind.INTS, (0,)),
    ],
    infer=_grouped_infer,
    check=_grouped_check,
    widen=False,
    choices=["Rows past the last group are zeros. A group that reaches past `x` is an error."],
    grade=Grade.CONFIRMED,
)
def grouped_matmul(
    x: Sequence[Array],
    *others: Any,
    split_item: int,
    dtype: int,
    transpose_weight: bool,
    transpose_x: bool,
    **attrs: Any,
) -> list[Array]:
    """A product for each group of rows, with that group's expert's weights.

    With `group_type` 0, `group_list` cuts one `x` by cumulative ends, or by counts if
    `group_list_type` is 1. With -1, `x` has a tensor for each group. `split_item` 2 or 3 joins the
    results along their rows. `weight` is a list of matrices or one tensor `[E, K, N]`, and the
    other parameters follow its form. A tensor of shape `[0]` stands for an absent list.

    Each product is MatMul; or for int8 `x`, QuantBatchMatmulV3, where `dtype` is -1 for int8, 0 for
    float16, 1 for bfloat16 and 2 for int32; or with `antiquant_scale`, WeightQuantBatchMatmulV2.
    `offset` is refused, and `tuning_config` changes nothing.

    >>> x, weight = np.float32([[1], [2], [3]]), np.float32([[[10]], [[100]]])
    >>> ops.GroupedMatmul([x], [weight], group_list=[2, 3], group_type=0, split_item=3)[0].tolist()
    [[10.0], [20.0], [300.0]]
    """
    *lists, group_list, token_scale = others
    experts = listed_experts(lists)
    ends = row_ends(x, group_list, transpose_x=transpose_x, **attrs)
    lefts = [each.T if transpose_x else each for each in x]
    rows = sum(math.prod(left.shape[:-1]) for left in lefts)
    first: Expert[Any] = Expert(
        *(None if each is None else TensorSpec.of(each) for each in experts[0])
    )
    if is_stacked(experts):
        first = _unstacked(first)
        experts = [
            Expert(*(None if each is None else each[index] for each in experts[0]))
            for index in range(len(ends))
        ]
    result = _INTEGER_RESULTS[dtype] if is_integer(x[0].dtype) else x[0].dtype
    products = []
    for index, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        left = lefts[0][start:end] if is_cut(x, attrs["group_type"]) else lefts[index]
        tokens = None if token_scale is None else token_scale[start:end]
        matrix = left.reshape(end - start, left.shape[-1])
        y = _product(matrix, experts[index], tokens, result, transpose_weight)
        products.append(y.reshape(*left.shape[:-1], y.shape[1]))
    if split_item < 2:
        return products
    columns = weight_columns(first.weight, lefts[0].shape[-1], transpose_weight)
    return [np.concatenate([*products, np.zeros((rows - max(ends, default=0), columns), int8)])]
