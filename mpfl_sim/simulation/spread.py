"""What random timing adds to the doubt about the time to ε.

The error falls exponentially, so the slowest trials rule its mean, and a few trials seldom include them. If the
trials' own times have a relative deviation c, and the error falls by e^L, the mean error crosses L·c²/2 later than
the mean trial does. The interval must hold that delay at the largest c that the trials allow.
"""

import math
from dataclasses import dataclass

import numpy as np

from mpfl_sim.base.notes import Note
from mpfl_sim.simulation.engine import Run
from mpfl_sim.simulation.rare_delays import rare_delay_allowance

_QUANTILE_ERROR = 1.5  # with few rounds the crossing is a high quantile of the trials, which varies more than a mean
_WORTH_A_WARNING = 0.25
_RARE_WARNING = 2.0  # higher, as that allowance is a rough one for 10,000 trials


@dataclass(frozen=True)
class Spread:
    """All are shares of the time to ε."""

    margin: float = 0.0  # the t interval of the trials' mean time
    allowance: float = 0.0  # for slower trials than were drawn
    rare: float = 0.0  # for delays that the trials give no sign of

    @classmethod
    def of(cls, run: Run) -> "Spread":
        model, free = run.model, run.model.trials - 1
        if not (run.ending == "reached" and run.rule.crossing and model.own_timelines):
            return cls()
        fall = math.log(max(model.learning.start_error / run.rule.crossing.epsilon, 1))
        rare = rare_delay_allowance(run, fall)
        if not free:
            return cls(rare=rare)
        from scipy.special import chdtri, stdtrit

        replicas, crossed = run.final.replicas, ~np.isnan(run.rule.own_times)
        times = np.where(crossed, run.rule.own_times, replicas["round_at"])
        if model.learning.noisy:  # that scatters the round of a trial's crossing, which the t test on the errors covers
            times /= np.where(crossed, run.rule.own_rounds, replicas["round"]) + 1
        deviation = float(times.std(ddof=1) / (times.mean() or 1))
        delay = fall * deviation**2 / 2
        margin = float(stdtrit(free, 0.975)) * deviation / math.sqrt(model.trials)
        return cls(margin, delay * (free / float(chdtri(free, 0.975)) - 1), rare)

    def widen(self, time: float, interval: list[float | None] | None) -> list[float | None] | None:
        low, high = interval or (None, None)
        return interval and [
            low and min(low, time / (1 + self.margin)),
            high and max(high, time * (1 + _QUANTILE_ERROR * self.margin + self.allowance)),
        ]

    @property
    def warnings(self) -> list[Note]:
        if self.allowance > _WORTH_A_WARNING:
            text = (
                "The trials' times differ widely, and the slowest rule the mean error. So the time to ε is likely to "
                "be optimistic. Raise trials or set precision, or quote the trials' own median."
            )
            return [Note("wide-trials", text)]
        text = (
            f"The delays have a heavy tail. Those too rare for these trials could make the time to ε "
            f"{1 + self.rare:.1f} times as long, which its interval leaves out. Raise trials, or quote the trials' "
            "own median."
        )
        return [Note("heavy-tail", text)] if self.rare > _RARE_WARNING else []
