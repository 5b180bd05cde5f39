"""The columns of a table of samples, each as numbers or as categories."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpfl_sim.base.errors import InputError, counted, listed, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.inputs.fields import fold, words
from mpfl_sim.inputs.frames import Frame, find_column
from mpfl_sim.inputs.tables import is_blank, is_number

_FEW, _MANY = 10, 100  # categories
_LABELS = {"none", "-", "--", "–", "—"}  # which stand for no number, but may well be a category
_COUNTERS = {"id", "index", "idx", "row", "rowid", "no", "nr"}
_TRUE, _FALSE = {"true", "yes", "y", "t", "1", "test"}, {"false", "no", "n", "f", "0", "train", "training"}
_MISSING = "the value is missing. Fill it in, or remove the row."


@dataclass(frozen=True)
class Values:
    """A number for each row or, where there are `labels`, the place of its own among them. They are sorted."""

    heading: str
    numbers: np.ndarray
    labels: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.labels) or 1

    def as_labels(self) -> "Values":
        if self.labels:
            return self
        distinct, places = np.unique(self.numbers, return_inverse=True)
        return Values(self.heading, places, tuple(f"{number:.15g}" for number in distinct))


class Samples:
    """Errors name a row and a column, and the caller adds the file's name."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self.rows = frame, len(frame.table)
        self.notes, self.warnings = list(frame.notes), list(frame.cells.warnings)
        if not self.rows:
            raise InputError("there are no rows under the header. Add some.")

    def find(self, name: str) -> int:
        return find_column(self._frame.headings, name)

    def name(self, place: int) -> str:
        heading = self._frame.headings[place]
        return f"column {quoted(heading) if heading else place + 1}"

    def _fault(self, place: int, rows: Any, problem: str) -> InputError:
        """At the first of the rows that are marked."""
        row = int(np.argmax(rows))
        where = self._frame.cells.place(self._frame.table.index[row])
        where += f" (row {row + 1})" if self._frame.cells.row_noun == "line" else ""
        return InputError(problem, f"{where}, {self.name(place)}")

    def values(self, place: int, names: bool = False) -> Values:
        """Among `names`, words such as "NA" mean themselves."""
        import pandas as pd

        column, heading = self._frame.table[place], self._frame.headings[place]
        if (missing := column.isna()).any():
            raise self._fault(place, missing, _MISSING)
        if column.dtype.kind in "biuf":
            values = Values(heading, column.to_numpy(float))
        else:
            try:
                codes, distinct = pd.factorize(column)
            except (TypeError, NotImplementedError):
                raise InputError("its cells are lists. Give each number a column.", self.name(place)) from None
            values = self._from_text(place, codes, [_cell(cell) for cell in distinct], names)
        if not (sound := abs(values.numbers) < 1e100).all():
            raise self._fault(place, ~sound, "the number is infinite, or too large. Correct it, or remove the row.")
        return values

    def _from_text(self, place: int, codes: np.ndarray, cells: list[float | str], names: bool) -> Values:
        """Each row has the cell whose place is its code."""
        parsed, heading = [], self._frame.headings[place]
        for code, cell in enumerate(cells):
            try:
                parsed.append(self._number(cell))
            except InputError as error:
                raise self._fault(place, codes == code, error.problem) from None
        numbers, units = np.array([number for number, _ in parsed]), [unit for _, unit in parsed]
        numeric = ~np.isnan(numbers)
        if numeric.any():  # "5 kg" and "7 kg" are numbers, but "1st" and "2nd" are not
            kinds, which = np.unique(units, return_inverse=True)
            usual = np.bincount(which[codes][numeric[codes]], minlength=len(kinds)).argmax()
            numeric &= which == usual
        if numeric.all() and not (names and units[0]):
            return Values(heading, numbers[codes])
        texts = [cell if isinstance(cell, str) else f"{cell:.15g}" for cell in cells]
        mostly = not names and numeric[codes].mean() > 0.5
        blank = [
            not text or (not names and is_blank(text) and (mostly or text.lower() not in _LABELS)) for text in texts
        ]
        if any(blank):
            raise self._fault(place, np.array(blank)[codes], _MISSING)
        if mostly:
            stray = quoted(texts[int(np.argmin(numeric))])
            if len(texts) > _FEW:
                raise self._fault(place, ~numeric[codes], f"{stray} is unlike the column's numbers. Correct it.")
            text = f"C{self.name(place)[1:]} has {stray} among its numbers, so they are all taken as categories."
            self.warnings.append(Note("file-mixed-column", text))
        return self._categories(place, codes, texts)

    def _number(self, cell: float | str) -> tuple[float, str]:
        """With its unit. NaN for other text."""
        if not isinstance(cell, str):
            return cell, ""
        symbol, cell = (cell[0], cell[1:].strip()) if cell[:1] in ("$", "€", "£") else ("", cell.replace("−", "-"))
        number, _, unit = self._frame.cells.plain(cell).partition(" ")
        try:
            return float(number) if is_number(cell) or cell.lower().lstrip("+-") == "inf" else np.nan, symbol + unit
        except ValueError:  # as for a date with points
            return np.nan, ""

    def _categories(self, place: int, codes: np.ndarray, texts: list[str]) -> Values:
        """Words that differ only in case are one, spelt as the first is. Single letters are not."""
        spellings: dict[str, str] = {}
        merged = [spellings.setdefault(text.casefold() if text[1:] else text, text) for text in texts]
        if other := next(((new, old) for new, old in zip(merged, texts, strict=True) if new != old), None):
            text = f"In {self.name(place)}, values that differ only in case are taken as one: {listed(other)}."
            self.warnings.append(Note("file-letter-case", text))
        labels, places = np.unique(np.array(merged, dtype=object), return_inverse=True)
        values = Values(self._frame.headings[place], places[codes], tuple(labels))
        self._note_slips(place, values)
        return values

    def _note_slips(self, place: int, values: Values) -> None:
        """A rare label that is a common one but for its punctuation. "A+" and "A-" are both common."""
        counts, usual = np.bincount(values.numbers), dict[str, int]()
        for code in np.argsort(-counts, kind="stable"):
            like = usual.setdefault(fold(values.labels[code]), code)
            if counts[code] * _FEW <= counts[like]:
                rare, common = quoted(values.labels[code]), quoted(values.labels[like])
                text = f"In {self.name(place)}, {rare} is rare, and is kept apart from {common}. Check its spelling."
                self.warnings.append(Note("file-similar-labels", text))
                return

    def flags(self, place: int) -> np.ndarray:
        values = self.values(place).as_labels()
        for code, label in enumerate(values.labels):
            if label.casefold() not in _TRUE | _FALSE:
                problem = f"{quoted(label)} does not say whether this is a test row. Write true or false."
                raise self._fault(place, values.numbers == code, problem)
        return np.array([label.casefold() in _TRUE for label in values.labels])[values.numbers]

    def features(self, chosen: Sequence[int] | None, taken: Sequence[int]) -> list[Values]:
        """By default, all columns that are not `taken` and do not merely number the rows."""
        found = []
        for place in range(len(self._frame.headings)) if chosen is None else chosen:
            if place in taken:
                continue
            values = None if chosen is None and self._is_unnamed(place) else self.values(place)
            if values is None or (chosen is None and _numbers_the_rows(values)):
                self.notes.append(f"C{self.name(place)[1:]} is taken as an index, and is no feature.")
                continue
            found.append(values)
            count = len(values.labels)
            if count > max(self.rows / 2, _FEW) or count == self.rows > 3:
                raise InputError(
                    f"it has {count:,} different names in {counted(self.rows, 'row')}, such as "
                    f"{quoted(values.labels[0])}, so nothing can be learnt from it. "
                    "Remove it, or list the other columns in game.features.",
                    self.name(place),
                )
            if count > _MANY:
                text = f"C{self.name(place)[1:]} is text, and each of its {count:,} values becomes a feature."
                self.warnings.append(Note("file-many-categories", f"{text} To leave it out, set game.features."))
        return found

    def _is_unnamed(self, place: int) -> bool:
        """As pandas and R save an index, and spreadsheets a gap."""
        heading = self._frame.headings[place]
        if heading:
            return bool(re.fullmatch(r"Unnamed: 0(\.\d+)?", heading))
        return not place or bool(self._frame.table[place].isna().all())


def _numbers_the_rows(values: Values) -> bool:
    """Whole numbers without a repeat, which leave no gap or are headed as an index is."""
    numbers = values.numbers
    if values.labels or (numbers[:100] % 1).any() or (numbers % 1).any() or len(np.unique(numbers)) < len(numbers):
        return False
    named = [word.casefold() for word in words(values.heading)]
    return np.ptp(numbers) == len(numbers) - 1 or bool(_COUNTERS & {*named[-1:]})


def _cell(cell: Any) -> float | str:
    if isinstance(cell, int | float | np.number | np.bool_):
        return float(cell)
    return " ".join(unicodedata.normalize("NFKC", str(cell)).replace("\u200b", "").split())
