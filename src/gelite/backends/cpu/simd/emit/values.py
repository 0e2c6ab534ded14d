"""The three types that kernels add to Numba's, and the way to define an operation on them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from gelite.backends.cpu.simd.target import LANES, REGISTER_BITS
from gelite.core.dtypes import DType, compute_dtype, int4, int8

NumbaType: TypeAlias = Any
IR: TypeAlias = Any

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
ADDRESS = I8.as_pointer()


class VectorType(types.Type):  # type: ignore[misc]
    """`LANES` numbers, or with boolean lanes, a mask."""

    def __init__(self, element: NumbaType) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


class PointerType(types.Type):  # type: ignore[misc]
    """The address of elements that are stored as `storage`, and computed with as `element`."""

    def __init__(self, storage: DType) -> None:
        self.storage = storage
        self.element = from_dtype(int8 if storage == int4 else compute_dtype(storage))
        super().__init__(f"Pointer({storage.name})")


class SpanType(types.Type):  # type: ignore[misc]
    """An offset and a count of lanes. A count of `LANES` or more means all of them."""


span_type = SpanType("Span")
SPAN = ir.LiteralStructType([I64, I64])


def scalar_ir(element: NumbaType) -> IR:
    if isinstance(element, types.Float):
        return ir.FloatType() if element.bitwidth == 32 else ir.DoubleType()
    return I1 if isinstance(element, types.Boolean) else ir.IntType(element.bitwidth)


def vector_ir(element: NumbaType) -> IR:
    return ir.VectorType(scalar_ir(element), LANES)


def represent(numba_class: type, as_ir: Callable[[Any], IR]) -> None:
    register_model(numba_class)(lambda dmm, kind: models.PrimitiveModel(dmm, kind, as_ir(kind)))


represent(VectorType, lambda kind: vector_ir(kind.element))
represent(PointerType, lambda kind: ADDRESS)
represent(SpanType, lambda kind: SPAN)


@dataclass(frozen=True)
class Typed:
    """An argument of a primitive: its code and its Numba type."""

    ir: IR
    type: NumbaType

    @property
    def element(self) -> NumbaType:
        return element_of(self.type)


def element_of(kind: NumbaType) -> NumbaType:
    """The number type of a vector, a pointer, a scalar, or a class such as `np.float32`."""
    if isinstance(kind, VectorType | PointerType):
        return kind.element
    return kind.instance_type if isinstance(kind, types.NumberClass) else types.unliteral(kind)


class Emitter:
    """An IR builder, with the conversions that primitives share."""

    def __init__(self, context: Any, builder: Any, result: NumbaType) -> None:
        self.context = context
        self.b = builder
        self.result = result

    def vector(self, value: Typed, element: NumbaType) -> IR:
        """A vector or a scalar as a vector of `element`."""
        if isinstance(value.type, VectorType):
            return self.convert(value.ir, value.element, element)
        return self.splat(self.scalar(value, element))

    def scalar(self, value: Typed, element: NumbaType = types.int64) -> IR:
        return self.context.cast(self.b, value.ir, value.type, element)

    def splat(self, scalar: IR) -> IR:
        empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
        return self.shuffle(self.b.insert_element(empty, scalar, I32(0)), empty, [0] * LANES)

    def shuffle(self, first: IR, second: IR, lanes: Sequence[int]) -> IR:
        return self.b.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))

    def convert(self, vector: IR, source: NumbaType, element: NumbaType) -> IR:
        """A vector's values in another number type."""
        b, to = self.b, vector_ir(element)
        from_float, to_float = isinstance(source, types.Float), isinstance(element, types.Float)
        if vector.type == to:
            return vector
        if isinstance(element, types.Boolean):
            compare = b.fcmp_unordered if from_float else b.icmp_unsigned
            return compare("!=", vector, vector.type(None))
        signed = getattr(source, "signed", False)
        if from_float != to_float:
            if to_float:
                return (b.sitofp if signed else b.uitofp)(vector, to)
            return (b.fptosi if element.signed else b.fptoui)(vector, to)
        if element.bitwidth < getattr(source, "bitwidth", 1):
            return (b.fptrunc if to_float else b.trunc)(vector, to)
        return (b.fpext if to_float else b.sext if signed else b.zext)(vector, to)

    def call(self, name: str, result: IR, *arguments: IR) -> IR:
        """Call an LLVM intrinsic or a C function."""
        shape = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.b.call(cgutils.get_or_insert_function(self.b.module, shape, name), arguments)

    def lanewise(self, name: str, *vectors: IR) -> IR:
        """Call `llvm.<name>`, whose operands and result have one type."""
        return self.call(f"llvm.{name}.{suffix(vectors[0].type)}", vectors[0].type, *vectors)

    def tuple(self, *items: IR) -> IR:
        return self.context.make_tuple(self.b, self.result, items)


def by_register(e: Emitter, function: Callable[..., IR], *vectors: IR) -> IR:
    """An instruction of the machine's own width, on vectors of `32 * LANES` bits."""
    count = 32 * LANES // REGISTER_BITS
    if count == 1:
        return function(*vectors)

    def part(vector: IR, index: int) -> IR:
        lanes = vector.type.count // count
        return e.shuffle(vector, vector, range(index * lanes, (index + 1) * lanes))

    low, high = (function(*(part(vector, index) for vector in vectors)) for index in range(count))
    return e.shuffle(low, high, range(LANES))


def suffix(vector: IR) -> str:
    """How an overloaded intrinsic's name spells a vector type: `v16f32`."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def constant(kind: IR, value: float) -> IR:
    """`value` as an IR scalar, or in every lane of an IR vector."""
    return kind([value] * kind.count) if isinstance(kind, ir.VectorType) else kind(value)


Emit: TypeAlias = Callable[..., IR]
Typer: TypeAlias = Callable[..., NumbaType]


def define(function: Any, returns: Typer, emit: Emit, *patterns: tuple[Any, ...]) -> None:
    """Teach Numba `function`. `returns` maps argument types to the result's, or to None if they
    do not fit; `emit` gets an `Emitter` and a `Typed` for each argument."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: tuple[NumbaType, ...], keywords: Any) -> Any:
            result = returns(*arguments)
            return None if result is None or keywords else signature(result, *arguments)

    def lower(context: Any, builder: Any, typed: Any, arguments: Sequence[IR]) -> IR:
        emitter = Emitter(context, builder, typed.return_type)
        code = emit(emitter, *map(Typed, arguments, typed.args))
        return context.get_dummy_value() if typed.return_type == types.none else code

    infer_global(function, types.Function(Template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(lower)


def primitive(returns: Typer) -> Callable[[Emit], Callable[..., Any]]:
    """Make an emitting function callable from kernels, without its first parameter."""

    def decorate(emit: Emit) -> Callable[..., Any]:
        @functools.wraps(emit)
        def function(*arguments: Any) -> Any:
            raise TypeError(f"{emit.__name__} can be called only inside a kernel")

        vars(function)["returns"] = returns  # which marks it as a primitive
        define(function, returns, emit)
        return function

    return decorate


def like_vectors(*arguments: NumbaType) -> NumbaType:
    """The type that the vectors among the arguments share. Scalars adapt to it; vectors do not."""
    vectors = {kind for kind in arguments if isinstance(kind, VectorType)}
    scalars = (kind for kind in arguments if not isinstance(kind, VectorType))
    fits = all(isinstance(kind, types.Number | types.Boolean) for kind in scalars)
    return vectors.pop() if len(vectors) == 1 and fits else None


def always(result: NumbaType) -> Typer:
    return lambda *arguments: result
