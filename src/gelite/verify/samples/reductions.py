"""Cases of the reductions."""

from gelite.core.dtypes import DEVICE_FLOATS, bool_, int32
from gelite.verify.samples.draw import Arguments, Draw
from gelite.verify.samples.forms import forms

_USUAL = (*DEVICE_FLOATS, int32)


def _both_forms(*names: str) -> list[str]:
    return [f"Reduce{name}{suffix}" for name in names for suffix in ("", "D")]


@forms(*_both_forms("Sum", "Mean", "Prod", "Max", "Min"), dtypes=_USUAL)
@forms(*_both_forms("All", "Any"), dtypes=(bool_,))
def _reduce(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {"x": draw.tensor(shape), "axes": draw.axes(len(shape)), "keep_dims": draw.flag()}


@forms("Cumsum", "CumsumD", dtypes=_USUAL)
def _cumsum(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {
        "x": draw.tensor(shape),
        "axis": draw.axis(len(shape)),
        "exclusive": draw.flag(),
        "reverse": draw.flag(),
    }
