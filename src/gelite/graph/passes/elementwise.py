"""Joins elementwise steps into one, whose intermediate values never reach memory."""

from collections.abc import Mapping

from gelite.graph.program import Program, Step, Value
from gelite.ops.elementwise.fused import fusable, step_of

# Each distinct chain is compiled, and a longer one would run out of registers.
_MOST_STEPS = 16
_MOST_INPUTS = 8


def fuse_elementwise(program: Program) -> None:
    positions = {step: at for at, step in enumerate(program.steps()) if fusable(step.call)}
    for last in reversed(positions):
        if last.active and len(group := _group(last, positions)) > 1:
            program.replace(last.output, _fused(program, group).output)


def _group(last: Step, positions: Mapping[Step, int]) -> list[Step]:
    """`last`, and before it the steps whose results nothing outside the group reads."""
    group = [last]
    while len(group) < _MOST_STEPS:
        sources = (value.source for value in _inputs(group))
        joining = [x for x in sources if x and x in positions and _can_join(x, group)]
        if not joining:
            break
        group.insert(0, max(joining, key=positions.__getitem__))
    return group


def _can_join(step: Step, group: list[Step]) -> bool:
    # A step with a smaller result would be computed again for each element it is broadcast to.
    return (
        step.output.spec.size == group[-1].output.spec.size
        and all(reader in group for reader, _ in step.output.uses)
        and len(_inputs([step, *group])) <= _MOST_INPUTS
    )


def _inputs(group: list[Step]) -> list[Value]:
    read = (value for step in group for value in step.inputs if value)
    return list(dict.fromkeys(value for value in read if value.source not in group))


def _fused(program: Program, group: list[Step]) -> Step:
    inputs = _inputs(group)
    values = [*inputs, *(step.output for step in group)]
    text = [step_of(x.call, [values.index(value) for value in x.inputs if value]) for x in group]
    return program.add("fused.Elementwise", [tuple(inputs)], {"program": text}, like=group[-1])
