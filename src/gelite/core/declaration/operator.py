"""An operator: a schema, and the functions that give it meaning.

Note: the functions of a declaration
------------------------------------
All of them take one positional argument for each input port (None if it is absent, a tuple if it
is dynamic) and every attribute by keyword. They raise refusals without the operator's name, which
the caller adds.

infer       TensorSpecs in; a TensorSpec, or a flat tuple of them, out. It owns every check of
            shapes, so eager calls and graphs fail alike. Dtypes have been checked by then.
reference   Arrays in, arrays out. Floats arrive as float64 and each result is rounded once to its
            inferred dtype, unless the operator is declared with `widen=False`.
check       Refuses bad data, such as a label out of range, before any backend runs. It may get
            PyTorch tensors, so it keeps to what they share with arrays. If `check_reads` names the
            inputs whose data it needs, it may get TensorSpecs for the others, and so run early.
translate   For a variant: returns the inputs and attributes of the operator that does the work.
            It gets TensorSpecs and passes them on untouched; a new input is an array.
decompose   The same work as calls of other operators; see the note in
            `gelite.core.declaration.composition`.

An operator with `plan` turns its calls into plans itself, alike on every backend. That is for work
whose results no rule can foretell: subgraphs, and plugins without `infer`.

An operator with `new_state` is stateful. That function gets the attributes, and what it returns
reaches the reference and the kernels as the keyword `state`.

Note: traits
------------
Passes and backends ask the declaration what an operator is like, and keep no lists of names.

view        The result is the first input under another shape.
moves       Each element of the result is a copy of an element of an input of the same dtype, which
            the other arguments pick. Views do that too.
updates     The result is the first input with some elements changed, as by a scatter. Its
            kernels also work where the result is that very array.
shape_only  It reads the shapes of its inputs, and not their data.
collective  On a device its result holds the data of other ranks, which gelite cannot know.
broadcasts  It is elementwise, and its inputs broadcast as NumPy's do.
formula     What a kernel of such an operator computes, and so what it costs; with one it can be
            fused. See the note in `gelite.core.declaration.formula`.
unchanged   Gets TensorSpecs and attributes, like `infer`. Returns the flat position of an input
            that the result equals bit for bit if it has that input's shape and dtype, or None.
layout      The one that it takes images in, if it has no `data_format` to choose another.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeAlias, TypedDict

from gelite.core.declaration.schema import Schema

Translate: TypeAlias = Callable[..., tuple[Sequence[Any], Mapping[str, Any]]]


class Grade(StrEnum):
    """What an operator's behaviour rests on."""

    CONFIRMED = "confirmed by the vendor's published sources"
    PEER = "follows its PyTorch or TensorFlow namesake"
    DECIDED = "our choice, as no kernel is public"
    ONNX = "follows ONNX, for whose models it exists"
    CUSTOM = "defined by a plugin"


class Generation(StrEnum):
    """Which of several operators of one name is meant."""

    LEGACY = "legacy"
    MAIN = "main"
    LATER = "later"
    REPLACEMENT = "replacement"  # a plugin's, for nodes and calls; passes keep to the built-in one
    FUSED = "fused"  # made by graph passes, and not offered to users
    INTERNAL = "internal"  # for imported nodes that no GE operator fits; saved graphs may hold them


class Options(TypedDict, total=False):
    """The fields of an `Operator` that a declaration may leave out."""

    choices: Sequence[str]
    generation: Generation
    widen: bool
    check: Callable[..., None] | None
    check_reads: Sequence[str]
    new_state: Callable[..., Any] | None
    decompose: Callable[..., Any] | None
    view: bool
    moves: bool
    updates: bool
    shape_only: bool
    collective: bool
    broadcasts: bool
    formula: Callable[..., Any] | None
    unchanged: Callable[..., int | None] | None
    layout: str | None


def first_input(*inputs: Any, **attrs: Any) -> int:
    """The `unchanged` of an operator that copies its input whenever the shape stays the same."""
    return 0


@dataclass(frozen=True, eq=False)
class Operator:
    """See the notes above. `choices` lists, as sentences, the behaviour that gelite decided."""

    schema: Schema
    family: str
    doc: str
    grade: Grade
    choices: Sequence[str] = ()
    generation: Generation = Generation.MAIN
    infer: Callable[..., Any] | None = None
    reference: Callable[..., Any] | None = None
    widen: bool = True
    check: Callable[..., None] | None = None
    check_reads: Sequence[str] = ()
    new_state: Callable[..., Any] | None = None
    base: "Operator | None" = None
    translate: Translate | None = None
    decompose: Callable[..., Any] | None = None
    view: bool = False
    moves: bool = False
    updates: bool = False
    shape_only: bool = False
    collective: bool = False
    broadcasts: bool = False
    formula: Callable[..., Any] | None = None
    unchanged: Callable[..., int | None] | None = None
    layout: str | None = None
    holds_subgraphs: bool = False
    plan: Callable[..., Any] | None = None

    @property
    def name(self) -> str:
        return self.schema.name

    @property
    def label(self) -> str:
        """A name that no other operator has: `Scale`, `later.Scale`."""
        if self.generation is Generation.MAIN:
            return self.name
        return f"{self.generation}.{self.name}"

    @property
    def public(self) -> bool:
        return self.generation not in (Generation.FUSED, Generation.INTERNAL)

    @property
    def mutates(self) -> bool:
        """Whether it updates an input in place."""
        return any(port.mutable for port in self.schema.inputs)

    @property
    def stateful(self) -> bool:
        """Whether two calls on the same inputs can differ, leave a trace, or never end."""
        return self.new_state is not None or self.mutates or self.holds_subgraphs

    def __repr__(self) -> str:
        return f"<operator {self.label}>"
