"""PyTorch before 2.10 has no DLPack exchange API, which is how we learn of its stream and its FP8 types."""

import sys
from typing import Any

_CPU, _CUDA, _ROCM = 1, 2, 10


def describe(array: Any) -> tuple[int, int, int, str, tuple[int, ...], tuple[int, ...], int] | None:
    """DLPack's device type, the device's index, address, type, shape, strides and the current stream."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(array, torch.Tensor):
        return None
    kind, index, stream = _CPU if array.is_cpu else 0, 0, 0
    if array.is_cuda:
        kind, index = _ROCM if torch.version.hip else _CUDA, array.get_device()
        stream = torch.cuda.current_stream(index).cuda_stream
    dtype = str(array.dtype).removeprefix("torch.")
    return kind, index, array.data_ptr(), dtype, array.shape, array.stride(), stream
