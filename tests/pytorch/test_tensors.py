"""`ops.<Name>` on PyTorch's CPU tensors."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import gelite
from gelite import ops

torch = pytest.importorskip("torch")

ADAMW_SCALARS = (1, 1, 0.1, 0.01, 0.9, 0.999, 1e-8)


def test_importing_gelite_imports_neither_torch_nor_triton():
    code = "import sys, gelite; gelite.ops.Softmax; assert not {'torch', 'triton'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
def test_tensors_give_the_bits_that_arrays_give(dtype, backend):
    x = torch.linspace(-3, 3, 60).reshape(6, 10).to(getattr(torch, dtype)).T
    array = x.double().numpy().astype(getattr(ml_dtypes, dtype, dtype))
    y = ops.Softmax(x)
    assert (type(y), y.dtype) == (torch.Tensor, x.dtype)
    np.testing.assert_array_equal(y.double().numpy(), ops.Softmax(array).astype(np.float64))


def test_outputs_keep_their_names_and_inputs_may_be_arrays_or_lists():
    result = ops.LayerNorm(torch.tensor([1.0, 5.0]), np.ones(2, np.float32), [0, 10])
    assert (result.y.tolist(), result.variance.tolist()) == ([-1, 11], [4])


def test_dynamic_ports_take_and_give_tensors():
    joined = ops.ConcatD([torch.zeros(1), torch.ones(3)], concat_dim=0)
    halves = ops.SplitD(joined, split_dim=0, num_split=2)
    assert [half.tolist() for half in halves] == [[0, 1], [1, 1]]


def test_a_result_does_not_share_memory_with_an_input():
    x = torch.zeros(2, 3)
    ops.Reshape(x, torch.tensor([6])).fill_(1)
    assert not x.any()


def test_a_large_result_stays_intact_through_later_calls():
    first = ops.Softmax(torch.zeros(256, 256, dtype=torch.bfloat16))
    ops.Softmax(torch.eye(256, dtype=torch.bfloat16))
    assert (first == 1 / 256).all()


def test_an_instance_continues_its_stream():
    ours, theirs = (gelite.primitive("RandomUniform", dtype="float32", seed=1) for _ in range(2))
    for _ in range(2):
        np.testing.assert_array_equal(ours(torch.tensor([5])).numpy(), theirs([5]))


@pytest.mark.parametrize("x", [torch.zeros(4).bfloat16(), np.zeros(4, ml_dtypes.bfloat16), [0] * 4])
def test_out_is_filled_returned_and_marked_as_changed(x):
    out = torch.zeros(8, dtype=torch.float32 if isinstance(x, list) else torch.bfloat16)[::2]
    version = out._version
    assert ops.Softmax(x, out=out) is out
    assert out.tolist() == [0.25] * 4
    assert out._version > version


def test_autograd_notices_an_update_in_place():
    var, m, v = torch.ones(1, requires_grad=True), torch.zeros(1), torch.zeros(1)
    square = var * var
    with torch.no_grad():
        result = ops.ApplyAdamW(var, m, v, *ADAMW_SCALARS, [0.5])
    assert all(ours is theirs for ours, theirs in zip(result, (var, m, v), strict=True))
    assert (var.item(), m.item()) == pytest.approx((0.899, 0.05))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        square.backward()


def test_lazily_negated_tensors_are_read_by_value():
    negated = torch.tensor([1 + 2j, 3 - 4j]).conj().imag
    assert ops.Identity(negated).tolist() == [-2, 4]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.Softmax(x.requires_grad_()), "Softmax: x requires grad.*gelite.torch"),
        (lambda x: ops.Softmax([0.0] * 2, out=x.requires_grad_()), "out requires grad"),
        (lambda x: ops.SoftmaxGrad(x, x.to("meta")), "one device, got softmax on cpu and grad_s"),
        (lambda x: ops.SoftmaxGrad(x.numpy(), x.to("meta")), "one device"),
        (lambda x: ops.Softmax(x, out=x.to("meta")), "one device, got x on cpu and out on meta"),
        (lambda x: ops.Softmax(x.long()), "Softmax: x must be float32.*got int64"),
        (lambda x: ops.Softmax(x.to(torch.float8_e5m2fnuz)), "x must have a dtype that gelite"),
        (lambda x: ops.Softmax(x.to_sparse()), "x must be a dense tensor"),
        (lambda x: ops.Softmax(x, out=torch.zeros(1).expand(2)), "elements must not overlap"),
        (lambda x: ops.Softmax(x, out=x.half()), "out must be float32"),
        (lambda x: ops.ApplyAdamW(x, x, x + 1, *ADAMW_SCALARS, x), "var and m .* not overlap"),
        (lambda x: ops.ApplyAdamW(x, x, x, *ADAMW_SCALARS, x, out=x), "out cannot be given"),
        (lambda x: torch.vmap(ops.Softmax)(x), "x cannot be read as an array"),
        (lambda x: torch.fx.symbolic_trace(lambda y: ops.Softmax(y)), "x must be a tensor"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gelite.Error, match=message):
        call(torch.zeros(2))
