"""What a release stored keeps opening.

Each folder here was written by the commit that it is named for, with `surface.py` or
`pin_graphs.py`.
"""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gelite
from gelite import verify
from gelite.graph.graph import flow_of
from tests.support import ROOT, assert_close, run_command

FIRST, SECOND = (Path(__file__).with_name(commit) for commit in ("38e5014", "1da657f"))


def test_saved_graph(backend):
    graph, answers = gelite.load(FIRST / "graph.air"), np.load(FIRST / "answers.npz")
    assert_close(graph.run({"x": answers["x"]})["output0"], answers["y"], ulps=1)
    assert graph.variables == {"calls": 1}


def test_pickles_open_in_a_process_that_has_not_imported_gelite():
    script = (
        "import pickle, numpy as np\n"
        "objects = pickle.load(open('objects.pickle', 'rb'))\n"
        "assert (objects['stream']([7]) == np.load('answers.npz')['draws']).all()\n"
        "assert objects['results'].y.shape == (4, 4)\n"
    )
    subprocess.run([sys.executable, "-c", script], cwd=FIRST, check=True)


@pytest.fixture
def golden_folder(tmp_path):
    return shutil.copytree(FIRST / "golden", tmp_path / "golden")


def test_golden_folder_judges_results(golden_folder):
    for golden in golden_folder.glob("*/golden_0_*.bin"):
        shutil.copy(golden, golden.with_name("output_0.bin"))
    comparison = verify.compare(golden_folder, golden_folder)
    assert comparison.passed and len(comparison.tensors) == 3
    np.full(4 * 33, 9, np.float32).tofile(golden_folder / "add_broadcast/output_0.bin")
    assert not verify.compare(golden_folder, golden_folder).passed


def test_golden_folder_takes_more_cases(golden_folder):
    before = {path: path.read_bytes() for path in golden_folder.glob("*/*.bin")}
    assert not verify.golden(ROOT / "examples/cases/singleop.json", golden_folder).errors
    assert all(path.read_bytes() == data for path, data in before.items())
    assert "add_broadcast" in (golden_folder / "manifest.json").read_text()


def test_json_report_keeps_its_fields():
    def assert_within(then, now):
        assert type(now) is type(then)
        if isinstance(then, dict):
            for key, value in then.items():
                assert_within(value, now[key])
        elif isinstance(then, list) and then:
            assert_within(then[0], now[0])

    report = run_command("compare", "answers.npz", "answers.npz", "--json", cwd=FIRST)
    assert_within(json.loads((FIRST / "report.json").read_text()), json.loads(report.stdout))


def pickled(name):
    return pickle.loads((SECOND / "graphs.pickle").read_bytes())[name]


def saved_again(graph, folder):
    gelite.save(graph, folder / "again.air")
    return gelite.load(folder / "again.air")


@pytest.mark.parametrize("stored", ["air", "pickle"])
def test_onnx_import(stored, backend, tmp_path):
    graph = pickled("imported") if stored == "pickle" else gelite.load(SECOND / "import.air")
    feeds, answers = (dict(np.load(SECOND / f"import_{x}.npz")) for x in ("inputs", "answers"))
    for each in (graph, saved_again(graph, tmp_path), pickle.loads(pickle.dumps(graph))):
        results = each.run(feeds, fetch=["peak"])
        assert results["peak"].shape == (2, 2, 2, 2)
        for name, expected in answers.items():
            np.testing.assert_allclose(results[name], expected, 0, 1e-5, strict=True, err_msg=name)
        origins = {x.origin.node: x.origin.type for x in flow_of(each).model.nodes if x.origin}
        assert origins["unique"] == "Unique"


def test_pickled_state_goes_on():
    graph = pickled("built")
    assert graph.variables == {"calls": 1}
    np.testing.assert_array_equal(graph.run()["output0"], np.load(SECOND / "second_draws.npy"))
    assert graph.variables == {"calls": 2}
