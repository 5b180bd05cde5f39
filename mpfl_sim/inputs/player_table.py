"""A table with a row for each player."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from mpfl_sim.base.errors import InputError, counted, in_source, quoted
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import BitRate, Bytes, Seconds
from mpfl_sim.inputs.columns import Table, read_table
from mpfl_sim.inputs.fields import Names, Share, fold
from mpfl_sim.inputs.json_text import KEY
from mpfl_sim.inputs.naming import CLIENT_HEADINGS, QUEUE, Field, Naming, own_key
from mpfl_sim.inputs.numbering import WHOLE_NUMBER, by_number
from mpfl_sim.inputs.profiles import PROFILES
from mpfl_sim.inputs.tables import Row, is_blank, is_failed, is_number, is_summary
from mpfl_sim.inputs.unread import Unread
from mpfl_sim.spec import read_loss, read_rate, read_size

QUEUES = ("uplink_queue", "downlink_queue")
_PROFILES = Names(PROFILES, "a profile")
_ROUND_TRIPS = tuple(
    form.format(name)
    for name in ("rtt", "ping", "round_trip", "round_trip_time", "ping_time", "ping_rtt")
    for form in ("{}", "avg_{}", "mean_{}", "median_{}", "{}_avg", "{}_mean", "{}_median")
)
PLAYER_FIELDS = {
    "player": Field(aliases=("player_id", "id"), others=(*CLIENT_HEADINGS, KEY)),
    "name": Field(aliases=("player_name",)),
    "site": Field(aliases=("site_name",)),
    "profile": Field(check=lambda name: None if is_blank(name) else _PROFILES.find(name)),
    "step_time": Field(Seconds),
    "overhead": Field(Seconds),
    "latency": Field(Seconds, ("one_way_latency",)),
    "rtt": Field(Seconds, bare="ms", others=_ROUND_TRIPS, may_fail=True),
    "uplink": Field(BitRate, ("up_link",), check=read_rate),
    "downlink": Field(BitRate, ("down_link",), check=read_rate),
    "action_size": Field(Bytes, check=read_size),
    "loss": Field(Share, ("packet_loss", "loss_rate"), "fraction", lambda share: read_loss(float(share))),
} | dict.fromkeys(QUEUES, QUEUE)
_OF_THE_ALGORITHM = ("localsteps", "tau", "τ", "stepsize", "batch")


@dataclass(frozen=True)
class PlayerTable:
    rows: int
    columns: dict[str, tuple[Any, ...]] = field(hash=False)  # the keys that the file gives; None is a blank
    notes: tuple[str, ...]
    warnings: tuple[Note, ...]
    unread: tuple[Unread, ...]
    round_trips: str = ""  # the heading that gives the latencies, if it is of round trips


@lru_cache(maxsize=16)
def read_player_table(file: InputFile, naming: Naming = Naming()) -> PlayerTable:
    with in_source(file.name):
        table = read_table(file, PLAYER_FIELDS, naming)
        for heading in (item.heading for item in table.unread if fold(item.heading) in _OF_THE_ALGORITHM):
            raise InputError(
                'this belongs under [algorithm]. Set it there, and begin the name of the column with "note".',
                f"column {quoted(heading)}",
            )
        _refuse_strays(table)
        gives = {key: key for key in table.places if key not in ("player", "rtt")}
        if "player" in table.places and not _put_in_order(table, "player" in naming.columns):
            gives.setdefault("name", "player")
        columns = {key: tuple(table.values(source)) for key, source in gives.items()}
        described = [table.describe(gives[key], values) for key, values in columns.items()]
        if latencies := _half_round_trips(table, naming):
            columns["latency"] = latencies
            described.append(f"{table.describe('rtt', latencies)} Half of it is the latency.")
    notes = (f"The table has {counted(len(table.rows), 'player')}.", *table.notes, *described, *table.describe_unread())
    heading = table.columns["rtt"].heading if latencies else ""
    return PlayerTable(len(table.rows), columns, notes, tuple(table.warnings), table.unread, heading)


def _half_round_trips(table: Table, naming: Naming) -> tuple[Seconds | None, ...]:
    """A column that the scenario does not name is read only if it is whole, and no other gives the latency."""
    if "rtt" not in table.places:
        return ()
    named, heading = "rtt" in naming.columns, quoted(table.columns["rtt"].heading)
    if named and "latency" in naming.columns:
        raise InputError("latency and rtt give the same thing. Remove one.", "columns")
    if not named and "latency" in table.places:
        table.notes.append(f"Column {heading} is not used, as another gives the latency.")
        return ()
    if not named and (gap := next((row for row in table.rows if not _is_time(row.cells[table.places["rtt"]])), None)):
        text = f"Nothing reads {heading}, as {table.cells.place(gap.line)} has no time. Fill it in, or set"
        table.warnings.append(Note("file-unread", f"{text} columns = {{ rtt = {heading} }} and players.latency."))
        return ()
    return tuple(None if time is None else Seconds(time / 2) for time in table.values("rtt"))


def _is_time(cell: str) -> bool:
    return is_number(cell) and not is_failed(cell)


def _refuse_strays(table: Table) -> None:
    """Among the players, a line of totals or a remark would otherwise count as one more player."""
    for line, cells in table.rows:
        label = next(cell for cell in cells if cell)
        unused = not any(cells[place] for place in table.places.values())
        nobody = all(map(is_blank, cells)) and "name" in table.places
        remark = len(cells) > 1 and not any(cells[1:]) and re.search(r"^\W|:|( .*){4}", label)
        if is_summary(label) or unused or nobody or remark or cells == table.header.cells:
            raise InputError(
                f"the row {quoted(label)} does not look like a player. Remove it, or fill in its cells.",
                table.cells.place(line),
            )


def _put_in_order(table: Table, named: bool) -> bool:
    """By their ids. Returns False if these are to be the players' names too."""
    labels = [label or "" for label in table.values("player")]
    ours = named or own_key(table.columns["player"].heading, PLAYER_FIELDS)
    if not ours and len(set(labels)) < len(labels):  # kinds of device, say
        table.notes.append(f"The values of {table.name(table.places['player'])} repeat, so they are no ids.")
        return True
    if not ours or not (numbering := by_number(labels, len(labels))):
        return _sort_by_names(table, labels)
    rows: dict[int, Row] = {}
    for row, label in zip(table.rows, labels, strict=True):
        place, player = table.cells.place(row.line), numbering.players.get(label)
        if player is None:
            problem = f"{quoted(label)} is not a player's number, as the other rows have."
            raise InputError(f'{problem} Give it one, or call the column "name".', place)
        if (other := rows.setdefault(player, row)) is not row:
            problem = f"player {player + numbering.first} is also on {table.cells.place(other.line)}."
            raise InputError(f"{problem} Keep one.", place)
    if missing := set(range(len(rows))) - rows.keys():
        raise InputError(
            f"there is no row for player {min(missing) + numbering.first}. Number the players from 0 or 1 without "
            'gaps, or call the column "name".'
        )
    shift = " The file counts from 1, so its player 1 is player 0 here." if numbering.first else ""
    table.notes.append(f"The rows are put in the order of the players' numbers.{shift}")
    table.rows = [rows[player] for player in sorted(rows)]
    return True


def _sort_by_names(table: Table, labels: list[str]) -> bool:
    """Ids such as "client_2" order the rows only if they count the players, as other programs' may be anything."""
    stem = re.escape(re.split(r"\d", labels[0])[0])
    numbering = by_number(labels, len(labels), f"(?i){stem}{WHOLE_NUMBER}")
    players = [numbering.players.get(label, -1) for label in labels] if numbering else []
    if sorted(players) == list(range(len(labels))):
        table.notes.append("The rows are put in the order of the players' numbers.")
        table.rows = [row for _, row in sorted(zip(players, table.rows, strict=True))]
        return not stem
    if players != sorted(players):
        text = f"The ids in {table.name(table.places['player'])} do not count from 0 or 1 without gaps, so the players"
        table.warnings.append(Note("file-row-order", f"{text} are in the rows' order. Sort or renumber the rows."))
    elif "name" in table.places:
        table.notes.append("The players' ids are not used: the rows keep their order.")
    return False
