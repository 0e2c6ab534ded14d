"""Plans: calls made ready to run on one backend, so that a repeated call does no checking."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from gelite.core.call import Call, flatten
from gelite.core.data import memory
from gelite.core.dtypes import (
    Array,
    complex128,
    computable,
    float64,
    is_complex,
    is_float,
    round_to,
)
from gelite.core.errors import ArgumentError, Error, OutOfMemoryError
from gelite.core.rules import shapes_agree
from gelite.core.sizes import Bindings
from gelite.core.tensor_spec import UNKNOWN_RANK, Shape

Tensors: TypeAlias = tuple[Any, ...]
Binder: TypeAlias = Callable[[Bindings], "Plan"]


class Plan(ABC):
    """Runs one `Call`. It keeps nothing between runs, so threads may share it."""

    # True if `run` can write into arrays that the caller supplies, and otherwise makes new ones.
    # When false, the results may be views of the inputs, of any strides.
    fills_outputs = False
    # The flat positions of the inputs whose memory the one output may take, if it has their spec.
    may_overwrite: tuple[int, ...] = ()
    runs_reference = False
    # True if `run` does nothing but launch kernels, so that `Backend.chained` takes it. It then
    # has a source of arrays for each output, and says how much working memory it needs.
    only_launches = False
    is_makeshift = False  # a graph that keeps running would get a faster plan
    allocators: Sequence[Callable[[], Array]] = ()
    temporary_bytes: Sequence[int] = ()
    # If there is one: a function from the inputs to the one result, a new C-contiguous array.
    # It refuses nothing, so an eager call can be just this.
    bare: Callable[..., Array] | None = None

    def __init__(self, call: Call) -> None:
        self.call = call

    @abstractmethod
    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        """Compute the outputs. Refusals do not name the operator; the caller adds that.

        `inputs` is flat (see `flatten`) and must match the call's specs exactly. `outputs` may be
        given only if `fills_outputs`: C-contiguous, writable, and overlapping nothing.
        """

    def binder(self) -> "Binder | None":
        """For a plan made with symbolic dimensions, which cannot run: a function from their
        bindings to one that can. None if each set of sizes must be planned for."""
        return None


def changed(plan: Plan, **fields: Any) -> Plan:
    """A shallow copy with other values in these fields, in a tenth of the time of `copy.copy`."""
    copy = object.__new__(type(plan))
    copy.__dict__ = plan.__dict__ | fields
    return copy


class FunctionPlan(Plan):
    """Calls a function from arrays to arrays, and holds its results to the inferred specs."""

    def __init__(
        self,
        call: Call,
        function: Callable[..., Any],
        prepare: Callable[[Array], Array] | None = None,
    ) -> None:
        super().__init__(call)
        self._function = function
        self._prepare = prepare
        self._keywords = call.keywords
        self._specs = call.outputs

    @staticmethod
    def of_reference(call: Call) -> "FunctionPlan":
        operator = call.operator
        assert operator.reference is not None
        plan = FunctionPlan(call, operator.reference, widened if operator.widen else None)
        plan.runs_reference = True
        return plan

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        keywords = self._keywords if state is None else {**self._keywords, "state": state}
        try:
            with np.errstate(all="ignore"):
                if self._prepare:
                    inputs = tuple(None if x is None else self._prepare(x) for x in inputs)
                returned = self._function(*self.call.by_port(inputs), **keywords)
                return self._as_inferred(returned)
        except MemoryError as error:
            if isinstance(error, Error):
                raise
            raise OutOfMemoryError(f"out of memory: {error}") from None

    def binder(self) -> Binder:
        return lambda at: changed(self, _specs=tuple([x.evaluated(at) for x in self._specs]))

    def _as_inferred(self, returned: Any) -> Tensors:
        specs = self._specs
        values = returned if isinstance(returned, tuple | list) else (returned,)
        if len(values) != len(specs):
            raise ArgumentError(f"the function must return {len(specs)} arrays, got {len(values)}")
        results = tuple(map(round_to, values, (spec.dtype for spec in specs)))
        for index, (result, spec) in enumerate(zip(results, specs, strict=True)):
            shape = spec.shape
            if shape not in (result.shape, UNKNOWN_RANK) and not shapes_agree(result.shape, shape):
                raise ArgumentError(
                    f"output {index} must have the inferred shape {spec.shape}, got {result.shape}"
                )
        return results


def widened(array: Array) -> Array:
    # NumPy sums in the order of memory, which must not depend on how an input came about.
    if is_float(array.dtype):
        return computable(array).astype(float64, order="C", copy=False)
    return array.astype(complex128, order="C", copy=False) if is_complex(array.dtype) else array


class TranslatedPlan(Plan):
    """Runs a variant through the plan of its base operator."""

    def __init__(self, call: Call, base: Plan) -> None:
        super().__init__(call)
        self.fills_outputs, self.runs_reference = base.fills_outputs, base.runs_reference
        self._base = base
        own, wanted = flatten(call.inputs), flatten(base.call.inputs)
        positions = {id(spec): position for position, spec in enumerate(own) if spec}
        # An input that the translation made up comes after the variant's own.
        self._constants = tuple(spec and spec.value for spec in wanted)
        self._sources = [positions.get(id(spec), len(own) + i) for i, spec in enumerate(wanted)]
        if self._sources == list(range(len(own))):
            self.run = base.run  # type: ignore[method-assign]
            self.may_overwrite = base.may_overwrite

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        known = inputs + self._constants
        return self._base.run(tuple(known[source] for source in self._sources), outputs, state)


class CheckedPlan(Plan):
    """Applies the operator's check of the data before anything runs."""

    def __init__(self, plan: Plan, check: Callable[..., None]) -> None:
        super().__init__(plan.call)
        self.fills_outputs, self.runs_reference = plan.fills_outputs, plan.runs_reference
        self.may_overwrite = plan.may_overwrite
        self.unchecked = plan
        self._check = check
        self._keywords = plan.call.keywords

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        self.check(inputs)
        return self.unchecked.run(inputs, outputs, state)

    def check(self, inputs: Tensors) -> None:
        self._check(*self.call.by_port(inputs), **self._keywords)

    def binder(self) -> Binder | None:
        bind = self.unchecked.binder()
        return bind and (lambda at: changed(self, unchecked=bind(at)))


