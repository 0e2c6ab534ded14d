"""Puts base operators in the place of their variants, so that other passes know one name each."""

from gelite.core.call import flatten
from gelite.graph.compile.program import Program, Step


def lower_variants(program: Program) -> None:
    for step in program.steps():
        lowered = step
        while lowered.call.base and not lowered.operator.check:
            lowered = _lowered(program, lowered)
        for old, new in zip(step.outputs, lowered.outputs, strict=False):
            program.replace(old, new)


def _lowered(program: Program, step: Step) -> Step:
    call, base = step.call, step.call.base
    assert base is not None
    # A translation passes on the specs that it is given, and makes up any other as a constant.
    given = dict(zip(map(id, flatten(call.inputs)), step.inputs, strict=True))
    inputs = [
        spec and (given.get(id(spec)) or program.constant(spec.value))
        for spec in flatten(base.inputs)
    ]
    return program.add(base.operator, base.by_port(inputs), base.attrs, like=step)
