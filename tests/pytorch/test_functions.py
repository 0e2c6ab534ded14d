"""The functions of `gelite.torch`, against their namesakes in PyTorch."""

import pytest

import gelite

torch = pytest.importorskip("torch")

from torch.nn import functional  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

import gelite.torch  # noqa: E402

GENERATOR = torch.Generator().manual_seed(0)


def normal(*shape):
    return torch.randn(shape, generator=GENERATOR)


def unit(*shape):
    return torch.rand(shape, generator=GENERATOR) * 0.9 + 0.05


def classes(*shape):
    return torch.randint(5, shape, generator=GENERATOR)


# A function, its positional arguments (float tensors among them get gradients), and its keywords.
CASES = [
    ("softmax", [normal(3, 5, 4), 1], {}),
    ("log_softmax", [normal(7, 3).T, -1], {}),
    ("layer_norm", [normal(2, 3, 8), (8,), normal(8), normal(8)], {}),
    ("layer_norm", [normal(1, 3, 8), (3, 8)], {"eps": 0.1}),
    ("local_response_norm", [normal(2, 7, 3, 2), 3], {"alpha": 0.5, "k": 2.0}),
    ("local_response_norm", [normal(2, 4, 3), 5], {}),
    ("cross_entropy", [normal(6, 5), classes(6)], {}),
    ("cross_entropy", [normal(5), classes()], {"reduction": "none"}),
    ("cross_entropy", [normal(4, 5, 3), classes(4, 3)], {"weight": unit(5), "ignore_index": 2}),
    ("cross_entropy", [normal(4, 5), torch.tensor([1, -100, 4, 0])], {"reduction": "sum"}),
    ("cross_entropy", [normal(4, 5, 2), unit(4, 5, 2)], {"weight": unit(5)}),
    ("nll_loss", [normal(6, 5), classes(6)], {"weight": unit(5), "ignore_index": 1}),
    ("nll_loss", [normal(2, 5, 3), classes(2, 3)], {"reduction": "none"}),
    ("mse_loss", [normal(4, 5), normal(4, 5)], {}),
    ("mse_loss", [normal(4, 5), normal(4, 5)], {"reduction": "none"}),
    ("smooth_l1_loss", [normal(4, 5), normal(4, 5)], {"beta": 0.5}),
    ("smooth_l1_loss", [normal(4, 5), normal(4, 5)], {"beta": 0.0, "reduction": "sum"}),
    ("binary_cross_entropy", [unit(4, 5), unit(4, 5)], {"weight": unit(5)}),
    ("binary_cross_entropy", [unit(4, 5), unit(4, 5)], {"reduction": "none"}),
    ("binary_cross_entropy_with_logits", [normal(4, 5), unit(4, 5)], {"weight": unit(4, 1)}),
]
each_case = pytest.mark.parametrize(
    ("name", "arguments", "keywords"), CASES, ids=[case[0] for case in CASES]
)


def is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def result_and_gradients(function, arguments, keywords, stored, computed):
    def cast(value):
        return value.to(stored).to(computed, copy=True) if is_float(value) else value

    leaves = [cast(x).requires_grad_() if is_float(x) else x for x in arguments]
    result = function(*leaves, **{name: cast(value) for name, value in keywords.items()})
    incoming = cast(torch.arange(result.numel()).cos().reshape(result.shape))
    return [result, *torch.autograd.grad(result, list(filter(is_float, leaves)), incoming)]


@each_case
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_values_and_gradients_follow_pytorch(name, arguments, keywords, dtype):
    ours = result_and_gradients(getattr(gelite.torch, name), arguments, keywords, dtype, dtype)
    exact = result_and_gradients(
        getattr(functional, name), arguments, keywords, dtype, torch.double
    )
    for actual, expected in zip(ours, exact, strict=True):
        assert (actual.dtype, actual.shape) == (dtype, expected.shape)
        assert (actual - expected).abs().max() <= 4 * torch.finfo(dtype).eps * expected.abs().max()


