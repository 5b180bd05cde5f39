"""The one reader that turns a table into cells: delimited text, Markdown, .xlsx, or JSON."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from statistics import multimode
from typing import Any, NamedTuple

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.notes import Note
from mpfl_sim.inputs.fields import Exact, is_workbook
from mpfl_sim.inputs.json_text import as_rows, is_json, read_documents
from mpfl_sim.inputs.workbook import read_sheet

_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_NO_DATA = {"", "-", "--", "–", "—", "?", "n/a", "#n/a", "na", "nan", "none", "null"}
_FAILED = re.compile(
    r"(?i)[-−] ?[0.,]*[1-9][\d.,]*(e[+-]?\d+)?\D*|\*+|inf(inity)?|timed? ?out|unreachable|lost|fail(ed)?|error"
)
_SUMMARY = re.compile(r"(?i)((grand )?totals?|sum|average|avg\.?|mean|median)( \(.*\))?:?")
_SAMPLE_ROWS, TOP_ROWS, _TOP_COMMENTS = 200, 50, 100

_NUMBER = re.compile(r"([+-]?[.,]?\d(?:[\d.,]|[ '’](?=\d{3}))*)([eE][+-]?\d+)?\s*([^\d.,]*)")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '’])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_COMMENT = re.compile(r"\s*(# |##|#$)")
_FENCE = re.compile(r"\s*(```|~~~)\w*\s*")
_BORDER = re.compile(r"(?=.*(---|===))[ \t|+=-]+")  # as PowerShell and database shells draw them
_RULE = re.compile(r"(?=.*\|)(?=.*(--|:-|-:|^\|-\|))[ \t|:-]+")  # under a Markdown header, and not a row of blanks
_SPACED_NUMBERS = re.compile(r"\s*\d+(,\d+)?( +\d+(,\d+)?)+\s*")
# Between spaces, a unit stays with the number or the heading before it, and a time with its date.
_UNIT = r"(?:[nuμm]?s|sec|min|%|[kKMGT]?i?B|\w{0,4}(?:[bB]ps|/s))(?!\S)"
_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4} \d\d?:\S+(?: [AP]M(?!\S))?"
_WORD = re.compile(rf'"([^"]*)"|({_DATE}|\S*\d +{_UNIT}|\S+(?: +[(\[][^()\[\]]*[)\]])?)')


class Row(NamedTuple):
    line: int
    cells: tuple[str, ...]  # trimmed, and without the blank ones at the end


@dataclass(frozen=True)
class Cells:
    """The rows that hold anything, before it is known which is the header."""

    rows: tuple[Row, ...]
    comments: tuple[Row, ...] = ()
    delimiter: str = ""
    form: str = ""  # a sentence on a table that is not delimited text
    warnings: tuple[Note, ...] = ()
    row_noun: str = "line"

    def __post_init__(self) -> None:
        if not self.rows:
            raise InputError("the table is empty. Add its rows, or name another file.")

    def place(self, line: int) -> str:
        return f"{self.row_noun} {line}"

    def refusal(self, problem: str) -> InputError:
        """For a table that is not there, and may be on another sheet."""
        return InputError(" ".join((problem, *(warning.text for warning in self.warnings))))

    def header(self, score: Callable[[Row], Any], any_comment: bool = False) -> Row | None:
        """The first row near the top with the highest score. One that cannot be the header scores 0 or None.

        The comment just above the rows is their header if it is a better one. NumPy saves tables so.
        """
        above = [row for row in self.comments if row.line < self.rows[0].line]
        comments = self.comments[:_TOP_COMMENTS] if any_comment else above[-1:]
        return max(filter(score, (*self.rows[:TOP_ROWS], *comments)), key=score, default=None)

    def no_header(self, line: int) -> Row:
        """Empty headings, for rows that begin on that line."""
        return Row(line - 1, ("",) * max(multimode(len(row.cells) for row in self.rows if row.line >= line)))

    def title(self, line: int) -> list[str]:
        """The text of the rows and comments above a line, nearest first."""
        top = sorted((*self.rows[:TOP_ROWS], *self.comments), reverse=True)
        return [" ".join(row.cells) for row in top if row.line < line]

    def body(self, under: int, width: int, footer: int = 0) -> list[Row]:
        """The rows under that line but for the last `footer`, each with exactly `width` cells."""
        rows = [row for row in self.rows[: len(self.rows) - footer] if row.line > under]
        if not rows:
            raise InputError("there are no rows under the header. Add some.", self.place(under))
        for line, cells in rows:
            if len(cells) > width or (len(cells) < width and self.delimiter == " "):
                remedy = {
                    ",": "Use decimal points, and put quotes around any cell with a comma in it.",
                    " ": "Spaces cannot mark a blank cell or part of a name, so use commas between cells.",
                }.get(self.delimiter, "Remove the extra cells, or give them a heading.")
                raise InputError(
                    f"the row has {len(cells)} cell(s), and the table has {width} column(s). {remedy}", self.place(line)
                )
        return [Row(line, cells + ("",) * (width - len(cells))) for line, cells in rows]

    def notes(self, line: int) -> list[str]:
        """How the file was split, given that the table proper begins on that line."""
        notes = [self.form] if self.form else []
        if self.delimiter and any(len(row.cells) > 1 for row in self.rows if row.line >= line):
            commas = ", with decimal commas" if self.decimal_marks == {","} else ""
            notes.append(f"Cells are separated by {_DELIMITERS[self.delimiter]}{commas}.")
        if self.rows[0].line < line:
            notes.append(f"The text above {self.place(line)} is taken as a title.")
        if self.delimiter and any(row.line != line for row in self.comments):
            notes.append('Lines that begin with "#" are taken as comments.')
        return notes

    def plain(self, cell: str) -> str:
        """A cell with its number in the usual form: "1.234,5 ms" becomes "1234.5 ms"."""
        match = None if cell.isdigit() or isinstance(cell, Exact) else _NUMBER.fullmatch(cell)
        if not match:
            return cell
        digits = match[1]
        if either := _EITHER_WAY.fullmatch(digits):
            if len(self.decimal_marks) == 1:
                digits = digits if either[1] in self.decimal_marks else digits.replace(either[1], "")
            elif either[1] == "," or self.delimiter == ";":
                whole, part = digits.split(either[1])
                raise InputError(
                    f"the {quoted(either[1])} in {quoted(cell)} could mark thousands or decimals. "
                    f"Write {whole}{part} for the first, or {whole}.{part}0 for the second."
                )
        elif grouped := _GROUPED.fullmatch(digits):
            digits = digits.replace(grouped[1], "")
        return f"{digits.replace(',', '.')}{match[2] or ''} {match[3]}".strip()

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The decimal marks that follow from the numbers that can be read in only one way."""
        marks: set[str] = set()
        written = (cell for row in self.rows for cell in row.cells if not isinstance(cell, Exact))
        for number in (match[1] for match in map(_NUMBER.fullmatch, written) if match):
            found = re.findall("[.,]", number)
            if found and found.count(found[-1]) == 1:
                marks.update(() if _EITHER_WAY.fullmatch(number) else found[-1])
            elif found[-1:] == [","] and _GROUPED.fullmatch(number):  # with points, it could be an IP address
                marks.add(".")
        return marks


