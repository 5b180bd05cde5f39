"""A sweep's folder: a file for each finished point, and the table that is made from them."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from mpfl_sim.base import store
from mpfl_sim.base.errors import InputError, printable
from mpfl_sim.results import folder as contents
from mpfl_sim.results.stored import Stored
from mpfl_sim.scenario.model import Model
from mpfl_sim.spec import to_document
from mpfl_sim.studies.sweep.result import Sweep
from mpfl_sim.studies.sweep.workers import own_code

_POINT, _LOCK = "points/{}.json", ".sweep-lock"


def point_key(model: Model) -> str | None:
    """A hash of all that decides a point's numbers. Code from outside the product has none."""
    if own_code(model.scenario):
        return None
    document = to_document(model.scenario, lambda file: file.digest) | {"name": "", "trials": model.trials}
    return _digest([contents.VERSION, store.FORMAT, document])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


class PointStore:
    """Several sweeps may use one folder at once. With `force`, whatever it holds counts for nothing."""

    def __init__(self, folder: Path, force: bool, kind: type[Stored] = Sweep) -> None:
        self._folder, self._force, self._kind = folder, force, kind
        self._replaced: set[str] = set()
        store.check_free(folder, kind._file_names().values(), force or self._holds_sweep())
        self.has_results = store.SUMMARY in store.own_files(folder)
        # Results that no point can restore stay whole until the new ones are.
        self.live = not (self.has_results and (force or store.older_summary(folder)))

    def _holds_sweep(self) -> bool:
        try:
            return store.read_summary(self._folder)["command"] == self._kind.command
        except InputError:  # a sweep makes its lock before any other file
            return (self._folder / _LOCK).exists()

    def get(self, key: str) -> dict[str, Any] | None:
        """The point's summary, unless it is missing or damaged."""
        if self._force:
            self._replaced.add(key)  # it goes with the old table, or a resumed sweep would reuse it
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

    def publish(self, result: Stored, last: bool) -> None:
        """A table that is open in Excel stops no sweep that has more to do."""
        files = result._files()
        in_use = store.or_beside(self._folder, files) if last else suppress(store.InUse)
        with in_use, store.writing(self._folder), self._alone():
            # A report stays for as long as it shows the table.
            same = all(store.holds(self._folder / name, files[name]) for name in files.keys() - {store.SUMMARY})
            store.save(self._folder, files, replace=self._force or not same)
            while self._replaced:
                (self._folder / _POINT.format(self._replaced.pop())).unlink(missing_ok=True)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """The table and the summary must come from one sweep. SQLite's lock is portable, and dies with its holder."""
        path = self._folder / _LOCK
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(path, timeout=120)) as lock:
                lock.execute("BEGIN EXCLUSIVE")
                yield
        except sqlite3.Error as error:
            raise InputError(
                f"cannot lock the folder: {error}. Delete this file, or choose another folder.",
                source=printable(str(path)),
            ) from None
