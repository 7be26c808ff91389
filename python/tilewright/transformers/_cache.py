"""A layer of transformers' `DynamicCache` as a pool that grows without being copied at every step.

The layer's own tensors are views of the pool, so whatever transformers does to them still works.
"""

from typing import Any

from torch import Tensor

from tilewright._native import InputError

_LEAST_TOKENS = 256


class _Pool:
    """Rows that have been written never change, since copies of the cache may still show them."""

    def __init__(self, rows: Tensor) -> None:
        """Of [tokens, batch, heads, size]."""
        self.slots = rows.flatten(0, 1)
        self.capacity, self.written = len(rows), 0
        self._by_request = rows.permute(1, 2, 0, 3)

    def prefix(self, tokens: int) -> Tensor:
        """As transformers' [batch, heads, tokens, size]."""
        return self._by_request.narrow(2, 0, tokens)


def ends_at(layer: Any, held: int) -> bool:
    """Whether the layer's pools have just so many tokens. A copy of the cache may have added one."""
    return bool(layer.tilewright_keys.written == held == layer.tilewright_values.written)


def advance(layer: Any) -> None:
    """`extend` by one token that has room, without its checks, which would outlast a step on a GPU."""
    keys, values = layer.tilewright_keys, layer.tilewright_values
    keys.written = values.written = keys.written + 1
    layer.keys, layer.values = keys.prefix(keys.written), values.prefix(values.written)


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
        is_current = pool is not None and old.is_set_to(pool.prefix(pool.written))
        if pool is None or not is_current or pool.capacity < held + count:
            pool = _Pool(new.new_empty(max((held + count) * 5 // 4, _LEAST_TOKENS), batch, heads, size))
            if held > 0:
                pool.prefix(held).copy_(old)
        pool.written = held + count
        setattr(layer, f"tilewright_{name}", pool)
        setattr(layer, name, pool.prefix(pool.written))
        slots.append(pool.slots)
    return slots
