"""A rate that changes in steps and repeats for ever."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Self

from mpfl_sim.base.errors import InputError


@dataclass(frozen=True, slots=True, eq=False)
class Trace:
    """Rates are in bytes a second. Times are absolute, and the first loop begins at 0."""

    starts: tuple[float, ...] = field(repr=False)  # of each segment, within the loop
    rates: tuple[float, ...] = field(repr=False)
    before: tuple[float, ...] = field(repr=False)  # bytes ahead of each segment, then those of a whole loop
    period_s: float
    mean: float
    peak: float
    notes: tuple[str, ...]

    @classmethod
    def of(cls, times: Sequence[float], rates: Sequence[float], notes: Sequence[str] = ()) -> Self:
        """`rates[k]` holds from `times[k]` to `times[k + 1]`. The times begin at 0 and never fall."""
        starts: list[float] = []
        kept: list[float] = []
        for (start, end), rate in zip(pairwise(times), rates, strict=True):
            if end > start and (not kept or rate != kept[-1]):
                starts.append(float(start))
                kept.append(float(rate))
        if not kept:
            raise InputError("the trace lasts no time. Give it at least two different times.")
        if not any(kept):
            raise InputError("the rate is 0 throughout, so nothing would ever arrive. Use another trace.")
        period = float(times[-1])
        spans = pairwise([*starts, period])
        before = (0.0, *accumulate(rate * (b - a) for rate, (a, b) in zip(kept, spans, strict=True)))
        return cls(tuple(starts), tuple(kept), before, period, before[-1] / period, max(kept), tuple(notes))

    @lru_cache(maxsize=64)  # noqa: B019 (a fleet's players share one)
    def scaled(self, factor: float) -> Self:
        rates, before = (tuple(factor * value for value in values) for values in (self.rates, self.before))
        return replace(self, rates=rates, before=before, mean=factor * self.mean, peak=factor * self.peak)

    def locate(self, t: float) -> tuple[float, int]:
        """The loop and the segment in force at t.

        A boundary is always computed as loop · period + start, and compared with t in that form. Reducing t
        to the loop instead would round differently, and a boundary could fall in the segment that it ends.
        """
        loop = t // self.period_s
        if (loop + 1) * self.period_s <= t:
            loop += 1
        base = loop * self.period_s
        return loop, bisect_right(self.starts, t, key=base.__add__) - 1

    def _end(self, loop: float, k: int) -> float:
        if k + 1 < len(self.starts):
            return loop * self.period_s + self.starts[k + 1]
        return (loop + 1) * self.period_s

    def _into_loop(self, t: float, loop: float, k: int) -> float:
        return self.before[k] + self.rates[k] * (t - (loop * self.period_s + self.starts[k]))

    def segment(self, t: float) -> tuple[float, float]:
        """The rate in force at t, and the later time at which it changes: infinity if it never does."""
        rates = self.rates
        if len(rates) == 1:
            return rates[0], math.inf
        loop, k = self.locate(t)
        if k + 1 == len(rates) and rates[k] == rates[0]:
            loop, k = loop + 1, 0
        end = self._end(loop, k)
        return rates[k], end if end > t else math.nextafter(t, math.inf)

    def carried(self, start_t: float, end_t: float) -> float:
        """The bytes that pass between two times."""
        first, i = self.locate(start_t)
        last, j = self.locate(end_t)
        if first == last and i == j:
            return self.rates[i] * (end_t - start_t)
        within = self._into_loop(end_t, last, j) - self._into_loop(start_t, first, i)
        return max(0.0, (last - first) * self.before[-1] + within)

    def peak_between(self, start_t: float, end_t: float) -> float:
        """A bound on the rate between two times."""
        first, i = self.locate(start_t)
        last, j = self.locate(end_t)
        if first == last:
            return max(self.rates[i : j + 1])
        return max(self.rates[i:] + self.rates[: j + 1]) if last == first + 1 else self.peak

    def finish(self, start_t: float, size_bytes: float) -> float:
        """The earliest time by which `size_bytes` have passed."""
        if size_bytes <= 0:
            return start_t
        loop, k = self.locate(start_t)
        rate, end = self.rates[k], self._end(loop, k)
        if size_bytes < rate * (end - start_t):
            return min(start_t + size_bytes / rate, end)
        # A fraction of a byte that is only round-off must not wait out an outage.
        target = self._into_loop(start_t, loop, k) + size_bytes
        slack = min(0.25, 4 * self.peak * math.ulp(start_t + self.period_s) + 1e-12 * target)
        slack = max(slack, 4 * math.ulp(target))
        if size_bytes <= slack:
            return max(start_t, end) if rate else start_t
        loops, rest = divmod(target - slack, self.before[-1])
        loop, k = loop + loops, bisect_right(self.before, rest) - 1
        t = loop * self.period_s + self.starts[k] + (rest - self.before[k] + slack) / self.rates[k]
        return max(start_t, min(t, self._end(loop, k)))
