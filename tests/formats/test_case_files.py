import csv
import io
import json

import numpy as np
import pytest

import gelite
from gelite.formats.cases import BadCase, read_cases
from tests.support import ROOT, shared

CASES = ROOT / "examples" / "cases"
TABLE = (CASES / "ops_test_kit.csv").read_text("utf-8")
HEADER = "testcase_name,op_name,input_shapes,input_dtypes,attributes\n"
TOLERANCES = HEADER.replace(",", ";").replace("attributes", "absolute_precision")


def read(folder, content, name="cases.csv", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cases(folder / name, **options)


def meaning(cases):
    return [repr({**vars(case), "place": None}) for case in cases]


def rewritten(change=lambda rows: rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(change(list(csv.reader(io.StringIO(TABLE)))))
    return text.getvalue()


def msopst(*inputs, outputs=(), **more):
    tensors = [{"format": "ND", "type": "float", "shape": [2], **each} for each in inputs]
    case = {"case_name": "T", "op": "Add", "input_desc": tensors, "output_desc": outputs}
    return json.dumps([case | more])


def test_a_table_is_read_with_its_dynamic_ports_and_without_disabled_rows():
    add, _, concat = read_cases(CASES / "ops_test_kit.csv")
    assert [(x.shape, x.range.listed) for x in add.inputs] == [
        ((4, 33), (-2, 2)),
        ((33,), (0.5, 1.5)),
    ]
    assert add.limits == {"close": [[1e-4, 1e-4, None]]}
    assert [(x.dtype.name, x.group) for x in concat.inputs] == [
        *[("float16", "0")] * 3,
        ("int32", None),
    ]
    assert concat.place.endswith("line 4")


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode("utf-8-sig"),
        *(TABLE.encode(f"utf-{bits}{order}") for bits in (16, 32) for order in ("", "-le", "-be")),
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.replace("\n", "\n,,,\n\n"),
        "sep=;\n" + rewritten(delimiter=";"),
        "My cases\n\n" + rewritten(delimiter="\t", quoting=csv.QUOTE_ALL),
        rewritten(lambda rows: [[x.upper().replace("_", " ") for x in rows[0]], *rows[1:]]),
        rewritten(lambda rows: [["", *(f" {x} " for x in reversed(row)), ""] for row in rows]),
        TABLE.replace("True", "TRUE").replace("False", "false").replace("'float32'", "FLOAT"),
        TABLE.replace("'axes'", "\u2018axes\u2019").replace("((5,),)", "((5,))"),
    ],
    ids=lambda content: "",
)
def test_a_table_means_the_same_however_it_was_saved(tmp_path, content):
    assert meaning(read(tmp_path, content)) == meaning(read(tmp_path, TABLE))


@pytest.mark.parametrize("name", ["singleop.json", "msopst.json"])
def test_json_means_the_same_however_it_was_saved(tmp_path, name):
    text = (CASES / name).read_text()
    shouted = text.replace('"shape"', '"Shape"').replace("float16", "FLOAT16").replace("ND", "nd")
    for content in (
        text.encode("utf-16"),
        text.encode("utf-8-sig"),
        text.replace("\n", "\r\n"),
        shouted,
    ):
        assert meaning(read(tmp_path, content, "x.txt")) == meaning(read_cases(CASES / name))


def test_gbk_is_refused_by_line_and_read_on_request(tmp_path):
    with pytest.raises(gelite.FormatError, match=r"cases.csv: line 2: .*--encoding gbk"):
        read(tmp_path, TABLE.encode("gbk"))
    assert len(read(tmp_path, TABLE.encode("gbk"), encoding="gbk")) == 3


