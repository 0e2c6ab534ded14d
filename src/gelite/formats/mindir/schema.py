"""The messages of a MindIR file, as far as gelite reads them. They resemble ONNX's, but their
numbers differ."""

from gelite.formats.protobuf import Field, choice, many, message_classes

_NAME = Field(1, "name", "string")

ModelProto = message_classes(
    "gelite.mindir",
    {
        "Model": [
            Field(2, "producer_name", "string"),
            Field(5, "model_version", "string"),
            Field(7, "graph", "Graph"),
            many(8, "functions", "Graph"),
            choice(10, "little_endian", "bool"),
            many(12, "primitives", "Primitive"),
        ],
        "Graph": [
            many(1, "node", "Node"),
            Field(2, "name", "string"),
            many(3, "parameter", "Tensor"),
            many(5, "input", "ValueInfo"),
            many(6, "output", "ValueInfo"),
        ],
        "ValueInfo": [
            _NAME,
            many(2, "tensor", "Tensor"),
            Field(4, "denotation", "string"),
            Field(5, "attr_info", "Attribute"),
        ],
        "Node": [
            many(1, "input", "string"),
            many(2, "output", "string"),
            Field(4, "op_type", "string"),
            many(5, "attribute", "Attribute"),
            Field(7, "domain", "string"),
        ],
        "Primitive": [
            _NAME,
            Field(2, "op_type", "string"),
            many(3, "attribute", "Attribute"),
        ],
        "Attribute": [
            _NAME,
            Field(2, "f", "float"),
            Field(3, "i", "int64"),
            Field(4, "d", "double"),
            Field(5, "s", "bytes"),
            many(8, "floats", "float"),
            many(9, "doubles", "double"),
            many(10, "ints", "int64"),
            many(11, "strings", "bytes"),
            many(12, "tensors", "Tensor"),
            Field(15, "ref_attr_name", "string"),
            Field(16, "type", "int32"),
            many(17, "values", "Attribute"),
        ],
        "Tensor": [
            many(1, "dims", "int64"),
            Field(2, "data_type", "int32"),
            Field(7, "name", "string"),
            choice(9, "raw_data", "bytes"),  # as a choice, even an empty one is present
            Field(12, "external_data", "ExternalData"),
            Field(13, "ref_key", "string"),
            Field(16, "compression_type", "int32"),
        ],
        "ExternalData": [
            Field(1, "location", "string"),
            Field(2, "offset", "int64"),
            Field(3, "length", "int64"),
        ],
    },
)["Model"]
