"""Running the points of a sweep in processes on this machine."""

import atexit
import os
import pickle
import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mpfl_sim.base.errors import InputError, printable
from mpfl_sim.base.plugins import Plugin, plugins_in_use, use_plugins
from mpfl_sim.base.threads import ONE_THREAD
from mpfl_sim.scenario import Scenario
from mpfl_sim.scenario.model import Model
from mpfl_sim.spec import Family, Spec

if TYPE_CHECKING:
    from mpfl_sim.base.progress import Progress

# A run's summary, or a sentence on why there is none.
Answer = dict[str, Any] | str
# The answers that have come in, by the number of their point: once at the start, then at least every `TICK_S`.
Answers = Generator[dict[int, Answer], None, None]

TICK_S = 0.5
KILLED = "Each worker that ran this point died, which most often means too little memory."
_ATTEMPTS = 2
# Starting a worker takes a second or two, so the next sweep of the same process takes over the idle ones.
_WARM: dict[int, list[Any]] = {}
_IDLE_S = 60
atexit.register(_WARM.clear)  # a pool that is collected any later prints a traceback


@dataclass(frozen=True)
class Job:
    """A scenario of which something else is asked than one run. `task` must pickle, and gives the answer."""

    scenario: Scenario
    task: Callable[[Model], dict[str, Any]]


Work = Scenario | Job


def failure(error: BaseException) -> str:
    return printable(str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}")


def own_code(value: Any) -> list[Family]:
    """The parts of a scenario that the user wrote in Python: a game object, or a kind of their own."""
    if isinstance(value, Job):
        return own_code(value.scenario)
    if isinstance(value, Family):
        tag = getattr(value, value.tag, None)
        if tag == "python" or not type(value).__module__.startswith("mpfl_sim."):
            return [value]
    parts = dict(value).values() if isinstance(value, Spec) else value if isinstance(value, tuple) else ()
    return [found for part in parts for found in own_code(part)]


@dataclass(frozen=True)
class Parcel:
    """A scenario with the user's code. The plugins must run before it is unpickled."""

    plugins: list[Plugin]
    pickled: bytes

    def open(self) -> Work:
        if plugins_in_use() != self.plugins:
            use_plugins(self.plugins)
        return pickle.loads(self.pickled)


def for_a_worker(scenario: Work) -> Work | Parcel:
    if not own_code(scenario):
        return scenario
    from joblib.externals.loky.backend.reduction import dumps

    try:
        return Parcel(plugins_in_use(), bytes(dumps(scenario)))
    except Exception as error:  # each object refuses in its own way
        raise InputError("this game or method cannot be pickled, so no worker can run it. Pass jobs=1.") from error


def run_point(scenario: Work | Parcel, progress: "Progress | None" = None) -> Answer:
    from mpfl_sim.studies.run import run_model

    try:
        scenario = scenario.open() if isinstance(scenario, Parcel) else scenario
        for part in own_code(scenario):  # a class from a script or notebook arrives without joining its family
            part.kinds[getattr(part, part.tag)] = type(part)
        if isinstance(scenario, Job):
            return scenario.task(Model.of(scenario.scenario))
        return run_model(Model.of(scenario), progress, alone=False).summary
    except Exception as error:  # whatever it is, the other points go on
        return failure(error)


def run_here(work: Mapping[int, Work]) -> Answers:
    yield {}
    for number, scenario in work.items():
        yield {number: run_point(scenario)}


def run_on_cores(work: Mapping[int, Work], jobs: int) -> Answers:
    """A dead process breaks its whole pool. With a pool for each, it takes only its own point with it."""
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    options = {"timeout": _IDLE_S, "initializer": _serve, "initargs": (os.getpid(),), "env": ONE_THREAD}
    waiting, deaths = deque(work), Counter[int]()
    running: dict[Future[Answer], tuple[int, Any]] = {}
    # A worker that has imported the user's code would not see it change.
    fresh = any(map(own_code, work.values()))
    idle = [] if fresh else _WARM.pop(os.getpid(), [])
    answers: dict[int, Answer] = {}
    try:
        while True:
            while waiting and len(running) < jobs:
                pool = idle.pop() if idle else ProcessPoolExecutor(1, **options)
                with suppress(BrokenProcessPool):
                    future = pool.submit(run_point, for_a_worker(work[waiting[0]]))
                    running[future] = waiting.popleft(), pool
            yield answers
            if not running:
                return
            answers = {}
            for future in wait(running, TICK_S, FIRST_COMPLETED).done:
                number, pool = running.pop(future)
                idle.append(pool)
                error = future.exception()
                if not isinstance(error, BrokenProcessPool):
                    answers[number] = failure(error) if error else future.result()
                    continue
                deaths[number] += 1
                if deaths[number] < _ATTEMPTS:
                    waiting.append(number)
                else:
                    answers[number] = KILLED if type(error) is not BrokenProcessPool else failure(error)
    finally:
        if not fresh:
            _WARM[os.getpid()], idle = idle, []
        for pool in (*idle, *(pool for _, pool in running.values())):
            pool.shutdown(kill_workers=True)


def _serve(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and never outlives it."""
    import psutil

    def watch() -> None:
        # Not by os.getppid(): on Windows that never changes, and in a virtual environment it may be a launcher's.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(TICK_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    atexit.register(os._exit, 0)  # unloading numba and pandas would keep the parent waiting
    threading.Thread(target=watch, daemon=True).start()
