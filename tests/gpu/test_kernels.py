"""Every GPU kernel against the reference, on cases drawn by its operator's sampler."""

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.core.dtypes import DEVICE_FLOATS, bfloat16, float32
from gelite.verify.samples import SAMPLERS, Draw
from tests.gpu.support import (
    DEVICE,
    LABELS,
    Fixed,
    assert_gpu_matches_reference,
    dtypes_of,
    on_device,
    on_host,
    run_on_gpu,
    torch,
)
from tests.support import assert_close, assert_matches_reference, run_sample
from tools.reference_pages import gpu_labels

each_label_and_dtype = pytest.mark.parametrize(
    ("label", "dtype"), [(x, dtype) for x in LABELS for dtype in dtypes_of(x)], ids=str
)


def draw(label, seed, dtype=None, **kind):
    dtype = dtypes_of(label)[0] if dtype is None else dtype
    return SAMPLERS[label].draw(Draw(seed, dtype, **kind))


def test_the_promised_operators_have_kernels():
    promised = {label for label, each in SAMPLERS.items() if each.operator.family == "softmax"}
    losses = "BinaryCrossEntropy MseLoss NLLLoss SigmoidCrossEntropyWithLogits SmoothL1Loss"
    promised |= {name + suffix for name in losses.split() for suffix in ("", "Grad")}
    promised |= {"SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"}
    promised |= {"SparseSoftmaxCrossEntropyWithLogitsCCE", "MSELossV2", "ApplyAdamW"}
    promised |= {"LayerNorm", "LayerNormGrad", "FusedBatchNormV2", "LRN", "LRNGrad", "Dropout"}
    promised |= {"DropOutGenMask", "DropOutDoMask"}
    promised |= {"RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal"}
    assert promised <= set(LABELS)


def test_the_manual_lists_the_operators_that_have_kernels():
    assert gpu_labels() == {x for x in LABELS if SAMPLERS[x].operator.base is None}


@each_label_and_dtype
def test_gpu_matches_reference(label, dtype):
    kinds = [{}, {"special": True}, {"empty": True}]
    for seed, kind in enumerate(kinds, start=3 * dtypes_of(label).index(dtype)):
        assert_gpu_matches_reference(label, draw(label, seed, dtype, **kind))


@pytest.mark.slow
@each_label_and_dtype
def test_gpu_matches_reference_on_many_cases(label, dtype):
    kinds = [{}] * 6 + [{"special": True}] * 3 + [{"empty": True}] * 2 + [{"large": True}]
    for seed, kind in enumerate(kinds, start=100):
        assert_gpu_matches_reference(label, draw(label, seed, dtype, **kind))


@pytest.mark.parametrize("label", [x for x in LABELS if x != "ApplyAdamW"])
def test_out_is_filled_and_nothing_beside_it(label):
    arguments, margin = draw(label, 1), 4096
    expected = run_sample(label, arguments, "reference")
    buffers = [on_device(np.full(x.size + 2 * margin, 77, x.dtype)) for x in expected]
    out = [
        buffer[margin:-margin].view(x.shape) for buffer, x in zip(buffers, expected, strict=True)
    ]
    run_on_gpu(label, arguments, out=out)
    assert_matches_reference(label, arguments, [on_host(x) for x in out])
    assert all((x[:margin] == 77).all() and (x[-margin:] == 77).all() for x in buffers)


@pytest.mark.parametrize("label", [x for x in LABELS if float32 in dtypes_of(x)])
def test_groups_that_span_several_blocks_and_programs(label, small_tiles):
    for seed, shape in enumerate([(3, 131), (37, 5)]):
        assert_gpu_matches_reference(label, SAMPLERS[label].draw(Fixed(seed, float32, shape)))


@pytest.mark.parametrize("width", [16384, 16385])
def test_rows_either_side_of_the_largest_block(width):
    x = Draw(0, float32).tensor((2, width), scale=3)
    x[0, : width - 5] = -np.inf
    assert_gpu_matches_reference("Softmax", {"x": x})
    labels = np.array([width - 1, 0])
    assert_gpu_matches_reference(
        "SparseSoftmaxCrossEntropyWithLogits", {"features": x, "labels": labels}
    )


@pytest.mark.parametrize("axes", [[0], [1], [0, 2], [1, 2], []])
def test_softmax_over_any_axes(axes, small_tiles):
    x = Draw(0, float32).tensor((2, 67, 3))
    assert_gpu_matches_reference("Softmax", {"x": x, "axis": axes})
    assert_gpu_matches_reference(
        "SoftmaxGradExt", {"grad": x, "x1": x * x, "x2": x[0], "axis": axes}
    )


@pytest.mark.parametrize(("width", "parameter"), [(20, (20,)), (70, (70,)), (5, (2, 5))])
def test_layer_norm_gradients_summed_over_many_rows(width, parameter, small_tiles):
    source, statistics = Draw(0, float32), (21, 2, 1)
    arguments = {
        "dy": source.tensor((21, 2, width)),
        "x": source.tensor((21, 2, width)),
        "rstd": source.uniform(statistics, 0.5, 2),
        "mean": source.tensor(statistics, scale=0.1),
        "gamma": source.tensor(parameter),
    }
    assert_gpu_matches_reference("LayerNormGradV3", arguments)


