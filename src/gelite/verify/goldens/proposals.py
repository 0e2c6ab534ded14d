"""Cases for an operator that nobody has written any for."""

import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from gelite.core import dtypes
from gelite.core.arguments import accept_inputs
from gelite.core.call import flatten
from gelite.core.dtypes import Array, DType, canonical, is_float
from gelite.core.errors import UnsupportedError
from gelite.core.operator import Grade, Operator
from gelite.core.schema import python_name
from gelite.formats.cases import Case, CaseTensor
from gelite.verify.goldens.binding import candidates
from gelite.verify.goldens.custom_arguments import dtype_rows, guess_arguments
from gelite.verify.samples import SAMPLERS, Draw

_KINDS = ("plain", "plain", "plain", "plain", "special", "empty", "large")


def propose(
    name: str, seed: int, only: Collection[DType] = dtypes.ALL, kinds: Sequence[str] = _KINDS
) -> Iterator[Case]:
    """For each dtype among `only`: awkward sizes, NaN and inf, an empty tensor and a large one."""
    operator = candidates(name)[0]
    for title, dtype, draw_case in _variants(operator):
        for number, kind in enumerate(kinds if dtype in only else (), 1):
            name = f"{operator.label}_{title}_{number}_{kind}"
            flags = {flag: kind == flag for flag in ("large", "special", "empty")}
            draw = Draw(seed << 32 | zlib.crc32(name.encode()), dtype, **flags)
            with np.errstate(all="ignore"):
                case = as_case(name, operator, draw_case(draw))
            arrays = [x.value for x in case.inputs if x and x.value is not None]
            storable = dtype != dtypes.string and all(
                canonical(array.dtype) != dtypes.string for array in arrays
            )
            if storable and _lives_up_to(kind, arrays):
                yield case


def _variants(operator: Operator) -> Iterator[tuple[str, DType, Callable[[Draw], dict[str, Any]]]]:
    if operator.grade is Grade.CUSTOM:
        for row in dtype_rows(operator.schema):
            distinct = len(set(row)) > 1 and operator.schema.combinations
            title = "_".join(dtype.name for dtype in (row if distinct else row[:1]))
            yield title, row[0], guess_arguments(operator, row)
    elif sampler := SAMPLERS.get(operator.label):
        yield from ((dtype.name, dtype, sampler.draw) for dtype in sampler.dtypes)
    else:
        raise UnsupportedError(f"{operator.label} works on streams, so it has no single cases")


def _lives_up_to(kind: str, arrays: list[Array]) -> bool:
    if kind == "special":
        return any(is_float(x.dtype) and not np.isfinite(x).all() for x in arrays)
    return kind != "empty" or any(array.size == 0 for array in arrays)


def as_case(name: str, operator: Operator, arguments: dict[str, Any]) -> Case:
    """The case that holds the keyword arguments of one call."""
    schema = operator.schema
    by_port = accept_inputs(schema, [arguments.get(python_name(p.name)) for p in schema.inputs])
    inputs = tuple(
        None
        if array is None
        else CaseTensor(array.dtype, array.shape, group=port.name, value=np.asarray(array))
        for port, given in zip(schema.inputs, by_port, strict=True)
        for array in flatten([given])
    )
    attrs = {
        key: arguments[python_name(key)] for key in schema.attrs if python_name(key) in arguments
    }
    return Case(name, f"--op {operator.label}", operator.label, inputs, attrs=attrs)
