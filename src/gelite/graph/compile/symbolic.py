"""Inference and shape arithmetic on symbolic dimensions; see the note in `gelite.core.sizes`.

Each is first done on the present sizes, which gives any refusal its numbers, and then attempted on
the symbols. If that fails, the whole piece of work is recorded, to be done again for other sizes.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gelite.core.call import ByPort, Call, flatten, map_inputs, present, resolve
from gelite.core.declaration.attributes import attrs_key
from gelite.core.declaration.operator import Grade, Operator
from gelite.core.dtypes import INDICES, Array, bool_
from gelite.core.errors import Error
from gelite.core.plan import Tensors
from gelite.core.sizes import (
    Bindings,
    ShapeEnv,
    array_of_sizes,
    is_symbolic,
    largest,
    shape_env_of,
    smallest,
)
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, TensorSpec
from gelite.graph.compile.digest import digest

LONGEST_SHAPE_TENSOR = 64
_MOST_SCALES = 16  # more floats are data, such as the angles of a position
_EXACT_ON_INTS = (np.add, np.subtract, np.multiply, np.negative)
_EXTREMES: dict[Any, Any] = {
    np.maximum: np.frompyfunc(largest, 2, 1),
    np.minimum: np.frompyfunc(smallest, 2, 1),
}
_SELECTING = ("Equal", "NotEqual", "SelectV2")  # as exporters spell an Expand


def shape_env_behind(specs: Iterable[TensorSpec | None]) -> ShapeEnv | None:
    return next((spec.shape_env for spec in specs if spec and spec.shape_env), None)


def resolve_leniently(
    operator: Operator, inputs: ByPort[TensorSpec], attrs: Mapping[str, Any]
) -> Call:
    """`resolve_symbolic`, but an input of unknown rank leaves a refusal to the run: the dtype that
    comes with it is a guess."""
    try:
        return resolve_symbolic(operator, inputs, attrs)
    except Error:
        unranked = [spec for spec in flatten(inputs) if spec and spec.shape == UNKNOWN_RANK]
        if not unranked:
            raise
        outputs = (replace(unranked[0]),) * len(operator.schema.outputs)
        return Call(operator, inputs, operator.schema.accept_attrs(attrs), outputs)


def resolve_symbolic(
    operator: Operator, inputs: ByPort[TensorSpec], attrs: Mapping[str, Any]
) -> Call:
    """`resolve`, for inputs that may have symbolic dimensions."""
    shape_env = shape_env_behind(flatten(inputs))
    if shape_env is None:
        return resolve(operator, inputs, attrs)
    ports = zip(operator.schema.inputs, inputs, strict=False)
    facts = tuple([tuple([_facts(x, port.by_value) for x in present(y)]) for port, y in ports])
    key = operator, attrs_key(tuple(attrs.items())), facts
    if known := shape_env.memo.get(key):  # layers that are alike
        return Call(operator, inputs, known.attrs, known.outputs)
    call = _resolve_symbolic(shape_env, operator, inputs, attrs)
    if call.base is None and not shape_env.is_attempting:
        shape_env.memo[key] = replace(call, inputs=())
    return call


def _facts(spec: TensorSpec, by_value: bool) -> Hashable:
    """All that a shape rule goes by."""
    value, data = spec.value, None
    if value is not None and (by_value or value.size <= LONGEST_SHAPE_TENSOR):
        data = _numbered(value.flat) if value.dtype.kind == "O" else digest(value)
    return _numbered(spec.shape), spec.dtype, data


def _numbered(items: Iterable[Any]) -> Hashable:
    return tuple([(x.slot,) if is_symbolic(x) else x for x in items])


def _resolve_symbolic(
    shape_env: ShapeEnv, operator: Operator, inputs: ByPort[TensorSpec], attrs: Mapping[str, Any]
) -> Call:
    now = resolve(operator, each_spec(inputs, shape_env.hints), attrs)
    # A user's rule is promised ints. That of control flow catches refusals, unseen by any guard.
    if operator.grade is not Grade.CUSTOM and operator.plan is None:
        with shape_env.attempt():
            call = resolve(operator, inputs, attrs)
            _require(tuple(x.evaluated(shape_env.hints) for x in call.outputs) == now.outputs)
            return call
    return Call(operator, inputs, now.attrs, _recorded_outputs(shape_env, now, inputs))


def resolve_bound(call: Call, bindings: Bindings) -> Call:
    """The call for the sizes of one run."""
    return resolve(call.operator, each_spec(call.inputs, bindings), call.attrs)


def each_spec(specs: ByPort[TensorSpec], bindings: Bindings) -> Any:
    """The specs, by port, with `bindings` in the place of their symbolic dimensions."""
    return map_inputs(lambda spec: spec.evaluated(bindings), specs)


def _recorded_outputs(
    shape_env: ShapeEnv, now: Call, inputs: ByPort[TensorSpec]
) -> tuple[TensorSpec, ...]:
    call = replace(now, inputs=inputs)
    key = _key(call)
    inferred = shape_env.record(key, lambda at: resolve_bound(call, at).outputs).slot
    forms = ((key, "forms"), lambda at: [(x.rank, x.dtype) for x in at[inferred]])
    shape_env.record(*forms, guard=True)
    fixed: Tensors = ()
    with suppress(Error):
        fixed = resolve(call.operator, map_inputs(_with_unknown_sizes, inputs), call.attrs).outputs

    def dim(index: int, axis: int) -> Any:
        size = shape_env.record((key, index, axis), lambda at: at[inferred][index].shape[axis])
        shape = fixed[index].shape if index < len(fixed) else UNKNOWN_RANK
        varies = size.hint >= 0 and (shape == UNKNOWN_RANK or shape[axis] == UNKNOWN)
        return size if varies else int(size)

    return tuple(
        spec.with_shape([dim(index, axis) for axis in range(spec.rank)])
        for index, spec in enumerate(now.outputs)
    )


def evaluate_symbolic(call: Call, evaluate: Callable[[Call], list[Array]]) -> list[Array]:
    """The outputs of a call whose inputs are known, but for symbols among their values.

    `evaluate` does the same for a call that has none.
    """
    shape_env = shape_env_behind(flatten(call.inputs))
    assert shape_env is not None
    if all(spec.value is not None for spec in call.outputs):
        return [spec.value for spec in call.outputs if spec.value is not None]
    now = evaluate(resolve_bound(call, shape_env.hints))
    with shape_env.attempt():
        results = _on_objects(call)
        for spec, result, wanted in zip(call.outputs, results, now, strict=True):
            found = TensorSpec(spec.shape, spec.dtype, result).evaluated(shape_env.hints)
            _require(np.array_equal(found.value, wanted))  # type: ignore[arg-type]
        return results
    key = (_key(call), "values")
    computed = shape_env.record(key, lambda at: evaluate(resolve_bound(call, at))).slot

    def element(index: int, position: int) -> Any:
        size = shape_env.record(
            (key, index, position), lambda at: at[computed][index].item(position)
        )
        return shape_env.pin(size) if now[index].dtype == bool_ else size

    return [
        array_of_sizes([element(index, at) for at in range(x.size)], x.dtype).reshape(x.shape)
        for index, x in enumerate(now)
    ]


def _on_objects(call: Call) -> list[Array]:
    """NumPy moves and adds Python objects as it does numbers, so the reference serves for those."""
    call = call.base or call
    operator, specs = call.operator, flatten(call.inputs)
    arrays = [spec and spec.value for spec in specs]
    if operator.name == "Cast":
        _require(specs[0].dtype in INDICES and call.outputs[0].dtype in INDICES)
        return arrays
    if operator.formula in _EXTREMES and call.outputs[0].dtype in INDICES:
        return [
            array_of_sizes(
                np.asarray(_EXTREMES[operator.formula](*arrays), object), call.outputs[0].dtype
            )
        ]
    exact = operator.formula in _EXACT_ON_INTS and call.outputs[0].dtype in INDICES
    selects = operator.label in _SELECTING and all(x.dtype in (*INDICES, bool_) for x in specs)
    _require(operator.moves or operator.view or exact or selects)
    assert operator.reference is not None
    returned = operator.reference(*call.by_port(arrays), **call.keywords)
    results = returned if isinstance(returned, tuple | list) else [returned]
    return [array_of_sizes(x, spec.dtype) for x, spec in zip(results, call.outputs, strict=True)]


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("the attempt is given up")


def _with_unknown_sizes(spec: TensorSpec) -> TensorSpec:
    if spec.shape_env is None:
        return spec
    return spec.with_shape(UNKNOWN if is_symbolic(dim) else dim for dim in spec.shape)


def _key(call: Call) -> tuple[Operator, bytes]:
    """Layers that are alike then share their entries on the shape environment."""

    def facts(spec: TensorSpec) -> Any:
        small = spec.value is not None and spec.value.size <= LONGEST_SHAPE_TENSOR
        return spec.shape, spec.dtype.name, spec.value if small else id(spec.value)

    return call.operator, digest((map_inputs(facts, call.inputs), call.attrs))


def is_shape_tensor(spec: TensorSpec) -> bool:
    """Whether it is small enough to be followed element by element."""
    numeric = spec.dtype.kind in "biuf"
    longest = _MOST_SCALES if spec.dtype.kind == "f" else LONGEST_SHAPE_TENSOR
    return numeric and not shape_env_of(spec.shape) and 0 <= spec.size <= longest
