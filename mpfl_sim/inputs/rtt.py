"""Round-trip times between sites: a matrix, a list of pairs, or cloudping's JSON."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from statistics import median

from mpfl_sim.base.errors import InputError, counted, in_source, listed, quoted
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import Seconds
from mpfl_sim.inputs.columns import Table, heading_test
from mpfl_sim.inputs.fields import Names
from mpfl_sim.inputs.json_text import read_object
from mpfl_sim.inputs.links import END_FIELDS, LINK_FIELDS, read_ends, split_ends
from mpfl_sim.inputs.naming import ByKey, Naming, own_key
from mpfl_sim.inputs.rtt_grid import Grid, grid_from_cells, grid_from_json, is_json_grid, name_cell
from mpfl_sim.inputs.tables import Cells, Row, is_blank, is_failed, is_number, read_cells, refuse_sheet
from mpfl_sim.inputs.unread import Unread

_MOST_COLUMNS = 100  # of a list of pairs
_MEASURE = re.compile(r"(?i)(rtt|ping|latency|delay|avg|mean|median|value|ms)(?![a-z])")  # heads no site's column
_LONGEST_S = 5  # more is a timeout, or a mark such as 9999
PAIR_FIELDS = END_FIELDS | {key: replace(LINK_FIELDS[key], may_fail=True) for key in ("rtt", "latency")}


@dataclass(frozen=True)
class RttMatrix:
    name: str
    sites: tuple[str, ...]
    round_trips_s: dict[tuple[str, str], float] = field(repr=False, hash=False)  # by (row, column), without blanks
    notes: tuple[str, ...]
    warnings: tuple[Note, ...] = ()
    unread: tuple[Unread, ...] = ()
    ids: dict[str, str] | None = field(default=None, hash=False)
    factor: float = 1.0  # on every time

    @cached_property
    def _names(self) -> Names:
        return Names(self.sites, f"a site of {self.name}", self.ids)

    def site(self, name: str) -> str:
        return self._names.find(name)

    def one_way_s(self, a: str, b: str) -> float:
        """Half of the cell in row `a` and column `b`."""
        a, b = self.site(a), self.site(b)
        round_trip = self.round_trips_s.get((a, b))
        if round_trip or a == b:
            return self.factor * (round_trip or 0.0) / 2
        cause = "is blank, missing or a failed ping" if round_trip is None else "is 0, which stands for no data"
        back = self.round_trips_s.get((b, a))
        hint = f" (the other direction has {Seconds(back).human()})" if back else ""
        raise InputError(
            f"this cell is needed, but {cause}. Fill in the round-trip time{hint}, or choose another site.",
            name_cell(a, b),
            self.name,
        )


@lru_cache(maxsize=16)
def read_rtt_matrix(file: InputFile, naming: Naming = Naming()) -> RttMatrix:
    unread: tuple[Unread, ...] = ()
    with in_source(file.name):
        is_heading = heading_test(PAIR_FIELDS, naming)
        if (document := read_object(file)) and is_json_grid(document, is_heading):
            refuse_sheet(naming.sheet)
            grid = grid_from_json(document, _grid_unit(naming))
        else:
            cells = split_ends(read_cells(file, naming.sheet, is_heading=is_heading), naming)
            if pairs := _find_pairs(cells, naming):
                grid, unread = _from_pairs(pairs, naming), pairs.unread
            else:
                grid = grid_from_cells(cells, _grid_unit(naming))
        rows, columns, times, notes, warnings, ids = grid
        if not times:
            raise InputError("the matrix holds no times. Fill in the round trips, in milliseconds.")
        if not set(rows) & set(columns) and any(map(_MEASURE.match, columns)):
            raise InputError("a list of pairs needs each site in a column of its own. Head them source and target.")
    sites = tuple(dict.fromkeys(rows + columns))
    notes.insert(0, f"The matrix has {counted(len(sites), 'site')}. Half of a cell is the one-way latency.")
    for kind, present in (("row", set(rows)), ("column", set(columns))):
        if absent := [site for site in sites if site not in present]:
            notes.append(f"There is no {kind} for {listed(absent)}.")
    between = [time for (a, b), time in times.items() if a != b]
    if blanks := len(rows) * len(columns) - len(set(rows) & set(columns)) - len(between):
        notes.append(f"Off the diagonal, there is nothing in {counted(blanks, 'cell')}.")
    if max(between, default=0) >= _LONGEST_S and median(between) < 1:
        a, b = max(times, key=times.__getitem__)
        text = f"The round trip from {quoted(a)} to {quoted(b)} is {Seconds(times[a, b]).human()}."
        warnings.append(Note("file-long-round-trip", f"{text} If that marks a ping with no answer, leave it blank."))
    if zeros := between.count(0):
        notes.append(f"Off the diagonal, the 0 in {counted(zeros, 'cell')} is taken as no data.")
    if any(times.get((site, site)) for site in sites):
        notes.append("The diagonal is not zero: it gives the round trip within a site.")
    return RttMatrix(file.name, sites, times, tuple(notes), tuple(warnings), unread, ids)


def _grid_unit(naming: Naming) -> str | None:
    if naming.columns or naming.units.keys() - {"rtt"}:
        raise InputError("this is a matrix, not a list of pairs. Remove columns, and of units keep only rtt.")
    return naming.units.get("rtt")


def _find_pairs(cells: Cells, naming: Naming) -> Table | None:
    """A list of pairs has columns that are named as such, or else just two names and a number in each row."""
    width = len(cells.rows[-1].cells)
    firsts = {row.cells[0] for row in cells.rows if any(map(is_number, row.cells))}  # "TO" may be a matrix's site

    def names_ends(row: Row) -> bool:
        fits = cells.delimiter != " " or len(row.cells) == width  # any title splits at its spaces
        keys = (own_key(cell, END_FIELDS) for cell in row.cells if cell not in firsts)
        return fits and 2 < len(row.cells) < _MOST_COLUMNS and set(keys) >= END_FIELDS.keys()

    def is_pair(row: tuple[str, ...]) -> bool:
        return len(row) == 3 and is_number(row[2]) and not any(is_number(cell) or is_blank(cell) for cell in row[:2])

    if not naming.columns and not cells.header(names_ends):
        if not all(is_pair(row.cells) for row in cells.rows[-2:]):
            return None
        if not all(is_pair(row.cells) for row in cells.rows):
            raise InputError(
                "this looks like a list of pairs. Name its columns, as in "
                "columns = { source = 1, target = 2, rtt = 3 }."
            )
        naming = naming._replace(columns=ByKey(source=1, target=2, rtt=3))
    fields = dict(PAIR_FIELDS)
    for chosen, other in (("rtt", "latency"), ("latency", "rtt")):
        if chosen in naming.columns and other not in naming.columns:
            del fields[other]
    return Table(cells, fields, naming)


def _from_pairs(table: Table, naming: Naming) -> Grid:
    """Repeats give their median, and a direction that was not measured takes the other's."""
    key = next((key for key in ("rtt", "latency") if key in table.places), None)
    if key is None or naming.columns.keys() >= {"rtt", "latency"}:
        raise InputError(
            f'one column of {listed(table.header.cells)} must give the times. Set columns = {{ rtt = "…" }}.'
        )
    values, ends = table.values(key), read_ends(table)
    samples: dict[tuple[str, str], list[float]] = {}
    for pair, time in zip(ends, values, strict=True):
        if time or (time == 0 and pair[0] == pair[1]):
            samples.setdefault(pair, []).append(float(time) * (2 if key == "latency" else 1))
    times = {pair: median(found) for pair, found in samples.items()}
    mirrored = {(b, a): time for (a, b), time in times.items() if (b, a) not in times}
    notes = [*table.notes, f"This is a list of pairs. {table.describe(key, values)}"]
    if repeated := sum(len(found) > 1 for found in samples.values()):
        notes.append(f"The median is taken for {counted(repeated, 'repeated pair')}.")
    if mirrored:
        notes.append(f"The other direction stands in for {counted(len(mirrored), 'missing one')}.")
    warnings = list(table.warnings)
    if zeros := sum(time == 0 and a != b for (a, b), time in zip(ends, values, strict=True)):
        text = f"The time of 0 in {counted(zeros, 'row')} is taken as no data. Write a small one, or a blank."
        warnings.append(Note("file-zero-time", text))
    if failed := [row for row in table.rows if is_failed(row.cells[table.places[key]])]:
        cell, place = quoted(failed[0].cells[table.places[key]]), table.cells.place(failed[0].line)
        text = f"No answer came in {counted(len(failed), 'row')}, such as {cell} on {place}, and those are left out."
        warnings.append(Note("file-no-answer", f"{text} To allow for lost packets, set players.loss."))
    if key == "latency" and key not in naming.columns:
        heading = quoted(table.columns[key].heading)
        text = f"{heading} is read as one way. If it holds round trips, set columns = {{ rtt = {heading} }}."
        warnings.append(Note("file-one-way", text))
    sites = list(dict.fromkeys(site for pair in ends for site in pair))
    return Grid(sites, sites, times | mirrored, notes, warnings)
