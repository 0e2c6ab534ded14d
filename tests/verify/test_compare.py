import subprocess
import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

import gelite
from gelite.core.data.layouts import to_device
from gelite.formats.tensors.run_dump import tensor_folder
from gelite.formats.tensors.tensor_files import write_tensors
from gelite.verify import compare
from gelite.verify.judge.rules import RULES
from tests.support import shared

RNG = np.random.default_rng(0)


def verdict(actual, expected, rule="mixed", **options):
    (only,) = compare(actual, expected, rule, **options).tensors.values()
    return only


def test_metrics_worked_by_hand():
    metrics = verdict(np.float32([1, 2, 4, 1]), np.float32([1, 4, 2, 0])).metrics
    p, q = np.array([2.0**-23, 1 / 3, 1, 2.0**-23]), np.array([0.25, 1, 0.5, 2.0**-23])
    p, q = p / p.sum(), q / q.sum()
    expected = {
        "CosineSimilarity": 17 / (22 * 21) ** 0.5,
        "MaxAbsoluteError": 2,
        "MeanAbsoluteError": 1.25,
        "RootMeanSquareError": 1.5,
        "MaxRelativeError": 1,
        "MeanRelativeError": 0.375,
        "AccumulatedRelativeError": 1.5,
        "RelativeEuclideanDistance": 3 / 21**0.5,
        "KullbackLeiblerDivergence": (p * np.log(p / q)).sum(),
        "StandardDeviation": 1.5**0.5,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_metrics_hold_over_many_pieces_and_at_any_scale(scale):
    expected = RNG.standard_normal((300, 700))
    actual = expected + RNG.normal(0, 0.01, expected.shape)
    actual[250, 3], actual[2, 5] = 90, -70
    found = verdict((actual * scale).T.copy().T, expected * scale)
    distance = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    assert found.distance == pytest.approx(distance)
    assert found.metrics["StandardDeviation"] / scale == pytest.approx(actual.std())
    assert [each.index for each in found.measurement.worst[:2]] == [(250, 3), (2, 5)]
    assert sum(found.measurement.histogram) == actual.size


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16, float8_e4m3fn])
def test_neighbouring_values_are_one_ulp_apart(dtype):
    expected = np.array([0, 0.02, 1, -3, 100], dtype)
    bits = expected.view(f"u{expected.itemsize}")
    for index in range(len(expected)):
        found = verdict((bits + 2).view(dtype)[index], expected[index])
        assert found.metrics["MaxUlpError"] == 2


def test_relative_errors_skip_tiny_values_and_average_over_all():
    metrics = verdict(np.float64([1, 3, 0, 4]), np.float64([1e-16, 2, 0, 4])).metrics
    assert (metrics["MaxRelativeError"], metrics["MeanRelativeError"]) == (0.5, 0.125)


def test_the_precheck_adds_the_epsilon_of_the_golden_dtype_to_its_divisor():
    expected = np.tile(np.float16([4, 0]), 500)
    actual = expected + np.tile(np.float16([2**-8, 2**-18]), 500)
    assert compare(actual, expected, "msprobe-precheck")
    assert not compare(actual, expected.astype(np.float32), "msprobe-precheck")


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        (np.int64([2**62]), np.int64([2**62 + 300]), 300),
        (np.uint64([2**63 + 5]), np.int64([2**63 - 2]), 7),
        (np.int64([-(2**63)]), np.int64([2**63 - 1]), 2.0**64),
    ],
)
def test_the_error_of_large_integers_is_exact(actual, expected, error):
    assert verdict(actual, expected).metrics["MaxAbsoluteError"] == error


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_equal_bytes_get_the_same_metrics_by_a_shorter_way(scale, monkeypatch):
    values = (RNG.standard_normal(100_000) + np.linspace(5, 9, 100_000)) * scale
    values[[3, 70_000]] = np.nan, np.inf
    slow = verdict(values.astype(">f8"), values).measurement
    monkeypatch.setattr("gelite.verify.judge.metrics.Piece", None)
    quick = verdict(values.copy(), values).measurement
    assert quick.metrics == pytest.approx(slow.metrics, rel=1e-9, abs=0)
    assert vars(quick) | {"metrics": None} == vars(slow) | {"metrics": None}


