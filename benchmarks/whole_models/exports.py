"""Exports a model with open sizes: `python -m benchmarks.whole_models.exports NAME FILE`.

All have their published sizes and random weights, but for SmolLM2, which is pretrained.
"""

import sys
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.architectures import TextReader, UNet, Yolo, unit
from benchmarks.decode import REPOSITORY
from benchmarks.onnx_files import export, exported
from benchmarks.whole_models.zoo import MODELS


class _Suppression(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, boxes: Tensor, scores: Tensor) -> Tensor:
        return torch.zeros(1, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(graph: Any, boxes: Any, scores: Any) -> Any:
        limits = (graph.op("Constant", value_t=torch.tensor([x])) for x in (100, 0.5, 0.0))
        return graph.op("NonMaxSuppression", boxes, scores, *limits)


class Detector(nn.Module):
    """A small network, with a threshold, the decoding of boxes and suppression after it."""

    def __init__(self) -> None:
        super().__init__()
        widths = (3, 8, 16, 32)
        stages = (unit(a, b, 3, 2) for a, b in pairwise(widths))
        self.body = nn.Sequential(*stages, nn.Conv2d(32, 3 * 9, 1))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        rows = self.body(x).permute(0, 2, 3, 1).reshape(-1, 9).sigmoid()
        rows = rows[rows[:, 4] > 0.55]
        scores, labels = (rows[:, 5:] * rows[:, 4:5]).max(1)
        centres, sizes = rows[:, :2] * 160, (rows[:, 2:4] * 2) ** 2 * 16
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 1).clamp(0, 160)
        apart = boxes + labels[:, None] * 200.0
        kept = _Suppression.apply(apart[None], scores[None, None])[:, 2]
        return boxes[kept] / 160, scores[kept], labels[kept]


class _Excited(nn.Module):
    """An inverted residual of MobileNetV3."""

    def __init__(self, inputs: int, wide: int, outputs: int, size: int, stride: int) -> None:
        super().__init__()
        self.grow = nn.Sequential(
            unit(inputs, wide, activation=nn.Hardswish),
            unit(wide, wide, size, stride, wide, nn.Hardswish),
        )
        squeezed = nn.Conv2d(wide, wide // 4, 1), nn.ReLU(), nn.Conv2d(wide // 4, wide, 1)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), *squeezed, nn.Hardsigmoid())
        self.shrink = unit(wide, outputs, activation=nn.Identity)
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        grown = self.grow(x)
        y = self.shrink(grown * self.gate(grown))
        return x + y if self.residual else y


class TextDetector(nn.Module):
    """As PaddleOCR's: a mobile backbone, a pyramid, and a map of probabilities at full size."""

    def __init__(self) -> None:
        super().__init__()
        widths = (8, 16, 24, 56, 80)
        self.stem = unit(3, 8, 3, 2, activation=nn.Hardswish)
        self.stages = nn.ModuleList(
            nn.Sequential(_Excited(a, 4 * a, b, size, 2), _Excited(b, 3 * b, b, size, 1))
            for a, b, size in zip(widths, widths[1:], (3, 5, 3, 5), strict=False)
        )
        self.sides = nn.ModuleList(nn.Conv2d(width, 96, 1) for width in widths[1:])
        self.levels = nn.ModuleList(nn.Conv2d(96, 24, 3, padding=1) for _ in widths[1:])
        self.head = nn.Sequential(
            unit(96, 24, 3, activation=nn.ReLU),
            *(nn.ConvTranspose2d(24, 24, 2, 2), nn.BatchNorm2d(24, momentum=1.0), nn.ReLU()),
            *(nn.ConvTranspose2d(24, 1, 2, 2), nn.Sigmoid()),
        )

    def forward(self, x: Tensor) -> Tensor:
        x, maps = self.stem(x), []
        for stage, side in zip(self.stages, self.sides, strict=True):
            maps.append(side(x := stage(x)))
        for at in (2, 1, 0):
            maps[at] = maps[at] + F.interpolate(maps[at + 1], scale_factor=2)
        levels = [level(y) for level, y in zip(self.levels, maps, strict=True)]
        larger = (F.interpolate(y, scale_factor=2**at) for at, y in enumerate(levels[1:], 1))
        return self.head(torch.cat([levels[0], *larger], 1))


class FileClassifier(nn.Module):
    """As Magika: embedded bytes, a 1-D convolution, and a maximum over the positions."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.norm = nn.Embedding(257, 32), nn.LayerNorm(128)
        self.window = nn.Conv1d(128, 128, 5)
        self.head = nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 214), nn.Softmax(1))

    def forward(self, x: Tensor) -> Tensor:
        groups = self.norm(F.gelu(self.embedding(x)).reshape(1, -1, 128))
        return self.head(F.gelu(self.window(groups.transpose(1, 2))).amax(2))


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = transformers.AutoModelForCausalLM.from_pretrained(
            REPOSITORY, dtype=torch.float32
        )

    def forward(self, x: Tensor, mask: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        logits = self.net(x, attention_mask=mask, past_key_values=cache).logits
        return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))


class _First(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)[0]


def _detr() -> nn.Module:
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    return _First(
        transformers.DetrForObjectDetection(transformers.DetrConfig(backbone_config=backbone))
    )


def _classifier(family: str, **options: Any) -> nn.Module:
    config = getattr(transformers, f"{family}Config")(num_labels=1000, **options)
    return _First(getattr(transformers, f"{family}ForImageClassification")(config))


_NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "yolo": Yolo,
    "detector_nms": Detector,
    "unet": UNet,
    "resnet50": lambda: _classifier("ResNet"),
    "mobilenet": lambda: _classifier("MobileNetV2", tf_padding=False),
    "text_detector": TextDetector,
    "crnn": TextReader,
    "detr": _detr,
    "wav2vec2": lambda: _First(transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config())),
    "file_classifier": FileClassifier,
    "smollm2": Decoder,
}


def _export_network(name: str, path: Path) -> None:
    torch.manual_seed(0)
    network, sizes = _NETWORKS[name](), [MODELS[name].feeds(step) for step in (0, 5)]
    feeds = {key: torch.from_numpy(x) for key, x in sizes[0].items()}
    norms = [each for each in network.modules() if isinstance(each, nn.BatchNorm2d)]
    for norm in norms:  # so that they suit the weights, or the activations would dwindle
        norm.momentum = 1.0
    if norms:
        network.train()(torch.cat([feeds["x"], feeds["x"].flip(-1)]))
    varying = {
        key: {
            at: f"{key}{at}" for at, size in enumerate(x.shape) if size != sizes[1][key].shape[at]
        }
        for key, x in sizes[0].items()
    }
    export(network.eval(), feeds, path, 17, varying)


def _quantise_statically(source: str, path: Path) -> None:
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        feeds = iter([MODELS["resnet50"].feeds(0)])

        def get_next(self) -> Any:
            return next(self.feeds, None)

    types = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True}
    quantization.quantize_static(source, path, Samples(), quantization.QuantFormat.QDQ, **types)


def _quantise_weights(source: str, path: Path) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantiser.process()
    onnx.save(quantiser.model.model, path)


if __name__ == "__main__":
    name, file = sys.argv[1], Path(sys.argv[2])
    plain, _, form = name.rpartition("_")
    if quantise := {"qdq": _quantise_statically, "int4": _quantise_weights}.get(form):
        quantise(exported("benchmarks.whole_models.exports", plain), file)
    else:
        _export_network(name, file)
