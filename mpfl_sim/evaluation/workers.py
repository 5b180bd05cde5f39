"""Running jobs in processes on this machine."""

import atexit
import os
import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.base.progress import Show
from mpfl_sim.base.threads import ONE_THREAD
from mpfl_sim.evaluation.cluster import run_on_cluster
from mpfl_sim.evaluation.jobs import KILLED, TICK_S, Answers, Job, failure, for_a_worker, perform

_ATTEMPTS, _CLUSTER_JOBS = 2, 64
_PATIENCE_S = 1.0  # work that is done sooner is not worth starting a worker for
# Starting a worker takes a second or two, so the next study of the same process takes over the idle ones.
_WARM: dict[int, list[Any]] = {}
_IDLE_S = 60  # for which idle workers stay, ready for the next study
atexit.register(_WARM.clear)  # a pool that is collected any later prints a traceback


@dataclass(frozen=True)
class Workers:
    """So many processes, by default one a core, or else the Dask cluster at an address."""

    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and (not isinstance(self.jobs, int) or self.jobs < 1):
            problem = f"{quoted(self.jobs)} is not allowed. Give 1 or more, or leave it out to use all cores."
            raise InputError(problem, "--jobs")
        if self.jobs is not None and self.scheduler is not None:
            raise InputError("a cluster runs a job on each of its workers. Leave out --jobs or --scheduler.", "--jobs")

    @property
    def count(self) -> int:
        from joblib import cpu_count

        return self.jobs or cpu_count()

    @property
    def at_once(self) -> int:
        """How many jobs are worth giving it together."""
        return _CLUSTER_JOBS if self.scheduler else self.count

    def stream(self, jobs: Sequence[Job]) -> Answers:
        """For a grid, in which a job that fails or kills its worker costs only its own answer."""
        if self.scheduler is not None:
            return run_on_cluster(jobs, self.scheduler)
        if self.jobs == 1 and any(job.own_code for job in jobs):
            return run_here(jobs)  # where the user's own code needs no pickling, and can be debugged
        return run_on_cores(jobs, deque(range(len(jobs))), self.count)

    def map(self, jobs: Sequence[Job], show: Show) -> list[Any]:
        """The answers in order, or the first failure. This process works too, unless a cluster does.

        The user's own code goes to other processes only if `jobs` asks for them.
        """
        answers: dict[int, Any] = {}
        if self.scheduler is not None and jobs:
            with closing(run_on_cluster(jobs, self.scheduler)) as arrivals:
                for arrived in arrivals:
                    answers |= _checked(arrived)
                    show(f"The cluster has done {len(answers):,} of {len(jobs):,}")
        elif len(jobs) < 2 or self.count == 1 or (not self.jobs and any(job.own_code for job in jobs)):
            answers = {number: job.do(show) for number, job in enumerate(jobs)}
        else:
            answers = self._shared_out(jobs, show)
        return [answers[number] for number in range(len(jobs))]

    def _shared_out(self, jobs: Sequence[Job], show: Show) -> dict[int, Any]:
        """We take jobs from the front, while a thread hands those at the back to the others."""
        waiting, ours, theirs = deque(reversed(range(len(jobs)))), dict[int, Any](), dict[int, Any]()
        ended = threading.Event()

        def hand_out() -> None:
            try:
                with closing(run_on_cores(jobs, waiting, self.count - 1)) as arrivals:
                    for arrived in arrivals:
                        theirs.update(arrived)
                        if ended.is_set():
                            break
            except InputError as error:
                theirs[-1] = error

        helper = threading.Timer(0 if self.jobs or _WARM.get(os.getpid()) else _PATIENCE_S, hand_out)
        try:
            number: int | None = waiting.pop()
            helper.start()
            while number is not None:
                ours[number] = jobs[number].do(show)
                number = _take(waiting.pop)
            helper.cancel()
            helper.join()
        finally:
            ended.set()
            helper.cancel()
        left = (number for number in range(len(jobs)) if number not in ours and number not in theirs)
        return _checked(theirs) | ours | {number: jobs[number].do(show) for number in left}


def _take(pop: Any) -> int | None:
    """Another thread may empty the queue at any moment."""
    with suppress(IndexError):
        return pop()
    return None


def _checked(answers: dict[int, Any]) -> dict[int, Any]:
    for answer in answers.values():
        if isinstance(answer, InputError):
            raise answer
    return answers


def run_here(jobs: Sequence[Job]) -> Answers:
    yield {}
    for number, job in enumerate(jobs):
        yield {number: perform(job)}


def run_on_cores(jobs: Sequence[Job], waiting: deque[int], count: int) -> Answers:
    """A dead process breaks its whole pool. With a pool for each, it takes only its own job with it."""
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    options = {"timeout": _IDLE_S, "initializer": _serve, "initargs": (os.getpid(),), "env": ONE_THREAD}
    deaths = Counter[int]()
    running: dict[Future[Any], tuple[int, Any]] = {}
    fresh = any(job.own_code for job in jobs)  # a worker that has imported the user's code would not see it change
    idle = [] if fresh else _WARM.pop(os.getpid(), [])
    answers: dict[int, Any] = {}
    try:
        while True:
            while len(running) < count and (number := _take(waiting.popleft)) is not None:
                pool = idle.pop() if idle else ProcessPoolExecutor(1, **options)
                try:
                    running[pool.submit(perform, for_a_worker(jobs[number]))] = number, pool
                except BrokenProcessPool:
                    waiting.appendleft(number)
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
                    answers[number] = InputError(KILLED) if type(error) is not BrokenProcessPool else failure(error)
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
