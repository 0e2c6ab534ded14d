"""What of a step is the same at all sizes."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

from gelite.core.call import Call
from gelite.core.errors import Error
from gelite.core.plan import Plan, Tensors
from gelite.core.sizes import Bindings, evaluated, is_symbolic
from gelite.graph.compile.program import Step, Value
from gelite.graph.run.buffers import Writes
from gelite.graph.run.instructions import Attribution, Instruction
from gelite.graph.run.plans import Planner, Trace

StateOf: TypeAlias = Callable[[str, Call], Any]

ABSENT = 0  # the slot that always holds None
_PLAIN_WRITES = (Writes(fills=False), Writes(fills=True))


class Task:
    """A step with its slots in the list that a run works on: those that it `reads`, those that it
    writes, and those that are `dead` after it."""

    def __init__(
        self,
        step: Step,
        planner: Planner,
        slots: Mapping[Value, int],
        dying: Sequence[Value],
        state_of: StateOf,
    ) -> None:
        self.step, self.planner, self._state_of = step, planner, state_of
        self.reads = [slots[x] if x else ABSENT for x in data_inputs(step)]
        first = slots[step.outputs[0]] if step.outputs else 0
        self.writes = range(first, first + len(step.outputs))
        self.dead = tuple(slots[x] for x in dying)
        self._gather, self._like_output = _gatherer(self.reads), _like_output(step)
        self._fixed_plan: Plan | None = None

    def plan(self, bindings: Bindings, *, first: bool = False) -> tuple[Plan, Trace | None]:
        """That for a `first` run is made quickly, and prepares nothing for later ones."""
        if self._fixed_plan:
            return self._fixed_plan, None
        try:
            if self.step.symbolic and not first:
                return self.planner.plan(bindings)
            plan = self.planner.afresh(bindings, first=first)
            if not self.step.symbolic and (not first or _is_final(plan)):
                self._fixed_plan = plan
            return plan, None
        except Error as error:
            error.prefix(self.step.node.mention)
            raise

    def instruction(self, plan: Plan, overwrites: int | None = None) -> Instruction:
        """`overwrites` is the position of an input that the result is to be written over."""
        step, state_of, run = self.step, self._state_of, plan.run
        if step.operator.new_state:
            name = step.node.name

            def run(inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
                return plan.run(inputs, outputs, state_of(name, plan.call))

        if overwrites is not None:
            run = _overwriting(plan.run, overwrites)
        attribution = Attribution(step.node, step.operator.name, plan.runs_reference)
        slots = slice(self.writes.start, self.writes.stop)
        return Instruction(
            run, self._gather, None, slots, self.dead, attribution, overwrites is not None
        )

    def way_of_writing(self, plan: Plan, bindings: Bindings) -> Writes:
        if not plan.may_overwrite:
            return _PLAIN_WRITES[plan.fills_outputs]
        over = [
            at
            for at, pairs in self._like_output.items()
            if at in plan.may_overwrite
            and all(evaluated(a, bindings) == evaluated(b, bindings) for a, b in pairs)
        ]
        return Writes(plan.fills_outputs, tuple(over))


def _is_final(plan: Plan) -> bool:
    """Whether planning it again for a launch chain would gain nothing."""
    is_special = plan.call.operator.plan is not None or plan.call.operator.stateful
    return is_special or (plan.only_launches and not plan.is_makeshift)


def data_inputs(step: Step) -> Sequence[Value | None]:
    """A view has no more need of the inputs that gave it its shape."""
    return step.inputs[:1] if step.operator.view and not step.data_dependent else step.inputs


def _like_output(step: Step) -> dict[int, list[tuple[Any, Any]]]:
    """The inputs that have the one output's spec, each with the sizes that must then be equal.

    Comparing those here would tie the program to a coincidence.
    """
    found: dict[int, list[tuple[Any, Any]]] = {}
    for at, x in enumerate(step.inputs if len(step.outputs) == 1 else ()):
        y = step.output.spec
        if x and (x.spec.dtype, x.spec.rank) == (y.dtype, y.rank):
            pairs = [
                pair for pair in zip(x.spec.shape, y.shape, strict=True) if pair[0] is not pair[1]
            ]
            if all(is_symbolic(a) or is_symbolic(b) or a == b for a, b in pairs):
                found[at] = pairs
    return found


def _overwriting(run: Callable[..., Tensors], position: int) -> Callable[..., Tensors]:
    return lambda inputs, outputs=None, state=None: run(inputs, (inputs[position],))


def _gatherer(slots: list[int]) -> Callable[[list[Any]], Tensors]:
    if len(slots) > 1:
        return itemgetter(*slots)
    if not slots:
        return lambda values: ()
    (slot,) = slots
    return lambda values: (values[slot],)
