"""Reading `REG_OP` headers."""

import re

import numpy as np
import pytest

import gelite
from gelite.core.dtypes import INDICES, REALS, float16, float32, int8
from tests.support import ROOT, shared

HEADER = (ROOT / "tests" / "formats" / "untidy_ops.h").read_text("utf-8")


def read(tmp_path, content):
    (tmp_path / "ops.h").write_bytes(content if isinstance(content, bytes) else content.encode())
    return gelite.read_prototypes(tmp_path / "ops.h")


def test_ports(tmp_path):
    schemas = read(tmp_path, HEADER)
    assert list(schemas) == ["Blend", "Tally"]
    x, weight, rest, index = schemas["Blend"].inputs
    assert (x.name, x.dtypes, x.like) == ("x", (float16, float32), None)
    assert (weight.optional, weight.like) == (True, "x")
    assert (rest.dynamic, rest.dtypes) == (True, REALS)
    assert index.dtypes == INDICES
    assert [(p.name, p.like, p.dynamic) for p in schemas["Blend"].outputs] == [
        ("y", "x", False),
        ("parts", None, True),
    ]
    assert schemas["Tally"].inputs[0].dtypes == (int8, float32)


def test_attributes(tmp_path):
    attrs = dict(read(tmp_path, HEADER)["Blend"].attrs)
    assert attrs.pop("count").required
    assert {name: attr.default for name, attr in attrs.items()} == {
        "epsilon": 1e-5,
        "gain": -2.0,
        "mask": 255,
        "mode": 'a//b, ")',
        "exact": True,
        "legacy": False,
        "axes": (-1, 2),
        "none": (),
        "pads": ((1, 2), ()),
        "scales": (0.5,),
        "dtype": np.dtype("int64"),
        "dst_type": 3,
        "table": None,
    }


@pytest.mark.parametrize("encoding", ["gbk", "utf-8-sig", "utf-16"])
def test_encodings_and_line_ends(tmp_path, encoding):
    saved = HEADER.replace("\n", "\r\n").encode(encoding)
    assert read(tmp_path, saved) == read(tmp_path, HEADER)


def test_what_cannot_be_read_is_not_guessed(tmp_path):
    text = "REG_OP(A).ATTR(a, Float, 1.0 / 6).ATTR(b, NamedAttrs, {}).OP_END_FACTORY_REG(A)"
    with pytest.warns(UserWarning, match="A.a is required|A.b is left out") as caught:
        attrs = read(tmp_path, text)["A"].attrs
    assert (len(caught), list(attrs), attrs["a"].required) == (2, ["a"], True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("int main() {}", "no REG_OP"),
        ("\nREG_OP(A).INPUT(x, T)", r"line 2: REG_OP\(A\) has no OP_END_FACTORY_REG"),
        ("REG_OP(A)\n.INPUT(x, T(\n.OP_END_FACTORY_REG(A)", "line 2: a bracket is never closed"),
        ("REG_OP(A).INPT(x, T).OP_END_FACTORY_REG(A)", "A has an unknown clause 'INPT'"),
        ("REG_OP(A).INPUT().OP_END_FACTORY_REG(A)", "INPUT must start with a name"),
        ("REG_OP(A).INPUT" + "(" * 9999, "nested at most 32 deep"),
    ],
    ids=range(6),
)
def test_broken_headers(tmp_path, text, message):
    with pytest.raises(gelite.FormatError, match=f"ops.h: .*{message}"):
        read(tmp_path, text)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["experiment_ops", "nn_norm_ops", "nn_ops", "random_ops"])
def test_the_vendors_headers(name):
    path = shared(f"prototypes/{name}.h")
    text, schemas = path.read_text("utf-8"), gelite.read_prototypes(path)
    assert list(schemas) == re.findall(r"^\s*REG_OP\((\w+)\)", text, re.MULTILINE)
    for clause, part in [("INPUT", "inputs"), ("OUTPUT", "outputs"), ("ATTR", "attrs")]:
        found = sum(len(getattr(schema, part)) for schema in schemas.values())
        assert found == len(re.findall(rf"^\s*\.\w*{clause}\(", text, re.MULTILINE))
