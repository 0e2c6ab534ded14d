import errno
import json
import multiprocessing
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import gelite
from gelite.core.data.layouts import from_device
from gelite.core.declaration import registry
from gelite.formats import plugins
from gelite.verify import compare, golden
from gelite.verify.goldens.evaluation import evaluate
from gelite.verify.goldens.proposals import propose
from tests.support import ROOT, shared

CASES = ROOT / "examples" / "cases"
CUSTOM = ROOT / "examples" / "custom_op"
ALL_CASES = sorted(CASES.iterdir())

PROTOTYPES = """
    ApplyAdamW ScanSQCodes TransposeBatchMatMul RotatedNMS AvgPoolUpdate LogSoftmaxGrad
    SparseSoftmaxCrossEntropyWithLogitsCCE SparseSoftmaxCrossEntropyWithLogits
    SoftmaxCrossEntropyWithLogits SoftmaxGrad SigmoidCrossEntropyWithLogitsGrad
    SigmoidCrossEntropyWithLogits SmoothL1Loss SmoothL1LossGrad BinaryCrossEntropy
    BinaryCrossEntropyGrad Softmax LogSoftmax legacy.FusedBatchNormV2 Scale SoftmaxGradExt
    ConfusionSoftmaxGrad LayerNorm LayerNormGrad LayerNormXBackprop LayerNormBetaGammaBackprop
    DropOutDoMask LRN LRNGrad InTopKV2 FusedBatchNormV2 SegmentSort MultiMerge SingleMerge
    Multinomial ParameterizedTruncatedNormal RandomGammaGrad RandomGamma RandomPoisson RandomShuffle
    RandomStandardNormal RandomUniformInt RandomUniform TruncatedNormal DropOutGenMask LinSpaceD
    LinSpace Dropout RandomChoiceWithMask ShuffleChannel
"""


@pytest.fixture(autouse=True)
def forget_plugins():
    yield
    plugins._loaded.clear()
    for operator in registry.operators():
        if operator.name in ("SoftCap", "MatmulTik", "Fragile"):
            registry.unregister(operator.label)


def tensor(shape, type="float32", format="ND", **more):
    return {"shape": shape, "type": type, "format": format, **more}


def case(op, inputs, outputs=(), name=None, **attrs):
    attr = [{"name": key, "value": value} for key, value in attrs.items()]
    return {"op": op, "name": name, "input_desc": inputs, "output_desc": outputs, "attr": attr}


def run(folder, *cases, **options):
    (folder / "cases.json").write_text(json.dumps(cases, indent=1))
    return golden(folder / "cases.json", folder / "out", **options)


def arrays(result, index=0):
    """The inputs and then the outputs of one case, read without gelite."""
    record = result.cases[index]
    assert record.error is None
    return [
        np.fromfile(result.out / record.name / each.file, each.dtype).reshape(each.shape)
        for each in record.files
        if each.dtype
    ]


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def softmax(x, axis):
    powers = np.exp(x.astype(np.float64))
    return powers / powers.sum(axis, keepdims=True)


def test_the_public_softmax_cast_and_argmax(tmp_path):
    x, y = arrays(golden(shared("data/public/singleop/softmax_op.json"), tmp_path))
    np.testing.assert_allclose(y, softmax(x, 1), rtol=1e-6)
    result = golden(shared("data/public/singleop/cast_argmax_op_list.json"), tmp_path)
    x, y = arrays(result)
    np.testing.assert_array_equal(y, x.astype(np.float16), strict=True)
    x, _, y = arrays(result, 1)
    np.testing.assert_array_equal(y, np.int32([x.argmax()]), strict=True)


def test_the_public_convolution(tmp_path):
    x, w, y = arrays(golden(shared("data/public/singleop/conv2d_op_list.json"), tmp_path))
    padded = np.pad(x[1, -9:].astype(np.float64), [(0, 1), (1, 1), (0, 0)])
    expected = np.einsum("hwcij,ncij->hwn", sliding_window_view(padded, (3, 3), (0, 1)), w)
    np.testing.assert_array_equal(y[1, -8:], expected.astype(np.float16))


