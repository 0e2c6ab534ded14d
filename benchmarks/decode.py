"""Decoding with SmolLM2-135M in bfloat16, a token at a time: `python -m benchmarks.decode`.

Each contender runs in a process of its own. llama.cpp takes part if `llama-bench` is on the PATH;
build it for this processor, as a packaged build may have no AVX.
"""

import json
import multiprocessing
import os
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

import gelite
from benchmarks.worker import samples
from gelite.formats.tensors.tensor_files import read_tensors

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRAPH = Path(__file__).parents[1] / "examples" / "smollm2" / "model.air"
_TOKENS, _WARM_UP = 80, 16
_GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{x}_proj": f"attn_{x}" for x in "qkv"},
    **{f"mlp.{x}_proj": f"ffn_{x}" for x in ("gate", "up", "down")},
}


def _weights() -> str:
    return str(hf_hub_download(REPOSITORY, "model.safetensors"))


def _decoding(step: Callable[[int, int], Any]) -> float:
    """The lower quartile of the time for a token. `step` gives logits for a token and position."""
    token, times = 504, []
    for position in range(_TOKENS):
        start = time.perf_counter()
        token = int(step(token, position).argmax())
        times.append(time.perf_counter() - start)
    return float(np.quantile(times[_WARM_UP:], 0.25))


def _plain() -> float:
    graph = gelite.load(GRAPH, weights=_weights())
    carried = graph.session().carried
    caches = {
        name: np.zeros(graph.inputs[name].shape, graph.inputs[name].dtype) for name in carried
    }

    def step(token: int, position: int) -> Any:
        results = graph.run({"token": [token], "position": [position], **caches})
        caches.update({name: results[output] for name, output in carried.items()})
        return results["output0"]

    return _decoding(step)


def _session() -> float:
    session = gelite.load(GRAPH, weights=_weights()).session()
    return _decoding(lambda token, at: session.run({"token": [token], "position": [at]})["output0"])


def _eager_pytorch() -> float:
    os.environ.update(OMP_PROC_BIND="true", OMP_NUM_THREADS=str(gelite.get_num_threads()))
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype=torch.bfloat16)
    cache = transformers.DynamicCache()
    with torch.inference_mode():
        return _decoding(
            lambda token, _: model(torch.tensor([[token]]), past_key_values=cache).logits
        )


def _read_of_weights() -> float:
    from benchmarks.copying import threaded_read

    return float(np.quantile(samples(threaded_read(Path(_weights()).stat().st_size), 1), 0.25))


def _write_gguf(path: Path) -> None:
    """Without a tokenizer, and with the rotary halves left in PyTorch's order: it is only timed."""
    import gguf

    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    for name, tensor in read_tensors(_weights()).items():
        for ours, theirs in _GGUF_NAMES.items():
            name = name.replace(ours, theirs)
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor.astype(np.float32))
        else:
            writer.add_tensor(name, tensor.view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _llama_cpp(quantised: str = "") -> float:
    with tempfile.TemporaryDirectory() as folder:
        _write_gguf(path := Path(folder) / "model.gguf")
        if quantised:
            source, path = path, path.with_stem(quantised)
            subprocess.run(
                ["llama-quantize", source, path, quantised], check=True, capture_output=True
            )
        options = ["-p", "0", "-n", str(_TOKENS), "-t", str(gelite.get_num_threads()), "-o", "json"]
        done = subprocess.run(
            ["llama-bench", "-m", path, *options], check=True, capture_output=True
        )
    return float(1 / max(json.loads(done.stdout)[0]["samples_ts"]))


def _with_peak(contender: Callable[[], float]) -> tuple[float, int]:
    return contender(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main() -> None:
    os.environ.update(MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_="4000000000")
    contenders = {
        "a read of the weights": _read_of_weights,
        "`graph.run`": _plain,
        "`session.run`": _session,
        "eager PyTorch": _eager_pytorch,
        **({"llama.cpp": _llama_cpp} if shutil.which("llama-bench") else {}),
        **(
            {"llama.cpp, Q4_0": partial(_llama_cpp, "Q4_0")}
            if shutil.which("llama-quantize")
            else {}
        ),
    }
    print(f"The weights have {Path(_weights()).stat().st_size / 1e6:.0f} MB.\n")
    print("| | A token | Of a read's speed | Peak memory |\n|---|---|---|---|")
    fastest = 0.0
    for name, contender in contenders.items():
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            seconds, peak = fresh.apply(_with_peak, (contender,))
        fastest = fastest or seconds
        memory = f"{peak / 1e6:.0f} MB" if contender in (_plain, _session, _eager_pytorch) else ""
        print(
            f"| {name} | {seconds * 1e3:.1f} ms | {fastest / seconds:.0%} | {memory} |", flush=True
        )


if __name__ == "__main__":
    main()
