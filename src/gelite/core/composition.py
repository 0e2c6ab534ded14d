"""Operators that are written as a few calls of others.

Note: compositions
------------------
    @composed("GLU", inputs=[Input("x", FLOATS)], outputs=[Output("y", like="x")], ...)
    def glu(x: Traced, *, dim: int) -> Traced:
        first, second = op.Split(dim, x, num_split=2)
        return first * op.Sigmoid(second)

The function runs on `Traced` tensors, once for each set of shapes, and what it calls through `op`
is recorded. The operator thereby has the shape rules and kernels of its parts, and they fuse with
each other and, in a graph, with their neighbours. Give `infer` too where their refusals would
puzzle a user. A Python number takes the dtype of the tensor that its port is tied to.

It rounds once, as any other operator. 16-bit inputs arrive as float32, and results go back to the
dtype that `infer` gives, or else that of the input which they are declared like. The reference
keeps float64 between the parts. With `widen=False`, tensors come as they are, and each part rounds.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar, Unpack

import numpy as np

from gelite.core.attributes import Attr
from gelite.core.call import ByPort, Call, flatten, resolve
from gelite.core.dtypes import HALVES, Array, DType, float32, float64, is_float, round_to
from gelite.core.operator import Grade, Operator, Options
from gelite.core.registry import family_of, lookup, register
from gelite.core.schema import Input, Output, Schema
from gelite.core.sizes import array_of_sizes
from gelite.core.tensor_spec import NotKnownYet, Shape, TensorSpec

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


def _binary(label: str, *, swapped: bool = False) -> Callable[["Traced", Any], "Traced"]:
    def method(self: "Traced", other: Any) -> "Traced":
        result: Traced = op(label, other, self) if swapped else op(label, self, other)
        return result

    return method


@dataclass(frozen=True, eq=False)
class Traced:
    """A tensor in a composition. It has Python's arithmetic and `<`, `>`, `<=`, `>=`."""

    spec: TensorSpec
    number: int
    tracer: "_Tracer"

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def rank(self) -> int:
        return self.spec.rank

    @property
    def shape(self) -> Shape:
        """Asking makes the ranks of the results unknown until all of these sizes are known."""
        if not self.spec.known:
            raise NotKnownYet
        return self.spec.shape

    def ints(self) -> tuple[int, ...]:
        """The data of an input that is `by_value`."""
        return self.spec.ints()

    def astype(self, dtype: DType) -> "Traced":
        return self if dtype == self.dtype else op.Cast(self, dst_type=dtype)

    def constant(self, value: Any, dtype: DType | None = None) -> "Traced":
        """`value` as a tensor of this composition, by default of this one's dtype."""
        return self.tracer.constant(value, dtype or self.dtype)

    def __neg__(self) -> "Traced":
        return op.Neg(self)  # type: ignore[no-any-return]

    __array_ufunc__ = None  # so that `array * traced` comes here too
    __add__, __radd__ = _binary("Add"), _binary("Add", swapped=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swapped=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("RealDiv"), _binary("RealDiv", swapped=True)
    __lt__, __le__ = _binary("Less"), _binary("LessEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")


class _Tracer:
    def __init__(self) -> None:
        self.specs: list[TensorSpec | None] = []
        self.constants: dict[int, Array] = {}
        self.parts: list[Part] = []

    def tensor(self, spec: TensorSpec) -> Traced:
        self.specs.append(spec)
        return Traced(spec, len(self.specs) - 1, self)

    def inputs(self, port: Any) -> Any:
        if isinstance(port, tuple):
            return tuple(map(self.inputs, port))
        if port is None:
            return self.specs.append(None)
        return self.tensor(port)

    def constant(self, value: Any, dtype: DType) -> Traced:
        if is_float(dtype):
            exact = np.array(value, float64)
            rounded = round_to(exact, dtype)
        else:
            exact = rounded = array_of_sizes(value, dtype)
        exact.flags.writeable = rounded.flags.writeable = False
        self.constants[len(self.specs)] = exact
        return self.tensor(TensorSpec(rounded.shape, dtype, rounded))

    def call(self, operator: Operator, given: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
        ports = operator.schema.inputs
        fed = {
            port.name: tuple(x) if port.dynamic else x
            for port, x in zip(ports, given, strict=False)
            if x is not None
        }
        inputs = [self._accept(port, fed.get(port.name), ports, fed) for port in ports]
        specs = (tuple(x.spec for x in p) if isinstance(p, tuple) else p and p.spec for p in inputs)
        call = resolve(operator, tuple(specs), attrs)
        # Each gets a spec of its own, as a variant tells its inputs apart by identity.
        outputs = tuple(self.tensor(spec.with_shape(spec.shape)) for spec in call.outputs)
        numbers = tuple(x and x.number for x in flatten(inputs))
        self.parts.append(Part(call, numbers, tuple(x.number for x in outputs)))
        dynamic = any(port.dynamic for port in operator.schema.outputs)
        return outputs if dynamic or len(outputs) > 1 else outputs[0]

    def _accept(self, port: Input, x: Any, ports: Sequence[Input], fed: Mapping[str, Any]) -> Any:
        if port.dynamic:
            single = replace(port, dynamic=False)
            return tuple(self._accept(single, item, ports, fed) for item in x or ())
        if x is None or isinstance(x, Traced):
            return x
        leader = port.like or port.name
        tied = flatten(fed.get(p.name) for p in ports if leader in (p.name, p.like))
        dtype = next((each.dtype for each in tied if isinstance(each, Traced)), None)
        if dtype is None:
            array = np.asarray(x)
            dtype = array.dtype if array.dtype in port.dtypes else port.dtypes[0]
            dtype = float32 if dtype == float64 and not isinstance(x, np.ndarray) else dtype
        return self.constant(x, dtype)


class _Operators:
    """`op.Add(x, 1)`, or `op("later.Scale", x, ...)`. Several outputs come as a tuple."""

    def __call__(self, label: str, /, *inputs: Any, **attrs: Any) -> Any:
        items = flatten(tuple(x) if isinstance(x, list) else x for x in inputs)
        tracer = next(item.tracer for item in items if isinstance(item, Traced))
        return tracer.call(lookup(label), inputs, attrs)

    def __getattr__(self, label: str) -> Callable[..., Any]:
        return partial(self, label)


op = _Operators()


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
    tracer = _Tracer()
    ports = tuple(map(tracer.inputs, inputs))
    given = tuple(map(_widened, operator.schema.inputs, ports)) if operator.widen else ports
    returned = operator.decompose(*given, **keywords)
    results = [returned] if isinstance(returned, Traced) else list(returned)
    if dtypes is None:
        dtypes = _narrowed(operator.schema, ports, results)
    numbers = tuple(x.astype(dtype).number for x, dtype in zip(results, dtypes, strict=True))
    return Composition(tracer.specs, tracer.constants, _needed(tracer.parts, numbers), numbers)


def _widened(port: Input, given: Any) -> Any:
    if isinstance(given, tuple):
        return tuple(_widened(port, x) for x in given)
    if given is None or given.dtype not in HALVES:
        return given
    if port.by_value and given.spec.value is not None:
        return given.constant(given.spec.value, float32)
    return given.astype(float32)


def _narrowed(schema: Schema, inputs: ByPort[Traced], results: Sequence[Traced]) -> list[DType]:
    """The dtype of each result, which for a float32 one may be that of a 16-bit input."""
    fed = {port.name: flatten([x]) for port, x in zip(schema.inputs, inputs, strict=True) if x}
    spare = len(results) - len(schema.outputs)
    ports = [port for port in schema.outputs for _ in range(1 + spare * port.dynamic)]
    dtypes = []
    for port, result in zip(ports, results, strict=True):
        like = fed[port.like][0].dtype if port.like in fed else result.dtype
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
