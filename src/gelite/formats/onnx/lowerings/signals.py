"""Fourier transforms and filter banks."""

from gelite.core.dtypes import float64, int64
from gelite.formats.onnx.lowering import OnnxNode, Tensor, constant, ge, lowering
from gelite.formats.onnx.sizes import as_tensor, count_to, scalar, size_of
from gelite.formats.onnx.values import dtype_of


@lowering("DFT")
def dft(
    node: OnnxNode,
    x: Tensor,
    length: Tensor | None = None,
    over: Tensor | None = None,
    *,
    axis: int = 1,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    over = over or constant(axis if node.opset < 20 else -2)
    return ge("internal.OnnxDFT", x, over, length, inverse=bool(inverse), onesided=bool(onesided))


@lowering("STFT")
def stft(
    node: OnnxNode,
    signal: Tensor,
    step: Tensor,
    window: Tensor | None = None,
    length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    samples = size_of(signal, 1)
    width = scalar(length).astype(int64) if length else size_of(window, 0) if window else samples
    starts = ge.Range(constant(0), as_tensor(samples - width + 1), scalar(step).astype(int64))
    # In float32, a quiet bin can cancel to 0, and vocoders divide by it to find the phase.
    wide = signal.astype(float64)
    if signal.ranked and signal.rank == 2:  # PyTorch's exporter leaves out the last axis
        wide = ge.Unsqueeze(wide, axes=[2])
    frames = ge.GatherV2(wide, ge.Unsqueeze(starts, axes=[1]) + count_to(width), 1)
    if window:
        frames *= ge.Unsqueeze(window.astype(float64), axes=[1])
    return ge("internal.OnnxDFT", frames, 2, onesided=bool(onesided)).astype(signal.dtype)


@lowering("MelWeightMatrix")
def mel_weights(
    node: OnnxNode,
    bands: Tensor,
    length: Tensor,
    rate: Tensor,
    lowest: Tensor,
    highest: Tensor,
    *,
    output_datatype: int = 1,
) -> Tensor:
    # Triangles between whole bins, whose corners are evenly spaced in mels.
    count, size = (scalar(x).astype(int64) for x in (bands, length))
    low, high = (ge.Log1p(scalar(x).astype(float64) / 700) for x in (lowest, highest))
    mels = count_to(count + 2).astype(float64) * ((high - low) / (count + 2).astype(float64)) + low
    corners = ge.Floor(
        (size + 1).astype(float64) * ge.Expm1(mels) * 700 / scalar(rate).astype(float64)
    )
    left, peak, right = (ge.GatherV2(corners, count_to(count) + shift, 0) for shift in range(3))
    bins = ge.Unsqueeze(count_to(ge.FloorDiv(size, 2) + 1), axes=[1]).astype(float64)
    slopes = ge.SelectV2(
        bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak)
    )
    weights = ge.SelectV2(ge.Equal(bins, peak), 1, ge.Maximum(slopes, 0))
    return weights.astype(dtype_of(output_datatype))
