"""Fourier transforms, as products with a fixed basis."""

from collections.abc import Callable

import numpy as np

from gelite.core.dtypes import Array
from gelite.core.errors import UnsupportedError
from gelite.core.rules import normalize_axis
from gelite.core.tensor_spec import NotKnownYet
from gelite.formats.onnx.definition import definition
from gelite.formats.onnx.idioms import (
    moved,
    reshaped,
)
from gelite.formats.onnx.writing import Value, constant, emit

_LONGEST = 8192  # whose basis takes half a gigabyte


def _basis(transform: Callable[[Array], Array], length: int, parts: int) -> Array:
    """What `transform` makes of each real and, with two `parts`, imaginary unit, in the shape
    [length, parts, bins, parts of the result]."""
    if not 0 < length <= _LONGEST:
        raise UnsupportedError(f"a transform of {length} points is too long for a matrix product")
    units = np.eye(length)[:, None] * np.array([1, 1j][:parts])[:, None]
    results = transform(units)
    return np.stack([results.real, results.imag][: 1 + np.iscomplexobj(results)], axis=-1)


def _known_size(x: Value, axis: int) -> int:
    if x.dims[axis] < 0:
        raise NotKnownYet("the length of the signal")
    return x.dims[axis]


@definition("DFT")
def dft(
    x: Value,
    length: Value | None = None,
    over: Value | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Value:
    axis = normalize_axis(over.ints()[0] if over else -2, x.rank)
    size, parts = _known_size(x, axis), _known_size(x, -1)
    points = length.ints()[0] if length else 2 * (size - 1) if inverse and onesided else size

    def transform(units: Array) -> Array:
        if inverse:
            return np.fft.irfft(units, points) if onesided else np.fft.ifft(units, points)
        return np.fft.fft(units, points)[..., : points // 2 + 1 if onesided else None]

    if points > _LONGEST:
        raise UnsupportedError(f"a transform of {points} points is too long for a matrix product")
    basis, others = _basis(transform, size, parts), [0] * (x.rank - 2)
    y = reshaped(moved(x, axis, -2), [*others, size * parts]) @ basis.reshape(size * parts, -1)
    return moved(reshaped(y, [*others, *basis.shape[2:]]), -2, axis)


@definition("STFT")
def stft(
    signal: Value,
    step: Value,
    window: Value | None = None,
    length: Value | None = None,
    *,
    onesided: int = 1,
) -> Value:
    """A strided convolution, with a filter for each part of each bin."""
    width = length.ints()[0] if length else window.shape[0] if window else _known_size(signal, 1)
    # PyTorch's exporter leaves out the last axis.
    channels = emit.Unsqueeze(signal, [1]) if signal.rank == 2 else moved(signal, 2, 1)
    parts, bins = _known_size(channels, 1), width // 2 + 1 if onesided else width
    basis = _basis(lambda units: np.fft.fft(units)[..., :bins], width, parts)
    filters = constant(basis.reshape(width, parts, 2 * bins).T, signal.dtype)
    y = emit.Conv(
        channels, filters * window if window else filters, kernel_shape=[width], strides=step.ints()
    )
    return reshaped(moved(y, 1, 2), [0, 0, bins, 2])