def test_the_public_custom_operator_needs_its_plugin(tmp_path):
    cases, plugin = shared("data/public/singleop/matmul_tik_op.json"), tmp_path / "tik.py"
    assert "unknown operator 'MatmulTik'" in golden(cases, tmp_path / "out").cases[0].error
    plugin.write_text(
        "import gelite\n"
        "gelite.custom_operator('MatmulTik', inputs=['a', 'b'])(lambda a, b: a.astype(float) @ b)"
    )
    a, b, y = arrays(golden(cases, tmp_path / "out", plugins=[plugin]))
    np.testing.assert_array_equal(y, (a.astype(float) @ b).astype(np.float16), strict=True)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("singleop/pooling_acl_op.json", "unknown operator 'Pooling'"),
        ("st_cases/Pooling_case_20210225145706.json", "unknown operator 'Pooling'"),
        ("st_cases/Conv2D_case_20210219161009.json", "unfilled template"),
        ("st_cases/const_input_with_value.json", "ResizeBilinearV2: size must"),
        ("st_cases/test_value_add.json", "Adds: input 1 does not fit"),
    ],
)
def test_the_other_public_files_name_what_does_not_fit(tmp_path, file, message):
    (error,) = golden(shared(f"data/public/{file}"), tmp_path).errors.values()
    assert f"{file}: line 2: " in error
    assert message in error


