"""The messages of a GraphDef, as far as gelite reads them."""

from gelite.formats.protobuf import Field, choice, many, message_classes

# In the order of their numbers. Adding 100 makes a reference to the same type.
TYPE_NAMES = """
    INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32
    BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64
""".split()  # noqa: SIM905
REFERENCE = 100

_NAME = Field(1, "name", "string")
_VALUES = {"s": "bytes", "i": "int64", "f": "float", "b": "bool", "type": "DataType"}
_VALUES |= {"shape": "Shape", "tensor": "Tensor"}

GraphDef = message_classes(
    "gelite.tensorflow",
    {
        "GraphDef": [
            many(1, "node", "NodeDef"),
            Field(2, "library", "Library"),
            Field(4, "versions", "Versions"),
        ],
        "Versions": [Field(1, "producer", "int32")],
        "NodeDef": [
            _NAME,
            Field(2, "op", "string"),
            many(3, "input", "string"),
            Field(5, "attr", "AttrValue", mapped=True),
        ],
        "AttrValue": [
            choice(1, "list", "ListValue"),
            *(choice(number, *field) for number, field in enumerate(_VALUES.items(), 2)),
            choice(9, "placeholder", "string"),
            choice(10, "func", "Call"),
        ],
        "ListValue": [
            *(many(number, *field) for number, field in enumerate(_VALUES.items(), 2)),
            many(9, "func", "Call"),
        ],
        "Call": [_NAME, Field(2, "attr", "AttrValue", mapped=True)],
        "Shape": [many(2, "dim", "Dim"), Field(3, "unknown_rank", "bool")],
        "Dim": [Field(1, "size", "int64")],
        "Tensor": [
            Field(1, "dtype", "DataType"),
            Field(2, "tensor_shape", "Shape"),
            Field(4, "tensor_content", "bytes"),
            many(5, "float_val", "float"),
            many(6, "double_val", "double"),
            many(7, "int_val", "int32"),
            many(8, "string_val", "bytes"),
            many(9, "scomplex_val", "float"),
            many(10, "int64_val", "int64"),
            many(11, "bool_val", "bool"),
            many(12, "dcomplex_val", "double"),
            many(13, "half_val", "int32"),
            many(16, "uint32_val", "uint32"),
            many(17, "uint64_val", "uint64"),
        ],
        "Library": [many(1, "function", "FunctionDef")],
        "FunctionDef": [
            Field(1, "signature", "Signature"),
            many(3, "node_def", "NodeDef"),
            Field(4, "ret", "string", mapped=True),
            Field(6, "control_ret", "string", mapped=True),
        ],
        "Signature": [_NAME, many(2, "input_arg", "Argument"), many(3, "output_arg", "Argument")],
        "Argument": [_NAME],
    },
    {
        "DataType": {f"DT_{name}": number for number, name in enumerate(TYPE_NAMES)}
        | {f"DT_{name}_REF": number for number, name in enumerate(TYPE_NAMES, REFERENCE)}
    },
)["GraphDef"]
