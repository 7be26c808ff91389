"""Models of transformers with random weights, which are made on the device in their final format."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModel, DynamicCache, FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import replace_with_fp8_linear

from harness.case import Work

FORMATS = ("fp8", "bf16", "int4")
BLOCK = 128


def _shape(family: str, layers: int, hidden: int, heads: int, kv_heads: int, **mlp: int) -> dict[str, Any]:
    sizes = {"num_hidden_layers": layers, "hidden_size": hidden, "head_dim": 128}
    return {"model_type": family, "num_attention_heads": heads, "num_key_value_heads": kv_heads} | sizes | mlp


_EXPERTS = {
    "moe_intermediate_size": 768,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "norm_topk_prob": True,
}
SHAPES = {
    "Qwen3-4B": _shape("qwen3", 36, 2560, 32, 8, intermediate_size=9728),
    "Qwen3-8B": _shape("qwen3", 36, 4096, 32, 8, intermediate_size=12288),
    "Qwen3-32B": _shape("qwen3", 64, 5120, 64, 8, intermediate_size=25600),
    "Qwen3-30B-A3B": _shape("qwen3_moe", 48, 2048, 32, 4, **_EXPERTS),
    "Llama-3.1-8B": _shape("llama", 32, 4096, 32, 8, intermediate_size=14336),
}
_TINY = {"hidden_size": 256, "intermediate_size": 384, "moe_intermediate_size": 128, "num_experts": 16}
_TINY |= {"num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2}
# Of integers from -7 to 7, with 0 twice as often.
_INT4_DEVIATION = 4.2


def config_of(name: str, layers: int | None, is_tiny: bool) -> Any:
    shape = {key: _TINY.get(key, value) if is_tiny else value for key, value in SHAPES[name].items()}
    shape["num_hidden_layers"] = layers or shape["num_hidden_layers"]
    return AutoConfig.for_model(vocab_size=16, **shape)


def has_experts(config: Any) -> bool:
    return bool(config.model_type == "qwen3_moe")


def _as_int4(module: Any) -> None:
    """As compressed-tensors leaves a layer, whose package is then not needed."""
    n, k = module.weight.shape
    del module.weight
    module.weight_packed = torch.nn.Parameter(torch.empty(n, k // 8, dtype=torch.int32), requires_grad=False)
    module.weight_scale = torch.nn.Parameter(torch.empty(n, k // BLOCK))
    weights = SimpleNamespace(type="int", num_bits=4, strategy="group", group_size=BLOCK, symmetric=True)
    module.quantization_scheme = SimpleNamespace(
        weights=weights, input_activations=None, output_activations=None
    )


def _centred(words: Tensor) -> Tensor:
    """Each -8 becomes 0. Weights with a mean would drive all tokens to one result, and hide any error."""
    either = words | words >> 2
    # The first words keep theirs: checkpoints have some, and with none Humming would take another format.
    words[:, 1:] |= (~(either | either >> 1) & 0x11111111)[:, 1:] << 3
    return words


def _random(name: str, like: Tensor, device: str) -> Tensor:
    """Each product keeps the size of its input, so that values stay finite through all the layers."""
    values = torch.empty(like.shape, dtype=torch.bfloat16, device=device)
    if like.dtype == torch.int32:
        return _centred(torch.empty_like(like, device=device).random_(-(2**31), 2**31))
    if like.dtype == torch.float8_e4m3fn:
        return values.normal_().to(like.dtype)
    if name.endswith("scale_inv"):
        return values.float().uniform_(0.5, 1.5) / (BLOCK * like.shape[-1]) ** 0.5
    if name.endswith("scale"):
        return values.uniform_(0.5, 1.5) / (_INT4_DEVIATION * (BLOCK * like.shape[-1]) ** 0.5)
    return values.uniform_(0.8, 1.2) if like.dim() == 1 else values.normal_(std=like.shape[-1] ** -0.5)


def random_model(config: Any, weight_format: str, device: str) -> Any:
    """The decoder, with no output layer."""
    with torch.device("meta"):
        model = AutoModel.from_config(config, dtype=torch.bfloat16)
        if weight_format == "fp8":
            replace_with_fp8_linear(model, [], FineGrainedFP8Config(weight_block_size=(BLOCK, BLOCK)), True)
        for module in model.modules() if weight_format == "int4" else ():
            if type(module) is torch.nn.Linear:
                _as_int4(module)
    for module in model.modules():
        for name, like in list(module.named_parameters(recurse=False)):
            setattr(module, name, torch.nn.Parameter(_random(name, like, device), requires_grad=False))
    model.rotary_emb = type(model.rotary_emb)(config).to(device)
    return model.eval()


def random_cache(config: Any, batch: int, tokens: int, device: str) -> Any:
    cache = DynamicCache()
    shape = 2, batch, config.num_key_value_heads, tokens, config.head_dim
    for layer in range(config.num_hidden_layers):
        cache.update(*torch.randn(shape, dtype=torch.bfloat16, device=device), layer)
    return cache


def floor(model: Any, batch: int, new_tokens: int, context: int, experts_read: float) -> float:
    """Microseconds to read each weight and cached token once, or to multiply, whichever takes longer.

    `context` includes the new tokens. `experts_read` is the share of the experts that some token chose.
    """
    config = model.config
    heads = config.num_hidden_layers * config.head_dim
    moved = 4.0 * heads * config.num_key_value_heads * batch * context
    pairs = batch * new_tokens * (context - (new_tokens - 1) / 2)
    arithmetic = Work(0, 4 * heads * config.num_attention_heads * pairs).floor()[0] - Work(0).floor()[0]
    for name, weight in model.layers.named_parameters():
        is_expert = ".experts." in name
        moved += weight.nbytes * (experts_read if is_expert else 1)
        if weight.dim() > 1 and "scale" not in name:
            used = weight.numel() * (8 if weight.dtype == torch.int32 else 1)
            used *= config.num_experts_per_tok / config.num_experts if is_expert else 1
            product = Work(0, 2 * batch * new_tokens * used, weight.element_size())
            arithmetic += product.floor()[0] - Work(0).floor()[0]
    return float(max(Work(int(moved)).floor()[0], arithmetic))
