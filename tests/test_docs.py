"""The manual: its examples run, its links lead somewhere, and its generated parts are current."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, run_command
from tools.generate import generated

PAGES = [ROOT / "README.md", ROOT / "README.zh.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS = {"pytorch.md": "torch", "porting.md": "onnxscript"}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    """One process runs the page in order, so that a command can use what Python wrote."""
    if page.name in NEEDS:
        pytest.importorskip(NEEDS[page.name])
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = []
    for language, code in BLOCK.findall(page.read_text()):
        script += [code] if language == "python" else map(_as_python, _commands(code))
    (tmp_path / "page.py").write_text("\n".join(script))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_that_test(page):
    """Other blocks show output or a file, or the `make` targets that CI runs."""
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
        assert language in ("python", "console", "text", "json", "sh")
        if language == "sh":
            assert all(re.match(r"make (demo|test) ", line) for line in code.splitlines())
        if language == "text":
            assert not re.search(r"^(\$ )?gelite |import ", code, re.MULTILINE)


def test_the_readme_says_what_its_commands_print(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    block = BLOCK.search((ROOT / "README.md").read_text())[2]
    (tmp_path / "page.py").write_text("\n".join(map(_as_python, _commands(block))))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    shown = [x for x in block.replace("\\\n", " ").splitlines() if x and x[0] not in "$#"]
    assert len(shown) > 3
    for line in shown:
        assert line.removesuffix(" ...") in done.stdout


def _commands(block):
    return re.findall(r"^\$ (.*)", block.replace("\\\n", " "), re.MULTILINE)


def _as_python(command):
    status = re.search(r"# exits (\d)", command)
    python = shlex.quote(sys.executable)
    line = re.sub(r"^gelite ", "python -m gelite ", command)
    line = re.sub(r"(?<!\S)python ", f"{python} ", line)
    ran = f"__import__('subprocess').call({line!r}, shell=True)"
    return f"assert {ran} == {status[1] if status else 0}, {command!r}"


def _anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "docs/operators/README.md"], ids=lambda x: x.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in _anchors(target), anchor


def test_generated_files_are_current():
    for path, text in generated().items():
        assert path.read_text() == text, "run `make generate`"


def test_readme_names_every_command():
    commands = re.findall(r"^│ ([a-z]+) ", run_command("--help").stdout, re.MULTILINE)
    assert len(commands) >= 8
    for command in commands:
        assert f"`gelite {command}" in (ROOT / "README.md").read_text()
