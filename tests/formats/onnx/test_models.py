"""Whole models against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import gelite
from tests.formats.onnx.support import assert_alike, peer_session, saved
from tests.graph.support import operators_run
from tests.support import shared

TINY = ["bert", "convnext", "gpt2", "regnet", "resnet", "roberta", "unet_gan", "vit", "yolo"]
LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))
BACKENDS = pytest.mark.parametrize("backend", ["reference", "cpu"])


@BACKENDS
@pytest.mark.parametrize("name", TINY)
def test_exports(name, backend):
    folder = shared(f"data/onnx/{name}")
    feeds, expected = (dict(np.load(folder / f"{x}.npz")) for x in ("inputs", "expected"))
    with gelite.use_backend(backend):
        operators, results = operators_run(gelite.load(folder / "model.onnx"), feeds)
    assert_alike([results[x] for x in expected], list(expected.values()))
    if backend == "cpu" and name in ("bert", "gpt2", "roberta", "vit"):
        assert {"Attention", "LayerNormV4"} <= set(operators)
        assert not {"ReduceMean", "SoftmaxV2", "Erf", "Tanh"} & set(operators)


def assert_like_peer(path, backend, runs, tolerance):
    graph, peer = gelite.load(path), peer_session(path)
    for feeds in runs:
        with gelite.use_backend(backend):
            assert_alike(list(graph.run(feeds).values()), peer.run(None, feeds), tolerance)


@pytest.mark.slow
@BACKENDS
@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_the_classifiers_of_the_onnx_package(path, backend, tmp_path):
    model = onnx.load(path)
    # All weights are equal, and so all probabilities. Only the logits depend on the work.
    model.graph.output.append(
        onnx.helper.make_empty_tensor_value_info(model.graph.node[-1].input[0])
    )
    path = saved(model, tmp_path)
    rng = np.random.default_rng(0)
    feeds = {name: rng.random(x.shape, np.float32) for name, x in gelite.load(path).inputs.items()}
    assert_like_peer(path, backend, [feeds], 1e-3)


def sentences(batch, length):
    ids = np.random.default_rng(0).integers(1000, 20_000, (batch, length))
    ids[-1, length // 2 :] = 0
    return {"input_ids": ids, "attention_mask": np.int64(ids > 0), "token_type_ids": 0 * ids}


def phonemes(length):
    ids = np.random.default_rng(0).integers(1, 100, (1, length))
    return {"input": ids, "input_lengths": np.int64([length]), "scales": np.float32([0, 1, 0])}


@pytest.mark.slow
@BACKENDS
@pytest.mark.parametrize(
    ("repository", "file", "runs", "tolerance"),
    [
        ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", [sentences(2, 9), sentences(3, 70)], 1e-5),
        (
            "rhasspy/piper-voices",
            "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
            [phonemes(20), phonemes(45)],
            1e-3,
        ),
    ],
    ids=["minilm", "piper"],
)
def test_pretrained(repository, file, runs, tolerance, backend):
    from huggingface_hub import hf_hub_download

    assert_like_peer(hf_hub_download(repository, file), backend, runs, tolerance)
