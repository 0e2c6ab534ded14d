"""The messages of GE's graph files, and the numbers by which they name element types.

Fields that are left out, such as the compiler's bookkeeping, survive in binary files as unknown
fields.
"""

import copyreg
from contextlib import suppress
from typing import Any

from gelite.core.dtypes import DType, as_dtype
from gelite.core.errors import Error
from gelite.formats.protobuf import Field, choice, many, message_classes

# In the order of the wire numbering, which descriptors and dumps use. It is not that of
# `ge::DataType`, which attributes use.
_WIRE_ORDER = """
    UNDEFINED FLOAT FLOAT16 INT8 UINT8 INT16 UINT16 INT32 INT64 UINT32 UINT64 BOOL DOUBLE STRING
    DUAL_SUB_INT8 DUAL_SUB_UINT8 COMPLEX64 COMPLEX128 QINT8 QINT16 QINT32 QUINT8 QUINT16 RESOURCE
    STRING_REF DUAL VARIANT BF16 INT4 UINT1 INT2 UINT2 COMPLEX32 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN
    FLOAT8_E8M0 FLOAT6_E3M2 FLOAT6_E2M3 FLOAT4_E2M1 FLOAT4_E1M2
"""
_LIST_TYPES = "NONE STRING INT FLOAT BOOL BYTES TENSOR_DESC TENSOR GRAPH NAMED_ATTRS DATA_TYPE"

WIRE_NAMES = {number: f"DT_{name}" for number, name in enumerate(_WIRE_ORDER.split())}

# Only the types that gelite can hold.
WIRE_DTYPES: dict[int, DType] = {}
for _number, _name in WIRE_NAMES.items():
    with suppress(Error):
        WIRE_DTYPES[_number] = as_dtype(_name)
WIRE_NUMBERS = {dtype: number for number, dtype in WIRE_DTYPES.items()}


def _attrs(number: int) -> Field:
    return Field(number, "attr", "AttrDef", mapped=True)


_NAME = Field(1, "name", "string")

_classes = message_classes(
    "gelite.ge",
    {
        "ModelDef": [
            _NAME,
            Field(2, "version", "uint32"),
            Field(3, "custom_version", "string"),
            many(7, "graph", "GraphDef"),
            _attrs(11),
        ],
        "GraphDef": [
            _NAME,
            many(4, "input", "string"),
            many(5, "output", "string"),
            many(6, "op", "OpDef"),
            _attrs(11),
        ],
        "OpDef": [
            _NAME,
            Field(2, "type", "string"),
            many(5, "input", "string"),
            _attrs(10),
            Field(21, "id", "int64"),
            many(33, "input_desc", "TensorDescriptor"),
            many(34, "output_desc", "TensorDescriptor"),
            many(35, "subgraph_name", "string"),
        ],
        "TensorDescriptor": [
            _NAME,
            Field(2, "dtype", "DataType"),
            Field(3, "shape", "ShapeDef"),
            Field(4, "layout", "string"),
            _attrs(5),
            Field(10, "size", "int64"),
            Field(11, "weight_size", "int64"),
            Field(14, "device_type", "string"),
            Field(18, "data_offset", "int64"),
        ],
        "ShapeDef": [many(1, "dim", "int64")],
        "TensorDef": [Field(1, "desc", "TensorDescriptor"), Field(2, "data", "bytes")],
        "NamedAttrs": [_NAME, _attrs(2)],
        "AttrDef": [
            choice(1, "list", "ListValue"),
            choice(2, "s", "bytes"),
            choice(3, "i", "int64"),
            choice(4, "f", "float"),
            choice(5, "b", "bool"),
            choice(7, "bt", "bytes"),
            choice(10, "func", "NamedAttrs"),
            choice(11, "td", "TensorDescriptor"),
            choice(12, "t", "TensorDef"),
            choice(13, "g", "GraphDef"),
            choice(14, "list_list_int", "IntRows"),
            choice(15, "dt", "int64"),
            choice(16, "list_list_float", "FloatRows"),
            choice(17, "expression", "bytes"),
        ],
        "ListValue": [
            many(2, "s", "bytes"),
            many(3, "i", "int64"),
            many(4, "f", "float"),
            many(5, "b", "bool"),
            many(7, "bt", "bytes"),
            many(8, "td", "TensorDescriptor"),
            many(9, "t", "TensorDef"),
            many(10, "g", "GraphDef"),
            many(11, "na", "NamedAttrs"),
            many(12, "dt", "int64"),
            Field(20, "val_type", "ListType"),
        ],
        "IntRows": [many(1, "list_list_i", "IntRow")],
        "IntRow": [many(1, "list_i", "int64")],
        "FloatRows": [many(1, "list_list_f", "FloatRow")],
        "FloatRow": [many(1, "list_f", "float")],
    },
    {
        "DataType": {name: number for number, name in WIRE_NAMES.items()},
        "ListType": {f"VT_LIST_{name}": n for n, name in enumerate(_LIST_TYPES.split())},
    },
)


def _parsed(name: str, content: bytes) -> Any:
    return _classes[name].FromString(content)


for _class in _classes.values():  # a graph keeps its messages, and no module names their classes
    copyreg.pickle(_class, lambda x: (_parsed, (x.DESCRIPTOR.name, x.SerializeToString())))

ModelDef = _classes["ModelDef"]
GraphDef = _classes["GraphDef"]
