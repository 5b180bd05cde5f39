"""The paired interval of a ratio between two runs, from their trials on one time axis."""

import math

import numpy as np

from mpfl_sim.results import Result
from mpfl_sim.simulation.crossing import crossing_places

_RESAMPLES = 1000
_MOST_POINTS, _MOST_CELLS = 4096, 2_000_000
_COLUMNS = ("error", "bytes_total")


def _aligned(result: Result, most: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """At most so many times, and for each column the value that each trial held at each of them."""
    history = result.history
    trials = [rows for _, rows in history.groupby("trial")]
    own = result.summary["own_timelines"]
    times = np.unique(history["time_s"]) if own else trials[0]["time_s"].to_numpy()
    if own:
        times = times[times >= max(rows["time_s"].iloc[0] for rows in trials)]
    kept = np.unique(np.linspace(0, len(times) - 1, min(most, len(times))).round().astype(int))
    places = [np.searchsorted(rows["time_s"], times[kept], "right") - 1 if own else kept for rows in trials]
    return times[kept], {
        column: np.array([rows[column].to_numpy(float)[at] for rows, at in zip(trials, places, strict=True)])
        for column in _COLUMNS
    }


class Resampled:
    """How a run's figures to ε move when its trials are drawn again, with replacement.

    All runs with as many trials get the same draws, which is what pairs them.
    """

    def __init__(self, result: Result) -> None:
        self.summary = summary = result.summary
        self.trials = trials = summary["trials"] if summary["random"] else 1
        self._shifts = dict.fromkeys(("time", "bytes"), np.zeros(_RESAMPLES))  # of the logarithm
        self._blur = 0.0  # the relative gap between the rounds that the history kept
        if summary["outcome"] != "reached" or trials == 1 or not summary["rounds_to_epsilon"]:
            return
        times, columns = _aligned(result, min(_MOST_POINTS, _MOST_CELLS // trials))
        draws = np.random.default_rng(0).multinomial(trials, np.full(trials, 1 / trials), _RESAMPLES)
        weights = np.vstack([np.ones(trials), draws]) / trials  # the first row is the run itself
        errors, epsilon = weights @ columns["error"], summary["epsilon"]
        crossed = (place := crossing_places(errors, epsilon)) >= 0
        # A draw that has not crossed by the run's end goes on at the pace at which the run reached ε.
        left = np.log(np.maximum(errors[:, -1] / epsilon, 1)) / max(math.log(errors[0, 0] / epsilon), 1e-9)
        sizes = np.einsum("ij,ji->i", weights, columns["bytes_total"][:, place])
        for objective, values in (("time", times[place]), ("bytes", sizes)):
            logs = np.log(np.maximum(values * (1 + ~crossed * left), 1e-300))
            self._shifts[objective] = logs[1:] - logs[0]
        kept = min(len(times), len(result.history) / trials)
        self._blur = max(summary["rounds"] / kept - 1, 0) / summary["rounds_to_epsilon"]

    def interval_over(self, other: "Resampled", ratio: float, objective: str) -> tuple[float, float] | None:
        """The 95% interval of this run's cost over the other's. One random trial gives none."""
        if not (random := [side.trials for side in (self, other) if side.summary["random"]]):
            return ratio, ratio
        if (trials := min(random)) == 1:
            return None
        from scipy.special import ndtri, stdtrit

        # Money is paid for bytes and for steps, and both grow with the rounds.
        objective = "time" if objective == "time" else "bytes"
        shifts = self._shifts[objective] - other._shifts[objective]
        # Few trials understate their own spread, and estimate it badly: hence Bessel's factor and Student's t.
        widening = math.sqrt(trials / (trials - 1)) * stdtrit(trials - 1, 0.975) / ndtri(0.975)
        (low, high), blur = widening * np.quantile(shifts, [0.025, 0.975]), self._blur + other._blur
        if self.summary["own_timelines"] or other.summary["own_timelines"]:
            # The slowest trial rules the mean, and no draw can show one that is slower still.
            above_slow, below_slow = (math.log1p(side.summary["slow_trial_allowance"]) for side in (self, other))
            unseen = above_slow - below_slow
            low, high = min(low, -high) + min(unseen, 0), max(high, -low) + max(unseen, 0)
        return ratio * math.exp(min(low, 0) - blur), ratio * math.exp(max(high, 0) + blur)