@pytest.mark.parametrize("name", PROTOTYPES.split())
def test_cases_are_proposed_for_every_prototype(name):
    cases = [each for each in propose(name, 0) if not each.name.endswith("large")]
    assert len(cases) >= 4
    for each in cases[:: max(len(cases) // 6, 1)]:
        assert evaluate(each, 0).operator == name


@pytest.mark.slow
@pytest.mark.parametrize("name", PROTOTYPES.split())
def test_every_proposed_case_is_written(tmp_path, name):
    assert golden(op=name, out=tmp_path).errors == {}


@pytest.mark.parametrize("name", PROTOTYPES.split())
def test_shapes_alone_give_valid_values(name):
    """The proposed cases again, with their data taken away."""
    for full in [each for each in propose(name, 0) if "_1_" in each.name][:2]:
        results = evaluate(full, 0).outputs
        outputs = tuple(type(full.inputs[0])(x.array.dtype, x.array.shape) for x in results)
        inputs = tuple(x and type(x)(x.dtype, x.shape, group=x.group) for x in full.inputs)
        attrs = {**full.attrs, "total_limit": 1 << 16} if name == "ScanSQCodes" else full.attrs
        outputs = () if name == "ScanSQCodes" else outputs
        bare = evaluate(type(full)(full.name, "", full.op, inputs, outputs, attrs), 0)
        assert not any(np.isnan(x.array.astype(complex)).any() for x in bare.outputs)


def test_proposals_cover_dtypes_sizes_and_special_values(tmp_path):
    result = golden(op="softmax", out=tmp_path)
    inputs = [arrays(result, index)[0] for index in range(len(result.cases))]
    assert {x.dtype.name for x in inputs} >= {"float16", "bfloat16", "float32"}
    assert min(x.size for x in inputs) == 0
    assert max(x.size for x in inputs) > 100_000
    assert any(not np.isfinite(x).all() for x in inputs)


def test_a_range_is_obeyed_only_as_far_as_it_is_valid(tmp_path):
    wide = {"value_range": [[-5, 5]]}
    inputs = [tensor([2, 50, 2, 2], format="NCHW"), *[tensor([50], **wide)] * 4]
    result = run(tmp_path, case("BNInfer", inputs, epsilon=1e-5))
    *_, mean, variance, y = arrays(result)
    assert mean.min() < -3
    assert 0 <= variance.min() < variance.max() > 3
    assert np.isfinite(y).all()
    assert "input 4 (variance)" in result.cases[0].notes[0]


def test_labels_cover_their_classes_despite_the_range_of_the_template(tmp_path):
    labels = arrays(golden(CASES / "msopst.json", tmp_path), 2)[1]
    assert 10 < labels.max() < 1000


@pytest.mark.parametrize(
    ("name", "mean", "deviation"),
    [
        ("uniform", 2, 3**-0.5),
        ("normal", 1, 3),
        ("laplace", 1, 3 * 2**0.5),
        ("beta", 0.25, (3 / 80) ** 0.5),
        ("relu", 2, 3**-0.5),
        ("sigmoid", 0.8677, 0.0659),
        ("tanh", 0.9378, 0.0627),
        ("softmax", 1e-5, 0.5595e-5),
    ],
)
def test_the_distributions(tmp_path, name, mean, deviation):
    drawn = tensor([100_000], data_distribute=name, value_range=[1, 3])
    x, _ = arrays(run(tmp_path, case("Identity", [drawn])))
    assert (x.mean(), x.std()) == pytest.approx((mean, deviation), rel=0.04)


def test_given_values_are_used_as_they_are(tmp_path):
    np.float16([10]).tofile(tmp_path / "ten.bin")
    literal = tensor([-1], "half", typical_shape=[3], value=[1, 2, 3])
    *_, y = arrays(run(tmp_path, case("Add", [literal, tensor([1], "fp16", value="ten.bin")])))
    assert y.tolist() == [11, 12, 13]


def test_device_layouts_are_written_with_zero_padding(tmp_path):
    x, y = arrays(golden(CASES / "singleop.json", tmp_path), 1)
    assert not x[:, 1, ..., 4:].any()
    x, y = (from_device(each, "NC1HWC0", "NCHW", (2, 20, 3, 5)) for each in (x, y))
    np.testing.assert_array_equal(y, softmax(x, 1).astype(np.float16))


def test_a_convolution_in_device_layouts_equals_the_plain_one(tmp_path):
    def blocked(shape, format, origin_shape, origin_format):
        return tensor(shape, "half", format, origin_shape=origin_shape, origin_format=origin_format)

    inputs = [
        blocked([1, 1, 4, 4, 16], "NC1HWC0", [1, 4, 4, 3], "NHWC"),
        blocked([1, 1, 16, 16], "FRACTAL_Z", [1, 1, 3, 5], "HWCN"),
    ]
    outputs = [blocked([1, 1, 4, 4, 16], "NC1HWC0", [1, 4, 4, 5], "NHWC")]
    x, w, y = arrays(run(tmp_path, case("Conv2D", inputs, outputs, strides=[1] * 4, pads=[0] * 4)))
    np.testing.assert_array_equal(y, (x.astype(float) @ w[0, 0].T).astype(np.float16))


def test_the_namings(tmp_path):
    golden(CASES / "ops_test_kit.csv", tmp_path / "kit")
    assert sorted(contents(tmp_path / "kit" / "sum_of_rows")) == [
        "golden_0_bfloat16__shape_5.bin", "input_0_bfloat16.bin", "input_1_int32.bin",
    ]  # fmt: skip
    golden(CASES / "msopst.json", tmp_path / "st", naming="msopst", npy=True)
    name = "Test_CrossEntropy_001_sub_case_002_ND_float"
    assert np.load(tmp_path / "st" / name / f"{name}_input_1.npy").shape == (8,)
    assert np.load(tmp_path / "st" / name / f"{name}_expect_output_1_float.npy").shape == (8, 10)


def test_the_example_plugin_from_header_to_verdict(tmp_path):
    result = golden(CUSTOM / "cases.csv", tmp_path / "golden", plugins=[CUSTOM / "softcap.py"])
    assert (tmp_path / "golden" / "plain" / "input_1_none.bin").read_bytes() == b""
    x, _ = arrays(result)
    (5 * np.tanh(x / 5)).tofile(tmp_path / "y.bin")
    assert compare(tmp_path / "y.bin", tmp_path / "golden" / "plain")
    np.clip(x, -5, 5).tofile(tmp_path / "y.bin")
    assert not compare(tmp_path / "y.bin", tmp_path / "golden" / "plain")
    assert golden(op="SoftCap", out=tmp_path / "proposed").errors == {}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (
            case("Relu", [tensor([4])], [tensor([5])]),
            r"output 0: ND \[4\] is \[4\] in ND, got \[5\]",
        ),
        (case("Relu", [tensor([4])], [tensor([4], "int32")]), "output 0 must be float32"),
        (case("Relu", [tensor([-1])]), "typical_shape"),
        (case("Relu", [tensor([2**20, 2**20])]), "at most 1073741824 elements"),
        (case("Relu", [tensor([2], "int8", value=[1, 300])]), "must fit int8, got 300"),
        (case("Relu", [tensor([2], value=[1, 2, 3])]), "has 3 elements"),
        (case("Relu", [tensor([2], value="../secret.bin")]), "in or below the case file's folder"),
        (case("Relu", [tensor([2], value_range=[2, 1])]), "must not end below"),
        (case("Relu", [tensor([1, 1, 2, 2, 16], format="NC1HWC0", ori_shape=[1, 17, 2, 2])]), "is"),
        (
            case("ReduceSum", [tensor([2]), tensor([1], "int32")]),
            r"input 1 \(axes\).*give its value",
        ),
        (case("SoftmaxV2", [tensor([2])], axis=[0]), "no attribute 'axis'"),
        (case("SoftmaxV2", [tensor([2])], half_to_flaot=False), "no attribute 'half_to_flaot'"),
        (case("Relu", [tensor([2])], name="../up"), "must be valid for a folder"),
        (case("Relu", [tensor([2])], name="/absolute"), "must be valid for a folder"),
        (case("Relu", [tensor([2])], name="manifest.json"), "must be valid for a folder"),
        (case("Relu", [tensor([2])], name="GOOD"), "an earlier case is named"),
    ],
)
def test_a_bad_case_is_reported_and_the_rest_go_on(tmp_path, bad, message):
    good, last = (case("Relu", [tensor([2])], name=name) for name in ("good", "last"))
    (error,) = run(tmp_path, good, bad, last).errors.values()
    assert re.search(rf"cases.json: line \d\d: .*{message}", error)
    assert {path.name for path in tmp_path.iterdir()} == {"cases.json", "out"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"good", "last", "manifest.json"}


