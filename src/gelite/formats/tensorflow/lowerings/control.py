"""Calls of functions, and the branches and loops that are made of them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from gelite.core.errors import FormatError
from gelite.core.tracing import Traced
from gelite.formats.tensorflow.lowering import Site, lowering
from gelite.formats.tensorflow.nodes import Edge, Function, source_of, upstream
from gelite.formats.tensorflow.values import Call
from gelite.graph.control.semantics import branch_taken
from gelite.graph.frontend.control import branch, loop
from gelite.graph.model.nesting import FORMS


@lowering("PartitionedCall", "StatefulPartitionedCall")
def call(*inputs: Any, site: Site, f: Call) -> list[Any]:
    return site.spread(
        site.caller.inline(site.caller.function(f), inputs, site.wanted, f"{site.name}/")
    )


def _one_of(
    site: Site, kind: str, selector: Traced, calls: dict[str, Call], inputs: Sequence[Any]
) -> list[Any]:
    bodies = {
        role: partial(site.caller.inline, site.caller.function(each), inputs, site.wanted)
        for role, each in calls.items()
    }
    if selector.value is None:
        return site.spread(branch(site.translation, site.name, selector, bodies, kind))
    role = list(bodies)[branch_taken(FORMS[kind], selector.value, len(bodies))]
    return site.spread(bodies[role](f"{site.name}_{role}/"))


@lowering("If", "StatelessIf")
def if_(
    condition: Traced, *inputs: Any, site: Site, then_branch: Call, else_branch: Call
) -> list[Any]:
    """Of a condition that is known on loading, only the branch taken is read."""
    return _one_of(
        site, "If", condition, {"0_then_branch": then_branch, "1_else_branch": else_branch}, inputs
    )


@lowering("Case", "StatelessCase")
def case(index: Traced, *inputs: Any, site: Site, branches: tuple[Call, ...]) -> list[Any]:
    if not branches:
        raise FormatError("it must have a branch")
    return _one_of(
        site, "Case", index, {f"{at}_branch": x for at, x in enumerate(branches)}, inputs
    )


def _changing(test: Function, step: Function, wanted: Sequence[int]) -> list[int]:
    """The values that the loop must carry. The others stay as they are, or nothing reads them."""
    positions = {edge: at for at, edge in enumerate(step.arguments)}
    tested = set(upstream(test.nodes, test.results))
    pending = [*wanted, *(at for at, edge in enumerate(test.arguments) if edge in tested)]
    needed, seen = set(), set[Edge]()
    while pending:
        needed.add(at := pending.pop())
        reached = upstream(step.nodes, [step.results[at]], seen=seen)
        pending += (positions[edge] for edge in reached if edge in positions)
    sources = {
        at: source_of(step.nodes, step.results[at], lambda x: x.type == "Identity") for at in needed
    }
    return sorted(at for at in needed if sources[at] != step.arguments[at])


@lowering("While", "StatelessWhile")
def while_(*inputs: Any, site: Site, cond: Call, body: Call) -> list[Any]:
    test, step = site.caller.function(cond), site.caller.function(body)
    changing = _changing(test, step, site.wanted)

    def arguments(carried: Sequence[Any]) -> list[Any]:
        return list((dict(enumerate(inputs)) | dict(zip(changing, carried, strict=True))).values())

    def iteration(prefix: str, count: Traced, carried: list[Any]) -> Any:
        following = site.caller.inline(step, arguments(carried), changing, prefix)
        return (
            site.caller.inline(test, arguments(following), [0], f"{prefix}cond/")[0],
            following,
            [],
        )

    (going,) = site.caller.inline(test, inputs, [0], f"{site.name}/cond/")
    initial = [inputs[at] for at in changing]
    finals = arguments(loop(site.translation, site.name, None, going, initial, iteration)[0])
    return site.spread([finals[at] for at in site.wanted])
