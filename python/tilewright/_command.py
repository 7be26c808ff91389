"""The `tilewright` command, as a program and as functions."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from tilewright import _native

Flag = bool | int | float | str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any] | None

_PROGRAM = Path(_native.__file__).parent / "bin" / "tilewright"
_BAD_USAGE = 2
_COMMA_SEPARATED = ("batch_sizes", "devices")


def main() -> NoReturn:
    # Python ignores these, and a program that it becomes would go on doing so.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(_PROGRAM, [str(_PROGRAM), *sys.argv[1:]], _environment())


def tune(kernel: str | None = None, **flags: Flag) -> Any:
    """Runs `tilewright tune`, and returns its JSON: tune(N=7168, K=256, batch_sizes=[1, 16]).

    Later launches in this process read the config folders afresh.
    """
    result = _run("tune", kernel, flags)
    searched = _native.config_directories()
    _native.set_config_directories([])
    if _native.config_directories() != searched:  # The caller had chosen them.
        _native.set_config_directories(searched[:-1])
    return result


def prebuild(kernel: str | None = None, **flags: Flag) -> Any:
    """Runs `tilewright prebuild`, and returns its JSON: prebuild(model="config.json", device_name="H200")."""
    return _run("prebuild", kernel, flags)


def _environment() -> dict[str, str]:
    """The engines and Ray are sought where this package is."""
    return {"TILEWRIGHT_PYTHON": sys.executable} | dict(os.environ)


def _words(name: str, value: Flag) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    if isinstance(value, Mapping):
        return [f"{flag}={json.dumps(dict(value))}"]
    if name == "space" and isinstance(value, list | tuple):
        return [f"{flag}={json.dumps(value)}"]
    if isinstance(value, str) or not isinstance(value, Sequence):
        return [f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}"]
    if name in _COMMA_SEPARATED:
        return [f"{flag}={','.join(map(str, value))}"]
    return [f"{flag}={each}" for each in value]


def _run(command: str, kernel: str | None, flags: Mapping[str, Flag]) -> Any:
    words = [word for name, value in flags.items() for word in _words(name, value)]
    folders = ":".join(map(str, _native.config_directories()[:-1]))
    result = subprocess.run(
        [str(_PROGRAM), command, *([kernel] if kernel else []), *words, "--json"],
        env=_environment() | {"TILEWRIGHT_CONFIG_DIR": folders},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if result.returncode != 0:
        error = _native.InputError if result.returncode == _BAD_USAGE else _native.Error
        raise error(result.stderr.strip() or f"tilewright {command} ended with status {result.returncode}")
    return json.loads(result.stdout)
