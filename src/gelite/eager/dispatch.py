"""Eager calls: find the plan for these arguments, or check them and make it; then run it."""

import copy
from collections import namedtuple
from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any

from numpy import ndarray

from gelite.backends import BACKENDS, gpu
from gelite.core.backend import Backend
from gelite.core.call import ByPort, flatten, resolve, specs_of
from gelite.core.data.arguments import accept_inputs, is_literal
from gelite.core.data.storage import Storage, independent
from gelite.core.declaration.attributes import attrs_key
from gelite.core.declaration.operator import Operator
from gelite.core.declaration.registry import lookup
from gelite.core.declaration.schema import python_name
from gelite.core.errors import ArgumentError, Error
from gelite.core.plan import Plan, Tensors
from gelite.core.settings import current_backend
from gelite.core.system.lru import LRU
from gelite.eager.literals import KnownLiterals

PLANS_PER_OPERATOR = 1024


class Dispatcher:
    """Runs one operator on any backend. Inputs come by port, and attributes in the schema's order.

    A tensor of another kind takes the call over if its type has `__gelite_call__`, which gets this
    dispatcher and the same arguments. That is how symbolic tensors record a node.
    """

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.schema = schema = operator.schema
        self._plans: LRU[Plan] = LRU(PLANS_PER_OPERATOR)
        self._literals = KnownLiterals(schema)
        self._by_value = [i for i, port in enumerate(schema.inputs) if port.by_value]
        self._dynamic = any(port.dynamic for port in schema.inputs)
        self._mutates = operator.mutates
        self.package = _packager(operator)

    def call(self, inputs: Tensors, attrs: Tensors, out: Any = None, state: Any = None) -> Any:
        """What `ops.<Name>` returns. Without `state`, this is the first call of an instance."""
        backend = current_backend.get()
        handler: Callable[..., Any] | None
        if backend == "gpu" or (out is not None and _holds_torch_tensor(out)):
            handler = _foreign_handler(inputs) or _torch_bridge()
        else:
            by_port = flat = inputs
            if self._dynamic:
                by_port = tuple([_listed(x) if type(x) in (list, tuple) else x for x in inputs])
                flat = flatten(by_port)
            for x in flat:
                if type(x) is not ndarray and x is not None:
                    break
            else:
                if plan := self._plans.get(self._key(backend, by_port, attrs)):
                    return self.package(self._run(plan, BACKENDS[backend], flat, out, state))
            if (handler := _foreign_handler(inputs)) is None:
                return self.package(self.run_on(BACKENDS[backend], inputs, attrs, out, state))
        return handler(self, inputs, attrs, out, state)

    def run_on(
        self, backend: Backend, inputs: Tensors, attrs: Tensors, out: Any, state: Any
    ) -> Tensors:
        """The results, from literals and from tensors that the backend's storage accepts."""
        storage = backend.storage
        accepted = self._accept(inputs, storage)
        plan = self._plan_for(backend, accepted, attrs)
        return self._run(plan, backend, storage.operands(flatten(accepted)), out, state)

    def repeatable(
        self, backend: Backend, inputs: Tensors, attrs: Tensors
    ) -> Callable[[Tensors, Any], Tensors]:
        """`run_on` as a function of the inputs and the state, for the same literals and for
        tensors of these shapes and dtypes. The operator must have one tensor to a port."""
        accepted = self._accept(inputs, backend.storage)
        plan = self._plan_for(backend, accepted, attrs)
        literals = [(i, accepted[i]) for i, x in enumerate(inputs) if is_literal(x)]

        def run(inputs: Tensors, state: Any) -> Tensors:
            operands = list(inputs)
            for position, array in literals:
                operands[position] = array
            return self._run(plan, backend, tuple(operands), None, state)

        return run

    def specialised(self, arrays: Tensors, attrs: Tensors) -> Callable[..., Any]:
        """The call as a function of its inputs alone, for arrays of these shapes and dtypes on the
        current backend. The operator must be stateless, with one tensor to a port."""
        backend = BACKENDS[current_backend.get()]
        if backend.name == "gpu" or not all(x is None or x.dtype.isnative for x in arrays):
            kept = copy.deepcopy(attrs)  # the caller may change a list later
            return lambda *inputs: self.call(inputs, kept)
        plan = self._plan_for(backend, self._accept(arrays, backend.storage), attrs)
        return plan.bare or (
            lambda *inputs: self.package(self._run(plan, backend, inputs, None, None))
        )

    def named(self, attrs: Tensors) -> dict[str, Any]:
        return dict(zip(self.schema.attrs, attrs, strict=True))

    def _run(self, plan: Plan, backend: Backend, inputs: Tensors, out: Any, state: Any) -> Tensors:
        try:
            if state is None and self.operator.new_state:
                state = plan.call.new_state()
            if out is not None:
                targets = self._destinations(out, plan, backend.storage)
                return backend.storage.run_into(targets, plan, inputs, inputs, state)
            if plan.fills_outputs or self._mutates:
                return plan.run(inputs, None, state)
            return independent(plan.run(inputs, None, state), inputs)
        except Error as error:  # `blaming` would cost more than a small operator does
            error.prefix(self.schema.name)
            raise

    def _accept(self, inputs: Tensors, storage: Storage) -> ByPort[Any]:
        try:
            if (accepted := self._literals.convert(inputs)) is None:
                accepted = accept_inputs(self.schema, inputs, storage.accept)
                self._literals.learn(inputs, accepted)
        except Error as error:
            error.prefix(self.schema.name)
            raise
        return accepted

    def _key(self, backend: str, inputs: ByPort[Any], attrs: Tensors) -> Hashable:
        """All that a plan depends on."""
        key: list[Any] = [backend, attrs_key(attrs)]
        for x in inputs:
            if x is None:
                key.append(None)
            elif isinstance(x, tuple):
                key.append(tuple([(item.shape, item.dtype) for item in x]))
            else:
                key += (x.shape, x.dtype)
        for position in self._by_value:
            if isinstance(x := inputs[position], tuple):
                key += [item.tobytes() for item in x]
            elif x is not None:
                key.append(x.tobytes())
        return tuple(key)

    def _plan_for(self, backend: Backend, inputs: ByPort[Any], attrs: Tensors) -> Plan:
        key = self._key(backend.name, inputs, attrs)
        if plan := self._plans.get(key):
            return plan
        call = resolve(self.operator, specs_of(self.schema, inputs), self.named(attrs))
        return self._plans.put(key, backend.plan(call))

    def _destinations(self, out: Any, plan: Plan, storage: Storage) -> Tensors:
        if self._mutates:
            raise ArgumentError("out cannot be given, because the inputs are updated in place")
        given, count = out if isinstance(out, tuple | list) else (out,), len(plan.call.outputs)
        if len(given) != count:
            raise ArgumentError(f"out must hold {count} arrays, got {len(given)}")
        names = ["out"] if count == 1 else [f"out[{index}]" for index in range(count)]
        return storage.destinations(names, given, plan)


@cache
def dispatcher_of(operator: Operator) -> Dispatcher:
    return Dispatcher(operator)


def _foreign_handler(inputs: Tensors) -> Callable[..., Any] | None:
    """Whoever takes the call over: a symbolic tensor's type, or the bridge to PyTorch."""
    wants_torch = False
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


def _listed(items: Any) -> Any:
    """A tuple if all the items are arrays, and else a list, which no plan is found by."""
    return tuple(items) if all(type(x) is ndarray for x in items) else list(items)


def _holds_torch_tensor(out: Any) -> bool:
    items = out if isinstance(out, list | tuple) else (out,)
    return any(type(x) is not ndarray and hasattr(type(x), "__torch_function__") for x in items)


@cache
def _torch_bridge() -> Callable[..., Any]:
    with gpu.requiring_extra():
        from gelite.eager.torch_bridge import call  # here, as it brings PyTorch with it
    return call


def _packager(operator: Operator) -> Callable[[Tensors], Any]:
    """How results are returned: one tensor, a named tuple, or a tuple for a dynamic output."""
    ports = operator.schema.returned
    if not ports:
        return lambda results: None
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
