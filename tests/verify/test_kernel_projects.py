"""What developers of Ascend C kernels hold: prototypes, `input` and `output`, and `.pt` files."""

import os
import pickle
import zipfile

import numpy as np
import pytest

import gelite
from gelite import verify
from gelite.core.declaration import registry
from gelite.formats.tensors.tensor_files import read_tensors
from gelite.verify import compare, golden
from tests.support import run_command, shared

X, Y = np.random.default_rng(0).normal(size=(2, 8, 32)).astype(np.float16)


@pytest.fixture
def project(tmp_path):
    files = {"input/input_x1": X, "input/input_x2": Y[0], "output/golden": X + Y[0]}
    for name, array in (files | {"output/output_y": X + Y[0]}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        array.tofile(tmp_path / f"{name}.bin")
    return tmp_path


@pytest.mark.parametrize("paths", [["."], ["output"], ["output", "input"], ["output", "output"]])
def test_a_project_is_judged_by_its_own_golden_file(project, paths):
    paths = [project / each for each in paths]
    assert list(compare(*paths, dtype="float16").tensors) == ["output_y"]
    assert compare(*paths, dtype="float16")
    X.tofile(project / "output/output_y.bin")
    assert not compare(*paths, dtype="float16")
    (project / "output/output_y.bin").unlink()
    assert not compare(*paths, dtype="float16")


def test_a_project_is_judged_by_an_operator(project):
    options = ["--dtype", "float16", "--shape", "8,32", "--shape", "x2=32"]
    assert run_command("compare", project, "--op", "Add", *options).returncode == 0
    assert not compare(project, op="Sub", dtype="float16", shapes={"x1": (8, 32)})
    with pytest.raises(gelite.Error, match="Relu has no input 'x1'"):
        compare(project, op="Relu", dtype="float16")


def test_from_a_msopgen_definition_to_a_verdict(tmp_path):
    path = shared("data/public/op_definitions/MatmulLeakyReluCustom.json")
    ((name, schema),) = gelite.read_prototypes(path).items()

    @gelite.custom_operator(schema)
    def product(a, b, bias):
        c = a.astype(np.float64) @ b + bias
        return np.where(c > 0, c, 0.001 * c)

    try:
        run = golden(op=name, out=tmp_path / "golden")
    finally:
        registry.unregister(name)
    assert run.errors == {}
    case = run.cases[0]
    folder = tmp_path / "golden" / case.name
    a, b, bias = (np.fromfile(folder / x.file, x.dtype).reshape(x.shape) for x in case.inputs)
    assert (a.dtype, bias.dtype, case.outputs[0].dtype) == (np.float16, np.float32, "float32")
    (tmp_path / "output").mkdir()
    np.float32(product(a, b, bias)).tofile(tmp_path / "output/output_c.bin")
    assert compare(tmp_path / "output", folder)
    np.float32(product(a, b, 0)).tofile(tmp_path / "output/output_c.bin")
    assert not compare(tmp_path / "output", folder)


@pytest.mark.parametrize("protocol", [2, 4])
def test_pt_files_are_read_as_pytorch_wrote_them(tmp_path, protocol):
    torch = pytest.importorskip("torch")
    x = torch.arange(24.0).reshape(2, 3, 4)
    views = [x, x[1], x.permute(2, 0, 1), x[:, ::2, 1], x[0, 0].expand(5, 4), x[:0], x.sum()]
    typed = [x.to(each) for each in (torch.bfloat16, torch.bool, torch.uint16, torch.float8_e5m2)]
    layer = torch.nn.Linear(2, 3)
    saved = {"all": views + typed, "state": layer.state_dict(), "w": layer.weight, "step": 3}
    torch.save(saved, tmp_path / "x.pt", pickle_protocol=protocol)
    expected = {f"all.{index}": each for index, each in enumerate(views + typed)}
    expected |= {"state.weight": layer.weight, "state.bias": layer.bias, "w": layer.weight}
    found = read_tensors(tmp_path / "x.pt")
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert f"torch.{found[name].dtype}" == str(tensor.dtype)
        assert found[name].tolist() == tensor.tolist()
    torch.save(x, tmp_path / "y.pt")
    assert compare(tmp_path / "y.pt", x.numpy(), "exact")


def test_the_code_in_a_pt_file_is_not_run(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with zipfile.ZipFile(tmp_path / "x.pt", "w") as archive:
        archive.writestr("x/data.pkl", pickle.dumps(Maker(), 2))
    with pytest.raises(gelite.FormatError, match=r"holds Python objects .*mkdir"):
        compare(tmp_path / "x.pt", X)
    assert not (tmp_path / "ran").exists()


def project_of(folder, **files):
    (folder / "output").mkdir()
    for name, array in files.items():
        array.tofile(folder / "output" / f"{name}.bin")
    return folder


@pytest.mark.parametrize("golden", ["output_golden_y", "output_golden", "golden1", "y_expected"])
@pytest.mark.parametrize("result", ["output_y", "out", "npu_y", None])
def test_the_scripts_file_is_never_taken_for_a_result(tmp_path, golden, result):
    values = np.linspace(1, 2, 16, dtype=np.float32)
    project = project_of(tmp_path, **{golden: values}, **({result: values} if result else {}))
    assert verify.compare(project, dtype="float32").passed == bool(result)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float16", "int8", "bool"])
def test_an_output_of_another_dtype_does_not_pass_as_float32(tmp_path, dtype):
    rng = np.random.default_rng(0)
    values, right = rng.normal(size=256).astype("f4"), (rng.normal(size=256) * 40).astype(dtype)
    right = abs(right) if dtype in ("int32", "int64") else right
    right[:4] = 1
    wrong = np.r_[np.zeros(1, dtype), right[1:]]
    files = {"golden_y": values, "output_y": values * np.float32(1 + 1e-6), "golden_i": right}
    project = project_of(tmp_path, **files, output_i=wrong)
    verdicts = verify.compare(project, dtype="float32").tensors
    assert verdicts["output_y"].passed and not verdicts["output_i"].passed
    assert not verify.compare(project, dtype={"": "float32", "i": dtype}).passed
    right.tofile(project / "output/output_i.bin")
    assert verify.compare(project, dtype="float32").passed
    assert (
        run_command("compare", project, "--dtype", "float32", "--dtype", f"i={dtype}").returncode
        == 0
    )


def laid_out(root, files):
    for name, array in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        array.tofile(root / f"{name}.bin")
    return root


INDEX = np.arange(8, dtype=np.int32)


@pytest.mark.parametrize(
    ("goldens", "results"),
    [
        ("output", "output_y"),
        ("out", "npu_y"),
        ("output_golden", "out"),
        ("golden_y", "y_npu"),
        ("golden1 golden2", "output_y output_index"),
        ("golden golden2", "output1 output2"),
        ("golden golden_index", "output_y output_index"),
        ("output_golden_y output_golden_index", "npu_y npu_index"),
        ("output_y output_index", "npu_y npu_index"),
    ],
)
def test_the_names_that_projects_give_their_files(tmp_path, goldens, results):
    for names in (goldens.split(), results.split()):
        laid_out(
            tmp_path, {f"output/{name}": x for name, x in zip(names, (X, INDEX), strict=False)}
        )
    dtypes = {"": "float16", **dict.fromkeys(names[1:], "int32")}
    assert compare(tmp_path, dtype=dtypes)
    laid_out(tmp_path, {f"output/{names[-1]}": (X, INDEX)[len(names) - 1] + 1})
    assert not compare(tmp_path, dtype=dtypes)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"golden1": X, "golden2": Y, "output_a": X, "output_b": Y}, "ambiguous which of"),
        ({"output": X, "output1": X}, "no golden.bin"),
        ({"output": 0 * INDEX, "output_b": 0 * INDEX}, "no golden.bin"),
    ],
)
def test_ambiguous_names_do_not_pass(tmp_path, files, message):
    laid_out(tmp_path, {f"output/{name}": x for name, x in files.items()})
    with pytest.raises(gelite.Error, match=message):
        compare(tmp_path, dtype="float16")


@pytest.mark.parametrize(
    "names",
    ["x1 x2", "input_x input_y", "input1 input2", "input_0 input_1", "a b", "input input_x2"],
)
def test_the_names_of_inputs(tmp_path, names):
    inputs = {f"input/{name}": x for name, x in zip(names.split(), (X, Y), strict=True)}
    assert compare(laid_out(tmp_path, inputs | {"output/out": X - Y}), op="Sub", dtype="float16")


def test_inputs_in_no_order_are_ambiguous(tmp_path):
    laid_out(tmp_path, {"input/input_other": Y, "input/input_self": X, "output/output": X - Y})
    with pytest.raises(gelite.Error, match="ambiguous which input of Sub"):
        compare(tmp_path, op="Sub", dtype="float16")


def test_a_dtype_for_each_input_and_output(tmp_path):
    files = {
        "input/input_x": X[0],
        "input/indices": INDEX,
        "output/output_y": X[0, :8].astype(np.float32),
    }
    dtypes = {"x": "float16", "indices": "int32", "y": "float32"}
    assert compare(laid_out(tmp_path, files), op="Embedding", dtype=dtypes)
    assert not compare(tmp_path, op="Embedding", dtype={"": "float16", "indices": "int32"})
