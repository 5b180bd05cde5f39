"""A table by our keys. Every reader of rows gives `read_table` its fields, and asks for their `values`."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import cache, cached_property
from typing import Any

from mpfl_sim.base.errors import InputError, at_key, counted, listed, quoted
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.notes import Note
from mpfl_sim.inputs.fields import Names, Unsaved, find_unit, fold, is_unit, words
from mpfl_sim.inputs.json_text import KEY
from mpfl_sim.inputs.naming import Column, Fields, Naming, heading_unit, other_key, own_key
from mpfl_sim.inputs.tables import TOP_ROWS, Cells, Row, is_blank, is_failed, is_number, is_summary, read_cells
from mpfl_sim.inputs.unread import Unread, could_stand_for, doubt_round_trips

_NOTE = re.compile(r"(?i)(notes?|sources?|remarks?|comments?|nb) ?:")
_SENTENCE = re.compile(r"^[^\w\s].*[^\W\d]{3}|:( |$)|^(\S+ ){4}")


def read_table(file: InputFile, fields: Fields, naming: Naming) -> "Table":
    """Errors name a line, and the caller adds the file's name."""
    cells = read_cells(file, naming.sheet, is_heading=heading_test(fields, naming))
    score = header_score(fields, naming)
    header = cells.header(score)
    if cells.delimiter == " " and (header is None or score(header) < 2):
        whole = read_cells(file, delimiter=",")  # one column, whose cells have spaces in them
        if whole.header(score):
            cells = whole
    return Table(cells, fields, naming)


def heading_test(fields: Fields, naming: Naming) -> Callable[[str], float]:
    score = header_score(fields, naming)
    return lambda cell: score(Row(0, (cell,)))


def header_score(fields: Fields, naming: Naming) -> Callable[[Row], float]:
    """How many keys a row names. Other programs' headings count for less."""
    mapped = {fold(name): key for key, name in naming.columns.items() if isinstance(name, str)}
    key_of = cache(lambda cell: mapped.get(fold(cell)) or own_key(cell, fields))
    other_of = cache(lambda cell: (other_key(cell, fields) or [None])[0])

    def score(row: Row) -> float:
        own, others = zip((None, None), *((key_of(cell), other_of(cell)) for cell in row.cells if cell), strict=True)
        return len({*own}) - 1 + len({*others} - {*own}) / 2

    return score


def find_header(cells: Cells, fields: Fields, naming: Naming) -> Row:
    """The row that names the most keys. Where columns go by number and there is none, a row of empty headings."""
    if header := cells.header(header_score(fields, naming)):
        return header
    numbers = {key: number for key, number in naming.columns.items() if isinstance(number, int)}
    top = cells.rows[:TOP_ROWS]
    if not numbers or len(numbers) < len(naming.columns):
        likeliest = max(top[:5], key=lambda row: len(row.cells))
        for key, name in naming.columns.items():
            if not cells.warnings:
                _place(key, name, likeliest.cells)
        _refuse_typos(likeliest.cells, list(fields))
        raise cells.refusal(f"no row names the columns. Add a header with some of {', '.join(fields)}, or set columns.")
    measured = [number - 1 for key, number in numbers.items() if fields[key].kind]
    first = next((row for row in top if any(is_number(c) for k in measured for c in row.cells[k : k + 1])), top[0])
    # Of the full rows above the first number, one of words is the header, and the others are data with gaps.
    above = [row for row in top if row.line < first.line and len(row.cells) >= len(first.cells)]
    worded = [row for row in above if not any(is_blank(row.cells[k]) for k in measured if k < len(row.cells))]
    if worded and not any(map(is_number, worded[-1].cells)):
        return worded[-1]
    return cells.no_header([*above, first][0].line)


def _place(key: str, name: str | int, headings: tuple[str, ...]) -> int:
    with at_key(f"columns.{key}"):
        if isinstance(name, int):
            if name > len(headings):
                raise InputError(f"there is no column {name}. Give a number from 1 to {len(headings)}.")
            return name - 1
        heading = Names(filter(None, headings), "a heading").find(" ".join(unicodedata.normalize("NFKC", name).split()))
        if headings.count(heading) > 1:
            raise InputError(f"several columns are headed {quoted(heading)}. Give the number of one, counted from 1.")
        return headings.index(heading)


