"""What a backend is, and the part of planning that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from gelite.core.call import Call, flatten, resolve, specs_of
from gelite.core.data import memory
from gelite.core.data.storage import ARRAYS, Storage
from gelite.core.declaration.composition import Composition, Part, composition_of
from gelite.core.declaration.operator import Operator
from gelite.core.dtypes import Array, DType, round_to
from gelite.core.errors import blaming
from gelite.core.plan import CheckedPlan, InPlacePlan, Plan, Tensors, TranslatedPlan
from gelite.core.sizes import Bindings, Size
from gelite.core.system.lru import LRU
from gelite.core.tensor_spec import Shape

_PLANS_PER_DEFERRED_CALL = 64


Position: TypeAlias = tuple[int, int]  # among the arrays that a chain is given, and bytes into it
Launcher: TypeAlias = Callable[[Tensors], None]


class Placed(NamedTuple):
    """A plan, the bindings of its symbolic dimensions, and where each of its inputs, outputs and
    temporaries is: in an array that never varies, at a position, or for an absent one nowhere.

    The bindings and the positions' bytes may be the entries of one more shape environment.
    """

    plan: Plan
    bindings: Bindings
    places: Sequence[Array | Position | None]


class Chain(NamedTuple):
    """`bind` takes the bindings of that environment, of which it reads `sizes`."""

    bind: Callable[[Bindings], Launcher]
    sizes: Sequence[Size]


class Use(Enum):
    """What a plan is for: one call, the first runs of a graph, or a graph that keeps running."""

    ALONE, STEP, CHAINED = range(3)


class Backend(ABC):
    """Plans calls and allocates their results.

    `passes` names the graph passes that it wants; None is all of them.
    """

    name: str
    passes: frozenset[str] | None = frozenset()

    @property
    def storage(self) -> Storage:
        return ARRAYS

    def plan(self, call: Call) -> Plan:
        """Plan a call whose input shapes, and the values of its `by_value` inputs, are known."""
        with blaming(call.operator.name):
            return self._plan(call)

    def allocator(self, shape: Shape, dtype: DType) -> Callable[[], Any]:
        """A source of uninitialised tensors. It refuses at once what could never fit."""
        return memory.allocator(shape, dtype)

    @abstractmethod
    def implement(self, call: Call) -> Plan:
        """The work of a call that is no variant, on data that has passed the operator's check."""

    def composes(self, operator: Operator) -> bool:
        """Whether it runs `operator` as its parts, which a graph may then put in its place."""
        return False

    def planning_for(self, use: Use) -> "Backend":
        """The backend that makes such plans. They give the same bits for both uses in a graph."""
        return self

    def planning(self) -> AbstractContextManager[None]:
        """A context for making many plans, and doing nothing else."""
        return nullcontext()

    def chained(self, parts: Sequence[Placed]) -> Chain:
        """Plans that are `only_launches`, as one function of some C-contiguous arrays."""
        raise NotImplementedError

    def in_place(self, plan: Plan) -> Plan:
        """`plan`, made to update the operator's mutable inputs."""
        return InPlacePlan(plan)

    def _plan(self, call: Call) -> Plan:
        operator = call.operator
        if operator.plan:
            plan: Plan = operator.plan(call)
        elif call.base is not None:
            plan = TranslatedPlan(call, self._plan(call.base))
        else:
            for spec in call.outputs:
                if spec.known:
                    self.allocator(spec.shape, spec.dtype)
            plan = self.implement(call)
            plan = self.in_place(plan) if operator.mutates else plan
        return CheckedPlan(plan, operator.check) if operator.check else plan


class DataDependentPlan(Plan):
    """Plans when the data arrives, for a call that lacks a shape or some `by_value` data."""

    def __init__(self, call: Call, plan: Callable[[Call], Plan]) -> None:
        super().__init__(call)
        self._plan = plan
        self._plans: LRU[Plan] = LRU(_PLANS_PER_DEFERRED_CALL)
        self._by_value = [i for i, p in enumerate(call.operator.schema.inputs) if p.by_value]

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        operator, by_port = self.call.operator, self.call.by_port(inputs)
        values = flatten(by_port[position] for position in self._by_value)
        key: Hashable = (
            *((x.shape, x.dtype) for x in inputs if x is not None),
            *(x.tobytes() for x in values if x is not None),
        )
        plan = self._plans.get(key)
        if plan is None:
            call = resolve(operator, specs_of(operator.schema, by_port), self.call.attrs)
            plan = self._plans.put(key, self._plan(call))
        return plan.run(inputs, None, state)


class ComposedPlan(Plan):
    """Runs the parts of a composition in turn. With `wide`, the plans of the parts keep float64 for
    float32, and the results are rounded here."""

    def __init__(
        self,
        call: Call,
        backend: Backend,
        composition: Composition | None = None,
        *,
        wide: bool = False,
    ) -> None:
        super().__init__(call)
        composition = composition or composition_of(call)
        self.parts = [
            (
                backend.plan(part.call)
                if part.call.ready
                else DataDependentPlan(part.call, backend.plan),
                part,
            )
            for part in composition.parts
        ]
        self._results = composition.results
        self._wide = wide
        self._initial: list[Array | None] = [None] * len(composition.specs)
        for number, exact in composition.constants.items():
            spec = composition.specs[number]
            assert spec is not None
            self._initial[number] = exact if wide and spec.dtype == "float32" else spec.value
        self._filling = {
            part.outputs: [self._results.index(number) for number in part.outputs]
            for plan, part in self.parts
            if plan.fills_outputs and {*part.outputs} <= {*self._results}
        }
        self.fills_outputs = sum(map(len, self._filling)) == len(self._results)
        if call.operator.mutates:
            self.fills_outputs &= self._reads_before_writing(call.updated_inputs)
        self.runs_reference = any(plan.runs_reference for plan, _ in self.parts)
        last_read = {x: part.outputs for part in composition.parts for x in part.inputs}
        self._dead = {
            part.outputs: [
                x
                for x in part.inputs
                if x and last_read[x] == part.outputs and x not in self._results
            ]
            for part in composition.parts
        }

    def _reads_before_writing(self, updated: Sequence[int | None]) -> bool:
        """Whether each result can go straight into the input that it replaces."""
        replaced = dict(zip(self._results, updated, strict=True))
        lost: set[int | None] = set()
        for plan, part in self.parts:
            targets = {replaced.get(number) for number in part.outputs} - {None}
            harmed = (x for at, x in enumerate(part.inputs) if at not in plan.may_overwrite)
            if not (lost.isdisjoint(part.inputs) and targets.isdisjoint(harmed)):
                return False
            lost |= targets
        return True

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        tensors = [*inputs, *self._initial[len(inputs) :]]
        for plan, part in self.parts:
            places = self._filling.get(part.outputs) if outputs else None
            targets = tuple(outputs[place] for place in places) if outputs and places else None
            results = plan.run(_gathered(tensors, part), targets)
            for number, result in zip(part.outputs, results, strict=True):
                tensors[number] = result
            for number in self._dead[part.outputs]:
                tensors[number] = None
        results = tuple(tensors[number] for number in self._results)
        if self._wide:
            return tuple(map(round_to, results, (spec.dtype for spec in self.call.outputs)))
        return results


def _gathered(tensors: list[Any], part: Part) -> Tensors:
    return tuple(None if number is None else tensors[number] for number in part.inputs)
