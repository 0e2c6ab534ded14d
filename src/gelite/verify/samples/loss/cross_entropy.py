"""Cases of softmax cross-entropy."""

from gelite.core.dtypes import INDICES, Array, DType
from gelite.core.tensor_spec import Shape
from gelite.ops.loss.cross_entropy import SPARSE_MODES
from gelite.ops.softmax import softmax
from gelite.verify.samples.draw import Arguments, Draw, sampler


def _probability(arguments: Arguments) -> float:
    """The size of a softmax, from which a label is subtracted, and of a sum under a logarithm."""
    return 1.0


def _distributions(draw: Draw, shape: Shape) -> Array:
    axis = min(len(shape) - 1, 1)
    return draw.array(softmax(2 * draw.rng.standard_normal(shape), axes=(axis,)))


def _with_class_numbers(draw: Draw, shape: Shape, dtype: DType) -> Arguments:
    rows, classes = shape[:-1], max(shape[-1], 1)
    return {
        "features": draw.tensor((*rows, classes), scale=3),
        "labels": draw.integers(rows, 0, classes - 1, dtype),
    }


@sampler("SoftmaxCrossEntropyWithLogits", terms=_probability)
def _dense(draw: Draw) -> Arguments:
    shape = draw.shape(2, 2, 4)
    shared = shape[1:] if len(shape) == 2 else (1, *shape[1:])
    features, labels = draw.choice(*[(shape, shape)] * 3, (shape, shared), (shared, shape))
    return {"features": draw.tensor(features, scale=3), "labels": _distributions(draw, labels)}


@sampler("SparseSoftmaxCrossEntropyWithLogits", terms=_probability)
def _sparse(draw: Draw) -> Arguments:
    return _with_class_numbers(draw, draw.shape(2, 2, 3), draw.choice(*INDICES))


@sampler("SparseSoftmaxCrossEntropyWithLogitsCCE", terms=_probability)
def _cce(draw: Draw) -> Arguments:
    shape, mode = draw.shape(2), draw.integer(0, 3)
    if mode in SPARSE_MODES:
        inputs = _with_class_numbers(draw, shape, draw.dtype)
    else:
        inputs = {"features": draw.tensor(shape, scale=3), "labels": _distributions(draw, shape)}
    return {
        **inputs,
        "cross_entropy_is_grad": draw.flag(),
        "cross_entropy_mode": mode,
        "softmax_cross_entropy_lossscale_div_batch": draw.choice(1.0, 0.3),
    }
