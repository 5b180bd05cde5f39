"""The times and sizes of the pilot's flags. The product's own units cannot travel with the script."""

from __future__ import annotations

import re

from mpfl_sim.pilot.wire import LONGEST_S, PilotError

_SECONDS = {"ms": 1e-3, "s": 1.0, "sec": 1.0, "min": 60.0, "h": 3600.0}
_BYTES = {"B": 1.0, "kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
MOST_BYTES, LEAST_BUDGET = 1e13, 1e4


def _read_amount(flag: str, text: str, units: dict[str, float], least: float, most: float, remedy: str) -> float:
    match = re.fullmatch(r"\s*([0-9]+\.?[0-9]*(?:e[0-9]+)?|\.[0-9]+)\s*([A-Za-z]+)\s*", text)
    if not match or match[2] not in units:
        raise PilotError(f"{flag}: {text[:60]!r} is not a number and a unit. {remedy}")
    if not least <= (amount := float(match[1]) * units[match[2]]) <= most:
        raise PilotError(f"{flag}: {text[:60]!r} is out of range. {remedy}")
    return amount


def read_seconds(flag: str, text: str) -> float:
    return _read_amount(flag, text, _SECONDS, 0.1, LONGEST_S, 'Give 0.1 s to 24 h, as in "60 s" or "10 min".')


def read_bytes(flag: str, text: str, least: float = LEAST_BUDGET) -> int:
    remedy = f'Give {show_bytes(least)} to 10 TB, as in "500 kB" or "200 MB".'
    return round(_read_amount(flag, text, _BYTES, least, MOST_BYTES, remedy))


def show_bytes(size: float) -> str:
    size = float(f"{size:.3g}")
    unit = next((unit for unit in ("TB", "GB", "MB", "kB") if size >= _BYTES[unit]), "B")
    return f"{size / _BYTES[unit]:g} {unit}"
