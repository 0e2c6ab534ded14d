"""Calls with PyTorch tensors, and calls on the gpu backend: the dispatcher hands both over.

The bridge finds the device. CPU tensors go back to the dispatcher as arrays over the same memory,
and the others as they are, for the gpu backend.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np
import torch

from gelite.backends import GPU, gpu
from gelite.backends.torch_views import array_view, tensor_view
from gelite.core.backend import Backend
from gelite.core.data.arguments import is_literal
from gelite.core.declaration.attributes import attrs_key
from gelite.core.declaration.operator import Operator
from gelite.core.declaration.schema import Input, Schema
from gelite.core.errors import ArgumentError, ArgumentTypeError, UnsupportedError, blaming
from gelite.core.plan import Tensors
from gelite.core.settings import current_backend
from gelite.core.system.lru import LRU

_HOST = torch.device("cpu")
_OUT = Input("out", mutable=True)
_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
# Calls on CUDA tensors that have passed every check: those take longer than a small kernel does.
_repeats: LRU[Callable[[Tensors, Any], Tensors]] = LRU(4096)


class Dispatcher(Protocol):
    """What the bridge needs of `dispatch.Dispatcher`, which imports it."""

    operator: Operator
    schema: Schema
    package: Callable[[Tensors], Any]

    def call(self, inputs: Tensors, attrs: Tensors, out: Any = ..., state: Any = ...) -> Any: ...

    def run_on(
        self, backend: Backend, inputs: Tensors, attrs: Tensors, out: Any, state: Any
    ) -> Tensors: ...

    def repeatable(
        self, backend: Backend, inputs: Tensors, attrs: Tensors
    ) -> Callable[[Tensors, Any], Tensors]: ...


def call(dispatcher: Dispatcher, inputs: Tensors, attrs: Tensors, out: Any, state: Any) -> Any:
    """`Dispatcher.call`, for arguments among which there may be tensors."""
    schema, backend = dispatcher.schema, current_backend.get()
    usual = out is None and backend != "gpu" and not dispatcher.operator.stateful
    if usual and (arrays := _plain_arrays(inputs)):
        return dispatcher.package(_as_tensors(schema, dispatcher.call(arrays, attrs)))
    key = None
    if out is None and backend != "reference" and (signature := _cuda_signature(schema, inputs)):
        key = dispatcher.operator, attrs_key(attrs), signature
        if repeat := _repeats.peek(key):
            results = repeat(inputs, state)
            if dispatcher.operator.mutates:
                torch.autograd.graph.increment_version(results)
            return dispatcher.package(results)
    with blaming(schema.name):
        inputs = tuple(map(_accepted, schema.inputs, inputs))
        targets = _targets(schema, inputs, _accepted(_OUT, out))
        device = _common_device(schema, inputs, targets)
        on_gpu = backend == "gpu" or device not in (None, _HOST)
        if on_gpu and backend == "reference":
            raise UnsupportedError(f"the reference backend takes CPU tensors, got some on {device}")
    if on_gpu:
        results = _run_on_gpu(dispatcher, inputs, attrs, out, state, device)
        if key:
            _repeats.put(key, dispatcher.repeatable(GPU, inputs, attrs))
    else:
        results = _run_on_arrays(dispatcher, inputs, attrs, out, state)
    if targets:
        # Autograd must notice if a tensor that it saved has been overwritten.
        torch.autograd.graph.increment_version([x for x in targets if isinstance(x, torch.Tensor)])
    return dispatcher.package(results)


def _cuda_signature(schema: Schema, inputs: Tensors) -> Hashable:
    """All that a call depends on, if it has only Python numbers and plain tensors on the current
    CUDA device, and one of those at least. Otherwise None."""
    signature: list[Any] = []
    devices = set()
    for port, x in zip(schema.inputs, inputs, strict=True):
        if type(x) in _PLAIN_TENSORS:
            if not x.is_cuda or port.by_value or (x.requires_grad and torch.is_grad_enabled()):
                return None
            if x.layout is not torch.strided or x.is_nested or x.is_neg():
                return None
            try:
                x.data_ptr()
            except RuntimeError:  # the batched tensors of vmap have no memory
                return None
            devices.add(x.get_device())
            signature += x.shape, x.dtype
        elif x is None or type(x) in (int, float):
            signature.append(repr(x))  # tells 1 from 1.0, and 0.0 from -0.0
        else:
            return None
    return tuple(signature) if devices and devices == {torch.cuda.current_device()} else None


def _plain_arrays(inputs: Tensors) -> Tensors | None:
    """A short cut for CPU tensors that need no further look; None if there is any other input."""
    for x in inputs:
        if x is not None and not (type(x) is torch.Tensor and x.is_cpu and not x.requires_grad):
            return None
    try:
        return tuple([None if x is None else array_view("x", x) for x in inputs])
    except ArgumentTypeError:
        return None


def _accepted(port: Input, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_accepted(port, item) for item in value] if _has_tensors(value) else value
    if not isinstance(value, torch.Tensor):
        if hasattr(type(value), "__torch_function__"):
            raise ArgumentTypeError(f"{port.name} must be a tensor, got a {type(value).__name__}")
        return value
    if value.requires_grad and torch.is_grad_enabled():
        raise UnsupportedError(
            f"{port.name} requires grad, which gelite.ops does not record; "
            "use gelite.torch, or detach it, or call under torch.no_grad()"
        )
    if value.layout != torch.strided or value.is_nested:
        raise ArgumentTypeError(f"{port.name} must be a dense tensor, got a sparse or nested one")
    if value.is_conj() or value.is_neg():
        if port.mutable:
            raise ArgumentError(f"{port.name} is written to, so it must not be a conjugate view")
        return value.resolve_conj().resolve_neg()
    return value


def _has_tensors(items: list[Any] | tuple[Any, ...]) -> bool:
    return any(hasattr(type(item), "__torch_function__") for item in items)


def _targets(schema: Schema, inputs: Tensors, out: Any) -> Tensors:
    """What the call writes to: `out`, or the mutable inputs, or nothing."""
    mutable = _spread(x for port, x in zip(schema.inputs, inputs, strict=True) if port.mutable)
    if out is None:
        return mutable
    if mutable:
        raise ArgumentError("out cannot be given, because the inputs are updated in place")
    return tuple(out) if isinstance(out, list | tuple) else (out,)


def _common_device(schema: Schema, inputs: Tensors, targets: Tensors) -> torch.device | None:
    """The device of the call, or None if no tensor asks for one."""
    places: dict[torch.device, str] = {}
    for port, value in (*zip(schema.inputs, inputs, strict=True), (_OUT, targets)):
        for device in _devices(port, value):
            places.setdefault(device, port.name)
    if len(places) > 1:
        found = " and ".join(f"{name} on {device}" for device, name in places.items())
        raise ArgumentError(f"tensors must be on one device, got {found}")
    return next(iter(places), None)


def _devices(port: Input, value: Any) -> Iterator[torch.device]:
    """Where the data at a port lies, but for shapes and scalars on the host, which go anywhere."""
    for item in value if isinstance(value, list | tuple) else (value,):
        if isinstance(item, torch.Tensor | np.ndarray):
            device = item.device if isinstance(item, torch.Tensor) else _HOST
            if device != _HOST or port.mutable or (item.ndim and not port.by_value):
                yield device


def _run_on_gpu(
    dispatcher: Dispatcher,
    inputs: Tensors,
    attrs: Tensors,
    out: Any,
    state: Any,
    device: torch.device | None,
) -> Tensors:
    """Arrays alone give arrays."""
    schema = dispatcher.schema
    given = [
        x for x in (*inputs, *_targets(schema, inputs, out)) if not (x is None or is_literal(x))
    ]
    arrays_alone = bool(given) and not any(isinstance(x, torch.Tensor) for x in given)
    with blaming(schema.name):
        gpu.require_kernel(dispatcher.operator)
        from gelite.backends.gpu.runtime.storage import placed_on  # here, as it brings Triton

        placed = placed_on(None if arrays_alone else device)
        inputs = tuple(
            array_view(port.name, x.cpu()) if port.by_value and isinstance(x, torch.Tensor) else x
            for port, x in zip(schema.inputs, inputs, strict=True)
        )
    with placed:
        results = dispatcher.run_on(GPU, inputs, attrs, out, state)
    if not arrays_alone:
        return results
    return tuple(array_view("y", x.cpu()) if isinstance(x, torch.Tensor) else x for x in results)


def _run_on_arrays(
    dispatcher: Dispatcher, inputs: Tensors, attrs: Tensors, out: Any, state: Any
) -> Tensors:
    schema = dispatcher.schema
    with blaming(schema.name):
        arrays, destination = tuple(map(_viewed, schema.inputs, inputs)), _viewed(_OUT, out)
    returned = dispatcher.call(arrays, attrs, destination, state)
    if out is not None:
        return _targets(schema, inputs, out)
    # An input that was updated in place comes back as the very tensor that was given.
    originals = dict(zip(map(id, _spread(arrays)), _spread(inputs), strict=True))
    results = returned if isinstance(returned, tuple) else (returned,)
    return tuple(
        originals[id(x)] if id(x) in originals else _as_tensors(schema, x)[0] for x in results
    )


def _spread(by_port: Iterable[Any]) -> Tensors:
    return tuple(
        x for port in by_port for x in (port if isinstance(port, list | tuple) else [port])
    )


def _as_tensors(schema: Schema, returned: Any) -> Tensors:
    try:
        return tuple(map(tensor_view, returned if isinstance(returned, tuple) else (returned,)))
    except ArgumentTypeError as error:  # `blaming` would double the cost of this
        error.prefix(schema.name)
        raise


def _viewed(port: Input, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_viewed(port, item) for item in value] if _has_tensors(value) else value
    return array_view(port.name, value) if isinstance(value, torch.Tensor) else value