def test_cosine_of_zeros_and_scalars():
    zeros, ones = np.zeros(3), np.ones(3)
    assert verdict(zeros, zeros).metrics["CosineSimilarity"] == 1
    assert np.isnan(verdict(zeros, ones).metrics["CosineSimilarity"])
    assert verdict(np.array(2.0), np.array(-1.0)).metrics["CosineSimilarity"] == 1
    assert not compare(zeros, ones, "cosine")


@pytest.mark.parametrize(
    ("rule", "dtype", "passing", "failing"),
    [  # each is (how many of 10,000 ones are wrong, by how much)
        ("mixed", "float32", (100, 3e-4), (101, 3e-4)),
        ("mixed", "float32", (10_000, 2.4e-4), (10_000, 2.5e-4)),
        ("mixed", "float32", (1, 0.009), (1, 0.011)),
        ("mixed", "float16", (1, 0.09), (1, 0.11)),
        ("mixed", "bfloat16", (1, 0.09), (1, 0.11)),
        ("mixed:0.1,0.2,0,1", "float32", (10_000, 0.29), (1, 0.31)),
        ("mixed:0.001", "float32", (10_000, 1.9e-3), (101, 2.1e-3)),
        ("mixed-kit", "float32", (10_000, 9.9e-4), (101, 1e-3)),
        ("mixed-kit", "float16", (10_000, 2**-8), (101, 5e-3)),
        ("mixed-kit", "bfloat16", (10_000, 2**-5), (101, 0.04)),
        ("quant", "int8", (10_000, 1), (1, 2)),
        ("quant", "int4", (10_000, -1), (1, -2)),
        ("quant", "int32", (0, 0), (1, 1)),
        ("scaled", "float32", (1, 4.8e-4), (1, 5e-4)),
        ("stat-rel-err", "float32", (1, 1.2e-3), (1, 1.3e-3)),
        ("stat-rel-err", "float32", (10_000, 1.2e-4), (10_000, 1.3e-4)),
        ("stat-rel-err", "float8_e4m3fn", (10, 0.25), (11, 0.25)),
        ("close", "float32", (1, 5), (2, 1.1e-4)),
        ("close", "float16", (10, 5), (11, 2e-3)),
        ("close:0.1,0", "float32", (10_000, 0.09), (1, 0.11)),
        ("cosine", "float32", (1, 14), (1, 14.5)),
        ("double-hundredth", "float32", (99, 1), (100, 0.011)),
        ("double-thousandth", "float32", (9, 1), (10, 0.0011)),
        ("double-ten-thousandth", "float32", (10_000, 9e-5), (1, 1.1e-4)),
        ("msopst", "float32", (500, 0.02), (501, 0.02)),
        ("msopst", "float32", (1, 0.11), (1, 0.112)),
        ("MSOPST:0.001,0", "float32", (10_000, 9e-4), (1, 0.002)),
        ("msprobe-precheck", "float32", (9, 0.002), (10, 0.002)),
        ("msprobe-precheck", "float16", (99, 0.02), (100, 0.02)),
        ("msprobe-tensor", "float32", (1, 1), (1, 1.01)),
        ("exact", "float32", (0, 0), (1, 2e-7)),
    ],
)
def test_each_rule_on_both_sides_of_its_limit(rule, dtype, passing, failing):
    expected = np.ones(10_000, dtype)
    for (count, error), outcome in ((passing, True), (failing, False)):
        actual = expected.copy()
        actual[:count] = 1 + error
        assert compare(actual, expected, rule).passed is outcome


def test_the_model_rule_and_the_warning_of_the_precheck():
    expected = np.linspace(1, 2, 1000, dtype=np.float32)
    assert compare(expected * 1.04, expected, "msprobe-model")
    assert not compare(expected * 1.06, expected, "msprobe-model")
    warned = compare(expected * 1.0009, expected, "msprobe-precheck")
    assert warned.passed
    assert warned.sheet().rows[0].status == "warning"


