"""A trace's times: dates, bare numbers, and their order."""

import re
from datetime import datetime
from itertools import pairwise, product
from statistics import median

from mpfl_sim.base.errors import InputError, counted, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import Seconds
from mpfl_sim.inputs.columns import Table
from mpfl_sim.inputs.fields import Exact, words
from mpfl_sim.inputs.naming import own_key
from mpfl_sim.inputs.tables import is_number
from mpfl_sim.inputs.trace_columns import TRACE_FIELDS

_LONG_STEP = 100  # bare times this far apart are more likely in ms than in s
_PAUSE_STEPS = 10  # a gap this many times the usual one is a pause in the logging
_ZONE = re.compile(r"(?i)(?<![a-z])(?![ap]m\b)[a-z][a-z/_]+")
_SERIAL_DAYS = (30_000, 60_000)  # the years 1982 to 2064, as a spreadsheet counts them


def instants(table: Table, time_format: str | None) -> tuple[list[float], bool]:
    """The times in seconds, and whether they are dates. The first row tells."""
    first = table.rows[0].cells[table.places["time"]]
    if not time_format and ((is_number(first) and first.count(".") != 2) or not re.search(r"\d", first)):
        times = table.values("time")
        return (serial, True) if (serial := _serial_dates(table, times)) else (times, False)
    return read_dates(table, ["time"], time_format), True


def read_dates(table: Table, keys: list[str], time_format: str | None) -> list[float]:
    """These columns end to end, in seconds from the first cell."""
    zones: list[str] = []

    def read(cell: str) -> datetime:
        # strptime knows only this computer's own zones, and a name such as "CST" fixes no offset.
        zone = "".join(_ZONE.findall(cell)[-1:]) if not time_format or "%Z" in time_format else ""
        zones.append(zone.upper().replace("GMT", "UTC"))
        try:
            if time_format and not (isinstance(cell, Exact) and ":" in cell):
                return datetime.strptime(cell, time_format.replace("%Z", zone))
            iso = re.sub(r"^(\d{4})[/.](\d\d)[/.]", r"\1-\2-", cell.removesuffix(zone).strip().upper())
            clock = re.fullmatch(r"(\d\d?)(:\d\d:\d\d.*)", iso)
            return datetime.fromisoformat(f"1970-01-01T{clock[1]:0>2}{clock[2]}" if clock else iso)
        except (ValueError, re.error):
            if time_format:
                raise InputError(
                    f"{quoted(cell)} does not fit time_format {quoted(time_format)}. Correct one."
                ) from None
            raise InputError(
                f"{quoted(cell)} is neither seconds nor an ISO date. "
                'Give its form in strptime\'s codes, as in time_format = "%d/%m/%Y %H:%M:%S".'
            ) from None

    dates = [date for key in keys for date in table.values(key, read)]
    for (key, row), date, zone in zip(product(keys, table.rows), dates, zones, strict=True):
        if date.tzinfo is None and zone != zones[0]:
            problem = f"the time zone changes from {quoted(zones[0])} to {quoted(zone)}."
            raise table.fault(row, key, f"{problem} Write offsets such as -05:00 in place of the names.")
        if (date.tzinfo is None) != (dates[0].tzinfo is None):
            raise table.fault(row, key, "only some of the dates have a time zone. Give one to all, or to none.")
    return [(date - dates[0]).total_seconds() for date in dates]


def _serial_dates(table: Table, times: list[float]) -> list[float] | None:
    """A spreadsheet's days, in seconds. As seconds their steps would be under 1 ms, or be odd fractions."""
    cells = [row.cells[table.places["time"]] for row in table.rows]
    if table.columns["time"].stated or not cells[-1][-1].isdigit() or not _SERIAL_DAYS[0] < times[0] < _SERIAL_DAYS[1]:
        return None
    step = _usual_step(times)
    minutes = step < 0.05 and abs(1440 * step - round(1440 * step)) < 0.02 and abs(step - round(step, 3)) > 1e-5
    if not (step < 0.00099 or minutes or "date" in map(str.lower, words(table.columns["time"].heading))):
        return None
    seconds = [86_400 * time for time in times]
    error = 43_200 * 10.0 ** -max(len(table.cells.plain(cell).partition(".")[2]) for cell in cells) + 1e-4
    if error < 0.5 and all(abs(time - round(time)) <= error for time in seconds):  # what the decimals rounded off
        seconds = list(map(round, seconds))
    text = (
        f"The times have no unit, and are read as a spreadsheet's dates, {Seconds(_usual_step(seconds)).human()} apart."
    )
    table.warnings.append(Note("file-serial-dates", f'{text} Set time_unit = "d" if they are, or else "s".'))
    return [time - seconds[0] for time in seconds]


def _usual_step(times: list[float]) -> float:
    return median([b - a for a, b in pairwise(times) if b > a] or [1.0])


def check_pauses(table: Table, times: list[float]) -> None:
    """In a log with regular steps, one sample would stand for all the time that the logger was off."""
    step = _usual_step(times)
    pauses = {k: b - a for k, (a, b) in enumerate(pairwise(times)) if b - a > max(_PAUSE_STEPS * step, 1)}
    if pauses and 4 * len(pauses) < len(times):
        k = max(pauses, key=pauses.__getitem__)
        before, after = (table.cells.place(row.line) for row in table.rows[k : k + 2])
        more = f", the longest of {len(pauses):,} pauses" if len(pauses) > 1 else ""
        text = (
            f"Rows are {Seconds(step).human()} apart, but {Seconds(pauses[k]).human()} pass between {before} and "
            f"{after}{more}. The earlier rate holds all that time. If the logging paused, keep the rows on one side."
        )
        table.warnings.append(Note("file-pause", text))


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
    step = median(times) if periods else _usual_step(times)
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
