"""The decode steps of one cache as a CUDA graph, which serves until the cache outgrows its pools."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from tilewright.transformers._cache import has_room
from tilewright.transformers._layer import Step

Stack: TypeAlias = Callable[[Tensor, Step], Tensor]
"""From a step's embeddings to its last hidden states."""


def _capture(work: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    """Gives the replay, which on the CPU is the work itself."""
    if device.type != "cuda":
        return work
    graph = torch.cuda.CUDAGraph()
    with (
        torch.cuda.device(device),
        torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"),
    ):
        result = work()

    def replay() -> Tensor:
        graph.replay()
        return result.clone()

    return replay


class DecodeGraph:
    """Its first step runs plainly and loads the kernels. Its second is captured.

    So a cache whose tensors are replaced at every step, as in beam search, never pays for a capture.
    """

    def __init__(self, stack: Stack, x: Tensor, step: Step, slots: int, weights: Sequence[Tensor]) -> None:
        with torch.inference_mode(False):
            self._x = torch.empty_like(x, requires_grad=False)
            tables = [torch.empty_like(each) for each in step[1:-1]]
            self._step = Step._make([step.batch, *tables, step.kv_indices.new_full((slots,), -1)])
        self._stack = stack
        self.weights = weights
        """Those that it was made for, which stay alive while it may read them."""
        self.replay: Callable[[], Tensor] | None = None
        """Runs the latest step again, once that has been captured."""
        self._views: list[tuple[Tensor, Tensor]] = []

    def note(self, cache: Any) -> None:
        """Call it once the cache has the step's tokens."""
        self._views = [(layer.keys, layer.values) for layer in cache.layers]

    def continues(self, cache: Any, x: Tensor) -> bool:
        return (
            (x.shape, x.device) == (self._x.shape, self._x.device)
            and len(cache.layers) == len(self._views)
            and all(
                layer.keys is keys and layer.values is values and has_room(layer)
                for layer, (keys, values) in zip(cache.layers, self._views, strict=True)
            )
        )

    def __call__(self, x: Tensor, step: Step) -> Tensor:
        self._x.copy_(x)
        for kept, given in zip(self._step[1:], step[1:], strict=True):
            kept[: len(given)].copy_(given)
        # It must not refer to `self`: in a cycle, the pools would outlive the cache.
        stack, operands = self._stack, (self._x, self._step)
        if not self._views:
            return stack(*operands)
        if self.replay is None:
            self.replay = _capture(lambda: stack(*operands), x.device)
        return self.replay()
