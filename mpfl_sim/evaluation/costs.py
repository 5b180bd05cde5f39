"""The time, bytes and money that so many rounds take, from a short timeline."""

import math

import numpy as np

from mpfl_sim.base.timeline import Chunk
from mpfl_sim.evaluation.forecast_step import search_seed
from mpfl_sim.protocols.events import Churn, ScriptedEvent
from mpfl_sim.scenario import override
from mpfl_sim.scenario.cost import Prices
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.ledger import Ledger
from mpfl_sim.simulation.timing import Timing

# What a search can minimise, and the key that holds it.
OBJECTIVES = {"time": "time_to_epsilon_s", "bytes": "bytes_to_epsilon", "money": "money_to_epsilon"}
Costs = tuple[float, float, float | None]  # seconds, bytes, money
NEVER: Costs = (math.inf, math.inf, math.inf)

_STEADY_ROUNDS, _RANDOM_ROUNDS, _MOST_UPDATES = 24, 100, 20_000
_LONG_ROUNDS = 400  # in which TCP's timeouts and windows have long settled


def _in_money(chunk: Chunk, prices: Prices) -> Chunk:
    """With each message's price in place of its size, so that a ledger adds up the bill."""
    entries = chunk.entries.copy()
    entries["size"] *= prices.per_byte[entries["node"]]
    return chunk._replace(entries=entries)


class _Rehearsal:
    """The timing alone, which no value affects."""

    def __init__(self, model: Model, rounds: int, until: float | None = None, own_seed: bool = False) -> None:
        changes = {
            "seed": model.scenario.seed if own_seed else search_seed(model.scenario.seed),
            "trials": min(model.trials, 8) if model.own_timelines else 1,
            "stop.rounds": rounds,
            "stop.time": until and f"{until:.6g} s",
        }
        self._model = model = Model.of(override(model.scenario, changes))
        timing, parts = Timing(model), []
        ledger, bill = (Ledger(len(model.replicas), model.game.players, len(model.deployment.sites)) for _ in range(2))
        for chunk in timing:
            sizes = ledger.read(chunk, routes := len(timing.timeline.routes))
            paid = bill.read(_in_money(chunk, model.deployment.prices), routes) if model.deployment.prices else sizes
            parts.append((chunk.rounds, sizes, paid))
        self._rounds, self._sizes, self._paid = (np.concatenate(column) for column in zip(*parts, strict=True))
        accounts = ledger.accounts(np.zeros(len(model.replicas)))
        self.time, self._stalled = accounts.times.max(), timing.ending == "stalled"
        self._computing = accounts.computing / max(accounts.replicas["round"].mean(), 1)  # in one round

    def extend(self, rounds: float, steady_from: float) -> Costs:
        """Read the costs off it, and past its end go on at the pace that it kept after `steady_from` seconds."""
        costs = []
        for replica in range(len(self._model.replicas)):
            own = self._rounds["replica"] == replica
            done, times = self._rounds["number"][own], self._rounds["time"][own]
            if not len(done) or (done[-1] < rounds and (self._stalled or len(done) < 2)):
                return NEVER
            first = min(int(np.searchsorted(times, steady_from)), len(done) - 2)
            beyond = max(rounds - done[-1], 0) / (done[-1] - done[first] or 1)
            columns = times, self._sizes[own], self._paid[own]
            costs.append([np.interp(rounds, done, spent) + beyond * (spent[-1] - spent[first]) for spent in columns])
        (time, size, paid), prices = np.mean(costs, axis=0).tolist(), self._model.deployment.prices
        return time, size, paid + rounds * float(prices.per_second @ self._computing) if prices else None


def _longest_cycle(model: Model) -> float:
    """The seconds in which traces repeat and churn shows its averages."""
    traces = [link.trace.trace.period_s for link in model.layout.access_links if link.trace]
    churn = [
        5 * (event.mean_online + event.mean_offline) for event in model.scenario.events if isinstance(event, Churn)
    ]
    return max([0.0, *traces, *churn])


def timeline_costs(model: Model, rounds: float) -> Costs:
    """A steady network needs a few rounds. Events and traces are played for as long as the run would meet them."""
    whole = max(math.ceil(rounds), 1)
    few = _STEADY_ROUNDS
    if model.own_timelines:
        few = max(min(_RANDOM_ROUNDS, _MOST_UPDATES // (8 * model.game.players)), 8)
    run = _Rehearsal(model, min(whole, few))
    costs = run.extend(rounds, run.time / 4)  # TCP's slow start is over by then
    unsettled = not math.isclose(costs[0], run.extend(rounds, 0.75 * run.time)[0], rel_tol=0.01)
    if few < whole and unsettled and model.deployment.may_repeat and model.scenario.network.kind.tcp:
        run = _Rehearsal(model, min(whole, 4 * few))  # but its timeouts may take longer to settle
        costs = run.extend(rounds, run.time / 2)
    spells = [event for event in model.scenario.events if isinstance(event, ScriptedEvent)]
    cycle = _longest_cycle(model)
    if whole <= few or costs == NEVER or not (cycle or any(spell.at < costs[0] for spell in spells)):
        return costs
    calm = model.deployment.last_event_at + run.time / 4
    cycles = cycle * math.ceil(run.time / cycle) if cycle else 4 * run.time
    return _Rehearsal(model, whole, calm + cycles).extend(rounds, calm)


def played_costs(model: Model, rounds: int, exactly: bool) -> Costs:
    """On the timeline that a run itself would have, which must not be random.

    Unless they are wanted `exactly`, a network without events or traces goes on at the pace that it settles to.
    """
    whole = exactly or model.deployment.events or _longest_cycle(model)
    run = _Rehearsal(model, max(rounds if whole else min(rounds, _LONG_ROUNDS), 1), own_seed=True)
    return run.extend(rounds, run.time / 2)
