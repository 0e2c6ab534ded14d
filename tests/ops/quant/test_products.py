"""The products with quantised weights and with experts, against PyTorch."""

from itertools import product
from unittest import mock

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.backends.cpu.kernels.matmul import packing, words
from gelite.backends.cpu.kernels.quant import weights as planners
from gelite.backends.cpu.simd import LANES
from gelite.core.dtypes import bfloat16, float16, int4, int8, round_to
from gelite.verify.samples import SAMPLERS, Draw
from tests.kernels import run_afresh
from tests.ops.test_memory_safety import run_guarded
from tests.support import assert_close, assert_matches_reference, run_sample

torch = pytest.importorskip("torch")

from tests.answers.quant import double, quant_matmul  # noqa: E402

RNG = np.random.default_rng(0)
WEIGHT_QUANT = "WeightQuantBatchMatmulV2"


def pack(codes, axis):
    eights = np.moveaxis(codes.astype(np.int64) % 16, axis, -1)
    words = eights.reshape(*eights.shape[:-1], -1, 8) @ 16 ** np.arange(8)
    return np.moveaxis(words.astype(np.int32), -1, axis).copy()


def oracle(x, weight, scale, offset, bias, group, flipped):
    """Dequantise, then `torch.matmul`."""
    half, codes = getattr(torch, x.dtype.name), double(weight.T if flipped else weight).long()
    if weight.dtype == np.int32:
        eights = (codes[..., None] // 16 ** torch.arange(8) + 8) % 16 - 8
        codes = eights.flatten(1) if len(codes) == x.shape[1] else eights.mT.flatten(0, 1)

    def by_row(values):
        values = torch.atleast_2d(double(values.T if flipped else values))
        return values.repeat_interleave(group or len(codes), 0)[: len(codes)].to(half)

    inner = torch.float16 if half == torch.float16 else torch.float32
    w = codes.to(inner) + (0 if offset is None else by_row(offset).to(inner))
    w = (w * by_row(scale).to(inner)).to(half)
    return (double(x) @ w.double() + double(0 if bias is None else bias)).numpy()


@pytest.mark.answers(WEIGHT_QUANT)
@pytest.mark.parametrize("dtype", [float16, bfloat16], ids=str)
def test_weight_quant_reference(dtype):
    for seed in range(40):
        given = SAMPLERS[WEIGHT_QUANT].draw(Draw(seed, dtype))
        names = "weight antiquant_scale antiquant_offset bias antiquant_group_size transpose_weight"
        x = given["x"].T if given["transpose_x"] else given["x"]
        expected = round_to(oracle(x, *map(given.get, names.split())), dtype)
        assert_close(run_sample(WEIGHT_QUANT, given, "reference")[0], expected, ulps=0)


def expert_oracle(x, own, tokens, given):
    flipped = given["transpose_weight"]
    if x.dtype == int8:
        dtype = {-1: 2, 0: 1, 1: 27, 2: 3}[given["dtype"]]
        factors = (x, own("weight"), own("scale"), None, own("bias"), tokens)
        return np.asarray(quant_matmul(*factors, dtype, False, flipped))
    if (scale := own("antiquant_scale")) is not None:
        group = x.shape[1] // scale.shape[flipped] if scale.ndim == 2 else 0
        return oracle(x, own("weight"), scale, own("antiquant_offset"), own("bias"), group, flipped)
    weight, bias = double(own("weight")), own("bias")
    return (
        double(x) @ (weight.T if flipped else weight) + double(0 if bias is None else bias)
    ).numpy()


@pytest.mark.answers("GroupedMatmul")
@pytest.mark.parametrize("dtype", SAMPLERS["GroupedMatmul"].dtypes, ids=str)
def test_grouped_reference(dtype):
    for seed in range(40):
        given = SAMPLERS["GroupedMatmul"].draw(Draw(seed, dtype))
        ends = given.get("group_list", np.cumsum([len(x) for x in given["x"]]))
        ends = ends.cumsum() if given.get("group_list_type") else ends
        x, tokens = np.concatenate(given["x"]), given.get("per_token_scale")
        results = run_sample("GroupedMatmul", given, "reference")
        if given["split_item"] >= 2:
            *results, rest = np.split(results[0], ends)
            assert len(rest) == len(x) - ends[-1]
            assert not rest.any()
        for index, (y, rows) in enumerate(zip(results, map(slice, [0, *ends], ends), strict=True)):

            def own(name, given=given, index=index):
                listed = given.get(name)
                return listed and (listed[0] if given["weight"][0].ndim == 3 else listed)[index]

            expected = expert_oracle(
                x[rows], own, tokens if tokens is None else tokens[rows], given
            )
            assert_close(y, round_to(expected, y.dtype), ulps=1)


FORMS = {
    "along N": lambda codes: pack(codes, 1),
    "along K": lambda codes: pack(codes, 0),
    "int4": lambda codes: codes.astype(int4),
    "int8": lambda codes: (codes * 16 + 7).astype(int8),
}


def one_row_kernels():
    """The processor's own, and for a long run the other one if its vectors are wide enough."""
    others = {planners.gemv_across, planners.gemv_down} - {planners.gemv} if LANES == 16 else ()
    return [planners.gemv, *(pytest.param(other, marks=pytest.mark.slow) for other in others)]


@pytest.mark.parametrize("gemv", one_row_kernels(), ids=lambda module: module.__name__[-6:])
@pytest.mark.parametrize("form", FORMS)
def test_one_row_meets_the_rounded_weights(form, gemv, monkeypatch):
    """A row of the identity picks a row of `w`, so every bit of it shows."""
    monkeypatch.setattr(planners, "gemv", gemv)
    dtype = float16 if form in ("along N", "int8") else bfloat16
    sizes = [(16, 8, 0), (400, 264, 48), (288, 1032, 128), (272, 40, 0), (160, 136, 16)]
    sizes += [(416, 40, 96)]
    with mock.patch.object(planners, "multiply_pieces", side_effect=AssertionError):
        for (depth, columns, group), flipped in product(sizes, [False, True]):
            codes = FORMS[form](RNG.integers(-8, 8, (depth, columns)))
            shape = (-(-depth // (group or depth)), columns)
            scale = (RNG.normal(size=shape) * 2.0 ** RNG.integers(-22, 4, shape)).astype(dtype)
            scale[0, 0] = 300  # too large to be rounded by a product
            given = [codes, scale, RNG.normal(size=shape).astype(dtype) if columns != 40 else None]
            given = [x.T.copy() if flipped and x is not None else x for x in given]
            arguments = dict(
                zip(["weight", "antiquant_scale", "antiquant_offset"], given, strict=True)
            )
            arguments |= {"antiquant_group_size": group, "transpose_weight": flipped}
            for rows in RNG.permutation(depth)[:6].reshape(3, 2):
                x = np.eye(depth, dtype=dtype)[rows]
                (y,) = run_guarded(WEIGHT_QUANT, arguments | {"x": x}, "end")
                np.testing.assert_array_equal(y, oracle(x, *given, None, group, flipped))
            arguments["x"] = RNG.normal(size=(1, depth)).astype(dtype)
            results = run_guarded(WEIGHT_QUANT, arguments, "start")
            assert_matches_reference(WEIGHT_QUANT, arguments, results)


@pytest.mark.parametrize("form", FORMS)
def test_many_rows_meet_the_rounded_weights(form):
    codes, x = FORMS[form](RNG.integers(-8, 8, (408, 200))), np.eye(408, dtype=float16)
    for flipped in (False, True):
        given = [codes, *RNG.normal(size=(2, 11, 200)).astype(float16)]
        given = [each.T.copy() if flipped else each for each in given]
        y = ops.WeightQuantBatchMatmulV2(
            x, *given, antiquant_group_size=40, transpose_weight=flipped
        )
        np.testing.assert_array_equal(y, oracle(x, *given, None, 40, flipped))


@pytest.fixture
def by_pairs(monkeypatch):
    monkeypatch.setattr(words, "uses_pairs", True)
    with mock.patch.object(planners, "word_rows", wraps=planners.word_rows) as spy:
        yield
    assert spy.called


@pytest.mark.usefixtures("by_pairs")
@pytest.mark.parametrize("form", FORMS)
def test_pairs_of_bfloat16_are_the_rounded_weights(form):
    sizes = [(8, 8, 0), (1080, 200, 40), (72, 1032, 32)]
    sizes += [] if form == "along K" else [(9, 24, 0), (531, 72, 7)]
    for (depth, columns, group), flipped in product(sizes, [False, True]):
        codes = FORMS[form](RNG.integers(-8, 8, (depth, columns)))
        scale, offset = RNG.normal(size=(2, -(-depth // (group or depth)), columns))
        scale[-1, -1] = 2.0**-130  # the instruction would flush these weights
        given = [codes, scale.astype(bfloat16), offset.astype(bfloat16)]
        given = [each.T.copy() if flipped else each for each in given]
        x = np.eye(depth, dtype=bfloat16)[RNG.permutation(depth)]
        arguments = dict(zip(["weight", "antiquant_scale", "antiquant_offset"], given, strict=True))
        arguments |= {"x": x.T.copy() if flipped else x, "transpose_x": flipped}
        arguments |= {"antiquant_group_size": group, "transpose_weight": flipped}
        (y,) = run_guarded(WEIGHT_QUANT, arguments, "end")
        np.testing.assert_array_equal(y, oracle(x, *given, None, group, flipped))


@pytest.mark.usefixtures("by_pairs")
def test_quantised_experts_by_pairs():
    codes, x = RNG.integers(-4, 5, (3, 71, 90)), RNG.integers(-4, 5, (200, 71))
    scale, counts = 2.0 ** RNG.integers(-2, 2, (3, 90)), [1, 0, 199]
    arguments = {"x": [x.astype(bfloat16)], "weight": [codes.astype(int8)], "group_list": counts}
    arguments |= {"antiquant_scale": [scale.astype(bfloat16)], "group_list_type": 1}
    (y,) = run_afresh("GroupedMatmul", arguments | {"group_type": 0, "split_item": 3})
    weights = np.repeat(codes * scale[:, None], counts, axis=0)
    np.testing.assert_array_equal(y, np.einsum("rk,rkn->rn", x, weights).astype(bfloat16))


@pytest.mark.parametrize("exported_as", ["Transpose", "Bitcast"])
def test_constant_weights_stay_narrow(exported_as):
    codes, builder = RNG.integers(-8, 8, (1024, 1024)), gelite.GraphBuilder()
    scale = RNG.normal(size=(8, 1024)).astype(float16)
    if exported_as == "Transpose":
        weight = ops.Transpose(builder.constant(pack(codes.T, 1)), [1, 0])
    else:
        weight = ops.Reshape(
            ops.Bitcast(builder.constant(pack(codes, 1)), type="int4"), codes.shape
        )
    x = builder.input("x", (-1, 1024), float16)
    graph = builder.build(ops.WeightQuantBatchMatmulV2(x, weight, scale, antiquant_group_size=128))
    before = dict(packing._packed)
    for rows in (1, 50, 2):
        x = np.eye(1024, dtype=float16)[RNG.integers(1024, size=rows)]
        expected = oracle(x, codes.astype(int8), scale, None, None, 128, False)
        np.testing.assert_array_equal(graph.run({"x": x})["output0"], expected)
    copies = sum(x.nbytes for key, x in packing._packed.items() if key not in before)
    assert copies == (codes.size // 2 if exported_as == "Bitcast" else 0)


def test_a_graph_of_experts_gives_each_row_its_mixture(backend):
    experts, k, builder = 6, 2, gelite.GraphBuilder()
    weight = RNG.normal(size=(experts, 24, 40)).astype(np.float32)
    x, logits = (
        builder.input("x", (-1, 24), "float32"),
        builder.input("g", (-1, experts), "float32"),
    )
    shares, chosen, row_idx = ops.MoeGatingTopKSoftmax(logits, k=k)
    sent, places, owners = ops.MoeInitRouting(x, row_idx, chosen, active_num=1000)
    ends = ops.Cast(ops.MoeComputeExpertTokens(owners, num_experts=experts), dst_type="int64")
    absent = [np.zeros(0, np.float32)]
    (y,) = ops.GroupedMatmul([sent], [weight], *[absent] * 5, ends, group_type=0, split_item=3)
    graph = builder.build(ops.MoeFinalizeRoutingV2(y, places, scales=shares))
    for rows in (1, 300, 7):
        x, logits = (RNG.normal(size=(rows, size)).astype(np.float32) for size in (24, experts))
        shares, chosen = double(logits).softmax(1).topk(k)
        expected = torch.einsum("rc,rk,rckn->rn", shares, double(x), double(weight)[chosen])
        y = graph.run({"x": x, "g": logits})["output0"]
        assert_close(y, expected.float().numpy(), ulps=8)


@pytest.mark.parametrize("dtype", [int8, bfloat16], ids=str)
def test_groups_of_every_height_with_constant_weights(dtype, monkeypatch):
    monkeypatch.setattr(words, "uses_pairs", True)
    weight, builder = RNG.integers(-4, 5, (5, 70, 90)), gelite.GraphBuilder()
    x, counts = builder.input("x", (700, 70), dtype), builder.input("n", (5,), "int64")
    attrs = {"group_type": 0, "group_list_type": 1, "split_item": 3, "dtype": 2}
    graph = builder.build(
        *ops.GroupedMatmul([x], [weight.astype(dtype)], group_list=counts, **attrs)
    )
    x = RNG.integers(-4, 5, (700, 70))
    for counts in ([0, 0, 0, 0, 700], [1, 95, 0, 97, 500], [0] * 5, [96, 96, 192, 1, 1]):
        y = graph.run({"x": x.astype(dtype), "n": np.int64(counts)})["output0"]
        owners = np.repeat(np.arange(5), counts)
        expected = np.einsum("rk,rkn->rn", x[: len(owners)], weight[owners])
        np.testing.assert_array_equal(
            y, np.pad(expected, [(0, 700 - len(owners)), (0, 0)]).astype(y.dtype)
        )


X, W, ONE = np.ones((4, 8), float16), np.ones((8, 8), int8), np.ones(1, float16)
CUT = {"x": [X], "weight": [np.ones((2, 8, 8), float16)], "group_list": [1, 4], "group_type": 0}
BYTES = CUT | {"x": [W[:4]], "weight": [np.ones((2, 8, 8), int8)], "dtype": 2}
USUAL = {
    "QuantBatchMatmulV3": {"x1": W, "x2": W, "scale": [1.0], "dtype": 1},
    WEIGHT_QUANT: {"x": X, "weight": W, "antiquant_scale": ONE},
    "GroupedMatmul": CUT,
}


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("QuantBatchMatmulV3", {"scale": np.ones((2, 8), "f4")}, "scale .* grouped along K"),
        ("QuantBatchMatmulV3", {"offset": [1.0]}, "offset is only for an int8 result"),
        ("QuantBatchMatmulV3", {"dtype": 36}, "dtype must be 1 .float16."),
        (WEIGHT_QUANT, {"quant_scale": [1.0]}, "quant_scale must be left out"),
        (WEIGHT_QUANT, {"quant_offset": [1.0]}, "quant_offset must be left out"),
        (WEIGHT_QUANT, {"antiquant_scale": np.uint64([1])}, "antiquant_scale must be float16"),
        (WEIGHT_QUANT, {"dtype": 2}, "dtype must be -1"),
        (WEIGHT_QUANT, {"weight": np.ones((2, 8), "i4")}, "weight must have as many rows"),
        (WEIGHT_QUANT, {"antiquant_scale": X}, r"antiquant_scale must have shape"),
        ("GroupedMatmul", {"group_type": 2}, "group_type must be -1 or 0"),
        ("GroupedMatmul", {"group_list_type": 2}, "group_list_type must be 0 or 1"),
        ("GroupedMatmul", {"act_type": 1}, "act_type must be 0"),
        ("GroupedMatmul", {"offset": [np.ones((2, 8), "f4")]}, "offset must be left out"),
        ("GroupedMatmul", {"group_list": [1, 5]}, "group_list must rise .* got 5 at index 1"),
        ("GroupedMatmul", {"group_list": [3, 2]}, "group_list must rise"),
        ("GroupedMatmul", {"group_list": None}, "group_list must be given"),
        ("GroupedMatmul", {"scale": [np.ones((2, 8), "f4")]}, "scale must be left out"),
        ("GroupedMatmul", BYTES | {"dtype": 0}, "scale must be given"),
        (
            "GroupedMatmul",
            BYTES | {"weight": [np.ones((2, 8, 8), int4)]},
            "weight must have the dtype of an integer x",
        ),
        (
            "GroupedMatmul",
            BYTES | {"weight": [np.ones((2, 8, 1), "i4")]},
            "weight must have the dtype of an integer x",
        ),
    ],
)
def test_refusals(name, change, message):
    with pytest.raises(gelite.Error, match=f"^{name}: {message}"):
        getattr(ops, name)(**USUAL[name] | change)
