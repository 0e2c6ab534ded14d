"""Puts base operators in the place of variants, so that other passes know one name each, and the
parts of compositions in the place of the whole, so that they fuse with their neighbours."""

from collections.abc import Sequence

from gelite.core.call import flatten
from gelite.core.declaration.composition import Composition, composition_of
from gelite.graph.compile.program import Program, Step, Value
from gelite.graph.passes.simplify.folding import fold_constants


def lower_variants(program: Program) -> None:
    for step in program.steps():
        for old, new in zip(step.outputs, _lowered(program, step), strict=False):
            program.replace(old, new)


def inline_compositions(program: Program) -> None:
    inlined = False
    for step in program.steps():
        outputs = _inlined(program, step)
        inlined |= outputs is not step.outputs
        for old, new in zip(step.outputs, outputs, strict=False):
            program.replace(old, new)
    if inlined:
        fold_constants(program)  # the parts that prepare weights, such as their casts


def _lowered(program: Program, step: Step) -> Sequence[Value]:
    call, base = step.call, step.call.base
    if base is None or step.operator.check:
        return step.outputs
    # A translation passes on the specs that it is given, and makes up any other as a constant.
    given = dict(zip(map(id, flatten(call.inputs)), step.inputs, strict=True))
    inputs = [
        spec and (given.get(id(spec)) or program.numbers(spec.value, spec.dtype))
        for spec in flatten(base.inputs)
    ]
    lowered = program.add(base.operator, base.by_port(inputs), base.attrs, like=step)
    return _lowered(program, lowered)


def _inlined(program: Program, step: Step) -> Sequence[Value]:
    composition = _composition(program, step)
    if composition is None:
        return step.outputs
    values: dict[int | None, Value | None] = {None: None, **dict(enumerate(step.inputs))}
    for number in composition.constants:
        spec = composition.specs[number]
        values[number] = program.numbers(spec.value, spec.dtype) if spec else None
    for call, inputs, outputs in composition.parts:
        given = call.by_port([values[number] for number in inputs])
        part = program.add(call.operator, given, call.attrs, like=step)
        results = _lowered(program, part)
        if source := results[0].source:
            results = _inlined(program, source) if source.outputs is results else results
        values.update(zip(outputs, results, strict=False))
    return [value for number in composition.results if (value := values[number])]


def _composition(program: Program, step: Step) -> Composition | None:
    operator = step.operator
    if (
        step.data_dependent
        or operator.check
        or operator.stateful
        or not program.backend.composes(operator)
    ):
        return None
    with program.shape_env.attempt():
        return composition_of(step.call)
    return None
