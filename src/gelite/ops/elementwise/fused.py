"""Several elementwise operators as one, which reads and writes memory once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Generic, NamedTuple, TypeVar

from gelite.core.call import Call, flatten, resolve
from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.composition import Composition, Part, composed
from gelite.core.declaration.formula import Formula
from gelite.core.declaration.operator import Generation, Grade
from gelite.core.declaration.registry import lookup
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import DEVICE_FLOATS, DType, bool_, float32, int4, int8, int32, uint8
from gelite.core.errors import ArgumentError
from gelite.core.rules import broadcast_shape
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, op

_Tensor = TypeVar("_Tensor", bound=Hashable)

FUSABLE_DTYPES = (*DEVICE_FLOATS, bool_)
# Quantisation's conversions, which can pass through float32 without a second rounding.
_INTEGERS = (int8, uint8, int4, int32)
_INTEGER_CASTS = {*product(_INTEGERS, [float32]), *product([float32], _INTEGERS)}

# Each distinct chain is compiled, and a longer one would run out of registers.
_MOST_LINKS = 16
_MOST_INPUTS = 8


class Link(NamedTuple):
    """One operator of a chain. `operands` numbers the values at its inputs that are present: first
    come the inputs of the chain, then the results of the links before it."""

    label: str
    operands: tuple[int, ...]
    attrs: tuple[tuple[str, Any], ...]
    dtype: DType
    formula: Formula


def link_of(call: Call, operands: Iterable[int] = ()) -> Link | None:
    """The call as a link, or None if it cannot be fused."""
    worker = call.base or call
    specs = [spec for spec in flatten(worker.inputs) if spec]
    if worker.operator.formula is None or not specs:
        return None
    if call.base and [*map(id, specs)] != [id(spec) for spec in flatten(call.inputs) if spec]:
        return None
    plain = all(spec.dtype in FUSABLE_DTYPES for spec in (*specs, *worker.outputs))
    casts = worker.operator.label == "Cast"
    if not (plain or (casts and (specs[0].dtype, worker.outputs[0].dtype) in _INTEGER_CASTS)):
        return None
    formula, dtype = worker.formula(), worker.outputs[0].dtype
    attrs = tuple(worker.attrs.items())
    return formula and Link(worker.operator.label, tuple(operands), attrs, dtype, formula)


def _chain_infer(x: tuple[TensorSpec, ...], *, chain: tuple[Link, ...]) -> TensorSpec:
    if any(max(link.operands) >= known for known, link in enumerate(chain, len(x))):
        raise ArgumentError(f"x must hold every input of the chain, got {len(x)} tensors")
    shape = broadcast_shape(**{f"x{i}": spec for i, spec in enumerate(x)})
    return TensorSpec(shape, chain[-1].dtype)


@composed(
    "Elementwise",
    inputs=[Input("x", (*FUSABLE_DTYPES, *_INTEGERS), dynamic=True)],
    outputs=[Output("y", (*FUSABLE_DTYPES, *_INTEGERS))],
    attrs=[Attr("chain", Kind.OBJECT)],
    infer=_chain_infer,
    widen=False,
    grade=Grade.DECIDED,
    generation=Generation.FUSED,
)
def _run_chain(x: tuple[Traced, ...], *, chain: tuple[Link, ...]) -> Traced:
    """A chain or tree of elementwise operators over the inputs `x`, which broadcast.

    The last link gives `y`. Each rounds to its own dtype, as it would alone.
    """
    values = list(x)
    for link in chain:
        given = [values[number] for number in link.operands]
        dynamic = lookup(link.label).schema.inputs[0].dynamic
        values.append(op(link.label, *([given] if dynamic else given), **dict(link.attrs)))
    return values[-1]


class Member(NamedTuple, Generic[_Tensor]):
    """A step of a graph or a part of a composition, with the tensors that it reads and writes."""

    call: Call
    inputs: Sequence[_Tensor]
    outputs: Sequence[_Tensor]


class Chain(NamedTuple, Generic[_Tensor]):
    """`positions` are those of its members, of which the last gives its result."""

    positions: list[int]
    inputs: list[_Tensor]
    links: tuple[Link, ...]


def find_chains(
    members: Sequence[Member[_Tensor]], needed: Iterable[_Tensor]
) -> Iterator[Chain[_Tensor]]:
    """The chains of two or more among `members`, which are in running order; the last one first.

    A tensor that is `needed` elsewhere can only end a chain.
    """
    readers: dict[_Tensor, set[int | None]] = defaultdict(set, {x: {None} for x in needed})
    links: dict[int, Link] = {}
    for position, member in enumerate(members):
        for tensor in member.inputs:
            readers[tensor].add(position)
        if len(member.inputs) <= _MOST_INPUTS and (link := link_of(member.call)):
            links[position] = link
    sources = {members[position].outputs[0]: position for position in links}

    def inputs_of(group: list[int]) -> list[_Tensor]:
        read = (tensor for position in group for tensor in members[position].inputs)
        return list(dict.fromkeys(x for x in read if sources.get(x) not in group))

    def can_join(position: int, group: list[int]) -> bool:
        # A smaller result would be computed again for each element that it is broadcast to.
        own, last = members[position], members[group[-1]]
        return (
            readers[own.outputs[0]] <= {*group}
            and len(inputs_of([position, *group])) <= _MOST_INPUTS
            and own.call.outputs[0].size == last.call.outputs[0].size
        )

    taken: set[int] = set()
    for last in (position for position in reversed(links) if position not in taken):
        group = [last]
        while len(group) < _MOST_LINKS:
            before = (sources[x] for x in inputs_of(group) if x in sources)
            if not (joining := [position for position in before if can_join(position, group)]):
                break
            group.insert(0, max(joining))
        taken.update(group)
        if len(group) > 1:
            inputs = inputs_of(group)
            values = [*inputs, *(members[position].outputs[0] for position in group)]
            numbered = (
                links[at]._replace(operands=tuple(map(values.index, members[at].inputs)))
                for at in group
            )
            yield Chain(group, inputs, tuple(numbered))


def with_chains_fused(composition: Composition, worth_it: Callable[[int], bool]) -> Composition:
    """`worth_it` gets the number of elements in the result of a chain."""
    members = [
        Member(part.call, [x for x in part.inputs if x is not None], part.outputs)
        for part in composition.parts
    ]
    parts = dict(enumerate(composition.parts))
    for chain in find_chains(members, composition.results):
        *inner, last = chain.positions
        if worth_it(parts[last].call.outputs[0].size):
            specs = tuple(filter(None, (composition.specs[number] for number in chain.inputs)))
            call = resolve(lookup("fused.Elementwise"), (specs,), {"chain": chain.links})
            parts[last] = Part(call, tuple(chain.inputs), parts[last].outputs)
            for position in inner:
                del parts[position]
    return replace(composition, parts=list(parts.values()))
