"""The `forward` of a base model, from its tokens to its last hidden states."""

import functools
import inspect
import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from transformers import __version__
from transformers.cache_utils import DynamicCache, DynamicLayer
from transformers.modeling_outputs import BaseModelOutputWithPast, MoeModelOutputWithPast

from tilewright._native import InputError
from tilewright.transformers._cache import advance, extend
from tilewright.transformers._graph import DecodeGraph
from tilewright.transformers._layer import Layer, normalised
from tilewright.transformers._snapshot import Snapshot, fixed_rope
from tilewright.transformers._step import Step

_EXTRA_OUTPUTS = ("output_attentions", "output_hidden_states", "output_router_logits")
_DTYPES = (torch.bfloat16, torch.float16)
_KNOWN = {"input_ids", "inputs_embeds", "attention_mask", "position_ids", "cache", "use_cache", "return_dict"}
# By cache. In the cache or the model, a graph would be copied and pickled with it.
_GRAPHS: weakref.WeakKeyDictionary[Any, DecodeGraph] = weakref.WeakKeyDictionary()


def _run(layers: list[Layer], norm: Any, pools: Iterable[list[Tensor]], x: Tensor, step: Step) -> Tensor:
    rows, residual = x.flatten(0, 1), None
    for layer, pool in zip(layers, pools, strict=True):
        rows, residual = layer(rows, residual, step, pool)
    return normalised(norm, rows, residual)[0]


class Decoder:
    """A call that it cannot take goes to the model's own `forward`."""

    def __init__(self, base: Any) -> None:
        self._base = base
        self._positional = list(inspect.signature(type(base).forward).parameters)[1:]
        if "cache" not in self._positional:
            raise InputError(f"transformers {__version__} is too old. Install 5.27 or later.")
        self._build()

    def _build(self) -> None:
        base = self._base
        dtype = base.norm.weight.dtype
        if dtype not in _DTYPES:
            raise InputError(f"the model is {dtype}. Load it with dtype=torch.bfloat16 or torch.float16.")
        devices = {parameter.device for parameter in base.parameters()}
        if len(devices) > 1 or torch.device("meta") in devices:
            raise InputError("the model is split among devices, or offloaded. Load it onto one.")
        if base.config.hidden_act != "silu" or getattr(base.config, "sliding_window", None):
            raise InputError("only a model with SiLU and no sliding window can be switched")
        with torch.inference_mode(False):
            for parameter in base.parameters():
                if parameter.data_ptr() % 16 != 0:  # As one may be that is mapped from its file.
                    parameter.data = parameter.data.clone()
            self._layers = [Layer(layer, dtype) for layer in base.layers]
        self._built_for = Snapshot(base)
        self._weights = [each.data for each in (*base.parameters(), *base.buffers())]

    def _takes(self, given: dict[str, Any]) -> bool:
        mask, cache, config = given.get("attention_mask"), given.get("cache"), self._base.config
        return bool(
            not torch.is_grad_enabled()
            and not self._base.training
            and self._base.norm.weight.dtype in _DTYPES
            and config.num_hidden_layers == len(self._base.layers)
            and getattr(config, "is_causal", True)
            and given.keys() <= {*_KNOWN, *_EXTRA_OUTPUTS}
            and not any(given.get(name, getattr(config, name, False)) for name in _EXTRA_OUTPUTS)
            and given.get("return_dict", config.return_dict)
            and ("input_ids" in given) != ("inputs_embeds" in given)
            and (mask is None or (isinstance(mask, Tensor) and mask.dim() == 2))
            # Positions that start again would mark packed sequences.
            and (mask is not None or cache is not None or "position_ids" not in given)
            and (cache is None or (type(cache) is DynamicCache and not cache.offloading))
            and (cache is None or all(type(layer) is DynamicLayer for layer in cache.layers))
        )

    def _hidden_states(self, x: Tensor, cache: Any, mask: Tensor | None, positions: Tensor | None) -> Tensor:
        base, (batch, count, _), held = self._base, x.shape, cache.get_seq_length()
        if mask is not None and mask.shape != (batch, held + count):
            raise InputError(f"attention_mask is {tuple(mask.shape)}, but must be {(batch, held + count)}")
        # A caller who is capturing would miss the launches of a graph of ours.
        may_replay = not (x.is_cuda and torch.cuda.is_current_stream_capturing())
        graph = _GRAPHS.pop(cache, None) if may_replay else None
        hidden = None
        # A replay goes first, so the GPU works while the host checks the model and extends the cache.
        if (
            graph is not None
            and graph.weights is self._weights
            and graph.continues(cache, x, held)
            # A capture would call modules that may have changed.
            and (graph.replay is not None or self._built_for.is_current())
        ):
            hidden = graph(x, held, mask, positions)
        if not self._built_for.is_current():
            self._build()
            hidden = None
        if graph is not None and hidden is not None:
            for layer in cache.layers:
                advance(layer)
        else:
            # Bad positions or a bad mask must fail before the cache has grown.
            step = Step(base.rotary_emb, x, batch * (held + count))
            step.prepare(held, mask, positions)
            heads, size = base.config.num_key_value_heads, base.layers[0].self_attn.head_dim
            like = x.new_empty(()).expand(batch, count, heads, size)
            # Each is made as its layer is reached, while the GPU runs those before.
            lazily = (extend(layer, like) for layer in cache.layers)
            if not (may_replay and count == 1 and all(layer.is_taken for layer in self._layers)):
                return _run(self._layers, base.norm, lazily, x, step)
            pools = list(lazily)
            stack = functools.partial(_run, self._layers, base.norm, pools)
            step = Step(base.rotary_emb, x, min(len(each) for pool in pools for each in pool))
            graph = DecodeGraph(stack, x, step, self._weights, fixed_rope(base) is not None)
            hidden = graph(x, held, mask, positions)
        graph.note(cache)
        _GRAPHS[cache] = graph
        return hidden

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        base = self._base
        named = dict(zip(self._positional, arguments, strict=False)) | keywords
        given = {name: value for name, value in named.items() if value is not None}
        if not self._takes(given):
            return type(base).forward(base, *arguments, **keywords)
        return self._forward(given)

    # It compares addresses, which cannot be traced, and has a graph of its own.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _forward(self, given: dict[str, Any]) -> Any:
        base = self._base
        cache = given["cache"] if "cache" in given else DynamicCache()
        cache.layers += [DynamicLayer() for _ in range(len(cache.layers), len(base.layers))]
        x = given["inputs_embeds"] if "inputs_embeds" in given else base.embed_tokens(given["input_ids"])
        hidden: Any = self._hidden_states(x, cache, given.get("attention_mask"), given.get("position_ids"))
        is_kept = "cache" in given or given.get("use_cache", base.config.use_cache)
        result = MoeModelOutputWithPast if base.config.model_type == "qwen3_moe" else BaseModelOutputWithPast
        return result(last_hidden_state=hidden.view_as(x), cache=cache if is_kept else None)