def test_one_rounding_of_a_large_value_is_not_over_the_cap():
    expected = np.full(1000, 1000, np.float16)
    assert compare(expected + np.float16(0.5), expected)
    assert not compare(np.append(expected[1:], np.float16(1002)), expected)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_nan_and_inf_must_match_under_every_rule(rule, special):
    plain = np.linspace(1, 2, 50_000, dtype=np.float32)
    spoiled = plain.copy()
    spoiled[40_000] = special
    assert compare(spoiled, spoiled.copy(), rule)
    assert not compare(plain, spoiled, rule)
    assert verdict(spoiled, plain, rule).measurement.worst[0].index == (40_000,)
    assert not compare(spoiled, np.where(np.isfinite(spoiled), spoiled, -np.inf), rule)


def test_integers_bools_and_strings_must_be_equal_under_any_rule():
    large = np.full(1000, 2**62)
    assert not compare(large + (np.arange(1000) == 5), large, "cosine")
    assert compare(np.int32([1, 2]), np.int64([1, 2]))
    assert not compare(np.array([True, False]), np.array([True, True]))
    assert compare(np.array([b"a"]), np.array(["a"]))
    assert not compare(np.array(["a"]), np.array(["b"]))


def test_complex_values_are_compared_in_both_parts():
    assert compare(np.complex64([1 + 2j]), np.complex128([1 + 2j]))
    assert verdict(np.complex64([1 + 2j]), np.complex64([1 - 2j])).measurement.worst[0].index == (
        0,
        1,
    )


def test_the_coarser_dtype_sets_the_tolerance():
    expected = RNG.standard_normal(1000)
    assert compare(expected.astype(np.float16), expected)
    assert not compare(expected.astype(np.float16).astype(np.float32), expected)


def test_shapes_dtypes_missing_tensors_and_nothing_all_fail():
    x = np.ones((2, 3), np.float32)
    assert "shape is [3, 2]" in verdict(x.T, x).faults[0]
    assert "dtype is int32" in verdict(x.astype(np.int32), x).faults[0]
    assert compare(np.float32([4]), np.float32(4))
    assert "missing from the actual" in compare({"a": x}, {"a": x, "b": x}).tensors["b"].faults[0]
    assert not compare({"a": x, "b": x}, {"a": x})
    assert not compare({}, {})
    assert "nothing to compare" in repr(compare(x[:0], x[:0]))


@pytest.mark.parametrize("rule", ["strict", "exact:1", "msopst:a", "close:-1", "cosine:nan"])
def test_a_bad_rule_is_refused(rule):
    with pytest.raises(gelite.ArgumentError, match="rule"):
        compare(np.ones(1), np.ones(1), rule)


def test_the_two_forms_of_gelu_differ_visibly_in_bert():
    folder = shared("data/graphs/bert")
    result = compare(folder / "expected_erf_gelu.npz", folder / "expected.npz", "close")
    assert not result.passed
    assert result.tensors["output0"].metrics["MaxAbsoluteError"] == pytest.approx(1.4e-4, rel=0.02)


def test_a_raw_file_takes_its_description_from_the_other_side_its_name_or_options(tmp_path):
    x = RNG.standard_normal((3, 4)).astype(np.float16)
    np.save(tmp_path / "x.npy", x)
    for name in ("a.bin", "b.bin", "golden_0_float16__shape_3x4.bin"):
        x.tofile(tmp_path / name)
    a, b = tmp_path / "a.bin", tmp_path / "b.bin"
    assert verdict(a, tmp_path / "x.npy").shape == verdict(x, a).shape == (3, 4)
    assert verdict(a, tmp_path / name).shape == (3, 4)
    assert verdict(a, b, dtype="float16", shape=(-1, 2)).shape == (6, 2)
    with pytest.raises(gelite.Error, match="give --dtype"):
        compare(a, b)
    a.write_bytes(x.tobytes()[:-2])
    assert "takes 24 bytes, but the file has 22" in verdict(a, x).faults[0]


