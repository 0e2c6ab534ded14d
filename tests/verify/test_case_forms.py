"""The community tasks' JSON, the older tables, what is forgiven, and wishes for proposed cases."""

import csv
import json
import shutil
import unicodedata

import numpy as np
import pytest

import gelite
from gelite.core.declaration import registry
from gelite.formats.tensors.tensor_files import read_raw
from gelite.verify import compare, golden
from tests.support import run_command

COLUMNS = [
    "testcase_name",
    "op_name",
    "input_shapes",
    "input_dtypes",
    "output_shapes",
    "output_dtypes",
    "attributes",
]


def of_table(tmp_path, *row, columns=COLUMNS, name="one", **options):
    with (tmp_path / "cases.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([columns, [name, *row]])
    return golden(tmp_path / "cases.csv", tmp_path / "out", **options).cases[0]


def of_json(tmp_path, *entries):
    (tmp_path / "cases.json").write_text(json.dumps(entries))
    return golden(tmp_path / "cases.json", tmp_path / "out").cases[0]


def tensors(tmp_path, case):
    assert not case.error
    return [
        read_raw(tmp_path / "out" / case.name / x.file, x.dtype, x.shape)
        for x in case.files
        if x.dtype
    ]


def port(name, shape, **more):
    return {
        "name": name,
        "format": "ND",
        "data_type": "float",
        "param_type": "required",
        "shape": shape,
        "data_path": "",
    } | more


def test_community_case_with_a_list_and_a_threshold(tmp_path):
    inputs = [port(f"x{i}", [2, 3], param_type="dynamic", value_range=[4, 5]) for i in range(2)]
    case = of_json(
        tmp_path,
        {
            "case_name": "first",
            "op_name": "ConcatD",
            "expect_func": "",
            "input_desc": inputs,
            "output_desc": [port("y", [2, 6], golden_path="", err_threshold=[0.1, 0.2])],
            "attr_desc": [
                {"name": "concat_dim", "type": "int", "value": 1},
                {"name": "N", "type": "int", "value": 2},
            ],
        },
    )
    a, b, y = tensors(tmp_path, case)
    assert case.name == "first" and case.outputs[0].limits["msopst"] == [0.1, 0.2] and a.min() >= 4
    np.testing.assert_array_equal(y, np.c_[a, b])


def test_community_ports_go_by_name_and_data_by_path(tmp_path):
    np.ones((1, 2, 3), np.float32).tofile(tmp_path / "x.bin")
    inputs = [port("x", [1, 2, 3], data_path="x.bin"), port("shift", [1, 3], param_type="optional")]
    case = of_json(
        tmp_path, {"case_name": "c", "op_name": "Modulate", "input_desc": inputs, "output_desc": []}
    )
    _, shift, y = tensors(tmp_path, case)
    np.testing.assert_array_equal(y[:, 1], 1 + shift)


def test_older_columns_with_a_constant_and_a_list(tmp_path):
    columns = [
        "testcase_name",
        "op_name",
        "stc_inputs",
        "stc_input_dtypes",
        "stc_outputs",
        "output_dtypes",
        "other_runtime_params",
        "const_input_indexes",
        "dyn_input_dtypes",
        "stc_input_as_list_distribution",
    ]
    row = (
        "broadcast_to",
        ((1,),),
        ("float16",),
        ((4,),),
        ("float16",),
        {"shape": [4]},
        (1,),
        ("float16", "int64"),
        "",
    )
    x, shape, y = tensors(tmp_path, of_table(tmp_path, *row, columns=columns))
    assert shape.dtype == np.int64 and shape.tolist() == [4] and y.tolist() == [x[0]] * 4
    row = (
        "dynamic_stitch",
        ((2,), (2,), (2, 3), (2, 3)),
        ("int32", "int32", "float32"),
        ((4, 3),),
        ("float32",),
        {},
        "",
        "",
        (2, 2),
    )
    assert not of_table(tmp_path, *row, columns=columns).error


@pytest.mark.parametrize(
    ("attrs", "outcome"),
    [
        ({"is_contiguous": 1}, "no attribute is_contiguous"),
        ({"negativ_slope": 0.5}, None),
        ({"#note": "x"}, ""),
    ],
)
def test_a_stray_attribute_costs_a_note_unless_it_is_misspelt(tmp_path, attrs, outcome):
    case = of_table(tmp_path, "leaky_relu", ((4,),), ("float32",), ((4,),), ("float32",), attrs)
    assert bool(case.error) == (outcome is None)
    assert outcome is None or (outcome in "".join(case.notes) and bool(case.notes) == bool(outcome))


def test_an_output_that_only_sizes_a_buffer(tmp_path):
    case = of_table(tmp_path, "swi_glu", ((4, 8),), ("float32",), ((4, 8),), ("float32",), {})
    assert case.outputs[0].shape == (4, 4) and "not the declared [4, 8]" in case.notes[0]
    np.r_[tensors(tmp_path, case)[1].ravel(), np.ones(16, np.float32)].tofile(tmp_path / "y.bin")
    assert compare(tmp_path / "y.bin", tmp_path / "out/one")


def test_outputs_that_a_call_leaves_unused_are_not_judged(tmp_path):
    shapes = ((1,), (4, 6), (4,), (4,))
    case = of_table(
        tmp_path,
        "cross_entropy_loss",
        ((4, 6), (4,)),
        ("float32", "int64"),
        shapes,
        ("float32",),
        {},
    )
    assert [bool(x.dtype) for x in case.outputs] == [True, True, False, False]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ('[{"id": 0, "name": "torch.add", "aclnn_name": "Add", "inputs": []}]', "ATK"),
        ("api: pytorch\naclnn_name: Add\n", "ATK"),
        ("testcase_name,api_name,tensor_view_shapes\n", "aclnn"),
    ],
)
def test_files_for_other_interfaces_are_named(tmp_path, text, kind):
    (tmp_path / "cases.txt").write_text(text)
    with pytest.raises(gelite.Error, match=kind):
        golden(tmp_path / "cases.txt", tmp_path / "out")


