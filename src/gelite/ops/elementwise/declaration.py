"""The short form in which an elementwise operator is declared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from gelite.core.declaration.attributes import Attr
from gelite.core.declaration.domains import Domain
from gelite.core.declaration.operator import Grade, Operator, Options
from gelite.core.declaration.registry import register
from gelite.core.declaration.schema import Input, Output, Schema
from gelite.core.dtypes import (
    FLOATS,
    INTEGERS,
    Array,
    DType,
    DTypes,
    bool_,
    float32,
    float64,
    int32,
    is_float,
    is_integer,
    listed,
    promoted,
)
from gelite.core.errors import ArgumentTypeError
from gelite.core.rules import broadcast_shape
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.ports import alike

_LARGEST_SEARCHED = 4096
EXACT = (*INTEGERS, bool_)
COMPLEX_ORDER = "Complex numbers are ordered by their real parts, and then by the imaginary ones."


def elementwise(
    name: str,
    ports: str | Sequence[Input],
    doc: str,
    reference: Callable[..., Any],
    dtypes: DTypes = FLOATS,
    *,
    grade: Grade,
    mixed: DTypes = (),
    to_float: DTypes = (),
    domains: Mapping[str, Domain] | None = None,
    output: str | Output = "y",
    attrs: Sequence[Attr] = (),
    **options: Unpack[Options],
) -> None:
    """Declare an operator whose inputs broadcast. Unless it is given another `formula`, or None,
    its kernel comes from `reference`: see the note in `gelite.core.declaration.formula`.

    `ports` may just list names. Those inputs share one of `dtypes`, except that any but the first
    may be one of `mixed`. An `output` that is only named has the dtype that they promote to.
    The first input may also be one of `to_float`, and the result is then float32.
    """
    inputs = alike(ports, (*dtypes, *to_float), mixed) if isinstance(ports, str) else ports
    inputs = [replace(port, domain=(domains or {}).get(port.name, port.domain)) for port in inputs]
    if isinstance(output, str):
        also = (float32,) if to_float else mixed
        output = Output(output, dtypes if to_float else (), like=inputs[0].name, also=also)

    def infer(*specs: TensorSpec | None, **_: Any) -> TensorSpec:
        given = {port.name: spec for port, spec in zip(inputs, specs, strict=True) if spec}
        if given[inputs[0].name].dtype in to_float:
            dtype = float32
        elif output.also:
            dtype = _result_dtype(given, schema.outputs[0])
        else:
            dtype = given[output.like].dtype if output.like else output.dtypes[0]
        return TensorSpec(broadcast_shape(**given), dtype)

    if len(inputs) > 1:
        doc += " The inputs broadcast."
    if to_float:
        doc += (
            " Integers give float32."
            if int32 in to_float
            else f" {listed(to_float)} gives float32."
        )
    elif output.also:
        doc += (
            " Different dtypes are promoted: a float wins over an integer, and otherwise the wider"
            " type wins. A scalar counts like any tensor, unlike in PyTorch, except that an integer"
            " scalar does not widen a tensor of integers."
        )
    schema = Schema.of(name, inputs, [output], attrs)
    options = {"formula": reference, "broadcasts": True, **options}
    if to_float:
        reference = partial(_on_floats, reference, to_float)
    register(
        Operator(schema, "elementwise", doc, grade, infer=infer, reference=reference, **options)
    )


def _on_floats(function: Callable[..., Any], exact: DTypes, *inputs: Array, **attrs: Any) -> Any:
    return function(
        *(x.astype(float64) if x.dtype in exact and x.dtype.kind != "c" else x for x in inputs),
        **attrs,
    )


def _result_dtype(given: Mapping[str, TensorSpec], output: Output) -> DType:
    dtype = promoted_operands(*given.values())
    if dtype not in output.dtypes:
        got = listed(spec.dtype for spec in given.values()).replace(" or ", " and ")
        raise ArgumentTypeError(f"{' and '.join(given)} must fit one integer type, got {got}")
    return dtype


def neutral(number: float, *, either_side: bool = False) -> Callable[..., int | None]:
    """The `unchanged` of a binary operator for which `number` on the right does nothing."""

    def unchanged(x1: TensorSpec, x2: TensorSpec, **_: Any) -> int | None:
        return 0 if _is_all(x2, number) else 1 if either_side and _is_all(x1, number) else None

    return unchanged


def _is_all(spec: TensorSpec, number: float) -> bool:
    array = spec.value
    if array is None or array.size > _LARGEST_SEARCHED:
        return False
    if not is_float(array.dtype):
        return is_integer(array.dtype) and bool((array == int(number)).all())
    wide = array.astype(float64)
    return bool(((wide == number) & (np.signbit(wide) == np.signbit(number))).all())


def promoted_operands(*operands: TensorSpec | Array) -> DType:
    """An integer scalar does not widen a tensor of integers: exports add int64 ones to int32."""
    tensors = [x.dtype for x in operands if x.shape]
    if not any(map(is_integer, tensors)):
        return promoted(*(x.dtype for x in operands))
    return promoted(*tensors, *(x.dtype for x in operands if not is_integer(x.dtype)))
