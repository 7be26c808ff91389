"""The dense weights of real models, as the engines fuse them and split them among GPUs."""

import random

from harness.case import Size

LARGEST_M = 8192

Weights = dict[str, tuple[int, int]]  # N and K.


def _mlp(hidden: int, width: int, gpus: int, name: str = "") -> Weights:
    return {f"{name}gate_up": (2 * width // gpus, hidden), f"{name}down": (hidden, width // gpus)}


def _grouped(hidden: int, heads: int, kv_heads: int, mlp: int, gpus: int) -> Weights:
    """Heads are of 128. A GPU has at least one for keys and values. `mlp` is 0 if experts do all its work."""
    q, kv = 128 * heads // gpus, 128 * max(kv_heads // gpus, 1)
    return {"qkv": (q + 2 * kv, hidden), "o": (hidden, q), **(_mlp(hidden, mlp, gpus) if mlp else {})}


def _latent(hidden: int, heads: int, q_rank: int, nope: int, value: int, mlp: int, gpus: int) -> Weights:
    """MLA with a latent of 512 and 64 rotated columns, and a shared expert of 2048."""
    return {
        "q_a and kv_a": (q_rank + 512 + 64, hidden),
        "q_b": (heads // gpus * (nope + 64), q_rank),
        "kv_b": (heads // gpus * (nope + value), 512),
        "o": (hidden, heads // gpus * value),
        **_mlp(hidden, mlp, gpus),
        **_mlp(hidden, 2048, gpus, "shared "),
    }


MODELS = {
    **{f"Llama-3.1-8B tp {gpus}": _grouped(4096, 32, 8, 14336, gpus) for gpus in (1, 2)},
    **{f"Qwen3-8B tp {gpus}": _grouped(4096, 32, 8, 12288, gpus) for gpus in (1, 2)},
    **{f"Qwen3-32B tp {gpus}": _grouped(5120, 64, 8, 25600, gpus) for gpus in (1, 2, 4)},
    "Qwen3-30B-A3B tp 1": _grouped(2048, 32, 4, 0, 1),
    "Qwen3-235B-A22B tp 4": _grouped(4096, 64, 4, 0, 4),
    "MiniMax-M2.5 tp 4": _grouped(3072, 48, 8, 0, 4),
    "Llama-4-Scout tp 4": _grouped(5120, 40, 8, 8192, 4),
    "DeepSeek-V3 tp 8": _latent(7168, 128, 1536, 128, 128, 18432, 8),
    "Kimi-K2.5 tp 8": _latent(7168, 64, 1536, 128, 128, 18432, 8),
    "GLM-5 tp 8": _latent(6144, 64, 2048, 192, 256, 12288, 8),
}


def draw(count: int, seed: int) -> list[Size]:
    """Each distinct shape is as likely, and M is log-uniform. A longer draw starts as a shorter one does."""
    layers: dict[tuple[int, int], str] = {}
    for model, weights in MODELS.items():
        for layer, shape in weights.items():
            layers.setdefault(shape, f"{model} {layer}")
    chooser = random.Random(seed)
    drawn = [(chooser.choice(list(layers)), round(LARGEST_M ** chooser.random())) for _ in range(count)]
    return [Size(m, *shape, layers[shape]) for shape, m in drawn]
