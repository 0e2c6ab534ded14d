"""A large case from each operator's sampler, so that no operator goes untimed.

The peer is the function that the tests hold the operator to, in the case's own dtype. Nobody tuned
it, so a win here says little; a loss shows a slow corner.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.case import SAMPLED, Case, Prepared
from gelite.core.declaration.schema import python_name
from gelite.core.dtypes import DType, float32
from gelite.core.system.families import import_all
from gelite.eager.functions import function_of
from gelite.verify.samples import SAMPLERS, Draw

_SEEDS = 4


@cache
def _arguments(label: str, dtype: DType) -> dict[str, Any]:
    def size(value: Any) -> int:
        return sum(map(size, value)) if isinstance(value, list) else np.size(value)

    drawn = (SAMPLERS[label].draw(Draw(seed, dtype, large=True)) for seed in range(_SEEDS))
    return max(drawn, key=lambda arguments: size(list(arguments.values())))


def _ours(label: str, dtype: DType, *values: Any) -> Callable[[], Any]:
    given = dict(zip(_arguments(label, dtype), values, strict=True))
    operator = SAMPLERS[label].operator
    run = partial(function_of(operator), **given)
    return (
        run if operator.schema.returned else lambda: run() or given[operator.schema.outputs[0].name]
    )


def _answer(label: str, dtype: DType, torch: Any, *values: Any) -> Callable[[], Any]:
    from tests.answers import ANSWERS

    import_all("tests.answers")
    (function, arrays), schema = ANSWERS[label], SAMPLERS[label].operator.schema
    drawn = _arguments(label, dtype)
    attrs = schema.accept_attrs({name: drawn[name] for name in schema.attrs if name in drawn})
    tensors = drawn if arrays else dict(zip(drawn, values, strict=True))
    given = {python_name(name): value for name, value in attrs.items()}
    given |= {(name := python_name(port.name)): tensors.get(name) for port in schema.inputs}
    parameters = inspect.signature(function).parameters
    if all(each.kind != each.VAR_KEYWORD for each in parameters.values()):
        given = {name: value for name, value in given.items() if name in parameters}
    items = (x for value in given.values() for x in (value if type(value) is list else [value]))
    sources = {x.data_ptr() for x in items if torch.is_tensor(x)}

    def own(x: Any) -> Any:
        """gelite never returns a view."""
        is_view = torch.is_tensor(x) and (x._is_view() or x.data_ptr() in sources)
        return x.clone(memory_format=torch.contiguous_format) if is_view else x

    @torch.enable_grad()
    def run() -> Any:
        returned = function(**given)
        return list(map(own, returned)) if isinstance(returned, tuple | list) else own(returned)

    return run


def _case(label: str, dtype: DType) -> Case:
    return Case(
        SAMPLED,
        label,
        "sampled",
        dtype.name,
        lambda: tuple(_arguments(label, dtype).values()),
        Prepared(partial(_ours, label, dtype)),
        {"torch": Prepared(partial(_answer, label, dtype))},
    )


def cases() -> Iterator[Case]:
    for label, sampler in sorted(SAMPLERS.items()):
        if sampler.operator.public:
            yield _case(label, float32 if float32 in sampler.dtypes else sampler.dtypes[0])
