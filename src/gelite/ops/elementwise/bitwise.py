"""Operations on the bits of integers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gelite.core.declaration.domains import ANY, Bounds
from gelite.core.declaration.formula import named
from gelite.core.declaration.operator import Grade
from gelite.core.dtypes import INTEGERS, Array
from gelite.ops.elementwise.declaration import EXACT, elementwise, promoted_operands


def _in_one_dtype(ufunc: Callable[..., Any], *inputs: Array) -> Any:
    dtype = promoted_operands(*inputs)
    return ufunc(*(x.astype(dtype, copy=False) for x in inputs))


@named
def shift_left(x: Array, count: Array) -> Any:
    return x << np.maximum(count, 0)


@named
def shift_right(x: Array, count: Array) -> Any:
    return x >> np.maximum(count, 0)


for _name, _symbol, _ufunc in [
    ("BitwiseAnd", "&", np.bitwise_and),
    ("BitwiseOr", "|", np.bitwise_or),
    ("BitwiseXor", "^", np.bitwise_xor),
]:
    elementwise(
        _name,
        "x1 x2",
        f"`x1 {_symbol} x2`.",
        partial(_in_one_dtype, _ufunc),
        EXACT,
        mixed=EXACT,
        formula=_ufunc,
        grade=Grade.PEER,
    )
elementwise("Invert", "x", "`~x`: every bit flipped.", np.invert, EXACT, grade=Grade.PEER)
for _name, _doc, _shift in [
    ("LeftShift", "`x << y`.", shift_left),
    ("RightShift", "`x >> y`, which keeps the sign.", shift_right),
]:
    elementwise(
        _name,
        "x y",
        _doc,
        partial(_in_one_dtype, _shift),
        INTEGERS,
        mixed=INTEGERS,
        domains={"y": Bounds(ANY, (0, 7))},
        output="z",
        formula=_shift,
        choices=[
            "A negative count leaves `x` as it is. One of the width or more shifts every bit out."
        ],
        grade=Grade.PEER,
    )
