"""How eager calls take their arguments and hand back results."""

import inspect
import pickle
import weakref
from unittest import mock

import ml_dtypes
import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.backends import CPU
from gelite.core.data import memory
from gelite.core.dtypes import bfloat16, float32, round_to
from gelite.core.rules import broadcast_shape

X = np.float32([[1, 2, 3], [3, 5, 4]])
LAST_AXIS = {"begin_norm_axis": -1, "begin_params_axis": -1}


def test_function_has_a_signature_and_a_page():
    assert str(inspect.signature(ops.Softmax)) == "(x, *, axis=(-1,), out=None)"
    assert "joint distribution" in ops.Softmax.__doc__
    assert "Softmax" in dir(ops)


def test_functions_and_named_results_can_be_pickled():
    assert pickle.loads(pickle.dumps(ops.Softmax)) is ops.Softmax
    result = ops.LayerNorm(x=X, beta=X[0], gamma=X[1], **LAST_AXIS)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).mean, [[2], [4]])


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: ops.Softmax(X, [-1]), TypeError, "attributes go by keyword"),
        (lambda: ops.Softmax(X, axes=1), TypeError, "unexpected argument 'axes'.*are: axis"),
        (lambda: ops.Softmax(), TypeError, "input x is required"),
        (lambda: ops.Softmax({1: 2}), TypeError, "x must be a tensor"),
        (lambda: ops.Softmax([[1.0], [1.0, 2.0]]), TypeError, "an even list of numbers"),
        (lambda: ops.Softmax(["a"]), ValueError, "x must hold float32 values"),
        (lambda: ops.Softmax(np.ma.masked_array(X)), TypeError, "masked array"),
        (lambda: ops.Softmax(X, out=X[0].copy()), ValueError, r"out must have shape \(2, 3\)"),
        (lambda: ops.Softmax(X, out=X.astype("d")), TypeError, "out must be float32, got float64"),
        (lambda: ops.Softmax(X, out=np.broadcast_to(X, (2, 3))), ValueError, "must be writable"),
        (lambda: ops.LayerNormV4(X, [3.5]), ValueError, "normalized_shape must hold int32 values"),
        (lambda: ops.LayerNorm(X, X, X, out=X.copy()), ValueError, "out must hold 3 arrays"),
    ],
)
def test_refusals_are_gelite_errors_and_builtin_ones(call, kind, message):
    with pytest.raises(gelite.Error, match=message) as caught:
        call()
    assert isinstance(caught.value, kind)


@pytest.mark.parametrize("axis", [1.0, True, "1", [1.0], None])
def test_a_cached_plan_does_not_let_a_look_alike_attribute_through(axis):
    ops.Softmax(X, axis=1)
    ops.Softmax(X, axis=[1])
    with pytest.raises(TypeError, match="axis must be a list of ints"):
        ops.Softmax(X, axis=axis)


def test_python_numbers_take_the_dtype_of_their_neighbours():
    assert ops.Softmax([1, 2]).dtype == np.float32
    assert ops.LayerNorm(X.astype("e"), [1, 1, 1], [0, 0, 0], **LAST_AXIS).mean.dtype == np.float16
    assert ops.SoftmaxGrad([0.5, 0.5], np.float16([1, 0])).dtype == np.float16


def test_repeated_literals_are_converted_afresh_where_it_matters():
    half = X.astype(np.float16)
    for scale in (2.0, 3.0):
        for x in (X, half):
            expected = ops.SoftmaxGradExt(x, x, np.array(scale, x.dtype))
            np.testing.assert_array_equal(ops.SoftmaxGradExt(x, x, scale), expected, strict=True)
    for lost in (1e-9, 10**6, 10**6):
        with pytest.warns(UserWarning, match="becomes"):
            ops.SoftmaxGradExt(half, half, lost)
    ops.Identity([1, 2])[0] = 9
    assert ops.Identity([1, 2]).tolist() == [1, 2]
    assert ops.Identity([True, 2.0]).dtype == np.float32


def test_literals_beside_lists_of_arrays_follow_each_call():
    for dtype, alpha in [("float32", 2.0), ("float32", 3.0), ("float16", 0.5), ("float32", 4.0)]:
        x = np.full(2, alpha, dtype)
        (y,) = ops.ForeachAddList([x], [x], alpha)
        np.testing.assert_array_equal(y, x + x * x, strict=True)
    kept = weakref.ref(x := np.ones((1, 3), "int16"))
    assert ops.ConcatV2([x, x], 1).shape == (1, 6)
    del x
    assert kept() is None


