"""Our decode attention inside the back end that SGLang has chosen.

Only the call of its kernel changes. Prefill, writing the cache, the page tables and what CUDA graphs need of
them stay its own, as does the name by which models choose their paths.
"""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

import functools
from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.layers.attention.attention_registry import ATTENTION_BACKENDS, register_attention_backend
from torch import Tensor

from tilewright import torch as kernels
from tilewright._engines import any_given
from tilewright._engines.choice import HALVES, UNKNOWN_OPTION, Objections, report, takes
from tilewright.sglang import _is_deterministic
from tilewright.torch._operands import native

_DECODE = "decode attention"
_CACHE_TYPES = (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz)
_MOST_KEY, _MOST_VALUE, _MOST_SLOTS, _MOST_ENTRIES = 576, 512, 2**30 - 1, 2**31 - 1
_MOST_MLA_HEADS = 16
_NOT_BY_SLOT = "the cache is not laid out by slot"


def _takes(q: Tensor, k: Tensor, v: Tensor, objections: Objections, slower: str = "") -> bool:
    shared = {
        "in a deterministic engine it must give the bits of SGLang's prefill": _is_deterministic(),
        "the queries are neither bf16 nor f16": q.dtype not in HALVES,
        "the cache has another type": k.dtype not in (q.dtype, *_CACHE_TYPES) or v.dtype != k.dtype,
        "the heads are too large": k.shape[-1] > _MOST_KEY or v.shape[-1] > _MOST_VALUE,
        "the cache is too large": k.shape[:-2].numel() > _MOST_SLOTS,
    }
    return takes(_DECODE, q.device.type, {**shared, **objections}, slower)


def _row_starts(rows: int, step: int, device: torch.device) -> Tensor:
    return torch.arange(0, (rows + 1) * step, step, dtype=torch.int32, device=device)


def _is_paged_by_slot(cache: Tensor) -> bool:
    return cache.dim() == 4 and bool(
        cache.shape[1] == 1 or cache.stride(0) == cache.shape[1] * cache.stride(1)
    )


def _follows(tail: Tensor, head: Tensor) -> bool:
    """Whether the two are the parts of one matrix's rows. `torch.compile` can tell only by their strides."""
    if tail.stride() != head.stride() or head.stride(0) < head.shape[1] * (head.shape[-1] + tail.shape[-1]):
        return False
    return bool(
        torch.compiler.is_compiling() or tail.storage_offset() == head.storage_offset() + head.shape[-1]
    )


class _FlashAttention:
    """Has the signature of FlashAttention-3's `flash_attn_with_kvcache`, as SGLang calls it."""

    _READ = frozenset(
        [
            "q",
            "qv",
            "k_cache",
            "v_cache",
            "page_table",
            "cache_seqlens",
            "softmax_scale",
            "causal",
            "window_size",
            "softcap",
            "sinks",
        ]
    )
    # They follow from the others, or only say how FlashAttention shares its work.
    _UNREAD = frozenset(
        [
            "cu_seqlens_q",
            "cu_seqlens_k_new",
            "max_seqlen_q",
            "max_seqlen_k",
            "num_splits",
            "scheduler_metadata",
            "pack_gqa",
            "ver",
        ]
    )
    _KNOWN = _READ | _UNREAD

    def __init__(self, theirs: Callable[..., Any]) -> None:
        self._theirs = theirs
        self._latest: dict[tuple[int, int], Tensor] = {}
        self._captured: dict[int, Tensor] = {}

    def _starts(self, rows: int, step: int, device: torch.device) -> Tensor:
        """All layers share one, which saves each a launch."""
        if torch.compiler.is_compiling():
            return _row_starts(rows, step, device)
        is_capturing = device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        starts = self._latest.get((rows, step))
        if starts is None:
            starts = _row_starts(rows, step, device)
            if not is_capturing:  # Or it has no values until a replay.
                self._latest = {(rows, step): starts}
        elif is_capturing:  # The graph reads it for as long as the engine runs.
            self._captured[id(starts)] = starts
        return starts

    def _takes(self, call: dict[str, Any]) -> bool:
        q, k, v, table = call["q"], call["k_cache"], call["v_cache"], call["page_table"]
        left, right = call.get("window_size", (-1, -1))
        is_mla = call.get("qv") is not None
        others = [value for name, value in call.items() if name not in self._KNOWN]
        objections = {
            UNKNOWN_OPTION: any_given(*others) or (left >= 0 and right > 0),
            _NOT_BY_SLOT: not (_is_paged_by_slot(k) and _is_paged_by_slot(v)),
            "a token's latent and positional parts lie apart": is_mla and not _follows(k, v),
            "the page table is too large, or strided": table.stride(1) != 1
            or table.stride(0) < table.shape[1]
            or len(table) * table.stride(0) > _MOST_ENTRIES,
        }
        is_slower = is_mla and q.shape[1] > _MOST_MLA_HEADS
        slower = f"MLA with over {_MOST_MLA_HEADS} heads on a GPU is slower" if is_slower else ""
        return _takes(q, k, v, objections, slower)

    def __call__(self, *arguments: Any, **call: Any) -> Any:
        table: Any = call.get("page_table")
        is_decode = not arguments and call.get("max_seqlen_q") == 1 and table is not None
        if not (is_decode and len(call["q"]) == len(table) > 0 and self._takes(call)):
            return self._theirs(*arguments, **call)
        q, k, v = call["q"], call["k_cache"].flatten(0, 1), call["v_cache"].flatten(0, 1)
        if call.get("qv") is not None:
            q = torch.cat([call["qv"], q], -1)
            k = v.as_strided((*v.shape[:2], q.shape[-1]), v.stride())
        rows, step = len(table), table.stride(0)
        return kernels.decode_attention(
            q,
            k,
            v,
            self._starts(rows, step, q.device),
            table.as_strided(((rows - 1) * step + table.shape[1],), (1,)),
            call["softmax_scale"],
            float(call.get("softcap") or 0),
            kv_lengths=call["cache_seqlens"],
            page_size=call["k_cache"].shape[1],
            window=call.get("window_size", (-1, -1))[0] + 1,
            sinks=call.get("sinks"),
        )


