"""A layer of transformers' `DynamicCache` as a pool that grows without being copied at every step.

The layer's own tensors are views of the pool, so whatever transformers does to them still works.
"""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from tilewright._native import InputError

_LEAST_TOKENS = 256


def _prefix(pool: Tensor, tokens: int) -> Tensor:
    """[tokens, batch, heads, size] as transformers' [batch, heads, tokens, size]."""
    return pool[:tokens].permute(1, 2, 0, 3)


@dataclass
class _Pool:
    """Rows that have been written never change, since copies of the cache may still show them."""

    rows: Tensor
    written: int = 0


def has_room(layer: Any) -> bool:
    """Whether the token after those that `extend` left in the layer would go into the same pools."""
    held, keys, values = layer.keys.shape[2], layer.tilewright_keys, layer.tilewright_values
    return bool(held == keys.written == values.written and held < min(len(keys.rows), len(values.rows)))


def extend(layer: Any, new: Tensor) -> list[Tensor]:
    """Makes room for keys like `new`[batch, tokens, heads, size].

    Token t of request b has the slot t * batch + b.
    """
    batch, count, heads, size = new.shape
    held = layer.get_seq_length()
    if held > 0 and len(layer.keys) != batch:
        raise InputError(f"the cache has {len(layer.keys)} requests, and the input {batch}")
    if not layer.is_initialized:
        layer.lazy_initialization(new, new)
    slots = []
    for name in ("keys", "values"):
        pool, old = getattr(layer, f"tilewright_{name}", None), getattr(layer, name)
        # Beam search, for one, replaces the tensors.
        is_current = pool is not None and old.is_set_to(_prefix(pool.rows, pool.written))
        if pool is None or not is_current or len(pool.rows) < held + count:
            pool = _Pool(new.new_empty(max((held + count) * 5 // 4, _LEAST_TOKENS), batch, heads, size))
            if held > 0:
                _prefix(pool.rows, held).copy_(old)
        pool.written = held + count
        setattr(layer, f"tilewright_{name}", pool)
        setattr(layer, name, _prefix(pool.rows, pool.written))
        slots.append(pool.rows.flatten(0, 1))
    return slots
