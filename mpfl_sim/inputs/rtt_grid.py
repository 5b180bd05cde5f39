"""Round trips with a row and a column for each site."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

from mpfl_sim.base.errors import InputError, at_key, listed, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import BitRate, Seconds
from mpfl_sim.inputs.fields import fold, read_quantity, read_unit, unit_in
from mpfl_sim.inputs.tables import TOP_ROWS, Cells, Row, is_blank, is_failed, is_number, is_summary
from mpfl_sim.inputs.unread import doubt_round_trips


class Grid(NamedTuple):
    rows: list[str]
    columns: list[str]
    times: dict[tuple[str, str], float]  # without the blank cells
    notes: list[str]
    warnings: list[Note]
    ids: dict[str, str] | None = None  # other names of the sites


def name_cell(a: str, b: str) -> str:
    return f"row {quoted(a)}, column {quoted(b)}"


def is_json_grid(document: dict[str, Any], is_heading: Callable[[str], Any]) -> bool:
    """Whether it has times by two sites, and is not a table of pairs."""
    data = document.get("data", document)
    if not isinstance(data, dict) or not all(isinstance(row, dict) for row in data.values()):
        return False
    first: dict[str, Any] = next(iter(data.values()), {})
    keys = (list(data), list(first))
    return all(sum(map(is_heading, names[:100])) < 2 for names in keys) and dict not in map(type, first.values())


def grid_from_json(document: dict[str, Any], given_unit: str | None) -> Grid:
    data, unit = document.get("data", document), given_unit or "ms"
    same = _same_site(data)
    times, bare = {}, []
    for a, row in data.items():
        for b, value in row.items():
            if _is_measured(text := str(value).strip()):
                with at_key(name_cell(a, b)):
                    times[a, same(b)] = time = _time(value, unit)
                if a != same(b) and text[-1].isdigit() and not given_unit:
                    bare.append(time)
    columns = dict.fromkeys(same(b) for row in data.values() for b in row)
    return Grid(list(data), list(columns), times, [f"Bare numbers are round trips in {unit}."], doubt_round_trips(bare))


def grid_from_cells(cells: Cells, given_unit: str | None) -> Grid:
    """`given_unit` comes before the file's headings and title."""
    cells = _names_first(cells)
    header, body = _bare_square(cells) or _named(cells)
    names, units = zip(*map(_split_unit, header.cells), strict=True)
    corner, title = header.cells[0], cells.title(header.line)
    _refuse_other_measures(corner, title)
    # Notes under the table have words in the first cell only, and a row of units has no name.
    heads = set(map(fold, names[1:]))
    if not body[0].cells[0] and not any(map(is_number, body[0].cells)):
        below = (_time_unit(f"({cell.strip('()[]')})") for cell in body.pop(0).cells)
        units = tuple(own or above for own, above in zip(below, units, strict=True))
    body = [row for row in body if any(row.cells[1:]) or fold(row.cells[0]) in heads]
    body = [row for row in body if not is_summary(row.cells[0])]
    rows = _unique((cells.place(row.line), row.cells[0]) for row in body)
    same = _same_site(rows)
    # A column of remarks has neither a site's name nor numbers.
    named = [k for k, b in enumerate(names) if k and (same(b) in rows or any(is_number(row.cells[k]) for row in body))]
    columns = _unique((cells.place(header.line), same(names[k])) for k in named)
    stated = given_unit or next(filter(None, (*map(_time_unit, (corner, *title)), *units)), None)
    unit, times, bare = stated or "ms", {}, []
    for line, row in body:
        for k, b in zip(named, columns, strict=True):
            if _is_measured(row[k]):
                with at_key(f"{cells.place(line)}, column {quoted(b)}"):
                    times[row[0], b] = _time(cells.plain(row[k]), given_unit or units[k] or unit)
                if row[0] != b and row[k][-1].isdigit() and not stated:
                    bare.append(times[row[0], b])
    notes = [*cells.notes(header.line), f"Bare numbers are round trips in {unit}."]
    warnings = [*cells.warnings, *doubt_round_trips(bare)]
    if ignored := [b for k, b in enumerate(names) if k and b and k not in named]:
        notes.append(f"These columns hold no times and are ignored: {listed(ignored)}.")
    ids = None
    if body and header.line == body[0].line:
        ids = {str(number): site for number, site in enumerate(rows)}
        notes.append(f'The rows have no names. Their sites are "0" to "{len(rows) - 1}".')
        if any(times.get((a, a), 0) > time > 0 for (a, _), time in times.items()):
            text = "This is read as a matrix with no names, but its diagonal is not the least in each row."
            warnings.append(Note("file-unnamed-matrix", f"{text} If it is a list of pairs, set columns."))
    return Grid(rows, columns, times, notes, warnings, ids)


