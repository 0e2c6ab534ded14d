"""An elementwise operator's arithmetic as data, from which a backend writes its kernel.

Note: formulas
--------------
A formula is written in plain NumPy, so that one function can be the reference too:

    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))

`trace` calls it on symbols in place of arrays, and with the real attributes. It may use ufuncs,
Python's operators, `np.where`, and functions marked `@named`; it may branch on attributes and
dtypes, but not on data. A kernel computes it in float32, so it must not cancel or overflow there.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, NamedTuple, ParamSpec

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gelite.core.dtypes import DType, bool_, compute_dtype, float32

_Parameters = ParamSpec("_Parameters")

CONSTANT = "constant"


class NoFormula(Exception):
    """Raised by a formula that cannot serve these attributes or dtypes."""


class Term(NamedTuple):
    """A function of numbered values: first the inputs, then the terms before this one.

    The function is a ufunc's name, `where`, a `named` one, or `CONSTANT`.
    """

    function: str
    operands: tuple[int, ...]
    dtype: DType


class Formula(NamedTuple):
    """`result` numbers a value. `constants` has one entry for each `CONSTANT` term: they are kept
    apart so that one kernel serves every value of an attribute."""

    terms: tuple[Term, ...]
    result: int
    constants: tuple[float, ...]


class _Recorder:
    def __init__(self, inputs: int) -> None:
        self.inputs = inputs
        self.terms: list[Term] = []
        self.constants: list[float] = []

    def record(self, function: str, operands: Sequence[Any], dtype: DType) -> "Symbol":
        numbers = tuple(self.symbol(operand).number for operand in operands)
        self.terms.append(Term(function, numbers, dtype))
        return Symbol(self, self.inputs + len(self.terms) - 1, dtype)

    def symbol(self, operand: Any) -> "Symbol":
        if isinstance(operand, Symbol):
            return operand
        self.constants.append(float(operand))
        return self.record(CONSTANT, (), float32)


class Symbol(NDArrayOperatorsMixin):
    """Stands for an array while a formula is traced."""

    def __init__(self, recorder: _Recorder, number: int, dtype: DType) -> None:
        self.recorder = recorder
        self.number = number
        self.dtype = dtype

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        gives_truth = all(signature.endswith(("?", "O")) for signature in ufunc.types)
        return applied(ufunc.__name__, operands, bool_ if gives_truth else None)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return applied("where", operands) if function is np.where else NotImplemented

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on data; use np.where")


def applied(function: str, operands: Sequence[Any], dtype: DType | None = None) -> Symbol:
    """Record the function of that name, which the backends must know."""
    symbols = [x for x in operands if isinstance(x, Symbol)]
    if dtype is None:
        counted = operands[1:] if function == "where" else operands
        dtypes = [x.dtype for x in counted if isinstance(x, Symbol)]
        only_truths = len(dtypes) == len(counted) and all(x == bool_ for x in dtypes)
        numbers = [x for x in dtypes if x != bool_]
        dtype = bool_ if only_truths else np.result_type(*numbers) if numbers else float32
    return symbols[0].recorder.record(function, operands, dtype)


def named(function: Callable[_Parameters, Any]) -> Callable[_Parameters, Any]:
    """Keep a NumPy function whole in formulas, as the backends have their own of that name."""

    @wraps(function)
    def apply(*operands: _Parameters.args, **options: _Parameters.kwargs) -> Any:
        if any(isinstance(x, Symbol) for x in operands):
            return applied(function.__name__, operands)
        return function(*operands, **options)

    return apply


@named
def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, which a kernel rounds once."""
    return a * b + c


def trace(function: Callable[..., Any], dtypes: Sequence[Any], attrs: Mapping[str, Any]) -> Formula:
    """`dtypes` has the inputs by port. Those that are absent get no number."""
    recorder = _Recorder(0)

    def symbols(port: Any) -> Any:
        if port is None or isinstance(port, tuple):
            return port and tuple(map(symbols, port))
        recorder.inputs += 1
        return Symbol(recorder, recorder.inputs - 1, compute_dtype(port))

    result = recorder.symbol(function(*map(symbols, dtypes), **attrs))
    return Formula(tuple(recorder.terms), result.number, tuple(recorder.constants))
