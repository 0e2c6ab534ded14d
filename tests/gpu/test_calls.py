"""What surrounds the kernels: devices, arrays, `out`, updates in place, and refusals."""

import os
import subprocess
import sys

import numpy as np
import pytest

import gelite
from gelite import ops
from tests.gpu.support import DEVICE, torch
from tests.support import ROOT

import gelite.torch  # isort: skip
from benchmarks import gpu as benchmark  # isort: skip
from tests.pytorch.training import loss_curve  # isort: skip

ADAMW_SCALARS = (1, 1, 0.1, 0.01, 0.9, 0.999, 1e-8)


@pytest.fixture(autouse=True)
def gpu_backend():
    with gelite.use_backend("gpu"):
        yield


def ramp(*shape):
    return torch.linspace(-2, 2, np.prod(shape), device=DEVICE).reshape(shape)


def test_arrays_give_arrays_and_literals_give_tensors():
    x = np.float32([[0, 0], [-np.inf, 1]])[::-1]
    x.flags.writeable = False
    y, out = ops.Softmax(x), np.zeros((2, 2), np.float32).T
    assert (type(y), y.tolist()) == (np.ndarray, [[0, 1], [0.5, 0.5]])
    assert ops.Softmax(x, out=out) is out
    assert out.tolist() == y.tolist()
    assert ops.Softmax([1.0, 1.0]).device.type == DEVICE


def test_strided_inputs_and_outputs():
    x, out = ramp(6, 4).T, torch.zeros(4, 12, device=DEVICE)[:, ::2]
    version = out._version
    assert ops.Softmax(x, out=out) is out
    assert out._version > version
    torch.testing.assert_close(out, x.softmax(1))


def test_out_may_overlap_an_input(small_tiles):
    buffer = ramp(9, 64)
    expected = buffer[:-1].softmax(1)
    torch.testing.assert_close(ops.Softmax(buffer[:-1], out=buffer[1:]), expected)


@pytest.mark.parametrize("kind", ["separate", "interleaved", "arrays"])
def test_adamw_updates_in_place(kind):
    state = torch.tensor([[1.0, 0, 0]] * 2, device=DEVICE).T
    var, m, v = {
        "separate": state.contiguous(),
        "interleaved": state,
        "arrays": state.cpu().numpy(),
    }[kind]
    result = ops.ApplyAdamW(var, m, v, *ADAMW_SCALARS, [0.5, 0.5])
    assert all(ours is theirs for ours, theirs in zip(result, (var, m, v), strict=True))
    assert [x[1].item() for x in (var, m, v)] == pytest.approx([0.899, 0.05, 0.00025], rel=1e-4)


def test_a_refused_call_does_not_advance_the_stream():
    instance = gelite.primitive("RandomUniformInt", seed=1)
    with pytest.raises(gelite.Error, match="min must be below max"):
        instance([4], 5, 5)
    assert instance.position == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.Relu(x), "Relu: this operator has no GPU kernel"),
        (lambda x: ops.ConcatD([x, x], concat_dim=0), "ConcatD: this operator has no GPU kernel"),
        (lambda x: ops.RandomShuffle(x), "no GPU kernel"),
        (lambda x: ops.Softmax(x.double()), "Softmax: the GPU kernel takes float32.*got float64"),
        (lambda x: ops.Softmax(x.int()), "Softmax: x must be float32"),
        (lambda x: ops.Softmax(x, axis=[lambda: 0]), "Softmax: axis must be a list of ints"),
        (lambda x: ops.Softmax(x.to("meta")), "got tensors on meta"),
        (lambda x: ops.Softmax(x, out=x[0]), r"out must have shape \(2, 3\), got \(3,\)"),
        (lambda x: ops.Softmax(x, out=x.half()), "out must be float32, got float16"),
        (lambda x: ops.Softmax(x, out=[x, x]), "out must hold 1 arrays, got 2"),
        (lambda x: ops.Softmax(x, out=3), "out must be a tensor"),
        (lambda x: ops.Softmax(x, out=x[0].expand(2, 3)), "elements must not overlap"),
        (lambda x: ops.ApplyAdamW(x, x + 1, x, *ADAMW_SCALARS, x), "var and v .* not overlap"),
        (lambda x: ops.SparseSoftmaxCrossEntropyWithLogits(x, [0, 3]), r"in \[0, 3\), got 3"),
        (lambda x: ops.NLLLoss(x, x[:, 0].long()), r"target must lie in \[0, 3\)"),
        (lambda x: ops.RandomUniform([2**40, 2**40], dtype="float32"), "cannot be made"),
        (lambda x: torch.vmap(ops.Softmax)(x), "Softmax: x must be a plain tensor"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gelite.Error, match=message):
        call(ramp(2, 3))


