"""What each form of control flow computes, given a way to run its subgraphs."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from gelite.core.dtypes import Array, canonical
from gelite.core.errors import ArgumentError, ArgumentTypeError
from gelite.core.tensor_spec import TensorSpec
from gelite.graph.model.nesting import CALL, FOR, IF, Form

# From arguments, which are laid out like the node's inputs, to a subgraph's outputs.
Body: TypeAlias = Callable[[Sequence[Array]], Sequence[Array]]


def evaluate(
    form: Form, bodies: Sequence[Body], inputs: Sequence[Array], outputs: Sequence[TensorSpec]
) -> Sequence[Array]:
    if form.tests_first:
        condition, body = bodies
        rounds, count = [], len(inputs)
        while is_true(condition(inputs)[0]):
            results = body(inputs)
            inputs = _carried(inputs, results[:count])
            rounds += [results[count:]] * form.stacks
        stacks = ([x[index] for x in rounds] for index in range(len(outputs) - count))
        return (*inputs, *map(_stacked, stacks, outputs[count:]))
    if form is FOR:
        start, limit, delta = map(_integer, form.controls, inputs)
        if delta == 0:
            raise ArgumentError("delta must not be 0")
        values = inputs[len(form.controls) :]
        for count in range(start, limit, delta):
            counter = np.array(count, inputs[0].dtype)
            values = _carried(values, bodies[0]([counter, *inputs[1:3], *values]))
        return values
    return bodies[0 if form is CALL else branch_taken(form, inputs[0], len(bodies))](inputs)


def branch_taken(form: Form, selector: Array, branches: int) -> int:
    if form is IF:
        return 0 if is_true(selector) else 1
    index = _integer(form.controls[0], selector)
    return index if 0 <= index < branches else branches - 1


def is_true(condition: Array) -> bool:
    return bool(condition.item() if condition.ndim == 0 else condition.size)


def changed_dtype(index: int, before: np.dtype, after: np.dtype) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"value {index} must stay {before.name}, but the body returns {after.name}"
    )


def _integer(name: str, array: Array) -> int:
    if array.size != 1:
        raise ArgumentError(f"{name} must be a scalar, got shape {array.shape}")
    return int(array.item())


def _stacked(parts: Sequence[Array], spec: TensorSpec) -> Array:
    if not parts:
        return np.empty([max(dim, 0) for dim in spec.shape], spec.dtype)
    first, *others = dict.fromkeys(x.shape for x in parts)
    if others:
        raise ArgumentError(f"a scan output must keep its shape, {first}, got {others[0]}")
    return np.stack(parts)


def _carried(before: Sequence[Array], after: Sequence[Array]) -> Sequence[Array]:
    for index, (old, new) in enumerate(zip(before, after, strict=True)):
        if old.dtype != new.dtype and canonical(old.dtype) != canonical(new.dtype):
            raise changed_dtype(index, old.dtype, new.dtype)
    return after
