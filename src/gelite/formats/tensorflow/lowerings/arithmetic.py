"""Arithmetic, products and fake quantisers."""

from gelite.core.dtypes import DType, float32, int32, is_complex, is_integer
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.tracing import Traced, constant, op
from gelite.formats.tensorflow.lowering import lowering
from gelite.graph.frontend.products import matrix_product


@lowering("Div")
def divide(x: Traced, y: Traced) -> Traced:
    return op.TruncateDiv(x, y) if is_integer(x.dtype) else x / y


@lowering("Xdivy")
def divide_unless_zero(x: Traced, y: Traced) -> Traced:
    return op.SelectV2(op.Equal(x, 0), x, x / y)


@lowering("ApproximateEqual")
def nearly_equal(x: Traced, y: Traced, *, tolerance: float = 1e-5) -> Traced:
    return op.Abs(x - y) < tolerance


@lowering("ComplexAbs")
def magnitude(x: Traced, *, Tout: DType = float32) -> Traced:
    return op.Sqrt(op.Square(op.Real(x)) + op.Square(op.Imag(x)))


@lowering("LeakyRelu")
def leaky_relu(x: Traced, *, alpha: float = 0.2) -> Traced:
    return op.LeakyRelu(x, negative_slope=alpha)


@lowering("Bucketize")
def bucketize(x: Traced, *, boundaries: tuple[float, ...]) -> Traced:
    return op.SearchSorted(
        constant(boundaries, float32), x.astype(float32), dtype=int32, right=True
    )


@lowering("MatMul")
def matmul(a: Traced, b: Traced, *, transpose_a: bool = False, transpose_b: bool = False) -> Traced:
    return matrix_product("MatMulV2", a, b, transpose_a, transpose_b)


@lowering("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(
    a: Traced, b: Traced, *, adj_x: bool = False, adj_y: bool = False, Tout: DType | None = None
) -> Traced:
    a, b = (x.astype(Tout or x.dtype) for x in (a, b))
    if is_complex(a.dtype) and (adj_x or adj_y):
        raise UnsupportedError("gelite takes no adjoint of a complex matrix")
    return matrix_product("BatchMatMulV2", a, b, adj_x, adj_y)


def with_epilogue(
    y: Traced, operands: tuple[Traced, ...], fused_ops: tuple[str, ...], alpha: float, **layout: str
) -> Traced:
    """The steps that TensorFlow's optimiser has put into a product."""
    if (
        fused_ops[:1] != ("BiasAdd",)
        or len(operands) != 1
        or {*fused_ops[1:]} - {"Relu", "Relu6", "Elu", "LeakyRelu"}
    ):
        raise UnsupportedError(f"gelite does not know the fusion of {', '.join(fused_ops)}")
    y = op.BiasAdd(y, operands[0], **layout)
    for name in fused_ops[1:]:
        y = leaky_relu(y, alpha=alpha) if name == "LeakyRelu" else op(name, y)
    return y


@lowering("_FusedMatMul")
def fused_matmul(
    a: Traced,
    b: Traced,
    *operands: Traced,
    fused_ops: tuple[str, ...] = (),
    leakyrelu_alpha: float = 0.2,
    num_args: int = 1,
    epsilon: float = 0.0,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Traced:
    """With a bias, and an activation of the Relu family."""
    product = matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return with_epilogue(product, operands, fused_ops, leakyrelu_alpha)


@lowering("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quantise(
    x: Traced, low: Traced, high: Traced, *, num_bits: int = 8, narrow_range: bool = False
) -> Traced:
    if not 2 <= num_bits <= 16:
        raise ArgumentError(f"num_bits must lie in [2, 16], got {num_bits}")
    first, last = int(narrow_range), 2**num_bits - 1
    step, inverse = (high - low) / (last - first), (last - first) / (high - low)
    # The range moves so that 0 is one of the levels.
    zero = op.Floor(op.ClipByValue(first - low / step, first, last) + 0.5)
    start, end = (first - zero) * step, (last - zero) * step
    shifted = op.ClipByValue(x, start, end) - start
    y = op.Floor(shifted * inverse - (zero - first) + 0.5) * step
    is_unset = op.LogicalAnd(op.Equal(low, 0), op.Equal(high, 0))
    return (
        y
        if is_unset.value is not None and not is_unset.value.any()
        else op.SelectV2(is_unset, 0, y)
    )


@lowering("FakeQuantWithMinMaxArgs")
def fake_quantise_in_range(
    x: Traced, *, min: float = -6.0, max: float = 6.0, num_bits: int = 8, narrow_range: bool = False
) -> Traced:
    return fake_quantise(
        x, constant(min), constant(max), num_bits=num_bits, narrow_range=narrow_range
    )
