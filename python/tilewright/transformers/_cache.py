"""A layer of transformers' `DynamicCache` as a pool that grows without being copied at every step.

The layer's own tensors are views of the pool, so whatever transformers does to them still works.
"""

from typing import Any

from torch import Tensor

_LEAST_TOKENS = 256


def _prefix(pool: Tensor, tokens: int) -> Tensor:
    """[tokens, batch, heads, size] as transformers' [batch, heads, tokens, size]."""
    return pool[:tokens].permute(1, 2, 0, 3)


def extend(layer: Any, new: Tensor) -> list[Tensor]:
    """Makes room for keys like `new`[batch, tokens, heads, size]. Token t of request b has slot t * batch + b."""
    batch, count, heads, size = new.shape
    held = layer.get_seq_length()
    if not layer.is_initialized:
        layer.lazy_initialization(new, new)
    pools = vars(layer).setdefault("tilewright_pools", {})
    for name in ("keys", "values"):
        pool, old = pools.get(name), getattr(layer, name)
        # Beam search, for one, replaces the tensors.
        if pool is None or len(pool) < held + count or not old.is_set_to(_prefix(pool, held)):
            pool = pools[name] = new.new_empty(
                max((held + count) * 5 // 4, _LEAST_TOKENS), batch, heads, size
            )
            if held > 0:
                _prefix(pool, held).copy_(old)
        setattr(layer, name, _prefix(pool, held + count))
    return [pools[name].flatten(0, 1) for name in ("keys", "values")]