def _triton(theirs: Callable[..., None]) -> Callable[..., None]:
    """For `decode_attention_fwd`, which `torch.compile` does not enter."""

    def attend(q: Tensor, k: Tensor, v: Tensor, out: Tensor, *others: Any, **options: Any) -> None:
        starts, slots, *_, scale, k_scale, v_scale = others
        extras = [options.get(name) for name in ("score_mod", "lse_out", "gate_sink")]
        objections = {
            UNKNOWN_OPTION: any_given(*extras) or options.get("xai_temperature_len", -1) > 0,
            "the result has a type of its own": out.dtype != q.dtype,
            "a 16-bit cache has scales": k.dtype == q.dtype and (k_scale, v_scale) != (1, 1),
            _NOT_BY_SLOT: k.dim() != 3,
        }
        if not _takes(q, k, v, objections):
            theirs(q, k, v, out, *others, **options)
            return
        scratch = q.new_empty(native.decode_attention_scratch_bytes(q.shape[1], v.shape[2]), dtype=torch.int8)
        native.decode_attention(
            *(q, k, v, starts[: len(q) + 1], slots, out, scratch),
            scale=scale,
            logit_cap=options.get("logit_cap", 0.0),
            sinks=options.get("sinks"),
            k_scale=k_scale,
            v_scale=v_scale,
        )

    uncompiled: Callable[..., None] = torch.compiler.disable(attend)
    return uncompiled


def _torch_native(theirs: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For `_run_sdpa_forward_decode`, which no graph captures."""

    def attend(q: Tensor, out: Tensor, k: Tensor, v: Tensor, *tables: Any, **options: Any) -> Tensor:
        slots, requests, lengths, encoder_lengths = tables
        if not _takes(q, k, v, {UNKNOWN_OPTION: encoder_lengths is not None, _NOT_BY_SLOT: k.dim() != 3}):
            return theirs(q, out, k, v, *tables, **options)
        table, window = slots[requests, : int(lengths.max())], options["sliding_window_size"]
        result = kernels.decode_attention(
            *(
                q,
                k,
                v,
                _row_starts(len(table), table.shape[1], q.device),
                table.flatten(),
                options["scaling"],
            ),
            kv_lengths=lengths.int(),
            window=0 if window is None else window + 1,
        )
        return out.copy_(result)

    return attend


# For each back end, the attribute through which it calls its kernel, and what wraps that.
_KERNELS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "fa3": ("flash_attn_with_kvcache", _FlashAttention),
    "triton": ("decode_attention_fwd", _triton),
    "torch_native": ("_run_sdpa_forward_decode", _torch_native),
}


def _build(name: str, build: Callable[[Any], Any], runner: Any) -> Any:
    backend = build(runner)
    if name in _KERNELS and hasattr(backend, _KERNELS[name][0]):
        attribute, wrap = _KERNELS[name]
        setattr(backend, attribute, wrap(getattr(backend, attribute)))
        report("prefill attention", "our kernel is slower")
    else:
        report("attention", f"its back end is {name}, and we decode only in {', '.join(_KERNELS)}")
    return backend


def register() -> None:
    for name, build in list(ATTENTION_BACKENDS.items()):
        register_attention_backend(name)(functools.partial(_build, name, build))
