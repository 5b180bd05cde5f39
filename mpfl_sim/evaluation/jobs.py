"""A piece of work that any process can do, and how it gets there."""

import pickle
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

from mpfl_sim.base.errors import InputError, printable
from mpfl_sim.base.plugins import Plugin, plugins_in_use, use_plugins
from mpfl_sim.base.progress import Show, quiet
from mpfl_sim.results.folder import VERSION
from mpfl_sim.scenario import Scenario
from mpfl_sim.scenario.model import Model
from mpfl_sim.spec import Family, Spec

# What has come in, by job: once at the start, then at least every `TICK_S`. A failure is an InputError.
Answers = Generator[dict[int, Any], None, None]
TICK_S = 0.5
KILLED = "Each worker that ran this died, which most often means too little memory."


def own_code(value: Any) -> list[Family]:
    """The parts of a scenario that the user wrote in Python: a game object, or a kind of their own."""
    if isinstance(value, Family) and (getattr(value, "runs_user_code", False) or not value.built_in()):
        return [value]
    parts = dict(value).values() if isinstance(value, Spec) else value if isinstance(value, tuple) else ()
    return [found for part in parts for found in own_code(part)]


@dataclass(frozen=True)
class Job:
    subject: Scenario | Model  # a large grid holds only its scenarios
    task: Callable[[Model, Show], Any]
    version: str = VERSION

    @property
    def own_code(self) -> list[Family]:
        return own_code(self.subject.scenario if isinstance(self.subject, Model) else self.subject)

    def do(self, show: Show) -> Any:
        return self.task(self.subject if isinstance(self.subject, Model) else Model.of(self.subject), show)


@dataclass(frozen=True)
class Parcel:
    """A job that is unpickled only where a failure can be answered, and after the user's plugins have run."""

    plugins: list[Plugin] | None
    pickled: bytes

    def open(self) -> Job:
        if self.plugins is not None and plugins_in_use() != self.plugins:
            use_plugins(self.plugins)
        return pickle.loads(self.pickled)


def for_a_worker(job: Job) -> Parcel:
    from joblib.externals.loky.backend.reduction import dumps

    try:
        return Parcel(plugins_in_use() if job.own_code else None, bytes(dumps(job)))
    except Exception as error:  # each object refuses in its own way
        raise InputError("this game or method cannot be pickled, so no worker can run it. Pass jobs=1.") from error


def failure(error: BaseException) -> InputError:
    return error if isinstance(error, InputError) else InputError(printable(f"{type(error).__name__}: {error}"))


def perform(job: Job | Parcel, show: Show = quiet) -> Any:
    try:
        job = job.open() if isinstance(job, Parcel) else job
        if job.version != VERSION:
            raise InputError(f"Its worker runs mpfl-sim {VERSION}, not {job.version}. Restart the worker.")
        for part in job.own_code:  # a class from a script or notebook arrives without joining its family
            part.kinds[getattr(part, part.tag)] = type(part)
        return job.do(show)
    except Exception as error:  # whatever it is, the other jobs go on
        return failure(error)
