"""The operators that carry the time of exported models, apart from products and layer norms."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.case import GRAPH_OPERATORS, Case, label_of, normal, uniform
from gelite import ops

SQUARE, IMAGES = (1024, 1024), (4, 64, 56, 56)
HALVING = {"strides": [1, 1, 2, 2], "pads": [1] * 4}


def _floats(*shape: int) -> Callable[[], np.ndarray]:
    return partial(normal, shape, "float32")


def _indices(size: int, *shape: int) -> Callable[[], np.ndarray]:
    return lambda: np.random.default_rng(len(shape)).integers(size, size=shape)


def _case(
    name: str, label: str, inputs: list[Any], torch: Any, ours: Any = None, **attrs: Any
) -> Case:
    """An input that is a function is drawn, and reaches PyTorch. Only gelite gets the others."""

    def call(*drawn: Any) -> Any:
        given = iter(drawn)
        return getattr(ops, name)(*(next(given) if callable(x) else x for x in inputs), **attrs)

    def draw() -> tuple[Any, ...]:
        return tuple(x() for x in inputs if callable(x))

    return Case(GRAPH_OPERATORS, name, label, "float32", draw, ours or call, {"torch": torch})


def _indexing() -> Iterator[Case]:
    square, places, label = _floats(*SQUARE), _indices(1024, *SQUARE), label_of(SQUARE)
    yield _case("GatherElements", label, [square, places], lambda t, x, i: x.gather(1, i), dim=1)
    yield _case(
        "ScatterElements",
        f"{label} add",
        [square, places, square],
        lambda t, x, i, u: x.scatter_add(0, i, u),
        reduction="add",
    )
    yield _case(
        "IndexByTensor",
        f"{label} by two",
        [square, _indices(1024, 512, 1), _indices(1024, 512)],
        lambda t, x, i, j: x[i, j],
        lambda x, *indices: ops.IndexByTensor(x, indices),
    )
    yield _case(
        "InplaceIndexAdd",
        "50000 rows into 10000x64",
        [_floats(10_000, 64), _indices(10_000, 50_000), _floats(50_000, 64)],
        lambda t, x, i, u: x.index_add(0, i, u),
        axis=0,
    )
    yield _case(
        "EmbeddingDenseGrad",
        "4096 rows into 10000x256",
        [_floats(4096, 256), _indices(10_000, 4096)],
        lambda t, grad, i: t.ops.aten.embedding_dense_backward(grad, i, 10_000, -1, False),
        num_weights=10_000,
    )
    for shape in ((4096, 64), (8, 50_000)):
        yield _case("Sort", label_of(shape), [_floats(*shape)], lambda t, x: x.sort())
        yield _case("TopKV2", label_of(shape, "k 8"), [_floats(*shape), 8], lambda t, x: x.topk(8))
    yield _case("ArgMaxV2", label, [square, 1], lambda t, x: x.argmax(1))
    yield _case("Cumsum", label, [square, 1], lambda t, x: x.cumsum(1))
    yield _case(
        "ConcatV2",
        label,
        [square, square],
        lambda t, *x: t.cat(x, 1),
        lambda *x: ops.ConcatV2(x, 1),
    )


def _images() -> Iterator[Case]:
    images, label = _floats(*IMAGES), label_of(IMAGES)
    yield _case(
        "GroupNorm",
        label,
        [images, _floats(64), _floats(64)],
        lambda t, x, *p: t.group_norm(x, 32, *p),
        num_groups=32,
        eps=1e-5,
    )
    yield _case(
        "Conv2DTranspose",
        "2x128x32x32 4x4 to 64",
        [[2, 64, 64, 64], _floats(2, 128, 32, 32), _floats(128, 64, 4, 4)],
        lambda t, x, w: t.conv_transpose2d(x, w, None, 2, 1),
        **HALVING,
        data_format="NCHW",
    )
    yield _case(
        "Conv3D",
        "1x32x8x28x28 3x3x3 to 64",
        [_floats(1, 32, 8, 28, 28), _floats(64, 32, 3, 3, 3)],
        lambda t, x, w: t.conv3d(x, w, None, 1, 1),
        strides=[1] * 5,
        pads=[1] * 6,
        data_format="NCDHW",
    )
    yield _case(
        "GridSampler2D",
        label,
        [images, partial(uniform, (4, 56, 56, 2), "float32", -1, 1)],
        lambda t, x, grid: t.grid_sampler(x, grid, 0, 0, False),
    )
    yield _case(
        "AdaptiveAvgPool2d",
        f"{label} to 6x6",
        [images],
        lambda t, x: t.nn.functional.adaptive_avg_pool2d(x, 6),
        output_size=[6, 6],
    )
    yield _case(
        "ResizeBilinearV2",
        f"{label} doubled",
        [images, [112, 112]],
        lambda t, x: t.nn.functional.interpolate(x, 112, mode="bilinear"),
        half_pixel_centers=True,
    )
    yield _case(
        "ResizeNearestNeighborV2",
        f"{label} doubled",
        [images, [112, 112]],
        lambda t, x: t.nn.functional.interpolate(x, 112),
    )
    yield _case(
        "MirrorPad",
        label,
        [images, [0] * 4 + [1] * 4],
        lambda t, x: t.nn.functional.pad(x, [1] * 4, "reflect"),
        mode="REFLECT",
    )


def cases() -> Iterator[Case]:
    yield from _indexing()
    yield from _images()
