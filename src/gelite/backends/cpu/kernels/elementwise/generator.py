"""The one elementwise kernel, written out for a chain of formulas.

Only the functions and the dtypes are compiled in. Shapes, broadcasting and constants are
arguments, so a kernel serves every use of its formula.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from gelite.backends.cpu import simd
from gelite.backends.cpu.kernels.elementwise import division, functions, rounding, trigonometry
from gelite.backends.cpu.kernels.elementwise.short_rows import with_long_rows
from gelite.backends.cpu.kernels.elementwise.vocabulary import INTEGER_VOCABULARY, VOCABULARY
from gelite.backends.cpu.kernels.strides import merged_axes, offset_at, strides_of, table_of
from gelite.backends.cpu.runtime.launch import Kernel, Launch, Operand
from gelite.core.declaration.formula import CONSTANT, Term
from gelite.core.dtypes import (
    DType,
    bfloat16,
    bool_,
    float16,
    float32,
    int4,
    int8,
    int32,
    is_integer,
    uint8,
)
from gelite.core.rules import Ints
from gelite.ops.elementwise.fused import Link

_ROUNDINGS = {
    float16: "as_stored({}, half)",
    bfloat16: "as_stored({}, brain)",
    int8: "saturated({}, -128.0, 127.0)",
    uint8: "saturated({}, 0.0, 255.0)",
    int4: "saturated({}, -8.0, 7.0)",
    int32: "saturated({}, -2.0**31, 2.0**31)",  # the largest int32 as it rounds to float32
}

# The output is cut into planes of `height` rows of `width` elements. Along a row an input either
# moves or stays; `down` is its stride from row to row, and `table` finds its planes.
_SOURCE = """\
def elementwise(start, stop, y, half, brain, table, height, width, {parameters}):
    {spread}
    while start < stop:
        plane = start // (height * width)
        row, column = divmod(start - plane * height * width, width)
        {find_planes}
        while row < height and start < stop:
            count, target = min(width - column, stop - start), y + start
            {find_rows}
            done = 0
            {unrolled}
            for at in spans(done, count):
                {body}
            start, row, column = start + count, row + 1, 0
