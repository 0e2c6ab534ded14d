"""The operators that graph passes make of a matrix product and its neighbours."""

from collections.abc import Sequence

from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import lookup, operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, Array, DType, float32, round_to
from gelite.core.errors import ArgumentError
from gelite.core.plan import widened
from gelite.core.rules import (
    Ints,
    require_min_rank,
    require_permutation,
    require_shape,
)
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.ops.elementwise.rounding import ROUNDING, ROUNDINGS
from gelite.ops.matmul.products import permuted, product_shape, transposed

SIGMOID_PRODUCT = "SigmoidProduct"  # Swish as two nodes, for use with a `rounding`
ACTIVATIONS = ("Relu", "Relu6", "Gelu", "HardSwish", "Swish", "GeluV2", SIGMOID_PRODUCT)
ACTIVATION = Attr("activation", Kind.STRING, None, one_of(*ACTIVATIONS))
_BY_CHANNEL = ("bias", "scale", "shift")


def finishing_inputs(like: str) -> list[Input]:
    vectors = [Input(name, like=like, also=(float32,), optional=True) for name in _BY_CHANNEL]
    return [*vectors, Input("residual", like=like, optional=True)]


def require_rounding(dtype: DType, rounding: str | None, activation: str | None = None) -> None:
    if rounding and dtype != float32:
        raise ArgumentError(f"rounding is for float32, got {dtype.name}")
    if activation == SIGMOID_PRODUCT and not rounding:
        raise ArgumentError(f"the activation {activation} needs a rounding")


def require_finishing(shape: Shape, *finishing: TensorSpec | None) -> None:
    for name, spec in zip((*_BY_CHANNEL, "residual"), finishing, strict=True):
        if spec is not None:
            require_shape(name, spec, shape if name == "residual" else shape[-1:], "the result")


def finished(
    sums: Array,
    dtype: DType,
    finishing: Sequence[Array | None],
    activation: str | None,
    rounding: str | None,
) -> Array:
    """`+ bias`, `* scale + shift`, `+ residual` and the activation, as four nodes of `dtype`."""

    def stored(x: Array) -> Array:
        y = round_to(x, dtype)
        return widened(ROUNDINGS[rounding].apply(y) if rounding else y)

    bias, scale, shift, residual = (
        absent if x is None else widened(x)
        for x, absent in zip(finishing, (-0.0, 1.0, -0.0, -0.0), strict=True)
    )
    y = stored(stored(stored(sums + bias) * scale + shift) + residual)
    if activation is None:
        return y
    operator = lookup("Sigmoid" if activation == SIGMOID_PRODUCT else activation)
    assert operator.reference is not None
    result = stored(operator.reference(y, **operator.schema.accept_attrs({})))
    return stored(y * result) if activation == SIGMOID_PRODUCT else result


def perm_attrs(*names: str) -> list[Attr]:
    return [Attr(f"perm_{name}", Kind.INTS, ()) for name in names]


def matrices_shape(name: str, x: TensorSpec, perm: Ints) -> Shape:
    require_min_rank(name, x, 2)
    require_permutation(f"perm_{name}", perm or range(x.rank), x.rank)
    return permuted(x.shape, perm)


def result_shape(shape: Shape, perm: Ints, name: str = "perm_y") -> Shape:
    require_permutation(name, perm or range(len(shape)), len(shape))
    if perm and perm[-1] != len(shape) - 1:
        raise ArgumentError(f"{name} must leave the last axis in place, got {list(perm)}")
    return permuted(shape, perm)


def _mat_mul_infer(
    x1: TensorSpec,
    x2: TensorSpec,
    *finishing: TensorSpec | None,
    perm_x1: Ints,
    perm_x2: Ints,
    perm_y: Ints,
    activation: str | None,
    rounding: str | None,
) -> TensorSpec:
    product = product_shape(matrices_shape("x1", x1, perm_x1), matrices_shape("x2", x2, perm_x2))
    shape = result_shape(product, perm_y)
    require_finishing(shape, *finishing)
    require_rounding(x1.dtype, rounding, activation)
    return x1.with_shape(shape)


@operator(
    "MatMul",
    inputs=[Input("x1", DEVICE_FLOATS), Input("x2", like="x1"), *finishing_inputs("x1")],
    outputs=[Output("y", like="x1")],
    attrs=[*perm_attrs("x1", "x2", "y"), ACTIVATION, ROUNDING],
    infer=_mat_mul_infer,
    widen=False,
    generation=Generation.FUSED,
    grade=Grade.PEER,
)
def _mat_mul(
    x1: Array,
    x2: Array,
    *finishing: Array | None,
    perm_x1: Ints,
    perm_x2: Ints,
    perm_y: Ints,
    activation: str | None,
    rounding: str | None,
) -> Array:
    """`activation((p + bias) * scale + shift + residual)`, for TransposeBatchMatMul's product `p`.

    The factors have any rank and broadcast, and `perm_y` leaves the last axis in place.
    """
    product = transposed(widened(x1), perm_x1) @ transposed(widened(x2), perm_x2)
    return finished(transposed(product, perm_y), x1.dtype, finishing, activation, rounding)
