"""How each function of a formula is computed on vectors of float32, or of integers."""

from typing import NamedTuple

from gelite.ops.elementwise.rounding import ROUNDINGS


class Spelling(NamedTuple):
    """An expression over `simd` and `functions`, in which {0}, {1}... are the operands.

    The first `masks` operands are masks, and the others numbers. `cost` is the work in simple
    passes over an element, if that is more than the memory traffic.
    """

    template: str
    gives_mask: bool = False
    masks: int = 0
    cost: float = 0


def _costly(template: str) -> Spelling:
    return Spelling(template, cost=3)


VOCABULARY = {
    "add": Spelling("{0} + {1}"),
    "subtract": Spelling("{0} - {1}"),
    "multiply": Spelling("{0} * {1}"),
    "divide": Spelling("{0} / {1}"),
    "fma": Spelling("fma({0}, {1}, {2})"),
    "negative": Spelling("-{0}"),
    "absolute": Spelling("abs({0})"),
    "square": Spelling("{0} * {0}"),
    "reciprocal": Spelling("1.0 / {0}"),
    "sqrt": Spelling("sqrt({0})"),
    "maximum": Spelling("maximum({0}, {1})"),
    "minimum": Spelling("minimum({0}, {1})"),
    "copysign": Spelling("copysign({0}, {1})"),
    "floor": Spelling("floor({0})"),
    "ceil": Spelling("-floor(-{0})"),
    "trunc": Spelling("copysign(floor(abs({0})), {0})"),
    "rint": Spelling("rint({0})"),
    "relu": Spelling("relu({0})"),
    "relu6": Spelling("relu6({0})"),
    "hard_swish": Spelling("hard_swish({0})"),
    **{f"as_{name}": Spelling(f"as_{name}({{0}})") for name in ROUNDINGS},
    "power": _costly("power({0}, {1})"),
    **{
        name: Spelling(name + "({0}, {1})", cost=8)
        for name in ("fmod", "remainder", "floor_divide", "truncated_quotient")
    },
    "general_exp": Spelling("general_exp({0}, {1}, {2}, {3})", cost=8),
    "general_log": Spelling("general_log({0}, {1}, {2}, {3})", cost=8),
    "exp": _costly("exp({0})"),
    "log": _costly("log({0})"),
    "log1p": _costly("log1p({0})"),
    "sin": _costly("sin({0})"),
    "cos": _costly("cos({0})"),
    "tanh": _costly("tanh({0})"),
    "erf": _costly("erf({0})"),
    **{
        name: _costly(name + "({0})")
        for name in """expm1 tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh erfc erfinv
        exact_gelu mish""".split()  # noqa: SIM905
    },
    "sigmoid": _costly("sigmoid({0})"),
    "swish": _costly("swish({0}, {1})"),
    "gelu": _costly("gelu({0})"),
    "gelu_slope": _costly("gelu_slope({0})"),
    "equal": Spelling("{0} == {1}", gives_mask=True),
    "not_equal": Spelling("{0} != {1}", gives_mask=True),
    "less": Spelling("{0} < {1}", gives_mask=True),
    "less_equal": Spelling("{0} <= {1}", gives_mask=True),
    "greater": Spelling("{0} > {1}", gives_mask=True),
    "greater_equal": Spelling("{0} >= {1}", gives_mask=True),
    "isnan": Spelling("{0} != {0}", gives_mask=True),
    "isinf": Spelling("abs({0}) == np.inf", gives_mask=True),
    "isfinite": Spelling("abs({0}) < np.inf", gives_mask=True),
    "logical_and": Spelling("{0} & {1}", gives_mask=True, masks=2),
    "logical_or": Spelling("{0} | {1}", gives_mask=True, masks=2),
    "logical_not": Spelling("~{0}", gives_mask=True, masks=1),
    "where": Spelling("select({0}, {1}, {2})", masks=1),
}
# Python's `&`, `|` and `~`, which formulas use on comparisons.
VOCABULARY |= {
    "bitwise_and": VOCABULARY["logical_and"],
    "bitwise_or": VOCABULARY["logical_or"],
    "bitwise_xor": Spelling("{0} ^ {1}", gives_mask=True, masks=2),
    "invert": VOCABULARY["logical_not"],
}

# On vectors of an integer type, which has `{bits}` bits.
INTEGER_VOCABULARY = {
    **{
        name: VOCABULARY[name]
        for name in """add subtract multiply negative absolute square maximum minimum equal
        not_equal less less_equal greater greater_equal where""".split()  # noqa: SIM905
    },
    "bitwise_and": Spelling("{0} & {1}"),
    "bitwise_or": Spelling("{0} | {1}"),
    "bitwise_xor": Spelling("{0} ^ {1}"),
    "invert": Spelling("~{0}"),
    "shift_left": Spelling("select({1} >= {bits}, 0, {0} << (maximum({1}, 0) & ({bits} - 1)))"),
    "shift_right": Spelling("{0} >> minimum(maximum({1}, 0), {bits} - 1)"),
}
