"""Eager calls on the GPU: find the plan, run it, and deliver the results where they belong."""

import pickle
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch

from gelite.backends.gpu import GpuBackend, require_kernel
from gelite.backends.gpu.runtime.launching import DEVICE, INTERPRETED
from gelite.backends.torch_views import array_view, dtype_of
from gelite.core.arrays import as_array
from gelite.core.call import resolve
from gelite.core.dtypes import DType
from gelite.core.errors import ArgumentError, ArgumentTypeError, UnsupportedError, blaming
from gelite.core.operator import Operator
from gelite.core.plan import Plan, Tensors, require_separate_elements, require_writable
from gelite.core.schema import Input
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.eager.arguments import accept_inputs, is_literal
from gelite.eager.dispatch import Dispatcher


@dataclass
class _Held:
    """A tensor, with the dtype by which core knows it."""

    tensor: torch.Tensor
    dtype: DType


class _Signature(NamedTuple):
    """All of an input that a plan depends on."""

    shape: Shape
    dtype: DType
    data: bytes | None

    def spec(self) -> TensorSpec:
        if self.data is None:
            return TensorSpec(self.shape, self.dtype)
        value = np.frombuffer(self.data, self.dtype).reshape(self.shape)
        return TensorSpec.of(value, keep_value=True)


def run(
    dispatcher: Dispatcher,
    inputs: Tensors,
    attrs: Tensors,
    targets: Tensors,
    state: Any,
    device: torch.device | None,
) -> Tensors:
    """The results, written to `targets` if there are any. Arrays alone give arrays."""
    schema = dispatcher.schema
    given = [x for x in (*inputs, *targets) if x is not None and not is_literal(x)]
    arrays_alone = bool(given) and not any(isinstance(x, torch.Tensor) for x in given)
    with blaming(schema.name):
        _require_kernel(dispatcher.operator)
        placed = _placed_on(None if arrays_alone else device)
        accepted = accept_inputs(schema, inputs, _held)
        operands, signatures = zip(*map(_operand, schema.inputs, accepted), strict=True)
        stored = _pickled(dispatcher, attrs)
    plan = _plan(dispatcher.operator, signatures, stored)
    with blaming(schema.name), placed:
        state = plan.call.new_state() if state is None else state
        if targets:
            return _run_into(targets, plan, operands, state)
        results = plan.run(operands, None, state)
    return tuple(array_view("y", x.cpu()) for x in results) if arrays_alone else results


_require_kernel = lru_cache(require_kernel)


def _placed_on(device: torch.device | None) -> Any:
    """A context in which `device`, or else the default one, is current."""
    if device and device.type != DEVICE:
        wanted = "CPU tensors" if INTERPRETED else "CUDA tensors (CPU ones with TRITON_INTERPRET=1)"
        raise UnsupportedError(f"the gpu backend takes {wanted}, got tensors on {device}")
    if INTERPRETED:
        return nullcontext()
    if device is None and not torch.cuda.is_available():
        raise UnsupportedError("the gpu backend needs a CUDA device, or else TRITON_INTERPRET=1")
    return torch.cuda.device(device)


def _held(name: str, value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return as_array(name, value)
    if not _has_own_memory(value):
        raise ArgumentTypeError(f"{name} must be a plain tensor, got a batched or wrapped one")
    return _Held(value, dtype_of(name, value))


def _has_own_memory(tensor: torch.Tensor) -> bool:
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return False
    try:
        return bool(tensor.data_ptr() or not tensor.numel())
    except RuntimeError:
        return False


def _operand(port: Input, given: Any) -> tuple[Any, _Signature | None]:
    if given is None:
        return None, None
    value = given.tensor if isinstance(given, _Held) else given
    if port.by_value and isinstance(given, _Held):
        value = array_view(port.name, value.cpu())
    return value, _Signature(value.shape, given.dtype, value.tobytes() if port.by_value else None)


def _pickled(dispatcher: Dispatcher, attrs: Tensors) -> bytes:
    """The attributes as a key which, unlike their values, tells 1 from 1.0 and takes lists."""
    named = dispatcher.named(attrs)
    try:
        return pickle.dumps(named)
    except (pickle.PicklingError, TypeError, AttributeError):
        return pickle.dumps(dispatcher.schema.accept_attrs(named))


@lru_cache(maxsize=4096)
def _plan(operator: Operator, signatures: tuple[_Signature | None, ...], attrs: bytes) -> Plan:
    specs = tuple(None if each is None else each.spec() for each in signatures)
    return GpuBackend().plan(resolve(operator, specs, pickle.loads(attrs)))


def _run_into(targets: Tensors, plan: Plan, inputs: Tensors, state: Any) -> Tensors:
    ports, specs = plan.call.operator.schema.inputs, plan.call.outputs
    if len(targets) != len(specs):
        raise ArgumentError(f"out must hold {len(specs)} tensors, got {len(targets)}")
    names = [port.name for port in ports if port.mutable] or ["out"] * len(specs)
    for name, target, spec in zip(names, targets, specs, strict=True):
        _require_fit(name, target, spec)
    for (name, target), (other_name, other) in combinations(zip(names, targets, strict=True), 2):
        if _overlap(target, other):
            raise ArgumentError(f"{name} and {other_name} are written to, so they must not overlap")
    read = [x for port, x in zip(ports, inputs, strict=True) if not port.mutable]
    if all(_is_free(target, read) for target in targets):
        return plan.run(inputs, targets, state)
    for target, result in zip(targets, plan.run(inputs, None, state), strict=True):
        if isinstance(target, torch.Tensor):
            target.copy_(result)
        else:
            np.copyto(target, array_view("y", result.cpu()))
    return targets


def _require_fit(name: str, target: Any, spec: TensorSpec) -> None:
    if isinstance(target, np.ndarray):
        require_writable(name, target)
    elif not isinstance(target, torch.Tensor):
        raise ArgumentTypeError(f"{name} must be a tensor, got a {type(target).__name__}")
    elif not target.is_contiguous():
        require_separate_elements(name, target.shape, target.stride(), itemsize=1)
    if (dtype := _held(name, target).dtype) != spec.dtype:
        raise ArgumentTypeError(f"{name} must be {spec.dtype.name}, got {dtype.name}")
    if target.shape != spec.shape:
        raise ArgumentError(f"{name} must have shape {spec.shape}, got {tuple(target.shape)}")


def _is_free(target: Any, read: list[Any]) -> bool:
    """Whether a kernel may write straight to `target`."""
    if not (isinstance(target, torch.Tensor) and target.is_contiguous()):
        return False
    return not any(_overlap(target, x) for x in read)


def _overlap(first: Any, second: Any) -> bool:
    """For tensors, exact if both are contiguous. Others reach kernels only as copies."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.shares_memory(first, second)
    (start, end), (other_start, other_end) = _addresses(first), _addresses(second)
    return max(start, other_start) < min(end, other_end)


def _addresses(value: Any) -> tuple[int, int]:
    """A range of memory that `value` is sure to occupy."""
    if isinstance(value, np.ndarray):
        start, whole = value.ctypes.data, value.flags.c_contiguous
    elif value is not None:
        start, whole = value.data_ptr(), value.is_contiguous()
    else:
        return 0, 0
    return start, start + (value.nbytes if whole else value.itemsize)
