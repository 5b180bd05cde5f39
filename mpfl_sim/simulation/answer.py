"""The answer of a run, from its timelines."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.crossing import Interval
from mpfl_sim.simulation.percentiles import order_interval, percentile
from mpfl_sim.simulation.record import Spent, Timeline


class Answer(NamedTuple):
    """The scenario's percentile of the way to ε or, without one, to the end of its rounds."""

    times: list[float]  # of each timeline
    spent: Spent  # the same percentile of each figure
    timing: Interval  # of the time, from the timelines alone
    noise: Interval  # the factors by which the draws of the noise may be off

    @classmethod
    def of(cls, model: Model, timelines: Sequence[Timeline]) -> Self:
        percent, ends = model.stop.percentile, [_end(model, timeline) for timeline in timelines]
        columns = ([value for value in column if value is not None] for column in zip(*ends, strict=True))
        spent = Spent._make(percentile(own, percent) if len(own) == len(ends) else None for own in columns)
        times, crossed = [end.time for end in ends], [one for one in timelines if 0 < one.to_epsilon.rounds < math.inf]
        low, high = (
            percentile(
                [math.inf if (end := one.noise[side]) is None else end / one.to_epsilon.rounds for one in crossed]
                or [1],
                50,
            )
            for side in (0, 1)
        )
        noise = (min(low, 1.0) if low < math.inf else None, high if high < math.inf else None)
        return cls(times, spent, order_interval(times, percent), noise)

    @property
    def interval(self) -> Interval:
        """The two sources are independent, so their shares add as squares."""
        time = self.spent.time
        if not time:
            return self.timing
        low, high = (
            None if end is None or factor is None else math.hypot(end / time - 1, factor - 1)
            for end, factor in zip(self.timing, self.noise, strict=True)
        )
        return None if low is None else time * max(1 - low, 0), None if high is None else time * (1 + high)


def _end(model: Model, timeline: Timeline) -> Spent:
    if model.stop.epsilon:
        return timeline.to_epsilon
    return timeline.whole if timeline.ending == "rounds" else Spent()
