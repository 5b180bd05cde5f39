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
from mpfl_sim.inputs.naming import QUEUE, Field, Naming
from mpfl_sim.inputs.numbering import by_number
from mpfl_sim.inputs.profiles import PROFILES
from mpfl_sim.inputs.tables import Row, is_blank, is_summary
from mpfl_sim.inputs.unread import Unread
from mpfl_sim.spec import read_loss, read_rate, read_size

QUEUES = ("uplink_queue", "downlink_queue")
_PROFILES = Names(PROFILES, "a profile")
PLAYER_FIELDS = {
    "player": Field(aliases=("player_id", "id")),
    "name": Field(aliases=("player_name",)),
    "site": Field(aliases=("site_name",)),
    "profile": Field(check=lambda name: None if is_blank(name) else _PROFILES.find(name)),
    "step_time": Field(Seconds),
    "overhead": Field(Seconds),
    "latency": Field(Seconds, ("one_way_latency",)),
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
        gives = {key: key for key in table.places if key != "player"}
        if "player" in table.places and not _put_in_order(table):
            if "name" in gives:
                table.notes.append("The players' ids are not used: the rows keep their order.")
            gives.setdefault("name", "player")
        columns = {key: tuple(table.values(source)) for key, source in gives.items()}
    described = [table.describe(gives[key], values) for key, values in columns.items()]
    notes = (f"The table has {counted(len(table.rows), 'player')}.", *table.notes, *described, *table.describe_unread())
    return PlayerTable(len(table.rows), columns, notes, tuple(table.warnings), table.unread)


def _refuse_strays(table: Table) -> None:
    """A line of totals or a remark would otherwise count as one more player."""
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


def _put_in_order(table: Table) -> bool:
    """Whole numbers put the rows in order. Any other ids are names."""
    labels = [label or "" for label in table.values("player")]
    if not (numbering := by_number(labels, len(labels))):
        return False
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
