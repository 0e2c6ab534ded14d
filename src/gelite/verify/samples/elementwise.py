"""Cases of the elementwise operators."""

import re
from functools import partial
from typing import Any

from gelite.core.call import resolve
from gelite.core.declaration.attributes import Kind
from gelite.core.declaration.operator import Operator
from gelite.core.declaration.registry import lookup, operators
from gelite.core.declaration.schema import python_name
from gelite.core.dtypes import (
    BASIC,
    COMPLEXES,
    DEVICE_FLOATS,
    Array,
    bool_,
    float16,
    float32,
    int32,
)
from gelite.core.rules import Ints
from gelite.core.tensor_spec import Shape, TensorSpec
from gelite.ops.elementwise.foreach import is_per_item
from gelite.ops.elementwise.fused import Link, link_of
from gelite.ops.elementwise.rounding import DEVICE_ROUND, ROUNDINGS
from gelite.ops.operands import with_dim
from gelite.ops.parts import halved_shape
from gelite.verify.samples.draw import SAMPLERS, Arguments, Draw, largest, largest_of, sampler
from gelite.verify.samples.forms import COMPUTED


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
        if schema.inputs[port].name != "tanhx" or draw.flag()
    }
    usual = draw.flag()
    for name, attr in schema.attrs.items():
        if attr.check and attr.check.options and attr.kind is Kind.FLOAT:
            continue
        if attr.kind is Kind.FLOAT and (attr.required or (not usual and draw.integer(0, 2))):
            arguments[name] = draw.choice(0.25, 1.5, 2.0)
        elif attr.kind is Kind.BOOL:
            arguments[name] = draw.flag()
    return arguments


def _with_attr(label: str, name: str, *values: Any) -> None:
    operator = lookup(label)
    sampler(label, dtypes=DEVICE_FLOATS)(
        lambda draw: {**_by_schema(operator, draw), name: draw.choice(*values)}
    )


_with_attr("GeluGradV2", "approximate", "none", "tanh")
_with_attr("LogAddExp", "base", -1.0, 2.0)
_with_attr("Logit", "eps", -1.0, 0.2)
_with_attr("LogitGrad", "eps", -1.0, 0.2)
_with_attr("GeluV2", "approximate", "none", "tanh")
_with_attr(DEVICE_ROUND, "rounding", *ROUNDINGS)
_with_attr("Round", "decimals", 0, 0, 1, -1)


@sampler("SwiGlu")
@sampler("GLU", dtypes=DEVICE_FLOATS)
def _glu(draw: Draw) -> Arguments:
    shape = draw.shape()
    axis = draw.integer(0, len(shape) - 1)
    x = draw.tensor(with_dim(shape, axis, 2 * shape[axis]))
    return {"x": x, "dim": axis - draw.choice(0, len(shape))}


@sampler("GeGluV2")
def _ge_glu(draw: Draw) -> Arguments:
    return {**_glu(draw), "approximate": draw.integer(0, 1), "activate_left": draw.flag()}


@sampler("GLUGrad", dtypes=DEVICE_FLOATS)
def _glu_gradient(draw: Draw) -> Arguments:
    arguments = _glu(draw)
    half = halved_shape(TensorSpec.of(arguments["x"]), arguments["dim"])
    return {**arguments, "y_grad": draw.tensor(half)}


def _prelu_weights(draw: Draw, shape: Shape) -> Array:
    return draw.tensor(draw.choice(draw.broadcastable(shape), shape[1:2]))


@sampler("PRelu")
def _prelu(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {"x": draw.tensor(shape), "weight": _prelu_weights(draw, shape)}


@sampler("PReluGrad", dtypes=DEVICE_FLOATS, terms=largest_of("grads"))
def _prelu_gradient(draw: Draw) -> Arguments:
    shape = draw.shape()
    weights = _prelu_weights(draw, shape)
    return {"grads": draw.tensor(shape), "features": draw.tensor(shape), "weights": weights}


def _foreach(operator: Operator, draw: Draw) -> Arguments:
    shapes = [draw.shape() for _ in range(draw.integer(1, 3))]
    arguments: Arguments = {}
    for place, port in enumerate(operator.schema.inputs):
        if port.dynamic:
            arguments[port.name] = [_operand(draw, operator, place, shape) for shape in shapes]
        else:
            shape = (
                (len(shapes),) if is_per_item(operator.name, port.name) else draw.choice((), (1,))
            )
            arguments[port.name] = _operand(draw, operator, place, shape)
    return arguments


def _largest_input(arguments: Arguments) -> float:
    lists = (x for x in arguments.values() if isinstance(x, list))
    return max(largest(item) for items in lists for item in items)


@sampler("Real", "Imag", dtypes=COMPLEXES)
def _complex_part(draw: Draw) -> Arguments:
    return {"input": draw.tensor(draw.shape())}


@sampler("AddN", dtypes=COMPUTED)
def _add_n(draw: Draw) -> Arguments:
    shape, count = draw.shape(), draw.integer(1, 3)
    return {"x": [draw.tensor(shape) for _ in range(count)], "N": count}


@sampler("Cast", dtypes=(*COMPUTED, bool_))
def _cast(draw: Draw) -> Arguments:
    target = draw.choice(float16, float32, draw.choice(*BASIC))
    return {"x": draw.tensor(draw.shape(), scale=50), "dst_type": target.name}


@sampler("BiasAdd", dtypes=COMPUTED)
def _bias_add(draw: Draw) -> Arguments:
    shape = draw.shape(2, 4)
    data_format, channels = draw.choice(("NHWC", shape[-1]), ("NCHW", shape[1]))
    return {"x": draw.tensor(shape), "bias": draw.tensor([channels]), "data_format": data_format}


@sampler("Select", dtypes=COMPUTED)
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
    if _operator.name.startswith("Foreach"):
        _dtypes = tuple(
            x for x in (float32, int32, float16) if x in _operator.schema.inputs[0].dtypes
        )
        _terms = _largest_input if re.search("Add|Sub|Lerp", _operator.name) else None
        sampler(_operator.label, dtypes=_dtypes, terms=_terms)(partial(_foreach, _operator))
    elif (_operator.base or _operator).broadcasts and _operator.label not in SAMPLERS:
        _schema = _operator.schema
        _dtypes = tuple(dtype for dtype in COMPUTED if dtype in _schema.outputs[0].dtypes)
        _fed = tuple(dtype for dtype in COMPUTED if dtype in _schema.inputs[0].dtypes)
        sampler(_operator.label, dtypes=_fed or _dtypes)(partial(_by_schema, _operator))
