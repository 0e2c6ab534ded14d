"""Run the operators and graphs of Huawei's GraphEngine on ordinary machines."""

import importlib
from typing import TYPE_CHECKING

from gelite import ops
from gelite._moved import keep_old_names
from gelite.core.declaration.schema import Schema
from gelite.core.errors import (
    ArgumentError,
    ArgumentTypeError,
    Error,
    FileError,
    FormatError,
    OutOfMemoryError,
    UnsupportedError,
)
from gelite.core.settings import get_num_threads, set_num_threads, use_backend
from gelite.core.system.collector import collector_paused
from gelite.core.tensor_spec import TensorSpec
from gelite.eager.namespaces import serve_operators
from gelite.eager.primitive import Primitive, primitive, schema
from gelite.ops.streams.message import Message

__version__ = "0.3.0"

serve_operators()
keep_old_names()

# Graphs need protobuf, which a program that only calls operators should not wait for.
_IMPORTED_ON_USE = {
    "Graph": "gelite.graph.graph",
    "GraphBuilder": "gelite.graph.builder",
    "SymbolicTensor": "gelite.graph.builder",
    "PASSES": "gelite.graph.graph",
    "Session": "gelite.graph.session",
    "custom_operator": "gelite.graph.custom.decorator",
    "load": "gelite.formats.models",
    "load_plugin": "gelite.formats.plugins",
    "read_prototypes": "gelite.formats.prototypes.reader",
    "save": "gelite.formats.ge.writer",
}

if TYPE_CHECKING:
    from gelite.formats.ge.writer import save
    from gelite.formats.models import load
    from gelite.formats.plugins import load_plugin
    from gelite.formats.prototypes.reader import read_prototypes
    from gelite.graph.builder import GraphBuilder, SymbolicTensor
    from gelite.graph.custom.decorator import custom_operator
    from gelite.graph.graph import PASSES, Graph
    from gelite.graph.session import Session
else:

    def __getattr__(name):
        if name in ("atc", "onnx_backend"):
            return importlib.import_module(f"gelite.{name}")
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module 'gelite' has no attribute {name!r}")
        with collector_paused(all_stay=True):
            return getattr(importlib.import_module(_IMPORTED_ON_USE[name]), name)

    def __dir__():
        return __all__


__all__ = [
    "PASSES",
    "ArgumentError",
    "ArgumentTypeError",
    "Error",
    "FileError",
    "FormatError",
    "Graph",
    "GraphBuilder",
    "Message",
    "OutOfMemoryError",
    "Primitive",
    "Schema",
    "Session",
    "SymbolicTensor",
    "TensorSpec",
    "UnsupportedError",
    "custom_operator",
    "get_num_threads",
    "load",
    "load_plugin",
    "ops",
    "primitive",
    "read_prototypes",
    "save",
    "schema",
    "set_num_threads",
    "use_backend",
]
