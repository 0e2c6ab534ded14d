"""Cases for an operator that nobody has written any for."""

import math
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core import dtypes
from gelite.core.call import flatten
from gelite.core.data.arguments import accept_inputs
from gelite.core.declaration.operator import Grade, Operator
from gelite.core.declaration.schema import Schema, python_name
from gelite.core.dtypes import FLOATS, Array, DType, DTypes, canonical, name_of
from gelite.core.errors import ArgumentError, Error, UnsupportedError, blaming
from gelite.core.tensor_spec import Shape
from gelite.formats.cases import Case, CaseTensor
from gelite.formats.cases.case import KitRange, Wishes
from gelite.verify.goldens.binding import candidates
from gelite.verify.goldens.custom_arguments import (
    PATTERNS,
    dtype_rows,
    dtypes_with,
    guess_arguments,
)
from gelite.verify.goldens.evaluation import evaluate
from gelite.verify.samples import SAMPLERS, Draw
from gelite.verify.samples.draw import Drawer

_KINDS = ("plain", "plain", "plain", "plain", "special", "empty", "large")


_ATTEMPTS = 24
_SPECIAL = KitRange((-2, 2, math.nan, math.inf, -math.inf))
_NO_WISHES = Wishes()


def propose(
    name: str,
    seed: int,
    only: Collection[DType] = dtypes.ALL,
    kinds: Sequence[str] = _KINDS,
    wishes: Wishes = _NO_WISHES,
) -> Iterator[Case]:
    """For each dtype among `only`: awkward sizes, NaN and inf, an empty tensor and a large one.

    With shapes that are wished for, there is a plain case and one with NaN and inf.
    """
    operator = candidates(name)[0]
    with blaming(operator.name):
        _require_known(operator.schema, wishes)
    for title, row, draw_case in _variants(operator, wishes):
        stem = f"{operator.label}_{title}"
        if wishes.shapes:
            yield from _shaped(stem, operator, row, draw_case, wishes)
            continue
        for number, kind in enumerate(kinds if row[0] in only else (), 1):
            if case := _drawn(
                f"{stem}_{number}_{kind}", operator, row[0], kind, seed, draw_case, wishes.attrs
            ):
                yield case


def _require_known(schema: Schema, wishes: Wishes) -> None:
    ports = [port.name for port in schema.inputs]
    for name in wishes.attrs.keys() - ports:
        schema.attr(name).accept(wishes.attrs[name])
    if strangers := wishes.shapes.keys() - {"", *ports}:
        raise ArgumentError(
            f"there is no input {min(strangers)!r}; the inputs are: {', '.join(ports)}"
        )


def _drawn(
    name: str,
    operator: Operator,
    dtype: DType,
    kind: str,
    seed: int,
    draw_case: Drawer,
    attrs: Mapping[str, Any],
) -> Case | None:
    """The first draw that is of its kind and suits `attrs`. If none suits, the last shows why."""
    flags, unsuited = {flag: kind == flag for flag in ("large", "special", "empty")}, None
    for attempt in range(1 if kind == "empty" else _ATTEMPTS):
        draw = Draw(attempt << 96 | seed << 32 | zlib.crc32(name.encode()), dtype, **flags)
        with np.errstate(all="ignore"):
            case = as_case(
                name, operator, draw_case(draw) | {python_name(k): x for k, x in attrs.items()}
            )
        arrays = [x.value for x in case.inputs if x and x.value is not None]
        if dtypes.string in (dtype, *(canonical(array.dtype) for array in arrays)):
            return None
        if _lives_up_to(kind, arrays):
            if not attrs or _is_accepted(case):
                return case
            unsuited = case
        elif dtype not in FLOATS:
            break
    return unsuited if kind == "plain" else None


def _is_accepted(case: Case) -> bool:
    try:
        evaluate(case, 0)
    except Error:
        return False
    return True


def _in_proportion(
    first: Shape, ports: Sequence[str], dtype: DType, draw_case: Drawer
) -> Iterator[list[Shape]]:
    """The shapes of sampled cases, with the sizes of their first input replaced by those of
    `first`."""
    for seed in range(_ATTEMPTS):
        arguments = draw_case(Draw(seed, dtype))
        drawn: list[Any] = [arguments.get(python_name(port)) for port in ports]
        if all(isinstance(x, np.ndarray) for x in drawn):
            own, *others = (Shape(x.shape) for x in drawn)
            if len({*own, 1}) == len(first) + 1 == len(own) + 1:
                sizes: dict[int, int] = dict(zip(own, first, strict=True))
                yield [first, *(tuple(sizes.get(size, size) for size in x) for x in others)]


def _shaped(
    stem: str, operator: Operator, row: DTypes, draw_case: Drawer, wishes: Wishes
) -> Iterator[Case]:
    """Inputs without a shape of their own get the first that the operator accepts: in proportion
    to a case of its sampler, or by a common pattern."""
    ports = operator.schema.inputs
    needed = [
        x.name
        for x in ports
        if x.name in wishes.shapes or not (x.optional or x.name in wishes.attrs)
    ]
    first = tuple(wishes.shapes.get("", next(iter(wishes.shapes.values()))))

    def case_of(others: Sequence[Shape]) -> Case:
        shapes = {
            name: wishes.shapes.get(name, others[min(at, len(others) - 1)])
            for at, name in enumerate(needed)
        }
        inputs = (
            CaseTensor(dtype, tuple(shapes[x.name]), group=x.name) if x.name in needed else None
            for x, dtype in zip(ports, row, strict=True)
        )
        return Case(
            f"{stem}_1_plain",
            f"--op {operator.label}",
            operator.label,
            tuple(inputs),
            attrs=wishes.attrs,
        )

    sampled = operator.grade is not Grade.CUSTOM and not (operator.base or operator).broadcasts
    guesses = sorted(
        _in_proportion(first, needed, row[0], draw_case) if sampled else (),
        key=lambda shapes: sum(map(math.prod, shapes)),
    )
    guesses += [
        pattern(first, first[-1] if first else 1)
        for ranks, pattern in PATTERNS
        if len(first) in (ranks or [len(first)])
    ]
    yield (plain := next(filter(_is_accepted, map(case_of, guesses)), case_of([first])))
    free = [
        x and port.domain is None and x.dtype in FLOATS
        for x, port in zip(plain.inputs, ports, strict=True)
    ]
    if any(free):
        inputs = (
            x and replace(x, range=_SPECIAL) if at == free.index(True) else x
            for at, x in enumerate(plain.inputs)
        )
        yield replace(plain, name=f"{stem}_2_special", inputs=tuple(inputs))


def _variants(operator: Operator, wishes: Wishes) -> Iterator[tuple[str, DTypes, Drawer]]:
    """Each with a dtype for every input."""
    schema = operator.schema
    if operator.grade is Grade.CUSTOM:
        for row in dtype_rows(schema, wishes.attrs):
            distinct = len(set(row)) > 1 and schema.combinations
            title = "_".join(map(name_of, row if distinct else row[:1]))
            yield title, row, guess_arguments(operator, row, wishes.attrs)
    elif sampler := SAMPLERS.get(operator.label):
        for dtype in sampler.dtypes:
            row = dtypes_with(schema, dtype) if wishes.shapes else (dtype,)
            yield name_of(dtype), row, sampler.draw
    else:
        raise UnsupportedError(f"{operator.label} works on streams, so it has no single cases")


def _lives_up_to(kind: str, arrays: list[Array]) -> bool:
    if kind == "special":
        return any(x.dtype in FLOATS and not np.isfinite(x).all() for x in arrays)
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
