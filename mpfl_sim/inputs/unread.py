"""Headings that nothing reads, and units that nothing states. What is guessed here is only ever warned of."""

import re
from collections.abc import Collection, Iterable
from itertools import islice
from statistics import median
from typing import NamedTuple

from mpfl_sim.base.errors import listed, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import BitRate, Bytes, Quantity, Seconds
from mpfl_sim.inputs.fields import Kilometres, unit_in, words
from mpfl_sim.inputs.profiles import PROFILES
from mpfl_sim.inputs.tables import is_number

_RATES = frozenset({"uplink", "downlink", "bandwidth"})
_TIMES = frozenset({"latency", "step_time"})
ANYTHING = _RATES | _TIMES
_BY_UNIT: dict[type[Quantity], Collection[str]] = {
    BitRate: _RATES,
    Seconds: _TIMES,
    Bytes: {"action_size"},
    Kilometres: {"length"},
}
_BY_WORD: dict[str, Collection[str]] = {
    r"^note|^(lat|latitude|lon|long|lng|longitude|x|y|unnamed 0|key|cid|client)$|\b(id|idx|index)$": (),
    r"loss|lost|drop": {"loss"},
    r"queue|buffer": {"uplink_queue", "downlink_queue", "queue"},
    r"bandwidth|bit ?rate|throughput|capacity|\bbw\b": _RATES,
    r"latenc|delay|rtt|\bping|round ?trip": {"latency"},
    r"overhead|polling": {"overhead"},
    r"step|comput": {"step_time"},
    r"length|dist": {"length"},
    r"\bsize": {"action_size"},
}
ROUND_TRIP = re.compile(r"(?i)rtt|round.?trip|(?<![a-z])ping")
_RUN_ON = r"(\b|bw|band|bit|rate|speed|thr|[kmg]b)"  # what may follow in the same word, as in "DLbitrate"
_DIRECTIONS = {
    "uplink": rf"\b(up(link|load|stream)?|ul){_RUN_ON}",
    "downlink": rf"\b(down(link|load|stream)?|dl){_RUN_ON}",
}


class Unread(NamedTuple):
    heading: str
    keys: frozenset[str]  # those that it could stand for


def direction(heading: str) -> str | None:
    """Which of a player's links a heading speaks of."""
    found = [key for key, pattern in _DIRECTIONS.items() if re.search(pattern, " ".join(words(heading)).lower())]
    return found[0] if len(found) == 1 else None


def could_stand_for(heading: str, cells: Iterable[str]) -> frozenset[str]:
    """By its words, or else its unit. Numbers with neither could be anything, and mere text nothing."""
    sample = list(islice((cell for cell in cells if re.search(r"[^0.,\s-]", cell)), 50))
    numbers = [cell for cell in sample if is_number(cell)]
    if not numbers:
        return frozenset({"profile"} if any(cell.casefold() in PROFILES for cell in sample) else ())
    said, unit = " ".join(words(heading)).lower(), re.sub(r"^[\d\s.,+-]+", "", numbers[0])
    by_word = (keys for pattern, keys in _BY_WORD.items() if re.search(pattern, said))
    by_unit = (keys for kind, keys in _BY_UNIT.items() if unit_in(unit, kind) or unit_in(heading, kind))
    side = direction(heading)
    keys = frozenset(next(by_word, next(by_unit, _RATES if side else ANYTHING if heading or unit else ())))
    other = tuple(_DIRECTIONS.keys() - {side}) if side else ()
    return frozenset(key for key in keys if not key.startswith(other))


def unread_warning(unread: Iterable[Unread], defaulted: Collection[str], table: str) -> list[Note]:
    """One sentence on all that could stand for a key which fell back on a default. `table` is the scenario's."""
    unread = sorted(unread, key=lambda item: len(item.keys))  # the surest first
    found = [(item.heading, keys) for item in unread if (keys := [key for key in defaulted if key in item.keys])]
    if not found:
        return []
    keys = list(dict.fromkeys(key for _, keys in found for key in keys))
    heading, (key, *rivals) = found[0]
    key = "KEY" if rivals else "rtt" if key == "latency" and ROUND_TRIP.search(heading) else key
    text = (
        f"Nothing reads {listed(heading for heading, _ in found)}, and a default stands in for {', '.join(keys)}. "
        f"Say what is what, as in {table}.columns = {{ {key} = {quoted(heading)} }}."
    )
    return [Note("file-unread", text)]


def doubt_round_trips(times_s: Iterable[float | None]) -> list[Note]:
    """Of bare numbers that were read in ms. A LAN's are as small as a WAN's in seconds."""
    typical = median([time for time in times_s if time] or [0.1])
    if 0.001 <= typical < 1:
        return []
    text = (
        f"The round trips have no unit and are read in ms, which makes their median {Seconds(typical).human()}. "
        f'Set units = {{ rtt = "{"s" if typical < 1 else "us"}" }} if that is their unit, or else "ms".'
    )
    return [Note("file-bare-round-trips", text)]
