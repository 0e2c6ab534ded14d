"""Joins elementwise steps into one, whose intermediate values never reach memory."""

from gelite.graph.compile.program import Program
from gelite.ops.elementwise.fused import Member, find_chains


def fuse_elementwise(program: Program) -> None:
    steps = list(program.steps())
    members = [Member(step.call, [x for x in step.inputs if x], step.outputs) for step in steps]
    known = {*steps}
    needed = [x for step in steps for x in step.outputs if not known.issuperset(x.consumers)]
    # A later chain comes first, so that it reads the values which earlier ones then replace.
    for chain in find_chains(members, needed):
        last = steps[chain.positions[-1]]
        attrs = {"chain": chain.links}
        fused = program.add("fused.Elementwise", [tuple(chain.inputs)], attrs, like=last)
        program.replace(last.output, fused.output)
