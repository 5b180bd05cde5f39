"""A trace's times: dates, bare numbers, and their order."""

import re
from datetime import datetime
from itertools import pairwise
from statistics import median

from mpfl_sim.base.errors import InputError, counted, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.inputs.columns import Table
from mpfl_sim.inputs.fields import Exact, words
from mpfl_sim.inputs.naming import own_key
from mpfl_sim.inputs.tables import is_number
from mpfl_sim.inputs.trace_columns import TRACE_FIELDS

_LONG_STEP = 100  # bare times this far apart are more likely in ms than in s
_SERIAL_DAYS = (30_000, 60_000)  # the years 1982 to 2064, as a spreadsheet counts them


def read_date(cell: str, time_format: str | None) -> datetime:
    try:
        if time_format and not (isinstance(cell, Exact) and ":" in cell):
            return datetime.strptime(cell, time_format)
        clock = re.fullmatch(r"(\d\d?)(:\d\d:\d\d.*)", cell)
        return datetime.fromisoformat(f"1970-01-01T{clock[1]:0>2}{clock[2]}" if clock else cell)
    except (ValueError, re.error):
        if time_format:
            raise InputError(f"{quoted(cell)} does not fit time_format {quoted(time_format)}. Correct one.") from None
        raise InputError(
            f"{quoted(cell)} is neither seconds nor an ISO date. "
            'Give its form in strptime\'s codes, as in time_format = "%d/%m/%Y %H:%M:%S".'
        ) from None


def instants(table: Table, time_format: str | None) -> tuple[list[float], bool]:
    """The times in seconds, and whether they are dates. The first row tells."""
    first = table.rows[0].cells[table.places["time"]]
    if not time_format and (is_number(first) or not re.search(r"\d", first)):
        return table.values("time"), False

    dates = table.values("time", lambda cell: read_date(cell, time_format))
    for row, date in zip(table.rows, dates, strict=True):
        if (date.tzinfo is None) != (dates[0].tzinfo is None):
            raise table.fault(row, "time", "only some of the dates have a time zone. Give one to all, or to none.")
    return [(date - dates[0]).total_seconds() for date in dates], True


def check_bare_times(table: Table, clock: str, times: list[float], periods: bool) -> None:
    """Nothing says that they are seconds."""
    column = table.columns[clock]
    if column.stated or not table.rows[-1].cells[table.places[clock]][-1].isdigit():
        return
    odd = re.search(r"[(\[]", column.heading) or (
        len(words(column.heading)) > 1 and not own_key(column.heading, TRACE_FIELDS)
    )
    if periods and table.cells.row_noun == "entry":
        raise InputError(f'{quoted(column.heading)} has no unit. Name it "duration_ms", or set time_unit.')
    if times[0] > 1e11:
        raise InputError('the times are too large to be seconds. Set time_unit, such as "ms", or time_format.')
    step = median((times if periods else [b - a for a, b in pairwise(times) if b > a]) or [1.0])
    days = not periods and _SERIAL_DAYS[0] < times[0] < _SERIAL_DAYS[1] and step < 0.05
    if step >= _LONG_STEP or days or odd:
        other = 'a spreadsheet\'s days, set time_unit = "d"' if days else 'milliseconds, set time_unit = "ms"'
        text = f"The times have no unit, and are read as seconds, in steps of {step:.6g}. If they are {other}."
        table.warnings.append(Note("file-bare-times", f'{text} If they are seconds, set it to "s".'))


def check_order(table: Table, times: list[float], rates: list[float], surely_times: bool) -> None:
    """A time may repeat, to draw a step. A rate that then never holds is warned of."""
    lost = []
    for k, (earlier, later) in enumerate(pairwise(times)):
        if later < earlier or (later == earlier and not surely_times):
            before, cell = (quoted(row.cells[table.places["time"]]) for row in table.rows[k : k + 2])
            raise InputError(
                f"the time {cell} does not come after {before}. Sort the rows, and set "
                'format = "table" if the first column holds times, or "periods" if it holds durations.',
                table.cells.place(table.rows[k + 1].line),
            )
        if later == earlier and rates[k] not in (rates[k + 1], *rates[max(k - 1, 0) : k]):
            lost.append(table.rows[k].line)
    if lost:
        text = f"The rate of {counted(len(lost), 'row')} is not used, as the next row has the same time"
        remedy = "Give finer times, or keep one row for each."
        table.warnings.append(Note("file-repeated-time", f"{text} (first on {table.cells.place(lost[0])}). {remedy}"))