def is_blank(cell: str) -> bool:
    """Whether a cell that should hold a number says that there is none."""
    return cell.casefold() in _NO_DATA


def is_failed(cell: str) -> bool:
    """Whether a cell stands for a measurement that failed, as -1 and "timeout" do."""
    return bool(_FAILED.fullmatch(cell))


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with or without a unit."""
    return bool(_NUMBER.fullmatch(cell))


def is_summary(label: str) -> bool:
    """Whether a row's label is that of a spreadsheet's last line."""
    return bool(_SUMMARY.fullmatch(label))


def read_cells(
    file: InputFile, sheet: str | None = None, delimiter: str | None = None, is_heading: Callable[[str], Any] = bool
) -> Cells:
    """Errors name a line, and the caller adds the file's name. `is_heading` tells which way round JSON is."""
    if is_workbook(file):
        name, rows, warnings = read_sheet(file, sheet)
        return Cells(tuple(_tidy(rows)), form=f"The sheet {quoted(name)} is read.", warnings=warnings, row_noun="row")
    refuse_sheet(sheet)
    if is_json(file):
        documents = read_documents(file.text)
        if not documents:
            return Cells(())
        if len(documents) == 1:
            return json_cells(documents.popitem()[1], is_heading)
        lines_read = json_cells(list(documents.values()))
        numbers = [0, *documents]
        return Cells(tuple(Row(numbers[entry], cells) for entry, cells in lines_read.rows), form="This is JSON Lines.")
    text = re.sub(r"\r\n?", "\n", re.sub(r"[\u200b\ufeff]|\x1b\[[\d;]*m", "", file.text))
    if declared := re.match(r'"?sep=([\t;|,])"?(?=\n)', text):  # Excel's own hint
        text, delimiter = text[declared.end() :], declared[1]
    lines = ["" if _FENCE.fullmatch(line) else line for line in text.split("\n")]
    if rule := next((k for k in range(1, len(lines)) if "|" in lines[k - 1] and _RULE.fullmatch(lines[k])), 0):
        return _markdown(lines, rule - 1)
    lines = ["" if _BORDER.fullmatch(line) else line for line in lines]
    comments = {number: line for number, line in enumerate(lines) if _COMMENT.match(line)}
    for number in comments:
        lines[number] = ""
    delimiter = delimiter or _find_delimiter("\n".join(islice(filter(str.strip, lines), _SAMPLE_ROWS)))
    remarks = tuple(
        Row(number + 1, row.cells)
        for number, line in comments.items()
        for row in _split(line.lstrip("# \t"), delimiter)
    )
    return Cells(tuple(_split("\n".join(lines), delimiter, strict=True)), remarks, delimiter)


