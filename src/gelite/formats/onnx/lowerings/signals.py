"""Fourier transforms and filter banks."""

from gelite.core.dtypes import float64, int64
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.formats.onnx.values import dtype_of
from gelite.graph.frontend.sizes import as_tensor, count_to, scalar, size_of


@lowering("DFT")
def dft(
    node: OnnxNode,
    x: Traced,
    length: Traced | None = None,
    over: Traced | None = None,
    *,
    axis: int = 1,
    inverse: int = 0,
    onesided: int = 0,
) -> Traced:
    over = over or constant(axis if node.opset < 20 else -2)
    return op("internal.OnnxDFT", x, over, length, inverse=bool(inverse), onesided=bool(onesided))


@lowering("STFT")
def stft(
    node: OnnxNode,
    signal: Traced,
    step: Traced,
    window: Traced | None = None,
    length: Traced | None = None,
    *,
    onesided: int = 1,
) -> Traced:
    samples = size_of(signal, 1)
    width = scalar(length).astype(int64) if length else size_of(window, 0) if window else samples
    starts = op.Range(constant(0), as_tensor(samples - width + 1), scalar(step).astype(int64))
    # In float32, a quiet bin can cancel to 0, and vocoders divide by it to find the phase.
    wide = signal.astype(float64)
    if signal.ranked and signal.rank == 2:  # PyTorch's exporter leaves out the last axis
        wide = op.Unsqueeze(wide, axes=[2])
    frames = op.GatherV2(wide, op.Unsqueeze(starts, axes=[1]) + count_to(width), 1)
    if window:
        frames *= op.Unsqueeze(window.astype(float64), axes=[1])
    return op("internal.OnnxDFT", frames, 2, onesided=bool(onesided)).astype(signal.dtype)


@lowering("MelWeightMatrix")
def mel_weights(
    node: OnnxNode,
    bands: Traced,
    length: Traced,
    rate: Traced,
    lowest: Traced,
    highest: Traced,
    *,
    output_datatype: int = 1,
) -> Traced:
    # Triangles between whole bins, whose corners are evenly spaced in mels.
    count, size = (scalar(x).astype(int64) for x in (bands, length))
    low, high = (op.Log1p(scalar(x).astype(float64) / 700) for x in (lowest, highest))
    mels = count_to(count + 2).astype(float64) * ((high - low) / (count + 2).astype(float64)) + low
    corners = op.Floor(
        (size + 1).astype(float64) * op.Expm1(mels) * 700 / scalar(rate).astype(float64)
    )
    left, peak, right = (op.GatherV2(corners, count_to(count) + shift, 0) for shift in range(3))
    bins = op.Unsqueeze(count_to(op.FloorDiv(size, 2) + 1), axes=[1]).astype(float64)
    slopes = op.SelectV2(
        bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak)
    )
    weights = op.SelectV2(op.Equal(bins, peak), 1, op.Maximum(slopes, 0))
    return weights.astype(dtype_of(output_datatype))
