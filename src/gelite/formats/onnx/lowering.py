"""The table of lowerings: one function for each ONNX operator.

Note: writing a lowering
------------------------
    @lowering("LeakyRelu")
    def leaky_relu(node: OnnxNode, x: Traced, *, alpha: float = 0.01) -> Traced:
        return op.LeakyRelu(x, negative_slope=alpha)

Inputs are positional, None where absent. Attributes are keywords under ONNX's names and with its
defaults; a node that has any other is refused, so none goes unread. Both are checked against the
annotations, and against ONNX's schema.

The result is a tensor, or a sequence of them, in which those that `node.wants` not
may be None or missing. Lowerings are plain functions, and may call each other.

`op` adds GE nodes; see `gelite.core.tracing`. Dtypes are always known, and ranks nearly always;
sizes may be -1, and `gelite.graph.frontend.sizes` computes with those. A node of 16-bit floats
rounds once, so a lowering of several steps uses `rounding_once`. Where GE has the operator, use
GE's; what it lacks belongs in an operator of `Generation.INTERNAL`. An operator without a lowering
runs through its definition (see `definition`), or else ONNX's own function body.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import onnx

from gelite.graph.frontend.translation import Translation

_Function = TypeVar("_Function", bound=Callable[..., Any])

MICROSOFT = "com.microsoft"  # what ONNX Runtime's optimiser and quantiser write

LOWERINGS: dict[tuple[str, str], Callable[..., Any]] = {}


class EnclosingGraph(Protocol):
    """What a node can ask of the graph that it stands in."""

    def expand(self, node: "OnnxNode") -> list[Any]: ...

    def inline(self, graph: onnx.GraphProto, inputs: Sequence[Any], prefix: str) -> list[Any]: ...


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
    graph: EnclosingGraph
    translation: Translation

    def wants(self, index: int) -> bool:
        """Whether it has that optional output."""
        return index < len(self.outputs) and bool(self.outputs[index])

    def by_function_body(self) -> list[Any]:
        """The outputs by ONNX's own definition, for the forms that a lowering leaves to that."""
        return self.graph.expand(self)


def lowering(*types: str, domain: str = "") -> Callable[[_Function], _Function]:
    """Lower these operators with the decorated function. Its docstring goes into the manual."""

    def declare(function: _Function) -> _Function:
        for name in types:
            assert (domain, name) not in LOWERINGS, name
            LOWERINGS[domain, name] = function
        return function

    return declare
