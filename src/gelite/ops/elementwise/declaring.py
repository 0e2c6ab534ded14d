"""The short form in which an elementwise operator is declared."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from gelite.core.attributes import Attr
from gelite.core.dtypes import FLOATS, DType, DTypes, compute_dtype, is_float
from gelite.core.operator import Grade, Operator
from gelite.core.registry import register
from gelite.core.rules import broadcast_shape
from gelite.core.schema import Input, Output, Schema
from gelite.core.tensor_spec import TensorSpec

# The operators whose inputs broadcast as NumPy's do, and which may therefore be fused.
BROADCASTING: set[str] = set()


def elementwise(
    name: str,
    ports: str | Sequence[Input],
    doc: str,
    formula: Callable[..., Any],
    dtypes: DTypes = FLOATS,
    *,
    mixed: DTypes = (),
    output: str | Output = "y",
    attrs: Sequence[Attr] = (),
    choices: Sequence[str] = (),
) -> None:
    """Declare an operator whose inputs broadcast, with `formula` for its reference.

    `ports` may just list names. Those inputs share one of `dtypes`, except that any but the first
    may be one of `mixed`. An `output` that is only named has the dtype that they promote to.
    """
    inputs = alike(ports, dtypes, mixed) if isinstance(ports, str) else ports
    if isinstance(output, str):
        output = Output(output, like=inputs[0].name, also=mixed)

    def infer(*specs: TensorSpec | None, **_: Any) -> TensorSpec:
        given = {port.name: spec for port, spec in zip(inputs, specs, strict=True) if spec}
        if output.also:
            dtype = promoted(*(spec.dtype for spec in given.values()))
        else:
            dtype = given[output.like].dtype if output.like else output.dtypes[0]
        return TensorSpec(broadcast_shape(**given), dtype)

    if len(inputs) > 1:
        doc += " The inputs broadcast."
    if output.also:
        doc += " Different dtypes are promoted, as in PyTorch."
    schema = Schema.of(name, inputs, [output], attrs)
    register(
        Operator(
            schema, "elementwise", doc, Grade.PEER, tuple(choices), infer=infer, reference=formula
        )
    )
    BROADCASTING.add(name)


def alike(names: str, dtypes: DTypes, mixed: DTypes = ()) -> list[Input]:
    """Inputs with the dtype of the first."""
    first, *others = names.split()
    return [Input(first, dtypes), *(Input(name, like=first, also=mixed) for name in others)]


def promoted(*dtypes: DType) -> DType:
    """The dtype for a result of all these: any float outranks any integer."""
    return reduce(_promoted_pair, dtypes)


def _promoted_pair(first: DType, second: DType) -> DType:
    if first == second:
        return first
    inexact = [dtype for dtype in (first, second) if is_float(dtype) or dtype.kind == "c"]
    if len(inexact) == 1:
        return inexact[0]
    return np.promote_types(compute_dtype(first), compute_dtype(second))
