"""A scenario's keys, their values and users' names, as a reader sees them on an axis or in a legend."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import numpy as np

from mpfl_sim.base.errors import printable
from mpfl_sim.base.units import BitRate, Bytes, Seconds
from mpfl_sim.scenario.loading import key_parts

TAU = "algorithm.local_steps"
_TITLES = {
    TAU: "Local steps τ",
    "algorithm.step_size": "Step size γ",
    "algorithm.kind": "Algorithm",
    "algorithm.batch": "Batch size",
    "algorithm.noise_std": "Gradient noise, standard deviation",
    "compression.kind": "Compression",
    "game.kind": "Game",
    "game.players": "Players",
    "game.dim": "Dimension of an action",
    "network.streams": "Parallel streams",
    "network.loss": "Packet loss",
    "network.window": "TCP window",
    "server.sends": "What the server sends",
    "stop.epsilon": "Target error ε",
    "stop.time": "Time budget",
    "sync.kind": "Schedule",
    "sync.count": "Players waited for",
}
# What goes before a key of each table. Any other table goes by its own name.
_OWNERS = {"players": "players'", "server": "server's", "peers": "peers'", "scale": "factor on"}
_OWNERS |= dict.fromkeys(("algorithm", "network", "stop", "sync"), "")
_NAMING = re.compile(r"(^variant|\bsite|\bname)(\[\d+\])?$")  # such a key's values are names, even "0" and "1"


def key_title(key: str) -> str:
    """`players.step_time[6]` is "Step time of player 6", and `server.uplink` "Server's uplink"."""
    parts = [printable(part).replace("_", " ") for part in key_parts(key)]
    place = next((place for place, part in enumerate(parts) if place and part.isdecimal()), None)
    if place is None:
        words = [_OWNERS.get(parts[0], parts[0]) if parts[1:] else parts[0], *parts[1:]]
    else:
        noun = 0 if parts[0] == "players" else place - 1
        own = [*parts[noun + 1 : place], *parts[place + 1 :]]
        words = [*own, "of" * bool(own), parts[noun].removesuffix("s"), parts[place]]
    text = " ".join(filter(None, words))
    return _TITLES.get(key, text[:1].upper() + text[1:])


def value_texts(key: str, cells: Sequence[Any]) -> list[str]:
    """A factor has its ×, a unit its space, and a number four digits, or as many as tell it from the others."""
    for digits in range(4, 18):
        texts = [f"{cell:.{digits}g}" if isinstance(cell, float) else printable(str(cell)) for cell in cells]
        if len(set(texts)) == len(set(cells)):
            break
    if sizes_of(key, cells):
        texts = [re.sub(r"(?<=[\d.])(?=[^\d\s.%eE_+-])", " ", text, count=1) for text in texts]
    return [f"× {text}" if key.startswith("scale.") else text for text in texts]


def _plain_size(cell: Any) -> float:
    return float(cell[:-1]) / 100 if str(cell).endswith("%") else float(cell)


def sizes_of(key: str, cells: Sequence[Any]) -> list[float] | None:
    """The cells' sizes, if they are all numbers or all quantities of one kind."""
    if _NAMING.search(key) or any(isinstance(cell, bool | np.bool_) for cell in cells):
        return None
    for read in (_plain_size, Seconds.parse, Bytes.parse, BitRate.parse):
        with suppress(ValueError):
            return [math.inf if cell == "unlimited" else float(read(cell)) for cell in cells]
    return None


def shortened(texts: Sequence[str], most: int) -> list[str]:
    """A long text loses its middle. Those that would then read alike keep the part in which they differ."""
    alike = defaultdict[str, set[str]](set)
    for text in texts:
        alike[text if len(text) <= most else f"{text[: most - 1 - most // 2]}…{text[-(most // 2) :]}"].add(text)
    labels = {text: label for label, group in alike.items() for text in group}
    for group in (list(group) for group in alike.values() if len(group) > 1):
        head = most // 3
        differ = next(place for place, signs in enumerate(zip_longest(*group)) if len(set(signs)) > 1)
        start = max(differ - head, head)
        end = start + most - head - 2
        while len({text[start:end] for text in group}) < len(group):
            end += 1
        labels |= {t: f"{t[:head]}{'…' * (start > head)}{t[start:end]}{'…' * (end < len(t))}" for t in group}
    return [labels[text] for text in texts]
