"""Cases of the operators of other families that ONNX's models need."""

from typing import Any

import numpy as np

from gelite.core.dtypes import Array, float16, float32, float64, int64
from gelite.verify.samples.draw import Arguments, Draw, sampler
from gelite.verify.samples.forms import COMPUTED, forms

_EQUATIONS = ("ij,jk->ik", "bij,bkj->bik", "...i,ij", "ii->i", "ijk->ki", "i,j,ij->", "bi,bj")


def _size_of_sums(arguments: Arguments) -> float:
    return float(np.einsum(arguments["equation"], *map(_magnitudes, arguments["x"])).max(initial=0))


def _magnitudes(x: Array) -> Any:
    return np.nan_to_num(np.abs(x.astype(float64)), posinf=0)


@sampler("Einsum", dtypes=COMPUTED, terms=_size_of_sums)
def _einsum(draw: Draw) -> Arguments:
    equation = draw.choice(*_EQUATIONS)
    sizes = {label: draw.size(65 if draw.large else 17) for label in "bijk."}
    sizes["i"] *= not draw.empty
    terms = equation.partition("->")[0].replace("...", ".").split(",")
    return {"x": [draw.tensor([sizes[x] for x in term]) for term in terms], "equation": equation}


@sampler("internal.OnnxMatMul", dtypes=(float64, int64))
def _mat_mul(draw: Draw) -> Arguments:
    shape = draw.shape(2, 3)
    return {"x1": draw.tensor(shape), "x2": draw.tensor((shape[-1], draw.size(9)))}


@sampler("MatrixDeterminant", dtypes=(float32, float64))
def _determinant(draw: Draw) -> Arguments:
    side = draw.size(5)
    return {"x": draw.tensor((0 if draw.empty else draw.size(9), side, side))}


@forms("Cumprod", dtypes=COMPUTED)
def _cumprod(draw: Draw) -> Arguments:
    shape = draw.shape()
    flags = {"exclusive": draw.flag(), "reverse": draw.flag()}
    return {"x": draw.uniform(shape, -1.5, 1.5), "axis": draw.axis(len(shape)), **flags}


@forms("internal.OnnxDFT", dtypes=(float32, float16))
def _dft(draw: Draw) -> Arguments:
    inverse, onesided = draw.flag(), draw.flag()
    parts = 1 + inverse if onesided else draw.integer(1, 2)
    x = draw.tensor((0 if draw.empty else 3, 1 + draw.size(33), parts))
    length = draw.choice(None, draw.size(33))
    return {"x": x, "axis": 1, "length": length, "inverse": inverse, "onesided": onesided}


@forms("internal.OnnxUnique")
def _unique(draw: Draw) -> Arguments:
    shape = (0 if draw.empty else draw.size(65), 2)
    return {"x": draw.integers(shape, 0, 3), "axis": draw.choice(0, 0, -1), "sorted": draw.flag()}
