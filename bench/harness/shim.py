"""Calls Tilewright on PyTorch's memory and current stream, through the C functions of shim.cpp."""

import ctypes
import json
from collections.abc import Mapping
from pathlib import Path

import torch

MAX_RANK = 5
DTYPE_NAMES = {
    torch.bool: b"bool",
    torch.int8: b"i8",
    torch.int32: b"i32",
    torch.int64: b"i64",
    torch.float8_e4m3fn: b"e4m3fn",
    torch.float8_e5m2: b"e5m2",
    torch.float16: b"f16",
    torch.bfloat16: b"bf16",
    torch.float32: b"f32",
}


class TilewrightError(Exception):
    pass


class _TensorArgument(ctypes.Structure):
    """Mirrors `TensorArgument` in shim.cpp."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_char_p),
        ("rank", ctypes.c_size_t),
        ("shape", ctypes.c_int64 * MAX_RANK),
        ("strides", ctypes.c_int64 * MAX_RANK),
    )

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "_TensorArgument":
        dtype = DTYPE_NAMES[tensor.dtype]
        return cls(tensor.data_ptr(), dtype, tensor.dim(), tuple(tensor.shape), tensor.stride())


class Shim:
    def __init__(self, build: Path) -> None:
        file = build / "lib" / "libtilewright_bench.so"
        if not file.is_file():
            raise FileNotFoundError(f"{file} does not exist; build the project, or give --build")
        self._library = ctypes.CDLL(str(file.resolve()))
        self._library.tilewright_bench_version.restype = ctypes.c_char_p

    def version(self) -> str:
        return str(self._library.tilewright_bench_version().decode())

    def launch(self, kernel: str, *tensors: torch.Tensor, knobs: Mapping[str, int] | None = None) -> None:
        """`knobs` is for the functions that end in such a parameter. Those left out keep their defaults."""
        function = getattr(self._library, f"tilewright_bench_{kernel}")
        function.restype = ctypes.c_char_p
        stream = torch.cuda.current_stream()
        error = function(
            ctypes.c_int(stream.device_index),
            ctypes.c_void_p(stream.cuda_stream),
            *(ctypes.byref(_TensorArgument.of(tensor)) for tensor in tensors),
            *([] if knobs is None else [json.dumps(knobs).encode()]),
        )
        if error is not None:
            raise TilewrightError(error.decode())
