"""Plans for the steps of a graph, whose inputs must stay as they are and may be known late."""

from functools import partial
from typing import Any

import numpy as np

from gelite.core import memory
from gelite.core.backend import Backend, LatePlan
from gelite.core.call import Call
from gelite.core.errors import ArgumentError
from gelite.core.plan import Plan, Tensors
from gelite.core.sizes import Measures
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.graph.compile.program import Step
from gelite.graph.compile.symbolic import resolve_measured


def plan_step(step: Step, backend: Backend, measures: Measures) -> Plan:
    if step.late:
        return _LateStepPlan(step, backend, measures)
    if step.operator.view:
        return _ViewPlan(step.call, step.output.spec.measured(measures).shape)
    return plan_call(resolve_measured(step.call, measures) if step.open else step.call, backend)


def plan_call(call: Call, backend: Backend) -> Plan:
    plan = backend.plan(call)
    return _CopyingPlan(plan) if call.operator.mutates else plan


class _ViewPlan(Plan):
    def __init__(self, call: Call, shape: Shape) -> None:
        super().__init__(call)
        memory.require_allocatable(shape, call.outputs[0].dtype)
        self._shape = shape

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        return (inputs[0].reshape(self._shape),)


class _CopyingPlan(Plan):
    """Gives an operator that works in place copies to work on, unless the output is the input."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.call)
        self._plan = plan
        self.runs_reference = plan.runs_reference
        updated = plan.call.updated_inputs
        self._updated = {index: at for index, at in enumerate(updated) if at is not None}
        self.fills_outputs = len(self._updated) == len(updated)
        self.may_overwrite = tuple(self._updated.values())

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        given = list(inputs)
        for index, position in self._updated.items():
            source = inputs[position]
            given[position] = (
                outputs[index] if outputs else memory.empty(source.shape, source.dtype)
            )
            np.copyto(given[position], source)  # which skips a copy onto itself
        return self._plan.run(tuple(given), None, state)


class _LateStepPlan(LatePlan):
    """Holds a late step's outputs to what later steps were planned for, as those check nothing."""

    def __init__(self, step: Step, backend: Backend, measures: Measures) -> None:
        super().__init__(step.call, partial(plan_call, backend=backend))
        self._count = len(step.outputs)
        self._read = 1 + max((i for i, x in enumerate(step.outputs) if x.uses), default=-1)
        specs = (x.spec.measured(measures) for x in step.outputs)
        self._promised = [(index, spec) for index, spec in enumerate(specs) if spec.known]

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        results = super().run(inputs, None, state)
        if len(results) < self._read:
            raise ArgumentError(
                f"there are {len(results)} outputs, but output {self._read - 1} is read"
            )
        for index, spec in self._promised:
            if index < len(results) and (found := TensorSpec.of(results[index])) != spec:
                raise ArgumentError(f"output {index} was inferred as {spec}, but is {found}")
        return (*results, *[None] * self._count)[: self._count]
