"""The engines' fused MoE: its two products, which share a config. What comes between them is left out."""

import math

import torch
import triton.language as tl

from tilewright_tuner.engine import Engine
from tilewright_tuner.engine_files import generation, taking_any_keywords
from tilewright_tuner.space import Config
from tilewright_tuner.subject import DTYPES, Subject, Tensors, dequantised, random_scales, random_values

# SGLang's host function quantises the activations with one of these. Ours come quantised.
_QUANTISERS = (
    "scaled_fp8_quant",
    "per_token_quant_int8",
    *(f"{owner}per_token_group_quant_{kind}" for owner in ("", "sglang_") for kind in ("fp8", "int8")),
)
# As for our own kernel: under skewed routing, four routes in five go to at most so many experts.
_FAVOURITES = 8
_PRODUCTS = ("up", "down")


class FusedMoe(Subject):
    def __init__(self, engine: Engine, flags: dict[str, str]) -> None:
        self.experts, self.n, self.hidden, self.top_k = (
            int(flags[name]) for name in ("E", "N", "H", "top-k")
        )
        self.scales = flags["scales"]
        self.block = [int(flags["block-n"]), int(flags["block-k"])] if self.scales == "block" else None
        self.out_dtype = DTYPES[flags["dtype"]]
        self.dtype = self.out_dtype if self.scales == "none" else DTYPES[flags["weight-dtype"]]
        self.kind = None if self.scales == "none" else "int8_w8a8" if self.dtype == torch.int8 else "fp8_w8a8"
        self.routings = ("even", "skewed") if flags["routing"] == "both" else (flags["routing"],)
        self.block_k_values = self.block[1:] if self.block else [32, 64, 128, 256]
        self._sizes = {"up": (2 * self.n, self.hidden), "down": (self.hidden, self.n)}
        self._engine = engine
        function = engine.first_defined("invoke_fused_moe_triton_kernel", "invoke_fused_moe_kernel")
        self.module = engine.load(function, self._provided())
        self._invoke = taking_any_keywords(getattr(self.module, function))

    def rows(self, m: int) -> int:
        return math.ceil(m * self.top_k / self.experts)

    def share_of_weights_read(self, m: int) -> float:
        return 1 - (1 - self.top_k / self.experts) ** m

    def weights(self) -> Tensors:
        tensors = {}
        for product, (rows, depth) in self._sizes.items():
            block_n, block_k = self.block or (1, depth)
            blocks = math.ceil(rows / block_n), math.ceil(depth / block_k)
            tensors[f"{product}_b"] = random_values(self.experts, rows, depth, dtype=self.dtype)
            if self.kind:
                tensors[f"{product}_b_scale"] = random_scales(self.experts, *blocks, dtype=self.dtype)
        return tensors

    def inputs(self, m: int) -> Tensors:
        tensors = {routing: self._routes(m, routing) for routing in self.routings}
        tensors["route_weights"] = torch.empty(m, self.top_k).uniform_(0.25, 1)
        for product, rows, depth in (("up", m, self.hidden), ("down", m * self.top_k, self.n)):
            tensors[f"{product}_a"] = random_values(rows, depth, dtype=self.dtype)
            if self.kind:
                groups = math.ceil(depth / self.block[1]) if self.block else 1
                tensors[f"{product}_a_scale"] = random_scales(rows, groups, dtype=self.dtype)
        return tensors

    def outputs(self, m: int) -> Tensors:
        return {
            f"{routing}_{product}": torch.empty(m, self.top_k, columns, dtype=self.out_dtype)
            for routing in self.routings
            for product, (columns, _) in self._sizes.items()
        }

    def launch(self, operands: Tensors, config: Config) -> None:
        for routing in self.routings:
            if (key := f"{routing} in blocks of {config['BLOCK_SIZE_M']}") not in operands:
                operands[key] = sorted_into_blocks(operands[routing], config["BLOCK_SIZE_M"], self.experts)
            for product in _PRODUCTS:
                scale = operands.get(f"{product}_a_scale")
                vars(self.module).update(dict.fromkeys(_QUANTISERS, lambda a, *_, s=scale, **__: (a, s)))
                self._invoke(
                    A=operands[f"{product}_a"],
                    B=operands[f"{product}_b"],
                    C=operands[f"{routing}_{product}"],
                    A_scale=scale,
                    B_scale=operands.get(f"{product}_b_scale"),
                    bias=None,
                    B_zp=None,
                    topk_weights=operands["route_weights"],
                    topk_ids=operands[routing],
                    **operands[key],
                    mul_routed_weight=product == "down",
                    top_k=self.top_k if product == "up" else 1,
                    config=dict(config),
                    compute_type=tl.float16 if self.out_dtype == torch.float16 else tl.bfloat16,
                    **{f"use_{kind}": kind == self.kind for kind in ("fp8_w8a8", "int8_w8a8")},
                    use_int8_w8a16=False,
                    use_int4_w4a16=False,
                    per_channel_quant=self.scales == "channel",
                    block_shape=self.block,
                )

    def reference(self, operands: Tensors) -> Tensors:
        results = {}
        for product, (columns, depth) in self._sizes.items():
            block_n, block_k = self.block or (1, depth)
            a, b = operands[f"{product}_a"], operands[f"{product}_b"]
            a = dequantised(a, operands[f"{product}_a_scale"], 1, block_k) if self.kind else a.float()
            for routing in self.routings:
                owners = operands[routing].view(-1)
                result = a.new_empty(len(owners), columns)
                for expert in owners.unique().tolist():
                    pairs = (owners == expert).nonzero().view(-1)
                    weight = b[expert].float()
                    if self.kind:
                        weight = dequantised(weight, operands[f"{product}_b_scale"][expert], block_n, block_k)
                    result[pairs] = a[pairs // self.top_k if product == "up" else pairs] @ weight.T
                if product == "down":
                    result *= operands["route_weights"].view(-1, 1)
                results[f"{routing}_{product}"] = result.view(-1, self.top_k, columns)
        return results

    def default_config(self, m: int) -> Config:
        choose = taking_any_keywords(self._engine.load("get_default_config").get_default_config)
        sizes = {"M": m, "E": self.experts, "N": self.n, "K": self.hidden, "topk": self.top_k}
        return dict(choose(**sizes, dtype=self.kind, is_marlin=False, block_shape=self.block))

    def _provided(self) -> dict[str, object]:
        """What chooses among the kernel's forms, should the engine not be there to ask."""
        return {
            "get_moe_padding_size": lambda *_: 0,
            "is_sm90_supported": lambda: generation() == 9,
            "is_arch_support_pdl": lambda: generation() >= 9,
            "resolve_moe_use_td": lambda: False,
            "enable_swap_ab": lambda *tile: self._engine.load("enable_swap_ab").enable_swap_ab(*tile),
        }

    def _routes(self, m: int, routing: str) -> torch.Tensor:
        """Each token's experts differ."""
        odds = torch.ones(m, self.experts)
        few = min(max(self.experts // 4, 1), _FAVOURITES)
        if routing == "skewed":
            odds[:, :few] += 4 * self.experts / few
        return torch.multinomial(odds, self.top_k).int()


def sorted_into_blocks(routes: torch.Tensor, block: int, experts: int) -> Tensors:
    """Pairs of a token and a slot, by expert, each expert's padded to whole blocks."""
    owners, pairs = routes.view(-1).long().sort(stable=True)
    counts = owners.new_zeros(experts).scatter_add_(0, owners, torch.ones_like(owners))
    padded = (counts + block - 1) // block * block
    ends = padded.cumsum(0)
    gaps = ends - padded - (counts.cumsum(0) - counts)
    # The grid is sized from this buffer, which the engines make large enough for any routing.
    size = min(len(pairs) * block, len(pairs) + (experts + 1) * (block - 1))
    places = torch.arange(len(pairs), device=routes.device) + gaps[owners]
    firsts = torch.arange(0, size, block, device=routes.device)
    return {
        "sorted_token_ids": pairs.new_full((size,), len(pairs)).scatter_(0, places, pairs).int(),
        "expert_ids": torch.searchsorted(ends, firsts, right=True).clamp_(max=experts - 1).int(),
        "num_tokens_post_padded": ends[-1:].int(),
    }
