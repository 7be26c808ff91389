"""Log-probabilities of tokens."""

import torch
from torch import Tensor

from tilewright._native import InputError
from tilewright.torch._operands import extent, native, product_like
from tilewright.torch._ops import op
from tilewright.torch._schema import BatchInt, Config


def _logprobs_like(
    logits: Tensor, ids: Tensor, top_k: int, **_: object
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    rows = extent("logits", logits, 2, 0)
    if not 0 <= top_k <= logits.shape[1]:
        raise InputError(f"top_k is {top_k}, and the vocabulary has {logits.shape[1]} tokens")
    return (
        logits.new_empty(extent("ids", ids, 1, 0), dtype=torch.float32),
        product_like(logits, top_k, torch.float32),
        product_like(logits, top_k, torch.int32),
        logits.new_empty(rows, dtype=torch.int32),
    )


@op(_logprobs_like)
def token_logprobs(
    logits: Tensor,
    temperatures: Tensor,
    indptr: Tensor,
    ids: Tensor,
    top_k: BatchInt = 0,
    *,
    config: Config = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The log-probabilities of `ids`; those of each row's top k, and their ids; and which rows had a NaN.

    Row m of logits[M, V] asks for `ids[indptr[m] : indptr[m + 1]]`. Both are int32, and both may be empty.
    """
    results = _logprobs_like(logits, ids, top_k)
    scratch = logits.new_empty(native.token_logprobs_scratch_bytes(*logits.shape), dtype=torch.int8)
    native.token_logprobs(logits, temperatures, indptr, ids, *results, scratch, config=config)
    return results
