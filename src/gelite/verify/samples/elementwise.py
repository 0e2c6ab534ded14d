"""Cases of the elementwise operators."""

from functools import partial

from gelite.core.attributes import Kind
from gelite.core.dtypes import (
    BASIC,
    DEVICE_FLOATS,
    Array,
    bool_,
    float16,
    float32,
    int32,
    is_float,
)
from gelite.core.registry import lookup
from gelite.core.schema import Schema, python_name
from gelite.core.tensor_spec import Shape
from gelite.ops.elementwise.declaring import BROADCASTING
from gelite.verify.samples.drawing import Arguments, Draw, sampler

_USUAL = (*DEVICE_FLOATS, int32)
_DIVISORS = {
    ("Div", "x2"), ("RealDiv", "x2"), ("FloorDiv", "x2"), ("FloorMod", "x2"), ("Reciprocal", "x"),
}  # fmt: skip
_POSITIVE = {("Sqrt", "x"), ("Rsqrt", "x"), ("Log", "x"), ("Pow", "x1")}
_OWN_SAMPLERS = {"AddN", "Cast"}

_PROGRAMS = [
    ["Mul 0 1", "Add 2 1", "Relu 3"],
    ["Less 0 1", "Muls 0 value=0.5", "SelectV2 2 3 1", "Cast 4 dst_type=float16"],
]


def _shapes(draw: Draw, count: int) -> list[Shape]:
    """Shapes that broadcast, of which one is the result's."""
    shape = draw.shape()
    shapes = [draw.choice(shape, draw.broadcastable(shape)) for _ in range(count)]
    shapes[draw.integer(0, count - 1)] = shape
    return shapes


def _operand(draw: Draw, schema: Schema, port: int, shape: Shape) -> Array:
    place = (schema.name, schema.inputs[port].name)
    if schema.inputs[port].dtypes == (bool_,):
        return draw.tensor(shape, bool_)
    if place in _POSITIVE:
        return draw.uniform(shape, 0.1, 4)
    if place in _DIVISORS and not is_float(draw.dtype):
        return draw.integers(shape, 1, 9)
    return draw.tensor(shape)


def _by_schema(schema: Schema, draw: Draw) -> Arguments:
    arguments: Arguments = {
        python_name(schema.inputs[port].name): _operand(draw, schema, port, shape)
        for port, shape in enumerate(_shapes(draw, len(schema.inputs)))
    }
    for name, attr in schema.attrs.items():
        if attr.kind is Kind.FLOAT and (attr.required or draw.integer(0, 2) == 0):
            arguments[name] = draw.choice(0.25, 1.5, 2.0)
    return arguments


for _name in sorted((BROADCASTING | {"AddV2", "Relu6D"}) - _OWN_SAMPLERS):
    _schema = lookup(_name).schema
    _dtypes = tuple(dtype for dtype in _USUAL if dtype in _schema.outputs[0].dtypes)
    _fed = tuple(dtype for dtype in _USUAL if dtype in _schema.inputs[0].dtypes)
    sampler(_name, dtypes=_fed or _dtypes)(partial(_by_schema, _schema))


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
    inputs = [draw.tensor(shape) for shape in _shapes(draw, 2)]
    return {"x": inputs, "program": draw.choice(*_PROGRAMS)}
