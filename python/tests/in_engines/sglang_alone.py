"""SGLang's Python without its compiled packages. Import it first, in every process.

SGLang then runs its PyTorch and Triton code, on a GPU too. FlashAttention-3 is played by a reference.
"""

import importlib.abc
import importlib.machinery
import os
import sys
from unittest import mock

import torch

_ABSENT = ("sgl_kernel", "sgl_fa3", "xgrammar", "openai_harmony")


class _Missing(type):
    """A class, so that it can be subclassed and named in annotations."""

    def __getattr__(cls, name):
        return _missing(name)

    def __call__(cls, *arguments, **keywords):
        if cls.__name__[0].isupper():  # SGLang builds some grammars as it is imported.
            return cls
        raise NotImplementedError(f"{cls.__name__} is in a package that these tests do without")


def _missing(name):
    if name == "__get_pydantic_core_schema__":
        return lambda *_: {"type": "any"}
    if name.startswith("__"):
        raise AttributeError(name)
    return _Missing(name, (), {})


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] in _ABSENT or name in ("vllm", "vllm._custom_ops"):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module):
        module.__getattr__ = _missing


def flash_attention(q, k_cache, v_cache, page_table, cache_seqlens, cu_seqlens_q, softmax_scale, **options):
    """Causal `flash_attn_with_kvcache`, in f32."""
    out = q.new_zeros(*q.shape[:2], v_cache.shape[-1])
    if options.get("qv") is not None:
        q, k_cache = torch.cat([options["qv"], q], -1), torch.cat([v_cache, k_cache], -1)
    edges, left = cu_seqlens_q.tolist(), options.get("window_size", (-1, -1))[0]
    for pages, length, first, last in zip(page_table, cache_seqlens.tolist(), edges, edges[1:], strict=False):
        used = pages[: -(-length // k_cache.shape[1])]
        k, v = (
            each[used].flatten(0, 1)[:length].float().repeat_interleave(q.shape[1] // each.shape[2], 1)
            for each in (k_cache, v_cache)
        )
        scores = torch.einsum("qhd,khd->hqk", q[first:last].float(), k) * softmax_scale
        if cap := options.get("softcap"):
            scores = cap * (scores / cap).tanh()
        tokens = torch.arange(length, device=q.device)
        age = tokens[length - (last - first) :, None] - tokens
        scores = scores.masked_fill((age < 0) | (age > (length if left < 0 else left)), -torch.inf)
        if (sinks := options.get("sinks")) is not None:
            scores = torch.cat([scores, sinks.float()[:, None, None].expand(-1, last - first, 1)], -1)
        out[first:last] = torch.einsum("hqk,khd->qhd", scores.softmax(-1)[..., :length], v)
    return out


def _use_the_reference(backend, device_capability):
    backend._get_scheduler_metadata = backend._get_fa_runtime_policy = None
    backend._fa_kernels = {3: (_missing("flash_attn_varlen_func"), flash_attention)}


os.environ["SGLANG_UNIFIED_RADIX_TREE_CORE_BACKEND"] = "python"
if torch.cuda.is_available():  # Or its norms and rotations would compile CUDA of their own.
    os.environ["SGLANG_FORCE_FUSED_OP_BACKEND"] = "torch"
sys.meta_path.insert(0, _Finder())
with mock.patch("torch.version.cuda", None):  # SGLang remembers the answer.
    from sglang.srt.utils import is_cuda

    is_cuda()

from sglang.srt.layers.attention import attention_registry, flashattention_backend

flashattention_backend.FlashAttentionBackend._init_flash_attention_functions = _use_the_reference
attention_registry.get_device_capability = flashattention_backend.get_device_capability = lambda *_: (9, 0)
