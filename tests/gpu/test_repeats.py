"""A repeated call replays its launches, and must notice all that may differ from the first."""

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.core.dtypes import bfloat16, float16
from tests.gpu.support import DEVICE, assert_gpu_matches_reference, torch


@pytest.fixture(autouse=True)
def gpu_backend():
    with gelite.use_backend("gpu"):
        yield


def noise(*shape):
    return torch.randn(shape, device=DEVICE)


def test_a_repeat_does_not_tile_again(monkeypatch):
    ops.MseLoss(noise(7, 32), noise(7, 32))
    monkeypatch.delattr("gelite.backends.gpu.kernels.loss.pointwise.launch_flat")
    x, y = noise(7, 32), noise(7, 32)
    torch.testing.assert_close(ops.MseLoss(x, y), torch.nn.functional.mse_loss(x, y))


def test_repeats_on_aligned_misaligned_and_strided_tensors():
    for _ in range(2):
        flat = noise(8 * 64 + 1)
        for x in (flat[:-1].view(8, 64), flat[1:].view(8, 64), noise(64, 8).T):
            torch.testing.assert_close(ops.Softmax(x), x.softmax(1))


def test_a_launcher_that_copies_is_called_each_time():
    for _ in range(3):
        x, y = noise(4, 16), noise(16)
        torch.testing.assert_close(ops.MseLoss(x, y, reduction="none"), (x - y) ** 2)


def test_scalars_may_change_and_move_between_host_and_device():
    for rate in (0.5, 0.5, 0.25, torch.tensor(0.125), torch.tensor(0.75, device=DEVICE), 0.5):
        var, m, v = (torch.zeros(32, device=DEVICE) for _ in range(3))
        ops.ApplyAdamW(var, m, v, 1, 1, rate, 0.0, 0.5, 0.5, 0.0, torch.ones_like(var))
        assert var.tolist() == pytest.approx([-float(rate)] * 32)
        assert var._version > 0


def test_a_repeat_still_refuses():
    x, labels = noise(2, 3), torch.tensor([0, 2], device=DEVICE)
    for _ in range(2):
        ops.SparseSoftmaxCrossEntropyWithLogits(x, labels)
        ops.ApplyAdamW(x + 1, x + 1, x.abs(), 1, 1, 0.1, 0.0, 0.5, 0.5, 0.1, x)
    with pytest.raises(gelite.Error, match="got 3"):
        ops.SparseSoftmaxCrossEntropyWithLogits(x, labels + 1)
    with pytest.raises(gelite.Error, match="must not overlap"):
        ops.ApplyAdamW(x, x + 1, x, 1, 1, 0.1, 0.0, 0.5, 0.5, 0.1, x + 1)
    with pytest.raises(gelite.Error, match="requires grad"):
        ops.SparseSoftmaxCrossEntropyWithLogits(x.requires_grad_(), labels)


@pytest.mark.parametrize("dtype", [float16, bfloat16], ids=str)
def test_the_quick_logarithm_suits_every_16_bit_probability(dtype):
    every = np.arange(np.array(1, dtype).view(np.uint16) + 1, dtype=np.uint16).view(dtype)
    for target in (np.zeros_like(every), np.ones_like(every)):
        arguments = {"x": every, "y": target, "reduction": "none"}
        assert_gpu_matches_reference("BinaryCrossEntropy", arguments)
