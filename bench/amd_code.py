"""Compares the gfx942 code of the block FP8 matmul with Triton's for SGLang's kernel. Needs no GPU."""

import argparse
import ast
import json
import re
import statistics
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

Config = Mapping[str, int]

TARGET = "gfx942"
KERNEL = "_w8a8_block_fp8_matmul"
SCALE_BLOCK = 128
BLOCKS = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K")
OPTIONS = ("num_warps", "num_stages", "waves_per_eu", "matrix_instr_nonkdim", "kpack")
SGLANG_DEFAULT = dict(zip(BLOCKS, (64, 128, 128), strict=True)) | {"GROUP_SIZE_M": 32, "num_warps": 4}


@dataclass(frozen=True)
class Cost:
    registers: int
    lds_bytes: int
    instructions: float  # For one step of the K loop.
    scratch_bytes: int

    @staticmethod
    def of(assembly: str, lds_bytes: int, config: Config) -> "Cost":
        def number(field: str) -> int:
            return int(re.findall(rf"\.{field}:\s+(\d+)", assembly)[0])

        return Cost(
            number("vgpr_count"),
            lds_bytes,
            instructions_per_step(assembly, config),
            number("private_segment_fixed_size"),
        )


def instructions_per_step(assembly: str, config: Config) -> float:
    """Of the innermost loop that multiplies. LLVM's comments name each block's loop."""
    loops: dict[str, list[str]] = {}
    for block in re.split(r"^(?=\.LBB|; %bb\.)", assembly, flags=re.MULTILINE):
        loop = re.match(r"\.L(BB\w+):(?:\s*;.*)*?\s*;.*Inner Loop Header", block)
        if loop := loop or re.match(r".*in Loop: Header=(BB\w+)", block):
            loops.setdefault(loop[1], []).extend(re.findall(r"^\t([a-z]\w+)", block, flags=re.MULTILINE))
    body = max(loops.values(), key=multiplications)
    rows, columns, depth = (config[name] for name in BLOCKS)
    # A wave may repeat another's work, so the steps in a trip are counted downwards, to a whole number.
    steps = max(1, multiplications(body) * config["num_warps"] // (rows * columns * depth))
    return len(body) / min(steps, config.get("unroll", 1))


def multiplications(instructions: Iterable[str]) -> int:
    shapes = (re.match(r"v_mfma_\w+?_(\d+)x(\d+)x(\d+)", name) for name in instructions)
    return sum(int(shape[1]) * int(shape[2]) * int(shape[3]) for shape in shapes if shape)


def ours(program: Path, n: int, k: int, m: int, config: Config) -> Cost:
    command = [str(program), "compile", "--target", TARGET, "--emit", "asm", "--json", "--dtype", "e4m3fnuz"]
    command += ["--N", str(n), "--K", str(k), "--M", str(m), "--config", json.dumps(config)]
    result = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return Cost.of(result["output"], result["report"]["shared_bytes"], config)


def load_sglang_kernel(package: Path) -> Any:
    """Only the one function is run, since the rest of its file needs PyTorch and the engine."""
    for file in sorted(package.rglob("fp8_kernel.py")):
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.FunctionDef) and node.name == KERNEL:
                names: dict[str, Any] = {"triton": triton, "tl": tl, "__name__": "sglang_fp8_kernel"}
                exec(compile(ast.Module([node], []), file, "exec"), names)
                return names[KERNEL]
    raise SystemExit(f"no fp8_kernel.py under {package} defines {KERNEL}; give --sglang an unpacked wheel")


def tritons(kernel: Any, n: int, k: int, m: int, config: Config) -> Cost:
    """Specialised as a launch on contiguous tensors under 2 GiB would be."""
    pointers = {"A": "*fp8e4b8", "B": "*fp8e4b8", "C": "*bf16", "As": "*fp32", "Bs": "*fp32"}
    groups = k // SCALE_BLOCK
    numbers = {"M": m, "N": n, "K": k, "group_n": SCALE_BLOCK, "group_k": SCALE_BLOCK}
    numbers |= {"stride_am": k, "stride_bn": k, "stride_cm": n, "stride_As_m": groups, "stride_Bs_n": groups}
    given = {**config, "needs_masking": k % config["BLOCK_SIZE_K"] != 0, "USE_INT64_OFFSETS": False}
    signature, constants = {}, {}
    attributes: dict[tuple[int], list[tuple[str, int]]] = {}
    for index, name in enumerate(kernel.arg_names):
        if name in pointers:
            signature[name] = pointers[name]
            attributes[index,] = [("tt.divisibility", 16), ("tt.pointer_range", 32)]
        elif name in numbers:
            signature[name] = "i32"
            attributes[index,] = [("tt.divisibility", 16)] if numbers[name] % 16 == 0 else []
        else:
            signature[name] = "constexpr"
            constants[name] = 1 if name.startswith("stride_") else given[name]
    compiled = triton.compile(
        ASTSource(kernel, signature, constants, attributes),
        target=GPUTarget("hip", TARGET, 64),
        options={name: config[name] for name in OPTIONS if name in config},
    )
    return Cost.of(compiled.asm["amdgcn"], compiled.metadata.shared, config)


def distinct_configs(files: Iterable[Path]) -> dict[str, Config]:
    """By a short name. GROUP_SIZE_M changes nothing in the loop, so it does not tell two apart."""
    entries = [SGLANG_DEFAULT, *(entry for file in files for entry in json.loads(file.read_text()).values())]
    configs: dict[str, Config] = {}
    for entry in sorted(entries, key=lambda entry: [entry[name] for name in BLOCKS]):
        config = {"num_stages": 2, "unroll": 1, **entry}
        name = "x".join(str(config[name]) for name in BLOCKS)
        usual = {"num_warps": 4, "num_stages": 2}
        extras = [f"{key} {config[key]}" for key in OPTIONS if config.get(key, 0) != usual.get(key, 0)]
        configs.setdefault(", ".join([name, *extras]).replace("matrix_instr_", ""), config)
    return configs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="*", help="config files; SGLang's default is always taken")
    parser.add_argument("--sglang", type=Path, required=True, help="an unpacked wheel of SGLang")
    parser.add_argument("--tilewright", type=Path, default=Path("build/bin/tilewright"))
    parser.add_argument("--M", type=int, default=4096)
    parser.add_argument("--N", type=int, default=7168)
    parser.add_argument("--K", type=int, default=2048)
    arguments = parser.parse_args()
    kernel = load_sglang_kernel(arguments.sglang)
    shape = arguments.N, arguments.K, arguments.M

    print(f"Tilewright / Triton {triton.__version__}, for {TARGET}\n")
    print("| Config | Registers | LDS, bytes | Instructions a step | Scratch, bytes |\n|---|--:|--:|--:|--:|")
    pairs = []
    for name, config in distinct_configs(arguments.files).items():
        pair = vars(ours(arguments.tilewright, *shape, config)), vars(tritons(kernel, *shape, config))
        print(f"| {name} |", *(f"{pair[0][field]:g} / {pair[1][field]:g} |" for field in pair[0]), flush=True)
        pairs.append(pair)
    compared = ("registers", "lds_bytes", "instructions")
    ratios = [[mine[field] / theirs[field] for mine, theirs in pairs] for field in compared]
    print("| Ratio, geometric mean |", *(f"{statistics.geometric_mean(each):.2f} |" for each in ratios), "|")
    print("| Ratio, worst |", *(f"{max(each):.2f} |" for each in ratios), "|")


if __name__ == "__main__":
    main()
