"""vLLM's unquantised linear layers. They have no table of kernels, so the layers are replaced."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor
from vllm import envs
from vllm.model_executor.kernels.linear import LinearKernel, _get_linear_backend
from vllm.model_executor.layers import linear
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead, UnquantizedEmbeddingMethod

from tilewright._engines import dense
from tilewright._engines.choice import report
from tilewright.vllm._layers import after_building


def _apply(theirs: Callable[..., Tensor], layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
    is_own = getattr(layer, "use_skinny_gemm", False)
    if dense.takes_dense(x, layer.weight, bias, envs.VLLM_BATCH_INVARIANT, is_own):
        return dense.linear(x, layer.weight)
    return theirs(layer, x, bias)


def _report_quantised(layer: Any) -> None:
    """Our kernels say nothing where vLLM does not ask them."""
    method = getattr(layer, "scheme", None) or layer.quant_method
    chosen = [type(each) for each in vars(method).values() if isinstance(each, LinearKernel)]
    if not any(each.__module__.startswith("tilewright.") for each in chosen):
        reason = f"vLLM chose {chosen[0].__name__}" if chosen else "vLLM takes no other kernel for them"
        report(f"linear layers of {type(method).__name__}", reason)


def _adjust(layer: Any) -> None:
    method = layer.quant_method
    if type(method) not in (linear.UnquantizedLinearMethod, UnquantizedEmbeddingMethod):
        _report_quantised(layer)
    elif (backend := _get_linear_backend(quantization="unquantized")) != "auto":
        report(dense.DENSE, f"--linear-backend is {backend}")
    else:
        method.apply = functools.partial(_apply, method.apply)


def register() -> None:
    for base in (
        linear.ReplicatedLinear,
        linear.ColumnParallelLinear,
        linear.MergedColumnParallelLinear,
        linear.QKVParallelLinear,
        linear.RowParallelLinear,
        ParallelLMHead,
    ):
        after_building(base, _adjust)
