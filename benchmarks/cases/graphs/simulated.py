"""Models on a simulated 310P. The peers run them with a pair of Casts after each node."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import gelite
from benchmarks.case import SIMULATED, Case, Prepared, label_of, normal
from benchmarks.onnx_files import exported, onnx_peers

SOC = "Ascend310P3"
SHAPES = {
    "yolo": (1, 3, 640, 640),
    "unet": (1, 3, 256, 256),
    "transformer": (4, 128),
    "ocr": (1, 3, 48, 320),
}


def sample(name: str, seed: int = 0) -> np.ndarray:
    if name == "transformer":
        return np.random.default_rng(seed).integers(1, 30_000, SHAPES[name])
    return normal(SHAPES[name], "float32", seed)


def model_file(name: str) -> str:
    return exported("benchmarks.architectures", name)


def _with_casts(name: str) -> str:
    """The weights are rounded beforehand, so that the peers can still fold and pack them."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    path = Path(model_file(name)).with_suffix(".cast.onnx")
    if path.exists():
        return str(path)
    model = onnx.shape_inference.infer_shapes(onnx.load(model_file(name)))
    graph, nodes = model.graph, []
    for tensor in (x for x in graph.initializer if x.data_type == TensorProto.FLOAT):
        rounded = numpy_helper.to_array(tensor).astype(np.float16).astype(np.float32)
        tensor.CopyFrom(numpy_helper.from_array(rounded, tensor.name))
    floats = {
        x.name
        for x in (*graph.value_info, *graph.output)
        if x.type.tensor_type.elem_type == TensorProto.FLOAT
    }
    varying = {x.name for x in graph.input}
    for node in graph.node:
        nodes.append(node)
        varying.update(node.output if varying.intersection(node.input) else ())
        for index, output in enumerate(node.output):
            if output in floats and output in varying:
                node.output[index] = f"{output}/wide"
                nodes += [
                    helper.make_node(
                        "Cast", [f"{output}/wide"], [f"{output}/half"], to=TensorProto.FLOAT16
                    ),
                    helper.make_node("Cast", [f"{output}/half"], [output], to=TensorProto.FLOAT),
                ]
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
    onnx.save(model, path)
    return str(path)


def _case(name: str) -> Case:
    return Case(
        SIMULATED,
        name,
        label_of(SHAPES[name]),
        "float16",
        lambda: (sample(name),),
        Prepared(lambda x: partial(gelite.atc.simulate(model_file(name), soc=SOC).run, {"x": x})),
        onnx_peers(partial(_with_casts, name), ["x"]),
        tolerance=0.1,  # random weights amplify every rounding
    )


def cases() -> Iterator[Case]:
    return map(_case, SHAPES)