def test_a_name_means_the_same_in_both_normal_forms(tmp_path):
    row = ("relu", ((4,),), ("float32",), ((4,),), ("float32",), {})
    composed, apart = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
    first, second = (of_table(tmp_path, *row, name=name, force=True) for name in (composed, apart))
    assert first == second
    (tmp_path / "results" / apart).mkdir(parents=True)
    tensors(tmp_path, first)[1].tofile(tmp_path / "results" / apart / "output_0.bin")
    assert compare(tmp_path / "results", tmp_path / "out")


def test_npy_folders_follow_the_kits_rules(tmp_path):
    of_table(tmp_path, "sxpy", ((2,), (), None), ("float32",), ((2,),), ("float32",), {}, npy=True)
    names = sorted(path.name for path in (tmp_path / "out/one").iterdir())
    assert names == [
        "golden_0_float32.npy",
        "input_0_float32.npy",
        "input_1_float32.npy",
        "input_2_none.npy",
    ]
    assert np.load(tmp_path / "out/one/input_1_float32.npy").shape == (1,)


@pytest.mark.parametrize("npy", [False, True])
@pytest.mark.parametrize(
    ("name", "bits"),
    [
        ("hifloat8", 8),
        ("float8_e8m0", 8),
        ("float4_e2m1", 4),
        ("float4_e1m2", 4),
        ("complex32", 32),
    ],
)
def test_narrow_types_in_golden_data(tmp_path, name, bits, npy):
    case = of_table(
        tmp_path, "transpose_d", ((6, 8),), (name,), ((8, 6),), (name,), {"perm": [1, 0]}, npy=npy
    )
    folder, suffix = tmp_path / "out/one", ".npy" if npy else ".bin"
    assert case.outputs[0].dtype == name
    assert npy or (folder / case.inputs[0].file).stat().st_size == 6 * bits
    for side, passes in ((case.outputs, True), (case.inputs, False)):
        shutil.copy(folder / side[0].file, tmp_path / f"y{suffix}")
        assert compare(tmp_path / f"y{suffix}", folder).passed == passes


def test_a_uint1_mask_is_its_bytes(tmp_path):
    case = of_table(
        tmp_path, "relu_v2", ((2, 16),), ("float32",), ((2, 16), (2, 16)), ("float32", "uint1"), {}
    )
    x, _, mask = tensors(tmp_path, case)
    np.testing.assert_array_equal(np.unpackbits(mask, 1, bitorder="little"), x > 0)


def test_the_declared_output_implies_the_type_that_an_attribute_names(tmp_path):
    case = of_table(
        tmp_path,
        "dynamic_quant",
        ((4, 32),),
        ("float16",),
        ((4, 32), (4,)),
        ("hifloat8", "float32"),
        {},
    )
    assert case.attrs["dst_type"] == 34


def test_proposals_take_attributes(tmp_path):
    cases = golden(op="SoftmaxV2", attrs={"axes": [2]}, out=tmp_path).cases
    assert len(cases) > 10 and all(not x.error and x.attrs["axes"] == [2] for x in cases)
    with pytest.raises(gelite.Error, match="no attribute 'axis'"):
        golden(op="SoftmaxV2", attrs={"axis": 2}, out=tmp_path)


def test_proposals_take_shapes(tmp_path):
    done = run_command(
        "golden",
        "--op",
        "RmsNorm",
        "--shape",
        "3,40",
        "--attr",
        "epsilon=0.5",
        "--out",
        tmp_path,
        "--json",
    )
    cases = json.loads(done.stdout)["cases"]
    assert done.returncode == 0 and {x["name"].rpartition("_")[2] for x in cases} == {
        "plain",
        "special",
    }
    assert all([x["shape"] for x in case["inputs"]] == [[3, 40], [40]] for case in cases)
    (case, *_) = golden(op="MatMul", shapes={"x1": (2, 3), "x2": (3, 5)}, out=tmp_path).cases
    assert case.outputs[0].shape == (2, 5)


def test_a_prototype_with_constants_and_no_output(tmp_path):
    (tmp_path / "bump.cpp").write_text(
        """
        #define USUAL_STEPS 3
        namespace limits { static constexpr float GAIN = -1.5f; const int64_t TWICE = USUAL_STEPS; }
        class Bump : public OpDef { public: explicit Bump(const char* name) : OpDef(name) {
            this->Input("var").ParamType(REQUIRED).DataType({ge::DT_FLOAT});
            this->Attr("gain").AttrType(OPTIONAL).Float(limits::GAIN);
            this->Attr("steps").AttrType(OPTIONAL).Int(TWICE);
            this->Attr("kind").AttrType(OPTIONAL).Int(static_cast<int64_t>(ge::DT_INT8));
            this->Attr("by").AttrType(REQUIRED).Float();
        } };
        """
    )
    schema = gelite.read_prototypes(tmp_path / "bump.cpp")["Bump"]
    assert [x.default for x in schema.attrs.values()][:3] == [-1.5, 3, 2]
    gelite.custom_operator(schema)(lambda var, by, **_: var + by)
    try:
        case = golden(op="Bump", attrs={"by": 2.0}, shape=(5,), out=tmp_path / "out").cases[0]
    finally:
        registry.unregister("Bump")
    x, y = tensors(tmp_path, case)
    np.testing.assert_array_equal(y, x + 2)
