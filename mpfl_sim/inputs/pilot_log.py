"""The log of a pilot run: a row for each round and player."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from mpfl_sim.base.errors import InputError, in_source, listed, printable, quoted
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import Bytes, Seconds
from mpfl_sim.inputs.columns import Table, read_table
from mpfl_sim.inputs.naming import CLIENT_HEADINGS, Field, Naming
from mpfl_sim.inputs.tables import is_blank, is_summary

_ROUNDS = ("server_round", "global_round", "comm_round", "communication_round", "fl_round", "current_round", "rnd")
_STEPS = ("steps", "num_steps", "n_steps", "num_local_steps", "local_iters", "local_iterations", "local_updates", "tau")
_TIME = ("{}_time", "{}_duration", "{}_seconds", "{}_sec", "{}_s", "{}_ms", "time_{}", "t_{}")
_SIZE = ("{}_bytes", "{}_size", "bytes_{}")


def _headings(forms: tuple[str, ...], words: str) -> tuple[str, ...]:
    return tuple(form.format(word) for word in words.split() for form in forms)


_DOWN, _UP = "download downloaded downlink down dl", "upload uploaded uplink up ul"
_COMPUTE = _headings(_TIME, "train training local_train local_training fit comp compute computation")
LOG_FIELDS = {
    "round": Field(aliases=("round_id", "round_number"), required=True, others=("round_num", "round_idx", *_ROUNDS)),
    "player": Field(aliases=("player_id", "player_number"), required=True, others=(*CLIENT_HEADINGS, "site", "rank")),
    "local_steps": Field(others=_STEPS),
    "download_bytes": Field(Bytes, ("download_size", "download"), others=_headings(_SIZE, _DOWN)),
    "download_s": Field(Seconds, ("download_time", "download"), others=_headings(_TIME, _DOWN)),
    "compute_s": Field(Seconds, ("compute_time", "compute"), others=_COMPUTE),
    "upload_bytes": Field(Bytes, ("upload_size", "upload"), others=_headings(_SIZE, _UP)),
    "upload_s": Field(Seconds, ("upload_time", "upload"), others=_headings(_TIME, _UP)),
    "congestion_control": Field(),
    "server_congestion_control": Field(),
    "streams": Field(),
}
# Each time, by the amount that it is for.
TIMES = {"download_bytes": "download_s", "local_steps": "compute_s", "upload_bytes": "upload_s"}
COLUMNS = ("round", "player", *(column for pair in TIMES.items() for column in pair))
_SHORTEST_S, _LONGEST_S, _MOST_BYTES = 1e-7, 86_400, 1e13


class Entry(NamedTuple):
    """What is missing or could not be true is NaN."""

    line: int
    round: int
    player: str
    local_steps: float
    download_bytes: float
    download_s: float
    compute_s: float
    upload_bytes: float
    upload_s: float


@dataclass(frozen=True)
class PilotLog:
    name: str
    entries: list[Entry]
    left_out: dict[str, list[int]]  # the lines, by what was wrong there
    warnings: tuple[Note, ...] = ()
    given: frozenset[str] = frozenset(COLUMNS)  # the columns that hold anything
    controls: dict[str, str] = field(default_factory=dict)  # each player's congestion control, where it is known
    server_control: str | None = None
    streams: int | None = None


def read_pilot_log(file: InputFile, naming: Naming = Naming()) -> PilotLog:
    naming.check(LOG_FIELDS)
    with in_source(file.name):
        table, left_out = read_table(file, LOG_FIELDS, naming), defaultdict(list)
        unread = _check_columns(table)
        # A header comes again where the players' own logs were joined.
        rows, table.rows = [row for row in table.rows if row.cells != table.header.cells], []
        for row in rows:
            if is_summary(next(cell for cell in row.cells if cell)):
                left_out["A row of totals"].append(row.line)
            else:
                table.rows.append(row)
        columns = {key: table.values(key, partial(_read_cell, table, key)) for key in COLUMNS if key != "player"}
        given = frozenset(key for key, cells in columns.items() if any(map(_is_given, cells)))
        entries, players = [], table.values("player")
        for place, (row, player) in enumerate(zip(table.rows, players, strict=True)):
            values = {key: math.nan if cells[place] is None else cells[place] for key, cells in columns.items()}
            if not values["round"] >= 0:
                raise table.fault(row, "round", "the row needs a round, counted from 0 or 1. Fill it in.")
            entries.append(_entry(row.line, player, values, given, left_out))
        own, servers = (table.values(key, _read_control) for key in ("congestion_control", "server_congestion_control"))
        controls = {player: name for player, name in zip(players, own, strict=True) if name}
        streams = next(filter(None, table.values("streams", _read_streams)), None)
    warnings = tuple(warning.about(printable(file.name)) for warning in (*table.warnings, *unread))
    server_control = next(filter(None, servers), None)
    return PilotLog(file.name, entries, dict(left_out), warnings, given, controls, server_control, streams)


def _check_columns(table: Table) -> list[Note]:
    """One kind of time will do. But a column that nothing reads may be one that seems to be missing."""
    missing, place = [name for name in COLUMNS if name not in table.places], table.cells.place(table.header.line)
    times = [name for name in TIMES.values() if name in missing]
    unread = [item.heading for item in table.unread if item.keys - {"loss"}]
    lone = [name for name in ("download_s", "upload_s") if name in missing]
    overlooked = lone if len(lone) == 1 and unread and lone[0].replace("_s", "_bytes") not in missing else []
    if lacking := times if len(times) == len(TIMES) else overlooked:
        raise InputError(
            f"there is no column {' or '.join(lacking)}. The whole header is {','.join(COLUMNS)}. "
            f'Use those names, or name your own, as in columns = {{ {lacking[0]} = "…" }}.',
            place,
        )
    if not (missing and unread):
        return []
    text = f"Nothing reads {listed(unread)}, and there is no column {', '.join(missing)}."
    return [Note("file-unread", f"{text} Say what is what, as in --columns {missing[0]}={quoted(unread[0])}.")]


def _is_given(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def _read_control(cell: str) -> str | None:
    return None if is_blank(cell) or cell.casefold() == "unknown" else cell.casefold()


def _read_streams(cell: str) -> int:
    if not (match := re.fullmatch(r"([1-9]\d?)(\.0*)?", cell)):
        raise InputError(f"{quoted(cell)} is not a number of connections. Give 1 or a few more.")
    return int(match[1])


def _entry(
    line: int, player: str, values: dict[str, float], given: frozenset[str], left_out: dict[str, list[int]]
) -> Entry:
    # Zero bytes in no time is a message that was not sent, such as the download before a first action.
    for amount, time in TIMES.items():
        size, seconds = values[amount], values[time]
        if size < 0 or size > _MOST_BYTES:
            fault, size = f"A negative or absurd {amount}", math.nan
        elif not size > 0 and (not seconds > 0 or time == "compute_s") and not math.isnan(size):
            fault, size = None, math.nan
        elif math.isnan(seconds) and (math.isnan(size) or time not in given):
            continue
        elif math.isnan(seconds) or (math.isnan(size) and amount in given):
            fault = f"A blank {amount} or {time}"
        elif not (0 if time == "compute_s" else _SHORTEST_S) <= seconds <= _LONGEST_S:
            fault = f"A negative or absurd {time}"
        else:
            continue
        values[amount], values[time] = size, math.nan
        if fault:
            left_out[fault].append(line)
    return Entry(line, int(values.pop("round")), player, **values)


def _read_cell(table: Table, name: str, cell: str) -> float:
    if is_blank(cell):
        return math.nan
    sign, text = (-1, cell[1:]) if cell[0] in "-−" else (1, cell)
    if not LOG_FIELDS[name].kind:
        if not re.fullmatch(r"\d{1,12}(\.0*)?", plain := table.cells.plain(text)):
            raise InputError(f"{quoted(cell)} is not a whole number. Correct it, or remove the row.")
        return sign * float(plain)
    if re.fullmatch(r"(?i)inf(inity)?|[\d.]+e\+?(1[89]|[2-9]\d|\d{3})", text):  # past any quantity's range
        return math.inf
    return sign * table.columns[name].read(table.cells.plain(text))