def refuse_sheet(sheet: str | None) -> None:
    if sheet is not None:
        raise InputError("only an .xlsx workbook has sheets. Leave sheet out.")


def json_cells(document: Any, is_heading: Callable[[str], Any] = bool) -> Cells:
    rows = as_rows(document, is_heading)
    cells = ([Exact(v) if isinstance(v, float) else "" if v is None else str(v) for v in row] for row in rows)
    return Cells(tuple(_tidy(enumerate(cells))), row_noun="entry")


def _markdown(lines: list[str], start: int) -> Cells:
    """The first table. The text above it is its title."""

    def cells(line: str) -> list[str]:
        inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
        marked = (cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner))
        return [re.sub(r"^(\*\*|[*`])(.+)\1$", r"\2", cell) for cell in marked]

    end = next((k for k in range(start, len(lines)) if "|" not in lines[k]), len(lines))
    rows = _tidy((k + 1, cells(lines[k])) for k in range(start, end) if not _RULE.fullmatch(lines[k]))
    title = _tidy((k + 1, [line]) for k, line in enumerate(lines[:start]))
    more = next((k + 1 for k in range(end, len(lines)) if "|" in lines[k]), None)
    text = f"Only the first table is read, and not the rows from line {more} on. Keep one table in the file."
    warnings = (Note("file-several-tables", text),) if more else ()
    return Cells(tuple(rows), tuple(title), form="This is a Markdown table.", warnings=warnings)


def _find_delimiter(text: str) -> str:
    """The first delimiter that splits half of the rows. Commas come late, since they also mark decimals."""
    for delimiter in _DELIMITERS:
        sample = [row.cells for row in _split(text, delimiter, trim=False)]
        if delimiter == "," and any(_SPACED_NUMBERS.fullmatch(",".join(cells)) for cells in sample[-2:]):
            continue
        split = [len(cells) > 1 for cells in sample]
        # A long title may outnumber the rows of a short table.
        if any(split) and (2 * sum(split) >= len(split) or split[-2:] == [True, True]):
            return delimiter
    return ","


def _split(text: str, delimiter: str, strict: bool = False, trim: bool = True) -> Iterator[Row]:
    return _tidy(_records(text, delimiter, strict), trim)


def _tidy(rows: Iterable[tuple[int, list[str]]], trim: bool = True) -> Iterator[Row]:
    for line, raw in rows:
        cells = [" ".join(unicodedata.normalize("NFKC", cell).split()) if type(cell) is str else cell for cell in raw]
        if any(cells):
            while trim and not cells[-1]:
                cells.pop()
            yield Row(line, tuple(cells))


def _records(text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    if delimiter == " ":
        for number, words in enumerate(text.split("\n"), 1):
            yield number, [in_quotes or bare for in_quotes, bare in _WORD.findall(words)]
        return
    text = re.sub(rf'" +(?=[{delimiter}\n]|$)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(
                f"the row cannot be split into cells ({error}). Check its quotation marks.", f"line {line}"
            ) from None
