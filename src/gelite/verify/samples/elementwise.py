"""Cases of the elementwise operators."""

from functools import partial
from typing import Any

from gelite.core.attributes import Kind
from gelite.core.call import resolve
from gelite.core.dtypes import (
    BASIC,
    DEVICE_FLOATS,
    Array,
    bool_,
    float16,
    float32,
    int32,
)
from gelite.core.operator import Operator
from gelite.core.registry import lookup, operators
from gelite.core.rules import Ints
from gelite.core.schema import python_name
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.ops.elementwise.fused import Link, link_of
from gelite.verify.samples.draw import SAMPLERS, Arguments, Draw, sampler

_USUAL = (*DEVICE_FLOATS, int32)


def _shapes(draw: Draw, count: int) -> list[Shape]:
    """Shapes that broadcast, of which one is the result's."""
    shape = draw.shape()
    shapes = [draw.choice(shape, draw.broadcastable(shape)) for _ in range(count)]
    shapes[draw.integer(0, count - 1)] = shape
    return shapes


def _operand(draw: Draw, operator: Operator, port: int, shape: Shape) -> Array:
    declared = operator.schema.inputs[port]
    dtype = draw.dtype if draw.dtype in declared.dtypes else declared.dtypes[0]
    return draw.valid(operator.label, declared.name, shape, dtype)


def _by_schema(operator: Operator, draw: Draw) -> Arguments:
    schema = operator.schema
    arguments: Arguments = {
        python_name(schema.inputs[port].name): _operand(draw, operator, port, shape)
        for port, shape in enumerate(_shapes(draw, len(schema.inputs)))
    }
    for name, attr in schema.attrs.items():
        if attr.kind is Kind.FLOAT and (attr.required or draw.integer(0, 2) == 0):
            arguments[name] = draw.choice(0.25, 1.5, 2.0)
    return arguments


@sampler("AddN", dtypes=_USUAL)
def _add_n(draw: Draw) -> Arguments:
    shape, count = draw.shape(), draw.integer(1, 3)
    return {"x": [draw.tensor(shape) for _ in range(count)], "N": count}


@sampler("Cast", dtypes=(*_USUAL, bool_))
def _cast(draw: Draw) -> Arguments:
    target = draw.choice(float16, float32, draw.choice(*BASIC))
    return {"x": draw.tensor(draw.shape(), scale=50), "dst_type": target.name}


@sampler("BiasAdd", dtypes=_USUAL)
def _bias_add(draw: Draw) -> Arguments:
    shape = draw.shape(2, 4)
    data_format, channels = draw.choice(("NHWC", shape[-1]), ("NCHW", shape[1]))
    return {"x": draw.tensor(shape), "bias": draw.tensor([channels]), "data_format": data_format}


@sampler("Select", dtypes=_USUAL)
def _select(draw: Draw) -> Arguments:
    shape = draw.shape()
    condition = draw.tensor(draw.choice(shape, shape[:1], ()), bool_)
    return {"condition": condition, "x1": draw.tensor(shape), "x2": draw.tensor(shape)}


@sampler("fused.Elementwise", dtypes=DEVICE_FLOATS)
def _fused(draw: Draw) -> Arguments:
    x = TensorSpec((), draw.dtype)
    mask = x.with_dtype(bool_)

    def link(label: str, operands: Ints, *specs: TensorSpec, **attrs: Any) -> Link | None:
        return link_of(resolve(lookup(label), specs, attrs), operands)

    arithmetic = (link("Mul", (0, 1), x, x), link("Add", (2, 1), x, x), link("Relu", (3,), x))
    choice = (
        link("Less", (0, 1), x, x),
        link("Muls", (0,), x, value=0.5),
        link("SelectV2", (2, 3, 1), mask, x, x),
        link("Cast", (4,), x, dst_type=float16),
    )
    inputs = [draw.tensor(shape) for shape in _shapes(draw, 2)]
    return {"x": inputs, "chain": draw.choice(arithmetic, choice)}


# The declaration says all that is needed of any other operator whose inputs broadcast.
for _operator in operators(fused=True):
    if (_operator.base or _operator).broadcasts and _operator.label not in SAMPLERS:
        _schema = _operator.schema
        _dtypes = tuple(dtype for dtype in _USUAL if dtype in _schema.outputs[0].dtypes)
        _fed = tuple(dtype for dtype in _USUAL if dtype in _schema.inputs[0].dtypes)
        sampler(_operator.label, dtypes=_fed or _dtypes)(partial(_by_schema, _operator))
