"""From a search's times by TCP's formula to those of the scenario's transport, with packets for as few as it takes."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from mpfl_sim.evaluation.costs import played_cost, sampled_cost
from mpfl_sim.evaluation.estimate import Cost
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.packet_check import check_of, with_budget

ROUGH_SHARE, SEARCH_SHARE = 0.25, 0.5  # of the packet check's budget: for a grid or a shortlist, and for tune
_FEWEST, _MOST_BEYOND = 4, 4  # values of τ: before the rest are foreseen, and once the allowance is spent
_FORESEEN = 0.02


def needs_packets(model: Model, share: float) -> bool:
    check = check_of(with_budget(model, share).deployment)
    return bool(check and check.used)


def checked_cost(model: Model, rounds: float, share: float) -> tuple[Cost, float]:
    """Of so many rounds, and the counted work of the packets."""
    model = with_budget(model, share)
    if not (check := check_of(model.deployment)) or not check.used:
        return sampled_cost(model, rounds), 0.0
    if model.own_timelines:
        return sampled_cost(model, rounds), check.work_s(rounds)
    return played_cost(model.deployment, math.ceil(rounds), exactly=False), check.work_s(rounds)


def retimed(
    formula: Mapping[int, tuple[float, float]],
    measure: Callable[[int], tuple[Cost, float]],
    choose: Callable[[dict[int, float]], int],
    allowance_s: float,
) -> dict[int, float]:
    """The time at each τ, given its rounds and its time by the `formula`.

    τ matters to packets only as the pause between messages, so what they add to a round is interpolated. The least
    τ is measured, then the one to `choose`, then those furthest from any, until one comes out as foreseen.
    """
    added: dict[int, float] = {}
    times, beyond, foreseen = {steps: time for steps, (_, time) in formula.items()}, 0, False

    def distance(steps: int) -> float:
        return min(abs(math.log(steps / other)) for other in added)

    steps = min(formula)
    while True:
        (cost, work_s), (rounds, time) = measure(steps), formula[steps]
        if cost.time == math.inf:
            return times
        foreseen = math.isclose(cost.time, times[steps], rel_tol=_FORESEEN) and len(added) + 1 >= _FEWEST
        added[steps], allowance_s, beyond = (
            (cost.time - time) / (rounds or 1),
            allowance_s - work_s,
            beyond + (allowance_s < 0),
        )
        known = sorted(added)
        each = np.interp(np.log([*formula]), np.log(known), [added[own] for own in known]).tolist()
        times = {
            own: time + (rounds or 1) * extra
            for (own, (rounds, time)), extra in zip(formula.items(), each, strict=True)
        }
        if (steps := choose(times)) in added:
            steps = max(formula, key=distance)
            if steps in added or foreseen or allowance_s < 0:
                return times
        elif beyond >= _MOST_BEYOND:
            return times
