"""Which elementwise calls get the generated kernel, and which a bare NumPy call."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gelite.backends.cpu.kernels.elementwise.generator import launches
from gelite.backends.cpu.kernels.elementwise.vocabulary import INTEGER_VOCABULARY
from gelite.backends.cpu.runtime.direct import (
    FEW_ELEMENTS,
    IMPLEMENTATIONS,
    is_small,
    kernels_wanted,
    ufunc_plan,
)
from gelite.backends.cpu.runtime.launch import Launch, Operand
from gelite.backends.cpu.runtime.planning import Actions, NoKernel, plan_steps, temporary
from gelite.core.call import Call, flatten
from gelite.core.dtypes import HALVES, INDICES, DType, bool_, float32, is_integer
from gelite.core.plan import Plan
from gelite.core.tensor_spec import TensorSpec
from gelite.ops.elementwise.fused import Link, link_of

_MOST_INPUTS = 32  # beyond this, compiling takes many seconds
_WORTH_SHARING = 16 * FEW_ELEMENTS  # on integers, NumPy is as fast as one thread of ours
_TRUTHS_WORTH_SHARING = 1 << 22  # and on bools faster, as long as they are in the cache

# NumPy rounds these correctly in every type of its own, so they need no detour through float64.
_EXACT = frozenset({
    np.add, np.subtract, np.multiply, np.maximum, np.minimum, np.negative, np.abs, np.square,
    np.divide, np.sqrt, np.equal, np.not_equal, np.less, np.less_equal, np.greater,
    np.greater_equal, np.logical_and, np.logical_or, np.logical_not, np.isnan,
    np.isinf, np.isfinite, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert,
})  # fmt: skip


def plan_formula(call: Call) -> Plan | None:
    """The plan of any operator that has a formula."""
    inputs = [spec for spec in flatten(call.inputs) if spec]
    link = link_of(call, range(len(inputs))) if len(inputs) <= _MOST_INPUTS else None
    if planned := None if link else _integer_plan(call, inputs):
        return planned
    only_truths = all(spec.dtype == bool_ for spec in inputs)
    few = is_small(call.outputs[0].size, _TRUTHS_WORTH_SHARING if only_truths else FEW_ELEMENTS)
    if _is_exact_ufunc(call) and (not link or few):
        ufunc: Any = call.operator.formula
        return ufunc_plan(call, ufunc)
    of_integers = any(is_integer(spec.dtype) for spec in (*inputs, *call.outputs))
    if of_integers and is_small(call.outputs[0].size):
        return None
    return link and _overwriting(call, partial(_single, link))


def _integer_plan(call: Call, inputs: Sequence[TensorSpec]) -> Plan | None:
    """For one of NumPy's own functions, on many integers of one dtype."""
    (y,), name = call.outputs, getattr(call.operator.formula, "__name__", "")
    numbers = {spec.dtype for spec in (*inputs, y)} - {bool_}
    if (
        name not in INTEGER_VOCABULARY
        or len(numbers) != 1
        or (number := numbers.pop()) not in INDICES
    ):
        return None
    if is_small(y.size, _WORTH_SHARING) or not (formula := call.formula()):
        return None
    link = Link(call.operator.label, tuple(range(len(inputs))), (), y.dtype, formula)
    return _overwriting(call, partial(_single, link, number=number))


def _is_exact_ufunc(call: Call) -> bool:
    ufunc: Any = call.operator.formula
    if ufunc not in _EXACT:
        return False
    dtypes = [spec.dtype for spec in flatten(call.inputs)]
    if any(dtype in HALVES or dtype.kind == "c" for dtype in dtypes):
        return False
    return f"{''.join(dtype.char for dtype in dtypes)}->{call.outputs[0].dtype.char}" in ufunc.types


def _overwriting(call: Call, planner: Callable[..., Actions]) -> Plan | None:
    """Each span of the result is stored after its inputs were loaded, so it may replace one."""
    if plan := plan_steps(call, planner):
        plan.may_overwrite = tuple(range(len(flatten(call.inputs))))
    return plan


def _single(link: Link, *operands: Any, number: DType = float32, **_: Any) -> Actions:
    *inputs, y = filter(None, flatten(operands))
    return launches((link,), inputs, y, number)


def _at_once(x: Sequence[Operand], y: Operand, *, chain: tuple[Link, ...]) -> Actions:
    return launches(chain, x, y)


def _link_by_link(x: Sequence[Operand], y: Operand, *, chain: tuple[Link, ...]) -> Actions:
    """The kernels of the links give the same bits. They serve where they spare a compilation."""
    is_large = not is_small(y.size)
    if is_large and all(each.is_compiled for each in launches(chain, x, y)):
        raise NoKernel
    values, steps = list(x), list[Launch]()
    rooms: list[Operand] = []
    for at, link in enumerate(chain, 1):
        inputs = [values[number] for number in link.operands]
        live = {values[n].buffer for later in chain[at:] for n in later.operands if n < len(values)}
        room = next((x for x in rooms if x.dtype == link.dtype and x.buffer not in live), None)
        if room is None:
            rooms.append(room := temporary(y.shape, link.dtype))
        values.append(y if at == len(chain) else room)
        alone = link._replace(operands=tuple(range(len(inputs))))
        steps += launches((alone,), inputs, values[-1])
    if is_large and not all(each.is_compiled for each in steps):
        raise NoKernel
    yield from steps


def _plan_chain(call: Call) -> Plan | None:
    if not kernels_wanted() and (plan := _overwriting(call, _link_by_link)):
        plan.is_makeshift = True
        return plan
    return _overwriting(call, _at_once)


IMPLEMENTATIONS["fused.Elementwise"] = _plan_chain
