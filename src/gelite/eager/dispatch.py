"""Eager calls: find the plan for these arguments, or check them and make it; then run it."""

import importlib
import pickle
from collections import namedtuple
from collections.abc import Callable, Hashable
from functools import cache, partial
from itertools import combinations
from typing import Any

import numpy as np
from numpy import ndarray

from gelite.backends import BACKENDS
from gelite.core.arrays import as_array
from gelite.core.call import ByPort, flatten, resolve, specs_of
from gelite.core.dtypes import Array, canonical
from gelite.core.errors import ArgumentError, ArgumentTypeError, Error, blaming
from gelite.core.lru import LRU
from gelite.core.operator import Operator
from gelite.core.plan import Plan, Tensors, may_overlap, require_writable
from gelite.core.registry import lookup
from gelite.core.rules import shapes_agree
from gelite.core.schema import python_name
from gelite.core.settings import current_backend
from gelite.core.tensor_spec import UNKNOWN_RANK, TensorSpec
from gelite.eager.arguments import accept_inputs
from gelite.eager.literals import KnownLiterals

_PLANS_PER_OPERATOR = 1024


class Dispatcher:
    """Runs one operator. Inputs come by port and attribute values in the schema's order.

    A tensor of another kind takes the call over if its type has `__gelite_call__`, which gets this
    dispatcher and the same arguments. That is how symbolic tensors record a node.
    """

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.schema = schema = operator.schema
        self._plans: LRU[Plan] = LRU(_PLANS_PER_OPERATOR)
        self._literals = KnownLiterals(schema)
        self._by_value = [i for i, port in enumerate(schema.inputs) if port.by_value]
        self._dynamic = any(port.dynamic for port in schema.inputs)
        self._mutates = any(port.mutable for port in schema.inputs)
        self.package = _packager(operator)

    def call(self, inputs: Tensors, attrs: Tensors, out: Any = None, state: Any = None) -> Any:
        """What `ops.<Name>` returns. Without `state`, this is the first call of an instance."""
        if out is not None and type(out) is not ndarray and _holds_torch_tensor(out):
            return _torch_bridge()(self, inputs, attrs, out, state)
        backend = current_backend.get()
        key = None if self._dynamic else self._quick_key(inputs, attrs, backend)
        plan = self._plans.get(key)
        if plan is None:
            if foreign := _foreign_handler(inputs, backend):
                return foreign(self, inputs, attrs, out, state)
            by_port = self._accept(inputs)
            plan, inputs = self._plan_for(by_port, attrs, backend), flatten(by_port)
        try:
            if state is None and self.operator.new_state:
                state = plan.call.new_state()
            if out is not None:
                results = self._run_into(self._destinations(out, plan), plan, inputs, state)
            elif plan.fills_outputs or self._mutates:
                results = plan.run(inputs, None, state)
            else:
                results = _independent(plan.run(inputs, None, state), inputs)
        except Error as error:
            error.prefix(self.schema.name)
            raise
        return self.package(results)

    def named(self, attrs: Tensors) -> dict[str, Any]:
        return dict(zip(self.schema.attrs, attrs, strict=True))

    def _accept(self, inputs: Tensors) -> ByPort[Array]:
        with blaming(self.schema.name):
            if (accepted := self._literals.convert(inputs)) is None:
                accepted = accept_inputs(self.schema, inputs)
                self._literals.learn(inputs, accepted)
        return accepted

    def _quick_key(self, inputs: Tensors, attrs: Tensors, backend: str) -> Hashable:
        """All that a plan depends on, or None unless the inputs are plain arrays."""
        try:
            # Unlike the values themselves, a pickle tells 1 from 1.0 and True, and takes lists.
            key: list[Any] = [backend, pickle.dumps(attrs)]
        except (pickle.PicklingError, TypeError, AttributeError):
            return None
        for x in inputs:
            if type(x) is ndarray:
                key += (x.shape, x.dtype)
            elif x is None:
                key.append(None)
            elif self._dynamic and type(x) is tuple:
                key.append(tuple((item.shape, item.dtype) for item in x))
            else:
                return None
        for position in self._by_value:
            key += (x.tobytes() for x in flatten([inputs[position]]) if x is not None)
        return tuple(key)

    def _plan_for(self, inputs: ByPort[Array], attrs: Tensors, backend: str) -> Plan:
        key = self._quick_key(inputs, attrs, backend)
        plan = self._plans.get(key)
        if plan is None:
            call = resolve(self.operator, specs_of(self.schema, inputs), self.named(attrs))
            plan = BACKENDS[backend].plan(call)
            if key is not None:
                self._plans.put(key, plan)
        return plan

    def _destinations(self, out: Any, plan: Plan) -> Tensors:
        if self._mutates:
            raise ArgumentError("out cannot be given, because the inputs are updated in place")
        specs = plan.call.outputs
        given = out if isinstance(out, tuple | list) else (out,)
        if len(given) != len(specs):
            raise ArgumentError(f"out must hold {len(specs)} arrays, got {len(given)}")
        if any(isinstance(item, np.generic) for item in given):
            raise ArgumentTypeError("out must be an array, got a NumPy scalar")
        arrays = tuple(x if type(x) is ndarray else as_array("out", x) for x in given)
        for original, array, spec in zip(given, arrays, specs, strict=True):
            if array.shape != spec.shape or array.dtype != spec.dtype:
                _require_fit(array, spec)
            if isinstance(original, ndarray) and not original.dtype.isnative:
                raise ArgumentTypeError("out must be in the machine's byte order")
            require_writable("out", array)
        if any(np.shares_memory(*pair) for pair in combinations(arrays, 2)):
            raise ArgumentError("the arrays in out must not overlap each other")
        return arrays

    @staticmethod
    def _run_into(out: Tensors, plan: Plan, inputs: Tensors, state: Any) -> Tensors:
        if plan.fills_outputs and all(
            array.flags.c_contiguous and not may_overlap(array, inputs) for array in out
        ):
            return plan.run(inputs, out, state)
        results = _independent(plan.run(inputs, None, state), inputs)
        for array, result in zip(out, results, strict=True):
            _require_fit(array, TensorSpec.of(result))
        for array, result in zip(out, results, strict=True):
            np.copyto(array, result)
        return out


