"""Writing to the terminal. Users' text is never read as markup or as control codes."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from mpfl_sim.base.errors import printable

if TYPE_CHECKING:
    import pandas as pd

    from mpfl_sim.results.goal import Goal
    from mpfl_sim.results.stored import Stored

STEPS = {"local_steps": "τ", "step_size": "Step size"}
FINAL_ERROR = {"final_error": "Final error"}
_QUIET_S, _LOG_EVERY_S = 2.0, 10.0


def prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed, as by `2>&-`. The next file to be opened would take its number
            setattr(sys, name, stream := Path(os.devnull).open("w"))  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
        if hasattr(stream := getattr(sys, name), "reconfigure"):
            # Windows gives a file or a pipe its legacy code page, which has no ε. A terminal keeps its own encoding.
            # A write should fail where that can be reported, not at exit.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="replace", line_buffering=True)


def silence(stream: TextIO) -> None:
    """What a failed stream still holds would fail again at exit."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _aside(text: str, end: str) -> None:
    """Over the status line, if there is one. No result is lost for want of a place to say this."""
    try:
        print(("\r\x1b[K" if sys.stderr.isatty() else "") + printable(text), end=end, file=sys.stderr, flush=True)
    except OSError:
        silence(sys.stderr)


def say(text: str = "", style: str = "") -> None:
    Console(soft_wrap=True).print(Text(printable(text), style=style))


def say_answer(lines: Sequence[str]) -> None:
    """The first line is the answer."""
    for number, line in enumerate(lines):
        say(line, "" if number else "bold")


def note(text: str) -> None:
    """A line on standard error, which `--json` leaves free."""
    _aside(text, "\n")


class Notes(logging.Handler):
    """So that what the library logs does not run into the status line."""

    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(Text(printable(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 240).print(table)


def cost_headings(goal: "Goal", *figures: str) -> dict[str, str]:
    """The time, and then these."""
    return {goal.time: goal.title} | goal.spread | {goal.column(name): name.capitalize() for name in figures}


def show_frame(frame: "pd.DataFrame", headings: Mapping[str, str]) -> None:
    """Those of these columns that hold anything, in human units."""
    from mpfl_sim.report.cells import cell, with_currency

    frame = with_currency(frame)
    filled = frame.notna() & frame.ne("")
    shown = [name for name in headings if name in frame and filled[name].any()]
    columns = ([cell(name, value) for value in frame[name].astype(object).where(filled[name], "")] for name in shown)
    show_table([headings[name] for name in shown], zip(*columns, strict=True))


def deliver(result: "Stored", show: Callable, as_json: bool, out: Path | None = None, force: bool = False) -> None:
    from mpfl_sim.results.folder import to_json

    try:
        if as_json:
            print(to_json(result.summary), end="")
        else:
            show(result)
    finally:  # a closed pipe must not cost the files, nor a full disk the answer
        if out:
            result.save(out, force=force)
            note(f"Saved in {out}.")


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Progress on standard error, once work proves long: redrawn on a terminal, now and then in a log."""
    live, due = sys.stderr.isatty(), monotonic() + _QUIET_S

    def show(text: str) -> None:
        nonlocal due
        if monotonic() >= due:
            due = monotonic() + (0.1 if live else _LOG_EVERY_S)
            _aside(text, "" if live else "\n")

    try:
        yield show
    finally:
        _aside("", "")
