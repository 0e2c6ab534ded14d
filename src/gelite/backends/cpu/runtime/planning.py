"""The two ways to give an operator a CPU implementation.

`@plans` is for operators whose work follows from shapes and attributes. The function runs once for
each such combination. It gets an `Operand` for every input and then every output, and the
attributes by keyword, and it yields the actions: launches, and `host` for a little NumPy. Running
the plan then costs about a microsecond for each. In a graph, the function may get symbolic
dimensions for ints; see the note in `gelite.core.sizes`.

`@computes` is for the rest: outputs whose size depends on data, and state. The function is called
like the reference on every run, with C-contiguous arrays in their own dtypes, calls `run` on its
launches, and returns the outputs.

An operator with neither, a planner that raises `NoKernel`, and any call with an empty tensor, run
its composition or else its reference.
"""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from gelite.backends.cpu.runtime.direct import IMPLEMENTATIONS
from gelite.backends.cpu.runtime.launch import EncodedLaunch, Fixed, Launch, Operand, operands_among
from gelite.backends.cpu.runtime.threads import Job
from gelite.core.call import Call, flatten
from gelite.core.data import memory
from gelite.core.declaration.registry import lookup
from gelite.core.dtypes import Array, DType
from gelite.core.plan import Binder, FunctionPlan, Plan, Tensors, changed
from gelite.core.sizes import Bindings, evaluated
from gelite.core.tensor_spec import Shape

_Function = TypeVar("_Function", bound=Callable[..., Any])


class NoKernel(Exception):
    """Raised by a planner to leave a case, such as an integer dtype, to the reference."""


@dataclass(frozen=True)
class Host:
    """An action in Python: `function` gets arrays in place of the operands among `arguments`."""

    function: Callable[..., object]
    arguments: tuple[Any, ...]

    def bind(self, positions: dict[object, int]) -> "_BoundHost":
        def resolved(argument: Any, arrays: Tensors) -> Any:
            if not isinstance(argument, Operand):
                return argument
            buffer = argument.buffer
            array = buffer.array if isinstance(buffer, Fixed) else arrays[positions[buffer]]
            flat = array.reshape(-1)
            return flat.view(argument.dtype).reshape(argument.shape)

        def run(arrays: Tensors) -> None:
            with np.errstate(all="ignore"):
                self.function(*(resolved(argument, arrays) for argument in self.arguments))

        return _BoundHost(run)


class _BoundHost(NamedTuple):
    run: Callable[[Tensors], None]


Action: TypeAlias = Launch | Host
Actions: TypeAlias = Iterator[Action]


def host(function: Callable[..., object], *arguments: Any) -> Host:
    return Host(function, arguments)


@dataclass(frozen=True, eq=False)
class _Temporary:
    shape: Shape
    dtype: DType


def temporary(shape: Shape, dtype: DType) -> Operand:
    """An uninitialised array that lives for one run of the plan."""
    return Operand(shape, dtype, buffer=_Temporary(shape, dtype))


def expanded(operand: Operand, shape: Shape) -> Generator[Action, None, Operand]:
    """`x = yield from expanded(x, shape)`: the operand broadcast to `shape`, copied if need be."""
    if operand.size == math.prod(shape):
        return operand.view(shape)
    copy = temporary(shape, operand.dtype)
    yield host(np.copyto, copy, operand)
    return copy


def plans(*labels: str, overwrites: str = "") -> Callable[[_Function], _Function]:
    """`overwrites` names an input whose memory the result may have: each element of that is read
    before the same one of the result is written, and never after."""

    def make(call: Call, planner: Callable[..., Actions]) -> Plan | None:
        plan = plan_steps(call, planner)
        if plan and overwrites:
            names = [port.name for port in call.operator.schema.inputs]
            plan.may_overwrite = (names.index(overwrites),)
        return plan

    return _registrar(labels, make)


def computes(*labels: str) -> Callable[[_Function], _Function]:
    return _registrar(
        labels, lambda call, function: FunctionPlan(call, function, memory.contiguous)
    )


def _registrar(
    labels: Iterable[str], make: Callable[[Call, Any], Plan | None]
) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        for label in labels:
            IMPLEMENTATIONS[lookup(label).label] = lambda call: make(call, function)
        return function

    return register


def plan_steps(call: Call, planner: Callable[..., Actions]) -> Plan | None:
    inputs, outputs = (
        [Operand(spec.shape, spec.dtype, spec.value) if spec else None for spec in specs]
        for specs in (flatten(call.inputs), call.outputs)
    )
    try:
        steps = list(planner(*call.by_port(inputs), *outputs, **call.keywords))
    except NoKernel:
        return None
    return KernelPlan(call, [*inputs, *outputs], steps)


class KernelPlan(Plan):
    """The arrays of its steps are the inputs, the outputs and then the temporaries."""

    fills_outputs = True

    def __init__(self, call: Call, operands: list[Operand | None], steps: list[Action]) -> None:
        super().__init__(call)
        positions = {operand.buffer: i for i, operand in enumerate(operands) if operand}
        used = dict.fromkeys(
            operand.buffer for step in steps for operand in operands_among(step.arguments)
        )
        temporaries = [buffer for buffer in used if isinstance(buffer, _Temporary)]
        positions |= {buffer: i for i, buffer in enumerate(temporaries, len(operands))}
        input_count = len(operands) - len(call.outputs)
        # An input that no step reads, such as a weight that was packed, may have any strides.
        self.read = [at for x in used if (at := positions.get(x, input_count)) < input_count]
        self.allocators = [memory.allocator(spec.shape, spec.dtype) for spec in call.outputs]
        self._temporaries = [memory.allocator(each.shape, each.dtype) for each in temporaries]
        self._encoded = [
            step.encoded(positions) if isinstance(step, Launch) else step.bind(positions)
            for step in steps
        ]
        self._steps = [] if call.symbolic else self._bound(())
        self.may_overwrite = (0,) * call.operator.updates
        self.only_launches = all(isinstance(step, Launch) for step in steps)
        self.temporary_bytes = [math.prod(x.shape) * x.dtype.itemsize for x in temporaries]

    @property
    def launches(self) -> list[EncodedLaunch]:
        return [step for step in self._encoded if isinstance(step, EncodedLaunch)]

    def binder(self) -> Binder | None:
        if not self.only_launches:
            return None  # a function for the host may hold sizes out of sight
        return lambda at: changed(
            self,
            _steps=self._bound(at),
            allocators=[evaluated(allocate, at) for allocate in self.allocators],
            _temporaries=[evaluated(allocate, at) for allocate in self._temporaries],
        )

    def _bound(self, bindings: Bindings) -> list[Job | _BoundHost]:
        return [x.job(bindings) if isinstance(x, EncodedLaunch) else x for x in self._encoded]

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        for position in self.read:
            if not inputs[position].flags.c_contiguous:
                copy: Array = memory.contiguous(inputs[position])
                inputs = (*inputs[:position], copy, *inputs[position + 1 :])
        if outputs is None:
            outputs = tuple([allocate() for allocate in self.allocators])
        arrays = inputs + outputs
        for allocate in self._temporaries:
            arrays += (allocate(),)
        for step in self._steps:
            step.run(arrays)
        return outputs
