"""The tables that all layers share in one forward pass."""

from typing import Any

import torch
from torch import Tensor


class Step:
    """They are written in place, and from a length on the device, so that a graph can write them."""

    def __init__(self, rotary: Any, x: Tensor, slots: int) -> None:
        """For tokens like `x`, whose requests have up to `slots` tokens in all."""
        self._rotary = rotary
        self.batch, self._count, _ = x.shape
        with torch.inference_mode(False):
            self._places = torch.arange(slots, device=x.device)
            self._edges = torch.arange(self.batch + 1, device=x.device, dtype=torch.int32)
            self._from_end = (
                torch.arange(-self._count, 0, device=x.device) * self.batch + self._edges[:-1, None]
            )
            self._length = self._places.new_empty(())
            self._is_masked = self._places.new_empty(slots, dtype=torch.bool)
            self.rows = torch.arange(self.batch * self._count, device=x.device)
            self.qo_indptr = self._edges * self._count
            self.slots, self.kv_indptr, self.kv_indices = map(
                torch.empty_like, (self.rows, self._edges, self._places)
            )
            self.cos_sin = x.new_empty(0, dtype=torch.float32)

    def follow(self, held: int, mask: Tensor | None) -> None:
        """Says what the new tokens come after."""
        length = held + self._count
        self._length.fill_(length)
        if mask is None:
            self._is_masked.zero_()
        else:
            torch.logical_not(mask, out=self._is_masked.as_strided(mask.shape, (length, 1)))

    def write(self, positions: Tensor) -> None:
        batch, length = self.batch, self._length
        torch.add(self._from_end.flatten(), length, alpha=batch, out=self.slots)
        torch.mul(self._edges, length, out=self.kv_indptr)
        # Place b * length + t has the slot t * batch + b. Those after the last request are not read.
        torch.add(self._places // length, self._places % length, alpha=batch, out=self.kv_indices)
        self.kv_indices.masked_fill_(self._is_masked, -1)
        # The first argument gives only the type of the result.
        turns = self._rotary(self.cos_sin.new_empty(0), positions)
        halves = [each.chunk(2, -1)[0].expand(batch, self._count, -1).flatten(0, 1) for each in turns]
        torch.cat(halves, -1, out=self.cos_sin)

    def prepare(self, held: int, mask: Tensor | None, positions: Tensor | None) -> None:
        """Without a graph."""
        self.follow(held, mask)
        if positions is None:
            positions = torch.arange(held, held + self._count, device=self.rows.device)[None]
        self.write(positions)
