"""What a finished run's summary says of TCP: its cost beside ideal links, and why no packets were played."""

import math
from dataclasses import replace

from mpfl_sim.base.notes import Note
from mpfl_sim.evaluation.costs import rounds_time
from mpfl_sim.network.transports import IDEAL
from mpfl_sim.results import Result
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.opening import on
from mpfl_sim.simulation.packet_check import check_of

_MOST_MESSAGES, _TIMELINES = 20_000, 4
_OVER_BUDGET = Note(
    "packet-budget",
    "One round is too much to play by packets, so the times leave out queues. They are too short where one overflows.",
)


def with_tcp_facts(model: Model, result: Result) -> Result:
    summary = result.summary
    if model.scenario.network.kind.tcp and not summary["interrupted"]:
        summary["tcp_slowdown"] = _slowdown(model, result)
        if not summary["packet_check"] and (check := check_of(model.deployment)):
            why = "no queue can build" if check.need.exact else "one round is more than its budget"
            summary["assumptions"].append(f"There is no packet check, as {why}. The times are those of TCP's formula.")
            if not (check.need.exact or check.affordable):
                return result.warned([_OVER_BUDGET])
    return result


def _on_ideal_links(model: Model, result: Result) -> Deployment:
    """A user's method computes for as long as it did on average."""
    ideal = on(IDEAL, model.deployment)
    if model.learning.timing_is_blind:
        return ideal
    seconds = (result.players["compute_s"] / result.players["updates"].clip(lower=1)).tolist()
    steps = [own / (step.value or math.inf) for own, step in zip(seconds, ideal.first.step_times, strict=True)]
    return replace(ideal, workload=ideal.workload._replace(work=lambda player, version, count: steps[player]))


def _slowdown(model: Model, result: Result) -> float | None:
    """Where the timing is random, over the first rounds of a few timelines, each against its own draws."""
    ideal, history = _on_ideal_links(model, result), result.history
    whole = ideal.peers or ideal.sync.in_lockstep(ideal.parties)
    most = max(
        _MOST_MESSAGES
        // (2 * len(ideal.first.pairs) if whole and ideal.first.pairs else 4 * ideal.sync.places or ideal.parties),
        1,
    )
    if model.own_timelines:
        rows = history[(history["trial"] < _TIMELINES) & (history["round"] <= max(most // _TIMELINES, 1))]
        ends = [*rows.groupby("trial", as_index=False).last()[["trial", "round", "time_s"]].itertuples(index=False)]
    elif result.outcome == "reached":
        ends = [(0, result.rounds_to_epsilon, result.time_to_epsilon_s)]
    else:
        ends = [(0, row.round, row.time_s) for row in history.tail(1).itertuples()]
    on_ideal = sum(rounds_time(ideal, int(trial), int(rounds), most) for trial, rounds, _ in ends)
    return float(sum(time for *_, time in ends) / on_ideal) if 0 < on_ideal < math.inf else None
