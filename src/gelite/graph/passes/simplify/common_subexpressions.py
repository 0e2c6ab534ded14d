"""Computes once what several steps compute alike."""

from collections.abc import Hashable

from gelite.graph.compile.digest import digest
from gelite.graph.compile.program import Program, Step


def merge_common_subexpressions(program: Program) -> None:
    seen: dict[Hashable, list[Step]] = {}
    by_attrs: dict[Hashable, Step] = {}
    for step in program.steps():
        if step.operator.stateful:
            continue
        ports = tuple(len(port) for port in step.by_port if isinstance(port, tuple))
        key = (step.operator, ports, *(x and (x.key or x) for x in step.inputs))
        twins = seen.setdefault(key, [])
        twins.append(step)
        if len(twins) == 1:
            continue  # most steps have no twin, and are spared the digest of their attributes
        if len(twins) == 2:
            by_attrs[key, digest(twins[0].attrs)] = twins[0]
        first = by_attrs.setdefault((key, digest(step.attrs)), step)
        for old, new in zip(step.outputs, first.outputs, strict=False):
            program.replace(old, new)
