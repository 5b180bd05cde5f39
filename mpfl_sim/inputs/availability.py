"""A table of the spells in which players are online: a row for each, with its player, start and end."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from mpfl_sim.base.errors import InputError, counted, in_source, name_players, quoted
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import Seconds
from mpfl_sim.inputs.columns import Table, read_table
from mpfl_sim.inputs.fields import Names
from mpfl_sim.inputs.naming import Field, Naming
from mpfl_sim.inputs.numbering import by_name, by_number
from mpfl_sim.inputs.tables import Row
from mpfl_sim.inputs.trace_times import read_dates

SPELL_FIELDS = {
    "player": Field(aliases=("player_id", "player_name", "id", "name", "client", "client_id", "device"), required=True),
    "start": Field(Seconds, ("start_time", "from", "begin"), "s", required=True),
    "end": Field(Seconds, ("end_time", "to", "until", "stop"), "s", required=True),
}
_EPOCH, _EPOCH_MS = 1e9, 1e11  # from which a bare time is a date, in seconds and in milliseconds
_TIME_OF_DAY = re.compile(r"(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_DATE = re.compile(r"\d[-/]\d+[-/]\d|\d\.\d\d?\.\d")
_NUMBER = r"(?i)(?:player ?)?(\d{1,9})(?:[.,]0)?"


class Spell(NamedTuple):
    start: float
    end: float
    row: Row


@dataclass(frozen=True, eq=False)
class Spells:
    online: dict[int, list[tuple[float, float]]]  # by player, in order
    notes: tuple[str, ...]
    warnings: tuple[Note, ...]


@lru_cache(maxsize=4)
def read_spells(
    file: InputFile, naming: Naming, time_format: str | None, period: float | None, names: tuple[str | None, ...]
) -> Spells:
    """`names` has each player's, if it has one."""
    with in_source(file.name):
        table = read_table(file, SPELL_FIELDS, naming)
        players, times = _players(table, names), _times(table, time_format)
        spells = defaultdict(list)
        for player, spell in zip(players, map(Spell, *times, table.rows), strict=True):
            if spell.end < spell.start:
                remedy = "Swap them or, if it runs past midnight, split it in two."
                raise table.fault(spell.row, "end", f"the spell ends before it starts. {remedy}")
            if period and spell.end > period:
                problem = f"the spell ends after the period of {Seconds(period).human()}."
                raise table.fault(spell.row, "end", f"{problem} Split it in two, or lengthen the period.")
            spells[player].append(spell)
        online = {player: _in_order(table, own) for player, own in spells.items()}
    if never := [player for player in range(len(names)) if not online.get(player)]:
        text = f"There is no spell for {name_players(never)}, who will never be online. Add rows, if that is wrong."
        table.warnings.append(Note("file-never-online", text))
    summary = f"The table has {counted(len(table.rows), 'spell')} of {counted(len(online), 'player')}."
    described = (table.describe(key, ()) for key in SPELL_FIELDS)
    return Spells(online, (summary, *table.notes, *described, *table.describe_unread()), tuple(table.warnings))


def _in_order(table: Table, spells: list[Spell]) -> list[tuple[float, float]]:
    spells = sorted(spell for spell in spells if spell.end > spell.start)
    for earlier, later in pairwise(spells):
        if later.start < earlier.end:
            first, second = (table.cells.place(row.line) for row in sorted((earlier.row, later.row)))
            raise InputError(f"this spell overlaps that of the same player on {first}. Join them into one.", second)
    return [(spell.start, spell.end) for spell in spells]


def _players(table: Table, names: Sequence[str | None]) -> list[int]:
    """By name if all are names, and otherwise by number where a label is one."""
    labels, named = set(table.values("player")), by_name(names)
    numbering = None if labels <= named.keys() else by_number(labels, len(names), _NUMBER)
    numbers, first = numbering or ({}, 0)
    known = Names(named, "a player's name")
    if first:
        table.notes.append("The file counts from 1, so its player 1 is player 0 here.")

    def find(label: str) -> int:
        if label not in numbers and named:
            return named[known.find(label)]
        if not 0 <= numbers.get(label, -1) < len(names):
            raise InputError(
                f"there is no player {quoted(label)}. Number the players from 0 to {len(names) - 1} or from 1 to "
                f"{len(names)}, or give their names in players.name."
            )
        return numbers[label]

    return table.values("player", find)


def _times(table: Table, time_format: str | None) -> tuple[list[float], list[float]]:
    """The starts and the ends, in seconds of the run. Dates count from the earliest. The first row tells which."""
    first = table.rows[0].cells[table.places["start"]]
    if not time_format and _TIME_OF_DAY.fullmatch(first):
        return table.values("start", _time_of_day), table.values("end", _time_of_day)
    if time_format or _DATE.search(first):
        dates = read_dates(table, ["start", "end"], time_format)
        starts, ends = dates[: len(table.rows)], dates[len(table.rows) :]
    else:
        starts, ends = (list(map(float, table.values(key))) for key in ("start", "end"))
        if min(starts) < _EPOCH:
            return starts, ends
    if (earliest := min(starts)) > _EPOCH_MS:
        remedy = 'Give their unit, as in units = { start = "ms", end = "ms" }.'
        raise table.fault(table.rows[0], "start", f"the times are too large to be seconds. {remedy}")
    table.notes.append("The times are dates, and the run begins at the earliest.")
    return [start - earliest for start in starts], [end - earliest for end in ends]


def _time_of_day(cell: str) -> float:
    if not (match := _TIME_OF_DAY.fullmatch(cell)):
        raise InputError(f'{quoted(cell)} is not a time of day, as the first row has. Write it as in "08:30".')
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3] or 0)
