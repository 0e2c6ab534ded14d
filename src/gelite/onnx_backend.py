"""ONNX's backend interface, on which `onnx.backend.test.BackendTest` runs.

>>> (y,) = gelite.onnx_backend.prepare(model).run([x])  # doctest: +SKIP
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from gelite.core.dtypes import Array, string
from gelite.core.errors import ArgumentError, UnsupportedError
from gelite.formats.onnx.importer import import_model
from gelite.formats.onnx.schemas import NEWEST_OPSET
from gelite.graph.graph import Graph


class BackendRep(base.BackendRep):
    """A model that is ready to run on gelite's current backend."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph = Graph(import_model(model))
        self._names = [output.name for output in model.graph.output]
        self._results = base.namedtupledict("Outputs", self._names)

    def run(self, inputs: Any, **options: Any) -> tuple[Array, ...]:
        """`inputs` is a dict, a list or one array. The results go by position and by name."""
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(self.graph.inputs):
                raise ArgumentError(f"there are {len(self.graph.inputs)} inputs, got {len(listed)}")
            inputs = dict(zip(self.graph.inputs, listed, strict=True))
        results = self.graph.run({name: _as_feed(x) for name, x in inputs.items()}, **options)
        return self._results(*(_as_result(results[name]) for name in self._names))


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **_: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise UnsupportedError(f"graphs run on the device 'CPU', got {device!r}")
        return BackendRep(model)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[Array],
        device: str = "CPU",
        outputs_info: Any = None,
        **options: Any,
    ) -> tuple[Array, ...]:
        """Run one node, in the opset `opset_version` or else the newest."""
        helper = onnx.helper
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=False))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid(node.domain, options.get("opset_version", NEWEST_OPSET))
        graph = helper.make_graph([node], node.op_type, declared, outputs)
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"


def _as_feed(value: Any) -> Any:
    """ONNX holds strings in arrays of objects."""
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    is_text = isinstance(value, np.ndarray) and value.dtype == object
    return value.astype(string) if is_text else value


def _as_result(array: Array) -> Array:
    return array.astype(object) if array.dtype.kind in "UT" else array


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
