"""Products of matrices."""

from gelite.core.dtypes import HALVES, is_integer
from gelite.core.errors import UnsupportedError
from gelite.core.registry import lookup
from gelite.formats.onnx.lowering import OnnxNode, Tensor, ge, lowering
from gelite.formats.onnx.sizes import widened


def _has_kernel(x: Tensor) -> bool:
    return x.dtype in lookup("BatchMatMul").schema.inputs[0].dtypes


def _unrounded_weights(weights: Tensor) -> Tensor | None:
    """The weights in float32, if Attention's function body has made them: a softmax, a Cast that
    changes nothing, and zeros for the rows that are wholly masked."""
    masked, zero, cast = (weights.argument_of("SelectV2", position) for position in range(3))
    softmax = cast and cast.argument_of("Identity")
    scores = softmax and softmax.argument_of("SoftmaxV2")
    peak = masked and masked.argument_of("Equal")
    if not (zero and softmax and scores and peak and peak.argument_of("ReduceMax")):
        return None
    wide = ge.SoftmaxV2(widened(scores), axes=softmax.part.node.attrs["axes"])
    return ge.SelectV2(masked, widened(zero), wide)


@lowering("MatMul")
def mat_mul(node: OnnxNode, a: Tensor, b: Tensor) -> Tensor:
    """As the last node of Attention's function body, it reads 16-bit weights unrounded."""
    if a.dtype in HALVES and (weights := _unrounded_weights(a)):
        return mat_mul(node, weights, widened(b)).astype(a.dtype)
    left, right = (x.rank if x.ranked else None for x in (a, b))
    if left == 1:
        return ge.Einsum([a, b], equation="k,k" if right == 1 else "k,...kn", N=2)
    if right == 1 or (left is None and right == 2):
        return ge.Einsum([a, b], equation="...k,k" if right == 1 else "...k,kn", N=2)
    if not _has_kernel(a):
        return ge("internal.OnnxMatMul", a, b)
    return ge.MatMulV2(a, b) if left == right == 2 else ge.BatchMatMulV2(a, b)


def scaled(x: Tensor, factor: float) -> Tensor:
    if is_integer(x.dtype) and not float(factor).is_integer():
        raise UnsupportedError(f"a factor for integers must be whole, got {factor}")
    return x if factor == 1 else ge.Muls(x, value=factor)


@lowering("Gemm")
def gemm(
    node: OnnxNode,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    term = None if c is None or beta == 0 else scaled(c, beta)
    is_vector = a.ranked and a.rank == 1
    if _has_kernel(a) and not is_vector:
        columns = b.shape[0 if transB else 1] if b.ranked else -1
        is_bias = term is not None and alpha == 1 and columns >= 0 and term.spec.shape == (columns,)
        bias, term = (term, None) if is_bias else (None, term)
        if node.opset >= 29 and not (a.ranked and a.rank == 2):
            product = ge.BatchMatMulV2(a, b, bias, adj_x1=bool(transA), adj_x2=bool(transB))
        else:
            product = ge.MatMulV2(a, b, bias, transpose_x1=bool(transA), transpose_x2=bool(transB))
    else:
        left = "...km" if transA and not is_vector else "...k"
        product = ge.Einsum([a, b], equation=f"{left},{'nk' if transB else 'kn'}", N=2)
    return scaled(product, alpha) if term is None else scaled(product, alpha) + term


@lowering("Einsum")
def einsum(node: OnnxNode, *inputs: Tensor, equation: str) -> Tensor:
    return ge.Einsum(inputs, equation=equation, N=len(inputs))


@lowering("Det")
def determinant(node: OnnxNode, x: Tensor) -> Tensor:
    return ge.MatrixDeterminant(widened(x)).astype(x.dtype)
