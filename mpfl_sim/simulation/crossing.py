"""When the mean error crossed ε, whether that holds up, and how sure we are."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mpfl_sim.learning.replay import Played

if TYPE_CHECKING:  # the ledger loads numba, which `check` does without
    from mpfl_sim.simulation.ledger import Accounts

MIN_WINDOW = 50
_MOST_WINDOWS = 16  # the most by which an inconclusive window is lengthened
_APART = 1.001  # the least ratio between two dips' rounds, which bounds their number


def window(rounds: float) -> float:
    """The rounds over which a crossing is confirmed."""
    return max(MIN_WINDOW, rounds / 4)


def _margin(values: np.ndarray, t: float) -> np.ndarray:
    """For each row, the factor by which `t` standard errors move its mean, on a log scale."""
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


class Crossing:
    """Sees every round, so thinning the history cannot move its answer.

    The 95% interval inverts a t test on the trials: it spans the times at which their mean could be ε.
    Errors are skewed, so the test is on the mean's logarithm.

    Where the error has few dimensions and wanders slowly, a whole window can lie under the noise floor by luck.
    So the window doubles until the trials rule out a level of 2ε, and no crossing counts that `impossible` denies.
    """

    def __init__(self, epsilon: float, trials: int, random: bool, noisy: bool) -> None:
        self.epsilon, self._random, self._noisy = epsilon, random, noisy
        self.confirmed: Dip | None = None
        self.pending: deque[Dip] = deque()
        self.impossible: Callable[[float], bool] = lambda rounds: False
        self.closed = False  # to new dips
        self._error_sums, self._samples, self._windows = np.zeros(trials), 0, 1
        self._low: float | None = None
        self._high: float | None = None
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

    def see(self, rounds: float, times: np.ndarray, played: Played, accounts: Callable[[], "Accounts"]) -> bool:
        """Take in the rounds up to this one, and say whether the run may stop."""
        pending, means, errors = self.pending, played.means, played.errors
        if pending:
            self._error_sums = np.vstack([self._error_sums, errors]).cumsum(axis=0)[-1].copy()
            self._samples += len(errors)
        if self._t:
            self._bound(times, means, errors)
        if means[-1] <= self.epsilon and self.admits(rounds):
            pending.append(Dip(float(times[-1]), rounds, means[-1], accounts(), self._error_sums, self._samples))
            if not self._noisy:
                self.confirmed = pending[0]  # with random timing the run goes on, to bound the interval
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
            self.confirmed = first  # it stands if the budget ends the run while the window is doubled
            if self._windows == _MOST_WINDOWS or level * _margin(sums, self._strict_t) <= 2 * self.epsilon:
                return True
            self._windows *= 2
        return False

    def _bound(self, times: np.ndarray, means: np.ndarray, errors: np.ndarray) -> None:
        near = means <= self.epsilon * math.exp(self._t)  # a standard error is never above the mean
        factors = np.ones(len(means))
        factors[near] = _margin(errors[near], self._t)
        if self._low is None and (could := means <= self.epsilon * factors).any():
            self._low = float(times[could.argmax()])
        if len(doubts := np.flatnonzero(~(means * factors <= self.epsilon))):
            self._high, times = None, times[doubts[-1] + 1 :]
        if self._high is None and len(times):
            self._high = float(times[0])

    def interval(self) -> list[float | None] | None:
        if self.confirmed is None:
            return None
        time = self.confirmed.time
        if not self._random:
            return [time, time]
        return [self._low, None if self._high is None else max(self._high, time)]
