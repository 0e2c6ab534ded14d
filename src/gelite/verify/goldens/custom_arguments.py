"""Arguments for a custom operator. A prototype gives no shapes, so common patterns are tried."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from gelite.core.declaration.operator import Operator
from gelite.core.declaration.schema import Schema, python_name
from gelite.core.dtypes import DType, DTypes
from gelite.core.errors import Error, UnsupportedError
from gelite.core.settings import use_backend
from gelite.core.tensor_spec import Shape
from gelite.eager.functions import function_of
from gelite.verify.samples import Draw

# From the first input's shape and one more size, to the shapes of the inputs; the last repeats.
_Pattern: TypeAlias = Callable[[Shape, int], list[Shape]]

PATTERNS: list[tuple[tuple[int, ...], _Pattern]] = [  # each with the ranks that it suits
    ((), lambda x, n: [x]),  # elementwise
    ((), lambda x, n: [x, x[-1:]]),  # a norm, with parameters along the last axis
    ((), lambda x, n: [x, x, x[-1:]]),  # the same after a residual sum
    ((2,), lambda x, n: [x, (x[-1], n), (n,)]),  # a matrix product with a bias
    ((2,), lambda x, n: [x, (n, x[-1]), (n,)]),  # the same, with the weights transposed
    ((), lambda x, n: [x, (1,)]),  # with some numbers
]
_TRIAL: tuple[Shape, int] = (6, 10), 14
_LISTED = 3  # tensors at a dynamic port


def dtypes_with(schema: Schema, dtype: DType) -> DTypes:
    return tuple(dtype if dtype in port.dtypes else port.dtypes[0] for port in schema.inputs)


def dtype_rows(schema: Schema, attrs: Mapping[str, Any]) -> Iterator[DTypes]:
    """The dtypes of the inputs, for each combination that the prototype supports."""
    if not schema.inputs or any(
        x.required and name not in attrs for name, x in schema.attrs.items()
    ):
        raise _cannot_guess(
            schema, "it has no inputs, or an attribute without a default, which --attr can give"
        )
    if any(port.by_value and port.name not in attrs for port in schema.inputs):
        raise _cannot_guess(schema, "an input decides the output's shape")
    yield from dict.fromkeys(row[: len(schema.inputs)] for row in schema.combinations)
    for dtype in () if schema.combinations else schema.inputs[0].dtypes:
        yield dtypes_with(schema, dtype)


def guess_arguments(
    operator: Operator, dtypes: DTypes, attrs: Mapping[str, Any]
) -> Callable[[Draw], dict[str, Any]]:
    """By the first pattern of shapes that the operator accepts. If it accepts none, the cases will
    show how it refuses the first."""
    schema = operator.schema

    def accepts(pattern: _Pattern) -> bool:
        arguments = _arguments(schema, dtypes, pattern(*_TRIAL), Draw(0, dtypes[0]))
        try:
            with use_backend("reference"), np.errstate(all="ignore"):
                function_of(operator)(**arguments | {python_name(k): x for k, x in attrs.items()})
        except Error:
            return False
        return True

    ranks, pattern = next((each for each in PATTERNS if accepts(each[1])), PATTERNS[0])

    def draw_case(draw: Draw) -> dict[str, Any]:
        shape = draw.shape(*ranks)
        return _arguments(schema, dtypes, pattern(shape, draw.size(65) if ranks else 0), draw)

    return draw_case


def _arguments(schema: Schema, dtypes: DTypes, shapes: list[Shape], draw: Draw) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for at, (port, dtype) in enumerate(zip(schema.inputs, dtypes, strict=True)):
        tensor = partial(draw.tensor, shapes[min(at, len(shapes) - 1)], dtype)
        if not port.optional:
            drawn = [tensor() for _ in range(_LISTED)] if port.dynamic else tensor()
            arguments[python_name(port.name)] = drawn
    return arguments


def _cannot_guess(schema: Schema, reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"{schema.name}: gelite cannot guess its arguments, as {reason}; write a case file"
    )
