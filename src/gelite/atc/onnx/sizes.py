"""Follows the fixed sizes of a shape that has open ones too, as that of a batch of any size."""

from collections import ChainMap
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from onnx import NodeProto

from gelite.atc.onnx.evaluation import specs_after
from gelite.atc.onnx.nodes import Facts, SeenNode
from gelite.core.dtypes import Array, int32, int64
from gelite.core.rules import MAX_RANK
from gelite.core.tensor_spec import NotKnownYet, TensorSpec

OPEN = -(2**31)  # stands for a size that only a run will tell
_MOVES = ("Cast", "Concat", "Gather", "Reshape", "Slice", "Squeeze", "Unsqueeze")


def partly_known_sizes(facts: Facts, nodes: Iterable[NodeProto]) -> dict[str, Array]:
    """The small tensors of integers of which some elements are known, but perhaps not all."""
    found: dict[str, TensorSpec] = {}
    for node in (SeenNode(x, facts) for x in nodes if not x.domain):
        result = facts.specs.get(node.outputs[0])
        if not (result and _is_short(result)) or result.value is not None:
            continue
        if node.type == "Shape" and (shape := node.shape(0)) is not None:
            part = np.array(shape[node.attrs.get("start") : node.attrs.get("end")], int64)
            found[node.outputs[0]] = _holding(np.where(part < 0, OPEN, part))
        elif node.type == "Concat" or (node.type in _MOVES and node.inputs[0] in found):
            moved = node.inputs if node.type == "Concat" else node.inputs[:1]
            given = {x: found.get(x) or _filled(facts.specs[x]) for x in moved}
            # Only what is moved may hold the mark, and not an index or a bound.
            others = (facts.specs.get(x) for x in node.inputs[len(moved) :] if x)
            if all(x and x.value is not None for x in others):
                with suppress(NotKnownYet, KeyError):
                    specs = specs_after([node.proto], ChainMap(given, facts.specs), facts.opsets)
                    found[node.outputs[0]] = specs[node.outputs[0]]
    return {name: spec.value for name, spec in found.items() if spec.value is not None}


def with_one_inferred(shape: Array | None) -> list[int] | None:
    """A Reshape's shape as a constant, if -1 can take the place of its only open size."""
    if shape is None or np.count_nonzero(shape <= 0) != 1 or OPEN not in shape:
        return None
    return [max(size, -1) for size in shape.tolist()]


def _is_short(spec: TensorSpec) -> bool:
    return spec.dtype in (int32, int64) and spec.rank <= 1 and 0 <= spec.size <= MAX_RANK


def _filled(spec: TensorSpec) -> TensorSpec:
    return spec if spec.value is not None else _holding(np.full(spec.shape, OPEN, spec.dtype))


def _holding(array: Array) -> TensorSpec:
    return TensorSpec.of(array, keep_value=True)
