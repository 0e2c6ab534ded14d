"""ONNX's DFT, on tensors whose last axis has a real part and perhaps an imaginary one."""

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.domains import POSITIVE, whole
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import operator
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import FLOATS, Array, complex64, compute_dtype
from gelite.core.errors import ArgumentError
from gelite.core.rules import dims_agree, normalize_axis, require_min_rank
from gelite.core.tensor_spec import UNKNOWN, TensorSpec
from gelite.ops.operands import index_input, one_int, unknown_dims, with_dim


def _dft_infer(
    x: TensorSpec, axis: TensorSpec, length: TensorSpec | None, *, inverse: bool, onesided: bool
) -> TensorSpec:
    require_min_rank("x", x, 2)
    parts, to_real = x.shape[-1], inverse and onesided
    allowed = [1 + inverse] if onesided else [1, 2]
    if not any(dims_agree(parts, each) for each in allowed):
        raise ArgumentError(f"the last axis of x must have a size in {allowed}, got {x.shape}")
    last = 1 if to_real else 2
    if axis.value is None:
        return x.with_shape((*unknown_dims(x.rank - 1), last))
    along = normalize_axis(one_int("axis", axis), x.rank)
    if along == x.rank - 1:
        raise ArgumentError("axis must not be the last, which holds the parts of a number")
    size = x.shape[along]
    if length.value is not None if length else size != UNKNOWN:
        size = one_int("length", length) if length else 2 * (size - 1) if to_real else size
        if size < 1:
            raise ArgumentError(f"the transform must have a length of at least 1, got {size}")
        size = size // 2 + 1 if onesided and not inverse else size
    else:
        size = UNKNOWN
    return x.with_shape((*with_dim(x.shape[:-1], along, size), last))


@operator(
    "OnnxDFT",
    inputs=[
        Input("x", FLOATS),
        index_input("axis", domain=lambda s: whole(0, len(s.shapes["x"]) - 2)),
        index_input("length", optional=True, domain=POSITIVE),
    ],
    outputs=[Output("y", like="x")],
    attrs=[Attr("inverse", Kind.BOOL, False), Attr("onesided", Kind.BOOL, False)],
    infer=_dft_infer,
    widen=False,
    choices=["Only float64 is transformed in float64, and all else in float32, as by NumPy."],
    generation=Generation.INTERNAL,
    grade=Grade.ONNX,
)
def dft(x: Array, axis: Array, length: Array | None, *, inverse: bool, onesided: bool) -> Array:
    """The Fourier transform along `axis`, of the signal cut or padded to `length`.

    With `onesided`, the signal is real, and the spectrum has only its first half.
    """
    x = np.ascontiguousarray(x, compute_dtype(x.dtype))
    signal = (x if x.shape[-1] == 1 else x.view(np.result_type(x, complex64)))[..., 0]
    forms = (np.fft.rfft, np.fft.irfft) if onesided else (np.fft.fft, np.fft.ifft)
    y = forms[inverse](signal, None if length is None else length.item(), axis.item() % x.ndim)
    return np.stack([y] if inverse and onesided else [y.real, y.imag], -1)
