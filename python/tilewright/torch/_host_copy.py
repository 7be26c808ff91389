"""Integers that the host needs, from a tensor on a GPU. Reading waits for the GPU, and cannot be captured."""

import torch
from torch import Tensor

from tilewright._native import InputError
from tilewright.torch._schema import HostIntegers

_KEPT = "tilewright_host_copy"


def read(name: str, integers: HostIntegers) -> list[int]:
    """A copy is kept on the tensor, and serves until PyTorch changes that."""
    if not isinstance(integers, Tensor):
        return list(integers)
    if not integers.is_cuda:
        return list(integers.tolist())
    has_version = not integers.is_inference()
    state = (integers._version if has_version else None, integers.data_ptr())
    kept_state, values = getattr(integers, _KEPT, (None, []))
    if kept_state == state and has_version:
        return values
    if not torch.cuda.is_current_stream_capturing():
        values = integers.tolist()
        setattr(integers, _KEPT, (state, values))
    elif kept_state != state:
        raise InputError(
            f"{name} on a GPU cannot be read in a capture. Give a list, or make a call before it."
        )
    return values


def distrust(integers: HostIntegers) -> None:
    """Compiled code reuses its tensors, and gives them no new version."""
    if hasattr(integers, _KEPT) and not torch.cuda.is_current_stream_capturing():
        delattr(integers, _KEPT)
