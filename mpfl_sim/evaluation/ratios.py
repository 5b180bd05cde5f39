"""The paired interval of a ratio between two runs, by resampling their trials."""

import math
import zlib

import numpy as np

from mpfl_sim.results import Result
from mpfl_sim.results.folder import OBJECTIVES
from mpfl_sim.simulation.crossing import crossing_places
from mpfl_sim.simulation.percentiles import order_interval, percentile

_RESAMPLES = 1000
_Z = 1.959963984540054  # standard deviations, for 95%
_FAR = math.log(1000)  # stands for a resample that misses ε
_MOST_POINTS, _MOST_CELLS = 4096, 2_000_000
_COLUMNS = ("error", "bytes_total")


def _aligned(result: Result, most: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """At most so many times of the one timeline, and for each column the value that each trial held at each."""
    trials = [rows for _, rows in result.history.groupby("trial")]
    times = trials[0]["time_s"].to_numpy()
    kept = np.unique(np.linspace(0, len(times) - 1, min(most, len(times))).round().astype(int))
    return times[kept], {name: np.array([rows[name].to_numpy(float)[kept] for rows in trials]) for name in _COLUMNS}


class Resampled:
    """How a run's figures move when its trials are drawn again, with replacement.

    All runs get the same draws for the same trials, which is what pairs them.
    """

    def __init__(self, result: Result, learning: str = "") -> None:
        summary = result.summary
        self.trials = summary["trials"] if summary["random"] and (summary["epsilon"] or summary["own_timelines"]) else 0
        self._shifts = dict.fromkeys(OBJECTIVES, np.zeros(_RESAMPLES))  # of the logarithm
        self._blur = 0.0  # the relative gap between the rounds that the history kept
        self._open = False  # whether too few timelines lie beyond an outer percentile to bound it
        if self.trials > 1 and summary["own_timelines"]:
            self._open = result.percentile != 50 and None in order_interval(range(self.trials), result.percentile)
            self._of_timelines(result, learning)
        elif self.trials > 1 and summary["rounds_to_epsilon"]:
            self._of_draws(result)

    def _of_timelines(self, result: Result, learning: str) -> None:
        """Each timeline gets a Poisson weight of its own, so runs with different numbers of them pair too."""
        trials, share, (low, high) = result.trials, result.percentile / 100, result.noise_factors or (1, 1)
        names = (
            ("crossing_time_s", "bytes_to_epsilon", "money_to_epsilon")
            if result.epsilon
            else ("time_s", "bytes_total", "money")
        )
        weights = np.random.default_rng(0).poisson(1, (len(trials), _RESAMPLES)).astype(np.int16)
        # All timelines share their draws of the noise. That cancels between runs that learn alike.
        luck = np.random.default_rng(zlib.crc32(learning.encode())).standard_normal(_RESAMPLES)
        noise = luck * np.where(luck < 0, -math.log(low or 1), math.log(high or 1)) / _Z
        for objective, name in zip(OBJECTIVES, names, strict=True):
            values = trials[name].fillna(math.inf).to_numpy(float)
            order = np.argsort(values, kind="stable")
            held = weights[order].cumsum(axis=0, dtype=np.int16)
            logs = np.log(values[order].clip(1e-300, 1e300))
            centre = math.log(min(max(percentile(values, result.percentile), 1e-300), 1e300))
            self._shifts[objective] = (logs[(held >= share * held[-1]).argmax(axis=0)] - centre).clip(
                -_FAR, _FAR
            ) + noise

    def _of_draws(self, result: Result) -> None:
        trials, epsilon = self.trials, result.epsilon
        times, columns = _aligned(result, min(_MOST_POINTS, _MOST_CELLS // trials))
        draws = np.random.default_rng(0).multinomial(trials, np.full(trials, 1 / trials), _RESAMPLES)
        weights = np.vstack([np.ones(trials), draws]) / trials  # the first row is the run itself
        errors = weights @ columns["error"]
        crossed = (place := crossing_places(errors, epsilon)) >= 0
        # A draw that has not crossed by the run's end goes on at the pace at which the run reached ε.
        left = np.log(np.maximum(errors[:, -1] / epsilon, 1)) / max(math.log(errors[0, 0] / epsilon), 1e-9)
        sizes = np.einsum("ij,ji->i", weights, columns["bytes_total"][:, place])
        # Money is paid for bytes and for steps, and both grow with the rounds.
        for objective, values in zip(OBJECTIVES, (times[place], sizes, sizes), strict=True):
            logs = np.log(np.maximum(values * (1 + ~crossed * left), 1e-300))
            self._shifts[objective] = logs[1:] - logs[0]
        kept = min(len(times), len(result.history) / trials)
        self._blur = max(result.rounds / kept - 1, 0) / result.rounds_to_epsilon

    def interval_over(self, other: "Resampled", ratio: float, objective: str) -> tuple[float, float] | None:
        """The 95% interval of this run's cost over the other's. One random trial gives none."""
        if not (random := [side.trials for side in (self, other) if side.trials]):
            return ratio, ratio
        if (trials := min(random)) == 1:
            return None
        if self._open or other._open:
            return 0.0, math.inf
        from scipy.special import stdtrit

        shifts = self._shifts[objective] - other._shifts[objective]
        # Few trials understate their own spread, and estimate it badly: hence Bessel's factor and Student's t.
        widening = math.sqrt(trials / (trials - 1)) * stdtrit(trials - 1, 0.975) / _Z
        (low, high), blur = widening * np.quantile(shifts, [0.025, 0.975]), self._blur + other._blur
        return ratio * math.exp(min(low, 0) - blur), ratio * math.exp(max(high, 0) + blur)
