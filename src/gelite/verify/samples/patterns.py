"""Samplers that are a line of text: the shapes of the inputs, in letters.

    patterned("DeepNorm", "x gx: *,h; beta gamma: h", alpha=(0.3, 2.0))

A shape lists its sizes: numbers, letters, or products such as `2h`, with `*` for none, `y`, or
`y,z`. The small letters of the first shape grow in a large case, and vanish in an empty one.
Capitals are a few cells, as along the side of an image.

Data comes from the inputs' domains. An optional input is left out half the time. An attribute is
drawn if it is a flag or its check lists its values, and otherwise keeps its default. A keyword
overrides an argument: with a tuple of options, or a function of the `Draw` and the `Sizes`.
"""

import math
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from gelite.core.declaration.attributes import Kind
from gelite.core.declaration.operator import Operator
from gelite.core.declaration.registry import lookup
from gelite.core.dtypes import DTypes
from gelite.core.tensor_spec import Shape
from gelite.verify.samples.draw import Arguments, Draw, Terms, largest, sampler
from gelite.verify.samples.forms import COMPUTED

_SMALL, _LARGE = 2_000, 200_000  # elements in the first shape


class Sizes(dict[str, Any]):
    """By letter, and then the arguments by name as they are drawn, so no letter may be a name."""

    def __init__(self, draw: Draw) -> None:
        self._draw = draw

    def __missing__(self, letter: str) -> int:
        draw = self._draw
        if letter.isupper():
            self[letter] = draw.integer(16, 40) if draw.large else draw.integer(3, 7)
        else:
            self[letter] = draw.size(33)
        return int(self[letter])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name] if len(name) == 1 else self.get(name)

    def shape(self, pattern: str) -> Shape:
        return tuple(
            math.prod(int(x) if x.isdigit() else self[x] for x in re.findall(r"\d+|\w", word))
            for word in pattern.split(",")
            if word
        )

    def share_out(self, pattern: str, may_be_empty: bool) -> None:
        """Draw the small letters of the first shape."""
        draw, letters = self._draw, list(dict.fromkeys(re.findall("[a-z]", pattern)))
        self.update(dict.fromkeys(letters, 1))
        for letter in draw.rng.permutation(letters).tolist():
            self[letter] = draw.size(_SMALL // math.prod(self.shape(pattern)))
        if letters and draw.large:
            self[draw.choice(*letters[:2])] *= max(_LARGE // math.prod(self.shape(pattern)), 1)
        if letters and draw.empty and may_be_empty:
            self[letters[0]] = 0


def _drawn(
    operator: Operator, text: str, may_be_empty: bool, overrides: Mapping[str, Any], draw: Draw
) -> Arguments:
    schema, sizes = operator.schema, Sizes(draw)
    text = text.replace("*", ",".join("yz"[: draw.integer(0, 2)]))
    groups = [group.split(":") for group in text.split(";") if group]
    patterns = {name: pattern.strip() for names, pattern in groups for name in names.split()}
    sizes.share_out(next(iter(patterns.values()), ""), may_be_empty)
    for name, attr in schema.attrs.items():
        if name not in overrides and attr.check and attr.check.options and not attr.from_context:
            sizes[name] = draw.choice(*attr.check.options)
        elif name not in overrides and attr.kind is Kind.BOOL:
            sizes[name] = draw.flag()
    for name, given in overrides.items():
        sizes[name] = given(draw, sizes) if callable(given) else draw.choice(*given)
    arguments = {name: sizes[name] for name in schema.attrs if sizes.get(name) is not None}
    ports = {port.name: port for port in schema.inputs}
    shapes = {name: sizes.shape(pattern) for name, pattern in patterns.items() if name in ports}
    tensors: dict[str, Any] = {}
    for name in (*(x for x in overrides if x in ports), *(x for x in shapes if x not in overrides)):
        port = ports[name]
        leader = ports[port.like or name].dtypes
        dtype = draw.dtype if draw.dtype in leader and not port.by_value else leader[0]
        if name in overrides:
            if (value := sizes[name]) is not None:
                tensors[name] = (
                    value
                    if port.dynamic or isinstance(value, np.ndarray)
                    else draw.array(value, dtype)
                )
        elif not port.optional or draw.flag():
            known = {**arguments, **tensors, "shapes": shapes}
            data = [
                draw.valid(operator.label, name, shapes[name], dtype, **known)
                for _ in range(sizes.get("count", 1) if port.dynamic else 1)
            ]
            tensors[name] = data if port.dynamic else data[0]
    return arguments | tensors


def patterned(
    labels: str,
    shapes: str,
    /,
    *,
    dtypes: DTypes = (),
    terms: Terms | None = None,
    near_ties: bool = False,
    may_be_empty: bool = True,
    **overrides: Any,
) -> None:
    """See above. A form leaves out the names that it lacks. `count` is the length of lists."""
    for operator in map(lookup, labels.split()):
        own = (
            next(
                (
                    x.dtypes
                    for x in operator.schema.inputs
                    if x.name == shapes.split()[0].rstrip(":")
                ),
                (),
            )
            if shapes
            else ()
        )
        own = own or (operator.schema.inputs or operator.schema.outputs)[0].dtypes
        usual = dtypes or tuple(x for x in COMPUTED if x in own) or own
        drawer = partial(_drawn, operator, shapes, may_be_empty, overrides)
        sampler(operator.label, dtypes=usual, terms=terms, near_ties=near_ties)(drawer)


def product_of(*ports: str, times: float = 1) -> Terms:
    """For terms that are products of these inputs."""
    return lambda given: times * math.prod(max(largest(given[x]), 1) for x in ports if x in given)


def sum_of(*ports: str) -> Terms:
    """For a sum, over the first input, of products of these."""
    return lambda given: math.sqrt(given[ports[0]].size) * product_of(*ports)(given)
