"""The table of lowerings: one function for each of MindSpore's primitives.

Note: writing a lowering
------------------------
    @lowering("MatMul")
    def matmul(a: Traced, b: Traced, transpose_a: bool = False, transpose_b: bool = False): ...

Newer releases pass as further inputs what older ones have as attributes, so a parameter takes
either. A primitive also has attributes that are its framework's own notes. So unlike in other
formats, one that the lowering does not name is passed over, and it must name all that bear on the
result.

A result takes the type that the file states for it, and must agree with the stated shape.
"""

from collections.abc import Sequence
from typing import TypeAlias

from gelite.core.dtypes import DType, as_dtype, bool_, float32, int64, is_float, promoted
from gelite.core.errors import ArgumentError
from gelite.core.tracing import Traced, constant
from gelite.graph.frontend.lowerings import Lowerings
from gelite.graph.frontend.sizes import flat, scalar, vector

LOWERINGS = Lowerings()
lowering = LOWERINGS.of

Number: TypeAlias = int | float
Operand: TypeAlias = Traced | int | float
Sizes: TypeAlias = tuple[int | Traced, ...] | int | Traced
Choice: TypeAlias = str | int
Type: TypeAlias = DType | int

# The primitives that write their result into their first input, and the ones that compute it.
IN_PLACE = {
    "Assign": "Assign", "AssignAdd": "Add", "AssignSub": "Sub", "InplaceCopy": "Assign",
    "InplaceAddExt": "AddExt", "InplaceAddsExt": "AddExt", "InplaceSubExt": "SubExt",
    "InplaceSubScalar": "SubExt", "InplaceMul": "Mul", "InplaceMuls": "Mul", "InplaceDiv": "Div",
    "InplaceDivs": "Div", "InplaceReLU": "ReLU", "InplaceSiLU": "SiLU", "InplaceTanh": "Tanh",
    "InplaceSigmoid": "Sigmoid", "InplaceMaskedFillScalar": "MaskedFill",
    "InplaceMaskedFillTensor": "MaskedFill", "InplaceClampScalar": "ClampScalar",
}  # fmt: skip

_TYPE_IDS = {
    30: "bool", 32: "int8", 33: "int16", 34: "int32", 35: "int64", 37: "uint8", 38: "uint16",
    39: "uint32", 40: "uint64", 42: "float16", 43: "float32", 44: "float64", 45: "bfloat16",
}  # fmt: skip


def chosen(name: str, value: Choice, options: Sequence[str]) -> str:
    """An option by its name, in either case, or by its number."""
    spellings: dict[Choice, str] = {**dict(enumerate(options)), **{x.lower(): x for x in options}}
    if (key := value.lower() if isinstance(value, str) else value) not in spellings:
        raise ArgumentError(f"{name} must be one of {', '.join(options)}, got {value!r}")
    return spellings[key]


def layout_of(value: Choice) -> str:
    return chosen("format", value, ("NCHW", "NHWC"))


def type_of(value: Type) -> DType:
    if isinstance(value, int) and value not in _TYPE_IDS:
        raise ArgumentError(f"gelite knows no element type with the number {value}")
    return as_dtype(_TYPE_IDS[value]) if isinstance(value, int) else value


def tensor_of(x: Operand, dtype: DType) -> Traced:
    return x.astype(dtype) if isinstance(x, Traced) else constant(x, dtype)


def common(*operands: Operand, floating: bool = False) -> list[Traced]:
    """In one type. A number widens a tensor only from truths to integers, and from those to
    floats."""
    dtypes = [x.dtype for x in operands if isinstance(x, Traced)]
    dtype = promoted(*dtypes) if dtypes else bool_
    if not is_float(dtype) and dtype.kind != "c" and (floating or float in map(type, operands)):
        dtype = float32
    elif dtype == bool_ and int in map(type, operands):
        dtype = int64
    return [tensor_of(x, dtype) for x in operands]


def sizes(given: Sizes) -> Traced:
    """As a vector."""
    if isinstance(given, Traced):
        return flat(given).astype(int64)
    items = given if isinstance(given, tuple) else (given,)
    return vector([x if isinstance(x, int) else scalar(x).astype(int64) for x in items])


def ints(given: Sizes) -> tuple[int, ...]:
    """Of those that must be known on loading."""
    return sizes(given).ints()


def one_int(given: int | Traced) -> int:
    return given if isinstance(given, int) else given.ints()[0]
