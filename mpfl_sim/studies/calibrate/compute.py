"""A player's step time and overhead: an update takes the overhead, and a step time for each of its gradients."""

from typing import NamedTuple

import numpy as np

_WARMING = 1.1  # times the slowest of the later updates, against what was to be expected of each
_VARIED = 1.25  # the largest τ over the smallest
_SURE, _LEAST_SHARE = 2.5, 0.02  # an overhead's standard errors, and its share of the shortest update


class Machine(NamedTuple):
    """Each is a sample, with one value if it is steady. No `overheads` means that the log shows none."""

    step_times: np.ndarray
    overheads: np.ndarray
    warmed: bool = False  # whether its first update was slow, and is left out
    included: float = 0.0  # the scenario's own overhead, where the log cannot tell it from the steps

    @property
    def overhead(self) -> float:
        return float(self.overheads.mean()) if len(self.overheads) else self.included

    def expected(self, work: np.ndarray) -> np.ndarray:
        return self.overhead + work * (self.step_times.mean() if len(self.step_times) else np.nan)

    def draws(self, work: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        shape = (count, len(work))
        overheads = rng.choice(self.overheads, shape) if len(self.overheads) else self.included
        return overheads + work * rng.choice(self.step_times, shape)


def machine(steps: np.ndarray, work: np.ndarray, seconds: np.ndarray, given: float) -> Machine:
    """From its updates, in order. `given` is the scenario's overhead."""
    if len(seconds) > 1:
        later = _fitted(steps[1:], work[1:], seconds[1:], given)
        ratios = seconds / later.expected(work).clip(1e-12)
        # With fewer steps than any later update, a slow pace may be overhead. Then only a longer time is warming.
        may_be_overhead = not _varies(steps[1:]) and steps[0] < steps[1:].min() and seconds[0] <= seconds[1:].max()
        if ratios[0] > _WARMING * ratios[1:].max() and not may_be_overhead:
            return later._replace(warmed=True)
    return _fitted(steps, work, seconds, given)


def _varies(steps: np.ndarray) -> bool:
    return bool(len(steps) and steps.max() >= _VARIED * steps.min())


def _fitted(steps: np.ndarray, work: np.ndarray, seconds: np.ndarray, given: float) -> Machine:
    if not (_varies(steps) and np.ptp(work)):
        included = given if len(seconds) and given < seconds.min() else 0.0
        return Machine((seconds - included) / work, np.zeros(0), included=included)
    # Least squares keeps the mean time at each τ. Its errors are White's, as long updates may scatter more.
    solver = np.linalg.pinv(np.column_stack([np.ones(len(work)), work]))
    overhead, step = solver @ seconds
    misses = seconds - overhead - step * work
    error = np.linalg.norm(solver[0] * misses) * (len(work) / max(len(work) - 2, 1)) ** 0.5
    if overhead <= max(_SURE * error, _LEAST_SHARE * seconds.min()):
        return Machine(seconds / work, np.zeros(0))
    if step <= 0:
        return Machine(np.zeros(1), seconds)
    # The scatter is the steps' if it grows with them, and otherwise the overhead's, as that of polling is.
    if np.mean(misses**2) <= np.mean((misses / work) ** 2) * np.exp(2 * np.log(work).mean()):
        return Machine(np.array([step]), (overhead + misses).clip(0))
    return Machine((step + misses / work).clip(0), np.array([overhead]))
