"""When the mean error crossed ε, whether that holds up, and how sure we are."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from mpfl_sim.learning.replay import Played

if TYPE_CHECKING:  # the ledger loads numba, which `check` does without
    from mpfl_sim.simulation.ledger import Accounts

Interval = tuple[float | None, float | None]  # at 95%. None for an end that is unknown
MIN_WINDOW = 50
_MOST_WINDOWS = 16  # the most by which an inconclusive window is lengthened
_LUCK, _MOST_WARY_WINDOWS = 1e-3, 64  # a bound on the chance of a window so low, were the level 2ε
_APART = 1.001  # the least ratio between two dips' rounds, which bounds their number


def window(rounds: float) -> float:
    """The rounds over which a crossing is confirmed."""
    return max(MIN_WINDOW, rounds / 4)


def _margin(values: np.ndarray, t: float) -> np.ndarray:
    """For each row, the factor by which `t` standard errors move its mean, on a log scale."""
    values = values.clip(0)  # a game's own measure may fall below 0
    count, totals = values.shape[-1], values.sum(axis=-1, keepdims=True)
    shares = values / np.where(totals > 0, totals, 1)
    return np.exp(t * np.sqrt(np.maximum(count * (shares**2).sum(axis=-1) - 1, 0) / max(count - 1, 1)))


def crossing_places(errors: np.ndarray, epsilon: float) -> np.ndarray:
    """The same rule on whole recorded curves, one in each row: the first dip that the error after it confirms.

    It gives −1 where there is none.
    """
    ahead = np.cumsum(errors[:, ::-1], axis=1)[:, ::-1] / np.arange(errors.shape[1], 0, -1)
    under = (errors <= epsilon) & (ahead <= epsilon)
    return np.where(under.any(axis=1), under.argmax(axis=1), -1)


@dataclass(frozen=True)
class Dip:
    """A round at which the mean error was at most ε."""

    time: float
    rounds: float
    error: float
    accounts: "Accounts"
    error_sums: np.ndarray  # each trial's running sum
    samples: int
    scatter: np.ndarray  # the running sums of the trials' variance, and of their mean's square


class Crossing:
    """Sees every round, so thinning the history cannot move its answer.

    The 95% interval inverts a t test on the trials: it spans the times at which their mean could be ε.
    Errors are skewed, so the test is on the mean's logarithm.

    Where the error has few dimensions and wanders slowly, a whole window can lie under the noise floor by luck.
    So the window doubles until the trials rule out a level of 2ε, and no crossing counts that `impossible` denies.
    Without a forecast for that, it is wary: the window must also hold enough independent values to rule out luck.
    """

    def __init__(self, epsilon: float, trials: int, random: bool, noisy: bool) -> None:
        self.epsilon, self._random, self._noisy = epsilon, random, noisy
        self.confirmed: Dip | None = None
        self.pending: deque[Dip] = deque()
        self.impossible: Callable[[float], bool] = lambda rounds: False
        self.wary_from: float | None = None  # the error at the start
        self._scatter = np.zeros(2)
        self.closed = False  # to new dips
        self._error_sums, self._samples, self._windows = np.zeros(trials), 0, 1
        self._low: np.record | None = None  # the rounds at the interval's ends
        self._high: np.record | None = None
        self._t = self._strict_t = 0.0
        if random and trials > 1:
            from scipy.special import stdtrit

            self._t = float(stdtrit(trials - 1, 0.975))
            self._strict_t = min(float(stdtrit(trials - 1, 0.999)), 8)

    def admits(self, rounds: float) -> bool:
        """Whether a mean error of at most ε would now be a new dip."""
        return not self.closed and (not self.pending or (self._noisy and rounds >= _APART * self.pending[-1].rounds))

    def due(self) -> list[float]:
        """The rounds at which it must `see` again, besides those of a dip that it admits."""
        return [self._window_ends(), _APART * self.pending[-1].rounds] if self.pending else []

    def _window_ends(self) -> float:
        return self.pending[0].rounds + self._windows * window(self.pending[0].rounds)

    def see(self, rounds: float, rows: np.ndarray, played: Played, accounts: Callable[[], "Accounts"]) -> bool:
        """Take in the rounds up to this one, and say whether the run may stop."""
        pending, means, errors = self.pending, played.means, played.errors
        if pending:
            self._error_sums = np.vstack([self._error_sums, errors]).cumsum(axis=0)[-1].copy()
            self._samples += len(errors)
            if self.wary_from and errors.shape[1] > 1:
                self._scatter = np.add(self._scatter, (errors.var(axis=1, ddof=1).sum(), means @ means))
        if self._t:
            self._bound(rows, means, errors)
        if means[-1] <= self.epsilon and self.admits(rounds):
            pending.append(
                Dip(
                    float(rows["time"][-1]),
                    rounds,
                    means[-1],
                    accounts(),
                    self._error_sums,
                    self._samples,
                    self._scatter,
                )
            )
            if not self._noisy:
                self.confirmed = pending[0]  # under a random compressor the run goes on, to bound the interval
                return not self._random
        while pending and rounds >= self._window_ends():
            if not self._noisy:
                return True
            first = pending[0]
            sums = self._error_sums - first.error_sums
            level = sums.mean() / (self._samples - first.samples or 1)
            if level > self.epsilon or self.impossible(rounds):
                pending.popleft()
                self.confirmed, self._windows = None, 1
                continue
            if self._windows < _MOST_WARY_WINDOWS and self._could_be_luck(first, level):
                self.confirmed, self._windows = None, 2 * self._windows
                continue
            self.confirmed = first  # it stands if the budget ends the run while the window is doubled
            if self._windows >= _MOST_WINDOWS or level * _margin(sums, self._strict_t) <= 2 * self.epsilon:
                return True
            self._windows *= 2
        return False

    def _could_be_luck(self, first: Dip, level: float) -> bool:
        """By Chernoff's bound on a χ² mean. The trials' scatter gives its degrees of freedom at one instant, and the
        error forgets itself no more slowly than it fell."""
        variance, square = self._scatter - first.scatter
        if not (self.wary_from and variance and level > 0 and self.wary_from > 0):
            return False
        memory = 2 * max(first.rounds, 1) / max(math.log(self.wary_from / self.epsilon), 1)
        freedom = 2 * len(self._error_sums) * square / variance * max((self._samples - first.samples) / memory, 1)
        share = level / (2 * self.epsilon)
        return freedom * (share - 1 - math.log(share)) / 2 < -math.log(_LUCK)

    def _bound(self, rows: np.ndarray, means: np.ndarray, errors: np.ndarray) -> None:
        near = means <= self.epsilon * math.exp(self._t)  # a standard error is never above the mean
        factors = np.ones(len(means))
        factors[near] = _margin(errors[near], self._t)
        if self._low is None and (could := means <= self.epsilon * factors).any():
            self._low = rows[could.argmax()].copy()
        if len(unsure := np.flatnonzero(~(means * factors <= self.epsilon))):
            self._high, rows = None, rows[unsure[-1] + 1 :]
        if self._high is None and len(rows):
            self._high = rows[0].copy()

    def interval(self, unit: Literal["time", "number"] = "time") -> Interval:
        """In seconds, or in the numbers of rounds."""
        if self.confirmed is None:
            return None, None
        found = self.confirmed.time if unit == "time" else self.confirmed.rounds
        if not self._random:
            return found, found
        low, high = (None if end is None else float(end[unit]) for end in (self._low, self._high))
        return low, None if high is None else max(high, found)
