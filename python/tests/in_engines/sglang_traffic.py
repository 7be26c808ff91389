"""Prints what each decode step of a whole SGLang reads, and whether our kernels read it.

A step reads the weights, its adapters and its requests' part of the KV cache. A tensor is ours only if one of
our kernels got it in that step, or in the graph that the step replays. Every expert counts as chosen.
"""

import functools
import json

import torch
from sglang.srt.plugins.hook_registry import HookRegistry, HookType

from tilewright._native import for_torch

_launched, _captured = set(), set()


def _spy(kernel, *operands, **options):
    is_capturing = torch.cuda.is_available() and torch.cuda.is_current_stream_capturing()
    tensors = [each for each in (*operands, *options.values()) if isinstance(each, torch.Tensor)]
    (_captured if is_capturing else _launched).update(each.data_ptr() for each in tensors)
    return kernel(*operands, **options)


def _reads(runner, batch):
    """Each tensor's name, the tensor, and how many of its rows are read."""
    config = runner.model_config.hf_config
    for name, weight in runner.model.named_parameters():
        is_looked_up = "embed_tokens" in name and not config.tie_word_embeddings
        yield name, weight, batch.batch_size if is_looked_up else len(torch.atleast_1d(weight))
    adapters = runner.lora_manager.memory_pool
    for layer in range(config.num_hidden_layers):
        for name, cache in zip("kv", runner.token_to_kv_pool.get_kv_buffer(layer), strict=True):
            yield f"{name}_cache.{layer}", cache, int(batch.seq_lens.sum())
        for name, buffers in (("A", adapters.A_buffer), ("B", adapters.B_buffer)):
            for module, layers in buffers.items():
                yield f"lora_{name}.{layer}.{module}", layers[layer], len(set(batch.lora_ids) - {None})


def _forward(forward, runner, batch, *others, **keywords):
    if not batch.forward_mode.is_decode():
        return forward(runner, batch, *others, **keywords)
    reads = list(_reads(runner, batch))
    _launched.clear()
    result = forward(runner, batch, *others, **keywords)
    ours = _captured if result.can_run_graph else _launched
    step = {"is_replay": result.can_run_graph, "ours": {}, "theirs": {}}
    for name, tensor, rows in reads:
        side = "ours" if tensor.data_ptr() in ours else "theirs"
        step[side][name] = rows * torch.atleast_1d(tensor)[0].nbytes
    print("\ndecode step:", json.dumps(step), flush=True)
    return result


for _name in dir(for_torch):
    if _name.endswith(("matmul", "linear", "moe", "attention", "shrink", "expand")):
        setattr(for_torch, _name, functools.partial(_spy, getattr(for_torch, _name)))
HookRegistry.register("sglang.srt.model_executor.model_runner.ModelRunner.forward", _forward, HookType.AROUND)
