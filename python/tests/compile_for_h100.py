"""compile_for_h100.py PACKAGE KERNEL: the worker's compiler processes, with no GPU and no interpreter."""

import sys
from pathlib import Path

from triton.backends.compiler import GPUTarget

from tilewright_tuner import engine_files, fused_moe, launches, subjects
from tilewright_tuner.engine import Engine

engine_files.generation = fused_moe.generation = lambda: 9
package = Path(sys.argv[1])
flags = dict.fromkeys(("N", "K", "H", "block-n", "block-k"), "128") | {"E": "4", "top-k": "2"}
flags |= {"scales": "block", "routing": "even", "out-dtype": "bf16", "weight-dtype": "e4m3fn"}
flags["dtype"] = "bf16" if sys.argv[2] == "fused_moe" else "e4m3fn"
subject = subjects.make_space(Engine(package.name, package.parent), sys.argv[2], flags)
compilers = launches.Compilers(subject.module, 2)
target = GPUTarget("cuda", 90, 32)

operands = subject.weights() | subject.inputs(3) | subject.outputs(3)
config = subject.likely_configs(3)[0]
good = launches.record_launches(subject.module, lambda: subject.launch(operands, config))
bad = launches.record_launches(
    subject.module, lambda: subject.launch(operands, config | {"BLOCK_SIZE_N": 48})
)
compilers.compile(good, target).result()
assert compilers.compile(bad, target).exception().reason == "failed_to_compile"

launches.use_no_device(target)
needed = {each.kernel.warmup(*each.arguments, grid=(1,), **each.keywords).hash for each in good}
assert needed == compilers.variants
