"""Products of narrow types, quantisers and experts."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.case import LANGUAGE, Case, Prepared, label_of, normal, onnx_node, uniform
from gelite import ops
from gelite.core.data import nibbles

PRODUCTS = [
    (1000, 1000, 1000),
    (128, 768, 3072),
    (32, 4096, 4096),
    (4096, 64, 256),
    (1, 4096, 4096),
]
LAYER, GROUP = (8192, 14336), 128  # 56 MiB in int4, which is more than most caches hold
TOKENS, HIDDEN, EXPERTS, CHOICES = 2048, 2048, 64, 8


def _bytes(shape: tuple[int, ...], seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).integers(-128, 128, shape, np.int8)


def _unsigned(onnxruntime: Any, x1: np.ndarray, x2: np.ndarray) -> Callable[[], Any]:
    """ONNX Runtime takes ten times as long for int8 on the left as for uint8. Without VNNI, it
    needs uint8 on the right too, or its sums saturate."""
    zero, make = np.array(128, np.uint8), onnx_node("MatMulInteger").make
    left, right = (x[0].view(np.uint8) ^ zero for x in (x1, x2))
    mixed, exact = make(onnxruntime, left, x2[0], zero), make(onnxruntime, left, right, zero, zero)
    run = mixed if np.array_equal(mixed()[0], exact()[0]) else exact
    return lambda: run()[0][None]


def _bfloat16_product(torch: Any, x1: Any, x2: Any) -> Any:
    """Without instructions for a narrow type, PyTorch is far faster by way of float32."""
    is_native = torch.cpu._is_avx512_bf16_supported()
    return x1 @ x2 if is_native else (x1.float() @ x2.float()).bfloat16()


def _int8_product(torch: Any, x1: Any, x2: Any) -> Any:
    return torch._int_mm(x1, x2) if torch.cpu._is_vnni_supported() else x1.float() @ x2.float()


def _products(rows: int, depth: int, columns: int) -> Iterator[Case]:
    case = partial(Case, LANGUAGE, label=label_of((rows, depth, columns)))
    left, right = (1, rows, depth), (1, depth, columns)
    yield case(
        "TransposeBatchMatMul",
        dtype="int8",
        inputs=lambda: (_bytes(left), _bytes(right, 1)),
        gelite=ops.TransposeBatchMatMul,
        peers={
            "torch": lambda torch, x1, x2: torch._int_mm(x1[0], x2[0])[None],
            "onnxruntime": Prepared(_unsigned),
        },
        tolerance=0.0,
    )
    yield case(
        "TransposeBatchMatMul",
        dtype="bfloat16",
        inputs=lambda: (normal(left, "bfloat16"), normal(right, "bfloat16", 1)),
        gelite=ops.TransposeBatchMatMul,
        peers={"torch": _bfloat16_product},
    )
    yield case(
        "QuantBatchMatmulV3",
        dtype="bfloat16",
        inputs=lambda: (
            *(_bytes((rows, depth)), _bytes((columns, depth), 1)),
            *(uniform((size,), "float32", 0.01, 0.02) for size in (columns, rows)),
        ),
        gelite=lambda x1, x2, scale, tokens: ops.QuantBatchMatmulV3(
            x1, x2, scale, pertoken_scale=tokens, dtype=27, transpose_x2=True
        ),
        peers={
            "torch": lambda torch, x1, x2, scale, tokens: (
                _int8_product(torch, x1, x2.T).mul(scale).mul_(tokens[:, None]).bfloat16()
            )
        },
    )


def _int4_product(rows: int, axis: str, depth: int, columns: int) -> Case:
    """The peer multiplies by the same weights in bfloat16, so for one row the ratio should be 2."""

    def inputs() -> tuple[np.ndarray, ...]:
        words = _bytes((depth * columns // 2,)).view(np.int32)
        return (
            normal((rows, depth), "bfloat16"),
            words.reshape((depth, -1) if axis == "N" else (-1, columns)),
            uniform((depth // GROUP, columns), "bfloat16", 0.01, 0.02),
        )

    def dequantised(torch: Any, x: Any, words: Any, scale: Any) -> Callable[[], Any]:
        lines = words.numpy() if axis == "N" else words.numpy().T
        codes = torch.from_numpy(nibbles.unpacked(lines).astype(np.int8).reshape(len(lines), -1))
        by_column = (codes.T if axis == "N" else codes).contiguous().bfloat16()
        by_column.view(columns, -1, GROUP).mul_(scale.T[..., None])
        return lambda: torch.nn.functional.linear(x, by_column)

    return Case(
        LANGUAGE,
        "WeightQuantBatchMatmulV2",
        label_of((rows, depth, columns), f"int4 along {axis}, against bfloat16 weights"),
        "bfloat16",
        inputs,
        partial(ops.WeightQuantBatchMatmulV2, antiquant_group_size=GROUP),
        {"torch": Prepared(dequantised)},
    )


def _grouped(rows: int, depth: int = 1024, columns: int = 768) -> Case:
    def inputs() -> tuple[np.ndarray, ...]:
        counts = np.bincount(np.random.default_rng(0).integers(EXPERTS, size=rows), None, EXPERTS)
        weights = normal((EXPERTS, depth, columns), "bfloat16", 1)
        return normal((rows, depth), "bfloat16"), weights, counts

    def by_expert(torch: Any, x: Any, weights: Any, counts: Any) -> Any:
        pairs = zip(x.split(counts.tolist()), weights, strict=True)
        return torch.cat([_bfloat16_product(torch, own, w) for own, w in pairs if len(own)])

    return Case(
        LANGUAGE,
        "GroupedMatmul",
        label_of((rows, depth, columns), f"{EXPERTS} experts"),
        "bfloat16",
        inputs,
        lambda x, weight, counts: ops.GroupedMatmul(
            [x], [weight], group_list=counts, group_type=0, group_list_type=1, split_item=3
        ),
        {"torch": by_expert},
    )


def _dynamic_quant(torch: Any, x: Any) -> Any:
    scale = x.abs().amax(1, keepdim=True).float() / 127
    return (x / scale).round_().to(torch.int8), scale


def _finalize(torch: Any, expanded: Any, places: Any, scales: Any) -> Any:
    return torch.nn.functional.embedding_bag(
        places, expanded, per_sample_weights=scales, mode="sum"
    )


def _rows() -> Iterator[Case]:
    case = partial(Case, LANGUAGE, label=label_of((TOKENS, HIDDEN)), dtype="float16")
    sent, shape = TOKENS * CHOICES, (TOKENS, CHOICES)
    yield case(
        "DynamicQuant",
        inputs=lambda: (normal((TOKENS, HIDDEN), "float16"),),
        gelite=ops.DynamicQuant,
        peers={"torch": _dynamic_quant},
        tolerance=0.01,
    )
    yield case(
        "AscendQuantV2",
        inputs=lambda: (normal((TOKENS, HIDDEN), "float16"), uniform((HIDDEN,), "float32", 9, 50)),
        gelite=ops.AscendQuantV2,
        peers={"torch": lambda torch, x, s: (x * s).round_().clamp_(-128, 127).to(torch.int8)},
        tolerance=0.0,
    )
    yield case(
        "MoeGatingTopKSoftmax",
        label=label_of((TOKENS, EXPERTS)),
        inputs=lambda: (normal((TOKENS, EXPERTS), "float16"),),
        gelite=partial(ops.MoeGatingTopKSoftmax, k=CHOICES),
        peers={"torch": lambda torch, x: tuple(x.softmax(1).topk(CHOICES))},
    )
    yield case(
        "MoeInitRouting",
        inputs=lambda: (
            normal((TOKENS, HIDDEN), "float16"),
            np.arange(sent, dtype=np.int32).reshape(CHOICES, TOKENS).T.copy(),
            uniform(shape, "int32", 0, EXPERTS),
        ),
        gelite=partial(ops.MoeInitRouting, active_num=TOKENS),
        peers={
            "torch": lambda torch, x, rows, experts: x.index_select(
                0, experts.flatten().argsort(stable=True) // CHOICES
            )
        },
    )
    yield case(
        "MoeFinalizeRoutingV2",
        inputs=lambda: (
            normal((sent, HIDDEN), "float16"),
            np.random.default_rng(0).permutation(sent).astype(np.int32).reshape(shape),
            uniform(shape, "float16", 0, 1),
        ),
        gelite=lambda expanded, places, scales: ops.MoeFinalizeRoutingV2(
            expanded, places.ravel(), scales=scales, drop_pad_mode=2
        ),
        peers={"torch": _finalize},
    )


def cases() -> Iterator[Case]:
    for sizes in PRODUCTS:
        yield from _products(*sizes)
    for axis in "NK":
        yield _int4_product(1, axis, *LAYER)
    yield _int4_product(128, "N", 2048, 2048)
    yield from map(_grouped, (CHOICES, 2048))
    yield from _rows()
