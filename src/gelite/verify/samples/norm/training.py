"""Cases of group normalisation, and of the pieces of a training batch norm."""

import math
from functools import partial

import numpy as np

from gelite.core.declaration.registry import lookup
from gelite.core.dtypes import DEVICE_FLOATS, float32
from gelite.verify.samples.draw import Arguments, Draw, largest, sampler


def _terms(arguments: Arguments) -> float:
    first = next(iter(arguments.values()))
    return max(largest(first), 1.0)


@sampler("GroupNorm", "GroupNormV2", dtypes=DEVICE_FLOATS, terms=_terms)
def _group_norm(draw: Draw) -> Arguments:
    groups, (batch, width, *cells) = draw.integer(1, 4), draw.shape(2, 3, 4, 4)
    channels = (groups * width,)
    return {
        "x": draw.tensor((batch, *channels, *cells), scale=2),
        "gamma": draw.uniform(channels, -2, 2),
        "beta": draw.uniform(channels, -1, 1),
        "num_groups": groups,
        "eps": draw.choice(1e-5, 1e-3),
    }


def _sum_terms(arguments: Arguments) -> float:
    """For float32 sums over a channel. The last input has the dtype that they are given in."""
    first, *_, last = (x for x in arguments.values() if isinstance(x, np.ndarray))
    count = first.size / max(first.shape[1], 1)
    return _terms(arguments) * (math.sqrt(count) if last.dtype == float32 else 1)


@sampler("GroupNormGrad", dtypes=DEVICE_FLOATS, terms=_sum_terms)
def _group_norm_gradient(draw: Draw) -> Arguments:
    x, gamma, _, groups, _ = _group_norm(draw).values()
    return {
        "dy": draw.tensor(x.shape),
        "mean": draw.uniform((len(x), groups), -1, 1),
        "rstd": draw.uniform((len(x), groups), 0.3, 1),
        "x": x,
        "gamma": gamma,
        "num_groups": groups,
    }


def _by_schema(label: str, tensors: int, draw: Draw) -> Arguments:
    """The first `tensors` inputs have one shape, and the others a number for each channel."""
    schema = lookup(label).schema
    shape = draw.shape(5) if "3D" in label else draw.shape(2, 3, 4, 4)
    arguments: Arguments = {port.name: draw.tensor(shape) for port in schema.inputs[:tensors]}
    for port in schema.inputs[tensors:]:
        arguments[port.name] = draw.uniform(shape[1:2], 0.2 if port.domain else -1, 1, float32)
    return arguments | ({"is_training": draw.flag()} if "is_training" in schema.attrs else {})


for _label, _tensors in {
    "BatchNormV3": 1,
    "BatchNormGradV3": 2,
    "BNTrainingUpdateGrad": 2,
    "BN3DTrainingUpdateGrad": 2,
    "BNTrainingReduceGrad": 2,
    "BNInferGrad": 1,
    "SyncBatchNormBackwardElemt": 2,
}.items():
    _sums = _label == "BatchNormGradV3" or "Update" in _label
    sampler(_label, terms=_sum_terms if _sums else _terms)(partial(_by_schema, _label, _tensors))


@sampler("SyncBatchNormBackwardReduce", terms=_terms)
def _synchronized_sums(draw: Draw) -> Arguments:
    shape = draw.shape(1)
    sums = {name: draw.tensor(shape) for name in ("sum_dy", "sum_dy_dx_pad", "mean")}
    return {**sums, "invert_std": draw.uniform(shape, 0.2, 1)}
