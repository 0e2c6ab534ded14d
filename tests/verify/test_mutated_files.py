"""Whatever is done to a file, reading it gives a result or a gelite.Error.

GELITE_FUZZ_ROUNDS sets a longer run.
"""

import io
import json
import os
import random
import re
import zipfile
from contextlib import suppress

import numpy as np
import pytest

import gelite
from gelite import ops
from gelite.atc.precision_files import read_keep_dtype, read_mixlist
from gelite.formats.cases import Case, read_cases
from gelite.formats.tensors.tensor_files import read_tensors, write_tensors
from gelite.verify import apply_aipp, compare, compare_dump, convert_dump, golden
from gelite.verify.goldens import evaluation
from tests.formats.test_prototypes import HEADER, OP_DEF, SCALED
from tests.support import ROOT
from tests.verify.device import stored, write_kernel

ROUNDS = int(os.environ.get("GELITE_FUZZ_ROUNDS", 150))
CASES = ROOT / "examples" / "cases"
TOKEN = re.compile(rb"""-?[\d.]+|"[\w .]*"|'\w*'|\[[^][]*\]|\([^()]*\)|True|False""")
ODD_TOKENS = (
    b"0 -1 -2 1 7 1e999 NaN 99999999999999999999 2147483648 0.5 null None true [] [[]] {} () "
    b'"" "x" "\\u0000" "\\ud800" [1,[2]] [0] [-1] [-2] "int4" "string" "bool" "complex64" "uint64" '
    b'"FRACTAL_Z" "FRACTAL_NZ" "NHWC" "UNDEFINED" \'bool\' (None,) 1j {1:2} {1} ... b\'\' '
    b"inf nan ELEWISE float(1)"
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
    mutants = mutants_of(content)
    assert survives(path, mutants, lambda: compare(read_tensors(path), path)) == {"read", "refused"}


@pytest.mark.parametrize(
    "sample",
    [*sorted(CASES.iterdir()), ROOT / "tests/verify/odd_rows.csv"],
    ids=lambda path: path.name,
)
def test_case_files(tmp_path, sample, monkeypatch):
    def evaluate_all():
        for case in read_cases(path):
            if isinstance(case, Case):
                with suppress(gelite.Error):
                    evaluation.evaluate(case, 0)

    monkeypatch.setattr(evaluation, "MAX_ELEMENTS", 100_000)
    path, content = tmp_path / sample.name, sample.read_bytes()
    mutants = mutants_of(content)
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


def mutants_of(content):
    return [*with_bytes_changed(content), *with_tokens_changed(content)]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("text", [json.dumps([SCALED]), OP_DEF, HEADER], ids=range(3))
def test_prototypes(tmp_path, text):
    path = tmp_path / "ops.txt"
    outcomes = survives(path, mutants_of(text.encode()), lambda: gelite.read_prototypes(path))
    assert "read" in outcomes


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_pt_files(tmp_path):
    torch = pytest.importorskip("torch")
    path, x = tmp_path / "x.pt", torch.arange(12.0).reshape(3, 4)
    torch.save({"a": x.T, "b": [x[1], torch.nn.Parameter(x), x.to(torch.uint16)]}, path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def zipped(pickle):
        """A changed byte would otherwise get no further than the checksum."""
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            for name, content in (members | {"x/data.pkl": pickle}).items():
                archive.writestr(name, content)
        return stream.getvalue()

    mutants = [*with_bytes_changed(path.read_bytes())]
    mutants += map(zipped, with_bytes_changed(members["x/data.pkl"]))
    assert survives(path, mutants, lambda: compare(read_tensors(path), path)) == {"read", "refused"}


AIPP = b"""aipp_op { aipp_mode: static input_format: YUV420SP_U8 related_input_rank: 0
src_image_size_w: 6 src_image_size_h: 4 crop: true load_start_pos_w: 2 crop_size_w: 3 crop_size_h: 0
csc_switch: true matrix_r0c0: 256 input_bias_1: 9 mean_chn_0: 1 min_chn_1: 2.5 var_reci_chn_2: 0.5
padding: true left_padding_size: 1 padding_value: 7 }"""


def test_files_for_atc(tmp_path):
    builder, path = gelite.GraphBuilder(), tmp_path / "file"
    graph = builder.build(ops.Neg(builder.input("x", (1, 3, 4, 4), "float32")))
    readers = {
        AIPP: lambda: apply_aipp(path, graph, {"x": np.zeros(36, np.uint8)}),
        b'{"black-list": {"to-add": ["Add"], "to-remove": ["Pow"]}}': lambda: read_mixlist(path),
        b"/layer.0/Add\nOpType::Pow\n": lambda: read_keep_dtype(path),
    }
    for content, read in readers.items():
        assert survives(path, mutants_of(content), read) == {"read", "refused"}
