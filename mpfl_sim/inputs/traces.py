"""Bandwidth traces: Mahimahi's delivery slots, tables of times and rates, lists of periods, and iperf3's output."""

import math
import re
from bisect import bisect_left
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from mpfl_sim.base.errors import InputError, counted, in_source, listed, quoted, suggest
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.looping_rate import Trace
from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import BitRate, Bytes, Seconds
from mpfl_sim.inputs.columns import Table, heading_test
from mpfl_sim.inputs.fields import is_workbook, read_unit, unit_in
from mpfl_sim.inputs.iperf3 import Measured, measured_links
from mpfl_sim.inputs.iperf3_output import read_output
from mpfl_sim.inputs.json_text import KEY
from mpfl_sim.inputs.naming import ByKey, Naming, heading_unit, own_key
from mpfl_sim.inputs.tables import Cells, json_cells, read_cells, refuse_sheet
from mpfl_sim.inputs.trace_columns import TRACE_FIELDS, choose_columns, first_data_row, named_header
from mpfl_sim.inputs.trace_times import check_bare_times, check_order, check_pauses, instants
from mpfl_sim.inputs.unread import Unread, direction

FORMATS = ("mahimahi", "table", "periods")
SLOT_BYTES = 1500
_LINKS = {"uplink", "downlink"}

_NO_BIT_RATE = r"(?i)[(\[]|^speed.|pps|packets|frames|latency|delay|rtt"
_TIME_PHRASE = r"(?i)\b(time|timestamp|duration)s?( is| are)? ?(in \w+|[(\[]\w+[)\]])"


class TraceKeys(NamedTuple):
    """What a scenario says of a trace's file."""

    format: str | None = None
    time_format: str | None = None
    naming: Naming = Naming()


class TraceFile(NamedTuple):
    trace: Trace
    warnings: tuple[Note, ...] = ()
    unread: tuple[Unread, ...] = ()


@lru_cache(maxsize=1024)
def read_trace(file: InputFile, keys: TraceKeys = TraceKeys()) -> dict[str, TraceFile]:
    """As a player's "uplink" and as its "downlink". It is in one of `FORMATS`, or the content tells which."""
    _check(keys)
    with in_source(file.name):
        if not is_workbook(file) and (output := read_output(file.text)):
            refuse_sheet(keys.naming.sheet)
            found = {link: _iperf3(measured, keys) for link, measured in measured_links(output).items()}
            own, what = next(iter(found)), "This test"
            remedy = 'Test with iperf3 --bidir, or if it is meant, set columns = { rate = "bits_per_second" }.'
        else:
            known = heading_test(TRACE_FIELDS, keys.naming)
            cells = read_cells(file, keys.naming.sheet, is_heading=lambda key: known(key) or unit_in(key, BitRate))
            read, heading = _from_cells(cells, keys)
            own, what = direction(heading) or "uplink", quoted(heading)
            found = dict.fromkeys([own] if direction(heading) else _LINKS, read)
            remedy = "If that is meant, name the rate's column in columns."
    for link in _LINKS - found.keys():
        doubt = Note("file-other-direction", f"{what} measured the {own}, but feeds players.{link}. {remedy}")
        meant = keys.naming.columns.keys() & {"rate", "bytes"}
        found[link] = found[own] if meant else found[own]._replace(warnings=(*found[own].warnings, doubt))
    return found


def _check(keys: TraceKeys) -> None:
    if keys.format is not None and keys.format not in FORMATS:
        raise InputError(f"{quoted(keys.format)} is unknown. {suggest(keys.format, FORMATS)}", "format")
    keys.naming.check(TRACE_FIELDS)
    if keys.time_format and "time" in keys.naming.units:
        raise InputError("dates have no unit. Keep this, or the unit of the times.", "time_format")


def _iperf3(measured: Measured, keys: TraceKeys) -> TraceFile:
    """Each interval is a period."""
    load = {"rate": "bits_per_second"} if "bits_per_second" in measured.periods[0] else {"bytes": "bytes"}
    chosen = keys.naming.columns
    columns = ByKey({"duration": "duration_s"} | ({} if chosen.keys() & {"rate", "bytes"} else load) | dict(chosen))
    found, _ = _from_cells(json_cells(measured.periods), keys._replace(naming=keys.naming._replace(columns=columns)))
    trace = replace(found.trace, notes=(measured.note, *found.trace.notes))
    return TraceFile(trace, (*found.warnings, *measured.warnings))


