"""Plans for the steps of a graph, whose inputs must stay as they are and may be known late."""

from collections.abc import Hashable

import numpy as np

from gelite.backends import BACKENDS
from gelite.core.call import Call, flatten, resolve, specs_of
from gelite.core.errors import ArgumentError, blaming
from gelite.core.plan import Plan, Tensors
from gelite.core.tensor_spec import TensorSpec
from gelite.graph.compile.program import Step

_LATE_PLANS_PER_STEP = 16


def plan_step(step: Step, backend: str) -> Plan:
    if step.late:
        return _LatePlan(step, backend)
    with blaming(f"node {step.name!r}"):
        return plan_call(step.call, backend)


def plan_call(call: Call, backend: str) -> Plan:
    plan = BACKENDS[backend].plan(call)
    mutates = any(port.mutable for port in call.operator.schema.inputs)
    return _CopyingPlan(plan) if mutates else plan


class _CopyingPlan(Plan):
    """Gives an operator that works in place copies to work on."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.call)
        self._plan = plan

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: object = None) -> Tensors:
        ports = zip(self.call.operator.schema.inputs, self.call.by_port(inputs), strict=True)
        copies = flatten(np.array(x, order="C") if port.mutable else x for port, x in ports)
        return self._plan.run(copies, None, state)


class _LatePlan(Plan):
    """Plans when the data arrives, and remembers the last few plans."""

    def __init__(self, step: Step, backend: str) -> None:
        super().__init__(step.call)
        self._backend = backend
        self._count = len(step.outputs)
        self._read = 1 + max((i for i, x in enumerate(step.outputs) if x.uses), default=-1)
        self._promised = [(i, x.spec) for i, x in enumerate(step.outputs) if x.spec.known]
        self._plans: dict[Hashable, Plan] = {}
        self._by_value = [i for i, p in enumerate(step.operator.schema.inputs) if p.by_value]

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: object = None) -> Tensors:
        operator, by_port = self.call.operator, self.call.by_port(inputs)
        values = flatten(by_port[position] for position in self._by_value)
        key = (
            *((x.shape, x.dtype) for x in inputs if x is not None),
            *(x.tobytes() for x in values if x is not None),
        )
        plan = self._plans.get(key)
        if plan is None:
            call = resolve(operator, specs_of(operator.schema, by_port), self.call.attrs)
            plan = plan_call(call, self._backend)
            if len(self._plans) >= _LATE_PLANS_PER_STEP:
                self._plans.clear()
            self._plans[key] = plan
        results = plan.run(inputs, None, state)
        if len(results) < self._read:
            raise ArgumentError(
                f"there are {len(results)} outputs, but output {self._read - 1} is read"
            )
        for index, spec in self._promised:  # later steps were planned for these, and check nothing
            if index < len(results) and (found := TensorSpec.of(results[index])) != spec:
                raise ArgumentError(f"output {index} was inferred as {spec}, but is {found}")
        return (*results, *[None] * self._count)[: self._count]
