"""The contenders that choose their own configs. Constructing one raises if it cannot be loaded."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import torch

from fp8.cases import Case, Launcher, Operands
from harness.precompile import Job
from harness.shim import Shim


class Contender(ABC):
    versions: dict[str, str]

    def compile_jobs(self, cases: Sequence[Case]) -> list[Job]:
        """Work for other processes that leaves this contender's kernels in its disk cache."""
        return []

    def tune(self, cases: Sequence[Case]) -> None:  # noqa: B027 (most have nothing to tune)
        """Runs before any case is timed."""

    @abstractmethod
    def launchers(self, case: Case) -> dict[str, Launcher]:
        """One for each of this contender's columns in the report."""


class Tilewright(Contender):
    def __init__(self, build: Path) -> None:
        self._build = build
        self._shim = Shim(build)
        self.versions = {"Tilewright": self._shim.version()}

    def compile_jobs(self, cases: Sequence[Case]) -> list[Job]:
        return [functools.partial(Tilewright._compile, self._build, case) for case in cases]

    def launchers(self, case: Case) -> dict[str, Launcher]:
        return {
            "tilewright": lambda operands: self._launch(operands, operands.a_scale),
            "tilewright_column_major": lambda operands: self._launch(operands, operands.a_scale_column_major),
            "tilewright_dependent": lambda operands: self._launch(operands, operands.a_scale, dependent=True),
        }

    def _launch(self, operands: Operands, a_scale: torch.Tensor, dependent: bool = False) -> None:
        tensors = (operands.a, operands.b, a_scale, operands.b_scale, operands.out)
        self._shim.launch("block_fp8_matmul", *tensors, knobs={"dependent": int(dependent)})

    @staticmethod
    def _compile(build: Path, case: Case) -> None:
        operands = Operands.random(case)
        for launch in Tilewright(build).launchers(case).values():
            launch(operands)


class Cublas(Contender):
    def __init__(self) -> None:
        self._scaling = torch.nn.functional.ScalingType
        self.versions = {"CUDA": str(torch.version.cuda)}

    def launchers(self, case: Case) -> dict[str, Launcher]:
        return {"cublas": self._launch}

    def _launch(self, operands: Operands) -> None:
        # The operator behind `functional.scaled_mm`. That wrapper allocates its result, so in a graph it
        # would keep writing one buffer that stays in the L2 cache.
        torch.ops.aten._scaled_mm_v2.out(
            operands.a,
            operands.b.T,
            scale_a=[operands.a_scale_column_major_unpadded],
            recipe_a=[self._scaling.BlockWise1x128.value],
            swizzle_a=[],
            scale_b=[operands.b_scale_padded.T],
            recipe_b=[self._scaling.BlockWise128x128.value],
            swizzle_b=[],
            bias=None,
            out_dtype=operands.out.dtype,
            out=operands.out,
        )


class DeepGemm(Contender):
    def __init__(self) -> None:
        import deep_gemm

        # Releases without the switch have no dependent launch.
        self._set_dependent = getattr(deep_gemm, "set_pdl", None)
        self._gemm = deep_gemm.fp8_gemm_nt
        self.versions = {"DeepGEMM": getattr(deep_gemm, "__version__", "of unknown version")}

    def compile_jobs(self, cases: Sequence[Case]) -> list[Job]:
        return [functools.partial(DeepGemm._compile, case) for case in cases]

    def launchers(self, case: Case) -> dict[str, Launcher]:
        dependent = {"deepgemm_dependent": functools.partial(self._launch, dependent=True)}
        return {"deepgemm": self._launch, **(dependent if self._set_dependent else {})}

    def _launch(self, operands: Operands, dependent: bool = False) -> None:
        if self._set_dependent:
            self._set_dependent(dependent)
        # Constant N and K are DeepGEMM's default, but not that of SGLang's build of it.
        self._gemm(
            (operands.a, operands.a_scale_column_major),
            (operands.b, operands.b_scale),
            operands.out,
            compiled_dims="nk",
        )

    @staticmethod
    def _compile(case: Case) -> None:
        DeepGemm()._launch(Operands.random(case))
