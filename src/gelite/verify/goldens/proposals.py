"""Cases for an operator that nobody has written any for."""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from gelite.core import dtypes
from gelite.core.call import flatten
from gelite.core.dtypes import Array, canonical, is_float
from gelite.core.errors import UnsupportedError
from gelite.core.operator import Grade, Operator
from gelite.core.schema import Schema, python_name
from gelite.eager.arguments import accept_inputs
from gelite.formats.cases import Case, Operand
from gelite.verify.goldens.binding import candidates
from gelite.verify.samples import SAMPLERS, Draw, Sampler

_KINDS = ("plain", "plain", "plain", "plain", "special", "empty", "large")
_NO_RAW_FORM = (dtypes.string, dtypes.int4)


def propose(name: str, seed: int) -> Iterator[Case]:
    """For each dtype: awkward sizes, NaN and inf, an empty tensor and a large one."""
    operator = candidates(name)[0]
    sampler = SAMPLERS.get(operator.label) or _same_shapes(operator)
    for dtype in sampler.dtypes:
        for number, kind in enumerate(_KINDS, 1):
            name = f"{operator.label}_{dtype.name}_{number}_{kind}"
            flags = {flag: kind == flag for flag in ("large", "special", "empty")}
            draw = Draw(seed << 32 | zlib.crc32(name.encode()), dtype, **flags)
            with np.errstate(all="ignore"):
                case = _case(name, operator, sampler.draw(draw))
            arrays = [x.value for x in case.inputs if x and x.value is not None]
            storable = dtype not in _NO_RAW_FORM and all(
                canonical(array.dtype) not in _NO_RAW_FORM for array in arrays
            )
            if storable and _lives_up_to(kind, arrays):
                yield case


def _lives_up_to(kind: str, arrays: list[Array]) -> bool:
    if kind == "special":
        return any(is_float(x.dtype) and not np.isfinite(x).all() for x in arrays)
    return kind != "empty" or any(array.size == 0 for array in arrays)


def _case(name: str, operator: Operator, arguments: dict[str, Any]) -> Case:
    schema = operator.schema
    by_port = accept_inputs(schema, [arguments.get(python_name(p.name)) for p in schema.inputs])
    inputs = tuple(
        None
        if array is None
        else Operand(array.dtype, array.shape, group=port.name, value=np.asarray(array))
        for port, given in zip(schema.inputs, by_port, strict=True)
        for array in flatten([given])
    )
    attrs = {
        key: arguments[python_name(key)] for key in schema.attrs if python_name(key) in arguments
    }
    return Case(name, f"--op {operator.label}", operator.label, inputs, attrs=attrs)


def _same_shapes(operator: Operator) -> Sampler:
    """All that a signature tells about a custom operator: it may be an elementwise one."""
    schema = operator.schema
    if operator.grade is not Grade.CUSTOM:
        raise UnsupportedError(f"{operator.label} works on streams, so it has no single cases")
    if not schema.inputs or _needs_more(schema):
        raise UnsupportedError(
            f"{operator.label}: gelite cannot guess its arguments; write a case file"
        )

    def draw_case(draw: Draw) -> dict[str, Any]:
        shape = draw.shape()
        return {
            python_name(port.name): draw.tensor(
                shape, draw.dtype if draw.dtype in port.dtypes else port.dtypes[0]
            )
            for port in schema.inputs
            if not port.optional
        }

    return Sampler(operator, schema.inputs[0].dtypes, draw_case)


def _needs_more(schema: Schema) -> bool:
    return any(attr.required for attr in schema.attrs.values()) or any(
        port.dynamic or port.by_value for port in schema.inputs
    )