def _names_first(cells: Cells) -> Cells:
    """The same rows, without an empty margin, and with the column that repeats the header's names in front."""
    margin = min(next(k for k, cell in enumerate(row.cells) if cell) for row in cells.rows)
    rows = [Row(line, row[margin:]) for line, row in cells.rows]
    seen: set[str] = set()
    repeats = Counter({0: 0})
    for _, row in rows[:TOP_ROWS]:
        if any(map(is_number, row)):
            repeats.update(k for k, cell in enumerate(row) if not is_blank(cell) and fold(cell) in seen)
        else:
            seen.update(map(fold, row))
    if k := repeats.most_common(1)[0][0]:
        rows = [Row(line, ("".join(row[k : k + 1]), *row[:k], *row[k + 1 :])) for line, row in rows]
    return replace(cells, rows=tuple(rows))


def _bare_square(cells: Cells) -> tuple[Row, list[Row]] | None:
    """As many rows of numbers as columns, with no names beside them. A header may name the sites."""
    body = list(takewhile(lambda row: all(is_number(c) or not _is_measured(c) for c in row.cells), cells.rows[::-1]))[
        ::-1
    ]
    above, size = cells.rows[: len(cells.rows) - len(body)], max((len(row.cells) for row in body), default=0)
    names = tuple(map(str, range(size)))
    if len(body) == size + 1 and body[0].cells == names:  # as pandas saves an array
        del body[0]
    if size < 2 or len(body) != size:
        return None
    body = cells.body(body[0].line - 1, size)
    corner, *heads = body[0].cells
    diagonal = [row.cells[k] for k, row in enumerate(body)]
    # Names may be numbers. Then the corner is blank, and the diagonal is not, or the first row and column agree.
    agree = all(map(str.isdigit, heads)) and sorted({*heads}) == sorted(row.cells[0] for row in body[1:])
    counting = tuple(heads) in (names[:-1], names[1:])
    if is_blank(corner) and (not all(map(is_blank, diagonal)) or (agree and (counting or not corner))):
        return None
    if above and len(above[-1].cells) == size:
        if not all(is_blank(cell) or not cell.strip("0.,") for cell in diagonal):
            return None  # a header over rows whose names are numbers
        # Between spaces, a title may have as many words, so the sites keep their numbers too.
        names = above[-1].cells if all(above[-1].cells) else names
    rows = [Row(line, (_split_unit(name)[0], *row)) for name, (line, row) in zip(names, body, strict=True)]
    return Row(body[0].line, ("", *names)), rows


def _named(cells: Cells) -> tuple[Row, list[Row]]:
    """The header names the most sites of the first column, or else is the last row of words."""
    firsts = {fold(row.cells[0]) for row in cells.rows} - {""}
    header = cells.header(lambda row: len(firsts.intersection(fold(_split_unit(cell)[0]) for cell in row.cells[1:])))
    if header is None:
        start = next((k for k, row in enumerate(cells.rows) if any(map(is_number, row.cells[1:]))), 0)
        header = cells.rows[start - 1] if start else None
    if header:
        line, names = header
        below = [row for row in cells.rows if row.line > line]
        if any(len(row.cells) > len(names) for row in below) and names[0] in {row.cells[0] for row in below}:
            names = ("", *names)  # the corner is left out, as R and spaced tables do
        if below and len(names) > 1 and not is_number(names[0]):
            return Row(line, names), cells.body(line, len(names))
    raise cells.refusal(
        "no row names the sites, and the numbers are not a square. Put the names in the first row and column, "
        "or for a list of pairs set columns."
    )


def _unique(names: Iterable[tuple[str, str]]) -> list[str]:
    found: dict[str, None] = {}
    for place, name in names:
        if not name:
            raise InputError("a row or column of times has no site's name. Add it.", place)
        if name in found:
            raise InputError(f"{quoted(name)} appears twice. Keep one of the two.", place)
        found[name] = None
    return list(found)


def _same_site(rows: Iterable[str]) -> Callable[[str], str]:
    """The row of each site, by its exact name and by its folded one, as the header may spell it otherwise."""
    known = {fold(name): name for name in rows} | {name: name for name in rows}
    return lambda name: known.get(name) or known.get(fold(name), name)


def _refuse_other_measures(corner: str, title: list[str]) -> None:
    """A matrix of something else would pass for round trips in milliseconds."""
    said = " ".join((corner, *title))
    if re.search(r"(?i)\bone[\W_]?way", said) and not re.search(r"(?i)rtt|round[\W_]?trip", said):
        raise InputError(
            'the heading speaks of one-way times, and round trips are needed. Double them, and write "RTT".'
        )
    if unit_in(corner, BitRate) or re.search(r"(?i)[(\[_ ](km|miles?)\b", corner):
        raise InputError(f"{quoted(corner)} is not a time. Give a matrix of round-trip times.")


def _split_unit(heading: str) -> tuple[str, str | None]:
    """A column may be headed "Paris (ms)"."""
    found = re.fullmatch(r"(.+?) ?([(\[][^()\[\]]+[)\]])", heading)
    unit = found and _time_unit(found[2])
    return (found[1], unit) if found and unit else (heading, None)


def _time_unit(text: str) -> str | None:
    return unit_in(text, Seconds, prose=True)


def _is_measured(cell: str) -> bool:
    return not (is_blank(cell) or is_failed(cell))


def _time(value: object, unit: str) -> float:
    return float(read_quantity(value, Seconds, read_unit(unit, Seconds), ""))
