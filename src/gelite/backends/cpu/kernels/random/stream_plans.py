"""Planners for operators that read a stream."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from gelite.backends.cpu.runtime.direct import IMPLEMENTATIONS
from gelite.backends.cpu.runtime.planning import Actions, plans
from gelite.core.call import Call
from gelite.core.dtypes import uint64
from gelite.core.plan import Plan, Tensors
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.random.stream import BLOCKS_PER_VALUE, reserved

_Planner = TypeVar("_Planner", bound=Callable[..., Actions])

_KEY_AND_COUNTER = (TensorSpec((1,), uint64), TensorSpec((2,), uint64))


class _DrawingPlan(Plan):
    fills_outputs = True

    def __init__(self, call: Call, stateless: Plan, reservation: int) -> None:
        super().__init__(call)
        self._stateless = stateless
        self._reservation = reservation

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        with reserved(state, self._reservation) as origin:
            return self._stateless.run(inputs + origin.as_arrays(), outputs)


def draws(
    label: str,
    reservation: Callable[[Call], int] = lambda call: BLOCKS_PER_VALUE * call.outputs[0].size,
) -> Callable[[_Planner], _Planner]:
    """`@plans`, with two more inputs for the planner: the `key` and `counter` of each run."""

    def register(planner: _Planner) -> _Planner:
        plans(label)(planner)
        plan_stateless = IMPLEMENTATIONS[label]

        def plan(call: Call) -> Plan | None:
            stateless = plan_stateless(replace(call, inputs=call.inputs + _KEY_AND_COUNTER))
            return stateless and _DrawingPlan(call, stateless, reservation(call))

        IMPLEMENTATIONS[label] = plan
        return planner

    return register
