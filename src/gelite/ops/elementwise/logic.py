"""Comparisons, logic, and choosing by a mask. A comparison with NaN is false, except NotEqual."""

from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Attr, Kind
from gelite.core.declaration.composition import composed
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import ALL, BASIC, REALS, bool_, string
from gelite.core.rules import common_shape, require_shape
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.elementwise.declaration import elementwise
from gelite.ops.ports import alike

_TRUTH = Output("y", (bool_,))
_CONDITION = Input("condition", (bool_,))

for _name, _symbol, _ufunc, _dtypes in [
    ("Equal", "==", np.equal, (*BASIC, string)),
    ("NotEqual", "!=", np.not_equal, (*BASIC, string)),
    ("Less", "<", np.less, (*REALS, bool_)),
    ("LessEqual", "<=", np.less_equal, (*REALS, bool_)),
    ("Greater", ">", np.greater, (*REALS, bool_)),
    ("GreaterEqual", ">=", np.greater_equal, (*REALS, bool_)),
    ("LogicalAnd", "and", np.logical_and, (bool_, *REALS)),
    ("LogicalOr", "or", np.logical_or, (bool_, *REALS)),
]:
    elementwise(
        _name, "x1 x2", f"`x1 {_symbol} x2`.", _ufunc, _dtypes, output=_TRUTH, grade=Grade.PEER
    )

for _name, _what, _test in [
    ("IsNan", "NaN", np.isnan),
    ("IsInf", "an infinity", np.isinf),
    ("IsFinite", "neither NaN nor an infinity", np.isfinite),
]:
    elementwise(
        _name, "x", f"Whether `x` is {_what}.", _test, BASIC, output=_TRUTH, grade=Grade.PEER
    )

elementwise(
    "NanToNum",
    "x",
    "`x` with `nan`, `posinf` and `neginf` in the place of NaN and the two infinities.",
    lambda x, nan, posinf, neginf: np.where(
        np.isfinite(x), x, np.where(x > 0, posinf, np.where(x < 0, neginf, nan))
    ),
    attrs=[Attr(name, Kind.FLOAT) for name in ("nan", "posinf", "neginf")],
    grade=Grade.PEER,
)
elementwise("LogicalNot", "x", "`not x`.", np.logical_not, (bool_,), grade=Grade.PEER)
elementwise(
    "SelectV2",
    [_CONDITION, *alike("then else", ALL)],
    "`then` where `condition` holds, and `else` elsewhere. In Python that input is `else_`.",
    np.where,
    output=Output("result", like="then"),
    widen=False,
    grade=Grade.PEER,
)
elementwise(
    "MaskedFill",
    [Input("x", BASIC), Input("mask", (bool_,)), Input("value", like="x")],
    "`value` where `mask` holds, and `x` elsewhere.",
    lambda x, mask, value: np.where(mask, value, x),
    grade=Grade.PEER,
)


def condition_shape(condition: Shape, rank: int) -> Shape:
    """The shape in which Select's condition broadcasts against the other inputs."""
    return (*condition, *[1] * (rank - len(condition)))


def _select_infer(condition: TensorSpec, x1: TensorSpec, x2: TensorSpec) -> TensorSpec:
    shape = common_shape(x1=x1, x2=x2)
    require_shape("condition", condition, shape[: condition.rank], "the leading axes of x1")
    return x1.with_shape(shape)


@composed(
    "Select",
    inputs=[_CONDITION, *alike("x1 x2", ALL)],
    outputs=[Output("y", like="x1")],
    infer=_select_infer,
    widen=False,
    grade=Grade.PEER,
)
def select(condition: Traced, x1: Traced, x2: Traced) -> Any:
    """`x1` where `condition` holds, and `x2` elsewhere.

    `x1` and `x2` have one shape, and `condition` has its leading axes: a vector picks whole rows.
    SelectV2 broadcasts in the usual way.
    """
    return op.SelectV2(op.Reshape(condition, condition_shape(condition.shape, x1.rank)), x1, x2)
