"""The table of lowerings: one function for each ONNX operator.

Note: writing a lowering
------------------------
    @lowering("LeakyRelu")
    def leaky_relu(node: OnnxNode, x: Tensor, *, alpha: float = 0.01) -> Tensor:
        return ge.LeakyRelu(x, negative_slope=alpha)

Inputs are positional, None where absent. Attributes are keywords under ONNX's names and with its
defaults; a node that has any other is refused, so none goes unread. Both have been checked against
ONNX's schema. The result is a tensor, or a sequence of them, in which those that `node.wants` not
may be None or missing. Lowerings are plain functions, and may call each other.

`ge.Name(...)` adds a GE node and gives its first output; `ge.outputs` gives them all. Dtypes are
always known, and ranks nearly always; sizes may be -1, and `gelite.formats.onnx.sizes` computes
with those. What cannot be said that way belongs in an operator of `Generation.INTERNAL`, usually a
composition. An operator without a lowering runs through ONNX's own function body, if it has one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import onnx

from gelite.formats.onnx.emitter import Emitter, Tensor, constant, ge

__all__ = ["LOWERINGS", "MICROSOFT", "OnnxNode", "Tensor", "constant", "ge", "lowering"]

_Function = TypeVar("_Function", bound=Callable[..., Any])

MICROSOFT = "com.microsoft"  # what ONNX Runtime's optimiser and quantiser write

LOWERINGS: dict[tuple[str, str], Callable[..., Any]] = {}


class Surroundings(Protocol):
    """What a node can ask of the graph that it stands in."""

    def expand(self, node: "OnnxNode") -> list[Any]: ...

    def inline(self, graph: onnx.GraphProto, inputs: Sequence[Any], prefix: str) -> list[Any]: ...

    def new_graph_name(self, wanted: str) -> str: ...

    def add_subgraph(
        self, name: str, origin: str, emitter: Emitter, outputs: Sequence[Tensor]
    ) -> None: ...


@dataclass(frozen=True)
class OnnxNode:
    """A node that is being lowered. `opset` is the version of its domain that the model imports."""

    name: str
    type: str
    domain: str
    opset: int
    inputs: tuple[Any, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, onnx.AttributeProto]
    scope: Surroundings

    def wants(self, index: int) -> bool:
        """Whether it has that optional output."""
        return index < len(self.outputs) and bool(self.outputs[index])

    def by_function_body(self) -> list[Any]:
        """The outputs by ONNX's own definition, for the forms that a lowering leaves to that."""
        return self.scope.expand(self)


def lowering(*types: str, domain: str = "") -> Callable[[_Function], _Function]:
    """Lower these operators with the decorated function. Its docstring goes into the manual."""

    def declare(function: _Function) -> _Function:
        for name in types:
            assert (domain, name) not in LOWERINGS, name
            LOWERINGS[domain, name] = function
        return function

    return declare