class InPlacePlan(Plan):
    """Updates the mutable inputs, and returns those very arrays among any ordinary outputs.

    A kernel gets each of them twice, as an input and as an output.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.call)
        self.runs_reference = plan.runs_reference
        self._plan = plan
        self._sources = plan.call.updated_inputs
        ports = zip(plan.call.operator.schema.inputs, plan.call.inputs, strict=True)
        self._names = [port.name for port, given in ports for _ in flatten([given])]
        self._mutable = [position for position in self._sources if position is not None]

    def run(self, inputs: Tensors, outputs: Tensors | None = None, state: Any = None) -> Tensors:
        targets = [inputs[position] for position in self._mutable]
        self._require_separate_and_writable(inputs)
        sources = tuple(
            x.copy() if position not in self._mutable and may_overlap(x, targets) else x
            for position, x in enumerate(inputs)
        )
        if self._plan.fills_outputs and all(target.flags.c_contiguous for target in targets):
            outputs = tuple(
                memory.empty(spec.shape, spec.dtype) if position is None else inputs[position]
                for position, spec in zip(self._sources, self.call.outputs, strict=True)
            )
            return self._plan.run(sources, outputs, state)
        results = [
            x if position is not None and x is inputs[position] else apart(x, inputs)
            for position, x in zip(self._sources, self._plan.run(sources, None, state), strict=True)
        ]
        for index, position in enumerate(self._sources):
            if position is not None:
                inputs[position][...] = results[index]
                results[index] = inputs[position]
        return tuple(results)

    def _require_separate_and_writable(self, inputs: Tensors) -> None:
        for position in self._mutable:
            require_writable(self._names[position], inputs[position])
        for first, second in combinations(self._mutable, 2):
            if np.shares_memory(inputs[first], inputs[second]):
                raise ArgumentError(
                    f"{self._names[first]} and {self._names[second]} are updated in place, "
                    "so they must not overlap"
                )


def may_overlap(array: Array | None, others: Iterable[Array | None]) -> bool:
    return array is not None and any(
        other is not None and np.may_share_memory(array, other) for other in others
    )


def apart(array: Array, others: Tensors) -> Array:
    """`array`, or a copy unless it is writable, C-contiguous and clear of `others`."""
    flags = array.flags
    plain = flags.c_contiguous and flags.writeable
    return array if plain and not may_overlap(array, others) else array.copy()


def require_writable(name: str, array: Array) -> None:
    flags = array.flags
    if not flags.writeable:
        raise ArgumentError(f"{name} must be writable, got a read-only array")
    if not flags.c_contiguous:
        require_separate_elements(name, array.shape, array.strides, array.itemsize)


def require_separate_elements(name: str, shape: Shape, strides: Shape, itemsize: int) -> None:
    extent = itemsize
    for stride, dim in sorted(zip(map(abs, strides), shape, strict=True)):
        if dim > 1:
            if stride < extent:
                raise ArgumentError(f"{name} is written to, so its elements must not overlap")
            extent += stride * (dim - 1)
