"""What a result's files hold: a summary in JSON that carries the format version, and tables as CSV."""

import io
import json
import math
import re
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mpfl_sim.base.documents import map_leaves
from mpfl_sim.base.errors import InputError
from mpfl_sim.base.store import FORMAT

if TYPE_CHECKING:
    import pandas as pd

VERSION = version("mpfl-sim")
OBJECTIVES = "time", "bytes", "money"  # what a search can minimise
# A spreadsheet runs text that starts with one of these, and a terminal obeys control codes. An apostrophe in front
# stops the first, and marks a cell whose codes are spelled out. It must itself be escaped.
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_RISKY = re.compile(rf"^[\s\ufeff\u200b]*[=+\-@＝＋－＠]|^['\t]|{_CONTROL}")


def header(command: str, name: str) -> dict[str, Any]:
    """The keys that every summary starts with."""
    return {"format": FORMAT, "command": command, "version": VERSION, "name": name}


def strict(data: Any) -> Any:
    """The same data in plain types, with null for NaN and infinity."""

    def plain(value: Any) -> Any:
        value = value.item() if hasattr(value, "item") else value
        return (float(value) if math.isfinite(value) else None) if isinstance(value, float) else value

    return map_leaves(plain, data)


def to_json(value: Any) -> str:
    return json.dumps(strict(value), indent=2, allow_nan=False) + "\n"


def to_csv(table: "pd.DataFrame") -> str:
    def defuse(cell: Any) -> Any:
        if not (isinstance(cell, str) and _RISKY.search(cell)):
            return cell
        return "'" + re.sub(rf"{_CONTROL}|\\(?=x)", lambda code: f"\\x{ord(code[0]):02x}", cell)

    safe = table.copy()
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].astype(object).map(defuse).astype(object)
    return safe.rename(columns=defuse).to_csv(index=False, lineterminator="\n")


def to_npy(array: np.ndarray) -> bytes:
    np.save(data := io.BytesIO(), array, allow_pickle=False)
    return data.getvalue()


def read_array(path: Path) -> np.ndarray:
    """Mapped first, so that a header which claims more than the file holds allocates nothing."""
    try:
        return np.array(np.lib.format.open_memmap(path, "r"))
    except (OSError, ValueError, EOFError):
        raise InputError("this array is missing or damaged. Run the command again.", source=str(path)) from None


def read_table(path: Path, text: tuple[str, ...] = ()) -> "pd.DataFrame":
    """`text` names the columns that stay text even where they look like numbers."""
    import pandas as pd

    def restore(cell: Any) -> Any:
        if not (isinstance(cell, str) and cell.startswith("'")):
            return cell
        return re.sub(r"\\x([0-9a-f]{2})", lambda code: chr(int(code[1], 16)), cell[1:])

    # Before 3.1, the default parser rounds the last digit. Since then, the option is deprecated.
    exact = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}
    try:
        table = pd.read_csv(path, dtype=dict.fromkeys(text, str), keep_default_na=False, na_values=[""], **exact)
    except (OSError, ValueError):
        raise InputError("this table is missing or damaged. Run the command again.", source=str(path)) from None
    for column in table.select_dtypes(exclude=["number", "bool"]):
        table[column] = table[column].map(restore).astype(table[column].dtype)
    return table.rename(columns=restore)
