"""Where a peer's grouped GEMM wants the rows of an MoE layer."""

from collections.abc import Callable

import torch


def places(
    chosen: torch.Tensor, experts: int, room: Callable[[torch.Tensor], torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each pair's row once they are sorted by expert, and each expert's number of rows with their padding."""
    owners = chosen.flatten().long()
    counts = owners.bincount(minlength=experts)
    padded = room(counts)
    earlier_padding = (padded - counts).cumsum(0) - (padded - counts)
    return owners.argsort(stable=True).argsort() + earlier_padding[owners], padded
