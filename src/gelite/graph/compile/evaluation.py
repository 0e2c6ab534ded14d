"""Computes a call whose inputs are known before the run."""

import numpy as np

from gelite.backends import REFERENCE
from gelite.core.call import Call, flatten
from gelite.core.dtypes import Array
from gelite.core.errors import ArgumentError, blaming
from gelite.core.tensor_spec import TensorSpec

LARGEST_SHAPE_ARITHMETIC = 4096  # elements
_LARGEST_COPIED_BYTES = 64 << 10


def evaluate(call: Call) -> list[Array]:
    """The outputs, from the values of the input specs."""
    # The reference compiles nothing, and gives views for Transpose and Reshape, so a large
    # weight stays in its file until a kernel packs it. A small one is better made contiguous.
    plan = REFERENCE.plan(call)
    with blaming(call.operator.name):
        results = plan.run(tuple(spec and _data(spec) for spec in flatten(call.inputs)))
    return [x if x.nbytes > _LARGEST_COPIED_BYTES else np.array(x, order="C") for x in results]


def _data(spec: TensorSpec) -> Array:
    """The value, or a stand-in for an operator that reads only the shape."""
    if spec.value is not None:
        return spec.value
    if spec.size * spec.dtype.itemsize >= 2**63:
        raise ArgumentError(f"no tensor can have the shape {spec.shape}")
    return np.broadcast_to(np.zeros((), spec.dtype), spec.shape)
