"""The installed SGLang or vLLM: where its kernels are, and where it looks for their config files."""

import importlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from tilewright_tuner import engine_files

# Every file in which some release has had a function that we need, the newest first.
LOCATIONS = {
    "sglang": (
        "kernels/ops/gemm/fp8_kernel.py",
        "kernels/ops/gemm/int8_kernel.py",
        "kernels/ops/quantization/fp8_kernel.py",
        "kernels/ops/quantization/int8_kernel.py",
        "srt/layers/quantization/fp8_kernel.py",
        "srt/layers/quantization/int8_kernel.py",
        "kernels/ops/lora/dense/lora_tuning_config.py",
        "kernels/ops/gemm/lora_tuning_config.py",
        "srt/lora/triton_ops/lora_tuning_config.py",
        "kernels/ops/moe/fused_moe_triton_kernels.py",
        "srt/layers/moe/moe_runner/triton_utils/fused_moe_triton_kernels.py",
        "srt/layers/moe/moe_runner/triton_utils/fused_moe_triton_config.py",
        "srt/layers/moe/fused_moe_triton/fused_moe_triton_kernels.py",
        "srt/layers/moe/fused_moe_triton/fused_moe_triton_config.py",
    ),
    "vllm": (
        "model_executor/layers/quantization/utils/fp8_utils.py",
        "model_executor/layers/quantization/utils/int8_utils.py",
        "model_executor/layers/fused_moe/fused_moe.py",
        "model_executor/layers/fused_moe/utils.py",
    ),
}


class Engine:
    def __init__(self, name: str, unpacked_wheel: Path | None = None, *, may_import: bool = False) -> None:
        """Unless it `may_import`, each file is run alone, which is quicker and needs no GPU."""
        self.name = name
        self.package = engine_files.find_package(unpacked_wheel, name)
        self._may_import = may_import
        self._modules: dict[str, ModuleType] = {}

    def __str__(self) -> str:
        return f"{self.name} {engine_files.read_version(self.package)}"

    def first_defined(self, *functions: str) -> str:
        """The one of these names that this release has."""
        for function in functions:
            try:
                engine_files.find_file(self.package, function, LOCATIONS[self.name])
            except FileNotFoundError:
                continue
            return function
        raise LookupError(f"{self} in {self.package} has no {' or '.join(functions)}")

    def file_of(self, function: str) -> Path:
        return engine_files.find_file(self.package, self.first_defined(function), LOCATIONS[self.name])

    def load(self, function: str, provided: Mapping[str, object] | None = None) -> ModuleType:
        """The module that defines `function`. `provided` stands in for the rest, if that is missing."""
        if function not in self._modules:
            self._modules[function] = self._load(function, provided)
        return self._modules[function]

    def _load(self, function: str, provided: Mapping[str, object] | None) -> ModuleType:
        file = self.file_of(function)
        if self._may_import:
            parts = file.relative_to(self.package).with_suffix("").parts
            try:
                return importlib.import_module(".".join((self.name, *parts)))
            except Exception as error:
                self._may_import = False
                print(f"{self} cannot be imported ({error!r}), so {file.name} is run alone", file=sys.stderr)
        return engine_files.load_module(self.package, function, LOCATIONS[self.name], provided)

    def config_folder(self, file_name: str) -> Path:
        """Where this release looks first for a config file of that name."""
        if file_name.startswith("lora_"):
            root = self._folder("get_lora_configs", "SGLANG_LORA_CONFIG_DIR")
            return root / "csgmv_configs" / _triton_folder()
        if file_name.startswith("E=") and self.name == "sglang":
            return self._folder("get_moe_configs", "SGLANG_MOE_CONFIG_DIR") / "configs" / _triton_folder()
        if file_name.startswith("E="):
            chosen = os.environ.get("VLLM_TUNED_CONFIG_FOLDER")
            return Path(chosen) if chosen else self._folder("get_moe_configs") / "configs"
        kind = "int8" if ",dtype=int8_w8a8," in file_name else "fp8"
        return self._folder(f"get_w8a8_block_{kind}_configs") / "configs"

    def find_config_file(self, file_name: str) -> Path | None:
        """The file that it would read now."""
        folder = self.config_folder(file_name)
        folders = [folder]
        if folder.name.startswith("triton_"):
            folders += sorted(folder.parent.glob("triton_*"), key=_release_numbers, reverse=True)
        elif file_name.startswith("E="):
            folders.append(self._folder("get_moe_configs") / "configs")
        return next((each / file_name for each in folders if (each / file_name).is_file()), None)

    def _folder(self, loader: str, variable: str = "") -> Path:
        own = self.file_of(loader).resolve().parent
        return Path(os.environ.get(variable) or own)


def triton_version() -> str:
    # Its distribution goes by several names, so only the module can be asked.
    return str(importlib.import_module("triton").__version__)


def _triton_folder() -> str:
    return "triton_" + triton_version().replace(".", "_")


def _release_numbers(folder: Path) -> list[int]:
    return [int(part) for part in folder.name.split("_") if part.isdecimal()]