@cache
def dispatcher_of(operator: Operator) -> Dispatcher:
    return Dispatcher(operator)


def _foreign_handler(inputs: Tensors, backend: str) -> Callable[..., Any] | None:
    """Whoever takes the call over: a symbolic tensor's type, or the bridge to PyTorch."""
    wants_torch = backend == "gpu"
    for port in inputs:
        if type(port) is ndarray or port is None:
            continue
        for item in port if isinstance(port, list | tuple) else (port,):
            kind = type(item)
            if kind is int or kind is float or kind is ndarray:
                continue
            if handler := getattr(kind, "__gelite_call__", None):
                return handler  # type: ignore[no-any-return]
            wants_torch = wants_torch or hasattr(kind, "__torch_function__")
    return _torch_bridge() if wants_torch else None


def _holds_torch_tensor(out: Any) -> bool:
    items = out if isinstance(out, list | tuple) else (out,)
    return any(hasattr(type(item), "__torch_function__") for item in items)


@cache
def _torch_bridge() -> Callable[..., Any]:
    return importlib.import_module("gelite.eager.torch_bridge").call  # type: ignore[no-any-return]


def _independent(results: Tensors, inputs: Tensors) -> Tensors:
    """The results as writable C-contiguous arrays that share memory with nothing else."""
    owned: list[Array] = []
    for result in results:
        flags = result.flags
        plain = flags.c_contiguous and flags.writeable
        owned.append(
            result if plain and not may_overlap(result, (*inputs, *owned)) else result.copy()
        )
    return tuple(owned)


def _require_fit(array: Array, spec: TensorSpec) -> None:
    if canonical(array.dtype) != spec.dtype:
        raise ArgumentTypeError(f"out must be {spec.dtype.name}, got {array.dtype.name}")
    if spec.shape != UNKNOWN_RANK and not shapes_agree(array.shape, spec.shape):
        raise ArgumentError(f"out must have shape {spec.shape}, got {array.shape}")


def _packager(operator: Operator) -> Callable[[Tensors], Any]:
    """How results are returned: one tensor, a named tuple, or a tuple for a dynamic output."""
    ports = operator.schema.outputs
    if any(port.dynamic for port in ports):
        return tuple
    if len(ports) == 1:
        return lambda results: results[0]
    fields = [python_name(port.name) for port in ports]
    make_class: Callable[..., Any] = namedtuple
    named = make_class(f"{operator.name}Outputs", fields, rename=True)
    named.__reduce__ = lambda self: (_repackage, (operator.label, tuple(self)))
    return partial(tuple.__new__, named)


def _repackage(label: str, results: Tensors) -> Any:
    return dispatcher_of(lookup(label)).package(results)
