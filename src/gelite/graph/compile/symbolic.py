"""Inference and shape arithmetic on open sizes; see the note in `gelite.core.sizes`.

Each is first done on the present sizes, which gives any refusal its numbers, and then attempted on
the open ones. If that fails, the tape gets the whole piece of work, to do again for other sizes.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.call import ByPort, Call, flatten, resolve
from gelite.core.dtypes import INDICES, Array, bool_
from gelite.core.errors import Error
from gelite.core.operator import Grade, Operator
from gelite.core.plan import Tensors
from gelite.core.sizes import Measures, Tape, array_of_sizes, is_open, tape_of
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, TensorSpec
from gelite.graph.compile.digest import digest
from gelite.graph.model.binding import map_inputs

LONGEST_SHAPE_TENSOR = 64
_EXACT_ON_INTS = (np.add, np.subtract, np.multiply, np.negative)


def tape_behind(specs: Iterable[TensorSpec | None]) -> Tape | None:
    return next((spec.tape for spec in specs if spec and spec.tape), None)


def resolve_open(operator: Operator, inputs: ByPort[TensorSpec], attrs: Mapping[str, Any]) -> Call:
    """`resolve`, for inputs that may have open sizes."""
    tape = tape_behind(flatten(inputs))
    if tape is None:
        return resolve(operator, inputs, attrs)
    present = resolve(operator, each_spec(inputs, tape.hints), attrs)
    # A user's rule is promised ints. That of control flow catches refusals, unseen by any guard.
    if operator.grade is not Grade.CUSTOM and operator.plan is None:
        with tape.attempt():
            call = resolve(operator, inputs, attrs)
            _require(tuple(x.measured(tape.hints) for x in call.outputs) == present.outputs)
            return call
    return Call(operator, inputs, present.attrs, _recorded_outputs(tape, present, inputs))


def resolve_measured(call: Call, measures: Measures) -> Call:
    """The call for the sizes of one run."""
    return resolve(call.operator, each_spec(call.inputs, measures), call.attrs)


def each_spec(specs: ByPort[TensorSpec], measures: Measures) -> Any:
    """The specs, by port, with `measures` in the place of their open sizes."""
    return map_inputs(lambda spec: spec.measured(measures), specs)


def _recorded_outputs(
    tape: Tape, present: Call, inputs: ByPort[TensorSpec]
) -> tuple[TensorSpec, ...]:
    call = replace(present, inputs=inputs)
    key = _key(call)
    inferred = tape.record(key, lambda at: resolve_measured(call, at).outputs).slot
    forms = ((key, "forms"), lambda at: [(x.rank, x.dtype) for x in at[inferred]])
    tape.record(*forms, guard=True)
    fixed: Tensors = ()
    with suppress(Error):
        fixed = resolve(call.operator, map_inputs(_with_unknown_sizes, inputs), call.attrs).outputs

    def dim(index: int, axis: int) -> Any:
        size = tape.record((key, index, axis), lambda at: at[inferred][index].shape[axis])
        shape = fixed[index].shape if index < len(fixed) else UNKNOWN_RANK
        varies = size.hint >= 0 and (shape == UNKNOWN_RANK or shape[axis] == UNKNOWN)
        return size if varies else int(size)

    return tuple(
        spec.with_shape([dim(index, axis) for axis in range(spec.rank)])
        for index, spec in enumerate(present.outputs)
    )


def evaluate_open(call: Call, evaluate: Callable[[Call], list[Array]]) -> list[Array]:
    """The outputs of a call whose inputs are known but for open sizes, which they may hold too.

    `evaluate` does the same for a call that has none.
    """
    tape = tape_behind(flatten(call.inputs))
    assert tape is not None
    if all(spec.value is not None for spec in call.outputs):
        return [spec.value for spec in call.outputs if spec.value is not None]
    present = evaluate(resolve_measured(call, tape.hints))
    with tape.attempt():
        results = _on_objects(call)
        for spec, result, wanted in zip(call.outputs, results, present, strict=True):
            found = TensorSpec(spec.shape, spec.dtype, result).measured(tape.hints)
            _require(np.array_equal(found.value, wanted))  # type: ignore[arg-type]
        return results
    key = (_key(call), "values")
    computed = tape.record(key, lambda at: evaluate(resolve_measured(call, at))).slot

    def element(index: int, position: int) -> Any:
        size = tape.record((key, index, position), lambda at: at[computed][index].item(position))
        return tape.pin(size) if present[index].dtype == bool_ else size

    return [
        array_of_sizes([element(index, at) for at in range(x.size)], x.dtype).reshape(x.shape)
        for index, x in enumerate(present)
    ]


def _on_objects(call: Call) -> list[Array]:
    """NumPy moves and adds Python objects as it does numbers, so the reference serves for those."""
    call = call.base or call
    operator, specs = call.operator, flatten(call.inputs)
    arrays = [spec and spec.value for spec in specs]
    if operator.name == "Cast":
        _require(specs[0].dtype in INDICES and call.outputs[0].dtype in INDICES)
        return arrays
    exact = operator.formula in _EXACT_ON_INTS and call.outputs[0].dtype in INDICES
    _require(operator.moves or operator.view or exact)
    assert operator.reference is not None
    returned = operator.reference(*call.by_port(arrays), **call.keywords)
    results = returned if isinstance(returned, tuple | list) else [returned]
    return [array_of_sizes(x, spec.dtype) for x, spec in zip(results, call.outputs, strict=True)]


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("the attempt is given up")


def _with_unknown_sizes(spec: TensorSpec) -> TensorSpec:
    if spec.tape is None:
        return spec
    return spec.with_shape(UNKNOWN if is_open(dim) else dim for dim in spec.shape)


def _key(call: Call) -> tuple[Operator, bytes]:
    """Layers that are alike then share their entries on the tape."""

    def facts(spec: TensorSpec) -> Any:
        small = spec.value is not None and spec.value.size <= LONGEST_SHAPE_TENSOR
        return spec.shape, spec.dtype.name, spec.value if small else id(spec.value)

    return call.operator, digest((map_inputs(facts, call.inputs), call.attrs))


def is_shape_tensor(spec: TensorSpec) -> bool:
    """Whether it is small enough to be followed element by element."""
    numeric = spec.dtype.kind in "biuf"
    return numeric and not tape_of(spec.shape) and 0 <= spec.size <= LONGEST_SHAPE_TENSOR
