"""The values that an input may hold, for cases that give only its shape.

A rule gets what is known of the case, and returns either the bounds of valid elements or, where
the elements depend on each other, the data itself.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gelite.core.domains import Bounds, Situation
from gelite.core.dtypes import Array

_Rule: TypeAlias = Callable[[Situation], Bounds | Array]

_TINY = 1e-30
_POSITIVE = Bounds((_TINY, math.inf), (0.1, 2.0))
_NOT_NEGATIVE = Bounds((0.0, math.inf), (0.1, 1.0))
_FRACTION = Bounds((0.0, 1.0), (0.05, 0.95))
_DECAY = Bounds((0.0, 1 - 1e-7), (0.8, 0.99))
_SMALL = Bounds((0.0, math.inf), (1e-4, 1e-2))
_ANY = (-math.inf, math.inf)


def domain(operator: str, port: str, situation: Situation) -> Bounds | Array | None:
    rule = _RULES.get(f"{operator}.{port}") or _RULES.get(port)
    return rule(situation) if callable(rule) else rule


def _whole(low: int, high: int) -> Bounds:
    return Bounds((low, max(high, low)), (low, max(high, low)), whole=True)


def _index_into(port: str, axis: int) -> _Rule:
    return lambda s: _whole(0, s.dim(port, axis) - 1)


def _gathered(s: Situation) -> Bounds:
    axis = s.values.get("axis", np.array(s.attrs.get("dim", s.attrs.get("batch_dims", 0))))
    return _whole(0, s.dim("x", int(axis.flat[0]) if axis.size else 0) - 1)


def _cce_labels(s: Situation) -> Bounds | Array:
    return _FRACTION if len(s.shape) == 2 else _index_into("features", -1)(s)


def _leading_output(trailing: str = "") -> _Rule:
    def rule(s: Situation) -> Array:
        shape = s.output()
        return np.array(shape[: len(shape) - len(s.shapes.get(trailing, ()))], np.int64)

    return rule


def _masked_shape(s: Situation) -> Array:
    return np.array([*[1] * (math.prod(s.shape) - 1), 8 * math.prod(s.output())])


def _counting(s: Situation) -> Array:
    return np.arange(math.prod(s.shape))


def _boxes(s: Situation) -> Array:
    boxes = s.rng.uniform(10, 60, s.shape)
    if s.shape:
        boxes[..., 4:] = s.rng.uniform(-90, 90, boxes[..., 4:].shape)
    return boxes


def _bucket_rows(s: Situation) -> int:
    return min(max(s.dim("ivf", 0) // 2, 1), 1024)


def _proposals(s: Situation) -> Array:
    """Channels of records (index digits, value, key) in descending order, ending in sentinels."""
    records = np.full(s.shape, -65504.0)
    if len(s.shape) == 3 and s.shape[2] == 8:
        live = records[:, : max(s.shape[1] - 16, 0)]
        index = s.rng.permutation(live[..., 0].size).reshape(live.shape[:2])
        keys = -np.sort(s.rng.uniform(-1, 1, index.shape))
        fields = (index % 1984, index // 1984 % 1984, index // 1984**2, keys, keys, *[0 * keys] * 3)
        live[...] = np.stack(fields, axis=-1)
    return records


def _for(keys: str, rule: Bounds | _Rule) -> dict[str, Bounds | _Rule]:
    return dict.fromkeys(keys.split(), rule)


# By `Operator.port`, or by the name of a port that means the same in every operator.
_RULES: dict[str, Bounds | _Rule] = {
    **_for("variance batch_variance rstd ApplyAdamW.v ApplyAdamW.max_grad_norm", _NOT_NEGATIVE),
    **_for("Sqrt.x ScanSQCodes.vdiff RandomPoisson.rate RotatedNMS.scores", _NOT_NEGATIVE),
    **_for("Log.x Rsqrt.x Reciprocal.x Pow.x1 ParameterizedTruncatedNormal.stdevs", _POSITIVE),
    **_for("RandomGamma.alpha RandomGammaGrad.alpha RandomGammaGrad.sample", _POSITIVE),
    **_for("RealDiv.x2 Div.x2 FloorDiv.x2 FloorMod.x2 Mod.x2", Bounds(_ANY, (1, 4))),
    **_for("keep_prob prob SoftmaxGrad.softmax SoftmaxCrossEntropyWithLogits.labels", _FRACTION),
    **_for("BinaryCrossEntropy.x BinaryCrossEntropyGrad.x", _FRACTION),
    **_for("BinaryCrossEntropy.y BinaryCrossEntropyGrad.y", _FRACTION),
    **_for("SigmoidCrossEntropyWithLogits.target", _FRACTION),
    **_for("SigmoidCrossEntropyWithLogitsGrad.target", _FRACTION),
    **_for("beta1_power beta2_power ApplyAdamW.beta1 ApplyAdamW.beta2", _DECAY),
    **_for("ApplyAdamW.lr ApplyAdamW.weight_decay ApplyAdamW.epsilon", _SMALL),
    **_for("Gather.indices GatherV2.indices GatherElements.index", _gathered),
    **_for("NLLLoss.target NLLLossGrad.target", _index_into("x", -1)),
    **_for("RandomUniform.shape RandomUniformInt.shape TruncatedNormal.shape", _leading_output()),
    **_for("RandomStandardNormal.shape ParameterizedTruncatedNormal.shape", _leading_output()),
    **_for("Reshape.shape BroadcastTo.shape Fill.dims", _leading_output()),
    **_for("SegmentSort.input_index LinSpaceD.assist", _counting),
    **_for("MultiMerge.input_proposal SingleMerge.input_proposal", _proposals),
    "LogSoftmaxGrad.x": Bounds((-math.inf, 0), (-4, -0.5)),
    "SparseSoftmaxCrossEntropyWithLogits.labels": _index_into("features", -1),
    "SparseSoftmaxCrossEntropyWithLogitsCCE.labels": _cce_labels,
    "InTopKV2.targets": _index_into("predictions", -1),
    "InTopKV2.k": lambda s: _whole(1, s.dim("predictions", -1)),
    "RandomGamma.shape": _leading_output("alpha"),
    "RandomPoisson.shape": _leading_output("rate"),
    "DropOutGenMask.shape": _masked_shape,
    "DropOutDoMask.mask": _whole(0, 255),
    "Multinomial.num_samples": lambda s: np.array(s.output()[-1:]),
    "LinSpace.num": lambda s: np.array(math.prod(s.output())),
    "LinSpaceD.num": lambda s: np.array(s.dim("assist", 0)),
    "RandomUniformInt.min": Bounds(_ANY, (-50, 0)),
    "RandomUniformInt.max": lambda s: _above(s, "min", 1, 50),
    "ParameterizedTruncatedNormal.min": Bounds(_ANY, (-2, -1)),
    "ParameterizedTruncatedNormal.max": lambda s: _above(s, "min", 1, 4),
    "RotatedNMS.boxes": _boxes,
    "RotatedNMS.labels": Bounds(_ANY, (0, 3), whole=True),
    "ScanSQCodes.ivf": _whole(0, 255),
    "ScanSQCodes.bucket_list": Bounds((0, math.inf), (0, 100), whole=True),
    "ScanSQCodes.bucket_limits": lambda s: Bounds(
        (0, s.dim("ivf", 0)), (1, _bucket_rows(s)), whole=True
    ),
    "ScanSQCodes.bucket_offsets": lambda s: _whole(
        0, s.dim("ivf", 0) - int(s.values["bucket_limits"].max(initial=0))
    ),
}


def _above(s: Situation, port: str, least: float, most: float) -> Bounds:
    floor = float(s.values[port].astype(np.float64).max(initial=-1e4))
    return Bounds((math.nextafter(floor, math.inf), math.inf), (floor + least, floor + most))
