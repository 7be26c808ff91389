import os
import sys
from pathlib import Path

import pytest

import tilewright

sys.path.append(str(Path(tilewright.__file__).parent / "share" / "tilewright" / "python"))

DEVICE = "cuda" if os.environ.get("TILEWRIGHT_TEST_DEVICE") == "cuda" else "cpu"
# Or Inductor starts a process for each core, and each imports PyTorch.
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def torch():
    """Seeded."""
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    return module


@pytest.fixture
def device():
    return DEVICE


@pytest.fixture
def record(torch):
    """Gives a function that runs `work` again and returns its result: a CUDA graph's replay, on a GPU."""

    def capture(work):
        if DEVICE == "cpu":
            return work
        work()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = work()

        def replay():
            graph.replay()
            return result

        return replay

    return capture
