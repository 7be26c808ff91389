"""16-bit linear layers, of which only small batches are worth taking from cuBLAS."""

import torch
from torch import Tensor

from tilewright import torch as kernels
from tilewright._engines.choice import HALVES, NOT_INVARIANT, takes
from tilewright.torch._operands import product_like
from tilewright.torch._ops import op

_MOST_ROWS = 255
DENSE = f"16-bit linear layers, for up to {_MOST_ROWS} rows"


def _are_plain(x: object, weight: Tensor) -> bool:
    is_matrix = type(weight.data) is Tensor and weight.dim() == 2
    return is_matrix and isinstance(x, Tensor) and x.dtype == weight.dtype and x.dtype in HALVES


def takes_dense(x: Tensor, weight: Tensor, bias: Tensor | None, is_deterministic: bool, is_own: bool) -> bool:
    objections = {
        NOT_INVARIANT: is_deterministic,
        "the engine has a kernel of its own for the layer": is_own,
        "cuBLAS adds a bias in the same launch": bias is not None,
        "the operands are not plain matrices, both of bf16 or of f16": not _are_plain(x, weight),
    }
    return takes(DENSE, weight.device.type, objections)


@op(lambda x, weight, **_: product_like(x, weight.shape[0], x.dtype))
def _engine_linear(x: Tensor, weight: Tensor) -> Tensor:
    """An op, since vLLM runs one traced graph for every batch size."""
    if x.numel() > _MOST_ROWS * x.shape[-1]:
        return torch.nn.functional.linear(x, weight)
    return kernels.matmul(x, weight.T)


def linear(x: Tensor, weight: Tensor) -> Tensor:
    return _engine_linear(x, weight.data)  # An engine's subclass of Parameter would cost a dispatch.
