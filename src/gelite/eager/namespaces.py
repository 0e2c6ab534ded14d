"""Modules whose attributes are the operator functions of one generation."""

from collections.abc import Callable
from typing import Any

from gelite import ops
from gelite.core.declaration.operator import Generation
from gelite.core.declaration.registry import generations, operators
from gelite.eager.functions import function_of
from gelite.ops import later, legacy

_MAIN_REPLACED = (Generation.REPLACEMENT, Generation.MAIN)


def serve_operators() -> None:
    """Give `gelite.ops`, and the modules of the other generations, their functions."""
    _serve(vars(ops), Generation.MAIN)
    _serve(vars(later), Generation.LATER)
    _serve(vars(legacy), Generation.LEGACY)


def _serve(module: dict[str, Any], generation: Generation) -> None:
    """Make the module with these globals offer each operator of `generation`, on first use."""

    def names() -> list[str]:
        return [each.name for each in operators() if each.generation is generation]

    def attribute(name: str) -> Callable[..., Any] | list[str]:
        if name == "__all__":
            return names()
        for operator in generations(name):
            replaces = (operator.generation, generation) == _MAIN_REPLACED
            if operator.generation is generation or replaces:
                module[name] = function_of(operator)
                return function_of(operator)
        raise AttributeError(f"{module['__name__']} has no operator {name!r}")

    module.update(__getattr__=attribute, __dir__=names)
