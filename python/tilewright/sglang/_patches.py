"""Puts the drop-ins into a release of SGLang that has no plugins, each with SGLang's function behind it."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from tilewright import sglang
from tilewright._engines.choice import report
from tilewright._native import CacheMissError, Error


def _patch(module: Any, name: str, **fixed: Any) -> None:
    ours, theirs = getattr(sglang, name), getattr(module, name)

    @functools.wraps(ours)
    def either(*arguments: Any, **keywords: Any) -> Any:
        try:  # A drop-in refuses before it writes anything.
            return ours(*arguments, **keywords, **fixed)
        except CacheMissError:  # The user asked for this error.
            raise
        except (Error, NotImplementedError, TypeError):
            report(f"some calls of {name}", "our kernel refuses them")
        return theirs(*arguments, **keywords)

    setattr(module, name, either)
    report(name)


def _emptying_spare_segments(prepare: Callable[..., None]) -> Callable[..., None]:
    """These releases leave an earlier batch's segments after this one's."""

    @functools.wraps(prepare)
    def prepare_lora_batch(self: Any, *arguments: Any, **keywords: Any) -> None:
        prepare(self, *arguments, **keywords)
        info = self.batch_info
        if info.use_cuda_graph:
            info.seg_indptr[info.num_segments + 1 :] = info.seg_indptr[info.num_segments]

    return prepare_lora_batch


def enable() -> None:
    linear: Any = importlib.import_module("sglang.srt.layers.quantization.fp8_utils")
    lora: Any = importlib.import_module("sglang.srt.lora.backend.chunked_backend")
    if linear.w8a8_block_fp8_matmul_triton.__module__ == sglang.__name__:
        return
    _patch(linear, "w8a8_block_fp8_matmul_triton")
    _patch(linear, "per_token_group_quant_fp8", dtype=linear.fp8_dtype)
    _patch(lora, "chunked_sgmv_lora_shrink_forward")
    _patch(lora, "chunked_sgmv_lora_expand_forward")
    backend = lora.ChunkedSgmvLoRABackend
    backend.prepare_lora_batch = _emptying_spare_segments(backend.prepare_lora_batch)
