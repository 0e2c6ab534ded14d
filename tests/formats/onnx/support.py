"""Small ONNX models, and ONNX Runtime's answers for them."""

from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import gelite
from gelite import onnx_backend

MICROSOFT = "com.microsoft"


def parsed(text, opset=17, **constants):
    """A model in ONNX's text syntax, with `constants` as initializers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "{MICROSOFT}": 1, "custom": 1]>'
    model = onnx.parser.parse_model(header + text)
    arrays = (numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items())
    model.graph.initializer.extend(arrays)
    return model


def saved(model, folder, name="model.onnx"):
    onnx.save(model, folder / name)
    return folder / name


class Const(NamedTuple):
    """An input that is an initializer."""

    value: np.ndarray


def ints(*values):
    return Const(np.array(values, np.int64))


class Case(NamedTuple):
    """One node. Its results may differ from ONNX Runtime's by `tolerance` times their peak."""

    type: str
    opset: int
    inputs: list
    attrs: dict = {}  # noqa: RUF012
    outputs: int = 1
    tolerance: float = 1e-5

    def model(self, knowledge="sizes"):
        """The model declares the inputs' `sizes`, their `ranks`, or `nothing` of their shapes."""
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        domain, _, kind = self.type.rpartition("::")
        outputs = [f"y{i}" for i in range(self.outputs)]
        declared = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                {"sizes": x.shape, "ranks": [None] * x.ndim, "nothing": None}[knowledge],
            )
            for name, x in self.feeds.items()
        ]
        constants = [
            numpy_helper.from_array(np.asarray(x.value), name)
            for name, x in zip(names, self.inputs, strict=True)
            if isinstance(x, Const)
        ]
        node = helper.make_node(kind, names, outputs, domain=domain, **self.attrs)
        results = list(map(helper.make_empty_tensor_value_info, outputs))
        graph = helper.make_graph([node], kind, declared, results, constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    @property
    def feeds(self):
        given = enumerate(self.inputs)
        return {f"x{i}": np.asarray(x) for i, x in given if not isinstance(x, Const | None)}


def peer_session(model):
    """`model` is a message or a path."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options)


def own_results(model, feeds, backend="reference", **options):
    with gelite.use_backend(backend):
        return list(onnx_backend.prepare(model).run(feeds, **options))


def assert_alike(results, expected, tolerance=1e-5):
    """For integers, a tolerance of 1 or more is the difference that they may have."""
    assert len(results) == len(expected)
    for actual, wanted in zip(results, expected, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        peak = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if wanted.dtype.kind == "f" else 0
        allowed = tolerance * float(peak) if wanted.dtype.kind == "f" else int(tolerance)
        np.testing.assert_allclose(actual.astype(float), wanted.astype(float), 0, allowed)
