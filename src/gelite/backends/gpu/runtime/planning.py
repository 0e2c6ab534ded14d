"""How an operator gets a GPU implementation.

A launcher gets a contiguous tensor for every input and then every output, and the attributes by
keyword. It launches kernels that fill the outputs, also when some tensors are empty.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import torch

from gelite.backends.gpu.runtime.launching import DEVICE
from gelite.backends.gpu.runtime.storage import TENSORS
from gelite.backends.torch_views import tensor_view
from gelite.core.call import Call
from gelite.core.dtypes import DEVICE_FLOATS, DTypes, listed
from gelite.core.errors import OutOfMemoryError, UnsupportedError
from gelite.core.plan import Plan, Tensors
from gelite.core.registry import lookup

_Function = TypeVar("_Function", bound=Callable[..., None])


@dataclass(frozen=True)
class Launcher:
    function: Callable[..., None]
    dtypes: DTypes
    as_given: Sequence[str]


LAUNCHERS: dict[str, Launcher] = {}


def launches(
    *labels: str, dtypes: DTypes = DEVICE_FLOATS, as_given: Sequence[str] = ()
) -> Callable[[_Function], _Function]:
    """Register a launcher, for the `dtypes` of the first output.

    Inputs that are `by_value` or named in `as_given` come unchanged, as tensors or arrays.
    """

    def register(function: _Function) -> _Function:
        for label in labels:
            LAUNCHERS[lookup(label).label] = Launcher(function, dtypes, as_given)
        return function

    return register


class KernelPlan(Plan):
    """Runs on the current device. Inputs may be tensors or arrays; outputs are tensors."""

    fills_outputs = True

    def __init__(self, call: Call, allocators: Sequence[Callable[[], torch.Tensor]]) -> None:
        super().__init__(call)
        launcher, dtype = LAUNCHERS[call.operator.label], call.outputs[0].dtype
        if dtype not in launcher.dtypes:
            raise UnsupportedError(f"the GPU kernel takes {listed(launcher.dtypes)}, got {dtype}")
        self._launch = launcher.function
        self._allocators = allocators
        self._keywords = call.keywords
        self._as_given = [
            port.by_value or port.name in launcher.as_given for port in call.operator.schema.inputs
        ]

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        keywords = self._keywords if state is None else {**self._keywords, "state": state}
        try:
            operands = [
                x if stays or x is None else _on_device(x)
                for x, stays in zip(inputs, self._as_given, strict=True)
            ]
            outputs = outputs or tuple(allocate() for allocate in self._allocators)
            self._launch(*operands, *outputs, **keywords)
        except torch.OutOfMemoryError as error:
            raise OutOfMemoryError(str(error)) from None
        return outputs


def _on_device(operand: Any) -> torch.Tensor:
    if isinstance(operand, np.ndarray):
        operand = tensor_view(np.require(operand, requirements=["C", "W"]))
    return operand.to(DEVICE).contiguous()


class UpdatingPlan(Plan):
    """Writes the outputs to the mutable inputs, and returns those."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.call)
        self._plan = plan
        ports = plan.call.operator.schema.inputs
        self._mutable = [port.mutable for port in ports]
        self._names = [port.name for port in ports if port.mutable]

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        updated = list(compress(inputs, self._mutable))
        read = tuple(x for x, mutable in zip(inputs, self._mutable, strict=True) if not mutable)
        targets = TENSORS.destinations(self._names, updated, self._plan)
        return TENSORS.run_into(targets, self._plan, inputs, read, state)
