"""What all kernels' benchmarks share: checking, timing, compiling in parallel and reporting."""

import sys
from pathlib import Path

# The tuner's Python side, which loads and times the engines' kernels too.
sys.path.append(str(Path(__file__).resolve().parents[2] / "tuner" / "python"))