@pytest.mark.parametrize(
    ("layout", "plain", "c0"),
    [("NC1HWC0", "NCHW", 16), ("nc1hwc0:nhwc", "NHWC", 8), ("FRACTAL_Z:HWCN", "HWCN", 16)],
)
def test_a_device_layout_is_undone_and_its_padding_ignored(tmp_path, layout, plain, c0):
    x = RNG.uniform(1, 2, (2, 5, 3, 7)).astype(np.float32)
    blocked = to_device(x, plain, layout.partition(":")[0].upper(), c0=c0)
    blocked[blocked == 0] = np.nan
    blocked.tofile(tmp_path / "y.bin")
    assert compare(blocked, x, "exact", layout=layout)
    assert compare(tmp_path / "y.bin", x, "exact", layout=layout)
    assert not compare(x, x, layout=layout)


def test_two_folders_are_matched_by_name(tmp_path):
    x = np.arange(6, dtype=np.float32)
    for side, stamp in (("actual", 1_700_000_000_000_001), ("expected", 1_700_000_999_000_002)):
        (tmp_path / side / "deep").mkdir(parents=True)
        write_tensors(tmp_path / side / "deep" / "pair.npz", {"a": x, "b": x + (side == "actual")})
        np.save(tmp_path / side / f"Relu.0.{stamp}.npy", x)
    np.save(tmp_path / "expected" / "y.npy", x)
    np.save(tmp_path / "expected" / "z.npy", x)
    x.tofile(tmp_path / "actual" / "y.bin")
    result = compare(tmp_path / "actual", tmp_path / "expected")
    assert {name: each.passed for name, each in result.tensors.items()} == {
        "Relu.0": True, "deep/pair:a": True, "deep/pair:b": False, "y": True, "z": False,
    }  # fmt: skip


def test_only_an_empty_file_named_none_is_left_out_of_a_folder(tmp_path):
    for value, side in enumerate(("actual", "expected")):
        (tmp_path / side).mkdir()
        np.save(tmp_path / side / "reduction_none.npy", np.float32([value]))
    (tmp_path / "expected" / "golden_1_none.bin").touch()
    result = compare(tmp_path / "actual", tmp_path / "expected")
    assert {name: x.passed for name, x in result.tensors.items()} == {"reduction_none": False}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("megabytes", "limit"), [(64, 100), pytest.param(1024, 1000, marks=pytest.mark.slow)]
)
def test_memory_does_not_grow_with_the_tensors(tmp_path, megabytes, limit):
    values = np.broadcast_to(RNG.standard_normal(1 << 18, np.float32), (megabytes, 1 << 18))
    write_tensors(tmp_path / "a.npy", {"x": values})
    write_tensors(tmp_path / "b.npz", {"x": values})
    script = (
        "import sys; from gelite.verify import compare; assert compare(*sys.argv[1:]);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    command = [sys.executable, "-c", script, tmp_path / "a.npy", tmp_path / "b.npz"]
    assert int(subprocess.check_output(command)) < limit * 1000


def test_two_dumps_of_one_graph_are_matched_whatever_the_nodes_are_called(tmp_path):
    nodes = {"a/b": 1, "a_b": 1, "many": 128, "long" * 70: 1}
    for run in ("actual", "expected"):
        with tensor_folder(tmp_path / run) as write:
            for number, (node, outputs) in enumerate(nodes.items()):
                for index in range(outputs):
                    write(node, index, np.float32([number]))
    result = compare(tmp_path / "actual", tmp_path / "expected")
    assert result.passed
    assert len(result.tensors) == 131


def test_a_dump_widens_bfloat16_for_other_tools_and_is_still_judged_as_bfloat16(tmp_path):
    x = np.array([1, 3], bfloat16)
    for run, array in {"actual": (x.view("u2") + 1).view(bfloat16), "expected": x}.items():
        with tensor_folder(tmp_path / run) as write:
            write("y", 0, array)
    (path,) = (tmp_path / "expected").iterdir()
    np.testing.assert_array_equal(np.load(path), np.float32([1, 3]), strict=True)
    assert compare(tmp_path / "actual", tmp_path / "expected")