@pytest.mark.parametrize("shape", [(1, 70, 1, 3), (2, 70, 1, 1)])
def test_channels_that_span_several_blocks(shape, small_tiles):
    x, weights = Draw(0, float32).tensor(shape), Draw(1, float32).uniform(shape, 0, 0.03)
    assert_gpu_matches_reference("LRNGrad", {"grads": x, "x": x, "y": weights, "depth_radius": 2})
    assert_gpu_matches_reference(
        "SoftmaxCrossEntropyWithLogits", {"features": x, "labels": weights}
    )


@pytest.mark.parametrize("blocks", [65, 150], ids=["one round", "many rounds"])
def test_partial_sums_that_span_several_blocks(blocks, small_tiles):
    x = Draw(0, float32).tensor((blocks * 64 + 1,))
    assert_gpu_matches_reference("MseLoss", {"predict": x, "label": x * x})


def test_a_scalar_is_a_group_of_one():
    assert_gpu_matches_reference("LogSoftmax", {"logits": np.array(3, float32)})


@pytest.mark.parametrize("spread", [1, 0])
def test_norms_keep_their_accuracy_far_from_zero(spread):
    x = Draw(0, float32).tensor((3, 5, 7, 9), scale=spread) + np.float32(10_000.1)
    ones = np.ones(9, float32)
    axes = {"begin_norm_axis": 1, "begin_params_axis": 3}
    for label, arguments in [
        ("LayerNorm", {"x": x, "gamma": ones, "beta": ones, **axes}),
        ("FusedBatchNormV2", {"x": x, "scale": ones, "offset": ones}),
    ]:
        expected = run_sample(label, arguments, "reference")
        for actual, wanted in zip(run_on_gpu(label, arguments), expected, strict=True):
            assert_close(actual, wanted)


@pytest.mark.parametrize("beta", [0.0, 2.0, 3.0, -1.0, 0.3])
def test_lrn_powers_of_negative_sums(beta):
    x = np.float32([0.5, 0.25, 0, 0, 3, 2]).reshape(1, 6, 1, 1)
    assert_gpu_matches_reference("LRN", {"x": x, "depth_radius": 1, "bias": -1.5, "beta": beta})


def test_bfloat16_rounds_to_nearest_even():
    x = np.arange(2**16, dtype=np.uint16).view(bfloat16)[::7]
    arguments = {"x": x, "mask": np.ones(x.size, np.uint8), "keep_prob": 2 / 3}  # times 1.5: ties
    (actual,), (expected,) = (
        run_on_gpu("DropOutDoMaskV3D", arguments),
        run_sample("DropOutDoMaskV3D", arguments, "reference"),
    )
    np.testing.assert_array_equal(actual.astype(float32), expected.astype(float32))


@pytest.mark.parametrize("dtype", DEVICE_FLOATS, ids=str)
@pytest.mark.parametrize("position", [0, 2**31, 2**64 - 3, 2**128 - 3])
def test_an_instance_continues_the_cpu_stream_bit_for_bit(dtype, position):
    ours, theirs = (gelite.primitive("RandomUniform", dtype=dtype, seed=-1, seed2=5) for _ in "ab")
    ours.position = theirs.position = position
    for shape in ([33], [2, 3]):
        with gelite.use_backend("gpu"):
            actual = on_host(ours(shape))
        with gelite.use_backend("reference"):
            assert actual.tobytes() == theirs(shape).tobytes()
    assert ours.position == theirs.position


@pytest.mark.slow
@pytest.mark.skipif(
    DEVICE != "cuda", reason="needs a CUDA device: the interpreter would take hours"
)
def test_offsets_beyond_32_bits():
    x = torch.zeros(2**19 + 1, 4096, dtype=torch.float16, device=DEVICE)
    x[-1, -1] = 50
    assert ops.Softmax(x)[-1, -2:].tolist() == [0, 1]
    assert ops.SmoothL1Loss(x, x * 2)[-1, -2:].tolist() == [0, 49.5]


@pytest.mark.parametrize(
    "label", ["SigmoidCrossEntropyWithLogits", "SigmoidCrossEntropyWithLogitsGrad"]
)
def test_the_tail_of_the_sigmoid_keeps_its_digits(label, monkeypatch):
    def as_in_ptx(builder, x):
        return builder.unary_op(x, lambda x: np.exp2(x * np.float32(np.log2(np.e))))

    monkeypatch.setattr("triton.runtime.interpreter.InterpreterBuilder.create_exp", as_in_ptx)
    logits = np.linspace(-110, 0, 2000, dtype=float32)
    arguments = {"predict": logits, "target": np.zeros_like(logits)}
    if label.endswith("Grad"):
        arguments["dout"] = np.ones_like(logits)
    (actual,), (expected,) = run_on_gpu(label, arguments), run_sample(label, arguments, "reference")
    np.testing.assert_array_max_ulp(actual, expected, 4)
