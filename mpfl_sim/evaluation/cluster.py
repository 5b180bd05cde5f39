"""Running jobs on a Dask cluster. A job carries its input files with it."""

import logging
import re
import sys
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib import invalidate_caches, metadata
from pathlib import Path
from typing import Any

from mpfl_sim.base.errors import InputError, printable, quoted
from mpfl_sim.base.plugins import use_plugins
from mpfl_sim.base.user_code import users_own
from mpfl_sim.evaluation.jobs import KILLED, TICK_S, Answers, Job, Parcel, failure, for_a_worker, perform
from mpfl_sim.results.folder import VERSION

CONNECT_S = 5.0
FIRST_WORKER_S = 10.0
NEXT_WORKER_S = 60.0  # long enough for Dask to restart one that died

# The engine is Python, so threads would gain nothing, and a game of the user's may not be safe to share.
_ONE_AT_A_TIME = threading.Lock()
_IMPORTED: dict[str, set[str]] = {}  # the modules that this worker's latest study brought in, by its name


def run_on_cluster(work: Sequence[Job], address: str) -> Answers:
    if not re.fullmatch(r"((tcp|tls|ws|wss)://)?(\[[\w:.%]+\]|[\w.-]+):\d{1,5}", address):  # Dask would fill any gap
        raise InputError(f"{quoted(address)} is not an address. Write it as in tcp://HOST:8786.", "--scheduler")
    try:
        from distributed import Client
    except ImportError:
        raise InputError("this needs Dask. Run: pip install 'mpfl-sim[cluster]'", "--scheduler") from None
    try:
        client = Client(address, timeout=CONNECT_S)
    except (OSError, RuntimeError, ValueError):
        raise _problem(address, "no Dask scheduler answers here. Check the address, or run `dask scheduler`.") from None
    with _quiet(), client:
        try:
            yield from _run(client, work, address)
        except (OSError, RuntimeError, CancelledError):
            raise _problem(address, "the scheduler is gone. Start it again, and repeat the command.") from None


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs a traceback for each loss, which the study reports in a sentence or recovers from."""
    logger = logging.getLogger("distributed.client")
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before


def _problem(address: str, text: str) -> InputError:
    return InputError(text, source=printable(address))


def _run(client: Any, work: Sequence[Job], address: str) -> Answers:
    """Each worker holds one job at a time, since Dask blames a death on all that the worker held."""
    from distributed import KilledWorker, wait

    waiting, checked, study = deque(range(len(work))), set[str](), uuid.uuid4().hex
    running: dict[Any, int] = {}
    answers: dict[int, Any] = {}
    give_up_at = time.monotonic() + FIRST_WORKER_S
    while True:
        workers = set(client.nthreads())
        if workers:
            give_up_at = time.monotonic() + NEXT_WORKER_S
            checked |= _check_versions(client, workers - checked)
        elif time.monotonic() > give_up_at:
            raise _problem(
                address, f"this scheduler has no workers. Start some with `dask worker {printable(address)}`."
            )
        while waiting and len(running) < len(workers):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                running[client.submit(_task, for_a_worker(work[waiting[0]]), study, pure=False)] = waiting[0]
            waiting.popleft()
        if checked or running or answers:  # nothing is written until there is a worker
            yield answers
        answers = {}
        if not running and not waiting:
            return
        if not running:
            time.sleep(TICK_S)
            continue
        with suppress(TimeoutError):
            wait(list(running), TICK_S, "FIRST_COMPLETED")
        for future in [future for future in running if future.done()]:
            with suppress(TimeoutError):  # its worker died with the result, which Dask computes again
                if error := future.exception(CONNECT_S):
                    answers[running[future]] = failure(InputError(KILLED) if isinstance(error, KilledWorker) else error)
                else:
                    answers[running[future]] = future.result(CONNECT_S)
                del running[future]


def _check_versions(client: Any, workers: Iterable[str]) -> set[str]:
    """Those that have our version. The question is put through the standard library, which any worker has."""
    names = list(workers)
    found = client.run(metadata.version, "mpfl-sim", workers=names, on_error="return") if names else {}
    for worker, version in found.items():
        if isinstance(version, str | metadata.PackageNotFoundError) and version != VERSION:
            has = f"mpfl-sim {printable(version)}" if isinstance(version, str) else "no mpfl-sim"
            raise _problem(worker, f"this worker has {has}. Install version {VERSION} there, and restart it.")
    return {worker for worker, version in found.items() if version == VERSION}


@contextmanager
def _current_code(study: str) -> Iterator[None]:
    """A worker outlives a study, and the user's files change between two. So each study reads them anew."""
    if study not in _IMPORTED:
        for name in _IMPORTED.popitem()[1] if _IMPORTED else ():
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if file and Path(file).is_file() and users_own(file):
                del sys.modules[name]
        invalidate_caches()
        use_plugins([])
        _IMPORTED[study] = set()
    before = set(sys.modules)
    try:
        yield
    finally:
        _IMPORTED[study] |= sys.modules.keys() - before


def _task(job: Parcel, study: str) -> Any:
    from distributed import get_worker

    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]

    def stop_if_unwanted(_: str) -> None:
        """Dask cannot stop a running task, which would go on long after its study was killed."""
        if state.state == "cancelled":
            raise CancelledError

    with _ONE_AT_A_TIME, _current_code(study):
        return perform(job, stop_if_unwanted)
