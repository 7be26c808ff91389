"""Batches drawn at random for the heads of real models, as one GPU holds them."""

import random
from collections.abc import Iterator, Sequence

from cases.decode_attention import Model
from harness.case import Setup

HEADS_OF_128 = (
    Model("Llama-3.1-8B tp 2", 16, 4),
    Model("Qwen3-8B", 32, 8),
    Model("Phi-4", 40, 10),
    Model("Mixtral-8x7B tp 4", 8, 2),
    Model("Qwen2.5-7B", 28, 4),
    Model("Qwen3-32B tp 2", 32, 4),
    Model("Llama-3.1-70B tp 8", 8, 1),
    Model("Llama-4-Scout tp 4", 10, 2),
    Model("MiniMax-M2.5 tp 4", 12, 2),
    Model("Qwen3-235B-A22B tp 4", 16, 1),
)
OTHER_SIZES = (
    Model("Llama-3.2-1B", 32, 8, 64, 64),
    Model("gpt-oss tp 2", 32, 4, 64, 64),
    Model("Gemma-3-4B", 8, 4, 256, 256),
    Model("Qwen3.5-35B-A3B", 16, 2, 256, 256),
)
LATENT = (
    Model("Kimi-K2.5 tp 8", 8, 1, 576, 512),
    Model("DeepSeek-V3 tp 8", 16, 1, 576, 512),
    Model("DeepSeek-V3 tp 4", 32, 1, 576, 512),
    Model("Kimi-K2.5", 64, 1, 576, 512),
    Model("DeepSeek-V3", 128, 1, 576, 512),
)
SHORTEST, LONGEST = 128, 32768


def draw(
    setup: Setup, models: Sequence[Model], most_requests: int, most_tokens: int
) -> Iterator[tuple[Model, list[int], random.Random]]:
    """The requests' number and mean length are log-uniform. Each of the setup's sizes seeds one batch."""
    most_tokens = 2 * SHORTEST if setup.rehearsal else most_tokens
    for index, size in enumerate(setup.sizes):
        chooser = random.Random(f"{index} {size}")
        while True:
            requests = round(most_requests ** chooser.random())
            mean = SHORTEST * (LONGEST / SHORTEST) ** chooser.random()
            lengths = [round(mean * chooser.uniform(0.25, 1.75)) for _ in range(requests)]
            if sum(lengths) <= most_tokens:
                break
        yield chooser.choice(models), lengths, chooser
