"""The default verdict fails what is wrong, however small the values, and passes what is right."""

import ml_dtypes
import numpy as np
import pytest

import gelite
from gelite.core.declaration.schema import python_name
from gelite.core.dtypes import computable, float_info, is_float, round_to
from gelite.core.plan import widened
from gelite.verify import compare, golden
from gelite.verify.goldens.evaluation import evaluate
from gelite.verify.goldens.proposals import as_case, propose
from gelite.verify.judge.comparison import judge
from gelite.verify.judge.magnitudes import peak
from gelite.verify.judge.rules import DEFAULT_RULE, parse_rule
from gelite.verify.judge.scaled import NOISE
from gelite.verify.samples import SAMPLERS, Draw
from tests.kernels import usual_dtypes
from tests.support import ULPS, run_command, run_sample, shared

LABELS = sorted(label for label, sampler in SAMPLERS.items() if sampler.operator.public)
each_operator = pytest.mark.parametrize("label", LABELS)


def passes(actual, stored):
    """As against a golden folder."""
    rule = parse_rule(DEFAULT_RULE, {DEFAULT_RULE: [stored.noise]})
    return judge("", actual, stored.array, rule).passed


def mutants(result):
    dropped, shifted = result.copy().reshape(-1), np.atleast_2d(result.copy())
    dropped[-min(16, max(result.size // 200, 1)) :] = np.zeros((), result.dtype)
    row = (0,) * (shifted.ndim - 1)
    shifted[row] = np.roll(shifted[row], 1)
    yield "zeros", np.zeros_like(result)
    yield "tail", dropped.reshape(result.shape)
    yield "row", shifted.reshape(result.shape)
    if is_float(result.dtype):
        with np.errstate(invalid="ignore"):
            larger = widened(result) * 1.02
        yield "scale", round_to(larger, result.dtype)


def is_beyond_rounding(name, mutant, stored):
    """The kernels' bound is some ulp of the largest value. The vendor allows float32 1,024."""
    result = stored.array
    if not is_float(result.dtype):
        return not np.array_equal(mutant, result, equal_nan=result.dtype.kind == "c")
    info = float_info(result.dtype)
    floor = max(NOISE if stored.noise is None else stored.noise, float(info.smallest_subnormal))
    with np.errstate(all="ignore"):
        wide = widened(result)
        finite = np.where(np.isfinite(wide), wide, 0)
        change = peak(widened(mutant) - wide)
    if name == "scale":  # under 3 ulp of bfloat16, yet it shows in the whole
        return result.itemsize > 1 and 0.02 * np.sqrt(np.mean(finite**2)) > 8 * floor
    return change > (ULPS + 0.1) * max(float(info.eps), 2.0**-13) * peak(result) + floor


def check_mutants(cases):
    caught, all_zero = 0, True
    for case in cases:
        for stored in filter(None, evaluate(case, 0).outputs):
            all_zero &= not computable(stored.array).any()
            for name, mutant in mutants(stored.array) if stored.array.size else ():
                if is_beyond_rounding(name, mutant, stored):
                    assert not passes(mutant, stored), (case.name, stored.port, name)
                    caught += 1
    assert caught or all_zero


def check_cpu(label, case):
    evaluated, schema = evaluate(case, 0), SAMPLERS[label].operator.schema
    arguments = {python_name(name): value for name, value in evaluated.attrs.items()}
    for port in schema.inputs:
        if tensors := [x.value for x in case.inputs if x and x.group == port.name]:
            arguments[python_name(port.name)] = tensors if port.dynamic else tensors[0]
    for actual, stored in zip(run_sample(label, arguments, "cpu"), evaluated.outputs, strict=False):
        assert stored is None or passes(actual, stored), (case.name, stored.port)


@each_operator
def test_a_wrong_result_fails(label):
    check_mutants(propose(label, 0, usual_dtypes(label), ("plain", "plain", "special")))


@each_operator
def test_the_cpu_backend_passes(label):
    """On the draws of the generic tests, whose kernels are compiled anyway."""
    sampler = SAMPLERS[label]
    for dtype in usual_dtypes(label):
        for seed in (0, 2):
            check_cpu(label, as_case("", sampler.operator, sampler.draw(Draw(seed, dtype))))


@pytest.mark.slow
@each_operator
def test_every_proposed_case(label):
    cases = list(propose(label, 0))
    check_mutants(cases)
    for case in cases:
        check_cpu(label, case)


def wide_softmax(dtype, spread):
    logits = np.random.default_rng(0).normal(0, spread, (4, 4096))
    return (np.exp(logits) / np.exp(logits).sum(1, keepdims=True)).astype(dtype)


def test_zeros_fail_for_a_wide_softmax_which_the_vendors_rule_lets_through():
    y = wide_softmax(np.float16, 0.3)
    assert not compare(np.zeros_like(y), y)
    assert compare(np.zeros_like(y), y, "mixed")


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_an_unwritten_tail_fails_however_small_its_values(dtype):
    y = wide_softmax(dtype, 3)
    y[-1, -8:] = 1e-5
    dropped = y.copy()
    dropped[-1, -8:] = 0
    assert "the last 8 elements are 0" in compare(dropped, y).tensors["tensor"].faults[-1]


def test_a_tail_that_cancels_or_is_flushed_passes():
    x = np.linspace(-12, 12, 1000)
    assert compare(1 - np.tanh(np.float32(x)) ** 2, np.float32(np.cosh(x) ** -2))
    y = np.float16(np.exp(-np.linspace(0, 16, 1000)))
    assert compare(np.where(y < 2**-14, 0, y), y)


def test_a_gradient_that_is_rounding_noise_passes():
    one, other = np.random.default_rng(0).normal(0, 2e-8, (2, 64)).astype(np.float32)
    assert compare(one, other)
    assert compare(one, np.zeros_like(one))


@pytest.mark.parametrize("name", ["train_mlp", "train_attention", "train_cnn"])
def test_every_tensor_of_a_training_step_passes(tmp_path, name):
    folder = shared(f"data/graphs/{name}")
    for backend in ("cpu", "reference"):
        options = ["-i", folder / "inputs.npz", "--expect", folder / "expected.npz"]
        options += ["--backend", backend, "--dump", tmp_path / backend]
        assert run_command("run", folder / "model.air", *options).returncode == 0
    assert compare(tmp_path / "cpu", tmp_path / "reference")


def test_golden_tells_tiny_results_from_noise(tmp_path):
    (tmp_path / "cases.csv").write_text(
        "testcase_name,op_name,input_shapes,input_dtypes,input_data_ranges\n"
        'tiny,square,"((64,),)",float32,"((1e-5, 2e-5),)"\n'
    )
    golden(tmp_path / "cases.csv", tmp_path / "golden")
    x = np.fromfile(tmp_path / "golden/tiny/input_0_float32.bin", np.float32)
    for factor in (1, 0, 1.02):
        (factor * gelite.ops.Square(x)).tofile(tmp_path / "y.bin")
        assert compare(tmp_path / "y.bin", tmp_path / "golden").passed is (factor == 1)
