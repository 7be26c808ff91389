"""A model's layers on other libraries' products and attention, with `torch.compile` for all between them."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tilewright_tuner.engine_files import find_package
from whole_model import glue
from whole_model.attention import attention_of
from whole_model.experts import Router, layers_of
from whole_model.linears import Product, product_of


class _Layer(NamedTuple):
    module: Any
    qkv: Product
    o: Product
    mlp: Product
    pools: list[Tensor]


def _pool(cached: Tensor, new_tokens: int) -> Tensor:
    pool = cached.transpose(1, 2).clone(memory_format=torch.contiguous_format)
    pool[:, -new_tokens:] = 0
    return pool


def _dense(mlp: Any, tokens: int, gated: Any, form: glue.Scales) -> Product:
    up, down = product_of([mlp.gate_proj, mlp.up_proj], tokens), product_of([mlp.down_proj], tokens)
    return lambda rows, is_dependent: down(gated(up(rows, is_dependent), form), is_dependent)


class Peer:
    """The step of x[B, T, hidden] whose tokens are the last of `cache`, which it copies without them."""

    def __init__(
        self, model: Any, x: Tensor, cache: Any, sglang: Path | None, attention: str, experts: str | None
    ) -> None:
        self._model, self._shape, rows = model, x.shape, x.flatten(0, 1)
        self._first = rows, torch.zeros_like(rows)
        is_fp8 = hasattr(model.layers[0].self_attn.q_proj, "weight_scale_inv")
        self._form: glue.Scales = "by column" if is_fp8 else None
        self._mlp_form = None if experts else self._form
        self._add_norm, self._rotate, self._quantised, gated = (
            glue.compiled(each, x.device) for each in (glue.add_norm, glue.rotate, glue.quantised, glue.gated)
        )
        self._routers: list[Router] = []
        if experts:
            mlps, self._routers = layers_of(
                experts, find_package(sglang), [each.mlp for each in model.layers], rows
            )
        else:
            mlps = [_dense(each.mlp, len(rows), gated, self._form) for each in model.layers]
        self._layers = []
        for layer, mlp, cached in zip(model.layers, mlps, cache.layers, strict=True):
            a = layer.self_attn
            qkv, o = product_of([a.q_proj, a.k_proj, a.v_proj], len(rows)), product_of([a.o_proj], len(rows))
            pools = [_pool(each, x.shape[1]) for each in (cached.keys, cached.values)]
            self._layers.append(_Layer(layer, qkv, o, mlp, pools))
        self._attend = attention_of(attention, model.config.num_attention_heads, pools[0])
        context = cache.get_seq_length()
        positions = torch.arange(context - x.shape[1], context, device=x.device)
        self._angles = [each[:, :, None] for each in model.rotary_emb(x.float(), positions[None])]

    def __call__(self, is_dependent: bool, routes: Sequence[Tensor] = ()) -> Tensor:
        """DeepGEMM's and Humming's launches may be dependent ones. `routes` fixes each layer's experts."""
        for router, allowed in itertools.zip_longest(self._routers, routes):
            router.allowed = allowed
        add_norm, form, eps = self._add_norm, self._form, self._model.config.rms_norm_eps
        hidden, residual = self._first
        for layer, qkv, o, mlp, pools in self._layers:
            a = layer.self_attn
            norms = [a.q_norm.weight, a.k_norm.weight] if hasattr(a, "q_norm") else [None, None]
            rows, residual = add_norm(hidden, residual, layer.input_layernorm.weight, eps, form)
            q = self._rotate(qkv(rows, is_dependent), norms, eps, self._angles, pools)
            mixed = self._attend(q, *pools).flatten(1)
            hidden = o(self._quantised(mixed, form) if form else (mixed, None), is_dependent)
            rows, residual = add_norm(
                hidden, residual, layer.post_attention_layernorm.weight, eps, self._mlp_form
            )
            hidden = mlp(rows, is_dependent)
        return add_norm(hidden, residual, self._model.norm.weight, eps, None)[0][0].view(self._shape)