def test_numpy_scalars_keep_their_dtype():
    assert ops.Softmax(np.float64(1)).dtype == np.float64
    with pytest.raises(TypeError, match=r"x2 must be .* got float64"):
        ops.SoftmaxGradExt(X, X, np.float64(2))


@pytest.mark.parametrize(("value", "becomes"), [(1e-8, "0"), (1e6, "inf")])
def test_a_number_that_is_lost_in_the_dtype_warns_at_the_callers_line(value, becomes):
    half = X.astype(np.float16)
    with pytest.warns(UserWarning, match=f"x2: .* becomes {becomes} in float16") as caught:
        ops.SoftmaxGradExt(half, half, value)
    assert caught[0].filename == __file__


def test_dlpack_objects_and_foreign_byte_order():
    class Exporter:
        __dlpack__, __dlpack_device__ = X.__dlpack__, X.__dlpack_device__

    for x in (Exporter(), X.astype(">f4")):
        np.testing.assert_array_equal(ops.Softmax(x), ops.Softmax(X))


def test_out_may_be_strided_or_overlap_the_input(backend):
    expected = ops.Softmax(X)
    strided = np.zeros((3, 2), np.float32).T
    np.testing.assert_array_equal(ops.Softmax(X, out=strided), expected)
    buffer = np.append(X, np.float32(0))
    ops.Softmax(buffer[:-1].reshape(2, 3), out=buffer[1:].reshape(2, 3))
    np.testing.assert_array_equal(buffer[1:], expected.ravel())


def test_outputs_in_out_must_not_overlap():
    statistic = np.zeros((2, 1), np.float32)
    with pytest.raises(ValueError, match="must not overlap"):
        ops.LayerNorm(X, X[0], X[1], **LAST_AXIS, out=(X.copy(), statistic, statistic))


def test_a_large_buffer_is_reused_only_after_its_last_view_died():
    first = memory.empty((123_457,), float32)
    owner, view = weakref.ref(first.base), first[5:7]
    del first
    assert memory.empty((123_457,), float32).base is not view.base
    del view
    held = [memory.empty((123_457,), float32) for _ in range(2)]
    assert any(array.base is owner() for array in held)


def test_a_result_too_large_to_allocate_is_refused():
    with pytest.raises(gelite.Error, match=r"Softmax: .* too large to allocate"):
        ops.Softmax(np.broadcast_to(np.float32(0), (10**7, 10**7)))


def test_bfloat16_is_rounded_once():
    just_above_a_tie = 1 + 2.0**-8 + 2.0**-40
    assert round_to(just_above_a_tie, bfloat16) == ml_dtypes.bfloat16(1 + 2.0**-7)
    assert round_to(1 + 2.0**-8, bfloat16) == 1


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [((-1, 1), (3,), (-1, 3)), ((-1,), (5,), (5,)), ((-1,), (1,), (-1,)), ((0,), (1,), (0,))],
)
def test_broadcasting_with_unknown_dimensions(first, second, expected):
    assert broadcast_shape(a=first, b=second) == expected


@pytest.mark.parametrize("count", [0, -1, 1.5, True])
def test_bad_thread_counts(count):
    with pytest.raises(gelite.Error, match="thread count"):
        gelite.set_num_threads(count)


def test_unknown_backend():
    with pytest.raises(ValueError, match="cpu, reference, gpu, got 'npu'"):
        gelite.use_backend("npu")


def test_a_repeated_call_tells_apart_all_that_its_plan_depends_on():
    for _ in range(2):
        assert ops.Add(X, X[0]).tolist() == [[2, 4, 6], [4, 7, 7]]
        assert ops.Add(X.T, X.T).flags.c_contiguous
        assert ops.Add(X.astype(">f4"), X.astype(">f4")).tolist() == (2 * X).tolist()
        assert type(ops.Add(X[0, 0, ...], X[0, 1, ...])) is np.ndarray
        assert ops.Add(*[np.float32([3e38])] * 2) == np.inf  # and NumPy does not warn
        for axis in range(2):
            assert ops.ReduceSum(X, np.array([axis])).shape == (3 - axis,)
        assert ops.Softmax(X).sum() == pytest.approx(2)
        assert ops.Softmax(X, axis=[0]).sum() == pytest.approx(3)


def test_a_cycle_of_many_offsets_plans_each_once():
    x, size = np.arange(400, dtype=np.float32), np.array([3])
    with mock.patch.object(CPU, "plan", wraps=CPU.plan) as plan:
        for offset in [*range(300)] * 2:
            assert ops.Slice(x, [offset], size)[0] == offset
    assert plan.call_count == 300
