"""Cases of the draws that exports from PyTorch make."""

from gelite.core.dtypes import FLOATS, float32, int32, int64
from gelite.verify.samples.draw import Arguments, Draw
from gelite.verify.samples.forms import forms
from gelite.verify.samples.patterns import patterned


def _seeds(draw: Draw) -> Arguments:
    return {name: draw.integers((), 0, 2**40, int64) for name in ("seed", "offset")}


@forms("StatelessBernoulli", dtypes=FLOATS)
def _bernoulli(draw: Draw) -> Arguments:
    shape = draw.shape()
    prob = draw.uniform(draw.broadcastable(shape), 0, 1)
    return {
        "shape": list(shape),
        "prob": prob,
        **_seeds(draw),
        "dtype": draw.choice("bool", "float"),
    }


@forms("StatelessRandperm", dtypes=(int64, int32, float32))
def _permutation(draw: Draw) -> Arguments:
    return {"n": list(draw.shape(1)), **_seeds(draw), "dtype": draw.dtype}


@forms("MultinomialWithReplacement", dtypes=FLOATS)
def _multinomial(draw: Draw) -> Arguments:
    shape = draw.shape(1, 2, 2, may_be_empty=False)
    return {
        "x": draw.uniform(shape, 0.1, 2),
        **_seeds(draw),
        "numsamples": draw.size(shape[-1]),
        "replacement": draw.flag(),
    }


patterned(
    "RandomStandardNormalV2",
    "offset: 1",
    dtypes=(int64,),
    shape=lambda draw, _: draw.shape(),
    dtype=(0, 1),
    seed=(7,),
    seed2=(3,),
)
