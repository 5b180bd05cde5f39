"""The time, bytes and money that so many rounds take, from a short timeline."""

import math
from dataclasses import replace

import numpy as np

from mpfl_sim.base.timeline import ROUND, Chunk
from mpfl_sim.evaluation.estimate import Cost
from mpfl_sim.evaluation.forecast_step import search_seed
from mpfl_sim.protocols.events import Churn
from mpfl_sim.scenario.cost import Prices
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.scenario.schema import MAX_ROUNDS
from mpfl_sim.simulation.ledger import Ledger
from mpfl_sim.simulation.timing import Timing

_STEADY_ROUNDS, _RANDOM_ROUNDS, _MOST_UPDATES = 24, 100, 20_000
_LONG_ROUNDS = 400  # in which TCP's timeouts and windows have long settled


def _in_money(chunk: Chunk, prices: Prices) -> Chunk:
    """With each message's price in place of its size, so that a ledger adds up the bill."""
    entries = chunk.entries.copy()
    entries["size"] *= prices.per_byte[entries["node"]]
    return chunk._replace(entries=entries)


class _Rehearsal:
    """The timing alone, which no value affects. It has a budget of `rounds`, and is read up to the `last`."""

    def __init__(
        self, deployment: Deployment, trials: int, rounds: int, until: float | None = None, last: int = -1
    ) -> None:
        deployment = replace(deployment, workload=deployment.workload._replace(rounds=rounds))
        self._trials, self._prices = trials, deployment.prices
        timing, parts = Timing(deployment, range(trials), until), []
        ledger, bill = (Ledger(trials, deployment.fleet.players, len(deployment.sites)) for _ in range(2))
        for chunk in timing:
            if len(ends := np.flatnonzero(chunk.entries["kind"] == ROUND)[chunk.rounds["number"] == last]):
                chunk = chunk.split(int(ends[0]) + 1)[0]
            sizes = ledger.read(chunk, routes := len(timing.timeline.routes))
            paid = bill.read(_in_money(chunk, self._prices), routes) if self._prices else sizes
            parts.append((chunk.rounds, sizes, paid))
            if len(ends):
                break
        self._rounds, self._sizes, self._paid = (np.concatenate(column) for column in zip(*parts, strict=True))
        accounts = ledger.accounts(np.zeros(trials))
        self.time, self._stalled = accounts.times.max(), timing.ending == "stalled"
        self._computing = accounts.computing / max(accounts.replicas["round"].mean(), 1)  # in one round

    def extend(self, rounds: float, steady_from: float) -> Cost:
        """Read the cost off it, and past its end go on at the pace that it kept after `steady_from` seconds."""
        costs = []
        for replica in range(self._trials):
            own = self._rounds["replica"] == replica
            done, times = self._rounds["number"][own], self._rounds["time"][own]
            if not len(done) or (done[-1] < rounds and (self._stalled or len(done) < 2)):
                return Cost()
            first = min(int(np.searchsorted(times, steady_from)), len(done) - 2)
            beyond = max(rounds - done[-1], 0) / (done[-1] - done[first] or 1)
            columns = times, self._sizes[own], self._paid[own]
            costs.append([np.interp(rounds, done, spent) + beyond * (spent[-1] - spent[first]) for spent in columns])
        (time, size, paid), prices = np.mean(costs, axis=0).tolist(), self._prices
        return Cost(time, size, paid + rounds * float(prices.per_second @ self._computing) if prices else None)


def _longest_cycle(deployment: Deployment) -> float:
    """The seconds in which traces repeat and churn shows its averages."""
    traces = [link.trace.trace.period_s for link in deployment.first.layout.access_links if link.trace]
    churn = [5 * (event.mean_online + event.mean_offline) for event in deployment.events if isinstance(event, Churn)]
    return max([0.0, *traces, *churn])


def sampled_cost(deployment: Deployment, rounds: float, trials: int) -> Cost:
    """For a search, on other draws than a run's.

    A steady network needs a few rounds. Events and traces are played for as long as the run would meet them.
    """
    whole, few, trials = max(math.ceil(rounds), 1), _STEADY_ROUNDS, min(trials, 8) if deployment.random else 1
    if deployment.random:
        few = max(min(_RANDOM_ROUNDS, _MOST_UPDATES // (8 * deployment.fleet.players)), 8)
    other = replace(deployment, seed=search_seed(deployment.seed))
    run = _Rehearsal(other, trials, min(whole, few))
    cost = run.extend(rounds, run.time / 4)  # TCP's slow start is over by then
    unsteady = not math.isclose(cost.time, run.extend(rounds, 0.75 * run.time).time, rel_tol=0.01)
    if few < whole and unsteady and deployment.may_repeat and not deployment.network.kind.memoryless:
        run = _Rehearsal(other, trials, min(whole, 4 * few))  # but its timeouts may take longer to level off
        cost = run.extend(rounds, run.time / 2)
    cycle = _longest_cycle(deployment)
    if whole <= few or cost == Cost() or not (cycle or any(event.at < cost.time for event in deployment.scripted)):
        return cost
    calm = deployment.last_event_at + run.time / 4
    cycles = cycle * math.ceil(run.time / cycle) if cycle else 4 * run.time
    return _Rehearsal(other, trials, whole, float(f"{calm + cycles:.6g}")).extend(rounds, calm)


def played_cost(deployment: Deployment, rounds: int, exactly: bool = True) -> Cost:
    """On the timeline that a run itself would have, which must not be random.

    Unless it is wanted `exactly`, a network without events or traces goes on at the pace at which it levels off.
    """
    whole = exactly or deployment.events or _longest_cycle(deployment)
    run = _Rehearsal(deployment, 1, MAX_ROUNDS, last=rounds if whole else min(rounds, _LONG_ROUNDS))
    return run.extend(rounds, run.time / 2)
