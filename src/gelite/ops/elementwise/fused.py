"""Several elementwise operators as one, which reads and writes memory once.

A graph pass asks `fusable` of each call, and writes the program with `step_of`.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from gelite.core.attributes import Attr, Kind
from gelite.core.call import Call, flatten, resolve
from gelite.core.dtypes import DEVICE_FLOATS, Array, bool_
from gelite.core.errors import ArgumentError
from gelite.core.operator import Generation, Grade
from gelite.core.plan import FunctionPlan
from gelite.core.registry import lookup, operator
from gelite.core.rules import broadcast_shape
from gelite.core.schema import Input, Output
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.elementwise.declaring import BROADCASTING

_DTYPES = (*DEVICE_FLOATS, bool_)


class Step(NamedTuple):
    """One operator of a program, and the numbers of the values that it reads."""

    call: Call
    operands: tuple[int, ...]


def fits_float32(name: str, attrs: Mapping[str, Any]) -> bool:
    """Whether float32 arithmetic comes within a few ulp of this operator's reference."""
    if name in ("Exp", "Log"):
        return (attrs["base"], attrs["scale"], attrs["shift"]) == (-1, 1, 0)
    return name not in ("FloorDiv", "FloorMod")


def fusable(call: Call) -> bool:
    """Whether `call` can be a step of `fused.Elementwise`."""
    worker = call.base or call
    name = worker.operator.label
    return (
        name in BROADCASTING
        and fits_float32(name, worker.attrs)
        and len(flatten(worker.inputs)) == len(flatten(call.inputs))
        and all(spec.dtype in _DTYPES for spec in (*flatten(call.inputs), *call.outputs) if spec)
    )


def step_of(call: Call, operands: Sequence[int]) -> str:
    """A fusable call as a step. `operands` numbers its inputs, without the absent ones."""
    worker = call.base or call
    return " ".join([worker.operator.name, *map(str, operands), *_settings(worker)])


def _settings(call: Call) -> list[str]:
    return [
        f"{name}={call.attrs[name]}"
        for name, attr in call.operator.schema.attrs.items()
        if attr.kind in (Kind.FLOAT, Kind.TYPE)
        and (attr.required or call.attrs[name] != attr.as_stored(attr.default))
    ]


def steps_of(program: Sequence[str], inputs: Sequence[TensorSpec]) -> Iterator[Step]:
    """Read a program, and check each step as if it were called alone."""
    values = list(inputs)
    for text in program:
        try:
            step = _read_step(text, values)
        except (ValueError, IndexError) as error:
            raise ArgumentError(f"program has a bad step {text!r}: {error}") from None
        values += step.call.outputs
        yield step


def _read_step(text: str, values: Sequence[TensorSpec]) -> Step:
    name, *words = text.split()
    stepped = lookup(name)
    operands = tuple(int(word) for word in words if word.isdecimal())
    settings = dict(word.split("=") for word in words if not word.isdecimal())
    attrs = {
        key: float(value) if stepped.schema.attr(key).kind is Kind.FLOAT else value
        for key, value in settings.items()
    }
    specs = tuple(values[number] for number in operands)
    dynamic = any(port.dynamic for port in stepped.schema.inputs)
    call = resolve(stepped, (specs,) if dynamic else specs, attrs)
    if call.base or not fusable(call):
        raise ArgumentError("it cannot be fused")
    return Step(call, operands)


def _infer(x: tuple[TensorSpec, ...], *, program: tuple[str, ...]) -> TensorSpec:
    if not program:
        raise ArgumentError("program must have a step, got none")
    *_, last = steps_of(program, x)
    result = last.call.outputs[0]
    if broadcast_shape(y=result, **{f"x{i}": spec for i, spec in enumerate(x)}) != result.shape:
        raise ArgumentError("program must read every input on the way to its last step")
    return result


@lru_cache(maxsize=256)
def _plans_of(
    program: tuple[str, ...], inputs: tuple[TensorSpec, ...]
) -> list[tuple[FunctionPlan, tuple[int, ...]]]:
    steps = steps_of(program, inputs)
    return [(FunctionPlan.of_reference(call), operands) for call, operands in steps]


@operator(
    "Elementwise",
    inputs=[Input("x", _DTYPES, dynamic=True)],
    outputs=[Output("y", _DTYPES)],
    attrs=[Attr("program", Kind.STRINGS)],
    infer=_infer,
    widen=False,
    grade=Grade.DECIDED,
    generation=Generation.FUSED,
)
def run_program(x: tuple[Array, ...], *, program: tuple[str, ...]) -> Array:
    """A chain or tree of elementwise operators over the inputs `x`, which broadcast.

    Values are numbered: first the inputs, then the result of each step of `program`. A step is an
    operator's name, the numbers of its inputs, and its attributes; the last one gives `y`. So
    `["Mul 0 1", "Swish 2 scale=1.5", "Cast 3 dst_type=float16"]` takes two inputs. Each step
    rounds to its own dtype, as it would alone.
    """
    values = list(x)
    for plan, operands in _plans_of(program, tuple(map(TensorSpec.of, x))):
        given = iter(operands)
        inputs = tuple(spec and values[next(given)] for spec in flatten(plan.call.inputs))
        values += plan.run(inputs)
    return values[-1]
