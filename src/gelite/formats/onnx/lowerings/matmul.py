"""Products of matrices."""

from typing import Any

from gelite.core.declaration.registry import lookup
from gelite.core.dtypes import HALVES, is_integer
from gelite.core.errors import UnsupportedError
from gelite.core.tensor_spec import UNKNOWN
from gelite.core.tracing import Traced, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.graph.frontend.sizes import widened


def _has_kernel(x: Traced) -> bool:
    return x.dtype in lookup("BatchMatMul").schema.inputs[0].dtypes


@lowering("MatMul")
def mat_mul(node: OnnxNode, a: Traced, b: Traced) -> Traced:
    left, right = (x.rank if x.ranked else None for x in (a, b))
    if left == 1:
        return op.Einsum([a, b], equation="k,k" if right == 1 else "k,...kn", N=2)
    if right == 1 or (left is None and right == 2):
        return op.Einsum([a, b], equation="...k,k" if right == 1 else "...k,kn", N=2)
    if not _has_kernel(a):
        return op("internal.OnnxMatMul", a, b)
    return op.MatMulV2(a, b) if left == right == 2 else op.BatchMatMulV2(a, b)


def scaled(x: Traced, factor: float) -> Traced:
    if is_integer(x.dtype) and not float(factor).is_integer():
        raise UnsupportedError(f"a factor for integers must be whole, got {factor}")
    if factor == 1:
        return x
    return x * int(factor) if is_integer(x.dtype) else op.Muls(x, value=factor)


def _is_bias(term: Traced, b: Traced, transposed: int) -> bool:
    """Whether the product can add `term` itself, as it has one value for each column."""
    columns = b.dims[0 if transposed else 1] if b.ranked else UNKNOWN
    return columns != UNKNOWN and term.spec.shape == (columns,)


@lowering("Gemm")
def gemm(
    node: OnnxNode,
    a: Traced,
    b: Traced,
    c: Traced | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Traced:
    c = c if beta else None
    if a.dtype in HALVES and (alpha != 1 or (c and (beta != 1 or not _is_bias(c, b, transB)))):
        attrs: dict[str, Any] = {"alpha": alpha, "beta": beta, "transA": transA, "transB": transB}
        return gemm(node, widened(a), widened(b), c and widened(c), **attrs).astype(a.dtype)
    term = c and scaled(c, beta)
    is_vector = a.ranked and a.rank == 1
    if _has_kernel(a) and not is_vector:
        is_bias = term is not None and alpha == 1 and _is_bias(term, b, transB)
        bias, term = (term, None) if is_bias else (None, term)
        if node.opset >= 29 and not (a.ranked and a.rank == 2):
            product = op.BatchMatMulV2(a, b, bias, adj_x1=bool(transA), adj_x2=bool(transB))
        else:
            product = op.MatMulV2(a, b, bias, transpose_x1=bool(transA), transpose_x2=bool(transB))
    else:
        left = "...km" if transA and not is_vector else "...k"
        product = op.Einsum([a, b], equation=f"{left},{'nk' if transB else 'kn'}", N=2)
    return scaled(product, alpha) if term is None else scaled(product, alpha) + term


@lowering("Einsum")
def einsum(node: OnnxNode, *inputs: Traced, equation: str) -> Traced:
    return op.Einsum(inputs, equation=equation, N=len(inputs))


@lowering("Det")
def determinant(node: OnnxNode, x: Traced) -> Traced:
    return op.MatrixDeterminant(widened(x)).astype(x.dtype)
