"""No modules import each other in a circle. `lint-imports` holds the layers in their order."""

import ast
from graphlib import CycleError, TopologicalSorter

import grimp
import pytest

from tests.support import ROOT

# What each module imports by name, which no linter sees. `pkg.*` is all of a package.
BY_NAME = {
    "gelite": ["gelite.atc", "gelite.onnx_backend"],  # and what it imports for type checkers
    "gelite.verify": [],  # what it imports for type checkers
    "gelite.core.declaration.registry": [],  # operators, long after it is imported itself
    "gelite.verify.samples": ["gelite.verify.samples.*"],
    "gelite.backends.cpu": ["gelite.backends.cpu.kernels.*"],
    "gelite.backends.cpu.simd.emit.codegen": ["gelite.backends.cpu.simd.emit.*"],
    "gelite.backends.gpu": ["gelite.backends.gpu.kernels.*"],
    "gelite.formats.onnx.importer": [
        "gelite.formats.onnx.lowerings.*",
        "gelite.formats.onnx.definitions.*",
    ],
    "gelite.formats.tensorflow.reader": ["gelite.formats.tensorflow.lowerings.*"],
    "gelite.formats.mindir.reader": ["gelite.formats.mindir.lowerings.*"],
    "gelite.atc.onnx.findings": ["gelite.atc.onnx.rules.*"],
    "gelite.core.system.families": [],  # what its caller names
    "gelite.verify.workers": [],  # Dask
}
IMPORTERS = {"import_module", "import_all", "import_for", "__import__"}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("gelite", cache_dir=None)


def test_every_import_by_name_is_declared():
    found = set()
    for path in (ROOT / "src").rglob("*.py"):
        calls = (x.func for x in ast.walk(ast.parse(path.read_text())) if isinstance(x, ast.Call))
        if IMPORTERS & {getattr(x, "attr", None) or getattr(x, "id", None) for x in calls}:
            parts = path.relative_to(ROOT / "src").with_suffix("").parts
            found.add(".".join(parts).removesuffix(".__init__"))
    assert found == BY_NAME.keys()


def test_no_import_closes_a_circle(graph):
    imports = {x: graph.find_modules_directly_imported_by(x) for x in graph.modules}
    for module, names in BY_NAME.items():
        for name in names:
            package = name.removesuffix(".*")
            imports[module] |= {name} if name == package else graph.find_descendants(package)
        imports[module].discard(module)
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])), pytrace=False)
