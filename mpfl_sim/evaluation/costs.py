"""The time, bytes and money that so many rounds take, from a short timeline."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mpfl_sim.base.timeline import ROUND, Chunk
from mpfl_sim.evaluation.estimate import Cost
from mpfl_sim.evaluation.forecast_step import search_seed
from mpfl_sim.scenario.cost import Prices
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.schema import MAX_ROUNDS
from mpfl_sim.simulation.ledger import Ledger
from mpfl_sim.simulation.percentiles import percentile
from mpfl_sim.simulation.timing import Timing

_STEADY_ROUNDS, _RANDOM_ROUNDS, _MOST_UPDATES = 24, 100, 20_000
_MOST_SAMPLED = 20
_LONG_ROUNDS = 400  # in which TCP's timeouts and windows have long settled


def _in_money(chunk: Chunk, prices: Prices) -> Chunk:
    """With each message's price in place of its size, so that a ledger adds up the bill."""
    entries = chunk.entries.copy()
    entries["size"] *= prices.per_byte[entries["node"]]
    return chunk._replace(entries=entries)


class _Rehearsal:
    """One trial's timing alone, which no value affects. It has a budget of `rounds`, and is read up to the `last`."""

    def __init__(
        self, deployment: Deployment, trial: int, rounds: int, until: float | None = None, last: int = -1
    ) -> None:
        deployment = replace(deployment, workload=deployment.workload._replace(rounds=rounds))
        timing, parts, self._prices = Timing(deployment, trial, until), [], deployment.prices
        ledger, bill = (Ledger(deployment.fleet.players, len(deployment.sites)) for _ in range(2))
        for chunk in timing:
            if len(ends := np.flatnonzero(chunk.entries["kind"] == ROUND)[chunk.rounds["number"] == last]):
                chunk = chunk.split(int(ends[0]) + 1)[0]
            sizes = ledger.read(chunk, routes := len(timing.timeline.routes))
            paid = bill.read(_in_money(chunk, self._prices), routes) if self._prices else sizes
            parts.append((chunk.rounds["number"], chunk.rounds["time"], sizes, paid))
            if len(ends):
                break
        self._done, *self._spent = (np.concatenate(column) for column in zip(*parts, strict=True))
        accounts = ledger.accounts()
        self.time, self._stalled = accounts.time, timing.ending == "stalled"
        self._computing = accounts.computing / max(accounts.totals["round"], 1)  # in one round

    def extend(self, rounds: float, steady_from: float) -> Cost:
        """Read the cost off it, and past its end go on at the pace that it kept after `steady_from` seconds."""
        done, prices = self._done, self._prices
        if not len(done) or (done[-1] < rounds and (self._stalled or len(done) < 2)):
            return Cost()
        # Compressed actions go whole up to round 1, which may then be most of the time.
        first = min(max(int(np.searchsorted(self._spent[0], steady_from)), 1), len(done) - 2)
        beyond = max(rounds - done[-1], 0) / (done[-1] - done[first] or 1)
        time, size, paid = (
            float(np.interp(rounds, done, own) + beyond * (own[-1] - own[first])) for own in self._spent
        )
        return Cost(time, size, paid + rounds * float(prices.per_second @ self._computing) if prices else None)


def _longest_cycle(deployment: Deployment) -> float:
    """The seconds in which traces repeat and churn shows its averages."""
    traces = (playback.trace.period_s for playback in deployment.first.layout.traces.values())
    return max([0.0, *traces, *(event.cycle_s(deployment.first) for event in deployment.events)])


def sampled_timelines(model: Model, few: int = 8) -> int:
    """How many a search looks at. A percentile far from the median takes more."""
    wanted = max(few, min(model.stop.fewest_timelines, _MOST_SAMPLED))
    return min(model.stop.trials or wanted, wanted) if model.own_timelines else 1


def cost_percentile(costs: Sequence[Cost], percent: float) -> Cost:
    return Cost._make(None if None in own else percentile(own, percent) for own in zip(*costs, strict=True))


def sampled_cost(model: Model, rounds: float) -> Cost:
    """For a search, on other draws than a run's."""
    other, count = replace(model.deployment, seed=search_seed(model.deployment.seed)), sampled_timelines(model)
    few = max(min(_RANDOM_ROUNDS, _MOST_UPDATES // (count * other.at_work)), 8) if other.random else _STEADY_ROUNDS
    return cost_percentile([_sampled(other, trial, rounds, few) for trial in range(count)], model.stop.percentile)


def _sampled(deployment: Deployment, trial: int, rounds: float, few: int) -> Cost:
    """A steady network needs a `few` rounds. Events and traces are played for as long as the run would meet them."""
    whole = max(math.ceil(rounds), 1)
    run = _Rehearsal(deployment, trial, min(whole, few))
    cost = run.extend(rounds, run.time / 4)  # TCP's slow start is over by then
    unsteady = not math.isclose(cost.time, run.extend(rounds, 0.75 * run.time).time, rel_tol=0.01)
    if few < whole and unsteady and deployment.may_repeat and not deployment.network.kind.memoryless:
        run = _Rehearsal(deployment, trial, min(whole, 4 * few))  # but its timeouts may take longer to level off
        cost = run.extend(rounds, run.time / 2)
    cycle = _longest_cycle(deployment)
    if whole <= few or cost == Cost() or not (cycle or any(event.at < cost.time for event in deployment.scripted)):
        return cost
    calm = deployment.last_event_at + run.time / 4
    cycles = cycle * math.ceil(run.time / cycle) if cycle else 4 * run.time
    return _Rehearsal(deployment, trial, whole, float(f"{calm + cycles:.6g}")).extend(rounds, calm)


def played_cost(deployment: Deployment, rounds: int, exactly: bool = True) -> Cost:
    """On the timeline that a run itself would have, which must not be random.

    Unless it is wanted `exactly`, a network without events or traces goes on at the pace at which it levels off.
    """
    whole = exactly or deployment.events or _longest_cycle(deployment)
    run = _Rehearsal(deployment, 0, MAX_ROUNDS, last=rounds if whole else min(rounds, _LONG_ROUNDS))
    return run.extend(rounds, run.time / 2)


def rounds_time(deployment: Deployment, trial: int, rounds: int, most: int) -> float:
    """Of one timeline. Past the `most` rounds it goes on at its pace, unless a scripted event may yet change that."""
    played = rounds if deployment.scripted else min(rounds, most)
    run = _Rehearsal(deployment, trial, max(played, 1))
    return run.extend(rounds, run.time / 2).time
