"""A node as the rules see it, and the table of rules."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from gelite.core.dtypes import Array, float32
from gelite.core.tensor_spec import UNKNOWN_RANK, Shape, TensorSpec

_UNKNOWN = TensorSpec(UNKNOWN_RANK, float32)


class Verdict(NamedTuple):
    kind: Literal["refused", "differs"]
    reason: str
    remedy: str | None = None


def refused(reason: str, remedy: str | None = None) -> Verdict:
    return Verdict("refused", reason, remedy)


def differs(reason: str, remedy: str | None = None) -> Verdict:
    return Verdict("differs", reason, remedy)


@dataclass(frozen=True)
class Facts:
    """What is known of a model's tensors before it runs, by their names."""

    specs: Mapping[str, TensorSpec]
    producers: Mapping[str, "SeenNode"]
    outputs: frozenset[str]


@dataclass(frozen=True)
class SeenNode:
    """`attrs` has only the attributes that the file gives."""

    type: str
    opset: int
    inputs: Sequence[str]
    outputs: Sequence[str]
    attrs: Mapping[str, Any]
    facts: Facts

    def has_input(self, index: int) -> bool:
        return any(self.inputs[index : index + 1]) and self.spec(index).size != 0

    def has_output(self, index: int) -> bool:
        return any(self.outputs[index : index + 1])

    def spec(self, index: int) -> TensorSpec:
        return self.facts.specs.get("".join(self.inputs[index : index + 1]), _UNKNOWN)

    def shape(self, index: int) -> Shape | None:
        shape = self.spec(index).shape
        return None if shape == UNKNOWN_RANK else shape

    def value(self, index: int) -> Array | None:
        return self.spec(index).value

    def producer(self, index: int) -> "SeenNode | None":
        return self.facts.producers.get(self.inputs[index])


Rule: TypeAlias = Callable[[SeenNode], Iterator[Verdict]]

RULES: dict[str, list[Rule]] = {}


def rule(*types: str) -> Callable[[Rule], Rule]:
    """A rule speaks only if this node's attributes and shapes make the difference real."""

    def register(function: Rule) -> Rule:
        for name in types:
            RULES.setdefault(name, []).append(function)
        return function

    return register
