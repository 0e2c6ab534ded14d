"""Cases of the matrix products."""

import math
from typing import Any

import numpy as np

from gelite.core.dtypes import Array, DType, float32, float_info, int32, is_integer
from gelite.core.rules import Ints
from gelite.core.tensor_spec import Shape
from gelite.ops.matmul.fused import ACTIVATIONS, SIGMOID_PRODUCT
from gelite.ops.matmul.products import matrix_order, permuted
from gelite.verify.samples.draw import Arguments, Draw, largest, sampler
from gelite.verify.samples.patterns import patterned, product_of, sum_of


def sum_terms(length: int, left: Array, right: Array, result: DType | None = None) -> float:
    """The size that a float32 sum of `length` products of random sign reaches, scaled down for a
    result that is narrower than the sum."""
    if is_integer(left.dtype):
        return 0.0
    dtype = left.dtype if result is None else result
    narrowing = min(float(np.finfo(float32).eps) / float(float_info(dtype).eps), 1)
    return math.sqrt(length) * largest(left) * largest(right) * narrowing


def draw_bias(draw: Draw, count: int) -> Array | None:
    dtype = int32 if is_integer(draw.dtype) else draw.choice(draw.dtype, float32)
    return draw.choice(None, draw.tensor((count,), dtype))


def matrix_sizes(draw: Draw) -> Shape:
    """M, K and N."""
    sizes = [draw.size(100) + (120 if draw.large else 0) for _ in range(3)]
    if draw.empty:
        sizes[draw.integer(0, 2)] = 0
    return tuple(sizes)


def stored(draw: Draw, shape: Shape, perm: Ints) -> Array:
    """A tensor that has `shape` once it is transposed by `perm`."""
    return draw.tensor([shape[axis] for axis in np.argsort(perm or range(len(shape)))])


def _terms(arguments: Arguments) -> float:
    x1 = arguments["x1"]
    swapped = arguments.get("adj_x1") or arguments.get("transpose_x1")
    inner = (arguments.get("perm_x1") or [-2 if swapped else -1])[-1]
    return sum_terms(x1.shape[inner], x1, arguments["x2"])


def _factors(draw: Draw, flag: str, batch: Shape, *, bias: bool = True) -> Arguments:
    rows, inner, columns = matrix_sizes(draw)
    arguments: Arguments = {"bias": draw_bias(draw, columns)} if bias else {}
    for name, matrix in {"x1": (rows, inner), "x2": (inner, columns)}.items():
        shape = (*draw.choice(batch, batch, draw.broadcastable(batch)), *matrix)
        swapped = arguments[f"{flag}_{name}"] = draw.flag()
        arguments[name] = stored(draw, shape, matrix_order(len(shape), swapped))
    return arguments


def draw_batch(draw: Draw) -> Shape:
    return tuple(draw.integer(1, 3) for _ in range(draw.integer(0, 2)))


@sampler("MatMul", "MatMulV2", terms=_terms)
def _mat_mul(draw: Draw) -> Arguments:
    return _factors(draw, "transpose", ())


@sampler("BatchMatMul", terms=_terms)
def _batch_mat_mul(draw: Draw) -> Arguments:
    return _factors(draw, "adj", draw_batch(draw), bias=False)


@sampler("BatchMatMulV2", terms=_terms)
def _batch_mat_mul_v2(draw: Draw) -> Arguments:
    return _factors(draw, "adj", draw_batch(draw))


def draw_perm(draw: Draw, rank: int) -> Ints:
    shuffled = tuple(draw.rng.permutation(rank).tolist())
    return draw.choice((), shuffled, shuffled)


def _transposed_factors(draw: Draw, *, bias: bool) -> Arguments:
    batch, (rows, inner, columns) = draw.integer(1, 4), matrix_sizes(draw)
    perms = {name: draw_perm(draw, 3) for name in ("perm_x1", "perm_x2", "perm_y")}
    return {
        "x1": stored(draw, (batch, rows, inner), perms["perm_x1"]),
        "x2": stored(draw, (batch, inner, columns), perms["perm_x2"]),
        "bias": draw_bias(draw, columns) if bias else None,
        **perms,
    }


@sampler("TransposeBatchMatMul", terms=_terms)
def _transpose_batch_mat_mul(draw: Draw) -> Arguments:
    return _transposed_factors(draw, bias=True)


@sampler("later.TransposeBatchMatMul", terms=_terms)
def _transpose_batch_mat_mul_later(draw: Draw) -> Arguments:
    return {**_transposed_factors(draw, bias=False), "enable_hf32": draw.flag()}


def draw_finishing(draw: Draw, shape: Shape) -> Arguments:
    """The arguments that fused products share, for a result of `shape`."""
    return {
        "scale": draw.choice(None, draw.uniform(shape[-1:], -1, 1, float32)),
        "bias": draw_bias(draw, shape[-1]),
        "shift": draw_bias(draw, shape[-1]),
        "residual": draw.choice(None, draw.tensor(shape)),
        "activation": draw.choice(None, *(x for x in ACTIVATIONS if x != SIGMOID_PRODUCT)),
    }


def draw_perm_y(draw: Draw, rank: int) -> Ints:
    return draw.choice((), (*draw.rng.permutation(rank - 1).tolist(), rank - 1))


def permuted_factors(draw: Draw, **shapes: Shape) -> Arguments:
    arguments: Arguments = {}
    for name, shape in shapes.items():
        perm = arguments[f"perm_{name}"] = draw_perm(draw, len(shape))
        arguments[name] = stored(draw, shape, perm)
    return arguments


@sampler("fused.MatMul", terms=_terms)
def _fused_mat_mul(draw: Draw) -> Arguments:
    batch, (rows, inner, columns) = draw_batch(draw), matrix_sizes(draw)
    right = (*draw.broadcastable(batch), inner, columns)
    perm_y = draw_perm_y(draw, len(batch) + 2)
    return {
        **permuted_factors(draw, x1=(*batch, rows, inner), x2=right),
        **draw_finishing(draw, permuted((*batch, rows, columns), perm_y)),
        "perm_y": perm_y,
    }


def _product_terms(given: Arguments) -> float:
    return sum_terms(max(given["x2"].shape), given["x1"], given["x2"])


_PLAIN: dict[str, Any] = dict.fromkeys(("transpose_x1", "transpose_x2", "adj_x1"), (False,))
patterned("BatchMatMulV3", "x1: b,M,4K; x2: 4K,4K; bias: 4K", terms=_product_terms, **_PLAIN)
patterned(
    "MatMulV3", "x1: m,4K; x2: 4K,4N; bias: 4N", opImplMode=(1, 64), terms=_product_terms, **_PLAIN
)
patterned(
    "FusedMatMul",
    "x1: m,4K; x2: 4K,4N; bias: 4N",
    x3=lambda draw, s: draw.tensor((s.m, 4 * s.N)) if s.fused_op_type in ("add", "mul") else None,
    terms=lambda given: _product_terms(given) * product_of("x3")(given),
    **_PLAIN,
)
patterned("Ger", "x1: 9N; x2: 9M")
patterned("Dot", "input_x input_y: n", terms=sum_of("input_x", "input_y"))
patterned(
    "SparseTensorDenseMatMul",
    "x1_values: 2K; x1_indices: 2K,2; x2: 4K,4K",
    x1_shape=lambda _, s: (4 * s.K, 4 * s.K),
    terms=product_of("x1_values", "x2"),
)
