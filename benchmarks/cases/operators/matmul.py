"""Matrix products."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from benchmarks.case import DTYPES, SPECIAL, Case, Prepared, label_of, normal, onnx_session
from gelite import ops

SAME, HEADS_SECOND, SWAPPED = (0, 1, 2), (1, 0, 2), (0, 2, 1)

# B, M, K and N, then the permutations of x1, x2 and y.
PRODUCTS = [
    ((1, 1024, 1024, 1024), SAME, SAME, SAME),
    ((16, 256, 256, 256), HEADS_SECOND, SAME, HEADS_SECOND),
    ((64, 512, 64, 512), HEADS_SECOND, SWAPPED, HEADS_SECOND),
    ((128, 8, 512, 128), HEADS_SECOND, SAME, HEADS_SECOND),
    ((12, 333, 77, 257), SWAPPED, SAME, SWAPPED),
    ((4096, 16, 10, 29), SAME, SAME, SAME),
]


def _onnx(perms: dict[str, tuple[int, ...]]) -> Prepared:
    def make(onnxruntime: Any, x1: np.ndarray, x2: np.ndarray) -> Callable[[], Any]:
        from onnx import helper

        nodes = [
            helper.make_node("Transpose", ["x1"], ["a"], perm=perms["perm_x1"]),
            helper.make_node("Transpose", ["x2"], ["b"], perm=perms["perm_x2"]),
            helper.make_node("MatMul", ["a", "b"], ["c"]),
            helper.make_node("Transpose", ["c"], ["y"], perm=perms["perm_y"]),
        ]
        feeds, kind = {"x1": x1, "x2": x2}, helper.np_dtype_to_tensor_dtype(x1.dtype)
        inputs = [helper.make_tensor_value_info(name, kind, x.shape) for name, x in feeds.items()]
        graph = helper.make_graph(
            nodes, "product", inputs, [helper.make_empty_tensor_value_info("y")]
        )
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
        session = onnx_session(onnxruntime, model.SerializeToString())
        return lambda: session.run(None, feeds)

    return Prepared(make)


def _case(dtype: str, sizes: tuple[int, ...], *orders: tuple[int, ...]) -> Case:
    (batch, rows, depth, columns), (first, second, last) = sizes, orders
    perms = {"perm_x1": first, "perm_x2": second, "perm_y": last}

    def stored(shape: tuple[int, ...], perm: tuple[int, ...], seed: int) -> np.ndarray:
        return normal(tuple(shape[axis] for axis in np.argsort(perm)), dtype, seed)

    def tensorflow(tf: Any, x1: Any, x2: Any) -> Any:
        a, b = (
            "".join(axes[i] for i in np.argsort(p)) for axes, p in (("bmk", first), ("bkn", second))
        )
        return tf.einsum(f"{a},{b}->{''.join('bmn'[i] for i in last)}", x1, x2)

    peers: dict[str, Any] = {
        "torch": lambda torch, x1, x2: (
            torch.bmm(x1.permute(first), x2.permute(second)).permute(last).contiguous()
        ),
        "tensorflow": tensorflow,
        "onnxruntime": _onnx(perms),
    }
    if dtype == "float32":  # NumPy has no BLAS for float16, and takes seconds
        peers["numpy"] = lambda numpy, x1, x2: numpy.ascontiguousarray(
            (x1.transpose(first) @ x2.transpose(second)).transpose(last)
        )
    return Case(
        SPECIAL,
        "TransposeBatchMatMul",
        label_of(sizes, " ".join("".join(map(str, order)) for order in orders)),
        dtype,
        lambda: (
            stored((batch, rows, depth), first, 0),
            stored((batch, depth, columns), second, 1),
        ),
        partial(ops.TransposeBatchMatMul, **perms),
        peers,
    )


def cases() -> Iterator[Case]:
    for dtype, row in product(DTYPES, PRODUCTS):
        yield _case(dtype, *row)
