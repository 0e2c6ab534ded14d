"""Plans for the steps of a graph, whose inputs must stay as they are and may be known late."""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gelite.core.backend import Backend, DataDependentPlan, Use
from gelite.core.call import Call, flatten
from gelite.core.data import memory
from gelite.core.errors import ArgumentError
from gelite.core.plan import Binder, Plan, Tensors
from gelite.core.sizes import Bindings, ShapeEnv, Size, evaluated
from gelite.core.system.lru import LRU
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.graph.compile.digest import digest
from gelite.graph.compile.program import Step
from gelite.graph.compile.symbolic import each_spec, resolve_bound

_TRACES_PER_STEP = 8
_PLANS_PER_DEFERRED_STEP = 64


class Trace(NamedTuple):
    """A plan with symbolic dimensions, for all sizes that pass the guards of its environment.
    If the planner has needed the sizes themselves, there is none, and each is planned afresh."""

    shape_env: ShapeEnv
    plan: Plan | None = None
    bind: Binder | None = None


class Planner:
    """Plans one step for the sizes of each run.

    Note: planning once for many sizes
    ----------------------------------
    A backend's planner is given symbolic dimensions, in a shape environment of the step's own.
    If it pins none, then other sizes need only a replay, which takes a tenth of the time.
    Sizes that fail a guard, such as one between small and large tensors, get another environment.
    `slots` says where the step's dimensions are among the bindings of the program.
    """

    def __init__(
        self, step: Step, backend: Backend, deferred_plans: LRU[Plan] | None, use: Use
    ) -> None:
        """`use` is that of all but the plans for a first run."""
        self._step, self._deferred_plans = step, deferred_plans
        self._backend, self._at_first = backend.planning_for(use), backend.planning_for(Use.STEP)
        self.slots = _symbol_slots(step.call) if step.symbolic else []
        operator = step.operator
        special = operator.plan or operator.base or operator.stateful or operator.view
        self._traces_left = 0 if special or step.data_dependent else _TRACES_PER_STEP
        self._traces: list[Trace] = []

    def plan(self, bindings: Bindings) -> tuple[Plan, Trace | None]:
        """The plan, and the trace that it comes from."""
        sizes = [bindings[slot] for slot in self.slots]
        for trace in self._traces:
            if (found := trace.shape_env.replay(sizes)) is not None:
                return trace.bind(found) if trace.bind else self.afresh(bindings), trace
        if not (self._traces_left and sizes):
            return self.afresh(bindings), None
        trace = self._traced(sizes)
        # A planner that refuses these sizes does so again here, and with their numbers.
        plan = trace.bind(trace.shape_env.hints) if trace.bind else self.afresh(bindings)
        self._traces.append(trace)
        self._traces_left -= 1
        return plan, trace

    def afresh(self, bindings: Bindings, *, first: bool = False) -> Plan:
        step = self._step
        if step.data_dependent:
            assert self._deferred_plans is not None
            return _DataDependentStepPlan(step, self._at_first, bindings, self._deferred_plans)
        if step.operator.view:
            shape = tuple([evaluated(dim, bindings) for dim in step.output.spec.shape])
            if 0 in shape:  # only then can a view be too large
                memory.require_allocatable(shape, step.output.spec.dtype)
            return ViewPlan(step.call, shape)
        call = resolve_bound(step.call, bindings) if step.symbolic else step.call
        return plan_call(call, self._at_first if first else self._backend)

    def _traced(self, sizes: list[int]) -> Trace:
        call, shape_env = self._step.call, ShapeEnv(sizes)
        opened: Any = dict(zip(self.slots, shape_env.inputs, strict=True))
        with shape_env.attempt():
            inputs, outputs = (each_spec(x, opened) for x in (call.inputs, call.outputs))
            plan = self._backend.plan(Call(call.operator, inputs, call.attrs, outputs))
            return Trace(shape_env, plan, plan.binder())
        return Trace(shape_env)


def _symbol_slots(call: Call) -> list[int]:
    """Where on the program's shape environment the symbolic dimensions of a call are."""
    specs = [x for x in (*flatten(call.inputs), *call.outputs) if x and x.shape_env]
    items = (item for x in specs for item in (x.shape if x.value is None else x.value.flat))
    return list(dict.fromkeys(item.slot for item in items if isinstance(item, Size)))


def deferred_plan_caches(steps: Iterable[Step]) -> dict[Step, LRU[Plan]]:
    """A cache of plans for each data-dependent step. Its plan follows from the data that arrives,
    so steps of one kind share a cache, and keep it for all sizes of the feeds."""

    def kind_of(step: Step) -> Hashable:
        ports = (len(x) if isinstance(x, tuple) else x is None for x in step.by_port)
        return step.operator, digest(step.attrs), *ports

    kinds = {step: kind_of(step) for step in steps if step.data_dependent}
    counts = Counter(kinds.values())
    caches = {kind: LRU[Plan](count * _PLANS_PER_DEFERRED_STEP) for kind, count in counts.items()}
    return {step: caches[kind] for step, kind in kinds.items()}


def plan_call(call: Call, backend: Backend) -> Plan:
    plan = backend.plan(call)
    return _CopyingPlan(plan) if call.operator.mutates else plan


class ViewPlan(Plan):
    def __init__(self, call: Call, shape: Shape) -> None:
        super().__init__(call)
        self.shape = shape

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        return (inputs[0].reshape(self.shape),)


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


class _DataDependentStepPlan(DataDependentPlan):
    """Holds the outputs to what later steps were planned for, as those check nothing."""

    def __init__(self, step: Step, backend: Backend, bindings: Bindings, plans: LRU[Plan]) -> None:
        super().__init__(step.call, partial(plan_call, backend=backend))
        self._plans = plans
        self._count = len(step.outputs)
        self._read = 1 + max((i for i, x in enumerate(step.outputs) if x.uses), default=-1)
        specs = (x.spec.evaluated(bindings) for x in step.outputs)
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
