"""Cases of the reductions."""

import math

from gelite.core.dtypes import COMPLEXES, DEVICE_FLOATS, bool_
from gelite.verify.samples.draw import Arguments, Draw, largest, largest_of, sampler
from gelite.verify.samples.forms import COMPUTED, forms
from gelite.verify.samples.patterns import patterned, product_of, sum_of


def _both_forms(*names: str) -> list[str]:
    return [f"Reduce{name}{suffix}" for name in names for suffix in ("", "D")]


@forms(*_both_forms("Sum", "Mean", "Prod", "Max", "Min"), dtypes=COMPUTED)
@forms("ReduceLogSumExp", dtypes=COMPUTED, terms=lambda given: max(largest(given["x"]), 1))
@forms(*_both_forms("All", "Any"), dtypes=(bool_,))
def _reduce(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {"x": draw.tensor(shape), "axes": draw.axes(len(shape)), "keep_dims": draw.flag()}


@forms("Cumsum", "CumsumD", dtypes=COMPUTED)
def _cumsum(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {
        "x": draw.tensor(shape),
        "axis": draw.axis(len(shape)),
        "exclusive": draw.flag(),
        "reverse": draw.flag(),
    }


@forms("ReduceMeanWithCast", dtypes=COMPUTED)
def _mean_with_cast(draw: Draw) -> Arguments:
    return {**_reduce(draw), "dtype": draw.choice(None, "float32", "float16")}


@sampler("LpNormV2", dtypes=DEVICE_FLOATS)
def _lp_norm(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {
        "x": draw.tensor(shape),
        "p": draw.choice(2, 2, 2, 1, draw.choice(0, 3, 1.5, 2**31 - 1, -(2**31))),
        "axes": draw.choice([], draw.axes(len(shape))),
        "keepdim": draw.flag(),
        "epsilon": 0.0,
    }


@sampler("ReduceStdV2", dtypes=DEVICE_FLOATS, terms=largest_of("x"))
def _std(draw: Draw) -> Arguments:
    shape = draw.shape()
    dim = draw.choice([], draw.axes(len(shape)))
    return {
        "x": draw.tensor(shape),
        "dim": dim,
        "correction": draw.choice(0, 1, 2),
        "keepdim": draw.flag(),
    }


@sampler("ReduceStdWithMean", dtypes=DEVICE_FLOATS)
def _std_with_mean(draw: Draw) -> Arguments:
    arguments = _std(draw)
    mean = draw.tensor(draw.broadcastable(arguments["x"].shape))
    return {**arguments, "mean": mean, "unbiased": draw.flag(), "invert": draw.flag()}


@sampler("FFT", "FFT2D", dtypes=COMPLEXES)
def _fourier(draw: Draw) -> Arguments:
    return {"x": draw.tensor(draw.shape(2, 3))}


patterned("SquareSumV1", "x: n,m,k", axis=((), (1,), (0, -1)))
patterned("SquareSumAll", "x1 x2: *,n")
patterned("LpNormUpdate", "x: *,n", p=(1, 2, 3, 2**31 - 1), epsilon=(1e-12, 0.5))
patterned("GlobalLpPool", "x: n,c,H,W", p=(1.0, 2.0, 3.0))
patterned("BiasAddGrad", "x: n,m,k", terms=sum_of("x"))
patterned("Trace", "x: n,m", terms=sum_of("x"))
patterned(
    "TensorEqual",
    "input_x: n",
    input_x=lambda draw, s: draw.tensor([s.n]),
    input_y=lambda draw, s: draw.choice(
        s.input_x.copy(), s.input_x.copy(), draw.tensor([s.n]), s.input_x[1:]
    ),
)
patterned("DataCompare", "x1 x2: *,n", atol=(0.5,), rtol=(0.25,))
patterned("AdjacentDifference", "x: n,m", x=lambda draw, s: draw.integers([s.n, s.m], 0, 2))
patterned("Cummin", "x: n,m", axis=(0, -1))
patterned("Cdist", "x1: b,P,2M; x2: R,2M", p=(2.0, 1.0, 3.0, 0.0, math.inf))
patterned("Pdist", "x: 4P,2M", p=(2.0, 1.0, 3.0, math.inf))
patterned(
    "ReduceVar",
    "x: n,2M,K",
    dim=((), (1,), (1, -1)),
    correction=(0, 1),
    may_be_empty=False,
    terms=product_of("x"),
)
