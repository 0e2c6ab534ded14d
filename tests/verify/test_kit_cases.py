"""The forms that rows of ops-test-kit take, and the data that each asks for."""

import csv

import numpy as np
import pytest

from gelite.verify import compare, golden

USUAL = {"testcase_name": "c", "op_name": "identity", "input_shapes": "((400,),)"}


def written(folder, **cells):
    row = USUAL | {"input_dtypes": "('float16',)"} | cells
    with (folder / "cases.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([row, row.values()])
    (record,) = golden(folder / "cases.csv", folder / "out").cases
    return record


def tensors(folder, **cells):
    record = written(folder, **cells)
    assert record.error is None
    return [np.fromfile(folder / "out/c" / x.file, x.dtype) for x in record.files if x.dtype]


def drawn(folder, dtype, bounds):
    return tensors(folder, input_dtypes=dtype, input_data_ranges=bounds and f"({bounds},)")[0]


def test_every_listed_value_appears_and_together_they_fill_a_quarter(tmp_path):
    x = drawn(tmp_path, "float32", "(-1, 1, nan, -0.0, float('inf'), -float('inf'), 7)")
    listed = np.isin(x.view("u4"), np.float32([-1, 1, np.nan, -0.0, np.inf, -np.inf, 7]).view("u4"))
    assert (listed.sum(), np.unique(x[listed].view("u4")).size) == (100, 7)
    assert -1 < x[~listed].min() < -0.9 < 0.9 < x[~listed].max() < 1


@pytest.mark.parametrize(
    ("dtype", "bounds", "values"),
    [
        ("int32", "(5, 6)", [5, 6]),
        ("int8", "", [-2, -1, 0, 1, 2]),
        ("uint8", "(None, 3)", [0, 1, 2, 3]),
        ("int8", "(126, inf)", [126, 127]),
        ("int64", f"({2**63 - 2}, {2**63 - 1})", [2**63 - 2, 2**63 - 1]),
        ("bool", "(1, 1)", [True]),
        ("bool", "(False, False)", [False]),
        ("bool", "", [False, True]),
        ("complex64", "(3, 3)", [3 + 3j]),
    ],
)
def test_ranges_are_closed(tmp_path, dtype, bounds, values):
    assert np.unique(drawn(tmp_path, dtype, bounds)).tolist() == values


def test_an_infinite_end_is_drawn_as_the_limit_and_appears_itself(tmp_path):
    x = drawn(tmp_path, "float16", "(1, inf)")
    assert (x.min(), x.max()) == (1, np.inf)
    assert 25_000 < np.median(x[np.isfinite(x) & (x > 1)].astype(float)) < 40_000
    x = drawn(tmp_path, "float32", "(-3.4e38, 3.4e38)")
    assert 0.25 < np.mean(np.abs(x) < 1) < 0.5


def test_a_range_leaves_the_domain_unless_the_operator_refuses_that(tmp_path):
    _, y = tensors(tmp_path, op_name="sqrt", input_data_ranges="((-1, 1),)")
    assert np.isnan(y).any()
    cells = {"input_shapes": "((9, 2), (99,), ())", "input_dtypes": "(float16, int32)"}
    cells |= {"attributes": "{'axis': 0}", "input_data_ranges": "((-50, 50),)"}
    assert set(tensors(tmp_path, op_name="gather_v2", **cells)[1]) <= set(range(9))


def test_short_columns_inferred_outputs_and_harness_switches(tmp_path):
    a, b, c, y = tensors(
        tmp_path,
        op_name="add_n",
        input_shapes="((4,), (4,), (4,))",
        input_data_ranges="((1, 1), (2, 2))",
        input_ori_shapes="((-1,),)",
        output_shapes="ELEWISE",
        output_dtypes="('float16',)",
        attributes="{'N': 3, 'dynamic_shape': True}",
    )
    assert (a[0], b[0], c[0], y.tolist()) == (1, 2, 2, [5] * 4)


def test_a_constant_range_gives_an_axis(tmp_path):
    cells = {"input_shapes": "((4, 8), (1,))", "input_dtypes": "(float32, int32)"}
    cells |= {"input_ori_shapes": "((4, 8),)", "input_data_ranges": "((1, 1),)"}
    assert tensors(tmp_path, op_name="reduce_sum", **cells)[2].tolist() == [8] * 4


def test_tolerances_follow_the_tensors_of_a_list_output(tmp_path):
    record = written(
        tmp_path,
        op_name="unpack",
        input_shapes="((2, 3),)",
        output_shapes="(((3,), (3,)),)",
        output_dtypes="float16",
        attributes="{'num': 2}",
        precision_tolerances="(((0.1, 0.2, 9), (0.3, 0.4)),)",
    )
    assert [x.limits["close"] for x in record.outputs] == [[0.1, 0.2, None], [0.3, 0.4, None]]


def test_files_replace_drawn_inputs_and_the_golden(tmp_path):
    np.float16([-1, 2]).tofile(tmp_path / "x.bin")
    np.float16([7, 8]).tofile(tmp_path / "y.bin")
    cells = {"op_name": "abs", "input_shapes": "((2,),)", "manual_input_binaries": "('x.bin',)"}
    assert [x.tolist() for x in tensors(tmp_path, **cells)] == [[-1, 2], [1, 2]]
    cells |= {"output_shapes": "((2,),)", "output_dtypes": "half"}
    assert tensors(tmp_path, manual_golden_binaries="y.bin", **cells)[1].tolist() == [7, 8]


def test_the_folder_is_one_that_the_kit_replays(tmp_path):
    cells = {"op_name": "rms_norm", "input_shapes": "((2, 8), (8,))", "output_dtypes": "half"}
    record = written(tmp_path, output_shapes="((2, 8), None)", **cells)
    assert not record.notes
    assert (tmp_path / "out/c/golden_1_none.bin").read_bytes() == b""
    assert compare(tmp_path / "out/c/golden_0_float16__shape_2x8.bin", tmp_path / "out")
    assert "will not replay" in written(tmp_path, testcase_name="a (b)").notes[0]


def test_a_dtype_that_gelite_lacks_is_refused_by_name(tmp_path):
    assert "line 2: 'hifloat4' is not" in written(tmp_path, input_dtypes="('hifloat4',)").error


def test_dtypes_that_only_the_vendors_cases_show(tmp_path):
    cells = {"input_shapes": "((1,), (1,), (1,))", "input_dtypes": "(half, half, int32)"}
    cells |= {"attributes": "{'start': 0, 'stop': 1, 'num': 4}"}
    points = tensors(tmp_path, op_name="lin_space", **cells)[3]
    np.testing.assert_array_equal(points, np.float16([0, 1 / 3, 2 / 3, 1]), strict=True)
    cells = {"input_shapes": "((4,), (4,))", "input_dtypes": "(half, float32)"}
    a, b, y = tensors(tmp_path, op_name="add", **cells)
    np.testing.assert_array_equal(y, a + b, strict=True)
