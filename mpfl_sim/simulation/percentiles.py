"""A percentile over timelines, and its 95% interval. A timeline that never gets there counts as infinitely late."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.trials import fewest_beyond
from mpfl_sim.simulation.crossing import Interval
from mpfl_sim.simulation.record import Spent, Timeline


def percentile(values: Sequence[float] | np.ndarray, percent: float) -> float:
    """Between neighbours it interpolates. It is finite just where that share of the values is."""
    ordered, share = np.sort(values), percent / 100
    below, above = ordered[math.floor(place := share * (len(ordered) - 1))], ordered[math.ceil(place)]
    if above < math.inf:
        return float(below + (above - below) * (place % 1))
    return float(ordered[math.ceil(round(share * len(ordered), 9)) - 1])


def shown_percentile(values: Sequence[float] | np.ndarray, percent: float) -> float | None:
    """None where fewer than one value would lie beyond it."""
    return percentile(values, percent) if len(values) >= fewest_beyond(percent) else None


def order_interval(values: Sequence[float], percent: float) -> Interval:
    """Two of the values, between which the true percentile lies 95 times in 100 or more, whatever their law."""
    from scipy.special import bdtr

    ordered = [None, *(value if value < math.inf else None for value in sorted(values)), None]
    at_most = bdtr(np.arange(len(values) + 1), len(values), percent / 100)  # so many lie under the true one
    return ordered[np.searchsorted(at_most, 0.025, "right")], ordered[np.searchsorted(at_most, 0.975) + 1]


def width(value: float | None, interval: Sequence[float | None] | None) -> float | None:
    """How far the further end of the interval lies from the value, as a share of it. None if there is no value."""
    low, high = interval or (None, None)
    if value is None or value == math.inf:
        return None
    return value and (math.inf if low is None or high is None else max(1 - low / value, high / value - 1))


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
