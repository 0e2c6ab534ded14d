"""Run the operators and graphs of Huawei's GraphEngine on ordinary machines."""

from gelite import ops
from gelite.core.errors import (
    ArgumentError,
    ArgumentTypeError,
    Error,
    FormatError,
    OutOfMemoryError,
    UnsupportedError,
)
from gelite.core.primitive import Primitive, primitive, schema
from gelite.core.schema import Schema
from gelite.core.settings import get_num_threads, set_num_threads, use_backend
from gelite.core.tensor_spec import TensorSpec

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "Error",
    "FormatError",
    "OutOfMemoryError",
    "Primitive",
    "Schema",
    "TensorSpec",
    "UnsupportedError",
    "get_num_threads",
    "ops",
    "primitive",
    "schema",
    "set_num_threads",
    "use_backend",
]
