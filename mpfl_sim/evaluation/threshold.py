"""Where a costly function of one number changes sign, in few evaluations."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from mpfl_sim.evaluation.ties import ROUND_OFF, tied

MOST_VALUES = 14
_SCAN = 5
_TOLERANCE = 0.002
# A time is usually a straight line in a latency or a size, and in the reciprocal of a rate.
_Warp = Callable[[float], float]
_WARPS: tuple[tuple[_Warp, _Warp], ...] = ((float, float), (lambda x: 1 / x, lambda x: 1 / x), (math.log, math.exp))


@dataclass(frozen=True)
class Span:
    low: float
    high: float
    whole: bool = False  # whether only whole numbers are allowed

    def tidy(self, value: float) -> float:
        """Few enough digits to be written down, and so to be the very value that was tried."""
        digits = 4 + max(round(math.log10(self.high / (self.high - self.low))), 0)
        return float(round(value) if self.whole else f"{value:.{digits}g}")

    def scan(self) -> list[float]:
        shares = [place / (_SCAN - 1) for place in range(1, _SCAN - 1)]
        return sorted({self.low, *(self.tidy(_between(self.low, self.high, share)) for share in shares), self.high})

    def closed(self, low: float, high: float) -> bool:
        """Whether there is nothing worth trying between the two."""
        return high - low <= (1 if self.whole else 1.5 * self.margin(high))

    def margin(self, value: float) -> float:
        return 1 if self.whole else _TOLERANCE * min(value, self.high - self.low)


def _between(low: float, high: float, share: float) -> float:
    return low * (high / low) ** share if 0 < 4 * low < high else low + share * (high - low)


def _ratio_of_lines(gaps: dict[float, float], low: float, high: float) -> float | None:
    """The root, if four values around it lie on one ratio of two straight lines, as two variants' times often do."""
    values = sorted(value for value, gap in gaps.items() if math.isfinite(gap))
    place = values.index(low)
    others = values[max(place - 2, 0) : place] + values[place + 2 : place + 4]
    others = [other for other in others if list(gaps.values()).count(gaps[other]) == 1]  # not on a plateau
    slope, roots = (gaps[high] - gaps[low]) / (high - low), []
    for other in others:  # Thiele's continued fraction through each and the bracket's ends
        with suppress(ZeroDivisionError):
            bend = ((gaps[other] - gaps[low]) / (other - low) - slope) / (gaps[other] - gaps[high])
            roots.append(low - gaps[low] / (slope - gaps[high] * bend))
    agreed = (a for a, b in pairwise(sorted(roots)) if math.isclose(a, b, rel_tol=_TOLERANCE / 10))
    return next((root for root in agreed if low <= root <= high), None)


