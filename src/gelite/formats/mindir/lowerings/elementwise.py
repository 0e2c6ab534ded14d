"""Arithmetic, comparisons and activations, of tensors and of plain numbers."""

import operator
from collections.abc import Callable
from typing import Any

from gelite.core.dtypes import bool_, float64, float_info
from gelite.core.tracing import Traced, constant, op
from gelite.formats.mindir.cells import leaves
from gelite.formats.mindir.ge_types import RENAMED
from gelite.formats.mindir.lowering import (
    Number,
    Operand,
    Type,
    common,
    lowering,
    tensor_of,
    type_of,
)
from gelite.graph.frontend.sizes import scalar, shape_of

_OF_ANY = """Abs Ceil Floor IsFinite IsInf IsNan LogicalNot Neg ReLU ReLU6 Rint Sign Square Trunc"""
_OF_FLOATS = """
    ACos AcosExt Acosh Asin AsinExt Asinh Atan AtanExt Atanh Cos Cosh Erf Erfc Erfinv Expm1 FastGeLU
    GeLU HSigmoid HSwish Inv Log1p Mish MishExt Reciprocal Rsqrt SeLU SiLU Sigmoid Sin Sinh Softplus
    Softsign Sqrt Tan Tanh
"""
# GE's operator, the primitives that mean it, and Python's function if they take two plain numbers.
_BINARY: list[tuple[str, str, Callable[[Any, Any], Any] | None]] = [
    ("Add", "Add TensorAdd ScalarAdd scalar_add", operator.add),
    ("Sub", "Sub ScalarSub scalar_sub", operator.sub),
    ("Mul", "Mul Muls ScalarMul scalar_mul", operator.mul),
    ("RealDiv", "Div Divs RealDiv ScalarDiv scalar_div", operator.truediv),
    (
        "FloorDiv",
        "FloorDiv FloorDivScalar ScalarFloorDiv ScalarFloordiv scalar_floordiv",
        operator.floordiv,
    ),
    (
        "FloorMod",
        "FloorMod ScalarMod scalar_mod RemainderTensorTensor RemainderTensorScalar",
        operator.mod,
    ),
    ("Equal", "Equal EqScalar ScalarEq scalar_eq", operator.eq),
    ("NotEqual", "NotEqual", operator.ne),
    ("Less", "Less LessScalar ScalarLt scalar_lt", operator.lt),
    ("LessEqual", "LessEqual ScalarLe scalar_le", operator.le),
    ("Greater", "Greater ScalarGt scalar_gt", operator.gt),
    ("GreaterEqual", "GreaterEqual GreaterEqualScalar ScalarGe scalar_ge", operator.ge),
    ("Maximum", "Maximum ScalarMax", max),
    ("Minimum", "Minimum ScalarMin", min),
    ("Pow", "Pow PowTensorScalar PowScalarTensor ScalarPow", None),
    ("Mod", "Mod FmodTensor FmodScalar", None),
    ("Atan2", "Atan2 Atan2Ext", None),
    *((name, name, None) for name in ("SquaredDifference", "DivNoNan", "TruncateDiv", "Xlogy")),
    *((name, name, None) for name in ("LogicalAnd", "LogicalOr")),
    *(
        (name, f"{name} {name}Tensor {name}Scalar", None)
        for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")
    ),
]


def _declare_unary(name: str, *, floating: bool) -> None:
    @lowering(name)
    def lower(x: Operand) -> Traced:
        return op(RENAMED.get(name, name), *common(x, floating=floating))


def _declare_binary(label: str, names: str, in_python: Callable[[Any, Any], Any] | None) -> None:
    @lowering(*names.split())
    def lower(a: Operand, b: Operand) -> Any:
        if in_python and not (isinstance(a, Traced) or isinstance(b, Traced)):
            if abs(result := in_python(a, b)) >= 2**63 and isinstance(result, int):
                raise OverflowError("the result does not fit 64 bits")
            return result
        return op(label, *common(a, b, floating=label in ("RealDiv", "Atan2", "Xlogy")))


for _name in (*_OF_ANY.split(), *_OF_FLOATS.split()):
    _declare_unary(_name, floating=_name not in _OF_ANY.split())
for _row in _BINARY:
    _declare_binary(*_row)


@lowering("Assign")
def assigned(target: Traced, value: Operand, non_blocking: bool = False) -> Traced:
    source = tensor_of(value, target.dtype)
    return source if source.spec == target.spec else op.BroadcastTo(source, shape_of(target))


@lowering("AddExt", "AddScalar")
def add_scaled(a: Operand, b: Operand, alpha: Operand = 1) -> Traced:
    a, b, factor = common(a, b, alpha)
    return a + (b if alpha == 1 else b * factor)