"""
_UNROLLED = """done = count - count % (4 * LANES)
            for first in range(0, done, 4 * LANES):
                for part in range(4):
                    at = span(first + part * LANES)
                    {body}"""
_FOR_EACH_INPUT = {
    "parameters": "x#, down#, moves#,",
    "find_planes": "plane# = x# + offset_at(table, plane, #);",
    "find_rows": "row# = plane# + (row * down# + column * moves#); still# = cast(row#[0], x#);",
    "load": "v# = cast(row#[at] if moves# else still#, np.{number});",
}


class _Outline(NamedTuple):
    """What of a link is compiled in."""

    operands: Ints
    terms: tuple[Term, ...]
    result: int
    dtype: DType

    @staticmethod
    def of(link: Link) -> "_Outline":
        return _Outline(link.operands, link.formula.terms, link.formula.result, link.dtype)


class _Writer:
    """Writes a chain as statements. Values are vectors of `number`, in which a bool is 0 or 1, or
    else masks; each is converted where the other kind is wanted."""

    def __init__(self, inputs: int, number: DType) -> None:
        self._number = number
        self.statements: list[str] = []
        self.constants = 0
        self.costs: list[float] = []
        self._masks: set[str] = set()
        self._values = [f"v{index}" for index in range(inputs)]

    def add(self, link: _Outline) -> None:
        own = [self._values[number] for number in link.operands]
        for term in link.terms:
            own.append(self._term(term.function, [own[number] for number in term.operands]))
        self._values.append(own[link.result])

    def round_last(self, dtype: DType) -> None:
        """Round a result that stays in a register, as if it had been stored."""
        last = self._values[-1]
        if dtype == bool_:
            self._values[-1] = self._assign(self._as_mask(last), gives_mask=True)
        elif dtype in _ROUNDINGS:
            self._values[-1] = self._assign(_ROUNDINGS[dtype].format(self._as_number(last)))

    def result(self, dtype: DType) -> str:
        if is_integer(dtype) and self._number == float32:
            self.round_last(dtype)
            whole = f"cast({self._values[-1]}, np.int32)"
            fitting = f"select({self._values[-1]} < 2.0**31, {whole}, 2**31 - 1)"
            return fitting if dtype == int32 else whole
        last = self._values[-1]
        return self._as_mask(last) if dtype == bool_ else self._as_number(last)

    def _term(self, function: str, operands: list[str]) -> str:
        if function == CONSTANT:
            self.constants += 1
            return f"constant{self.constants - 1}"
        spelling = (VOCABULARY if self._number == float32 else INTEGER_VOCABULARY)[function]
        self.costs.append(spelling.cost)
        masks, numbers = operands[: spelling.masks], operands[spelling.masks :]
        names = (*map(self._as_mask, masks), *map(self._as_number, numbers))
        text = spelling.template.format(*names, bits=8 * self._number.itemsize)
        return self._assign(text, gives_mask=spelling.gives_mask)

    def _assign(self, expression: str, *, gives_mask: bool = False) -> str:
        name = f"t{len(self.statements)}"
        self.statements.append(f"{name} = {expression};")
        if gives_mask:
            self._masks.add(name)
        return name

    def _as_mask(self, name: str) -> str:
        return name if name in self._masks else f"({name} != 0.0)"

    def _as_number(self, name: str) -> str:
        return f"cast({name}, np.{self._number})" if name in self._masks else name


def launches(
    chain: Sequence[Link], inputs: Sequence[Operand], y: Operand, number: DType = float32
) -> Iterator[Launch]:
    """Compute the last link of `chain` into `y`, to whose shape the `inputs` broadcast."""
    axes = merged_axes(y.shape, [strides_of(x.shape, y.rank) for x in inputs], at_least=2)
    inputs, (*planes, rows, columns) = yield from with_long_rows(inputs, axes)
    walks = zip(inputs, rows.strides, columns.strides, strict=True)
    outlines = tuple(map(_Outline.of, chain))
    kernel, cost = _kernel(len(inputs), outlines, number)
    yield kernel.over(y.size, cost=cost)(
        y,
        y.view(dtype=float16),
        y.view(dtype=bfloat16),
        table_of(planes),
        rows.size,
        columns.size,
        *(argument for walk in walks for argument in walk),
        *(constant for link in chain for constant in link.formula.constants),
    )


@cache
def _kernel(inputs: int, chain: tuple[_Outline, ...], number: DType) -> tuple[Kernel, float]:
    """The kernel, and its work in simple passes over an element."""
    writer = _Writer(inputs, number)
    for index, link in enumerate(chain):
        if index:
            writer.round_last(chain[index - 1].dtype)
        writer.add(link)
    parts = {
        name: " ".join(
            text.format(number=number).replace("#", str(index)) for index in range(inputs)
        )
        for name, text in _FOR_EACH_INPUT.items()
    }
    numbers = range(writer.constants)
    parts["parameters"] += "".join(f" number{index}," for index in numbers)
    spread = "".join(f"constant{i} = cast(number{i}, np.float32); " for i in numbers)
    store = f"target[at] = {writer.result(chain[-1].dtype)}"
    body = " ".join([parts.pop("load"), *writer.statements, store])
    # Unrolling speeds cheap formulas up by a fifth; for the others it only doubles the compiling.
    unrolled = "" if any(writer.costs) else _UNROLLED.format(body=body)
    source = _SOURCE.format(**parts, spread=spread, body=body, unrolled=unrolled)
    namespace = {**vars(simd), **vars(functions), **vars(trigonometry), **vars(division)}
    namespace |= vars(rounding)
    namespace |= {"np": np, "offset_at": offset_at, "__name__": __name__}
    exec(compile(source, f"<{__name__}>", "exec"), namespace)
    cost = sum(writer.costs) + math.sqrt(writer.costs.count(0))
    return Kernel(namespace["elementwise"]), max(cost, 1)
