"""Convolution and its gradients. The peers' recorded answers are in test_matmul."""

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.verify.samples import SAMPLERS, Draw
from tests.graph import support as files
from tests.ops.data import whole

PLAIN = {"strides": [1, 1, 1, 1], "pads": [0, 0, 0, 0]}


@pytest.mark.parametrize("seed", range(6))
def test_gradients_equal_finite_differences(seed, backend):
    attrs = SAMPLERS["Conv2D"].draw(Draw(seed, np.dtype(np.float32)))
    del attrs["bias"]
    x, weights = (whole(*attrs.pop(name).shape) for name in ("x", "filter"))
    y = ops.Conv2D(x, weights, **attrs)
    grad, dx, dw = whole(*y.shape), whole(*x.shape), whole(*weights.shape)

    def dot(a, b):
        return np.vdot(a.astype(np.float64), b)

    # The function is linear in each input, and these sums are exact, so a whole step will do.
    by_x = ops.Conv2DBackpropInput(x.shape, weights, grad, **attrs)
    assert dot(by_x, dx) == dot(grad, ops.Conv2D(x + dx, weights, **attrs) - y) != 0
    by_weights = ops.Conv2DBackpropFilter(x, weights.shape, grad, **attrs)
    assert dot(by_weights, dw) == dot(grad, ops.Conv2D(x, weights + dw, **attrs) - y) != 0


@pytest.mark.parametrize(
    ("image", "weights", "attrs"),
    [
        ((1, 20, 21, 70), (3, 3, 70, 90), {"pads": [1, 1, 1, 1]}),
        ((1, 17, 17, 5), (16, 16, 1, 5), {"groups": 5}),
        ((1, 18, 17, 5), (17, 16, 1, 5), {"groups": 5}),
        ((1, 2, 2, 3), (1, 1, 3, 2), {"pads": [10**6] * 4, "strides": [1, 10**6, 10**6, 1]}),
    ],
    ids=["several blocks", "largest depthwise", "beyond depthwise", "nearly all padding"],
)
def test_paths_of_the_kernel(image, weights, attrs):
    inputs = whole(*image), whole(*weights), whole(weights[3])
    with gelite.use_backend("reference"):
        expected = ops.Conv2D(*inputs, **PLAIN | attrs)
    assert expected.any()
    np.testing.assert_array_equal(ops.Conv2D(*inputs, **PLAIN | attrs), expected)


def test_padding_is_zeros_that_take_part(backend):
    weights = np.float32([np.inf, 1]).reshape(1, 2, 1, 1)
    y = ops.Conv2D(np.ones((1, 1, 2, 1), np.float32), weights, **PLAIN | {"pads": [0, 0, 1, 0]})
    np.testing.assert_array_equal(y.ravel(), [np.nan, np.inf])


def test_a_graph_takes_each_format_from_its_tensor(tmp_path):
    weights, grad = whole(2, 3, 4, 5), whole(1, 5, 2, 2)
    attrs = {name: tuple(values) for name, values in PLAIN.items()}
    node = files.op("back", "Conv2DBackpropInput", "size:0", "w:0", "grad:0", **attrs)
    for layout in ("ND", "HWCN", "NCHW"):
        node.input_desc.add(layout=layout)
    sources = files.const("size", [1, 4, 3, 4], "int32"), files.const("w", weights)
    rest = files.data("grad", grad.shape), node, files.net_output("back:0")
    y = files.load(tmp_path, *sources, *rest).run({"grad": grad})["output0"]
    oihw = weights.transpose(3, 2, 0, 1)
    expected = ops.Conv2DBackpropInput([1, 4, 3, 4], oihw, grad, **PLAIN, data_format="NCHW")
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("x must have rank 4", {"x": whole(5, 5, 4)}),
        ("C times groups=2 must be the 4 channels", {"groups": 2}),
        ("N must be a multiple of groups=2", {"groups": 2, "filter": whole(3, 3, 2, 3)}),
        ("H and W must be at least 1", {"filter": whole(0, 3, 4, 6)}),
        ("window of 7 cells must fit", {"dilations": [1, 3, 1, 1]}),
        ("strides must be 1 at N and C", {"strides": [1, 1, 2, 2]}),
        ("strides must have 4 entries", {"strides": [1, 0, 1, 1]}),
        ("pads must not be negative", {"pads": [-1, -1, -1, -1]}),
        (r"bias must have shape \(6,\)", {"bias": whole(4)}),
        ("filter_format must be", {"filter_format": "FRACTAL_Z"}),
        ("offset_x must be 0", {"offset_x": 1}),
        ("offset_w is reserved", {"offset_w": np.int8([0])}),
    ],
)
def test_refusals(message, changes):
    with pytest.raises(gelite.Error, match=f"^Conv2D: .*{message}"):
        ops.Conv2D(**{"x": whole(1, 5, 5, 4), "filter": whole(3, 3, 4, 6), **PLAIN, **changes})


def test_a_gradient_must_fit_the_convolution():
    with pytest.raises(gelite.Error, match=r"out_backprop must have shape \(1, 3, 3, 6\)"):
        ops.Conv2DBackpropInput([1, 5, 5, 4], whole(3, 3, 4, 6), whole(1, 4, 3, 6), **PLAIN)
    with pytest.raises(gelite.Error, match="filter_size must have no negative entry"):
        ops.Conv2DBackpropFilter(whole(1, 5, 5, 4), [3, 3, 4, -1], whole(1, 3, 3, 6), **PLAIN)


@pytest.mark.parametrize("groups", [1, 16])
@pytest.mark.parametrize("channels", [1, 16])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("weight", [np.inf, np.nan])
def test_a_weight_that_is_not_finite_spoils_only_the_cells_that_it_meets(
    groups, channels, stride, weight
):
    channels = max(channels, groups)
    weights, size = np.ones((16, channels // groups, 3, 3), np.float32), 16 // stride
    weights[3, 0, 2, 0] = weight
    window = {
        "strides": [1, 1, stride, stride],
        "pads": [1] * 4,
        "groups": groups,
        "data_format": "NCHW",
    }
    arguments = [1, channels, 16, 16], weights, np.ones((1, 16, size, size), np.float32)
    builder = gelite.GraphBuilder()
    grad = builder.input("grad", arguments[2].shape, "float32")
    graph = builder.build(ops.Conv2DBackpropInput(*arguments[:2], grad, **window))
    with gelite.use_backend("reference"):
        expected = ops.Conv2DBackpropInput(*arguments, **window)
    assert np.isfinite(expected[:, :, 0]).all() and not np.isfinite(expected).all()
    np.testing.assert_array_equal(ops.Conv2DBackpropInput(*arguments, **window), expected)
    np.testing.assert_array_equal(graph.run({"grad": arguments[2]})["output0"], expected)
