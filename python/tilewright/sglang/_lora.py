"""SGLang's csgmv LoRA back end, which is its default, on our kernels. Its tables are ours."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from typing import Any

from sglang.srt.lora.backend.chunked_backend import ChunkedSgmvLoRABackend
from sglang.srt.lora.backend.lora_registry import LORA_SUPPORTED_BACKENDS, register_lora_backend
from torch import Tensor

from tilewright._engines.choice import HALVES, NOT_HALVES, report, takes
from tilewright.sglang import chunked_sgmv_lora_expand_forward, chunked_sgmv_lora_shrink_forward

_MOST_RANK, _MOST_SLICES = 256, 3


def _takes(x: Tensor, weights: Tensor, rank: int, slices: int) -> bool:
    objections = {
        NOT_HALVES: x.dtype not in HALVES,
        "the adapters' type is not the activations'": weights.dtype != x.dtype,
        f"the rank is over {_MOST_RANK}": rank > _MOST_RANK,
        f"a layer fuses over {_MOST_SLICES} projections": slices > _MOST_SLICES,
    }
    return takes("LoRA", x.device.type, objections)


class TilewrightLoRABackend(ChunkedSgmvLoRABackend):
    def run_lora_a_sgemm(
        self,
        x: Tensor,
        weights: Tensor,
        pruned_batch_info: Any = None,
        stack_num: int = 1,
        *others: Any,
        **keywords: Any,
    ) -> Tensor:
        if not _takes(x, weights, weights.shape[1] // stack_num, stack_num):
            return super().run_lora_a_sgemm(x, weights, pruned_batch_info, stack_num, *others, **keywords)
        return chunked_sgmv_lora_shrink_forward(x, weights, pruned_batch_info or self.batch_info, stack_num)

    def run_lora_b_sgemm(
        self,
        x: Tensor,
        weights: Tensor,
        output_offset: Tensor,
        base_output: Tensor | None = None,
        pruned_batch_info: Any = None,
        *others: Any,
        **keywords: Any,
    ) -> Tensor:
        if not _takes(x, weights, weights.shape[2], len(output_offset) - 1):
            operands = (x, weights, output_offset, base_output, pruned_batch_info)
            return super().run_lora_b_sgemm(*operands, *others, **keywords)
        batch, on_host = pruned_batch_info or self.batch_info, keywords.get("output_offset_cpu")
        return chunked_sgmv_lora_expand_forward(x, weights, batch, output_offset, 0, base_output, on_host)

    def run_qkv_lora(
        self,
        x: Tensor,
        qkv_lora_a: Tensor,
        qkv_lora_b: Tensor,
        output_offset: Tensor,
        max_qkv_out_dim: int,
        base_output: Tensor | None = None,
        n_slices: int = 3,
        *others: Any,
        **keywords: Any,
    ) -> Tensor:
        if not _takes(x, qkv_lora_b, qkv_lora_b.shape[2], n_slices):
            operands = (x, qkv_lora_a, qkv_lora_b, output_offset, max_qkv_out_dim, base_output, n_slices)
            return super().run_qkv_lora(*operands, *others, **keywords)
        narrow = self.run_lora_a_sgemm(x, qkv_lora_a, stack_num=n_slices)
        return self.run_lora_b_sgemm(narrow, qkv_lora_b, output_offset, base_output, **keywords)

    def run_gate_up_lora(
        self,
        x: Tensor,
        gate_up_lora_a: Tensor,
        gate_up_lora_b: Tensor,
        output_offset: Tensor,
        base_output: Tensor | None = None,
        *others: Any,
        **keywords: Any,
    ) -> Tensor:
        operands = (x, gate_up_lora_a, gate_up_lora_b, output_offset)
        return self.run_qkv_lora(*operands, gate_up_lora_b.shape[1] // 2, base_output, 2, *others, **keywords)


def _reporting(name: str, find: Any) -> Any:
    def find_class() -> Any:
        report("LoRA", f"--lora-backend is {name}, and we stand in only for csgmv")
        return find()

    return find_class


def register() -> None:
    for name, find in list(LORA_SUPPORTED_BACKENDS.items()):
        register_lora_backend(name)(_reporting(name, find))
    register_lora_backend("csgmv")(lambda: TilewrightLoRABackend)
