"""`gelite.torch.AdamW`, against PyTorch's."""

import copy

import pytest

import gelite

torch = pytest.importorskip("torch")

import gelite.torch  # noqa: E402
from tests.pytorch.training import loss_curve  # noqa: E402


def parameter(dtype=torch.float32):
    return torch.linspace(-1, 1, 24).reshape(4, 6).T.to(dtype).requires_grad_()


def take_steps(optimizer, seeds, step=None):
    (weights,) = optimizer.param_groups[0]["params"]
    for seed in seeds:
        noise = torch.randn(weights.shape, generator=torch.Generator().manual_seed(seed))
        weights.grad = (noise * 0.5**seed).to(weights.dtype)
        (step or optimizer.step)()
    return weights


def test_a_model_follows_the_loss_curve_of_stock_pytorch():
    stock = loss_curve(torch.nn.functional, torch.optim.AdamW, steps=60)
    assert stock[-1] < stock[0] / 10
    assert loss_curve(gelite.torch, gelite.torch.AdamW, steps=60) == pytest.approx(stock, rel=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("settings", [{}, {"amsgrad": True, "maximize": True, "betas": (0.8, 0.5)}])
def test_steps_follow_pytorch(dtype, settings):
    ours = take_steps(gelite.torch.AdamW([parameter(dtype)], 0.1, **settings), range(8))
    torch.testing.assert_close(
        ours, take_steps(torch.optim.AdamW([parameter(dtype)], 0.1, **settings), range(8)),
        rtol=0, atol=16 * torch.finfo(dtype).eps,
    )  # fmt: skip


@pytest.mark.parametrize("order", [1, -1])
def test_either_optimiser_resumes_from_the_other(order):
    first_class, second_class = (gelite.torch.AdamW, torch.optim.AdamW)[::order]
    first = first_class([parameter()], lr=0.1)
    second = second_class([take_steps(first, range(3)).detach().clone().requires_grad_()])
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    torch.testing.assert_close(take_steps(second, range(3)), take_steps(first, range(3)))


def test_a_compiled_step_does_the_same():
    eager, other = gelite.torch.AdamW([parameter()]), gelite.torch.AdamW([parameter()])
    compiled = torch.compile(other.step, backend="aot_eager")
    assert torch.equal(take_steps(other, range(3), compiled), take_steps(eager, range(3)))


def test_a_closure_supplies_the_gradient_and_the_loss():
    weights, unused = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True)

    def closure():
        weights.sum().backward()
        return 7.0

    assert gelite.torch.AdamW([weights, unused], lr=0.5, weight_decay=0).step(closure) == 7
    assert (weights.item(), unused.item()) == pytest.approx((0.5, 1))


@pytest.mark.parametrize("settings", [{"lr": -1}, {"eps": float("nan")}, {"betas": (0.9, 1.0)}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(gelite.Error, match=f"AdamW: {next(iter(settings))} must"):
        gelite.torch.AdamW([{"params": [parameter()], **settings}])


def test_an_old_checkpoint_resumes():
    theirs = torch.optim.AdamW([parameter()])
    ours = gelite.torch.AdamW([take_steps(theirs, range(2)).detach().clone().requires_grad_()])
    checkpoint = copy.deepcopy(theirs.state_dict())
    checkpoint["state"][0]["step"] = 2
    del checkpoint["param_groups"][0]["maximize"]
    ours.load_state_dict(checkpoint)
    torch.testing.assert_close(take_steps(ours, [2, 3]), take_steps(theirs, [2, 3]))
