"""Folders of results. Each lists the files that were written into it, and no other is ever replaced or deleted."""

import json
import os
import re
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from os.path import lexists
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mpfl_sim.base.documents import shallow
from mpfl_sim.base.errors import InputError, printable, quoted
from mpfl_sim.base.files import InputFile, is_file
from mpfl_sim.base.migration import FORMAT, format1_files, upgrade_summary

SUMMARY, INPUTS, FIGURES = "summary.json", "inputs/", "report-figures/"
_LIST = ".mpfl-sim-files"
# A folder may come from anyone, so its list can name nothing outside it.
_LISTED = re.compile(rf"({INPUTS}|{FIGURES})?\w[\w.-]*")


class InUse(InputError):
    """A file could not be replaced, as on Windows while Excel has it open. The folder is as it was."""


def read_summary(folder: Path, command: str | None = None) -> dict[str, Any]:
    path = folder / SUMMARY
    if not is_file(path):
        raise InputError(f"there is no {SUMMARY} here. Give a folder that --out wrote.", source=printable(str(folder)))
    try:
        summary = shallow(json.loads(InputFile.read(path).text))
        found, newer = summary["command"], summary["format"] > FORMAT
        summary = upgrade_summary(summary)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        problem = "this is not a summary that mpfl-sim wrote. Run the command again."
        raise InputError(problem, source=str(path)) from None
    if newer:
        raise InputError(f"format {summary['format']} is from a newer mpfl-sim. Upgrade to read it.", source=str(path))
    if command and found != command:
        raise InputError(f"this holds the results of {quoted(found)}, not of {quoted(command)}.", source=str(folder))
    return summary


def older_summary(folder: Path) -> dict[str, Any] | None:
    """The summary, if the folder holds results of an earlier format."""
    with suppress(InputError):
        if (summary := read_summary(folder))["format"] < FORMAT:
            return summary
    return None


def own_files(folder: Path) -> set[str]:
    names: list[str] = []
    with suppress(OSError, ValueError, TypeError):
        listed = is_file(folder / _LIST)
        names = InputFile.read(folder / _LIST).text.split() if listed else format1_files(folder, read_summary(folder))
    return {name for name in names if _LISTED.fullmatch(name) and is_file(folder / name)}


def check_copies(scenario: Path) -> None:
    """The copies of the input files that a stored scenario names must still have the hash in their names."""
    folder, text = scenario.parent, InputFile.read(scenario).text
    for name in sorted(name for name in own_files(folder) if name.startswith(INPUTS) and name in text):
        if not name.startswith(INPUTS + InputFile.read(folder / name).digest[:12]):
            problem = "this copy has changed since it was stored. Restore it, or use it under another name."
            raise InputError(problem, source=printable(str(folder / name)))


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write here: {error.strerror}. Choose another folder.", source=str(folder)) from None


@contextmanager
def _drafts(folder: Path) -> Iterator[str]:
    """A spare folder in this one, or where it would be made. Ctrl-C waits until that is gone again."""
    nearest, pressed = next(path for path in (folder, *folder.absolute().parents) if path.exists()), list[bool]()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(lambda: signal.raise_signal(signal.SIGINT) if pressed else None)
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, lambda *_: pressed.append(True)))
        # A link to a file that is in use cannot be deleted either.
        yield stack.enter_context(TemporaryDirectory(prefix=".", dir=nearest, ignore_cleanup_errors=True))


def check_free(folder: Path, names: Iterable[str], force: bool) -> None:
    """Fail if results with these files could not be saved here. It makes nothing, not even the folder."""
    source = printable(str(folder))
    if is_file(folder):
        raise InputError("this is a file, and results go in a folder. Name one.", source=source)
    with writing(folder), _drafts(folder):
        own = own_files(folder)
    if foreign := [name for name in names if name not in own and lexists(folder / name)]:
        problem = f"this folder already holds {foreign[0]}, which mpfl-sim did not write and may be your own input."
        raise InputError(f"{problem} Move it, or choose another folder.", source=source)
    if not force and any(not name.startswith(INPUTS) for name in own):
        raise InputError("this folder already holds results. Choose another, or pass --force.", source=source)


def holds(path: Path, data: bytes) -> bool:
    return is_file(path) and path.read_bytes() == data


def save(folder: Path, files: Mapping[str, bytes], *, replace: bool) -> None:
    """With `replace`, the leftovers of older results go, as they would mislead. An input may be the last copy."""
    with writing(folder):
        new = {name: data for name, data in files.items() if not (INPUTS in name and holds(folder / name, data))}
    check_free(folder, new, force=True)
    own = own_files(folder)
    stale = {name for name in own - files.keys() if replace and not name.startswith(INPUTS)}
    listing = "".join(f"{name}\n" for name in sorted((own - stale) | files.keys()))
    write_together(folder, dict.fromkeys(stale) | {_LIST: listing.encode()} | new)


@contextmanager
def or_beside(folder: Path, files: Mapping[str, bytes]) -> Iterator[None]:
    """If a file that is in use stops these results from being saved, put them in a new folder beside that one."""
    try:
        yield
    except InUse as error:
        beside = next(path for k in count(2) if not lexists(path := Path(f"{folder.resolve()}-{k}")))
        save(beside, files, replace=True)
        problem = f"{error.problem} Its folder is unchanged, and the new results are in {printable(str(beside))}."
        raise InputError(problem, source=error.source) from None


def write_together(folder: Path, files: Mapping[str, bytes | None]) -> None:
    """All of them, in order, or none. None deletes a file. A reader sees each as it was or as it will be."""
    with writing(folder), _drafts(folder) as spare, ExitStack() as undo:
        drafts = {name: Path(spare, str(number)) for number, name in enumerate(files)}
        for name, data in files.items():
            drafts[name].write_bytes(data or b"")
        for name, draft in drafts.items():
            path, backup = folder / name, draft.with_suffix(".old")
            path.parent.mkdir(parents=True, exist_ok=True)
            if existed := is_file(path):
                try:
                    os.link(path, backup)
                except OSError:  # not every file system has links
                    shutil.copy(path, backup)
            try:
                path.unlink() if files[name] is None else draft.replace(path)
            except PermissionError as error:
                if not existed:
                    raise
                problem = (
                    f"cannot replace this file: {error.strerror}. If a program such as Excel has it open, close it."
                )
                raise InUse(problem, source=printable(str(path))) from None
            undo.callback(*((os.replace, backup, path) if existed else (os.unlink, path)))
        undo.pop_all()
