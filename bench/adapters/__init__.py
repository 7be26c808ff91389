"""The cases and contenders of the LoRA and grouped GEMM benchmarks."""
