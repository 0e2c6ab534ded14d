"""What a release offered keeps working, and what it stored keeps opening.

Each folder here was written by the commit that it is named for; `surface.py` tells how.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gelite
from gelite import verify
from tests.release import surface
from tests.support import ROOT, assert_close, run_command

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)

CORRECTED_DEFAULTS = {("compare", "rule")}  # mixed passed zeros for small values


def pinned(release, group):
    return json.loads((release / "surface.json").read_text())[group]


def assert_takes_the_same_calls(name, then, now):
    def positional(parameters):
        return [each for each, kind, _ in parameters if kind.startswith("POSITIONAL")]

    assert positional(now)[: len(positional(then))] == positional(then), name
    defaults = {each: default for each, _, default in now}
    for each, _, default in then:
        assert each in defaults, f"{name} lost {each}"
        allowed = default in (None, defaults[each]) or (name, each) in CORRECTED_DEFAULTS
        assert allowed, f"{name} changed the default of {each}"
    required = {each for each, kind, default in now if default is None and "VAR" not in kind}
    assert required <= {each for each, _, _ in then}, f"{name} needs more"


@pytest.mark.parametrize("module", [*surface.MODULES, *surface.OPERATOR_MODULES])
def test_names_and_parameters(release, module):
    if module == "gelite.torch":
        pytest.importorskip("torch")
    now = surface.names(module)
    for name, then in pinned(release, module).items():
        assert name in now
        if then is not None:
            assert_takes_the_same_calls(name, then, now[name])


def test_operators_take_the_same_dtypes_and_give_the_same_outputs(release):
    now = surface.operator_types()
    for name, ports in pinned(release, "dtypes").items():
        assert now[name]["->"] == ports.pop("->"), name
        for port, dtypes in ports.items():
            assert {*dtypes.split()} <= {*now[name][port].split()}, (name, port)


def test_flags(release):
    now = surface.flags()
    for command, flags in pinned(release, "flags").items():
        assert {*flags} <= {*now[command]}, command


def test_saved_graph(release, backend):
    graph, answers = gelite.load(release / "graph.air"), np.load(release / "answers.npz")
    assert_close(graph.run({"x": answers["x"]})["output0"], answers["y"], ulps=1)
    assert graph.variables == {"calls": 1}


def test_pickles_open_in_a_process_that_has_not_imported_gelite(release):
    script = (
        "import pickle, numpy as np\n"
        "objects = pickle.load(open('objects.pickle', 'rb'))\n"
        "assert (objects['stream']([7]) == np.load('answers.npz')['draws']).all()\n"
        "assert objects['results'].y.shape == (4, 4)\n"
    )
    subprocess.run([sys.executable, "-c", script], cwd=release, check=True)


@pytest.fixture
def golden_folder(release, tmp_path):
    return shutil.copytree(release / "golden", tmp_path / "golden")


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


def test_json_report_keeps_its_fields(release):
    def assert_within(then, now):
        assert type(now) is type(then)
        if isinstance(then, dict):
            for key, value in then.items():
                assert_within(value, now[key])
        elif isinstance(then, list) and then:
            assert_within(then[0], now[0])

    report = run_command("compare", "answers.npz", "answers.npz", "--json", cwd=release)
    assert_within(json.loads((release / "report.json").read_text()), json.loads(report.stdout))
