"""How an operator gets a GPU implementation.

A launcher gets a contiguous tensor for every input and then every output, and the attributes by
keyword. It launches kernels that fill the outputs, also when some tensors are empty.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import torch

from gelite.backends.gpu.runtime.launching import DEVICE
from gelite.backends.gpu.runtime.recording import Recording
from gelite.backends.gpu.runtime.storage import TENSORS, are_apart
from gelite.backends.torch_views import tensor_view
from gelite.core.call import Call
from gelite.core.declaration.registry import lookup
from gelite.core.declaration.schema import Input
from gelite.core.dtypes import DEVICE_FLOATS, DTypes, listed
from gelite.core.errors import OutOfMemoryError, UnsupportedError
from gelite.core.plan import Plan, Tensors

_Function = TypeVar("_Function", bound=Callable[..., None])


@dataclass(frozen=True)
class Launcher:
    function: Callable[..., None]
    dtypes: DTypes
    as_given: Sequence[str]
    scalars: Sequence[str]


LAUNCHERS: dict[str, Launcher] = {}


def launches(
    *labels: str,
    dtypes: DTypes = DEVICE_FLOATS,
    as_given: Sequence[str] = (),
    scalars: Sequence[str] = (),
) -> Callable[[_Function], _Function]:
    """Register a launcher, for the `dtypes` of the first output.

    Inputs that are `by_value` or named in `as_given` come unchanged, as tensors or arrays.
    `scalars` come as Python numbers, unless they lie on the device: neither makes the host wait.
    """

    def register(function: _Function) -> _Function:
        for label in labels:
            LAUNCHERS[lookup(label).label] = Launcher(function, dtypes, as_given, scalars)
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
        self._launch = partial(launcher.function, **call.keywords)
        self._allocators = allocators
        ports = call.operator.schema.inputs
        self._conversions = [_conversion(port, launcher) for port in ports]
        self._constant = [
            *(port.by_value or spec is None for port, spec in zip(ports, call.inputs, strict=True)),
            *(False for _ in call.outputs),
        ]
        self._recording: Recording | None = None
        self._recorded = False

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        try:
            operands = [
                x if x is None or convert is None else convert(x)
                for x, convert in zip(inputs, self._conversions, strict=True)
            ]
            outputs = outputs or tuple([allocate() for allocate in self._allocators])
            operands += outputs
            if state is not None:
                self._launch(*operands, state=state)
            else:
                self._replay_or_launch(operands)
        except torch.OutOfMemoryError as error:
            raise OutOfMemoryError(str(error)) from None
        return outputs

    def _replay_or_launch(self, operands: list[Any]) -> None:
        if not self._recorded:
            self._recording = Recording.of(self._launch, operands, self._constant)
            self._recorded = True
        if self._recording:
            self._recording.replay(operands)
        else:
            self._launch(*operands)


def _conversion(port: Input, launcher: Launcher) -> Callable[[Any], Any] | None:
    if port.by_value or port.name in launcher.as_given:
        return None
    return _as_scalar if port.name in launcher.scalars else _on_device


def _as_scalar(operand: Any) -> torch.Tensor | float:
    if isinstance(operand, torch.Tensor) and operand.device.type == DEVICE:
        return operand
    return float(operand.item())


def _on_device(operand: Any) -> torch.Tensor:
    if isinstance(operand, np.ndarray):
        operand = tensor_view(np.require(operand, requirements=["C", "W"]))
    return (operand if operand.is_cuda else operand.to(DEVICE)).contiguous()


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
        if are_apart(updated, inputs):
            return self._plan.run(inputs, tuple(updated), state)
        read = tuple(x for x, mutable in zip(inputs, self._mutable, strict=True) if not mutable)
        targets = TENSORS.destinations(self._names, updated, self._plan)
        return TENSORS.run_into(targets, self._plan, inputs, read, state)