def _trace(times: list[float], rates: list[float], notes: list[str]) -> Trace:
    trace = Trace.of(times, rates)
    mean, peak = (BitRate(8 * rate).human() for rate in (trace.mean, trace.peak))
    summary = f"It loops every {Seconds(trace.period_s).human()}, with a mean of {mean} and a peak of {peak}."
    return replace(trace, notes=(*notes, summary))


def _from_cells(cells: Cells, keys: TraceKeys) -> tuple[TraceFile, str]:
    """With the heading of its rates."""
    slots = keys.format == "mahimahi"
    if slots or not (keys.format or keys.naming.columns or named_header(cells)):
        first = first_data_row(cells)
        if slots or len(first.cells) == len(cells.rows[-1].cells) == 1:
            _refuse_half_a_table(cells, first.line, keys)
            return TraceFile(_mahimahi(cells, first.line), cells.warnings), ""
    table, clock, load = _table(cells, keys)
    heading = table.columns[clock].heading
    if (keys.format, clock) == ("table", "duration"):
        raise InputError('the header speaks of durations, not times. Set format = "periods".')
    periods = clock == "duration" or keys.format == "periods"
    if periods and keys.time_format:
        raise InputError("periods have durations, not dates. Remove time_format, or name a column of times.")
    times, dated = (table.values(clock), False) if periods else instants(table, keys.time_format)
    times, loads = _without_blanks(table, load, times, periods)
    if not dated:
        check_bare_times(table, clock, times, periods)
    if periods:
        amount = "a rate" if load == "rate" else "bytes"
        how = f"Read as {counted(len(times), 'period')}, each with a duration and {amount}."
        rates = _spread(loads, times) if load == "bytes" else [rate / 8 for rate in loads]
        times = [0.0, *accumulate(times)]
    else:
        how = f"Read as {counted(len(times), 'row')}: a rate holds until the next, and the last ends the loop."
        rates = [rate / 8 for rate in loads[:-1]]
        surely_times = keys.format or "time" in keys.naming.columns or dated or own_key(heading, TRACE_FIELDS)
        check_order(table, times, loads, bool(surely_times))
        check_pauses(table, times)
        if times[0]:
            table.notes.append(f"The first time, {Seconds(times[0])}, counts as 0.")
        times = [time - times[0] for time in times]
    rate_unit = table.columns[load].unit
    units = "The times are dates" if dated else f"Bare times are in {table.columns[clock].unit}"
    units += f", and bare {'rates' if load == 'rate' else 'sizes'} in {rate_unit}." if rate_unit else "."
    notes = [how, units, *table.notes, *table.describe_unread()]
    return TraceFile(_trace(times, rates, notes), tuple(table.warnings), table.unread), table.columns[load].heading


def _without_blanks(table: Table, load: str, times: list[float], periods: bool) -> tuple[list[float], list[float]]:
    """The times and loads of the rows that have both, which the table keeps. A last time needs no rate."""
    loads = table.values(load)
    used = len(loads) - (not periods)
    for row in (row for row, value in zip(table.rows[:used], loads, strict=False) if value == math.inf):
        raise table.fault(row, load, "a trace's rate cannot be unlimited. Give a number.")
    if blank := [row for row, value in zip(table.rows[:used], loads, strict=False) if value is None]:
        if len(blank) == used:
            raise table.fault(blank[0], load, "the rate is blank in every row. Fill it in, or name another column.")
        effect = "Those periods are left out" if periods else "The rate before each holds on"
        text = (
            f"The rate is blank or failed in {counted(len(blank), 'row')}, first on {table.cells.place(blank[0].line)}."
        )
        table.warnings.append(Note("file-blank-rate", f"{text} {effect}. For an outage, write 0."))
    kept = [k for k, value in enumerate(loads) if value is not None or k == used]
    table.rows = [table.rows[k] for k in kept]
    return [times[k] for k in kept], [loads[k] for k in kept]


