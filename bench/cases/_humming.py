"""Humming's own choice of config."""

from typing import Any


def config_for(layer: Any, rows: int, gemm_type: str = "dense") -> dict[str, Any]:
    """Left to choose at launch, it would first compile the kernels of every other size, for minutes."""
    from humming.tune import get_heuristics_config

    configs = get_heuristics_config(layer.humming_config, gemm_type=gemm_type)
    return dict(next(config for low, high, config in configs if low < rows <= high))
