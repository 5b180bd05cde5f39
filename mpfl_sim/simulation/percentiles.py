"""A percentile over timelines, and its 95% interval. A timeline that never gets there counts as infinitely late."""

import math
from collections.abc import Sequence

import numpy as np

from mpfl_sim.scenario.trials import fewest_beyond
from mpfl_sim.simulation.crossing import Interval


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
