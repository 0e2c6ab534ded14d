"""Whole models: graphs from `../shared/data/pretrained`, with weights from Hugging Face."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gelite
from benchmarks.case import MODELS, Case, Prepared
from benchmarks.onnx_files import export, exported, onnx_peers

ROOT = Path(__file__).parents[3]
GRAPHS = ROOT.parent / "shared" / "data" / "pretrained"
REPOSITORIES = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "resnet50": "microsoft/resnet-50",
}


def weights_file(name: str) -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(REPOSITORIES[name], "model.safetensors"))


def feeds_of(name: str) -> dict[str, np.ndarray]:
    with np.load(GRAPHS / name / "inputs.npz") as archive:
        return dict(archive)


def load_graph(name: str, weights: str) -> gelite.Graph:
    return gelite.load(GRAPHS / name / "model.air", weights=weights)


def _in_gelite(name: str, *arrays: np.ndarray) -> Callable[[], Any]:
    feeds = dict(zip(feeds_of(name), arrays, strict=True))
    return partial(load_graph(name, weights_file(name)).run, feeds)


def _torch_module(torch: Any, name: str) -> Any:
    """The computation that the graph was exported from."""
    import transformers

    transformers.logging.disable_progress_bar()
    module = torch.nn.Module()
    if name == "resnet50":
        module.net = transformers.ResNetForImageClassification.from_pretrained(REPOSITORIES[name])
        module.forward = lambda pixels: module.net(pixels).logits
        return module.eval()

    def mean_embeddings(ids: Any, mask: Any) -> Any:
        tokens = module.net(input_ids=ids, attention_mask=mask).last_hidden_state
        weights = mask.unsqueeze(-1).float()
        return (tokens * weights).sum(1) / weights.sum(1)

    module.net = transformers.BertModel.from_pretrained(
        REPOSITORIES[name], hidden_act="gelu_pytorch_tanh"
    )
    module.net.pooler = None
    module.forward = mean_embeddings
    return module.eval()


def _in_torch(name: str, torch: Any, *tensors: Any) -> Callable[[], Any]:
    return partial(_torch_module(torch, name), *tensors)


def _export(name: str, path: Path) -> None:
    import torch

    feeds = {key: torch.from_numpy(x) for key, x in feeds_of(name).items()}
    export(_torch_module(torch, name), feeds, path, opset=20)


def _case(name: str) -> Case:
    return Case(
        MODELS,
        name,
        "4x128 tokens" if name == "minilm" else "1x3x224x224",
        "float32",
        lambda: tuple(feeds_of(name).values()),
        Prepared(partial(_in_gelite, name)),
        {
            "torch": Prepared(partial(_in_torch, name)),
            **onnx_peers(partial(exported, __name__, name), list(feeds_of(name))),
        },
    )


def cases() -> Iterator[Case]:
    return (_case(name) for name in REPOSITORIES if (GRAPHS / name).is_dir())


if __name__ == "__main__":
    _export(sys.argv[1], Path(sys.argv[2]))