class Recorder(TorchDispatchMode):
    """Keeps the first call of each of gelite's operators."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.namespace == "gelite":
            self.calls.setdefault(function, args)
        return function(*args, **(kwargs or {}))


def test_every_registered_operator_passes_opcheck():
    parameter = normal(3).requires_grad_()
    with Recorder() as recorder:
        for name, arguments, keywords in CASES:
            result_and_gradients(
                getattr(gelite.torch, name), arguments, keywords, *[torch.float] * 2
            )
        gelite.torch.dropout(parameter).sum().backward()
        gelite.torch.AdamW([parameter], amsgrad=True).step()
    registered = {x for x in torch._C._dispatch_get_all_op_names() if x.startswith("gelite::")}
    assert {function.name() for function in recorder.calls} == registered
    for function, arguments in recorder.calls.items():
        differentiable = not function.name().endswith(("_grad", "_step"))
        fresh = [
            x.detach().clone().requires_grad_(x.requires_grad and differentiable)
            if is_float(x)
            else x
            for x in arguments
        ]
        torch.library.opcheck(function, fresh)


@pytest.mark.parametrize(
    "compiler", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)]
)
def test_every_function_compiles_into_one_graph(compiler):
    def total(x):
        y = gelite.torch.dropout(gelite.torch.layer_norm(x, x.shape[-1]), 0.25)
        y = gelite.torch.local_response_norm(y[..., None], 3)[..., 0]
        p, labels = gelite.torch.softmax(y), torch.arange(x.shape[0]) % 5
        return (
            gelite.torch.cross_entropy(y, labels)
            + gelite.torch.cross_entropy(x, p)
            + gelite.torch.nll_loss(gelite.torch.log_softmax(y), labels)
            + gelite.torch.mse_loss(x, y)
            + gelite.torch.smooth_l1_loss(x, y)
            + gelite.torch.binary_cross_entropy(p, x.sigmoid())
            + gelite.torch.binary_cross_entropy_with_logits(y, p)
        )

    options = {"fallback_random": True} if compiler == "inductor" else None
    compiled = torch.compile(total, backend=compiler, fullgraph=True, dynamic=True, options=options)
    for rows in (4, 9):
        x, results = normal(rows, 6), []
        for function in (total, compiled):
            torch.manual_seed(1)
            results.append(result_and_gradients(function, [x], {}, torch.float, torch.float))
        torch.testing.assert_close(*results)


def test_dropout_scales_what_it_keeps_and_follows_the_seed():
    x = torch.ones(100, 100, requires_grad=True)
    torch.manual_seed(3)
    y, later = gelite.torch.dropout(x, 0.2), gelite.torch.dropout(x, 0.2)
    torch.manual_seed(3)
    assert torch.equal(gelite.torch.dropout(x, 0.2), y)
    assert not torch.equal(later, y)
    assert y.unique().tolist() == [0, 1.25]
    assert (y == 0).float().mean().item() == pytest.approx(0.2, abs=0.016)  # four deviations
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
    assert gelite.torch.dropout(x, 0.2, training=False) is x
    assert not gelite.torch.dropout(x, 1.0).any()


def test_a_result_can_be_changed_in_place():
    x = normal(3, 4).bfloat16().requires_grad_()
    gelite.torch.layer_norm(x, 4).mul_(0).sum().backward()
    assert not x.grad.any()


@pytest.mark.parametrize(
    ("name", "arguments", "keywords", "message"),
    [
        ("softmax", [normal(2), 1], {}, "axis must lie in"),
        ("dropout", [normal(2), 1.5], {}, "p must lie in"),
        ("layer_norm", [normal(2, 3), 2], {}, "normalized_shape must match"),
        ("layer_norm", [normal(2, 3), (2, 3), normal(3, 2)], {}, "weight must have shape"),
        ("local_response_norm", [normal(2, 3, 4), 2], {}, "size must be odd"),
        ("cross_entropy", [normal(1, 3), torch.tensor([3])], {}, r"labels must lie in \[0, 3\)"),
        ("cross_entropy", [normal(2, 5, 3), classes(3, 2)], {}, "target must have shape"),
        ("nll_loss", [normal(2, 5), classes(2), unit(5).requires_grad_()], {}, "no gradient"),
        ("smooth_l1_loss", [normal(2), normal(2)], {"reduction": "max"}, "reduction must be"),
    ],
)
def test_refusals(name, arguments, keywords, message):
    with pytest.raises(gelite.Error, match=message):
        getattr(gelite.torch, name)(*arguments, **keywords)


@pytest.mark.parametrize(
    "name",
    [
        *("mse_loss", "smooth_l1_loss", "cross_entropy"),
        *("binary_cross_entropy", "binary_cross_entropy_with_logits"),
    ],
)
def test_sixteen_bit_predictions_meet_float32_targets(name):
    x, target = unit(3, 5).bfloat16().requires_grad_(), unit(3, 5)
    ours, theirs = (
        getattr(gelite.torch, name)(x, target),
        getattr(functional, name)(x.float(), target),
    )
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, x), torch.autograd.grad(theirs, x))


def test_a_float16_mean_over_more_targets_than_float16_can_count():
    x = torch.full((1 << 17, 2), -0.25, dtype=torch.float16, requires_grad=True)
    loss = gelite.torch.nll_loss(x, torch.ones(len(x), dtype=torch.int64))
    (loss * 512).backward()
    assert (loss.dtype, loss.item()) == (torch.float16, 0.25)
    assert x.grad.unique(dim=0).tolist() == [[0, -1 / 256]]
