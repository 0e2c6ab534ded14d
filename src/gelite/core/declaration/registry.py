"""The table of operators, and the two decorators that fill it."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, Unpack

from gelite.core.declaration.attributes import Attr
from gelite.core.declaration.operator import Generation, Grade, Operator, Options, Translate
from gelite.core.declaration.schema import Input, Output, Schema
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.core.rules import like_first
from gelite.core.system.families import import_all, import_for

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Translate = TypeVar("_Translate", bound=Translate)

_PACKAGE = "gelite.ops"  # whose modules are imported as their operators are asked for

_operators: dict[str, Operator] = {}


def register(new: Operator) -> Operator:
    if new.label in _operators:
        raise ArgumentError(f"an operator named {new.label} is registered already")
    _operators[new.label] = new
    return new


def unregister(label: str) -> None:
    del _operators[label]


def lookup(label: str) -> Operator:
    """The operator called `Name`, `legacy.Name` or `later.Name`."""
    if label not in _operators:
        import_for(_PACKAGE, str(label).rpartition(".")[2])
    if label not in _operators:
        import_all(_PACKAGE)  # the index lacks an operator that was just added
    if label not in _operators:
        import difflib

        known = {each.label.lower(): each.label for each in operators()}
        close = difflib.get_close_matches(str(label).lower(), known, n=3, cutoff=0.75)
        hint = f"; did you mean {' or '.join(known[each] for each in close)}?" if close else ""
        raise UnsupportedError(f"unknown operator {label!r}{hint}")
    return _operators[label]


def generations(name: str) -> list[Operator]:
    """Every operator that a graph node of type `name` could be, the main one first. A plugin's
    replacement stands in for that one."""
    import_for(_PACKAGE, name)
    others = (Generation.LATER, Generation.LEGACY, Generation.INTERNAL)
    replacement = f"{Generation.REPLACEMENT}.{name}"
    main = replacement if replacement in _operators else name
    labels = (main, *(f"{generation}.{name}" for generation in others))
    found = (_operators.get(label) for label in labels)
    return [each for each in found if each is not None and each.name == name]


def operators(*, fused: bool = False) -> list[Operator]:
    """The public operators by name; with `fused`, also those that passes and importers make."""
    import_all(_PACKAGE)
    found = (op for op in _operators.values() if fused or op.public)
    return sorted(found, key=lambda op: (op.name, op.label))


def operator(
    name: str,
    *,
    inputs: Sequence[Input],
    outputs: Sequence[Output],
    grade: Grade,
    attrs: Sequence[Attr] = (),
    infer: Callable[..., Any] = like_first,
    **options: Unpack[Options],
) -> Callable[[_Function], _Function]:
    """Declare an operator. The decorated function is its reference, and the docstring its page.

    The notes in `gelite.core.declaration.operator` describe the functions and the traits.
    """

    def declare(reference: _Function) -> _Function:
        register(
            Operator(
                Schema.of(name, inputs, outputs, attrs),
                family_of(reference),
                inspect.getdoc(reference) or "",
                grade,
                infer=infer,
                reference=reference,
                **options,
            )
        )
        return reference

    return declare


def variant(
    name: str,
    *,
    of: str,
    inputs: Sequence[Input] | None = None,
    outputs: Sequence[Output] | None = None,
    attrs: Sequence[Attr] = (),
    grade: Grade | None = None,
    choices: Sequence[str] = (),
    generation: Generation = Generation.MAIN,
) -> Callable[[_Translate], _Translate]:
    """Declare another signature for the stateless operator `of`, sharing its rule, reference and
    kernels. The decorated function translates the arguments; ports default to those of `of`."""

    def declare(translate: _Translate) -> _Translate:
        base = lookup(of)
        register(
            Operator(
                Schema.of(
                    name,
                    base.schema.inputs if inputs is None else inputs,
                    base.schema.outputs if outputs is None else outputs,
                    attrs,
                ),
                base.family,
                inspect.getdoc(translate) or "",
                grade or base.grade,
                (*base.choices, *choices),
                generation,
                base=base,
                translate=translate,
            )
        )
        return translate

    return declare


def family_of(function: Callable[..., Any]) -> str:
    # A family is a module or package of gelite.ops; a backend keeps its kernels under that name.
    package, found, rest = function.__module__.partition("gelite.ops.")
    return rest.partition(".")[0] if found and not package else "custom"
