"""The engines' block FP8 and block INT8 matmuls."""

import math

import torch

from tilewright_tuner.engine import Engine
from tilewright_tuner.launches import record_launches
from tilewright_tuner.space import Config
from tilewright_tuner.subject import DTYPES, Subject, Tensors, dequantised, random_scales, random_values

_HOST_FUNCTIONS = {
    "fp8": ("w8a8_block_fp8_matmul_triton", "w8a8_triton_block_scaled_mm", "w8a8_block_fp8_matmul"),
    "int8": ("w8a8_block_int8_matmul",),
}


class BlockMatmul(Subject):
    def __init__(self, kind: str, engine: Engine, flags: dict[str, str]) -> None:
        self.n, self.k = int(flags["N"]), int(flags["K"])
        self.block_n, self.block_k = int(flags["block-n"]), int(flags["block-k"])
        self.dtype = torch.int8 if kind == "int8" else DTYPES[flags["dtype"]]
        self.out_dtype = DTYPES[flags["out-dtype"]]
        self.has_column_scales = flags.get("scale-layout") == "column"
        # Any other depth gives wrong numbers, or is changed, in some release of SGLang.
        self.block_k_values = [self.block_k]
        function = engine.first_defined(*_HOST_FUNCTIONS[kind])
        self.module = engine.load(function)
        self._multiply = getattr(self.module, function)
        self._loader = f"get_w8a8_block_{kind}_configs"

    def weights(self) -> Tensors:
        blocks = math.ceil(self.n / self.block_n), math.ceil(self.k / self.block_k)
        return {
            "b": random_values(self.n, self.k, dtype=self.dtype),
            "b_scale": random_scales(*blocks, dtype=self.dtype),
        }

    def inputs(self, m: int) -> Tensors:
        scale = random_scales(m, math.ceil(self.k / self.block_k), dtype=self.dtype)
        return {
            "a": random_values(m, self.k, dtype=self.dtype),
            "a_scale": scale.T.contiguous().T if self.has_column_scales else scale,
        }

    def outputs(self, m: int) -> Tensors:
        return {"out": torch.empty(m, self.n, dtype=self.out_dtype)}

    def launch(self, operands: Tensors, config: Config | None) -> None:
        a, out = operands["a"], operands["out"]
        setattr(self.module, self._loader, lambda *_, **__: {len(a): config} if config else None)

        def allocate(*_: object, **__: object) -> torch.Tensor:
            del a.new_empty
            return out

        # That is how the host functions allocate their result, which must be the one that is guarded.
        a.new_empty = allocate
        block = [self.block_n, self.block_k]
        result = self._multiply(a, operands["b"], operands["a_scale"], operands["b_scale"], block, out.dtype)
        if result is not out:
            out.copy_(result)

    def reference(self, operands: Tensors) -> Tensors:
        a = dequantised(operands["a"], operands["a_scale"], 1, self.block_k)
        return {"out": a @ dequantised(operands["b"], operands["b_scale"], self.block_n, self.block_k).T}

    def default_config(self, m: int) -> Config:
        with torch.device("meta"):
            operands = self.weights() | self.inputs(m) | self.outputs(m)
        return record_launches(self.module, lambda: self.launch(operands, None))[0].keywords