@lowering("SubExt", "SubScalar")
def subtract_scaled(a: Operand, b: Operand, alpha: Operand = 1) -> Traced:
    a, b, factor = common(a, b, alpha)
    return a - (b if alpha == 1 else b * factor)


@lowering("AddN")
def add_all(*operands: Traced | tuple[Traced, ...]) -> Traced:
    return op.AddN(list(leaves(operands)))


@lowering("Addcmul")
def add_product(x: Traced, a: Traced, b: Traced, value: Operand) -> Traced:
    return x + a * b * tensor_of(value, x.dtype)


@lowering("Lerp", "LerpScalar")
def interpolate(start: Traced, end: Traced, weight: Operand) -> Traced:
    return op.Lerp(start, end, tensor_of(weight, start.dtype))


@lowering("LogicalXor")
def differ(a: Traced, b: Traced) -> Traced:
    return op.NotEqual(a.astype(bool_), b.astype(bool_))


@lowering("Exp")
def exponential(x: Traced, base: Number = -1, scale: Number = 1, shift: Number = 0) -> Traced:
    return op.Exp(*common(x, floating=True), base=base, scale=scale, shift=shift)


@lowering("Log")
def logarithm(x: Traced, base: Number = -1, scale: Number = 1, shift: Number = 0) -> Traced:
    return op.Log(*common(x, floating=True), base=base, scale=scale, shift=shift)


@lowering("Round")
def rounded(x: Traced, decimals: int = 0) -> Traced:
    return op.Round(x, decimals=decimals)


@lowering("ClampScalar", "ClampTensor", "ClipByValue")
def clamp(x: Traced, low: Operand | None = None, high: Operand | None = None) -> Traced:
    x = x if low is None else op.Maximum(*common(x, low))
    return x if high is None else op.Minimum(*common(x, high))


@lowering("NanToNum")
def finite(
    x: Traced, nan: Number | None = 0, posinf: Number | None = None, neginf: Number | None = None
) -> Traced:
    top = float(float_info(x.dtype).max)
    return op.NanToNum(
        x,
        nan=nan or 0,
        posinf=top if posinf is None else posinf,
        neginf=-top if neginf is None else neginf,
    )


@lowering("Select", "SelectV2")
def select(condition: Traced, a: Operand, b: Operand) -> Traced:
    return op.SelectV2(condition, *common(a, b))


@lowering("MaskedFill", "MaskedFillScalar")
def fill_masked(x: Traced, mask: Traced, value: Operand) -> Traced:
    return op.MaskedFill(x, mask, tensor_of(value, x.dtype))


@lowering("Cast", "ScalarToTensor", "ScalarCast")
def cast(x: Operand, dst_type: Type) -> Traced:
    return (
        x if isinstance(x, Traced) else constant(x, None if isinstance(x, int) else float64)
    ).astype(type_of(dst_type))


@lowering("TensorToScalar")
def to_scalar(x: Traced) -> Traced:
    return scalar(x)


@lowering("Cond", "ScalarBool")
def truth(x: Operand, is_loop: bool = False) -> Any:
    return scalar(x).astype(bool_) if isinstance(x, Traced) else bool(x)


@lowering("BoolNot", "bool_not")
def negated(x: Operand) -> Any:
    return op.LogicalNot(x.astype(bool_)) if isinstance(x, Traced) else not x


@lowering("ScalarUsub", "scalar_usub")
def negative(x: Operand) -> Any:
    return -x


@lowering("Identity", "identity", "StopGradient", "stop_gradient", "Contiguous", "Clone", "Copy")
def identity(x: Any) -> Any:
    return x


@lowering("Elu", "EluExt")
def elu(x: Traced, alpha: Number = 1.0) -> Traced:
    return op.Elu(x, alpha=alpha)


@lowering("CeLU")
def celu(x: Traced, alpha: Number = 1.0) -> Traced:
    return op.Celu(x, alpha1=alpha, alpha2=alpha)


@lowering("LeakyReLUExt")
def leaky_relu(x: Traced, negative_slope: Number = 0.01) -> Traced:
    return op.LeakyRelu(x, negative_slope=negative_slope)


@lowering("PReLU")
def prelu(x: Traced, weight: Traced) -> Traced:
    return op.PRelu(x, weight, data_format="NCHW")


@lowering("HShrink")
def hard_shrink(x: Traced, lambd: Number = 0.5) -> Traced:
    return op.Shrink(x, lambd=lambd)


@lowering("SoftShrink")
def soft_shrink(x: Traced, lambd: Number = 0.5) -> Traced:
    return op.Shrink(x, lambd=lambd, bias=lambd)
