"""Chains that exporters spell out run as one step, and their near misses stay as they are."""

import numpy as np
import pytest

import gelite
from gelite import onnx_backend
from tests.formats.onnx.support import assert_alike, parsed
from tests.graph.support import operators_run

RNG = np.random.default_rng(0)
NUMBERS = {"half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "zero": 0, "eps": 1e-5}
NUMBERS |= {"root2": 2**0.5, "by_root2": 0.5**0.5, "c": (2 / np.pi) ** 0.5, "k": 0.044715}
NUMBERS |= {"minus_half": -0.5, "low": -1e4, "never": -np.inf}
SHAPES = {"gamma": (8,), "beta": (8,), "by_channel": (4, 1, 1), "w": (8, 4, 3), "v": (8, 8, 1)}


def steps(body, dtype="float32", fetch=(), shape=(2, 4, 8, 8), x=None):
    """What runs for `y` as a function of `x`, whose first size is open."""
    constants = {name: np.array(value, dtype) for name, value in NUMBERS.items()}
    constants |= {name: RNG.normal(size=dims).astype(dtype) for name, dims in SHAPES.items()}
    constants |= {"causal": np.tri(8, dtype=bool), "rows": np.tri(8, k=-1, dtype=bool)}
    constants |= {"flat": np.int64([-1, 8, 8]), "heads": np.int64([-1, 4, 8, 8])}
    kind, dims = dtype.removesuffix("32"), ",".join(map(str, shape[1:]))
    model = parsed(f"g ({kind}[N,{dims}] x) => ({kind}[] y) {{ {body} }}", 17, **constants)
    graph = onnx_backend.prepare(model).graph
    feeds = {"x": RNG.normal(size=shape).astype(dtype) if x is None else x}
    operators, results = operators_run(graph, feeds, fetch=fetch)
    with gelite.use_backend("reference"):
        expected = graph.run(feeds, fetch)
    assert_alike(
        list(results.values()), list(expected.values()), 1e-5 if dtype == "float32" else 2e-3
    )
    return [name for name in operators if name != "Reshape"]


CENTRE = "m = ReduceMean<axes=[-1]>(x)  d = Sub(x, m) "
SPREAD = "v0 = ReduceMean<axes=[-1]>(s)  e = Add(v0, eps) "
AFFINE = "g = Mul(n, gamma)  y = Add(g, beta)"
LAYER_NORM = f"{CENTRE} s = Pow(d, two) {SPREAD} r = Sqrt(e)  n = Div(d, r) {AFFINE}"
EXACT_GELU = "a = Div(x, root2)  t = Erf(a)  b = Add(t, one)  p = Mul(x, b)  y = Mul(p, half)"
TANH = "u = Mul(q, c)  t = Tanh(u)  b = Add(one, t)  h = Mul(half, x)  y = Mul(h, b)"


@pytest.mark.parametrize(
    ("operator", "body"),
    [
        ("LayerNormV4", LAYER_NORM),
        ("LayerNormV4", f"{CENTRE} s = Mul(d, d) {SPREAD} r = Pow(e, minus_half)  y = Mul(r, d)"),
        (
            "LayerNormV4",
            f"{CENTRE} s = Mul(d, d) {SPREAD} r = Sqrt(e)  i = Reciprocal(r)  f = Mul(i, gamma) "
            "a = Mul(x, f)  b = Mul(m, f)  o = Sub(beta, b)  y = Add(a, o)",
        ),
        (
            "RmsNorm",
            f"s = Pow(x, two) {SPREAD} r = Sqrt(e)  i = Div(one, r) "
            "n = Mul(x, i)  y = Mul(gamma, n)",
        ),
        ("RmsNorm", f"s = Mul(x, x) {SPREAD} r = Sqrt(e)  y = Div(x, r)"),
        ("GeluV2", EXACT_GELU),
        (
            "GeluV2",
            "a = Mul(by_root2, x)  t = Erf(a)  b = Mul(t, half)  p = Add(b, half)  y = Mul(p, x)",
        ),
        ("Gelu", f"a = Pow(x, three)  f = Mul(k, a)  q = Add(x, f) {TANH}"),
        ("Gelu", f"a = Mul(x, k)  f = Mul(a, x)  g = Add(f, one)  q = Mul(x, g) {TANH}"),
        ("Swish", "s = Sigmoid(x)  y = Mul(x, s)"),
        ("HardSwish", "a = Add(x, three)  b = Clip(a, zero, six)  p = Mul(x, b)  y = Div(p, six)"),
        ("HardSwish", "s = HardSigmoid<alpha=0.16666667>(x)  y = Mul(x, s)"),
    ],
)
def test_a_chain_is_one_step(operator, body):
    assert steps(body) == [operator]


def test_a_norm_over_channels_runs_between_transposes():
    body = (
        LAYER_NORM.replace("[-1]", "[1]")
        .replace("gamma", "by_channel")
        .replace("beta", "by_channel")
    )
    assert steps(body) == ["Transpose", "LayerNormV4", "Transpose"]


@pytest.mark.parametrize(
    "body",
    [
        LAYER_NORM.replace("two", "zero"),
        LAYER_NORM.replace("Div(d, r)", "Div(x, r)"),
        LAYER_NORM.replace("Div(d, r)", "Div(r, d)"),
        LAYER_NORM.replace("[-1]", "[2]"),
        EXACT_GELU.replace("root2", "two"),
        EXACT_GELU.replace("Mul(p, half)", "Div(half, p)"),
        "s = HardSigmoid(x)  y = Mul(x, s)",
    ],
)
def test_near_misses(body):
    assert not {"LayerNormV4", "RmsNorm", "GeluV2", "HardSwish"} & set(steps(body))


def test_a_tensor_inside_a_chain_can_be_fetched():
    assert "LayerNormV4" in steps(LAYER_NORM, fetch=["d"])
    assert "GeluV2" not in steps(EXACT_GELU, fetch=["t"])


def test_sixteen_bits_overflow_as_written():
    x = np.resize(np.float16([300, -300]), (2, 4, 8, 8))  # whose squares are inf
    assert "LayerNormV4" not in steps(LAYER_NORM, "float16", x=x)


def test_float32_overflows_as_written():
    x = np.resize(np.float32([3e19, -3e19]), (2, 4, 8, 8))
    steps(LAYER_NORM, x=x)
    steps(f"s = Mul(x, x) {SPREAD} r = Sqrt(e)  y = Div(x, r)", x=x)


SCORES = "kt = Transpose<perm=[0,1,3,2]>(x)  s = MatMul(x, kt) "


@pytest.mark.parametrize(
    ("others", "body"),
    [
        ([], f"{SCORES} m = Where(causal, s, low)  p = Softmax(m)  y = MatMul(p, x)"),
        (
            [],
            f"{SCORES} m = Where(causal, never, s)  p = Softmax(m) "
            "n = IsNaN(p)  z = Where(n, zero, p)  y = MatMul(z, x)",
        ),
        (["Add"], f"{SCORES} a = Add(s, gamma)  b = Add(a, x)  p = Softmax(b)  y = MatMul(p, x)"),
        (
            ["Mul"],
            "f = Reshape(x, flat)  t = Transpose<perm=[0,2,1]>(f)  kt = Reshape(t, heads) "
            "ks = Mul(kt, half)  s = MatMul(x, ks)  p = Softmax(s)  y = MatMul(p, x)",
        ),
        (
            ["SelectV2"],
            f"{SCORES} bias = Where(rows, zero, never)  m = Add(s, bias)  p = Softmax(m) "
            "top = ReduceMax<axes=[-1]>(bias)  none = Equal(top, never)  z = Where(none, zero, p) "
            "y = MatMul(z, x)",
        ),
    ],
)
def test_attention(others, body):
    assert sorted(steps(body)) == sorted(["Attention", *others])


def test_convolutions_along_one_axis_stay_channel_last():
    body = "a = Conv(x, w)  b = Relu(a)  d = Conv(b, v)  y = Add(d, b)"
    assert steps(body, shape=(2, 4, 20)) == ["Transpose", "Conv2D", "Conv2D", "Transpose"]


@pytest.mark.parametrize("number", [2, 3])
def test_quantising_and_back_is_one_pass(number):
    body = f"q = QuantizeLinear<output_dtype={number}>(x, eps)  y = DequantizeLinear(q, eps)"
    model = parsed(f"g (float[N] x) => (float[N] y) {{ {body} }}", 21, eps=np.float32(0.5))
    x = np.append(np.arange(-4000, 4000) / 16, [np.nan, np.inf, -np.inf]).astype(np.float32)
    operators, results = operators_run(onnx_backend.prepare(model).graph, {"x": x})
    low, high = (0, 255) if number == 2 else (-128, 127)
    assert operators == ["Elementwise"]
    np.testing.assert_array_equal(results["y"], np.nan_to_num(np.rint(2 * x).clip(low, high)) / 2)