class Threshold:
    """`gap` is a ratio less one. It may be infinite, or NaN where unknown, and need not be monotone or smooth.

    A coarse scan finds the changes of sign, and interpolation closes in on the first. With `ties`, a gap of zero
    belongs to neither side. Otherwise it counts as negative.
    """

    def __init__(self, gap: Callable[[float], float], span: Span, ties: bool) -> None:
        self._gap, self.span, self._ties = gap, span, ties
        self.gaps: dict[float, float] = {}

    def find(self) -> tuple[float, float] | None:
        """The two values tried that lie nearest on either side of the first change."""
        for value in self.span.scan():
            self._try(value)
        while not self.changes() and len(self.gaps) < 2 * _SCAN and (inside := self._in_dip()) is not None:
            self._try(inside)
        if not self.changes():
            return None
        (low, high), misses, stride = self.changes()[0], [math.inf] * 2, 0.0
        below = self.gaps[low] > 0
        for value in sorted(value for value in self.gaps if low < value < high and not math.isnan(self.gaps[value])):
            low, high = (low, value) if below else (value, high)  # a tie, which counts as negative from here on
            if below:
                break
        while not self.span.closed(low, high) and len(self.gaps) < MOST_VALUES:
            misses.append(min(abs(self.gaps[low]), abs(self.gaps[high])))
            stuck = misses[-1] >= misses[-3] / 4  # as at a jump, or on a plateau
            stride = max(5 * stride, 0.02) if stuck else 0.0
            value = self._guess(low, high, stride)
            if value in self.gaps or math.isnan(gap := self._try(value)):
                break
            low, high = (value, high) if (gap > 0) == below else (low, value)
        return low, high

    def _try(self, value: float) -> float:
        gap = self._gap(value)
        self.gaps[value] = 0.0 if not math.isnan(gap) and tied(1, 1 + gap) else gap
        return self.gaps[value]

    def _known(self) -> list[float]:
        return sorted(value for value, gap in self.gaps.items() if not math.isnan(gap) and (gap or not self._ties))

    def changes(self) -> list[tuple[float, float]]:
        """Each pair of neighbours, among the values tried, whose gaps differ in sign."""
        return [(a, b) for a, b in pairwise(self._known()) if (self.gaps[a] > 0) != (self.gaps[b] > 0)]

    def _in_dip(self) -> float | None:
        """A curve that turns back short of zero may have crossed it between two values of the scan."""
        values = self._known()
        sizes = [abs(self.gaps[value]) for value in values]
        place = sizes.index(min(sizes)) if sizes else 0
        if not 0 < place < len(values) - 1 or min(sizes[0], sizes[-1]) < 1.01 * sizes[place]:
            return None
        sides = values[place - 1 : place + 1], values[place : place + 2]
        inner = (self.span.tidy(_between(low, high, 0.5)) for low, high in sorted(sides, key=lambda s: s[0] / s[1]))
        return next((value for value in inner if value not in self.gaps), None)

    def _guess(self, low: float, high: float, stride: float) -> float:
        gaps, span = self.gaps, self.span
        value = middle = _between(low, high, 0.5) if low else high / 8
        if math.isfinite(gaps[low] - gaps[high]):
            value, near = self._interpolate(low, high), min(low, high, key=lambda end: abs(gaps[end]))
            if stride or not gaps[near]:  # overshoot, to bring the far end in
                reach = 3 * abs(value - near) + stride * near
                value = min(max(middle, near - reach), near + reach)
        # A guess that is exact still leaves the bracket open. One that is a little way in from its end closes it.
        return span.tidy(min(max(value, low + span.margin(low or value)), high - span.margin(high)))

    def _interpolate(self, low: float, high: float) -> float:
        """Along the straightest line through three neighbouring values.

        That is across the bracket, unless a kink lies in it: then the values on one side of it are in better line.
        """
        plain = self._line(self.gaps, low, high)
        logs = {
            value: math.log1p(max(gap, ROUND_OFF - 1)) for value, gap in self.gaps.items()
        }  # a power law is straight too
        root = _ratio_of_lines(self.gaps, low, high) if self._ties else None  # ties are those of two variants
        return min(plain, self._line(logs, low, high))[1] if root is None else root

    @staticmethod
    def _line(gaps: dict[float, float], low: float, high: float) -> tuple[float, float]:
        """How much the best line bends, and the guess."""
        values = sorted(value for value, gap in gaps.items() if math.isfinite(gap))
        place = values.index(low)
        guesses = [(math.inf, low + (high - low) * gaps[low] / (gaps[low] - gaps[high]))]
        for start in range(max(place - 2, 0), min(place + 2, len(values) - 2)):
            three = values[start : start + 3]
            a, b, other = sorted(three, key=lambda value: max(low - value, value - high))
            for warp, back in _WARPS[: 3 if three[0] and low else 1]:
                if slope := (gaps[b] - gaps[a]) / (warp(b) - warp(a)):
                    bend = abs((gaps[other] - gaps[a]) / (warp(other) - warp(a)) / slope - 1)
                    root, ends = warp(a) - gaps[a] / slope, sorted((warp(low), warp(high)))
                    if ends[0] <= root <= ends[1] and ({a, b} == {low, high} or bend < 0.01):
                        guesses.append((bend, back(root)))
        bend, guess = min(guesses)
        nearest = sorted(values, key=lambda value: abs(gaps[value]))[:3]
        if bend >= 0.01 and len({gaps[value] for value in nearest}) == 3:  # a parabola, of the value in the gap
            curved = sum(a * math.prod(gaps[b] / (gaps[b] - gaps[a]) for b in nearest if b != a) for a in nearest)
            guess = curved if low < curved < high else guess
        return bend, guess
