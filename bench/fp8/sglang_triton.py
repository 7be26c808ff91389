"""SGLang's Triton kernel as a contender: as shipped, and tuned here for each case."""

import functools
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from fp8.cases import SCALE_BLOCK, Case, Launcher, MatmulProblem, Operands
from fp8.contenders import Contender
from fp8.triton_configs import Config, Winners, likely_configs, split_k_configs
from harness import sglang_files
from harness.contest import run_contest
from harness.precompile import Job
from harness.timing import FULL, SCREENING, Method

HOST_FUNCTION = "w8a8_block_fp8_matmul_triton"
LOCATIONS = (
    "kernels/ops/gemm/fp8_kernel.py",
    "kernels/ops/quantization/fp8_kernel.py",
    "srt/layers/quantization/fp8_kernel.py",
)
FINALISTS = 5


class SglangKernel:
    """SGLang's own host function, with only the choice of config and of output buffer taken over."""

    def __init__(self, package: Path) -> None:
        module = sglang_files.load_module(package, HOST_FUNCTION, LOCATIONS)
        # It warns of each shape for which it ships no config.
        logging.getLogger(module.__name__).setLevel(logging.ERROR)
        self._globals = vars(module)
        self._shipped_configs = module.get_w8a8_block_fp8_configs
        self.can_split_k = hasattr(module, "_w8a8_block_fp8_matmul_hopper")

    def launch(self, config: Config | None, operands: Operands) -> None:
        """With no `config`, SGLang takes the one from its shipped file, or else its default."""
        (m, k), n = operands.a.shape, len(operands.b)
        # Left to allocate its result, it would keep writing one buffer that stays in the L2 cache.
        self._globals["prepare_block_fp8_matmul_inputs"] = lambda *_: (m, n, k, operands.out)
        self._globals["get_w8a8_block_fp8_configs"] = (
            self._shipped_configs if config is None else lambda *_: {m: config.to_sglang()}
        )
        self._globals[HOST_FUNCTION](
            operands.a, operands.b, operands.a_scale, operands.b_scale, [SCALE_BLOCK] * 2, operands.out.dtype
        )


class SglangTriton(Contender):
    def __init__(self, unpacked_wheel: Path | None, winners_file: Path | None) -> None:
        import triton

        self._package = sglang_files.find_package(unpacked_wheel)
        self._kernel = _load_kernel(self._package)
        self.versions = {"SGLang": sglang_files.read_version(self._package), "Triton": triton.__version__}
        setup = ", ".join([torch.cuda.get_device_name(), *map(" ".join, self.versions.items())])
        self._winners = Winners(winners_file, setup)
        self._searches = {"triton_tuned": likely_configs}
        if self._kernel.can_split_k and torch.cuda.get_device_capability()[0] == 9:
            self._searches["triton_split_k"] = split_k_configs

    def compile_jobs(self, cases: Sequence[Case]) -> list[Job]:
        # Cases mostly share a config's binary, so one job takes them all and nothing is compiled twice.
        users: dict[Config, list[Case]] = defaultdict(list)
        for case in cases:
            for search, space in self._searches.items():
                winner = self._winners.get(search, case)
                for config in [winner] if winner else space(case):
                    users[config].append(case)
        work = [*users.items(), *((None, [case]) for case in cases)]
        return [functools.partial(_compile, self._package, config, group) for config, group in work]

    def tune(self, cases: Sequence[Case]) -> None:
        for case in cases:
            pending = {
                search: configs
                for search, space in self._searches.items()
                if self._winners.get(search, case) is None and (configs := space(case))
            }
            if pending:
                self._tune_case(case, pending)
                torch.cuda.empty_cache()

    def launchers(self, case: Case) -> dict[str, Launcher]:
        configs: dict[str, Config | None] = {"triton_stock": None}
        for search, space in self._searches.items():
            if candidates := space(case):
                # With no winner every candidate failed, and running one puts the reason in the report.
                configs[search] = self._winners.get(search, case) or candidates[0]
        return {column: functools.partial(self._kernel.launch, config) for column, config in configs.items()}

    def _tune_case(self, case: Case, searches: Mapping[str, Sequence[Config]]) -> None:
        problem = MatmulProblem(case)
        for search, configs in searches.items():
            finalists = self._rank(problem, configs, SCREENING)[:FINALISTS]
            if ranking := self._rank(problem, finalists, FULL):
                self._winners.put(search, case, ranking[0])

    def _rank(self, problem: MatmulProblem, configs: Sequence[Config], method: Method) -> list[Config]:
        """Those of `configs` that run and are right, fastest first."""
        launchers = {config: functools.partial(self._kernel.launch, config) for config in configs}
        outcomes = run_contest(problem, launchers, method)
        times = {config: each.microseconds for config, each in outcomes.items() if each.microseconds}
        return sorted(times, key=times.__getitem__)


_load_kernel = functools.cache(SglangKernel)


def _compile(package: Path, config: Config | None, cases: Sequence[Case]) -> None:
    for case in cases:
        _load_kernel(package).launch(config, _operands_to_compile_with(case))


_operands_to_compile_with = functools.cache(Operands.random)
