"""The decode steps of one cache as CUDA graphs, which serve until the cache outgrows its pools."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from tilewright.transformers._cache import ends_at
from tilewright.transformers._step import Step

Stack: TypeAlias = Callable[[Tensor, Step], Tensor]
"""From a step's embeddings to its last hidden states."""


def _capture(work: Callable[[], Any], device: torch.device) -> Callable[[], Any]:
    """Gives the replay, which on the CPU is the work itself."""
    if device.type != "cuda":
        return work
    graph = torch.cuda.CUDAGraph()
    with (
        torch.cuda.device(device),
        torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"),
    ):
        result = work()

    def replay() -> Any:
        graph.replay()
        return None if result is None else result.clone()

    return replay


class DecodeGraph:
    """Its first step runs plainly and loads the kernels. Its second is captured.

    So a cache whose tensors are replaced at every step, as in beam search, never pays for a capture.
    """

    def __init__(
        self, stack: Stack, x: Tensor, step: Step, weights: Sequence[Tensor], is_rope_fixed: bool
    ) -> None:
        with torch.inference_mode(False):
            self._x = torch.empty_like(x, requires_grad=False)
            # A fixed rotary module starts by converting them to this type.
            self._positions = x.new_empty(len(x), 1, dtype=torch.float32)
        self._stack, self._step, self._is_rope_fixed = stack, step, is_rope_fixed
        self._capacity = len(step.kv_indices) // len(x)
        self._write_tables: Callable[[], None] | None = None
        self.weights = weights
        """Those that it was made for, which stay alive while it may read them."""
        self.replay: Callable[[], Tensor] | None = None
        """Runs the latest step's layers again, once that has been captured."""
        self._views: list[tuple[Tensor, Tensor]] = []

    def note(self, cache: Any) -> None:
        """Call it once the cache has the step's tokens."""
        self._views = [(layer.keys, layer.values) for layer in cache.layers]

    def continues(self, cache: Any, x: Tensor, held: int) -> bool:
        """The GPU waits for this, so it asks nothing of each layer's tensors."""
        return (
            (x.shape, x.device) == (self._x.shape, self._x.device)
            and held < self._capacity
            and len(cache.layers) == len(self._views)
            and all(
                layer.keys is keys and layer.values is values and ends_at(layer, held)
                for layer, (keys, values) in zip(cache.layers, self._views, strict=True)
            )
        )

    def __call__(self, x: Tensor, held: int, mask: Tensor | None, positions: Tensor | None) -> Tensor:
        step = self._step
        if self._views and self.replay is None:
            # They must not refer to `self`: in a cycle, the pools would outlive the cache.
            if self._is_rope_fixed:
                self._write_tables = _capture(functools.partial(step.write, self._positions), x.device)
            self.replay = _capture(functools.partial(self._stack, self._x, step), x.device)
        if self._write_tables is None:
            step.prepare(held, mask, positions)
        else:
            step.follow(held, mask)
            if positions is None:
                self._positions.fill_(held)
            else:
                self._positions.copy_(positions)
            self._write_tables()
        self._x.copy_(x)
        return self._stack(self._x, step) if self.replay is None else self.replay()
