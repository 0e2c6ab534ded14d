"""`golden --golden-script`: expected values from a script in the vendor's convention."""

import csv
import json
import sys
import textwrap

import numpy as np
import pytest

import gelite
from gelite.formats.tensors.tensor_files import read_raw
from gelite.verify import compare, golden
from tests.support import run_command

COLUMNS = "testcase_name,op_name,input_shapes,input_dtypes,output_shapes,output_dtypes,attributes"
SCALED_ADD = ("scaled_add", ((2, 3), None), ("float16",), ((2, 3),), ("float16",), {"alpha": 2.0})
RELU = ("relu", ((4, 8),), ("float32",), ((4, 8),), ("float32",), {})


def run(tmp_path, source, row, **options):
    (tmp_path / "golden.py").write_text("import numpy as np\n" + textwrap.dedent(source))
    with (tmp_path / "cases.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([COLUMNS.split(","), ["one", *row]])
    return golden(
        tmp_path / "cases.csv", tmp_path / "out", golden_script=tmp_path / "golden.py", **options
    )


def tensors(run):
    (case,) = run.cases
    assert not case.error
    present = (x for x in case.files if x.dtype)
    return [read_raw(run.out / case.name / x.file, x.dtype, x.shape) for x in present]


@pytest.mark.parametrize(
    "declaration",
    [
        "__golden__ = {'kernel': {'ScaledAdd': 'reference'}, 'aclnn': {'scaled_add': 'absent'}}",
        "class ScaledAddTestSpec: golden = reference",
        "class Any: golden = 'reference'\n__spec__ = {'scaled_add': 'Any'}",
        "class Maker:\n def __call__(self, *x, **k): return reference(*x, **k)\n"
        "class Any: golden = Maker\n__spec__ = {'scaled_add': Any}",
    ],
)
def test_every_way_to_name_the_function(tmp_path, declaration):
    source = (
        "def reference(a, bias=None, *, alpha=1.0, **context):\n"
        "    assert bias is None and context['output_dtypes'] == ('float16',)\n"
        "    assert context['input_ori_shapes'] == ((2, 3), None)\n"
        "    y = alpha * a.astype('float64')\n"
        "    a[...] = 0\n"
        "    return [y.ravel(), 'surplus' and y]\n"
    )
    x, y = tensors(run(tmp_path, source + declaration, SCALED_ADD))
    assert x.any()
    np.testing.assert_array_equal(y, 2 * x, strict=True)


def test_a_dotted_name_and_a_neighbour(tmp_path):
    (tmp_path / "helpers.py").write_text("def flipped(x): return -abs(x)")
    source = """
        import helpers
        class ScaledAddTestSpec:
            golden = "numpy.abs"
            def customize_inputs(x, **context):
                assert context["input_ranges"] == ((-2, 2),)
                return [helpers.flipped(x)]
    """
    x, y = tensors(run(tmp_path, source, ("scaled_add", *RELU[1:])))
    assert (x <= 0).all() and "helpers" not in sys.modules
    np.testing.assert_array_equal(y, -x)


def test_lists_scalars_and_inputs_that_attributes_give(tmp_path):
    source = """
        __golden__ = {"kernel": {"pick": "pick"}}
        def pick(tensors, which, **context):
            return tensors[which.item()], None
    """
    row = (
        "pick",
        (((3,), (3,)), ()),
        ("float32", "int32"),
        ((3,), (1,)),
        ("float32",),
        {"which": 1},
    )
    _, second, which, y = tensors(run(tmp_path, source, row))
    assert which == 1
    np.testing.assert_array_equal(y, second)


@pytest.mark.parametrize(("formula", "agrees"), [("np.maximum(x, 0)", True), ("np.abs(x)", False)])
def test_gelite_gives_a_second_opinion_on_the_hooked_inputs(tmp_path, formula, agrees):
    source = f"""
        __golden__, __input__ = {{"kernel": {{"relu": "f"}}}}, {{"kernel": {{"relu": "hook"}}}}
        def f(x): print("noise"); return {formula}
        def hook(x, **_): return x * 100
    """
    done = run(tmp_path, source, RELU)
    assert np.abs(tensors(done)[0]).max() > 50
    assert list(done.disagreements) == ([] if agrees else ["one"])
    script = ["--golden-script", tmp_path / "golden.py"]
    again = run_command(
        "golden", tmp_path / "cases.csv", "--out", tmp_path / "more", *script, "--json"
    )
    assert again.returncode == (not agrees)
    assert bool(json.loads(again.stdout)["cases"][0]["notes"]) != agrees


def test_a_changed_script_makes_the_cases_again(tmp_path):
    source = "class ScaledAddTestSpec:\n def golden(x, bias, **_): return x * {}"
    first = tensors(run(tmp_path, source.format(2), SCALED_ADD))
    assert run(tmp_path, source.format(2), SCALED_ADD).kept == {"one"}
    np.testing.assert_array_equal(
        tensors(run(tmp_path, source.format(4), SCALED_ADD))[1], 2 * first[1]
    )


def test_the_scripts_shape_replaces_a_buffer_which_the_result_may_still_fill(tmp_path):
    done = run(
        tmp_path, "class ScaledAddTestSpec:\n def golden(x, b, **_): return x[0]", SCALED_ADD
    )
    assert "the script's shape [3]" in done.cases[0].notes[0]
    (tmp_path / "results/one").mkdir(parents=True)
    tensors(done)[0].tofile(tmp_path / "results/one/output_0.bin")
    assert compare(tmp_path / "results", done.out)
    tensors(done)[0][::-1].tofile(tmp_path / "results/one/output_0.bin")
    assert not compare(tmp_path / "results", done.out)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "no golden function for scaled_add"),
        ("class ScaledAddTestSpec:\n def golden(*x): return 1 / 0", "at line 3: ZeroDivisionError"),
        ("class ScaledAddTestSpec:\n def golden(*x): raise SystemExit", "at line 3: SystemExit"),
        ("class ScaledAddTestSpec:\n def golden(*x): return []", "0 outputs"),
    ],
)
def test_a_faulty_script_costs_the_case(tmp_path, source, message):
    assert message in run(tmp_path, source, SCALED_ADD).errors["one"]


def test_a_script_runs_only_when_it_is_named(tmp_path):
    with pytest.raises(gelite.Error, match="the script failed at line 2"):
        run(tmp_path, "raise ValueError", RELU)
    assert not golden(tmp_path / "cases.csv", tmp_path / "out").errors
