"""Which GPU a Ray worker tunes on. A script stands in for the command, and for a node with several GPUs."""

import json
import os
import sys

import pytest

VARIABLES = {name: f"{name}_VISIBLE_DEVICES" for name in ("CUDA", "HIP", "ROCR")}
COMMAND = """#!{python}
import sys
if sys.argv[1] == "tune":
    sys.exit(next(word for word in sys.argv if word.startswith("--device=")))
print({devices!r})
"""


@pytest.fixture
def worker(monkeypatch, tmp_path):
    ray = pytest.importorskip("ray")
    from tilewright_tuner.node import NodeWorker

    def start(kind, count, visible, granted):
        devices = [{"id": f"{kind}:{i}", "name": f"GPU {i}"} for i in range(count)] + [
            {"id": "cpu", "name": "CPU"}
        ]
        program = tmp_path / "tilewright"
        program.write_text(COMMAND.format(python=sys.executable, devices=json.dumps(devices)))
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        for name, variable in VARIABLES.items():
            monkeypatch.delenv(variable, raising=False)
            if name in visible:
                monkeypatch.setenv(variable, visible[name])
        monkeypatch.setattr(ray, "get_gpu_ids", lambda: [granted])
        return NodeWorker(str(program), False, 0, 1)

    return start


@pytest.mark.parametrize(
    ("kind", "count", "visible", "granted", "index"),
    [
        ("cuda", 1, {"CUDA": "3"}, 3, 0),
        ("cuda", 4, {}, 3, 3),
        ("cuda", 3, {"CUDA": "5,2,7"}, "2", 1),
        ("cuda", 2, {"CUDA": "GPU-ab,GPU-cd"}, "GPU-cd", 1),
        ("hip", 4, {}, 2, 2),
        ("hip", 1, {"HIP": "1", "ROCR": "4,1"}, "1", 0),
        ("hip", 2, {"HIP": "6,7"}, "7", 1),
        ("hip", 1, {"ROCR": "5"}, 5, 0),
    ],
)
def test_it_uses_the_gpu_that_ray_granted_whether_or_not_the_others_are_hidden(
    worker, kind, count, visible, granted, index
):
    started = worker(kind, count, visible, granted)
    assert started.introduce()["device_name"] == f"GPU {index}"
    assert started.tune([], [], []) == {"failure": f"--device={kind}:{index}"}


@pytest.mark.parametrize("visible", [{}, {"CUDA": "0,1"}])
def test_it_takes_no_other_gpu_if_that_one_is_missing(worker, visible):
    with pytest.raises(RuntimeError, match=r"Ray granted.*3"):
        worker("cuda", 2, visible, 3).introduce()