def test_a_bug_in_a_plugin_stops_only_its_case(tmp_path):
    gelite.custom_operator("Fragile")(lambda x: x[5])
    result = run(tmp_path, case("Fragile", [tensor([2])]), case("Fragile", [tensor([9, 2])]))
    assert "IndexError" in result.cases[0].error
    assert result.cases[1].error is None


def test_data_depend_on_the_seed_and_the_name_alone(tmp_path):
    def x_of(*cases, **options):
        return arrays(run(tmp_path, *cases, force=True, **options), len(cases) - 1)[0].tolist()

    a, b = (case("Relu", [tensor([8])], name=name) for name in "ab")
    assert x_of(a) == x_of(b, a) != x_of(b)
    assert x_of(a, seed=1) != x_of(a)


def test_an_unseeded_random_operator_gets_a_seed_that_the_manifest_tells(tmp_path):
    result = run(tmp_path, case("RandomUniform", [tensor([2], "int32")], [tensor([3, 4], "half")]))
    shape, y = arrays(result)
    assert shape.tolist() == [3, 4]
    np.testing.assert_array_equal(y, gelite.ops.RandomUniform(shape, **result.cases[0].attrs))


def test_an_interrupted_run_leaves_whole_cases_and_is_resumed(tmp_path):
    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    golden(ALL_CASES, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        golden(ALL_CASES, tmp_path / "out", progress=interrupt)
    assert len(list((tmp_path / "out").iterdir())) == 4
    assert not compare(tmp_path / "whole", tmp_path / "out")
    assert len(golden(ALL_CASES, tmp_path / "out").kept) == 3
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_a_full_disk_leaves_no_part_of_a_case(tmp_path, monkeypatch):
    write = Path.write_bytes

    def fill_up(path, content):
        if path.name.startswith("golden_1"):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(OSError, match=r"No space.*layer_norm_rows"):
        golden(CASES / "singleop.json", tmp_path)
    assert list(contents(tmp_path)) == ["manifest.json"]


def test_a_changed_or_damaged_case_is_written_again(tmp_path):
    a, b, c = (case("Relu", [tensor([8])], name=name) for name in "abc")
    run(tmp_path, a, b, c)
    (tmp_path / "out" / "b" / "input_0_float32.bin").write_bytes(bytes(32))
    assert run(tmp_path, a, b, case("Relu", [tensor([9], "half")], name="c")).kept == {"a"}
    assert sorted(contents(tmp_path / "out" / "c")) == [
        "golden_0_float16__shape_9.bin", "input_0_float16.bin",
    ]  # fmt: skip
    assert run(tmp_path, a, b, seed=1).kept == set()


def test_files_that_gelite_did_not_write_are_never_replaced(tmp_path):
    (tmp_path / "out" / "src").mkdir(parents=True)
    (tmp_path / "out" / "src" / "kernel.cpp").write_text("precious")
    assert "in the way" in run(tmp_path, case("Relu", [tensor([2])], name="src")).errors["src"]
    assert contents(tmp_path / "out" / "src") == {"kernel.cpp": b"precious"}
    (tmp_path / "out" / "manifest.json").write_text('{"name": "my web app"}')
    with pytest.raises(gelite.FormatError, match="no manifest of gelite"):
        run(tmp_path, case("Relu", [tensor([2])]))
    (tmp_path / "out" / "manifest.json").write_text('{"gelite_golden": 2}')
    with pytest.raises(gelite.FormatError, match="reads version 1, got 2"):
        run(tmp_path, case("Relu", [tensor([2])]))


def test_a_file_that_only_looks_generated_is_not_replaced(tmp_path):
    run(tmp_path, case("Relu", [tensor([2])], name="a"))
    for name in ("a", "b"):
        (tmp_path / "out" / name).mkdir(exist_ok=True)
        (tmp_path / "out" / name / "input_0.bin").write_bytes(b"from the device")
    before = contents(tmp_path / "out" / "a") | contents(tmp_path / "out" / "b")
    changed = [case("Relu", [tensor([3])], name=name) for name in "ab"]
    assert list(run(tmp_path, *changed, force=True).errors) == ["a", "b"]
    assert contents(tmp_path / "out" / "a") | contents(tmp_path / "out" / "b") == before
    for name in "ab":
        (tmp_path / "out" / name / "input_0.bin").unlink()
    assert run(tmp_path, *changed).errors == {}


def test_files_that_a_killed_run_did_not_list_are_taken_up(tmp_path):
    run(tmp_path, case("Relu", [tensor([2])], name="a"))
    (tmp_path / "out" / "manifest.json").unlink()
    assert run(tmp_path, case("Relu", [tensor([2])], name="a")).errors == {}


def case_file(folder, *cases):
    folder.mkdir(exist_ok=True)
    (folder / "cases.json").write_text(json.dumps(cases))
    return folder / "cases.json"


def listed(folder):
    cases = json.loads((folder / "manifest.json").read_text())["cases"]
    return {each["name"]: each["error"] or each["op"] for each in cases}


def test_the_cases_of_another_file_stay(tmp_path):
    out = tmp_path / "out"
    golden(case_file(tmp_path / "relu", case("Relu", [tensor([2])], name="a")), out)
    other = case_file(tmp_path / "tanh", *(case("Tanh", [tensor([2])], name=x) for x in "Ab"))
    assert "holds a case of" in golden(other, out).errors["A"]
    assert listed(out) == {"a": "Relu", "b": "Tanh"}
    other = case_file(tmp_path / "tanh", case("Tanh", [tensor([2])], name="a"))
    assert "relu/cases.json" in golden(other, out, force=True).cases[0].notes[0]
    assert listed(out) == {"a": "Tanh"}


def test_a_case_that_was_dropped_can_come_back_changed(tmp_path):
    a, b = (case("Relu", [tensor([2])], name=name) for name in "ab")
    run(tmp_path, a, b)
    run(tmp_path, a)
    assert list(listed(tmp_path / "out")) == ["a"]
    assert run(tmp_path, a, case("Tanh", [tensor([5])], name="b")).errors == {}


def test_runs_that_overlap_keep_each_others_cases(tmp_path):
    first, second = (
        case_file(tmp_path / op, *[case(op, [tensor([2])])] * 3) for op in ("Relu", "Tanh")
    )
    golden(first, tmp_path / "out", progress=lambda *_: golden(second, tmp_path / "out"))
    assert sorted(listed(tmp_path / "out").values()) == ["Relu"] * 3 + ["Tanh"] * 3


@pytest.mark.parametrize("mishap", ["interrupt", "death"])
def test_workers_that_are_sending_results_do_not_hold_up_the_end(tmp_path, mishap):
    before = set(multiprocessing.active_children())

    def strike(done, total):
        if mishap == "interrupt":
            raise KeyboardInterrupt
        for worker in set(multiprocessing.active_children()) - before:
            worker.kill()

    with pytest.raises(KeyboardInterrupt if mishap == "interrupt" else gelite.Error):
        run(tmp_path, *[case("Relu", [tensor([500_000])])] * 9, jobs=2, progress=strike)
    assert set(multiprocessing.active_children()) == before


def test_processes_write_the_same_bytes(tmp_path):
    cases, plugin = [*ALL_CASES, CUSTOM / "cases.csv"], [CUSTOM / "softcap.py"]
    golden(cases, tmp_path / "one", plugins=plugin)
    assert golden(cases, tmp_path / "two", plugins=plugin, jobs=2).errors == {}
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


def test_a_dask_cluster_writes_the_same_bytes(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"op": "RandomUniform", "plugins": [CUSTOM / "softcap.py"]}
    cases = [*ALL_CASES, CUSTOM / "cases.csv"]
    golden(cases, tmp_path / "here", **options)
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        address = cluster.scheduler_address
        assert golden(cases, tmp_path / "there", scheduler=address, **options).errors == {}
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


@pytest.fixture
def results(tmp_path):
    """A golden folder, and beside it the results of a device that agrees."""
    for record in golden(ALL_CASES, tmp_path / "golden").cases:
        (tmp_path / "device" / record.name).mkdir(parents=True)
        for index, output in enumerate(record.outputs):
            source = tmp_path / "golden" / record.name / output.file
            shutil.copy(source, tmp_path / "device" / record.name / f"output_{index}.bin")
    return tmp_path / "device", tmp_path / "golden"


def failures(*arguments):
    return {name: x.faults[0] for name, x in compare(*arguments).tensors.items() if x.faults}


def test_device_results_are_judged_against_a_golden_folder(results):
    device, folder = results
    assert len(compare(device, folder).tensors) == 15
    assert failures(device, folder) == {}
    (device / "add_broadcast" / "output_0.bin").rename(device / "add_broadcast_output_0")
    (device / "layer_norm_rows" / "output_2.bin").unlink()
    (device / "sum_of_rows" / "output_0.bin").write_bytes(bytes(8))
    (device / "three_joined" / "output_0.bin").write_bytes(bytes(36))
    found = failures(device, folder)
    assert "missing" in found.pop("layer_norm_rows/output_2")
    assert "takes 10 bytes" in found.pop("sum_of_rows/output_0")
    assert list(found) == ["three_joined/output_0"]


def test_a_result_that_no_case_covers_is_reported(results):
    device, folder = results
    (device / "add_broadcast" / "output_0.bin").rename(device / "add_broadcast_dyn_output_0.bin")
    for stray in ("forgotten_output_0.bin", "sum_of_rows/output_1.bin"):
        (device / stray).write_bytes(bytes(4))
    assert list(failures(device, folder)) == ["forgotten_output_0.bin", "sum_of_rows/output_1.bin"]
    assert compare(device, folder / "add_broadcast")


def test_padding_in_a_result_is_ignored_and_indices_are_logical(results):
    device, folder = results
    path = device / "softmax_channels" / "output_0.bin"
    y = np.fromfile(path, np.float16).reshape(2, 2, 3, 5, 16)
    y[:, 1, ..., 4:] = np.nan
    y.tofile(path)
    assert compare(device, folder)
    y[1, 1, 2, 4, 3] = 9
    y.tofile(path)
    verdict = compare(device, folder).tensors["softmax_channels/output_0"]
    assert verdict.measurement.worst[0].index == (1, 19, 2, 4)


def test_a_rule_takes_the_limits_that_its_case_gives(results):
    device, folder = results
    name = "Test_CrossEntropy_001_sub_case_002_ND_float"
    path = device / name / "output_0.bin"
    (np.fromfile(path, np.float32) * 1.005).tofile(path)
    assert list(failures(device, folder, "msopst")) == [f"{name}/output_0"]
    assert compare(device, folder, "msopst:0.01")


def test_golden_files_do_not_pass_for_results_in_their_own_folder(results):
    _, folder = results
    assert len(failures(folder, folder)) == 15
    copy = shutil.copytree(folder, folder.with_name("copy"))
    assert "holds no output files" in repr(compare(copy, folder))
    shutil.copy(results[0] / "add_broadcast" / "output_0.bin", copy / "add_broadcast")
    assert len(failures(copy, folder)) == 14


def test_transdata_crops_to_the_declared_output(tmp_path):
    formats = {"src_format": "NC1HWC0", "dst_format": "NCHW"}
    case = {
        "op": "TransData",
        "input_desc": [{"format": "NC1HWC0", "type": "float16", "shape": [1, 1, 2, 1, 16]}],
        "output_desc": [{"format": "NCHW", "type": "float16", "shape": [1, 3, 2, 1]}],
        "attr": [{"name": k, "type": "string", "value": v} for k, v in formats.items()],
    }
    (tmp_path / "case.json").write_text(json.dumps([case]))
    golden(tmp_path / "case.json", tmp_path / "out")
    src, dst = (np.fromfile(next(tmp_path.rglob(f"{x}_0*")), "e") for x in ("input", "golden"))
    np.testing.assert_array_equal(dst.reshape(3, 2), src.reshape(2, 16)[:, :3].T)
