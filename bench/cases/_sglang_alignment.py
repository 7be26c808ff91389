"""SGLang's sorting of pairs by expert. Most of it is CUDA, which needs `nvcc` and `apache-tvm-ffi`."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from tilewright_tuner.engine_files import Stub, load_module
from tilewright_tuner.fused_moe import sorted_into_blocks

Alignment = Sequence[torch.Tensor]


def _template_arguments(*values: object) -> list[str]:
    class Arguments(list[str]):
        def __str__(self) -> str:
            return ", ".join(self)

    names = {
        torch.int32: "int32_t",
        torch.int64: "int64_t",
        torch.bfloat16: "bf16_t",
        torch.float32: "fp32_t",
    }
    return Arguments(
        str(each).lower() if isinstance(each, bool) else names.get(each, str(each)) for each in values
    )


def _load_cuda(
    package: Path,
    name: str,
    *arguments: str,
    cuda_files: Sequence[str],
    cuda_wrappers: Sequence[Sequence[str]],
) -> Any:
    import tvm_ffi.cpp

    root = package.resolve() / "kernels" / "jit"
    lines = [f'#include "{root / "csrc" / file}"' for file in cuda_files]
    lines += ["using namespace sglang;"]
    lines += [f"TVM_FFI_DLL_EXPORT_TYPED_FUNC({export}, ({function}));" for export, function in cuda_wrappers]
    return tvm_ffi.cpp.load_inline(
        name,
        cuda_sources="\n".join(lines),
        extra_cuda_cflags=["-std=c++20", "-O3", "--expt-relaxed-constexpr", "-DSGL_CUDA_ARCH=900"],
        extra_include_paths=[str(root / "include")],
    )


def jit_names(package: Path) -> dict[str, object]:
    """What SGLang's files import to build their CUDA kernels."""
    return {
        "cache_once": functools.cache,
        "load_jit": functools.partial(_load_cuda, package),
        "make_cpp_args": _template_arguments,
        "is_arch_support_pdl": torch.cuda.is_available,
        "envs": Stub(),
    }


@functools.cache
def _aligner(package: Path) -> Callable[..., Alignment]:
    provided = jit_names(package)
    cuda = load_module(package, "moe_align_single_cta", ["kernels/ops/moe/moe_align.py"], provided)
    few = load_module(
        package, "moe_align_small_numel", ["kernels/ops/moe/moe_align_small_numel.py"], provided
    )
    provided |= {
        "moe_align_block_size": lambda *operands: cuda.moe_align_block_size(*operands[:-1]),
        "moe_align_single_cta": cuda.moe_align_single_cta,
        "select_single_cta_threads": cuda.select_single_cta_threads,
        "moe_align_small_numel": few.moe_align_small_numel,
        "SMALL_NUMEL_LIMIT": few.SMALL_NUMEL_LIMIT,
    }
    location = "srt/layers/moe/moe_runner/triton_utils/moe_align_block_size.py"
    aligner: Callable[..., Alignment] = load_module(
        package, "moe_align_block_size", [location], provided
    ).moe_align_block_size
    return aligner


def align(package: Path, experts: torch.Tensor, rows: int, count: int) -> Alignment:
    """The sorted and padded pairs, each block's expert, and the padded total."""
    if experts.is_cuda:
        return _aligner(package)(experts, rows, count)
    return list(sorted_into_blocks(experts, rows, count).values())
