"""Whatever is done to a file, reading it gives a result or a gelite.Error.

GELITE_FUZZ_ROUNDS sets a longer run.
"""

import json
import os
import random
import re
from contextlib import suppress

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.formats.cases import Case, read_cases
from gelite.formats.tensors.tensor_files import read_tensors, write_tensors
from gelite.verify import compare, compare_dump, convert_dump, golden
from gelite.verify.goldens import evaluation
from tests.support import ROOT
from tests.verify.device import stored, write_kernel

ROUNDS = int(os.environ.get("GELITE_FUZZ_ROUNDS", 150))
CASES = ROOT / "examples" / "cases"
TOKEN = re.compile(rb"""-?[\d.]+|"[\w .]*"|'\w*'|\[[^][]*\]|\([^()]*\)|True|False""")
ODD_TOKENS = (
    b"0 -1 -2 1 7 1e999 NaN 99999999999999999999 2147483648 0.5 null None true [] [[]] {} () "
    b'"" "x" "\\u0000" "\\ud800" [1,[2]] [0] [-1] [-2] "int4" "string" "bool" "complex64" "uint64" '
    b'"FRACTAL_Z" "FRACTAL_NZ" "NHWC" "UNDEFINED" \'bool\' (None,) 1j {1:2} {1} ... b\'\''
).split()


def with_bytes_changed(content):
    for seed in range(ROUNDS):
        rng, data = random.Random(seed), bytearray(content)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(min(len(data), rng.choice([150, len(data)])) + 1)
            data[at : at + rng.choice([0, 1, 1, 1, 1, 4, 9999])] = rng.choice(
                [b"", rng.randbytes(1), rng.randbytes(1), b"\xff" * 4, b"9", b"\0"]
            )
        yield bytes(data)


def with_tokens_changed(content):
    """Files that stay well formed, and so get past the parser."""
    spans = [match.span() for match in TOKEN.finditer(content)]
    spans += [match.span() for match in re.finditer(rb"\d+", content)]
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        start, end = rng.choice(spans)
        yield content[:start] + rng.choice(ODD_TOKENS) + content[end:]


def survives(path, mutants, read):
    outcomes = set()
    for content in mutants:
        path.write_bytes(content)
        try:
            read()
            outcomes.add("read")
        except gelite.Error:
            outcomes.add("refused")
    return outcomes


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.safetensors", "deflated.npz"])
def test_tensor_files(tmp_path, name):
    path, tensors = tmp_path / name, {"x": np.arange(12, dtype=np.float32).reshape(3, 4)}
    np.savez_compressed(path, **tensors) if name == "deflated.npz" else write_tensors(path, tensors)
    content = path.read_bytes()
    mutants = [*with_bytes_changed(content), *with_tokens_changed(content)]
    assert survives(path, mutants, lambda: compare(read_tensors(path), path)) == {"read", "refused"}


@pytest.mark.parametrize("sample", [*sorted(CASES.iterdir())], ids=lambda path: path.name)
def test_case_files(tmp_path, sample, monkeypatch):
    def evaluate_all():
        for case in read_cases(path):
            if isinstance(case, Case):
                with suppress(gelite.Error):
                    evaluation.evaluate(case, 0)

    monkeypatch.setattr(evaluation, "MAX_ELEMENTS", 100_000)
    path, content = tmp_path / sample.name, sample.read_bytes()
    mutants = [*with_bytes_changed(content), *with_tokens_changed(content)]
    assert survives(path, mutants, evaluate_all) == {"read", "refused"}


def test_manifests(tmp_path):
    golden(CASES / "singleop.json", tmp_path / "a")
    golden(CASES / "singleop.json", tmp_path / "b")
    path = tmp_path / "b" / "manifest.json"

    def judge():
        with suppress(FileNotFoundError):  # a changed name of a file
            json.dumps(compare(tmp_path / "a", tmp_path / "b").to_json())

    assert survives(path, with_tokens_changed(path.read_bytes()), judge) == {"read", "refused"}


def test_dump_files(tmp_path):
    x = np.linspace(-1, 1, 6, dtype=np.float16).reshape(1, 3, 1, 2)
    builder = gelite.GraphBuilder()
    graph = builder.build(ops.Tanh(builder.input("x", x.shape, "float32")))
    output = stored(np.tanh(x), "NC1HWC0", origin=("Tanh", 0))
    path = write_kernel(tmp_path / "dump", "Tanh", "Tanh", [stored(x, "FRACTAL_NZ")], [output])
    verdicts = set()

    def read():
        convert_dump(path, tmp_path / "out", inputs=True)
        verdicts.add(compare_dump(path.parent, graph).passed)

    assert "read" in survives(path, with_bytes_changed(path.read_bytes()), read)
    assert verdicts == {True, False}
