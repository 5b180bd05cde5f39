"""One sheet of an .xlsx workbook, as text. Only saved values are read: no formula or macro runs."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

from mpfl_sim.base import files
from mpfl_sim.base.errors import InputError, listed, printable, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.inputs.fields import Exact, Names, Unsaved

_MOST_ROWS = 1 << 20  # Excel's own limit
_MERGED_DOWN = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"')

Rows = list[tuple[int, list[str]]]


def read_sheet(file: files.InputFile, wanted: str | None) -> tuple[str, Rows, tuple[Note, ...]]:
    """The sheet's name, its rows by their numbers, and a warning if it was one of several."""
    try:
        with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
            # No member yields more than the size that is listed for it.
            if sum(member.file_size for member in archive.infolist()) > files.MAX_FILE_BYTES:
                raise InputError("this workbook unpacks to over the limit of 1 GiB. Use a smaller one.")
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that openpyxl drops
            return _read(file.data, wanted)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        cause = printable(str(error))[:80]
        raise InputError(f"this cannot be opened as an .xlsx workbook ({cause}). Save it as .xlsx or CSV.") from None


def _read(data: bytes, wanted: str | None) -> tuple[str, Rows, tuple[Note, ...]]:
    from openpyxl import load_workbook

    saved, typed = (
        load_workbook(io.BytesIO(data), read_only=True, data_only=values, keep_links=False) for values in (True, False)
    )
    names = [sheet.title for sheet in sorted(saved.worksheets, key=lambda sheet: sheet.sheet_state != "visible")]
    if wanted is not None:
        names = [Names(names, "a sheet of this workbook").find(wanted)]
    name, *others = [name for name in names if next(_rows(saved[name], typed[name]), None)] or names[:1]
    text = f"The sheet {quoted(name)} is read, and not {listed(others)}. Set sheet to the one that you mean."
    rows = dict(_rows(saved[name], typed[name]))
    with saved[name]._get_source() as source:  # openpyxl lists merged cells only if it loads every cell of every sheet
        _fill_merged(rows, source.read())
    return name, list(rows.items()), (Note("file-several-sheets", text),) if others else ()


def _fill_merged(rows: dict[int, list[str]], xml: bytes) -> None:
    """A cell that is merged down a column shows its value beside each of those rows, but only the first holds it."""
    from openpyxl.utils import column_index_from_string

    for letters, first, last in _MERGED_DOWN.findall(xml):
        place = column_index_from_string(letters.decode()) - 1
        value = rows.get(int(first), [])[place : place + 1]
        for number in range(int(first) + 1, min(int(last), _MOST_ROWS) + 1) if any(value) else ():
            if cells := rows.get(number):
                cells += [""] * (place + 1 - len(cells))
                cells[place] = value[0]


def _rows(saved: Any, typed: Any) -> Iterator[tuple[int, list[str]]]:
    for sheet in (saved, typed):
        sheet.reset_dimensions()  # the size that a file states may be wrong
    for number, (values, formulas) in enumerate(islice(zip(saved.rows, typed.rows, strict=True), _MOST_ROWS), 1):
        if any(cells := list(map(_text, values, formulas))):
            yield number, cells


def _text(cell: Any, typed: Any) -> str:
    value = cell.value
    if value is None:
        return Unsaved("=") if typed.data_type == "f" and cell.data_type != "str" else ""
    if isinstance(value, date | time):
        return Exact(value.isoformat())
    if isinstance(value, timedelta):
        return Exact(f"{value.total_seconds()} s")
    if type(value) not in (int, float):
        return str(value)
    # A cell that shows 2% holds 0.02.
    percent = "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format or "")
    return Exact(f"{Decimal(str(value)) * 100}%" if percent else str(value).removesuffix(".0"))
