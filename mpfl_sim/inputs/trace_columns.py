"""Which row of a trace is its header, and which columns hold its times and its rates."""

import re
from collections.abc import Sequence

from mpfl_sim.base.errors import InputError, listed
from mpfl_sim.base.units import BitRate, Bytes, Seconds
from mpfl_sim.inputs.columns import find_header
from mpfl_sim.inputs.fields import after, is_unit, unit_in, words
from mpfl_sim.inputs.naming import ByKey, Field, Naming, own_key
from mpfl_sim.inputs.tables import Cells, Row, is_number
from mpfl_sim.inputs.unread import direction

_TIMES = ("t", "time_stamp", "ts", "elapsed", "elapsed_time", "start", "start_time", "date_time")
_RATES = ("bandwidth", "throughput", "bit_rate", "data_rate", "capacity", "bw", "uplink", "downlink")
TRACE_FIELDS = {
    "time": Field(Seconds, _TIMES, "s", required=True),
    "duration": Field(Seconds, ("period", "dt"), "s", required=True),
    "rate": Field(BitRate, (*_RATES, "upload", "download"), may_fail=True),
    "bytes": Field(Bytes, bare="B", required=True),
}
_CLOCKS, _LOADS = ("time", "duration"), ("rate", "bytes")


def first_data_row(cells: Cells) -> Row:
    """The first row past the title. One with a mistake in a single cell must count too."""
    for row in cells.rows:
        if len(row.cells) == 1:
            if re.fullmatch(r"[-+.,]*\d[\d.,]*", row.cells[0]):
                return row
        elif sum(map(is_number, row.cells)) >= len(row.cells) - 1:
            return row
    raise cells.refusal("no row holds numbers. A trace needs a time and a rate in each row.")


def named_header(cells: Cells) -> Row | None:
    """The line above the numbers that best names a time and a rate. It may be written as a comment."""
    split = (row for row in cells.rows if len(row.cells) > 1)
    first = next((row for row in split if sum(map(is_number, row.cells)) > len(row.cells) / 2), cells.rows[-1])

    def score(row: Row) -> tuple[int, int] | None:
        loose = cells.delimiter == " " or row in cells.comments  # so any sentence splits into cells
        wide = len(row.cells) == len(first.cells) or not loose
        if row.line >= first.line or not wide or len(row.cells) < 2 or any(map(is_number, row.cells)):
            return None
        # Of two columns in the usual order, one known heading is enough.
        clocks, loads = _clocks(row.cells), _loads(row.cells)
        fits = (clocks and (loads or len(row.cells) > 2)) or (len(row.cells) == 2 and (0 in clocks or 1 in loads))
        named = (any(_begins(cell, key) for cell in row.cells for key in keys) for keys in (_CLOCKS, _LOADS))
        return (sum(named), row.line) if fits else None

    return cells.header(score, any_comment=True)


def choose_columns(cells: Cells, naming: Naming) -> tuple[Row, ByKey]:
    """The header, and the columns of one of `_CLOCKS` and one of `_LOADS`."""
    by_name = any(isinstance(name, str) for name in naming.columns.values())
    header = None if by_name else named_header(cells)
    if header is None and naming.columns:
        header = find_header(cells, TRACE_FIELDS, naming)
    header = header or cells.no_header(first_data_row(cells).line)
    headings, chosen = header.cells, ByKey(naming.columns)
    below = cells.rows[-1].cells
    for keys, found, usual in ((_CLOCKS, _clocks(headings), 0), (_LOADS, _loads(headings, below), 1)):
        given = [key for key in keys if key in chosen]
        if len(given) > 1:
            raise InputError(f"a trace has either {keys[0]} or {keys[1]}. Remove one.", "columns")
        if given:
            continue
        taken = {name - 1 for name in chosen.values() if isinstance(name, int)}
        taken |= {place for place, heading in enumerate(headings) if heading in chosen.values()}
        found = {place: key for place, key in found.items() if place not in taken}
        if keys is _CLOCKS and ("bytes" in chosen or set(_loads(headings).values()) == {"bytes"}):
            found = {place: key for place, key in found.items() if key == "duration"} or found
        if not found and len(headings) == 2:
            found = {1 - taken.pop() if taken else usual: keys[0]}
        if len(found) != 1:
            raise InputError(
                _unclear(headings, keys[0], [headings[place] for place in found]),
                cells.place(header.line + (not any(headings))),
            )
        ((place, key),) = found.items()
        chosen[key] = place + 1
    if "bytes" in chosen and "duration" not in chosen:
        raise InputError("bytes need the duration in which they passed. Name its column, in columns.duration.")
    return header, chosen


def _unclear(headings: Sequence[str], key: str, rivals: list[str]) -> str:
    if not any(headings):
        return "there are more than two columns, and no header. Number them, as in columns = { time = 1, rate = 3 }."
    return f'it is unclear which of {listed(rivals or headings)} is the {key}. Set columns = {{ {key} = "…" }}.'


def _begins(heading: str, key: str) -> bool:
    """Whether the heading's first words are a name of the key."""
    found = words(heading)
    return any(own_key(start, TRACE_FIELDS) == key for start in (heading, *found[:1], " ".join(found[:2])))


def _clocks(headings: Sequence[str]) -> dict[int, str]:
    """The columns named as times or durations or, failing that, those with a unit of time."""
    named = {place: key for place, heading in enumerate(headings) for key in _CLOCKS if _begins(heading, key)}
    # "mbit_s" ends like a time, and a latency is in a unit of time without being the clock.
    return named or {
        place: "time"
        for place, heading in enumerate(headings)
        if (unit_in(heading, Seconds) or re.search(r"(?i)date|time", heading))
        and not unit_in(heading, BitRate)
        and not re.search("(?i)latency|delay|rtt|ping|jitter|speed", heading)
    }


def _loads(headings: Sequence[str], sample: Sequence[str] = ()) -> dict[int, str]:
    """The columns that could be the rate or, failing that, the bytes. `sample` is a row of the data."""

    def hinted(place: int, heading: str) -> bool:
        said, cell = " ".join(words(heading)).lower(), "".join(sample[place : place + 1])
        if unit_in(heading, BitRate) or (is_number(cell) and is_unit(cell.lstrip("0123456789., "), BitRate)):
            return True
        return bool(
            re.search(r"bit ?rate|throughput|goodput|bandwidth", said)
            or (direction(heading) and re.search("rate|speed", said))
        )

    named = [place for place, heading in enumerate(headings) if _begins(heading, "rate")]
    ours = len(named) == 1 and own_key(headings[named[0]], {"rate": Field(BitRate)})  # so no hint competes
    rates = named if ours else [k for k, heading in enumerate(headings) if k in named or hinted(k, heading)]
    # A vehicle has a speed too.
    if not rates and len(headings) == 2:
        rates = [place for place, heading in enumerate(headings) if after("speed", heading) is not None]
    sizes = [place for place, heading in enumerate(headings) if _begins(heading, "bytes")]
    return dict.fromkeys(rates, "rate") or dict.fromkeys(sizes, "bytes")
