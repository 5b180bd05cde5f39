"""Ctrl-C ends a run between two events, where its accounts are whole."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mpfl_sim.simulation.engine import Run

_PATIENCE_S = 0.8
_STILL_BUSY = "Stopping once the work under way is done. Press Ctrl-C again to stop now, which may cost the results."


@contextmanager
def stopping_on_interrupt(run: Run, wanted: bool) -> Iterator[None]:
    """A user's code may never get to the next event, so a second Ctrl-C, after a while, raises."""
    if not wanted or threading.current_thread() is not threading.main_thread():
        yield
        return
    reminder = threading.Timer(_PATIENCE_S, logging.getLogger("mpfl_sim").warning, [_STILL_BUSY])

    def interrupt(*_: object) -> None:
        if reminder.finished.is_set():
            raise KeyboardInterrupt
        run.stop("interrupted")
        with suppress(RuntimeError):  # it has started already
            reminder.start()

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        reminder.cancel()
        signal.signal(signal.SIGINT, previous)
