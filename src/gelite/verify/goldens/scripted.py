"""A case whose expected outputs come from the user's golden script, with gelite's second
opinion."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, repeat
from typing import Any

import numpy as np

from gelite.core.data.arrays import as_array
from gelite.core.declaration.registry import lookup
from gelite.core.dtypes import (
    CODED,
    NARROW_FLOATS,
    Array,
    DType,
    as_dtype,
    complex32,
    float16,
    is_complex,
    name_of,
    round_to,
    uint8,
)
from gelite.core.errors import ArgumentError, Error, UnsupportedError, blaming
from gelite.core.tensor_spec import UNKNOWN_RANK, Shape
from gelite.formats.cases.case import Case, CaseTensor, KitRange
from gelite.formats.cases.fields import as_values
from gelite.formats.golden_scripts import GoldenScript, input_names
from gelite.formats.tensors.placement import Placement, usual_origin_format
from gelite.verify.goldens import values
from gelite.verify.goldens.binding import candidates
from gelite.verify.goldens.evaluation import (
    Evaluated,
    Ports,
    Stored,
    admit_elements,
    case_seed,
    evaluate,
)
from gelite.verify.judge.comparison import judge
from gelite.verify.judge.rules import DEFAULT_RULE, parse_rule

DISAGREEMENT = "the script and gelite disagree on "
# The chip for which the vendor's present scripts are written.
_CHIP = {"short_soc_version": "Ascend950", "full_soc_version": "Ascend950PR_9599"}


def evaluate_by_script(case: Case, seed: int, script: GoldenScript) -> Evaluated:
    functions = script.functions(case.op)
    notes = [f"the script's {name} is not used" for name in functions.passed_over]
    own = _own_answer(case, seed, notes)
    inputs = own.inputs if own else _drawn_inputs(case, seed, input_names(functions.golden), notes)
    ports = own.ports if own else _ports_by_group(case.inputs)
    outputs = case.outputs or tuple(
        CaseTensor(x.array.dtype, x.array.shape) if x else None
        for x in (own.outputs if own else ())
    )
    keywords = {**case.attrs, **_context(case, inputs, outputs, ports), **_CHIP}
    if functions.hook:
        ranges = _nested([x and _range_of(x) for x in case.inputs], ports)
        inputs = _hooked(
            inputs,
            *_called(script, functions.hook, inputs, ports, keywords | {"input_ranges": ranges}),
        )
        own = own and _own_answer(_with_values(case, inputs), seed, notes)
    results = _flat(_called(script, functions.golden, inputs, ports, keywords)[0])
    if len(results) < max((at + 1 for at, x in enumerate(case.outputs) if x), default=1):
        raise ArgumentError(
            f"{script.path}: the script gave {len(results)} outputs, which is too few"
        )
    pairs = (
        zip(results, outputs, strict=False) if outputs else zip(results, repeat(None), strict=False)
    )
    stored = [
        None
        if result is None or (outputs and not declared)
        else _stored(index, result, declared, own, notes)
        for index, (result, declared) in enumerate(pairs)
    ]
    if own:
        notes += [*own.notes, *_disagreements(stored, own.outputs, own.operator)]
    label, attrs = (own.operator, own.attrs) if own else (case.op, dict(case.attrs))
    return Evaluated(label, attrs, inputs, stored, list(dict.fromkeys(notes)), ports)


def _own_answer(case: Case, seed: int, notes: list[str]) -> Evaluated | None:
    """None if gelite lacks the operator, or refuses the case."""
    try:
        candidates(case.op)
    except UnsupportedError:
        return None
    try:
        return evaluate(
            replace(case, outputs=tuple(x and replace(x, value=None) for x in case.outputs)), seed
        )
    except Error as error:
        notes.append(f"gelite has no second opinion: {error}")
        return None


def _ports_by_group(operands: Sequence[CaseTensor | None]) -> Ports:
    ports: Ports = []
    for group, neighbours in groupby(
        range(len(operands)), lambda i: (x := operands[i]) and x.group
    ):
        members = list(neighbours)
        ports += [members] if group else members
    return ports


def _drawn_inputs(
    case: Case, seed: int, names: Sequence[str], notes: list[str]
) -> list[Stored | None]:
    """Without a prototype. An attribute that is named like a parameter gives that input's
    values."""
    ports = zip(_ports_by_group(case.inputs), names, strict=False)
    named = {at: name for at, name in ports if isinstance(at, int)}
    admit_elements(
        sum(math.prod(x.shape) for x in case.inputs if x and min(x.shape, default=0) >= 0)
    )
    inputs: list[Stored | None] = []
    for index, operand in enumerate(case.inputs):
        if operand is None:
            inputs.append(None)
            continue
        with blaming(f"input {index}"):
            given = (
                as_values(named[index], case.attrs[named[index]])
                if named.get(index) in case.attrs
                else operand.value
            )
            shape = (
                given.shape
                if given is not None and operand.shape == UNKNOWN_RANK
                else operand.shape
            )
            if min(shape, default=0) < 0:
                raise ArgumentError(f"the shape must be known, got {list(shape)}")
            if given is None:
                given = values.draw(
                    operand,
                    shape,
                    None,
                    np.random.default_rng([*case_seed(case, seed), index]),
                    notes.append,
                )
            array = _fitted(values.given(given, operand.dtype), shape)
        inputs.append(Stored(array, _as_it_lies(operand, shape)))
    return inputs


def _as_it_lies(operand: CaseTensor, shape: Shape) -> Placement:
    """The script works in the layout of the run, so gelite need know that only to ignore
    padding."""
    if operand.origin_shape is not None:
        with suppress(Error):
            placement = Placement(
                operand.format,
                operand.origin_format or usual_origin_format(operand.format),
                operand.origin_shape,
            )
            placement.require_fit(shape)
            return placement
    return Placement("ND", "ND", shape)


def _fitted(array: Array, shape: Shape) -> Array:
    if array.size != math.prod(shape):
        raise ArgumentError(f"the value has {array.size} elements, and the shape {list(shape)}")
    return array.reshape(shape)


def _nested(flat: Sequence[Any], ports: Ports) -> tuple[Any, ...]:
    return tuple(
        [flat[i] for i in at] if isinstance(at, list) else None if at is None else flat[at]
        for at in ports
    )


def _range_of(operand: CaseTensor) -> Any:
    return operand.range.listed if isinstance(operand.range, KitRange) else operand.range


def _context(
    case: Case, inputs: Sequence[Stored | None], outputs: Sequence[CaseTensor | None], ports: Ports
) -> dict[str, Any]:
    shaped = [
        x and y and replace(x, shape=y.array.shape)
        for x, y in zip(case.inputs, inputs, strict=True)
    ]
    context: dict[str, Any] = {"testcase_name": case.name}
    for side, operands, nesting in (
        ("input", shaped, ports),
        ("output", outputs, _ports_by_group(outputs)),
    ):
        columns: dict[str, list[Any]] = {
            "dtypes": [x and name_of(x.dtype) for x in operands],
            "formats": [x and x.format for x in operands],
            "ori_formats": [
                x and (x.origin_format or usual_origin_format(x.format)) for x in operands
            ],
            "ori_shapes": [x and (x.origin_shape or x.shape) for x in operands],
        }
        context |= {f"{side}_{key}": _nested(column, nesting) for key, column in columns.items()}
    return context


def _called(
    script: GoldenScript,
    function: Callable[..., Any],
    inputs: Sequence[Stored | None],
    ports: Ports,
    keywords: Mapping[str, Any],
) -> tuple[Any, list[Array | None]]:
    """The result, and the copies that the function got and may have written to.

    The vendor's harness gives a scalar the shape [1], and some scripts need it to have none.
    """

    def attempt(scalar: Shape) -> tuple[Any, list[Array | None]]:
        arrays = [_for_script(x.array, scalar) if x else None for x in inputs]
        if getattr(function, "__module__", None) == "torch":
            from gelite.backends.torch_views import tensor_view

            tensors = [None if x is None else tensor_view(x) for x in arrays]
            return script.call(function, _nested(tensors, ports), {}), arrays
        return script.call(function, _nested(arrays, ports), keywords), arrays

    try:
        return attempt((1,))
    except Error:
        if any(x and x.array.shape in ((), (1,)) for x in inputs):
            with suppress(Error):
                return attempt(())
        raise


def _for_script(array: Array, scalar: Shape) -> Array:
    copy = array.reshape(scalar).copy() if array.shape in ((), (1,)) else array.copy()
    if copy.dtype == complex32:  # which the scripts take for pairs of float16
        return copy[..., None].view(float16)
    theirs = getattr(sys.modules.get("en_dtypes"), name_of(copy.dtype), None)
    return copy.view(theirs) if theirs and copy.dtype in CODED else copy


def _flat(returned: Any) -> list[Array | None]:
    if isinstance(returned, list | tuple) and not (
        returned and all(type(x) in (int, float) for x in returned)
    ):
        return [x for item in returned for x in _flat(item)]
    if returned is None:
        return [None]
    if type(returned).__module__.startswith("torch"):
        from gelite.backends.torch_views import array_view

        return [array_view("a result", returned.detach())]
    array = as_array("a result", np.asarray(returned))
    as_dtype(array.dtype)
    return [array]


def _converted(array: Array, dtype: DType, size: int) -> Array:
    if dtype == complex32 and not is_complex(array.dtype) and array.size == 2 * size:
        return round_to(array, float16).reshape(-1).view(dtype)
    if dtype in NARROW_FLOATS and array.dtype == uint8:  # the codes themselves
        return array.view(dtype)
    return round_to(array, dtype)


def _hooked(
    inputs: Sequence[Stored | None], returned: Any, arrays: Sequence[Array | None]
) -> list[Stored | None]:
    """A hook that returns nothing has written into its arguments."""
    fresh = [x for x in (arrays if returned is None else _flat(returned)) if x is not None]
    if len(fresh) != (count := sum(map(bool, inputs))):
        raise ArgumentError(f"the input hook must return all {count} inputs, got {len(fresh)}")

    def renewed(old: Stored) -> Stored:
        new = _converted(as_array("an input", fresh.pop(0)), old.array.dtype, old.array.size)
        if new.size == old.array.size:
            return replace(old, array=new.reshape(old.array.shape))
        return Stored(new, Placement("ND", "ND", new.shape))

    return [x and renewed(x) for x in inputs]


def _with_values(case: Case, inputs: Sequence[Stored | None]) -> Case:
    operands = (
        replace(x, shape=y.array.shape, value=y.array) if x and y else None
        for x, y in zip(case.inputs, inputs, strict=True)
    )
    ports = {port.name for port in candidates(case.op)[0].schema.inputs}
    kept = {name: x for name, x in case.attrs.items() if name not in ports or not all(case.inputs)}
    return replace(case, inputs=tuple(operands), attrs=kept)


def _stored(
    index: int, result: Array, declared: CaseTensor | None, own: Evaluated | None, notes: list[str]
) -> Stored:
    if declared is None:
        return Stored(result, Placement("ND", "ND", result.shape))
    ours = own.outputs[index] if own and index < len(own.outputs) else None
    shape = ours.array.shape if ours else declared.shape
    array = _converted(result, declared.dtype, math.prod(shape))
    if min(shape, default=0) >= 0 and array.size == math.prod(shape):
        return (
            replace(ours, array=array.reshape(shape))
            if ours
            else Stored(array.reshape(shape), _as_it_lies(declared, shape))
        )
    if min(shape, default=0) >= 0:
        notes.append(
            f"output {index} has the script's shape {list(array.shape)}, not {list(shape)}"
        )
    room = math.prod(declared.shape) if min(declared.shape, default=0) >= 0 else 0
    return Stored(array, Placement("ND", "ND", array.shape), ours.port if ours else "", room=room)


def _disagreements(
    theirs: Sequence[Stored | None], ours: Sequence[Stored | None], label: str
) -> Iterator[str]:
    rule = parse_rule("quant" if lookup(label).family == "quant" else DEFAULT_RULE)
    for index, (script, own) in enumerate(zip(theirs, ours, strict=False)):
        if script and own:
            actual, expected = (x.placement.restore(x.array) for x in (script, own))
            if faults := judge("", actual, expected, rule).faults:
                yield f"{DISAGREEMENT}output {index}: {faults[0]}"
