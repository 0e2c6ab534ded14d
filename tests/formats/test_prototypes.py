"""Reading prototypes: `REG_OP` headers, msopgen JSON and `OpDef` classes."""

import json
import re

import numpy as np
import pytest

import gelite
from gelite.core.declaration.registry import unregister
from gelite.core.dtypes import INDICES, REALS, float16, float32, int8, int32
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


def test_one_bad_prototype_does_not_lose_the_rest(tmp_path):
    typo = "\nREG_OP(Bad)\n.INPUT(x, TensorType({DT_FLOAT))\n.OP_END_FACTORY_REG(Bad)\n"
    with pytest.warns(UserWarning, match="line 2: Bad is left out: line 3: a bracket"):
        assert list(read(tmp_path, typo + HEADER)) == ["Blend", "Tally"]
    with pytest.warns(UserWarning, match="entry 1: Bad is left out: .*must pair up"):
        uneven = [port("a", "fp16", "fp32"), port("b", "fp16", "fp32", "bf16")]
        bad = {"op": "Bad", "input_desc": uneven, "output_desc": [port("c", "fp16")]}
        assert list(read(tmp_path, json.dumps([bad, SCALED]))) == ["ScaledSum"]
    with pytest.warns(UserWarning, match="line 1: Bad is left out"):
        bad = 'class Bad : public OpDef { Bad() { this->Input("x").DataType({ge::DT_FLOAT); } };'
        assert list(read(tmp_path, bad + OP_DEF)) == ["ScaledSum"]


def port(name, *types, usage="required"):
    return {"name": name, "param_type": usage, "format": ["ND"] * len(types), "type": types}


SCALED = {
    "op": "ScaledSum",
    "language": "cpp",
    "input_desc": [port("x", "fp16", "int8"), port("bias", "float", "int32", usage="optional")],
    "output_desc": [port("y", "fp32", "int32")],
    "attr": [
        {"name": "eps", "param_type": "optional", "type": "float", "default_value": "1e-6"},
        {"name": "axes", "param_type": "optional", "type": "list_int", "default_value": [0, -1]},
        {"name": "fast", "param_type": "optional", "type": "bool", "default_value": "True"},
        {"name": "mode", "param_type": "required", "type": "string"},
    ],
}
OP_DEF = """
namespace optiling { static int Tiling(Context* c) { c->Input("no"); return c->Attr('"'); } }
namespace ops {
static const std::vector<ge::DataType> wide = {ge::DT_FLOAT, ge::DT_INT32};
class ScaledSum : public OpDef {
public:
    explicit ScaledSum(const char* name) : OpDef(name) {
        this->Input("x").ParamType(REQUIRED)
            .DataType({ge::DT_FLOAT16, /* ge::DT_BF16, */ ge::DT_INT8})
            .Format({ge::FORMAT_ND, ge::FORMAT_ND}).AutoContiguous();
        this->Input("bias").ParamType(OPTIONAL).DataType(wide);
        this->Output("y").ParamType(REQUIRED).Follow("bias", FollowType::DTYPE);
        this->Attr("eps").AttrType(OPTIONAL).Float(1e-6f);
        this->Attr("axes").AttrType(OPTIONAL).ListInt({0, -1});
        Attr("fast").AttrType(OPTIONAL).Bool(true);
        this->Attr("mode").AttrType(REQUIRED).String();
        OpAICoreConfig config;
        config.Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT16});
        this->AICore().SetTiling(optiling::Tiling).AddConfig("ascend310p", config);
    }
};
OP_ADD(ScaledSum);
}
"""


@pytest.mark.parametrize("text", [json.dumps([SCALED]), OP_DEF], ids=["msopgen", "OpDef"])
def test_the_forms_of_ascend_c_with_their_dtype_combinations(tmp_path, text):
    (schema,) = read(tmp_path, text).values()
    assert [(x.name, x.optional) for x in schema.inputs] == [("x", False), ("bias", True)]
    assert schema.combinations == ((float16, float32, float32), (int8, int32, int32))
    attrs = dict(schema.attrs)
    assert attrs.pop("mode").required
    assert {k: x.default for k, x in attrs.items()} == {"eps": 1e-6, "axes": (0, -1), "fast": True}

    gelite.custom_operator(schema)(lambda x, bias, **attrs: x + x)
    try:
        assert gelite.ops.ScaledSum(np.int8([1]), mode="").dtype == int32
        with pytest.raises(gelite.Error, match=r"\(float16, float32\) or \(int8, int32\), got"):
            gelite.ops.ScaledSum(np.int8([1]), np.float32([1]), mode="")
    finally:
        unregister("ScaledSum")