def _table(cells: Cells, keys: TraceKeys) -> tuple[Table, str, str]:
    """The table, and the keys of its two columns."""
    header, columns = choose_columns(cells, keys.naming)
    clock, load = "time" if "time" in columns else "duration", "rate" if "rate" in columns else "bytes"
    units = dict(keys.naming.units)
    if "time" in units and clock not in units:  # durations are times too
        units[clock] = units.pop("time")
    if unused := [key for key in units if key not in columns]:
        raise InputError(f"a unit is given for the {unused[0]}, but the columns are {clock} and {load}. Remove it.")
    table = Table(cells, {key: TRACE_FIELDS[key] for key in columns}, Naming(columns, units), header)
    if cells.row_noun == "entry" and header.cells[0] == KEY and 0 not in table.places.values():
        groups = dict.fromkeys(row.cells[0] for row in table.rows)
        if 1 < len(groups) < len(table.rows):
            raise InputError(f"the JSON holds a trace for each of {listed(groups)}. Give each a file of its own.")
    timed = (found[0] for text in cells.title(table.rows[0].line) for found in re.finditer(_TIME_PHRASE, text))
    titled = next(filter(None, (unit_in(phrase, Seconds, prose=True) for phrase in timed)), None)
    if titled and not table.columns[clock].stated:
        table.columns[clock].unit = table.columns[clock].stated = titled
    if "rate" in units and "rate" not in keys.naming.columns:
        _check_is_a_rate(table, units["rate"])
    return table, clock, load


def _check_is_a_rate(table: Table, unit: str) -> None:
    """The scenario's unit would turn any column into a rate, even a vehicle's speed."""
    heading = table.columns["rate"].heading
    other = unit_in(heading, Seconds) or unit_in(heading, Bytes) or re.search(_NO_BIT_RATE, heading)
    if other and not heading_unit(heading, "rate", TRACE_FIELDS["rate"]):
        text = f"{quoted(heading)} may not be in {unit}. If it is, set columns = {{ rate = {quoted(heading)} }}."
        table.warnings.append(Note("file-not-a-rate", text))


def _spread(sizes: list[float], durations: list[float]) -> list[float]:
    """The rate of each period. The bytes of one that took no time join the next, or else the last."""
    totals, lasting = [0.0] * len(sizes), [k for k, duration in enumerate(durations) if duration] or [0]
    for k, size in enumerate(sizes):
        totals[lasting[min(bisect_left(lasting, k), len(lasting) - 1)]] += size
    return [total / duration if duration else 0.0 for total, duration in zip(totals, durations, strict=True)]


def _refuse_half_a_table(cells: Cells, line: int, keys: TraceKeys) -> None:
    """One column may as well be a table that lacks its times or its rates."""
    units = {"time": "ms", **keys.naming.units}
    if keys.naming.columns or keys.time_format or len(units) > 1 or read_unit(units["time"], Seconds) != "ms":
        raise InputError(
            "a Mahimahi trace, with one time in ms a line, takes no unit, columns or time_format. "
            "Remove the key, or if this is a table, give a time and a rate in each row."
        )
    if cells.rows[0].line < line and not keys.format:
        raise InputError(
            "one column under a heading could be Mahimahi's times or half of a table. "
            'Set format = "mahimahi", or give a time and a rate in each row.',
            cells.place(cells.rows[0].line),
        )


def _mahimahi(table: Cells, start: int) -> Trace:
    """A line t lets one packet through in the millisecond that ends at t."""
    slots: Counter[int] = Counter()
    latest = 0
    for line, cells in (row for row in table.rows if row.line >= start):
        if len(cells) > 1 or not cells[0].isdecimal() or len(cells[0]) > 12:
            raise InputError(
                f"{quoted(table.delimiter.join(cells))} is not a whole number of milliseconds, as each "
                "line of a Mahimahi trace is. Correct it, or give a time and a rate in each row.",
                table.place(line),
            )
        if int(cells[0]) < latest:
            raise InputError(
                f"{cells[0]} comes after {latest}, but the times of a Mahimahi trace never fall. "
                "Sort them, or if these are rates, put a column of times before them.",
                table.place(line),
            )
        latest = int(cells[0])
        slots[max(latest, 1)] += 1
    if not latest:
        raise InputError("the trace lasts no time. Its last line must be above 0.")
    times, rates = [0.0], list[float]()
    for millisecond, count in slots.items():
        times += [(millisecond - 1) / 1000, millisecond / 1000]
        rates += [0, count * SLOT_BYTES * 1000]
    note = f"Read as a Mahimahi trace: {counted(slots.total(), 'slot')} of 1,500 B, at times in ms."
    return _trace(times, rates, [note, *table.notes(start)])
