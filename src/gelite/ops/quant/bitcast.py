"""Reading the bits of a tensor as another dtype."""

import numpy as np

from gelite.core.data import nibbles
from gelite.core.declaration.attributes import Attr, Kind, one_of
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import BASIC, Array, DType, bool_, int4, uint8
from gelite.core.errors import ArgumentError
from gelite.core.rules import dims_agree, require_min_rank
from gelite.core.tensor_spec import UNKNOWN, TensorSpec

_DTYPES = (*BASIC, int4)


def _bitcast_infer(x: TensorSpec, *, type: DType, keep_dim: bool) -> TensorSpec:
    old, new = nibbles.bit_width(x.dtype), nibbles.bit_width(type)
    if old == new:
        return x.with_dtype(type)
    if old > new and not keep_dim:
        return TensorSpec((*x.shape, old // new), type)
    require_min_rank("x", x, 1)
    *outer, last = x.shape
    if not (last == UNKNOWN or last * old % new == 0 if keep_dim else dims_agree(last, new // old)):
        raise ArgumentError(
            f"the last axis of x must have {'a multiple of ' * keep_dim}{new // old} elements "
            f"to make {type.name} from {x.dtype.name}, got shape {x.shape}"
        )
    rescaled = UNKNOWN if last == UNKNOWN else last * old // new
    return TensorSpec((*outer, rescaled) if keep_dim else outer, type)


@operator(
    "Bitcast",
    inputs=[Input("x", _DTYPES)],
    outputs=[Output("y", _DTYPES)],
    attrs=[Attr("type", Kind.TYPE, check=one_of(*_DTYPES)), Attr("keep_dim", Kind.BOOL, False)],
    infer=_bitcast_infer,
    widen=False,
    choices=["As a bool, every byte but 0 is true."],
    grade=Grade.PEER,
)
def bitcast(x: Array, *, type: DType, keep_dim: bool) -> Array:
    """The bits of `x`, read as `type`.

    A narrower type appends an axis and a wider one consumes the last; `keep_dim` rescales the last
    axis instead. Element 0 lies in the lowest bits, so eight int4 fill an int32 like this:

    >>> ops.Bitcast(np.uint32(0x87654321), type="int4").tolist()
    [1, 2, 3, 4, 5, 6, 7, -8]
    """
    shape = _bitcast_infer(TensorSpec.of(x), type=type, keep_dim=keep_dim).shape
    data = nibbles.packed(x) if x.dtype == int4 else np.ascontiguousarray(x).reshape(-1).view(uint8)
    if type == int4:
        return nibbles.unpacked(data, x.size if x.dtype == int4 else None).reshape(shape)
    return (data.astype(bool_) if type == bool_ else data.view(type)).reshape(shape)
