"""Log-probabilities of tokens."""

import torch
from torch import Tensor

from tilewright import _native
from tilewright.torch._ops import extent, product_like, register


def _logprobs_like(logits: Tensor, ids: Tensor, top_k: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    rows = extent("logits", logits, 2, 0)
    if not 0 <= top_k <= logits.shape[1]:
        raise _native.InputError(f"top_k is {top_k}, and the vocabulary has {logits.shape[1]} tokens")
    return (
        logits.new_empty(extent("ids", ids, 1, 0), dtype=torch.float32),
        product_like(logits, top_k, torch.float32),
        product_like(logits, top_k, torch.int32),
        logits.new_empty(rows, dtype=torch.int32),
    )


def _token_logprobs(
    logits: Tensor, temperatures: Tensor, indptr: Tensor, ids: Tensor, top_k: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    results = _logprobs_like(logits, ids, top_k)
    scratch = logits.new_empty(_native.token_logprobs_scratch_bytes(*logits.shape), dtype=torch.int8)
    _native.token_logprobs(logits, temperatures, indptr, ids, *results, scratch)
    return results


register(
    "token_logprobs",
    "(Tensor logits, Tensor temperatures, Tensor indptr, Tensor ids, int top_k)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    _token_logprobs,
    lambda logits, temperatures, indptr, ids, top_k: _logprobs_like(logits, ids, top_k),
)


def token_logprobs(
    logits: Tensor, temperatures: Tensor, indptr: Tensor, ids: Tensor, top_k: int = 0
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The log-probabilities of `ids`; those of each row's top k, and their ids; and which rows had a NaN.

    Row m of logits[M, V] asks for `ids[indptr[m] : indptr[m + 1]]`. Both are int32, and both may be empty.
    """
    run = torch.ops.tilewright.token_logprobs if torch.compiler.is_compiling() else _token_logprobs
    requested, top_logprobs, top_ids, had_nan = run(logits, temperatures, indptr, ids, top_k)
    return requested, top_logprobs, top_ids, had_nan
