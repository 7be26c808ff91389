"""What the search is told of a subject: where to start, and which values each knob can take."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # It needs PyTorch, which some requests do without.
    from tilewright_tuner.subject import Subject

Config = dict[str, int]

_AMD_OPTIONS = ("waves_per_eu", "kpack", "matrix_instr_nonkdim")
_SHIPPED_ENTRIES_TRIED = 3


def describe(subject: "Subject", batch_sizes: Sequence[int], shipped: Path | None) -> list[dict[str, Any]]:
    """The default is what the engine would use now, so that only a gain on that displaces it."""
    entries = read_entries(shipped) if shipped else {}
    rows = []
    for m in batch_sizes:
        values = subject.knob_values(m)
        known = {*values, *_AMD_OPTIONS}
        keys = sorted(entries, key=lambda key: abs(key - m))[:_SHIPPED_ENTRIES_TRIED]
        seeds = [{knob: value for knob, value in entries[key].items() if knob in known} for key in keys]
        untuned = {knob: value for knob, value in subject.default_config(m).items() if knob in values}
        configs = [_completed(subject, config) for config in (*seeds, untuned, *subject.likely_configs(m))]
        row = {"M": m, "default": configs[0], "candidates": configs, "values": values}
        # Knobs that only some releases know are not searched, but an entry that has them must be beaten.
        nearest = entries[keys[0]] if keys else {}
        foreign = {
            knob: value for knob, value in nearest.items() if knob not in known and not _is_idle(knob, value)
        }
        rows.append(row | {"in_use": [configs[0] | foreign, configs[0], _completed(subject, untuned)]})
    return rows


def read_entries(file: Path) -> dict[int, Config]:
    try:
        return {int(m): dict(entry) for m, entry in json.loads(file.read_bytes()).items() if m.isdecimal()}
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{file} is not a config file ({error}). Mend or delete it.") from error


def _is_idle(knob: str, value: int) -> bool:
    return not value or (knob in ("SPLIT_K", "num_ctas") and value == 1)


def _completed(subject: "Subject", config: Config) -> Config:
    return config | {knob: value for knob, value in subject.triton_defaults().items() if knob not in config}
