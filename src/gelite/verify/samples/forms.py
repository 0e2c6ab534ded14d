"""One sampler for all the forms of an operator, whichever arguments they take as attributes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gelite.core.declaration.registry import lookup
from gelite.core.declaration.schema import Schema
from gelite.core.dtypes import DEVICE_FLOATS, INDICES, DTypes, float16, float32, int32, int64
from gelite.verify.samples.draw import Arguments, Draw, Drawer, Terms, sampler

# For operators that only move elements, and so treat every dtype alike.
MOVED = (float32, float16, int64)
# For those that compute with them.
COMPUTED = (*DEVICE_FLOATS, int32)


def forms(
    *labels: str, dtypes: DTypes = MOVED, terms: Terms | None = None
) -> Callable[[Drawer], Drawer]:
    """Like `sampler`, for a function that gives axes and sizes as Python ints and lists.

    They become tensors where a form has such an input. What a form lacks is left out.
    """

    def register(function: Drawer) -> Drawer:
        for label in labels:
            sampler(label, dtypes=dtypes, terms=terms)(
                partial(_fitted, lookup(label).schema, function)
            )
        return function

    return register


def _fitted(schema: Schema, function: Drawer, draw: Draw) -> Arguments:
    drawn = function(draw)
    arguments = {name: value for name, value in drawn.items() if name in schema.attrs}
    for port in schema.inputs:
        if (value := drawn.get(port.name)) is not None:
            is_tensor = port.dynamic or isinstance(value, np.ndarray)
            arguments[port.name] = value if is_tensor else draw.array(value, draw.choice(*INDICES))
    return arguments
