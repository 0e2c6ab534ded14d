"""LinSpace and ShuffleChannel."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from benchmarks.case import DTYPES, GRAPH_OPERATORS, Case, label_of, normal
from gelite import ops


def _lin_space(count: int) -> Iterator[Case]:
    def ends() -> tuple[np.ndarray, ...]:
        return np.array(-1, np.float32), np.array(3, np.float32), np.array(count, np.int32)

    peers = {
        "torch": lambda torch, *_: torch.linspace(-1, 3, count),
        "tensorflow": lambda tf, a, b, num: tf.raw_ops.LinSpace(start=a, stop=b, num=num),
        "numpy": lambda np, a, b, _: np.linspace(a, b, count),
    }
    yield Case(GRAPH_OPERATORS, "LinSpace", str(count), "float32", ends, ops.LinSpace, peers)
    yield Case(
        GRAPH_OPERATORS,
        "LinSpaceD",
        str(count),
        "float32",
        lambda: (np.arange(count, dtype=np.float32), *ends()),
        ops.LinSpaceD,
        {"torch": lambda torch, assist, start, *_: torch.add(start, assist, alpha=4 / (count - 1))},
    )


def _shuffle_channel(shape: tuple[int, ...], group: int, dtype: str) -> Case:
    def by_transposing(library: Any, x: Any) -> Any:
        return x.reshape(shape[0], group, shape[1] // group, -1).swapaxes(1, 2).reshape(shape)

    in_torch = lambda torch, x: torch.channel_shuffle(x, group)  # noqa: E731
    return Case(
        GRAPH_OPERATORS,
        "ShuffleChannel",
        label_of(shape, f"group {group}"),
        dtype,
        lambda: (normal(shape, dtype),),
        partial(ops.ShuffleChannel, group=group),
        {"torch": in_torch if len(shape) > 2 else by_transposing, "numpy": by_transposing},
        memory_bound=shape[0] == 176,
    )


def cases() -> Iterator[Case]:
    for count in (2**20, 2**24):
        yield from _lin_space(count)
    layouts = [
        ((11, 116, 28, 28), 2),
        ((176, 116, 28, 28), 2),
        ((44, 480, 7, 7), 3),
        ((2048, 512), 4),
    ]
    for (shape, group), dtype in product(layouts, DTYPES):
        yield _shuffle_channel(shape, group, dtype)
