"""What delays too rare to have been drawn would add to the time to ε.

A trial that is held up for d ends e^(L·d/T) above the others, where the error falls by e^L in the time T. Under a
heavy tail one such trial in thousands rules the mean, and nothing in the trials that were run gives it away. So
this reads the scenario's distributions instead of the trials.
"""

import math
from collections.abc import Iterator

import numpy as np

from mpfl_sim.protocols.events import Churn
from mpfl_sim.scenario.distributions import Exponential
from mpfl_sim.simulation.engine import Run
from mpfl_sim.simulation.tables import bytes_by_node

_POPULATION = 10_000  # trials: rarer delays than these would hold are left out
_LONGEST = 100.0  # times the time to ε
_UNSEEN = 3  # n trials may well lack what happens in fewer than 3 of n


def rare_delay_allowance(run: Run, fall: float) -> float:
    """As a share of the time, in which the error fell by e^`fall`."""
    if not (fall and (time := float(run.explained.times.mean()))):
        return 0.0
    chances = (np.arange(min(_UNSEEN * _POPULATION // run.model.trials, _POPULATION // 2)) + 0.5) / _POPULATION
    sources = [(delays.clip(0) / time, once) for delays, once in _delays(run, time, chances)]

    def excess(end: float) -> float:
        """The mean error over ε, less 1, at that multiple of the time."""
        usual = math.exp(fall * (1 - end))
        extra = sum(float((_error(end, delays, once, fall) - usual).clip(0).sum()) for delays, once in sources)
        return usual + extra / _POPULATION - 1

    from scipy.optimize import brentq

    return _LONGEST - 1 if excess(_LONGEST) > 0 else float(brentq(excess, 1, _LONGEST)) - 1


def _error(end: float, delays: np.ndarray, once: bool, fall: float) -> np.ndarray:
    """Over ε, of trials that are slowed throughout, or else held up once, at any moment as likely as another."""
    if not once:
        return np.exp(fall * (1 - end / (1 + delays)))
    done = (end - delays).clip(0)  # by a trial whose delay is over
    error = np.exp(fall * (1 - done))
    return np.where(done < 1, done * error + (error - 1) / fall, error)


def _delays(run: Run, time: float, chances: np.ndarray) -> Iterator[tuple[np.ndarray, bool]]:
    """For each source of delay, the seconds that a trial loses with each chance, and whether it is all at once."""
    model, updates, nodes = run.model, run.explained.updates.clip(1), run.model.layout.nodes
    sent, received = bytes_by_node(run, run.explained)
    narrowest = min(min(node.uplink.value, node.downlink.value) for node in nodes)
    for key, distribution, players in model.deployment.fleet.distributions():
        uses, once = float(updates[players].max()), distribution.per == "use"
        # The seconds in one update for each unit of the value, or of its inverse for a rate.
        weight = {
            "step_time": max(model.local_steps[player] for player in players),
            "overhead": 1,
            "latency": 1 if once else 2,
            "uplink": sent[players].max() / uses,
            "downlink": received[players].max() / uses,
            "action_size": 2 / narrowest,
        }.get(key, 0)
        draws = len(players) * (uses * (1 + (key == "latency")) if once else 1)
        tails = np.append(chances / draws, 1 - 0.5 ** (1 / len(players)))  # and the slowest player's usual draw
        is_rate = key in ("uplink", "downlink")
        values = model.deployment.fleet.in_engine_units(key, distribution.quantile(tails if is_rate else 1 - tails))
        seconds = weight * (1 / values if is_rate else values) * (1 if once else uses)
        yield seconds[:-1] - seconds[-1], once
    for churn in (event for event in model.deployment.events if isinstance(event, Churn)):
        absences = len(churn.players or model.local_steps) * time / churn.mean_online  # at most
        away = Exponential(mean=churn.mean_offline)
        yield away.quantile(1 - (chances / absences).clip(None, 1)), True