def test_alternatives_expand_with_the_last_varying_fastest(tmp_path):
    varied = {"type": ["float16", "float"], "shape": [[2], [3]], "value_range": [[0, 1], [5, 6]]}
    output = {"format": "ND", "type": ["float16", "float"], "shape": [[2], [3]]}
    cases = read(tmp_path, msopst(varied, varied, outputs=[output]))
    assert [
        (x.inputs[1].shape[0], x.inputs[1].dtype.itemsize, x.inputs[1].range[0]) for x in cases
    ] == [(size, itemsize, low) for size in (2, 3) for itemsize in (2, 4) for low in (0, 5)]
    assert all(x.outputs[0].shape == x.inputs[0].shape for x in cases)
    assert all(x.outputs[0].dtype == x.inputs[0].dtype for x in cases)
    assert cases[2].name == "T_sub_case_003_ND_float"


def test_the_public_files_are_parsed_and_expanded():
    (pooling,) = read_cases(shared("data/public/st_cases/Pooling_case_20210225145706.json"))
    assert pooling.name == "Test_Pooling_001_case_001_NC1HWC0_float16"
    assert (pooling.inputs[0].origin_shape, pooling.inputs[1:]) == ((1, 32, 64, 64), (None, None))
    (adds,) = read_cases(shared("data/public/st_cases/test_value_add.json"))
    assert (adds.inputs[0].shape, adds.inputs[0].value.tolist()) == ((4,), [1, 2, 3, 4])
    raw = np.fromfile(shared("data/public/st_cases/test_value_add_input_1.bin"), np.float16)
    assert adds.inputs[1].value == raw


def test_an_open_size_is_taken_from_its_range(tmp_path):
    (case,) = read(tmp_path, msopst({"shape": [-1, 7, -1], "shape_range": [[4, 9], [1, -1]]}))
    assert case.inputs[0].shape == (4, 7, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (msopst({"type": "float17"}), "line 1: input 0: 'float17' is not a dtype"),
        (msopst({"shape": [2.5]}), "shape must be a list of whole numbers"),
        (msopst({"value_rang": [1, 2]}), "did you mean 'value_range'"),
        (msopst({"Shape": [3]}), "given twice"),
        (msopst({"shape": "fuzz"}), "needs a fuzz script"),
        (msopst({"shape": []}), "unfilled template"),
        (msopst({"shape": [[1], [2]]}, {"shape": [[1], [2], [3]]}), "equally many"),
        (msopst({"shape": [[1]] * 999, "type": ["float"] * 999}), "the limit is 100000"),
        (msopst({}, error_threshold=[-1, 0]), "error_threshold must be"),
        (HEADER + "\n\nx,relu,((2,),),float32,", "line 4: the row has 7 cells"),
        (HEADER + 'x,relu,"((2,),)","(half, half)",', "input_dtypes must have at most 1 entries"),
        (TOLERANCES + "x;relu;((2,),);half;1,50E-08", "a number with a decimal point"),
        (HEADER + f"x,relu,0x{'f' * 5000},half,", "input_shapes must be made of"),
        (HEADER + f'x,relu,"{"(" * 5000}",half,', "input_shapes must be made of"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_case_names_its_line_and_cause(tmp_path, content, message):
    (case,) = read(tmp_path, content)
    assert message in case.error


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "neither JSON nor a table"),
        ("[]", "no enabled case"),
        ('[\n{"op": "Relu",\n}]', r"line [23]: this is not valid JSON"),
        ("[" * 200_000, "nested too deeply"),
        ("op_name,input_shapes\n", "line 1: the column testcase_name is missing"),
        (HEADER + 'a,relu,"((2,),)', "line 2: this is not valid CSV"),
        ("testcase_name,api_name,tensor_view_shapes\n", "cases for the aclnn interface"),
        ("PK\x03\x04", "save the sheet as CSV"),
        ("[" + "1," * 100_000 + "1]", "at most 100000 cases"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    with pytest.raises(gelite.Error, match=f"cases.csv: .*{message}"):
        read(tmp_path, content)


def test_nothing_in_a_case_file_is_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    (tmp_path / "own.py").write_text(code)
    (row,) = read(tmp_path, HEADER + f'x,relu,"((2,),)",half,"{code}"')
    assert isinstance(row, BadCase)
    (case,) = read(tmp_path, msopst({}, calc_expect_func_file="own.py:expect"))
    assert case.op == "Add"
    assert not (tmp_path / "ran").exists()
