"""The Foreach operators, which do the same to each tensor of a list, as `torch._foreach_*` do.

A form is a row of a table: its ports, in which `*` marks a list, and what it does to one item.
Any other port is one number for all items, except as `is_per_item` says.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from gelite.core.declaration.composition import composed
from gelite.core.declaration.domains import (
    ANY,
    DIVISOR,
    NOT_NEGATIVE,
    POSITIVE,
    Bounds,
    Domain,
    whole,
)
from gelite.core.declaration.operator import Grade
from gelite.core.declaration.registry import lookup
from gelite.core.declaration.schema import Input, Output
from gelite.core.dtypes import (
    BASIC,
    DEVICE_FLOATS,
    INDICES,
    INTEGERS,
    REALS,
    DType,
    float32,
    float64,
    int8,
    int16,
    is_float,
    is_integer,
    uint8,
)
from gelite.core.errors import ArgumentError, ArgumentTypeError
from gelite.core.rules import dims_agree, require_one_element, require_shape
from gelite.core.tensor_spec import NotKnownYet, TensorSpec
from gelite.core.tracing import Traced, op
from gelite.ops.operands import require_count
from gelite.ops.parts import scalar
from gelite.ops.ports import each_of, outputs_like

_ITEMS = (*DEVICE_FLOATS, *INDICES, float64, int8, uint8, int16)
_ROUNDINGS = {2: "Floor", 3: "Ceil", 4: "Round", 5: "Trunc"}
_FRACTION = 7
# The published signatures of these could not carry the arguments of their PyTorch operators.
_RESHAPED = frozenset({
    "AddScalarList", "MulScalarList", "DivScalarList", "MaximumList", "MinimumList", "PowList",
    "LerpList", "RoundOffNumber",
})  # fmt: skip
_PORTS_CHOICE = "The ports are those that the PyTorch operator needs; the published ones are not."


def is_per_item(form: str, port: str) -> bool:
    """Whether a port that is no list is a vector, with a number for each item."""
    return form.endswith("List") and port.startswith("scalar")


def _operands(form: str, ports: str) -> list[str]:
    """How the page writes each port."""
    return [
        f"{port}[i]" if is_per_item(form, port) else port.replace("*", "[i]")
        for port in ports.split()
    ]


def _require_lists(
    form: str, inputs: list[Input], given: tuple[Any, ...]
) -> tuple[TensorSpec, ...]:
    """Check every input against the first list, and return that."""
    leader, first = next((p.name, x) for p, x in zip(inputs, given, strict=True) if p.dynamic)
    if not first:
        raise ArgumentError(f"{leader} must hold a tensor, got none")
    for port, spec in zip(inputs, given, strict=True):
        if port.dynamic and len(spec) != len(first):
            raise ArgumentError(
                f"{port.name} must hold as many tensors as {leader}, {len(first)}, got {len(spec)}"
            )
        if port.dynamic:
            for index, item in enumerate(spec):
                if item.dtype != first[0].dtype:
                    raise ArgumentTypeError(
                        f"{port.name} must hold only {first[0].dtype.name}, got {item.dtype.name}"
                    )
                require_shape(
                    f"{port.name}[{index}]", item, first[index].shape, f"{leader}[{index}]"
                )
        elif not is_per_item(form, port.name):
            require_one_element(port.name, spec)
        elif spec.rank > 1 or not dims_agree(spec.size, len(first)):
            raise ArgumentError(
                f"{port.name} must have a number for each of the {len(first)} tensors, "
                f"got shape {spec.shape}"
            )
    return tuple(first)


def _foreach(
    name: str,
    ports: str,
    text: str,
    function: Callable[..., Traced],
    domains: Mapping[str, Domain] | None = None,
    *,
    inexact: bool = False,
    reduces: bool = False,
    setting: Input | None = None,
) -> None:
    """Declare a form. One that is `inexact` makes float32 of integers, as does a float among the
    numbers. `setting` is a last input, whose value `function` gets."""
    names = ports.split()
    leader = next(each.removesuffix("*") for each in names if each.endswith("*"))
    inputs = []
    for each in names:
        port, domain = each.removesuffix("*"), (domains or {}).get(each.removesuffix("*"))
        dtypes = _ITEMS if port != each else REALS
        like = leader if port != each and port != leader else None
        inputs.append(Input(port, dtypes, like=like, dynamic=port != each, domain=domain))
    numeric = len(inputs)
    inputs += [setting] if setting else []

    def result_dtype(item: DType, given: tuple[Any, ...]) -> DType:
        numbers = (x for x in given[:numeric] if not isinstance(x, tuple))
        gives_floats = inexact or any(is_float(x.dtype) for x in numbers)
        return float32 if is_integer(item) and gives_floats else item

    def infer(*given: Any) -> list[TensorSpec]:
        items = _require_lists(name, inputs, given)
        dtype = result_dtype(items[0].dtype, given)
        return [TensorSpec(() if reduces else item.shape, dtype) for item in items]

    def decompose(*given: Any) -> list[Traced]:
        first = next(x for x in given if isinstance(x, tuple))
        dtype = result_dtype(first[0].dtype, given)
        columns = []
        for port, x in zip(inputs[:numeric], given, strict=False):
            if port.dynamic:
                columns.append([item.astype(dtype) for item in x])
            elif is_per_item(name, port.name):
                flat = op.Reshape(x.astype(dtype), [-1])
                columns.append(list(op.outputs("Unpack", flat, num=len(first))))
            else:
                columns.append([op.Reshape(x.astype(dtype), [])] * len(first))
        settings = [_value_of(x) for x in given[numeric:]]
        return [function(*items, *settings) for items in zip(*columns, strict=True)]

    decompose.__doc__ = (
        f"For each `i`, `y[i]` is {text}.\n\n"
        "Lists are equally long, and tensors at one place have one shape.\n"
        "Integers give float32 where they would in PyTorch."
    )
    composed(
        f"Foreach{name}",
        inputs=inputs,
        outputs=[Output("y", like=leader, also=(float32,), dynamic=True)],
        infer=infer,
        choices=[_PORTS_CHOICE] * (name in _RESHAPED),
        grade=Grade.PEER,
    )(decompose)


def _value_of(setting: Traced) -> Any:
    if setting.spec.value is None:
        raise NotKnownYet
    return setting.spec.value.item()


def _logarithm(base: int, x: Traced) -> Any:
    return op.Log(x) * (1 / math.log(base))


def _rounded(x: Traced, mode: int) -> Any:
    if mode == _FRACTION:
        return x - op.Trunc(x)
    if mode not in _ROUNDINGS:
        raise ArgumentError(f"roundMode must be 2, 3, 4, 5 or 7, got {mode}")
    return op(_ROUNDINGS[mode], x)


_UNARY = "Abs ACos ASin ATan Cos Cosh Erf Erfc Exp Expm1 Log Log1p Sigmoid Sin Sinh Tan Tanh"
for _name in _UNARY.split():
    _single = _name.capitalize()
    _domain = lookup(_single).schema.inputs[0].domain
    _foreach(
        _name,
        "x*",
        f"`{_single}(x[i])`",
        getattr(op, _single),
        {"x": _domain} if _domain else None,
        inexact=_name != "Abs",
    )
for _base in (2, 10):
    _foreach(
        f"Log{_base}",
        "x*",
        f"the logarithm of `x[i]` to base {_base}",
        partial(_logarithm, _base),
        {"x": POSITIVE},
        inexact=True,
    )

# The operator on one item, how the page writes it, the operand with a domain, and that domain.
for _name, _single, _text, _limited in [
    ("Add", "Add", "`{} + {}`", {}),
    ("Sub", "Sub", "`{} - {}`", {}),
    ("Mul", "Mul", "`{} * {}`", {}),
    ("Div", "RealDiv", "`{} / {}`", {1: DIVISOR}),
    ("Pow", "Pow", "`{} ** {}`", {0: POSITIVE, 1: Bounds(ANY, (0, 3))}),
    ("Maximum", "Maximum", "the larger of `{}` and `{}`", {}),
    ("Minimum", "Minimum", "the lesser of `{}` and `{}`", {}),
]:
    _forms = {"Scalar": "x* scalar", "ScalarList": "x* scalars", "List": "x1* x2*"}
    if _name in ("Sub", "Pow"):
        _forms["ScalarList"] = "x* scalar"
    if _name in ("Add", "Sub"):
        del _forms["List"]
    if _name == "Pow":
        _forms["ScalarAndTensor"] = "scalar x*"
    for _form, _ports in _forms.items():
        _written = _operands(_form, _ports)
        _foreach(
            _name + _form,
            _ports,
            _text.format(*_written),
            getattr(op, _single),
            {_written[place].removesuffix("[i]"): domain for place, domain in _limited.items()},
            inexact=_name == "Div",
        )
_foreach("AddList", "x1* x2* alpha", "`x1[i] + alpha * x2[i]`", op.AxpyV2)
_foreach("SubList", "x* x1* alpha", "`x[i] - alpha * x1[i]`", op.Sxpy)
for _name, _symbol, _form, _ports in [
    ("Addcmul", "*", "Scalar", "x1* x2* x3* scalar"),
    ("Addcmul", "*", "ScalarList", "x1* x2* x3* scalar"),
    ("Addcmul", "*", "List", "x* x1* x2* scalar"),
    ("Addcdiv", "/", "Scalar", "x* x1* x2* scalar"),
    ("Addcdiv", "/", "ScalarList", "x* x1* x2* scalar"),
    ("Addcdiv", "/", "List", "x* x1* x2* scalar"),
]:
    _written = _operands(_form, _ports)
    _foreach(
        _name + _form,
        _ports,
        "`{0} + {3} * {1} {symbol} {2}`".format(*_written, symbol=_symbol),
        getattr(op, _name),
        {"x2": DIVISOR} if _name == "Addcdiv" else None,
        inexact=_name == "Addcdiv",
    )
_LERP = "`x1[i] + {} * (x2[i] - x1[i])`"
_WEIGHT = {"weight": Bounds(ANY, (0, 1))}
_foreach("LerpScalar", "x1* x2* weight", _LERP.format("weight"), op.Lerp, _WEIGHT, inexact=True)
_foreach("LerpList", "x1* x2* weight*", _LERP.format("weight[i]"), op.Lerp, _WEIGHT, inexact=True)
_foreach(
    "Norm",
    "x*",
    "the norm of order `scalar` of all of `x[i]`",
    lambda x, order: op.LpNormV2(x, p=order, epsilon=0),
    inexact=True,
    reduces=True,
    setting=Input("scalar", REALS, by_value=True, domain=whole(1, 2)),
)
_foreach(
    "RoundOffNumber",
    "x*",
    "`x[i]` rounded by `roundMode`: 2 down, 3 up, 4 to nearest even, 5 towards zero; or with 7, "
    "its fraction",
    _rounded,
    setting=Input("roundMode", INTEGERS, by_value=True, domain=whole(2, 5)),
)


_foreach("Neg", "x*", "`-x[i]`", op.Neg)
_foreach("Sign", "x*", "`Sign(x[i])`", op.Sign)
_foreach("Sqrt", "x*", "`Sqrt(x[i])`", op.Sqrt, {"x": NOT_NEGATIVE}, inexact=True)
_foreach("Reciprocal", "x*", "`1 / x[i]`", op.Reciprocal, {"x": DIVISOR}, inexact=True)


@composed(
    "ForeachCopy",
    inputs=each_of("x*", BASIC),
    outputs=outputs_like("y*", "x"),
    widen=False,
    grade=Grade.PEER,
)
def _copy(x: tuple[Traced, ...]) -> list[Traced]:
    """A copy of each tensor of `x`."""
    require_count([each.spec for each in x], None)
    return list(map(op.TensorMove, x))


@composed(
    "ForeachZeroInplace",
    inputs=each_of("x*!", BASIC),
    outputs=[Output("x", like="x", dynamic=True, hidden=True)],
    widen=False,
    grade=Grade.PEER,
)
def _zero(x: tuple[Traced, ...]) -> list[Traced]:
    """Fills each tensor of `x` with 0, in place."""
    require_count([each.spec for each in x], None)
    return list(map(op.ZerosLike, x))


@composed(
    "ForeachNonFiniteCheckAndUnscale",
    inputs=[
        *each_of("scaled_grads*!", DEVICE_FLOATS),
        *each_of("found_inf! inv_scale", (float32,), found_inf=whole(0, 0), inv_scale=POSITIVE),
    ],
    outputs=[
        Output("scaled_grads", like="scaled_grads", dynamic=True, hidden=True),
        Output("found_inf", (float32,), hidden=True),
    ],
    grade=Grade.PEER,
)
def _unscale(grads: tuple[Traced, ...], found_inf: Traced, inv_scale: Traced) -> list[Traced]:
    """Multiplies each tensor by `inv_scale` in place. If any held inf or NaN, `found_inf` becomes
    1; otherwise it stays as it is."""
    require_one_element("found_inf", found_inf.spec)
    for grad in grads:
        finite = op.ReduceAll(op.IsFinite(grad), list(range(grad.rank)))
        found_inf = op.SelectV2(finite, found_inf, 1)
    return [*(grad * scalar("inv_scale", inv_scale) for grad in grads), found_inf]