def test_graphs_are_refused():
    example = ROOT / "examples" / "mlp"
    with pytest.raises(gelite.UnsupportedError, match="not on gpu"):
        gelite.load(example / "model.air").run(dict(np.load(example / "inputs.npz")))


def test_the_reference_backend_refuses_other_devices():
    with gelite.use_backend("reference"), pytest.raises(gelite.Error, match="takes CPU tensors"):
        ops.Softmax(ramp(2).to("meta"))


def test_what_is_missing_is_named():
    code = """if True:
        import sys, gelite
        for missing in ("torch", "triton", "a device"):
            sys.modules[missing] = None
            try:
                with gelite.use_backend("gpu"):
                    gelite.ops.Softmax([1.0])
            except gelite.UnsupportedError as error:
                print(error)
            del sys.modules[missing]
    """
    environment = {**os.environ, "TRITON_INTERPRET": "0", "CUDA_VISIBLE_DEVICES": ""}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    for line, need in zip(printed.splitlines(), ["torch", "triton", "a CUDA device"], strict=True):
        assert f"the gpu backend needs {need}" in line


def test_training_follows_the_loss_curve_of_stock_pytorch():
    stock = loss_curve(torch.nn.functional, torch.optim.AdamW, 5, DEVICE)
    assert loss_curve(gelite.torch, gelite.torch.AdamW, 5, DEVICE) == pytest.approx(stock, rel=1e-4)


def test_dropout_keeps_the_elements_that_it_keeps_on_the_cpu():
    torch.manual_seed(0)
    ours = gelite.torch.dropout(ramp(300), 0.3)
    torch.manual_seed(0)
    with gelite.use_backend("cpu"):
        assert torch.equal(gelite.torch.dropout(ramp(300).cpu(), 0.3), ours.cpu())


@pytest.mark.skipif(DEVICE == "cuda", reason="on a device, run the benchmark itself")
def test_the_benchmark_checks_its_cases_and_times_nothing_in_the_interpreter(capsys):
    with gelite.use_backend("cpu"):
        assert benchmark.main(["--dtypes", "float32"]) == 0
    lines = capsys.readouterr().out.splitlines()[2:]
    assert len(lines) > 20
    assert all(line.endswith(": agrees") for line in lines)


def test_the_benchmark_notices_a_wrong_result():
    case = benchmark.Case("wrong", (ramp(2, 3),), ops.Softmax, lambda x: x.softmax(0))
    with gelite.use_backend("cpu"):
        assert benchmark.check(case) == (["PyTorch"], 48)


def test_the_benchmark_table():
    timings = {
        "a": benchmark.Timing(1e-3, 1.0, 4e-3, 10**9),
        "b": benchmark.Timing(2e-3, 2e-4, 2e-3, 10**9),
    }
    lines = list(benchmark.table(timings, copied_per_second=2e12))
    assert lines[3:5] == [
        "| b | 2000 | 0.10x | 1.00x | 500 | 25% |",
        "| Geometric mean | | 1.00x | 2.00x | | 35% |",
    ]
