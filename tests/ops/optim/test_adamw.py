"""ApplyAdamW, and its promises about the arrays that it updates."""

import numpy as np
import pytest

import gelite
from gelite import ops

SCALARS = {
    "beta1_power": 1,
    "beta2_power": 1,
    "lr": 0.1,
    "weight_decay": 0.01,
    "beta1": 0.9,
    "beta2": 0.999,
    "epsilon": 1e-8,
}


def first_step(dtype="float32", size=37):
    values = {"var": 1, "m": 0, "v": 0, "grad": 0.5}
    return {**SCALARS, **{name: np.full(size, value, dtype) for name, value in values.items()}}


def test_the_state_is_updated_in_place_and_returned(backend):
    arguments = first_step()
    result = ops.ApplyAdamW(**arguments)
    for name, value in {"var": 0.899, "m": 0.05, "v": 0.00025}.items():
        assert getattr(result, name) is arguments[name]
        np.testing.assert_allclose(arguments[name], value, rtol=2e-5)  # 0.999 is rounded


def test_interleaved_state_is_updated_where_it_lies(backend):
    state = np.tile(np.float32([1, 0, 0, 7]), (37, 1))
    ops.ApplyAdamW(**{**first_step(), "var": state[:, 0], "m": state[:, 1], "v": state[:, 2]})
    np.testing.assert_allclose(state, [[0.899, 0.05, 0.00025, 7]] * 37, rtol=2e-5)


def test_the_running_maximum_is_only_read(backend):
    peak = np.float32([0, 0.001])
    var, _, v = ops.ApplyAdamW(**first_step(size=2), max_grad_norm=peak, amsgrad=True)
    np.testing.assert_allclose(var, [0.899, 0.949], rtol=2e-5)
    np.testing.assert_allclose(v, 0.00025, rtol=2e-5)
    np.testing.assert_array_equal(peak, np.float32([0, 0.001]))


def test_inputs_that_overlap_the_state_are_read_before_it_changes(backend):
    arguments = first_step(size=100_000)
    var = arguments["var"]
    ops.ApplyAdamW(**{**arguments, "grad": var[::-1], "beta1_power": var[:1]})
    np.testing.assert_allclose(arguments["m"], 0.1, rtol=1e-6)
    np.testing.assert_allclose(var, 0.899, rtol=1e-6)


def test_an_epsilon_that_underflows_warns_and_then_follows_ieee(backend):
    arguments = first_step("float16", 2)
    arguments["grad"][0] = 0
    with pytest.warns(UserWarning, match="epsilon: 1e-08 becomes 0 in float16"):
        ops.ApplyAdamW(**arguments)
    np.testing.assert_array_equal(arguments["var"], np.float16([np.nan, 0.899]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: {"v": np.broadcast_to(a["v"], 37)}, "v must be writable"),
        (lambda a: {"v": a["m"]}, "m and v are updated in place, so they must not overlap"),
        (lambda a: {"m": a["m"].tolist()}, "m is updated in place, so it must be an array"),
        (lambda a: {"grad": a["grad"][1:]}, r"grad must have shape \(37,\)"),
        (lambda a: {"lr": [0.1, 0.2]}, "lr must have one element"),
        (lambda a: {"lr": np.float64(0.1)}, "lr must have the dtype of var"),
        (lambda a: {"amsgrad": True}, "max_grad_norm is required"),
        (lambda a: {"var": np.ones(37, np.int32)}, "var must be float32"),
    ],
)
def test_a_refused_call_changes_nothing(change, message, backend):
    arguments = first_step()
    with pytest.raises(gelite.Error, match=f"^ApplyAdamW: {message}"):
        ops.ApplyAdamW(**{**arguments, **change(arguments)})
    for name in ("var", "m", "v"):
        np.testing.assert_array_equal(arguments[name], first_step()[name])
