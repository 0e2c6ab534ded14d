"""The one elementwise kernel, written out for a list of terms.

Only the terms and the dtypes are compiled in. Shapes, broadcasting and the values of attributes are
arguments, so a kernel serves every use of its formula.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gelite.backends.cpu import simd
from gelite.backends.cpu.elementwise import functions
from gelite.backends.cpu.kernels import Kernel, Launch, Operand
from gelite.backends.cpu.strides import merged_axes, offset_at, strides_of, table_of
from gelite.core.dtypes import DType, bfloat16, bool_, float16
from gelite.core.rules import Ints

# What each operator computes. {0}, {1}... are its inputs, as float32 vectors in which a bool is 0
# or 1; a name in braces is an attribute. `functions` and `simd` supply the vocabulary.
FORMULAS = {
    "Add": "{0} + {1}",
    "AddN": "{sum}",
    "Adds": "{0} + {value}",
    "Sub": "{0} - {1}",
    "Mul": "{0} * {1}",
    "Muls": "{0} * {value}",
    "Div": "{0} / {1}",
    "RealDiv": "{0} / {1}",
    "Axpy": "fma({1}, {alpha}, {0})",
    "AxpyV2": "fma({1}, {2}, {0})",
    "Sxpy": "fma(-{1}, {2}, {0})",
    "SquaredDifference": "({0} - {1}) * ({0} - {1})",
    "Pow": "power({0}, {1})",
    "Maximum": "maximum({0}, {1})",
    "Minimum": "minimum({0}, {1})",
    "Neg": "-{0}",
    "Abs": "abs({0})",
    "Square": "{0} * {0}",
    "Floor": "floor({0})",
    "Ceil": "-floor(-{0})",
    "Sqrt": "sqrt({0})",
    "Rsqrt": "1.0 / sqrt({0})",
    "Reciprocal": "1.0 / {0}",
    "Exp": "exp({0})",
    "Log": "log({0})",
    "Sin": "sin({0})",
    "Cos": "cos({0})",
    "Erf": "erf({0})",
    "Relu": "relu({0})",
    "Relu6": "relu6({0})",
    "LeakyRelu": "select({0} > 0.0, {0}, {0} * {negative_slope})",
    "Sigmoid": "sigmoid({0})",
    "Tanh": "tanh({0})",
    "Swish": "swish({0}, {scale})",
    "Gelu": "gelu({0})",
    "HardSigmoid": "smaller(1.0, relu(fma({0}, {alpha}, {beta})))",
    "HardSwish": "hard_swish({0})",
    "ClipByValue": "maximum(minimum({0}, {2}), {1})",
    "ClipByValueV2": "minimum(maximum({0}, {1}), {2})",
    "ReluGrad": "select({1} > 0.0, {0}, 0.0)",
    "GeluGrad": "{0} * gelu_slope({1})",
    "SigmoidGrad": "{1} * {0} * (1.0 - {0})",
    "TanhGrad": "{1} * fma(-{0}, {0}, 1.0)",
    "Cast": "{0}",
    "Equal": "{0} == {1}",
    "NotEqual": "{0} != {1}",
    "Less": "{0} < {1}",
    "LessEqual": "{0} <= {1}",
    "Greater": "{0} > {1}",
    "GreaterEqual": "{0} >= {1}",
    "LogicalAnd": "({0} != 0.0) & ({1} != 0.0)",
    "LogicalOr": "({0} != 0.0) | ({1} != 0.0)",
    "LogicalNot": "{0} == 0.0",
    "SelectV2": "select({0} != 0.0, {1}, {2})",
    "MaskedFill": "select({1} != 0.0, {2}, {0})",
}

# The work of these, in simple passes over an element.
_COSTS = dict.fromkeys(
    ("Pow", "Exp", "Log", "Sin", "Cos", "Erf", "Sigmoid", "Tanh", "Swish", "Gelu", "GeluGrad"), 3
)

# How a result that stays in a register is rounded, as if it had been stored.
_ROUNDINGS = {
    float16: "as_stored({}, half)",
    bfloat16: "as_stored({}, brain)",
    bool_: "cast(cast({}, np.bool_), np.float32)",
}

# The output is cut into planes of `height` rows of `width` elements. Along a row an input either
# moves or stays; `down` is its stride from row to row, and `table` finds its planes.
_SOURCE = """\
def elementwise(start, stop, y, half, brain, table, height, width, {parameters}):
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
    "load": "v# = cast(row#[at] if moves# else still#, np.float32);",
}


class Term(NamedTuple):
    """An operator on numbered values: first the inputs, then the terms before it."""

    name: str
    operands: Ints
    attrs: dict[str, Any]
    dtype: DType


def launch(terms: Sequence[Term], inputs: Sequence[Operand], y: Operand) -> Launch:
    """Compute the last of `terms` into `y`, to whose shape the `inputs` broadcast."""
    strides = [strides_of(x.shape, y.rank) for x in inputs]
    *planes, rows, columns = merged_axes(y.shape, strides, at_least=2)
    walks = zip(inputs, rows.strides, columns.strides, strict=True)
    numbers: list[float] = []
    formulas = tuple(_formula(term, numbers) for term in terms)
    dtypes = tuple(term.dtype for term in terms[:-1])
    cost = sum(_COSTS.get(term.name, 1 / math.sqrt(len(terms))) for term in terms)
    # Unrolling speeds cheap formulas up by a fifth; for the others it only doubles the compiling.
    unroll = not any(term.name in _COSTS for term in terms)
    return _kernel(len(inputs), len(numbers), formulas, dtypes, unroll).over(y.size, cost=cost)(
        y,
        y.view(dtype=float16),
        y.view(dtype=bfloat16),
        table_of(planes),
        rows.size,
        columns.size,
        *(argument for walk in walks for argument in walk),
        *numbers,
    )


def _formula(term: Term, numbers: list[float]) -> str:
    """The term as an expression. The attributes that it reads are added to `numbers`."""
    template = FORMULAS[term.name]
    operands = [f"v{operand}" for operand in term.operands]
    names = {"sum": " + ".join(operands)}
    for name, value in term.attrs.items():
        if f"{{{name}}}" in template:
            names[name] = f"number{len(numbers)}"
            numbers.append(value)
    return template.format(*operands, "1.0", **names)  # the 1 is for Sxpy's optional alpha


@cache
def _kernel(
    inputs: int, numbers: int, formulas: tuple[str, ...], dtypes: tuple[DType, ...], unroll: bool
) -> Kernel:
    parts = {
        name: " ".join(text.replace("#", str(index)) for index in range(inputs))
        for name, text in _FOR_EACH_INPUT.items()
    }
    parts["parameters"] += "".join(f" number{index}," for index in range(numbers))
    compute = " ".join(
        f"v{index} = {_ROUNDINGS.get(dtype, '{}').format(formulas[index - inputs])};"
        for index, dtype in enumerate(dtypes, inputs)
    )
    body = f"{parts.pop('load')} {compute} target[at] = {formulas[-1]}"
    source = _SOURCE.format(
        **parts, body=body, unrolled=_UNROLLED.format(body=body) if unroll else ""
    )
    namespace = {**vars(simd), **vars(functions), "np": np, "offset_at": offset_at}
    namespace["__name__"] = __name__  # so that the cache watches this module's imports
    exec(compile(source, f"<{__name__}>", "exec"), namespace)
    return Kernel(namespace["elementwise"], source)
