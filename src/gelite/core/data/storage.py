"""How a backend's tensors are taken in and written to. This one is for NumPy arrays."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from gelite.core.data.arrays import as_array
from gelite.core.dtypes import DType, canonical
from gelite.core.errors import ArgumentError, ArgumentTypeError
from gelite.core.plan import Plan, Tensors, apart, may_overlap, require_writable
from gelite.core.rules import shapes_agree
from gelite.core.tensor_spec import UNKNOWN_RANK, Shape, TensorSpec


class Storage:
    def accept(self, name: str, value: Any) -> Any:
        """A caller's tensor as something with a `shape` and a NumPy `dtype`."""
        return as_array(name, value)

    def operands(self, accepted: Tensors) -> Tensors:
        """Accepted tensors as a plan takes them."""
        return accepted

    def destination(self, name: str, value: Any, spec: TensorSpec) -> Any:
        """`value` as a tensor that can be given a result like `spec`."""
        if isinstance(value, np.generic):
            raise ArgumentTypeError(f"{name} must be an array, got a NumPy scalar")
        array = value if type(value) is np.ndarray else as_array(name, value)
        if array.shape != spec.shape or array.dtype != spec.dtype:
            require_fit(name, array.shape, array.dtype, spec)
        if isinstance(value, np.ndarray) and not value.dtype.isnative:
            raise ArgumentTypeError(f"{name} must be in the machine's byte order")
        require_writable(name, array)
        return array

    def overlap(self, first: Any, second: Any) -> bool:
        return np.shares_memory(first, second)

    def is_fillable(self, target: Any, read: Tensors) -> bool:
        """Whether a kernel that reads `read` may write straight to `target`."""
        return bool(target.flags.c_contiguous) and not may_overlap(target, read)

    def copy(self, results: Tensors, targets: Tensors, read: Tensors) -> None:
        for result, target in zip(results, targets, strict=True):
            require_fit("out", target.shape, target.dtype, TensorSpec.of(result))
        for result, target in zip(independent(results, read), targets, strict=True):
            np.copyto(target, result)

    def destinations(self, names: Sequence[str], given: Sequence[Any], plan: Plan) -> Tensors:
        """One checked destination for each output of `plan`."""
        targets = tuple(map(self.destination, names, given, plan.call.outputs))
        for first, second in combinations(range(len(targets)), 2):
            if self.overlap(targets[first], targets[second]):
                raise ArgumentError(
                    f"{names[first]} and {names[second]} are written to, so they must not overlap"
                )
        return targets

    def run_into(
        self, targets: Tensors, plan: Plan, inputs: Tensors, read: Tensors, state: Any
    ) -> Tensors:
        """Run `plan` for `targets`. `read` are the inputs that it must not overwrite meanwhile."""
        if plan.fills_outputs and all(self.is_fillable(target, read) for target in targets):
            return plan.run(inputs, targets, state)
        self.copy(plan.run(inputs, None, state), targets, read)
        return targets


ARRAYS = Storage()


def independent(results: Tensors, inputs: Tensors) -> Tensors:
    """The results as writable C-contiguous arrays that share memory with nothing else."""
    owned: Tensors = ()
    for result in results:
        owned += (apart(result, (*inputs, *owned)),)
    return owned


def require_fit(name: str, shape: Shape, dtype: DType, spec: TensorSpec) -> None:
    if canonical(dtype) != spec.dtype:
        raise ArgumentTypeError(f"{name} must be {spec.dtype.name}, got {dtype.name}")
    if spec.shape != UNKNOWN_RANK and not shapes_agree(shape, spec.shape):
        raise ArgumentError(f"{name} must have shape {spec.shape}, got {shape}")
