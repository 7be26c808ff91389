"""A Ray actor, which runs the `tilewright` command on one device. Ray sends this code to the nodes."""

import ctypes
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import ray

_SET_PARENT_DEATH_SIGNAL = 1
# What numbers each vendor's GPUs. The first that is set counts.
_VISIBLE_DEVICES = {
    "cuda": ("CUDA_VISIBLE_DEVICES",),
    "hip": ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
}


def _granted_gpu(kind: str) -> str:
    """Ray may be told not to hide the other GPUs. Its id is an entry of the variable, if one is set."""
    (granted,) = map(str, ray.get_gpu_ids())
    listed = [os.environ[name].split(",") for name in _VISIBLE_DEVICES[kind] if os.environ.get(name)]
    if not listed:
        return f"{kind}:{granted}"
    for entries in listed:
        if granted in entries:
            return f"{kind}:{entries.index(granted)}"
    raise RuntimeError(f"Ray granted GPU {granted}, but only {','.join(listed[0])} are visible")


def _write_folder(folder: Path, files: dict[str, bytes]) -> str:
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return str(folder)


class NodeWorker:
    def __init__(self, program: str, on_cpu: bool, place: int, places: int) -> None:
        """`program` is for a node that has no `tilewright` of its own. `places` workers share this node."""
        path = os.pathsep.join((os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)))
        self._program = shutil.which("tilewright", path=path) or program
        self._on_cpu = on_cpu
        cores = sorted(os.sched_getaffinity(0))
        self._cores = cores[place * len(cores) // places : (place + 1) * len(cores) // places] or cores
        self._device = ""

    def introduce(self) -> dict[str, str]:
        names = {each["id"]: each["name"] for each in json.loads(self._run("devices", "--json").stdout)}
        kind = next((each.partition(":")[0] for each in names if (each == "cpu") == self._on_cpu), None)
        if kind is None:
            raise RuntimeError(f"Tilewright finds no GPU on {socket.gethostname()}")
        self._device = kind if self._on_cpu else _granted_gpu(kind)
        if self._device not in names:
            raise RuntimeError(f"Ray granted {self._device}, which Tilewright does not find")
        return {
            "device_name": names[self._device],
            "version": self._run("--version").stdout.strip(),
            "label": f"{socket.gethostname()}, process {os.getpid()}",
        }

    def tune(self, words: list[str], space: list[object], stored: list[dict[str, bytes]]) -> dict[str, Any]:
        """The command's results, each with the text of its file and companion. Raises if it was killed.

        `stored` has the files of each folder that is to be on the search path.
        """
        with tempfile.TemporaryDirectory(prefix="tilewright-") as folder:
            if space:
                Path(folder, "space").write_text(json.dumps(space))
                words = [*words, f"--space={folder}/space"]
            searched = [_write_folder(Path(folder, str(i)), files) for i, files in enumerate(stored)]
            words = [*words, f"--device={self._device}", f"--save-path={folder}", "--json"]
            path = ":".join([*searched, os.environ.get("TILEWRIGHT_CONFIG_DIR", "")])
            done = self._run("tune", *words, TILEWRIGHT_CONFIG_DIR=path)
            if done.returncode < 0:
                raise RuntimeError(f"tilewright died of signal {-done.returncode}")
            if done.returncode != 0:
                return {"failure": (done.stderr.strip().splitlines() or ["it gave no reason"])[-1]}
            (result,) = json.loads(done.stdout)["files"]
            del result["screenings"]
            texts = {
                f"{key}_text": Path(result[key]).read_text() for key in ("file", "companion") if key in result
            }
            return {"result": result} | texts

    def _run(self, *words: str, **variables: str) -> subprocess.CompletedProcess[str]:
        set_option = ctypes.CDLL(None).prctl

        def confine() -> None:
            # A tuner that outlived this worker would spoil the timings of the next one on this device.
            set_option(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL))
            os.sched_setaffinity(0, self._cores)

        return subprocess.run(
            [self._program, *words],
            env=os.environ | {"TILEWRIGHT_PYTHON": sys.executable} | variables,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            preexec_fn=confine,
            check=False,
        )
