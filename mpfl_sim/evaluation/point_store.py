"""A grid's folder: a file for each finished point, and the table that is made from them."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from mpfl_sim.base import store
from mpfl_sim.base.errors import InputError, printable
from mpfl_sim.evaluation.jobs import own_code
from mpfl_sim.results import folder as contents
from mpfl_sim.results.gridded import Cells, Gridded, Row
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.saving import SavedScenario
from mpfl_sim.spec import to_document

_POINT, _LOCK = "points/{}.json", ".sweep-lock"


def point_key(model: Model) -> str | None:
    """A hash of all that decides a point's numbers. Code from outside the product has none."""
    if own_code(model.scenario):
        return None
    document = to_document(model.scenario, lambda file: file.digest) | {"name": "", "trials": model.stop.trials}
    return _digest([contents.VERSION, store.FORMAT, document])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


class PointStore:
    """Several grids may use one folder at once. With `force`, whatever it holds counts for nothing.

    Rows that no stored point can restore, as those of the user's own code or of another version, give way only to a
    table that has them all again.
    """

    def __init__(
        self, folder: Path, force: bool, kind: type[Gridded], saved: SavedScenario, cells: Iterable[Cells]
    ) -> None:
        self._folder, self.force, self._kind = folder, force, kind
        self._replaced: set[str] = set()
        store.check_free(folder, kind._file_names().values(), force or self._holds_grid())
        self.has_results = store.SUMMARY in store.own_files(folder)
        self.unrestorable: dict[Cells, Row] = {}
        with suppress(InputError, LookupError):  # what cannot be read is lost already
            summary = store.read_summary(folder)
            if not (force or (summary["restorable"] and summary["version"] == contents.VERSION)):
                self.unrestorable = (held := kind.load(folder)).finished_rows()
        if self.unrestorable and not (held.scenario.same_base(saved) and self.unrestorable.keys() <= set(cells)):
            raise InputError(
                "this folder holds the results of another grid, from your own code or from another version, which "
                "could not be restored. Choose another folder, or pass --force.",
                source=printable(str(folder)),
            )

    def _holds_grid(self) -> bool:
        try:
            return store.read_summary(self._folder)["command"] == self._kind.command
        except InputError:  # a grid makes its lock before any other file
            return (self._folder / _LOCK).exists()

    def get(self, key: str) -> dict[str, Any] | None:
        """The point's summary, unless it is missing or damaged."""
        if self.force:
            self._replaced.add(key)  # it goes with the old table, or a resumed grid would reuse it
            return None
        with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
            record = json.loads((self._folder / _POINT.format(key)).read_bytes())
            if record["checksum"] == _digest([key, record["summary"]]):
                return record["summary"]
        return None

    def put(self, key: str, summary: dict[str, Any]) -> None:
        record = {"format": store.FORMAT, "checksum": _digest([key, summary]), "summary": summary}
        store.write_together(self._folder, {_POINT.format(key): contents.to_json(record).encode()})
        self._replaced.discard(key)

    def publish(self, result: Gridded, last: bool) -> None:
        """A table that is open in Excel stops no grid that has more to do."""
        files = result._files()
        in_use = store.or_beside(self._folder, files) if last else suppress(store.InUse)
        with in_use, store.writing(self._folder), FileLock(self._folder / _LOCK, timeout=120):  # one grid's files
            # A report stays for as long as it shows the table.
            same = all(store.holds(self._folder / name, files[name]) for name in files.keys() - {store.SUMMARY})
            store.save(self._folder, files, replace=self.force or not same)
            while self._replaced:
                (self._folder / _POINT.format(self._replaced.pop())).unlink(missing_ok=True)
