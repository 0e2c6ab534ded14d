"""The table of definitions: operators written in terms of simpler ONNX operators.

Note: writing a definition
--------------------------
    @definition("QuickGelu", domain=MICROSOFT)
    def quick_gelu(x: Value, *, alpha: float = 1.702) -> Value:
        return emit.Swish(x, alpha=alpha)

Inputs, attributes and results are as in a lowering, and `emit` adds nodes of `WRITING_OPSET`.
`gelite adapt` puts a definition in the place of a node that atc has no plugin for, and an operator
without a lowering runs through its definition. One is needed where ONNX has no function body, or
has one that is too long or too inexact for a device.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from onnx import FunctionProto, helper

from gelite.core.tensor_spec import TensorSpec
from gelite.formats.onnx.structure import needed_nodes
from gelite.formats.onnx.writing import WRITING_OPSET, Value, Writer
from gelite.graph.frontend.lowerings import check_signature, refusing_bad_values
from gelite.graph.frontend.names import Names

Results: TypeAlias = Value | Sequence[Value | None]
Definition: TypeAlias = Callable[..., Results]
_Function = TypeVar("_Function", bound=Definition)

DEFINITIONS: dict[tuple[str, str], Definition] = {}


def definition(*types: str, domain: str = "") -> Callable[[_Function], _Function]:
    def declare(function: _Function) -> _Function:
        for name in types:
            assert (domain, name) not in DEFINITIONS, name
            DEFINITIONS[domain, name] = function
        return function

    return declare


def applied(
    function: Definition, inputs: Sequence[Value | None], attrs: Mapping[str, Any]
) -> list[Value | None]:
    """The results of a definition, whose nodes go to the writer that is recording."""
    check_signature(function, inputs, attrs)
    with refusing_bad_values():
        return as_list(function(*inputs, **attrs))


def as_list(results: Results) -> list[Value | None]:
    return [results] if isinstance(results, Value) else list(results)


def as_function(
    function: Definition, specs: Sequence[TensorSpec | None], attrs: Mapping[str, Any], count: int
) -> FunctionProto:
    """The first `count` results of a definition for these inputs, as an ONNX function."""
    ports = [f"x{at}" for at in range(len(specs))]
    writer = Writer("", Names(ports))
    with writer.recording():
        inputs = [
            Value(name, spec) if spec else None for name, spec in zip(ports, specs, strict=True)
        ]
        outputs = [x.name if x else "" for x in applied(function, inputs, attrs)[:count]]
    opsets = [helper.make_opsetid("", WRITING_OPSET)]
    return helper.make_function("", "", ports, outputs, needed_nodes(writer.nodes, outputs), opsets)
