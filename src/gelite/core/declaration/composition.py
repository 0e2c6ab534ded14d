"""Operators that are written as a few calls of others.

Note: compositions
------------------
    @composed("GLU", inputs=[Input("x", FLOATS)], outputs=[Output("y", like="x")], ...)
    def glu(x: Traced, *, dim: int) -> Traced:
        first, second = op.outputs("Split", dim, x, num_split=2)
        return first * op.Sigmoid(second)

The function is traced (see `gelite.core.tracing`) once for each set of shapes. The operator thereby
has the shape rules and kernels of its parts, and they fuse with each other and, in a graph, with
their neighbours. Give `infer` too where their refusals would puzzle a user, or where the function
asks for a shape: until all of that is known, the ranks of its results are not.

It rounds once, as any other operator. 16-bit inputs arrive as float32, and results go back to the
dtype that `infer` gives, or else that of the input which they are declared like. The reference
keeps float64 between the parts. With `widen=False`, tensors come as they are, and each part rounds.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, Unpack

import numpy as np

from gelite.core.call import ByPort, Call, flatten
from gelite.core.declaration.attributes import Attr
from gelite.core.declaration.operator import Grade, Operator, Options
from gelite.core.declaration.registry import family_of, register
from gelite.core.declaration.schema import Input, Output, Schema
from gelite.core.dtypes import HALVES, Array, DType, float32, float64, is_float
from gelite.core.tensor_spec import TensorSpec
from gelite.core.tracing import Traced, Tracer, constant

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Part(NamedTuple):
    """One call in a composition. `inputs` is flat, with None for an absent one."""

    call: Call
    inputs: tuple[int | None, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True)
class Composition:
    """Tensors are numbered, beginning with the flat inputs. `specs` describes them all.

    `constants` has their data before it was rounded to the dtype of the spec.
    """

    specs: Sequence[TensorSpec | None]
    constants: Mapping[int, Array]
    parts: Sequence[Part]
    results: tuple[int, ...]


class _CompositionTracer(Tracer):
    """Numbers the tensors. A tensor's `producer` is its number."""

    def __init__(self) -> None:
        self.specs: list[TensorSpec | None] = []
        self.constants: dict[int, Array] = {}
        self.parts: list[Part] = []

    def inputs(self, port: Any) -> Any:
        if isinstance(port, tuple):
            return tuple(map(self.inputs, port))
        if port is None:
            return self.specs.append(None)
        return self._tensor(port)

    def record(self, call: Call, inputs: Sequence[Traced | None]) -> tuple[Traced, ...]:
        # Each gets a spec of its own, as a variant tells its inputs apart by identity.
        outputs = tuple(self._tensor(spec.with_shape(spec.shape)) for spec in call.outputs)
        numbers = tuple(x.producer if x else None for x in inputs)
        self.parts.append(Part(call, numbers, tuple(x.producer for x in outputs)))
        return outputs

    def record_constant(self, spec: TensorSpec, unrounded: Any) -> Traced:
        rounded = np.array(spec.value)
        exact = np.array(unrounded, float64) if is_float(spec.dtype) else rounded
        exact.flags.writeable = rounded.flags.writeable = False
        self.constants[len(self.specs)] = exact
        return self._tensor(TensorSpec(spec.shape, spec.dtype, rounded))

    def _tensor(self, spec: TensorSpec) -> Traced:
        self.specs.append(spec)
        return Traced(spec, len(self.specs) - 1)


def composition_of(call: Call) -> Composition:
    """The parts of a call whose operator has `decompose`."""
    return _trace(call.operator, call.inputs, call.keywords, [x.dtype for x in call.outputs])


def _trace(
    operator: Operator,
    inputs: ByPort[TensorSpec],
    keywords: Mapping[str, Any],
    dtypes: Sequence[DType] | None,
) -> Composition:
    assert operator.decompose is not None
    tracer = _CompositionTracer()
    ports = tuple(map(tracer.inputs, inputs))
    with tracer.recording():
        given = tuple(map(_widened, operator.schema.inputs, ports)) if operator.widen else ports
        returned = operator.decompose(*given, **keywords)
        results = [returned] if isinstance(returned, Traced) else list(returned)
        if dtypes is None:
            dtypes = _narrowed(operator.schema, ports, results)
        numbers = tuple(x.astype(dtype).producer for x, dtype in zip(results, dtypes, strict=True))
    return Composition(tracer.specs, tracer.constants, _needed(tracer.parts, numbers), numbers)


def _widened(port: Input, given: Any) -> Any:
    if isinstance(given, tuple):
        return tuple(_widened(port, x) for x in given)
    if given is None or given.dtype not in HALVES:
        return given
    if port.by_value and given.spec.value is not None:
        return constant(given.spec.value, float32)
    return given.astype(float32)


def _narrowed(schema: Schema, inputs: ByPort[Traced], results: Sequence[Traced]) -> list[DType]:
    """The dtype of each result, which for a float32 one may be that of a 16-bit input."""
    fed = {port.name: flatten([x]) for port, x in zip(schema.inputs, inputs, strict=True) if x}
    spare = len(results) - len(schema.outputs)
    ports = [port for port in schema.outputs for _ in range(1 + spare * port.dynamic)]
    leaders = {name: iter(tensors) for name, tensors in fed.items()}
    dtypes = []
    for port, result in zip(ports, results, strict=True):
        like = result.dtype
        if port.like in fed:
            first = fed[port.like][0]
            like = (next(leaders[port.like], first) if port.dynamic else first).dtype
        dtypes.append(like if like in HALVES and result.dtype == float32 else result.dtype)
    return dtypes


def _needed(parts: Sequence[Part], results: Sequence[int]) -> list[Part]:
    live: set[int | None] = set(results)
    kept = []
    for part in reversed(parts):
        if not live.isdisjoint(part.outputs):
            live.update(part.inputs)
            kept.append(part)
    return kept[::-1]


def composed(
    name: str,
    *,
    inputs: Sequence[Input],
    outputs: Sequence[Output],
    grade: Grade,
    attrs: Sequence[Attr] = (),
    infer: Callable[..., Any] | None = None,
    **options: Unpack[Options],
) -> Callable[[_Function], _Function]:
    """Declare an operator by its composition, which the note above describes.

    One that should have a reference of its own passes `decompose=` to `operator` instead.
    """

    def declare(decompose: _Function) -> _Function:
        def infer_from_parts(*specs: Any, **keywords: Any) -> list[TensorSpec | None]:
            composition = _trace(declared, specs, keywords, None)
            return [
                x and x.with_shape(x.shape)
                for x in map(composition.specs.__getitem__, composition.results)
            ]

        options["decompose"] = decompose
        declared = register(
            Operator(
                Schema.of(name, inputs, outputs, attrs),
                family_of(decompose),
                inspect.getdoc(decompose) or "",
                grade,
                infer=infer or infer_from_parts,
                **options,
            )
        )
        return decompose

    return declare
