"""Generate text with SmolLM2-135M-Instruct, from the graph that torchair exported of one step.

    pip install huggingface_hub tokenizers
    python examples/generate_text.py "The days of the week are Monday, Tuesday,"

The weights and the tokenizer, by Hugging Face and under Apache-2.0, are downloaded on first use.
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import gelite

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRAPH = Path(__file__).parent / "smollm2" / "model.air"
CACHE_SLOTS = 512


def greedy_tokens(graph: gelite.Graph, prompt: Sequence[int]) -> Iterator[int]:
    """The likeliest next token, again and again, until the KV caches are full."""
    session, tokens = graph.session(), list(prompt)
    for position in range(CACHE_SLOTS):
        logits = session.run({"token": [tokens[position]], "position": [position]})["output0"]
        if position + 1 == len(tokens):
            tokens.append(int(logits.argmax()))
            yield tokens[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description="Continue a text with SmolLM2.")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=40, help="how many to generate at most")
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    prompt = tokenizer.encode(options.prompt).ids
    if not 0 < len(prompt) <= CACHE_SLOTS:
        parser.error(f"the prompt must have 1 to {CACHE_SLOTS} tokens, got {len(prompt)}")
    graph = gelite.load(GRAPH, weights=hf_hub_download(REPOSITORY, "model.safetensors"))

    print(options.prompt, end="", flush=True)
    text, end = DecodeStream(skip_special_tokens=True), tokenizer.token_to_id("<|im_end|>")
    for token in islice(greedy_tokens(graph, prompt), max(options.tokens, 0)):
        if token == end:
            break
        print(text.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
