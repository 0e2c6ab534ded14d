"""Exported models against PyTorch's answers."""

import runpy
from itertools import islice
from unittest import mock

import numpy as np
import pytest

import gelite
from gelite.core.dtypes import bfloat16
from gelite.core.settings import current_backend
from gelite.graph.graph import Graph, flow_of
from gelite.graph.run import cache
from tests.graph.support import assert_matches, example
from tests.support import ROOT, shared

GRAPHS = [
    *("alexnet", "bert", "bert_dynamic", "bert_fp16", "gpt2", "kv_cache", "llama", "losses"),
    *("mlp", "mlp_external", "resnet", "shufflenet", "train_attention", "train_cnn", "train_mlp"),
]
# Without the folders, one case remains to be skipped.
EXPORTS = [
    f"{kind}/{folder.name}"
    for kind in ("models", "idioms")
    for folder in sorted(ROOT.parent.glob(f"shared/data/{kind}/*"))
] or ["models"]
PRETRAINED = {"minilm": "sentence-transformers/all-MiniLM-L6-v2", "resnet50": "microsoft/resnet-50"}


def assert_repeats(graph, feeds):
    """From its second run on, a graph here launches its kernels in batches."""
    if current_backend.get() == "cpu":
        with mock.patch.object(cache, "RUNS_BEFORE_CHAINING", 1):
            graph = Graph(flow_of(graph).model)
            graph.run(feeds)
            batched = graph.run(feeds)
        stepwise = graph.run(feeds, observer=lambda timing: None)
        assert [x.tobytes() for x in batched.values()] == [x.tobytes() for x in stepwise.values()]


def check(graph, feeds, expected, copy):
    assert_matches(graph.run(feeds), expected)
    assert_repeats(graph, feeds)
    assert_matches(graph.run(feeds, passes=False), expected)
    gelite.save(graph, copy)
    assert_matches(gelite.load(copy).run(feeds), expected)


def tensors(path):
    """NumPy stores bfloat16 as raw pairs of bytes."""
    return {
        name: x.view(bfloat16) if x.dtype.kind == "V" else x for name, x in np.load(path).items()
    }


@pytest.mark.parametrize("name", ["mlp", "bert"])
def test_bundled_example(name, backend, tmp_path):
    model, feeds, expected = example(name)
    check(gelite.load(model), feeds, expected, tmp_path / "copy.air")


@pytest.mark.parametrize("name", sorted(set(GRAPHS) - {"mlp", "bert"}))
def test_exported_graph(name, backend, tmp_path):
    folder = shared(f"data/graphs/{name}")
    graph, expected = gelite.load(folder / "model.air"), tensors(folder / "expected.npz")
    check(graph, tensors(folder / "inputs.npz"), expected, tmp_path / "copy.air")
    assert [x.dtype for x in graph.outputs.values()] == [x.dtype for x in expected.values()]


@pytest.mark.parametrize("name", EXPORTS)
def test_export_from_torchair(name, backend):
    folder = shared(f"data/{name}")
    graph = gelite.load(folder / "model.air")
    for path in sorted(folder.glob("expected*.npz")):
        feeds = tensors(folder / path.name.replace("expected", "inputs"))
        assert_matches(graph.run(feeds), tensors(path))
        assert_repeats(graph, feeds)


def test_every_operator_that_torchair_emits_is_there():
    rows = shared("spec/torchair-operators.tsv").read_text().splitlines()[1:]
    missing = [name for row in rows if not hasattr(gelite.ops, name := row.split()[0])]
    assert len(rows) == 145 and not missing


def test_dynamic_sizes_change_from_run_to_run():
    folder = shared("data/graphs/bert_dynamic")
    graph = gelite.load(folder / "model.air")
    for suffix in ("", "2", ""):
        results = graph.run(tensors(folder / f"inputs{suffix}.npz"))
        assert_matches(results, tensors(folder / f"expected{suffix}.npz"))


def test_text_dump_of_torchair():
    folder = shared("data/graphs/mlp")
    results = gelite.load(folder / "model.txt").run(tensors(folder / "inputs.npz"))
    assert_matches(results, tensors(folder / "expected.npz"))


def pretrained(name):
    folder = shared(f"data/pretrained/{name}")
    hub = pytest.importorskip("huggingface_hub")
    try:
        weights = hub.hf_hub_download(PRETRAINED[name], "model.safetensors")
    except (OSError, hub.errors.HfHubHTTPError) as error:
        pytest.skip(f"cannot download {PRETRAINED[name]}: {error}")
    graph = gelite.load(folder / "model.air", weights=weights)
    return graph, tensors(folder / "inputs.npz"), tensors(folder / "expected.npz")


@pytest.mark.parametrize("name", PRETRAINED)
def test_pretrained_model(name):
    graph, feeds, expected = pretrained(name)
    assert_matches(graph.run(feeds), expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", PRETRAINED)
def test_pretrained_model_in_every_way(name, backend, tmp_path):
    check(*pretrained(name), tmp_path / "copy.air")


def test_the_example_continues_a_text_as_transformers_does():
    hub = pytest.importorskip("huggingface_hub")
    pytest.importorskip("tokenizers")
    example = runpy.run_path(ROOT / "examples" / "generate_text.py")
    try:
        weights = hub.hf_hub_download(example["REPOSITORY"], "model.safetensors")
    except (OSError, hub.errors.HfHubHTTPError) as error:
        pytest.skip(f"cannot download {example['REPOSITORY']}: {error}")
    prompt = [504, 2009, 282, 260, 2605, 359, 12397, 28, 14801, 28]
    tokens = example["greedy_tokens"](gelite.load(example["GRAPH"], weights=weights), prompt)
    assert list(islice(tokens, 8)) == [15083, 28, 14963, 28, 11655, 28, 14986, 28]
