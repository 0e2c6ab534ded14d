"""Keras's architectures at their published sizes, with random weights, as frozen graphs."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gelite
from benchmarks.case import FROZEN_GRAPHS, Case, Prepared, label_of, normal, openvino_request
from benchmarks.onnx_files import exported

SHAPE = (1, 224, 224, 3)
ARCHITECTURES = {
    "keras_resnet50": "ResNet50",
    "keras_mobilenet": "MobileNet",
    "keras_mobilenet_v2": "MobileNetV2",
    "keras_efficientnet_b0": "EfficientNetB0",
}


def _export(name: str, path: Path) -> None:
    import keras
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, ARCHITECTURES[name])(
        weights=None, classifier_activation=None
    )
    # Without statistics that suit the weights, the activations would dwindle to subnormals.
    for norm in (x for x in model.layers if isinstance(x, keras.layers.BatchNormalization)):
        norm.momentum = 0.0
    model(normal((2, *SHAPE[1:]), "float32"), training=True)
    traced = tf.function(model).get_concrete_function(tf.TensorSpec(SHAPE, name="x"))
    frozen = convert_variables_to_constants_v2(traced).graph.as_graph_def()
    (draft := path.with_suffix(".draft")).write_bytes(frozen.SerializeToString())
    draft.replace(path)


def _peers(file: Callable[[], str]) -> dict[str, Prepared]:
    def in_tensorflow(tf: Any, x: Any) -> Callable[[], Any]:
        graph = tf.compat.v1.GraphDef.FromString(Path(file()).read_bytes())
        imported = tf.compat.v1.wrap_function(partial(tf.import_graph_def, graph, name=""), [])
        return partial(imported.prune("x:0", "Identity:0"), x)

    def in_openvino(openvino: Any, x: np.ndarray) -> Callable[[], Any]:
        request = openvino_request(openvino, file())
        return lambda: request.infer([x], share_inputs=True).to_tuple()

    return {"tensorflow": Prepared(in_tensorflow), "openvino": Prepared(in_openvino)}


def _case(name: str) -> Case:
    file = partial(exported, __name__, name, ".pb")
    return Case(
        FROZEN_GRAPHS,
        name,
        label_of(SHAPE),
        "float32",
        lambda: (normal(SHAPE, "float32"),),
        Prepared(lambda x: partial(gelite.load(file()).run, {"x": x})),
        _peers(file),
        tolerance=1e-2,
    )


def cases() -> Iterator[Case]:
    return map(_case, ARCHITECTURES)


if __name__ == "__main__":
    _export(sys.argv[1], Path(sys.argv[2]))
