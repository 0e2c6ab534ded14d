"""ONNX's BitCast."""

from gelite.core.attributes import Attr, Kind, one_of
from gelite.core.dtypes import ALL, Array, DType, bool_, int4, string, uint8
from gelite.core.errors import ArgumentTypeError
from gelite.core.operator import Generation, Grade
from gelite.core.registry import operator
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import TensorSpec

_WHOLE_BYTES = tuple(dtype for dtype in ALL if dtype not in (int4, string))


def _bit_cast_infer(x: TensorSpec, *, to: DType) -> TensorSpec:
    if to.itemsize != x.dtype.itemsize:
        raise ArgumentTypeError(f"to must be as wide as {x.dtype.name}, got {to.name}")
    return x.with_dtype(to)


@operator(
    "OnnxBitCast",
    inputs=[Input("x", _WHOLE_BYTES)],
    outputs=[Output("y", _WHOLE_BYTES)],
    attrs=[Attr("to", Kind.TYPE, check=one_of(*_WHOLE_BYTES))],
    infer=_bit_cast_infer,
    widen=False,
    generation=Generation.INTERNAL,
    grade=Grade.ONNX,
)
def bit_cast(x: Array, *, to: DType) -> Array:
    """The bits of `x`, read as `to`. A byte that is not 0 is true."""
    return x.view(uint8).astype(bool_) if to == bool_ else x.view(to)