def _refuse_typos(headings: Sequence[str], absent: list[str]) -> None:
    for heading in headings:
        for spelt in {fold(heading), fold("".join(words(heading)[:-1]))}:
            for key in get_close_matches(spelt, [fold(key) for key in absent], n=1, cutoff=0.85):
                if key not in spelt and spelt not in key:
                    key = next(name for name in absent if fold(name) == key)
                    raise InputError(
                        f'unknown column. Did you mean "{key}"? Correct it, or name it in columns. '
                        'To have it ignored, begin its name with "note".',
                        f"column {quoted(heading)}",
                    )


class Table:
    def __init__(self, cells: Cells, fields: Fields, naming: Naming, header: Row | None = None) -> None:
        header = header or find_header(cells, fields, naming)
        self.cells, self.header, self.warnings = cells, header, list(cells.warnings)
        self.places = self._places(fields, naming)  # of each key that the file gives
        footer = self._footer(fields)
        self.rows = cells.body(header.line, len(header.cells), len(footer))
        self.notes = cells.notes(header.line if any(header.cells) else self.rows[0].line) + footer
        headings = self._take_units(fields)
        if not self.rows:
            raise InputError("there are no rows under the header. Add some.", cells.place(header.line))
        self.columns = {key: Column(key, fields[key], headings[place], naming) for key, place in self.places.items()}
        self.warnings += [note for column in self.columns.values() for note in column.warnings]

    def _places(self, fields: Fields, naming: Naming) -> dict[str, int]:
        headings, line = self.header.cells, self.cells.place(self.header.line)
        places = {key: _place(key, name, headings) for key, name in naming.columns.items()}
        taken = set(places.values())
        for place, heading in enumerate(headings):
            key = None if place in taken else own_key(heading, fields)
            if key and key not in naming.columns and places.setdefault(key, place) != place:
                both = f"{quoted(headings[places[key]])} and {quoted(heading)} both give {key}"
                raise InputError(f"{both}. Choose one, as in columns = {{ {key} = {quoted(heading)} }}.", line)
        self._add_others(places, fields)
        left = [heading for place, heading in enumerate(headings) if place not in places.values()]
        _refuse_typos(left, [key for key in fields if key not in places])
        for key, field in fields.items():
            if key not in places and (field.required or key in naming.units):
                among = f"Among {listed(headings)}, name" if any(headings) else "Give its number, or name"
                raise InputError(f'no column gives {key}. {among} one with columns = {{ {key} = "…" }}.', line)
        return dict(sorted(places.items(), key=lambda item: item[1]))

    def _add_others(self, places: dict[str, int], fields: Fields) -> None:
        """Other programs' headings for the keys that are left. JSON's own keys give the one that is still needed."""
        headings, taken = self.header.cells, set(places.values())
        found: dict[str, list[tuple[int, int]]] = {}
        for place, heading in enumerate(headings):
            if place not in taken and (other := other_key(heading, fields)) and other[0] not in places:
                found.setdefault(other[0], []).append((other[1], place))
        for key, rivals in found.items():
            if len(rivals) == 1 or not fields[key].kind:
                places[key] = min(rivals)[1]
            else:
                text = f"{listed(headings[place] for _, place in rivals)} could each give {key}, so none is read."
                self.warnings.append(Note("file-rival-columns", f"{text} Choose one in columns."))
        needed = [key for key, field in fields.items() if field.required and key not in places]
        if len(needed) == 1 and headings[0] == KEY and 0 not in places.values() and f"{KEY} 2" not in headings:
            places[needed[0]] = 0

    def _take_units(self, fields: Fields) -> list[str]:
        """The headings, each with its cell of the row of units that may lie under them."""
        headings, (line, below) = list(self.header.cells), self.rows[0]
        units = {
            key: unit
            for key, place in self.places.items()
            if (kind := fields[key].kind) and is_unit(unit := below[place].strip("()[] "), kind)
        }
        empty = all(map(is_blank, below)) and any(field.required for field in fields.values())
        if any(map(is_number, below)) or not (units or empty):
            return headings
        for key, unit in units.items():
            heading, kind = headings[self.places[key]], fields[key].kind
            assert kind
            both = (find_unit(unit, kind), heading_unit(heading, key, fields[key]))
            if len({kind.units[each] for each in both if each in kind.units}) > 1:
                raise InputError(
                    f"{quoted(heading)} has {quoted(unit)} under it. Keep one unit.", self.cells.place(line)
                )
            headings[self.places[key]] = f"{heading} ({unit})"
        self.notes.append(f"The units are on {self.cells.place(line)}.")
        del self.rows[0]
        return headings

    def _footer(self, fields: Fields) -> list[str]:
        """A sentence on each of the last rows that holds totals or a note, and could not be an ordinary row."""
        needed = {place: fields[key].kind for key, place in self.places.items() if fields[key].required}
        measured = {place for key, place in self.places.items() if fields[key].kind}
        rows, found = self.cells.rows, []
        for k in range(len(rows) - 1, 0, -1):
            line, cells = rows[k]
            place, label = min(
                ((at, cell) for at, cell in enumerate(cells) if cell), key=lambda item: is_number(item[1])
            )
            filled = all(any(cells[at : at + 1]) for at in needed)
            totals = is_summary(label) and not (needed and needed.get(place, True) is None and filled)
            alone = sum(map(bool, cells)) == 1 and len(self.header.cells) > 1 and not re.search(r"\d:\d", label)
            apart = line > rows[k - 1].line + 1 and len(rows[k - 1].cells) > 1 and label.count(" ") > 1
            numbers = any(is_number(cell) for at, cell in enumerate(cells) if at in measured)
            misplaced = (
                " " in label and not is_number(label) and is_number("".join(rows[k - 1].cells[place : place + 1]))
            )
            note = not numbers and alone and (apart or misplaced or _SENTENCE.search(label))
            note = note or (not any(cells[:place]) and _NOTE.match(label))
            if rows[k - 1].line <= self.header.line or not (totals or note):
                break
            found.append(f"The row {quoted(label)}, on {self.cells.place(line)}, is left out.")
        return found[::-1]

    def name(self, place: int) -> str:
        return f"column {quoted(self.header.cells[place]) if self.header.cells[place] else place + 1}"

    def fault(self, row: Row, key: str, problem: str) -> InputError:
        return InputError(problem, f"{self.cells.place(row.line)}, {self.name(self.places[key])}")

    def values(self, key: str, read: Callable[[str], Any] | None = None) -> list[Any]:
        """The key's value in each row, or None for a blank. `read` stands in for the field's own reading."""
        if key not in self.places:
            return [None] * len(self.rows)
        column, place = self.columns[key], self.places[key]
        values: list[Any] = []
        for row in self.rows:
            cell = row.cells[place]
            try:
                if isinstance(cell, Unsaved):
                    raise InputError(
                        "this formula has no saved value. Open the workbook in a spreadsheet, and save it."
                    )
                blank = is_blank(cell) if column.field.kind else not cell
                if blank or (column.field.may_fail and is_failed(cell)):
                    if column.field.required:
                        raise InputError(f"the {key} is blank. Fill it in, or remove the row.")
                    values.append(None)
                elif read:
                    values.append(read(cell))
                else:
                    values.append(column.read(self.cells.plain(cell) if column.field.kind else str(cell)))
            except InputError as error:
                raise self.fault(row, key, error.problem) from None
        if key == "rtt" and not column.stated:
            bare = (time for row, time in zip(self.rows, values, strict=True) if row.cells[place][-1:].isdigit())
            self.warnings += doubt_round_trips(bare)
        return values

    def describe(self, key: str, values: Sequence[Any]) -> str:
        column, blanks = self.columns[key], values.count(None)
        unit = f" in {column.stated}" if column.stated else ""
        gaps = f", with {counted(blanks, 'blank cell')}" if blanks else ""
        return f"C{self.name(self.places[key])[1:]} gives {key}{unit}{gaps}."

    def describe_unread(self) -> list[str]:
        headings = [item.heading for item in self.unread]
        return [f"These columns are ignored: {listed(headings)}."] if headings else []

    @cached_property
    def unread(self) -> tuple[Unread, ...]:
        """The columns that give no key."""
        return tuple(
            Unread(heading or f"column {place + 1}", could_stand_for(heading, (row.cells[place] for row in self.rows)))
            for place, heading in enumerate(self.header.cells)
            if place not in self.places.values()
        )
