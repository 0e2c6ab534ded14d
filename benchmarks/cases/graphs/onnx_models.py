"""Architectures of `transformers` at their published sizes, with random weights, through ONNX."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gelite
from benchmarks.case import ONNX_MODELS, Case, Prepared, label_of, normal
from benchmarks.onnx_files import export, exported, onnx_peers


class Architecture(NamedTuple):
    """`build` gets the `transformers` module."""

    shape: tuple[int, ...]
    build: Callable[[Any], Any]
    opset: int = 17
    tokens: bool = False


ARCHITECTURES = {
    "whisper_encoder": Architecture(
        (1, 80, 3000), lambda t: t.WhisperModel(t.WhisperConfig()).encoder
    ),
    "vit_small": Architecture(
        (1, 3, 224, 224),
        lambda t: t.ViTForImageClassification(
            t.ViTConfig(hidden_size=384, num_attention_heads=6, intermediate_size=1536)
        ),
        opset=14,
    ),
    "distilgpt2": Architecture(
        (1, 64), lambda t: t.GPT2LMHeadModel(t.GPT2Config(n_layer=6, use_cache=False)), tokens=True
    ),
    "mobilenet_v2": Architecture(
        (1, 3, 224, 224),
        lambda t: t.MobileNetV2ForImageClassification(t.MobileNetV2Config(tf_padding=False)),
        opset=11,
    ),
    "deeplab_v3": Architecture(
        (1, 3, 257, 257),
        lambda t: t.MobileNetV2ForSemanticSegmentation(
            t.MobileNetV2Config(output_stride=8, num_labels=21)
        ),
        opset=13,
    ),
}


def _input(architecture: Architecture) -> np.ndarray:
    if architecture.tokens:
        return np.random.default_rng(0).integers(50_000, size=architecture.shape)
    return normal(architecture.shape, "float32")


def _export(name: str, path: Path) -> None:
    import torch
    import transformers

    architecture = ARCHITECTURES[name]
    torch.manual_seed(0)
    module, x = torch.nn.Module(), torch.from_numpy(_input(architecture))
    module.net = architecture.build(transformers)
    masks = {"attention_mask": torch.ones_like(x)} if architecture.tokens else {}
    module.forward = lambda x: module.net(x, **masks)[0]
    # Without statistics that suit the weights, the activations would dwindle to subnormals.
    for norm in (each for each in module.modules() if isinstance(each, torch.nn.BatchNorm2d)):
        norm.momentum = 1.0
    if not architecture.tokens:
        module.train()(torch.cat([x, x.flip(-1)]))
    export(module.eval(), {"x": x}, path, architecture.opset)


def _case(name: str, architecture: Architecture) -> Case:
    file = partial(exported, __name__, name)
    return Case(
        ONNX_MODELS,
        name,
        label_of(architecture.shape),
        "float32",
        lambda: (_input(architecture),),
        Prepared(lambda x: partial(gelite.load(file()).run, {"x": x})),
        onnx_peers(file, ["x"]),
        tolerance=1e-2,
    )


def cases() -> Iterator[Case]:
    return map(_case, ARCHITECTURES, ARCHITECTURES.values())


if __name__ == "__main__":
    _export(sys.argv[1], Path(sys.argv[2]))
