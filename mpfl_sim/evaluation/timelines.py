"""Random timing: timelines are played in batches, anywhere, until the percentile of their times is steady."""

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from mpfl_sim.base.notes import Note
from mpfl_sim.base.progress import Show
from mpfl_sim.base.units import short
from mpfl_sim.evaluation.jobs import Job
from mpfl_sim.evaluation.workers import Workers
from mpfl_sim.learning.method import TrialsPart
from mpfl_sim.learning.randomness import TurnsRandom
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.schema import MAX_TRIALS
from mpfl_sim.scenario.trials import ENOUGH
from mpfl_sim.simulation.answer import Answer
from mpfl_sim.simulation.forecasting import predict
from mpfl_sim.simulation.percentiles import width
from mpfl_sim.simulation.record import Learnt, Record, play

_FEWEST = 8
_PRECISION, _BUDGET_S = 0.05, 20.0
_BATCH_S, _MOST_IN_BATCH = 0.25, 25


@contextmanager
def _swept_up() -> Iterator[None]:
    """A fleet's timeline is collected once, as it ends. Scanned while alive, it would age, and be freed far later."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.collect(1)
        gc.set_threshold(*thresholds)


def _batch(trials: range, learnt: Learnt | None, task: str, model: Model, show: Show) -> list[Record] | Exception:
    """What a user's method turns out to be is an answer too, on which all timelines start again."""
    prediction = None if learnt else predict(model)

    def one(trial: int) -> Record:
        with _swept_up() if model.deployment.sync.places and not model.game.runs_user_code else nullcontext():
            return play(model, trial, prediction, learnt, [lambda run, piece: show(f"{task}Timeline {trial + 1:,}")])

    try:
        return list(map(one, trials))
    except (TrialsPart, TurnsRandom) as discovery:
        return discovery


class Timelines:
    """Adds to the `record` of the first. No batch depends on the workers, so no result does."""

    def __init__(self, model: Model, record: Record, workers: Workers, show: Show, task: str) -> None:
        self._model, self.record, self._workers, self._show = model, record, workers, show
        self._task, self._learnt = f"{task}: " if task else "", record.learnt if model.timelines_share_rounds else None

    def play(self) -> list[Note]:
        """Returns a warning if the answer is less steady than was wanted."""
        stop = self._model.stop
        if stop.trials and not stop.precision:
            self._extend(stop.trials)
            return []
        wanted, cap = stop.precision or _PRECISION, stop.trials or MAX_TRIALS
        self._extend(min(2, cap))  # the first may have been the only one to do the learning
        self._extend(min(max(_FEWEST, stop.fewest_timelines), cap))
        while True:
            count, answer = len(self.record.timelines), Answer.of(self._model, self.record.timelines)
            timing, whole = (width(answer.spent.time, interval) or 0.0 for interval in (answer.timing, answer.interval))
            # More timelines do nothing for the draws of the noise, which by default are those of fixed timing.
            steady = timing <= wanted if not stop.precision else whole <= wanted or timing <= wanted / 3
            most = cap if stop.precision else min(self._affordable(), cap)
            if (steady and count >= ENOUGH) or most <= count or self._hopeless(answer):
                return self._shortfall(whole if stop.precision else timing, wanted, count >= cap)
            more = count * min(max(1.15 * (timing / wanted) ** 2, 1.25), 4)
            self._extend(min(ENOUGH if count < ENOUGH else math.ceil(more), most))

    def _hopeless(self, answer: Answer) -> bool:
        """Whether all have missed, and are so many that the percentile would miss with any number more."""
        return min(answer.times) == math.inf and (1 - self._model.stop.percentile / 100) ** len(answer.times) < 0.01

    def _affordable(self) -> int:
        first, *others = (timeline.work_s for timeline in self.record.timelines)
        return 1 + int((_BUDGET_S - first) * len(others) / sum(others))

    def _shortfall(self, got: float, wanted: float, capped: bool) -> list[Note]:
        if got <= wanted:
            return []
        known = "has an open interval" if got == math.inf else f"is known to within {short(100 * got)}%"
        text = f"After {len(self.record.timelines):,} trials the time {known}, and {short(100 * wanted)}% was wanted."
        if not self._model.stop.precision:
            return [Note("imprecise", f"{text} Set precision, which lifts the budget.")]
        return [Note("imprecise", f"{text} Raise {'trials' if capped else 'draws'}.")]

    def _extend(self, count: int) -> None:
        """A few batches at a time, so that memory stays flat and Ctrl-C loses little."""
        timelines = self.record.timelines
        size = min(max(int(_BATCH_S / timelines[-1].work_s), 1), _MOST_IN_BATCH)
        while (done := len(timelines)) < count:
            starts = range(done, count, size)[: 8 * self._workers.at_once]
            batches = (range(start, min(start + size, count)) for start in starts)
            jobs = [Job(self._model, partial(_batch, trials, self._learnt, self._task)) for trials in batches]
            for batch in self._workers.map(jobs, self._show):
                if isinstance(batch, Exception):
                    raise batch
                for record in batch:  # one by one, so that not even round-off depends on the batches
                    self.record.add(record)
