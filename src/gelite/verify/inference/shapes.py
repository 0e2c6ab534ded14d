"""The flags of ais_bench and atc that give sizes to a model's symbolic dimensions."""

import re
from collections.abc import Mapping, Sequence

from gelite.core.errors import ArgumentError
from gelite.core.rules import shapes_agree
from gelite.core.tensor_spec import UNKNOWN, UNKNOWN_RANK, Shape, TensorSpec
from gelite.graph.model.problems import some_of

_SIZE = re.compile(r"-1|[0-9]{1,18}")


def parse_shapes(text: str) -> dict[str, Shape]:
    """`a:1,3,224,224;b:1,-1;c:`. A name may hold colons."""
    shapes = {}
    for item in filter(None, map(str.strip, text.split(";"))):
        name, _, sizes = item.rpartition(":")
        if not name:
            raise ArgumentError(f'shapes must look like "a:1,600;b:1,600", got {text!r}')
        shapes[name.strip()] = parse_sizes(sizes)
    return shapes


def parse_sizes(text: str) -> Shape:
    sizes = [size.strip() for size in text.split(",") if size.strip()]
    if not all(map(_SIZE.fullmatch, sizes)):
        raise ArgumentError(f"sizes must look like 1,600, got {text!r}")
    return tuple(map(int, sizes))


def sized(
    specs: Mapping[str, TensorSpec],
    shapes: str | Mapping[str, Sequence[int]] | None = None,
    batch: int | None = None,
    image_size: str | Sequence[int] | None = None,
) -> dict[str, TensorSpec]:
    """`batch` is for each open first dimension, and `image_size` for each other open pair."""
    found = dict(specs)
    for name, shape in (parse_shapes(shapes) if isinstance(shapes, str) else shapes or {}).items():
        if name not in specs:
            raise ArgumentError(f"the model has no input {name!r}; it has {some_of([*specs], 10)}")
        declared = specs[name].shape
        if declared != UNKNOWN_RANK and not shapes_agree(declared, tuple(shape)):
            raise ArgumentError(f"input {name!r} has the shape {declared}, got {tuple(shape)}")
        found[name] = specs[name].with_shape(
            shape if declared == UNKNOWN_RANK else map(max, declared, shape)
        )
    if batch is not None:
        names = [name for name, spec in found.items() if spec.shape[:1] == (UNKNOWN,)]
        if batch < 1 or not names:
            raise ArgumentError(
                f"dymBatch needs an input with a dynamic batch size, and at least 1, got {batch}"
            )
        found |= {name: found[name].with_shape((batch, *found[name].shape[1:])) for name in names}
    if image_size is not None:
        sides = parse_sizes(image_size) if isinstance(image_size, str) else tuple(image_size)
        names = [name for name, spec in found.items() if spec.shape[1:].count(UNKNOWN) == 2]
        if len(sides) != 2 or not names:
            raise ArgumentError(
                f"dymHW needs an input with a dynamic height and width, and two sizes, got {sides}"
            )
        for name in names:
            (first, *rest), given = found[name].shape, iter(sides)
            found[name] = found[name].with_shape(
                [first, *(next(given) if x == UNKNOWN else x for x in rest)]
            )
    return found
