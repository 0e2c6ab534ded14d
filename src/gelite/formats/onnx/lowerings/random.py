"""Random tensors. ONNX names no generator, so the draws are GE's, and differ from run to run."""

import numpy as np

from gelite.core.dtypes import DType, bool_, float32, float64, int32, int64, uint32
from gelite.core.rules import Ints
from gelite.core.tracing import Traced, constant, op
from gelite.formats.onnx.lowering import OnnxNode, lowering
from gelite.formats.onnx.values import dtype_of
from gelite.graph.frontend.sizes import scalar, shape_of, widened


def _seeds(seed: float | None) -> dict[str, int]:
    """To GE, two seeds of 0 ask for entropy."""
    return {} if seed is None else {"seed": int(np.float32(seed).view(uint32)), "seed2": 1}


def _form(like: Traced | None, shape: Ints, dtype: int | None) -> tuple[Traced, DType]:
    default = float32 if like is None else like.dtype
    dims = constant(shape, int64) if like is None else shape_of(like)
    return dims, default if dtype is None else dtype_of(dtype)


def _affine(x: Traced, scale: float, shift: float) -> Traced:
    return x if (scale, shift) == (1, 0) else (widened(x) * scale + shift).astype(x.dtype)


@lowering("RandomUniform", "RandomUniformLike")
def uniform(
    node: OnnxNode,
    like: Traced | None = None,
    *,
    shape: Ints = (),
    dtype: int | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Traced:
    dims, wanted = _form(like, shape, dtype)
    return _affine(op.RandomUniform(dims, dtype=wanted, **_seeds(seed)), high - low, low)


@lowering("RandomNormal", "RandomNormalLike")
def normal(
    node: OnnxNode,
    like: Traced | None = None,
    *,
    shape: Ints = (),
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Traced:
    dims, wanted = _form(like, shape, dtype)
    return _affine(op.RandomStandardNormal(dims, dtype=wanted, **_seeds(seed)), scale, mean)


def _draws_like(x: Traced, seed: float | None) -> Traced:
    dtype = float64 if x.dtype == float64 else float32
    return op.RandomUniform(shape_of(x), dtype=dtype, **_seeds(seed))


@lowering("Bernoulli")
def bernoulli(
    node: OnnxNode, p: Traced, *, dtype: int | None = None, seed: float | None = None
) -> Traced:
    draws = _draws_like(p, seed)
    return (draws < p.astype(draws.dtype)).astype(p.dtype if dtype is None else dtype_of(dtype))


@lowering("Multinomial")
def multinomial(
    node: OnnxNode,
    logits: Traced,
    *,
    dtype: int | None = None,
    sample_size: int = 1,
    seed: float | None = None,
) -> Traced:
    wanted = int32 if dtype is None else dtype_of(dtype)
    return op.Multinomial(logits, sample_size, dtype=wanted, **_seeds(seed))


@lowering("Dropout")
def dropout(
    node: OnnxNode,
    x: Traced,
    share: Traced | None = None,
    training: Traced | None = None,
    *,
    ratio: float = 0.5,
    seed: int | None = None,
) -> tuple[Traced, Traced | None]:
    """Drops nothing unless its input `training_mode` is true."""
    if training is None or (training.value is not None and not training.value.any()):
        mask_type = bool_ if node.opset >= 10 else x.dtype
        return x, op.Fill(shape_of(x), constant(1, mask_type)) if node.wants(1) else None
    draws = _draws_like(x, seed)
    chance = constant(ratio) if share is None else scalar(share)
    chance = op.SelectV2(scalar(training), chance.astype(draws.dtype), 0)
    kept = draws >= chance
    wide = widened(x)
    return (wide * kept.astype(wide.dtype) / (1 - chance)).astype(x.dtype), kept
