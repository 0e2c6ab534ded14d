"""The models, and their inputs at many sizes. This imports no library that is timed."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

Feeds = dict[str, np.ndarray]
LAYERS, HEADS, HEAD_SIZE = 30, 3, 64  # of SmolLM2-135M's caches


class Model(NamedTuple):
    """`feeds(0)` has the usual size, and each other number another one near it.

    One with a `source` is a pretrained file from Hugging Face, and the others are exported here.
    """

    size: str
    feeds: Callable[[int], Feeds]
    source: tuple[str, str] | None = None
    tolerance: float = 1e-3


def _normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _near(step: int) -> int:
    """0, -1, 1, -2, 2, ..."""
    return (step + 1) // 2 * (-1) ** step


def _image(side: int, multiple: int, step: int) -> Feeds:
    down, across = divmod(step, 4)
    return {"x": _normal(1, 3, side + multiple * _near(down), side + multiple * _near(across))}


def _sentence(step: int) -> Feeds:
    ids = np.random.default_rng(0).integers(1000, 20_000, (1, 48 + _near(step)))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def _phonemes(step: int) -> Feeds:
    ids = np.random.default_rng(0).integers(1, 100, (1, 60 + _near(step)))
    return {"input": ids, "input_lengths": np.int64(ids.shape[1:]), "scales": np.float32([0, 1, 0])}


def _token(step: int) -> Feeds:
    past = 64 + step
    caches = {f"past{at}": _normal(1, HEADS, past, HEAD_SIZE) for at in range(2 * LAYERS)}
    return {"x": np.int64([[504]]), "mask": np.ones((1, past + 1), np.int64), **caches}


def _bytes(step: int) -> Feeds:
    return {"x": np.random.default_rng(0).integers(0, 257, (1, 512 + 4 * _near(step)))}


_MINILM = "Xenova/all-MiniLM-L6-v2"
_VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

MODELS = {
    "yolo": Model("640x640", partial(_image, 640, 32)),
    "detector_nms": Model("160x160", partial(_image, 160, 16)),
    "unet": Model("256x256", partial(_image, 256, 16)),
    "resnet50": Model("224x224", partial(_image, 224, 8)),
    "resnet50_qdq": Model("224x224", partial(_image, 224, 8), tolerance=0.2),
    "mobilenet": Model("224x224", partial(_image, 224, 8)),
    "text_detector": Model("480x480", partial(_image, 480, 32)),
    "crnn": Model("48x320", lambda step: {"x": _normal(1, 3, 48, 320 + 8 * _near(step))}),
    "detr": Model("384x384", partial(_image, 384, 16)),
    "wav2vec2": Model("2 s", lambda step: {"x": _normal(1, 32_000 + 500 * _near(step))}),
    "file_classifier": Model("512 bytes", _bytes),
    "minilm": Model("48 tokens", _sentence, (_MINILM, "onnx/model.onnx")),
    "minilm_int8": Model("48 tokens", _sentence, (_MINILM, "onnx/model_quantized.onnx"), 0.2),
    "piper": Model("60 phonemes", _phonemes, _VOICE, 0.02),
    "smollm2": Model("a token", _token),
    "smollm2_int4": Model("a token", _token, tolerance=0.02),
}
