"""A table of any length as a DataFrame. `read_cells` says from its first lines how it is written; pandas reads it."""

import codecs
import io
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING

from mpfl_sim.base.errors import InputError, printable, quoted, suggest
from mpfl_sim.base.files import InputFile
from mpfl_sim.inputs.fields import Exact, Names, fold, is_workbook
from mpfl_sim.inputs.tables import TOP_ROWS, Cells, Row, is_summary, read_cells

if TYPE_CHECKING:
    import pandas as pd

SKLEARN = "sklearn:"
SKLEARN_TABLES = "breast_cancer", "diabetes", "digits", "iris", "wine"  # those that ship inside it
_EXTRA = 'Install it with: pip install "mpfl-sim[data]".'
_HEAD_LINES, _HEAD_BYTES, _CHUNK = 200, 1 << 18, 1 << 20
_LINE_END = re.compile(rb"\r\n?|\n")
_TYPED = Cells((Row(0, ("0.5",)),), row_noun="row")  # for a table whose numbers are stored as numbers


@dataclass(frozen=True)
class Frame:
    """The columns of `table` are numbered, and its index holds each row's place in the file."""

    table: "pd.DataFrame"
    headings: tuple[str, ...]
    cells: Cells  # of its top, which says how numbers are written
    notes: tuple[str, ...] = ()


def as_file(table: "pd.DataFrame") -> InputFile:
    """A copy that can be stored. The index is no column."""
    table = table.rename(columns=str).reset_index(drop=True)
    with suppress(ImportError, ValueError, TypeError, NotImplementedError):  # Parquet holds only some columns
        return InputFile("dataframe.parquet", table.to_parquet(index=False))
    return InputFile("dataframe.csv", table.to_csv(index=False, lineterminator="\n").encode())


def read_frame(source: InputFile | str, heading: str) -> Frame:
    """The header is the row that has this `heading`. Errors name a line, and the caller adds the file's name."""
    if isinstance(source, str):
        return _typed(_from_sklearn(source.removeprefix(SKLEARN)))
    if source.data.startswith(b"PAR1"):
        return _typed(_from_parquet(source))
    if not is_workbook(source):
        data = source.data if _is_utf8(source.data) else source.text.encode()
        ends = [match.end() for match in islice(_LINE_END.finditer(data), _HEAD_LINES)]
        cut = next((end for end in ends[TOP_ROWS:] if end > _HEAD_BYTES), ends[-1] if ends[_HEAD_LINES - 1 :] else None)
        # The cut may fall within a quoted cell, or within JSON. Then it takes the whole file to tell.
        head = None
        with suppress(InputError):
            head = read_cells(InputFile(source.name, data[:cut]))
        if head and head.delimiter.strip(" "):
            return _delimited(data, [0, *ends], head, _header(head, heading))
    cells = read_cells(source)
    return _from_cells(cells, _header(cells, heading))


def _is_utf8(data: bytes) -> bool:
    """Without a second copy of a large file."""
    chunks = (data[start : start + _CHUNK] for start in range(0, len(data), _CHUNK))
    try:
        return all("\0" not in text for text in codecs.iterdecode(chunks, "utf-8"))
    except UnicodeDecodeError:
        return False


def _header(cells: Cells, heading: str) -> Row:
    def score(row: Row) -> int:
        return len(row.cells) if fold(heading) in map(fold, row.cells) else 0

    if header := cells.header(score):
        return header
    return max(cells.rows[:TOP_ROWS], key=lambda row: len(row.cells))  # whose headings an error can offer


def find_column(headings: tuple[str, ...], name: str) -> int:
    heading = Names(dict.fromkeys(filter(None, headings)), "a column").find(name)
    if headings.count(heading) > 1:
        raise InputError(f"several columns are headed {quoted(heading)}. Give each a heading of its own.")
    return headings.index(heading)


def _delimited(data: bytes, starts: list[int], head: Cells, header: Row) -> Frame:
    import pandas as pd

    head.body(header.line, width := len(header.cells))  # it refuses rows that do not fit the header
    (stream := io.BytesIO(data)).seek(starts[header.line])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # such a column is read again, cell by cell
            warnings.simplefilter("ignore", pd.errors.ParserWarning)  # of blank cells at the end of the first row
            table = pd.read_csv(
                stream,
                sep=head.delimiter,
                decimal="," if head.decimal_marks == {","} and head.delimiter != "," else ".",
                header=None,
                names=range(width + 1),  # so that a cell too many shows
                index_col=False,
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,  # so that rows keep their lines
                skipinitialspace=True,
            )
    except ValueError as error:
        reason = printable(str(error).strip().rpartition("error: ")[2])
        problem = f"the rows under the header cannot be split into cells ({reason}). Check their quotation marks."
        raise InputError(problem) from None
    table.index += header.line + 1
    if len(wide := table.pop(width).dropna()):
        problem = "the row has more cells than the table has columns. Put quotes around a cell that holds a separator."
        raise InputError(problem, head.place(wide.index[0]))
    return _tidy(table, header, head)


def _from_cells(cells: Cells, header: Row) -> Frame:
    import pandas as pd

    rows = cells.body(header.line, len(header.cells))
    values = ([_stored(cell) if isinstance(cell, Exact) else cell or None for cell in row.cells] for row in rows)
    return _tidy(pd.DataFrame(values, [row.line for row in rows], dtype=object), header, cells)


def _stored(cell: str) -> float | str:
    with suppress(ValueError):
        return float(cell)
    return cell


def _tidy(table: "pd.DataFrame", header: Row, cells: Cells) -> Frame:
    """Without blank rows, comments and a last row of totals."""
    first, notes = table[0], cells.notes(header.line)
    unwanted = table.isna().all(axis=1)
    if first.dtype.kind not in "biuf":
        unwanted |= first.astype(str).str.match(r"\s*(# |##|#$|```)")
        labels = first[~unwanted]
        if len(labels) and is_summary(label := str(labels.iloc[-1]).strip()) and (labels == labels.iloc[-1]).sum() == 1:
            unwanted[labels.index[-1]] = True
            notes.append(f"The row {quoted(label)}, on {cells.place(labels.index[-1])}, is left out.")
    return Frame(table[~unwanted] if unwanted.any() else table, header.cells, cells, tuple(notes))


def _typed(table: "pd.DataFrame") -> Frame:
    headings = tuple(str(name).strip() for name in table.columns)
    return Frame(table.set_axis(range(len(headings)), axis=1).set_axis(range(1, len(table) + 1)), headings, _TYPED)


def _from_parquet(file: InputFile) -> "pd.DataFrame":
    import pandas as pd

    try:
        return pd.read_parquet(io.BytesIO(file.data))
    except ImportError:
        raise InputError(f"reading Parquet needs pyarrow. {_EXTRA}") from None
    except (ValueError, OSError, NotImplementedError):
        raise InputError("this Parquet file is damaged. Save it again.") from None


def _from_sklearn(name: str) -> "pd.DataFrame":
    if name not in SKLEARN_TABLES:
        raise InputError(f"{quoted(name)} is not one of scikit-learn's own tables. {suggest(name, SKLEARN_TABLES)}")
    if not find_spec("sklearn"):
        raise InputError(f"this table comes with scikit-learn. {_EXTRA}")
    from sklearn import datasets

    return getattr(datasets, f"load_{name}")(as_frame=True).frame
