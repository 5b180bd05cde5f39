"""The one rule for "the error has settled", by which a run is judged or given up and a search drops a step."""

import math

import numpy as np

from mpfl_sim.learning.forecast import Forecast
from mpfl_sim.scenario.model import Model

ROUND_OFF = 1e-22  # of the first error
FEWEST_UPDATES = 16
_FORGOTTEN, _NEAR = 6, 1.2  # the fall in the logarithm of the slowest mode, and a factor on the equilibrium's score


class Trend:
    """The mean error in 64 to 128 equal bins of the run, which is enough to tell where it is heading."""

    def __init__(self, start: float) -> None:
        self._start = start
        self.means: list[float] = []
        self._bin, self._count, self._sum = 1, 0, 0.0

    def add(self, errors: np.ndarray) -> None:
        while len(errors):
            part, errors = errors[: self._bin - self._count], errors[self._bin - self._count :]
            self._sum = float(np.append(self._sum, part).cumsum()[-1])  # in order, however the errors were batched
            self._count += len(part)
            if self._count == self._bin:
                self.means.append(self._sum / self._count)
                self._count, self._sum = 0, 0.0
            if len(self.means) == 128:
                self.means = [(a + b) / 2 for a, b in zip(self.means[::2], self.means[1::2], strict=True)]
                self._bin *= 2

    def _quarters(self) -> tuple[float, float]:
        size = max(len(self.means) // 4, 1)
        last = self.means[-size:] or [self._start]
        before = self.means[-2 * size : -size] or last
        return max(sum(before) / len(before), 1e-300), max(sum(last) / len(last), 1e-300)

    @property
    def level(self) -> float:
        """The mean error over the last quarter of the run."""
        return self._quarters()[1]

    @property
    def growing(self) -> bool:
        before, last = self._quarters()
        return last > 1.2 * before and last > self._start

    @property
    def has_fallen(self) -> bool:
        """Whether the error is well below that of the run's second eighth, as it is if it falls like a power."""
        early = self.means[len(self.means) // 8 : len(self.means) // 4]
        return sum(early) > 1.5 * self.level * len(early)

    def flat(self, noisy: bool) -> bool:
        """Whether the last two quarters are alike, and not merely because the error moves slowly."""
        if len(self.means) < 16:
            return False
        before, last = self._quarters()
        change = abs(math.log(last / before))
        steps = np.diff(self.means[len(self.means) // 2 :])
        if change > 1e-9 and steps.max() < 0 and steps[-1] < steps[0] / 4:  # it falls in every bin, and keeps pace
            return False
        if change < (0.15 if noisy else 0.02) and abs(last - before) <= 0.02 * abs(self._start - last):
            return True
        return noisy and change < 0.5 and abs(last - before) < 2 * float(np.abs(steps).mean())


def _score_has_settled(model: Model, level: float, updates: int) -> bool:
    """A score may rest for long on its way, as an accuracy does between two rows that it gets right."""
    measure, forgotten = model.training.measure, model.slowest_pace * updates > _FORGOTTEN
    if measure.limit is not None and measure.misses(model.stop.epsilon):
        return forgotten or level <= _NEAR * measure.limit
    return forgotten and (model.learning.has_floor or model.drifts or measure.limit is None)


def settled_level(
    model: Model, trend: Trend, rounds: float, updates: int, prediction: Forecast | None, absence: bool
) -> float | None:
    """The level above ε at which the error has settled, if it has: it is flat, and the start is forgotten.

    The error also looks flat while a slow player has barely begun, or a slow mode has barely moved. `updates` are
    the slowest player's. With an `absence` for good, the rest play another game, whose modes are unknown.
    """
    level, epsilon = trend.level, model.stop.epsilon or 0
    jumps = not model.training.measure.vanishes  # as an accuracy does, a row at a time
    flat = level > epsilon and trend.flat(model.learning.noisy or model.own_timelines or jumps)
    if not model.scenario.algorithm.step_size.constant:
        return None
    if flat and level < ROUND_OFF * model.learning.start_error:
        return level
    if model.learning.has_floor and prediction and prediction.stable and not absence:
        forgotten = abs(prediction.error(int(0.75 * rounds)) - prediction.floor) < 0.25 * prediction.floor
        if forgotten and (flat or prediction.floor > epsilon):
            return level if level > epsilon else prediction.floor
        return None
    if not flat or updates < FEWEST_UPDATES:
        return None
    if model.learning.own_method and trend.has_fallen:  # it may shrink its own steps
        return None
    if absence or not model.slowest_pace:
        return level
    if not model.training.measure.vanishes:
        return level if _score_has_settled(model, level, updates) else None
    coarse = not model.scenario.compression.exact and level < 1e-12 * model.learning.start_error
    if not (model.learning.has_floor or model.drifts or coarse):  # then nothing holds a strongly monotone game back
        return None
    # What the slowest mode has left of the start must be too little to explain the excess over ε.
    left, (mu, ell) = (
        model.learning.start_error * math.exp(-model.slowest_pace * updates),
        (model.learning.constants.mu, model.learning.constants.ell),
    )
    if not model.training.measure.distance and mu and ell:  # it weighs the modes unequally
        left *= (ell / mu) ** 2
    return level if left < level - epsilon else None
