"""What the report of each kind of result holds."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd

from mpfl_sim.base.errors import listed
from mpfl_sim.base.scores import TEST_ERROR
from mpfl_sim.report import choices, convergence, distribution, heatmaps, network, questions, scores, sweeps, timeline
from mpfl_sim.report.cells import (
    FITTED_HEADINGS,
    Listing,
    cell,
    fitted_players,
    interval,
    table,
    told_apart,
    with_intervals,
    with_steps,
)
from mpfl_sim.report.labels import TAU, key_title, value_texts
from mpfl_sim.report.names import described_by_name, link_names
from mpfl_sim.report.points import Points
from mpfl_sim.report.style import Chart
from mpfl_sim.results import Result
from mpfl_sim.results.goal import Goal
from mpfl_sim.results.mean_curve import timeline_times
from mpfl_sim.results.stored import Stored
from mpfl_sim.results.text import amount, percentile_name
from mpfl_sim.studies.calibrate.result import Calibration
from mpfl_sim.studies.compare.result import Comparison
from mpfl_sim.studies.solve.result import Solution
from mpfl_sim.studies.sweep.result import Sweep
from mpfl_sim.studies.tune.result import Tuning
from mpfl_sim.studies.upgrades.result import Upgrades

_MOST_SWEEP_FIGURES, _MOST_PLAYERS = 4, 25
_FINAL_ERROR = {"final_error": "Final error"}
_STEPS = {"local_steps": "τ", "step_size": "Step size"}
_FEDAVG = (
    "FedAvg has a different target. Its error is the distance from the minimiser of one shared model, not from the "
    "game's equilibrium, so reaching an error means something else."
)


@dataclass(frozen=True)
class Panel:
    name: str  # of its file
    title: str
    draw: Callable[[], Chart]


@dataclass(frozen=True)
class Contents:
    """A notebook shows the first panel and the first table."""

    kind: str
    status: str
    panels: list[Panel]
    tables: list[Listing]
    numbers: dict[str, str] = field(default_factory=dict)
    sentences: list[str] = field(default_factory=list)  # in place of the result's own
    notices: list[str] = field(default_factory=list)


def _headings(goal: Goal) -> dict[str, str]:
    until = f" to {goal.mark}" if goal.to_epsilon else ""
    costs = {"rounds": "Rounds", "bytes": "Data", "money": "Money", "energy": "Energy"}
    of = f" of the {percentile_name(goal.percentile)}" if goal.percentile else ""
    headings = {goal.time: goal.title, "time_interval": f"95% interval{of}"} | goal.spread
    headings |= {goal.column(figure): name + until for figure, name in costs.items()}
    error = {"final_error": "Final error, mean"} if goal.percentile else _FINAL_ERROR
    return headings | ({"packets_dropped_to_epsilon": "Packets dropped"} if goal.to_epsilon else error)


def _within(key: str) -> str:
    """Its title, inside a sentence."""
    title = key_title(key)
    return title if title[:2].isupper() else title[:1].lower() + title[1:]


def _for_people(goal: Goal, rows: pd.DataFrame) -> pd.DataFrame:
    return with_intervals(rows).assign(outcome=goal.outcomes(rows))


def _distribution(result: Result | Comparison) -> list[Panel]:
    times = result.times if isinstance(result, Comparison) else timeline_times({"": result})
    draw = partial(distribution.distribution, result)
    return [] if times is None else [Panel("distribution", "The distribution of the time", draw)]


def _error_panels(result: Stored) -> list[Panel]:
    draw, what = partial(convergence.error, result), "Accuracy" if result.error == TEST_ERROR else "Error"
    return [
        Panel("error-time", f"{what} against time", partial(draw, "time")),
        Panel("error-rounds", f"{what} against rounds", partial(draw, "rounds")),
        Panel("error-bytes", f"{what} against data moved", partial(draw, "bytes")),
    ]


def _score_panels(result: Result) -> list[Panel]:
    if not (kind := scores.kind_of(result)):
        return []
    what = "accuracy" if kind == TEST_ERROR else "test loss"
    over_time = Panel("accuracy", f"{what.capitalize()} against time", partial(scores.accuracy, result))
    each = Panel("player-accuracy", f"Each player's {what}", partial(scores.player_accuracy, result))
    return [each] if result.error == kind else [over_time, each]


def _run(result: Result) -> Contents:
    goal = Goal.of(result.summary)
    panels = [
        *_error_panels(result),
        *_score_panels(result),
        *_distribution(result),
        Panel("time-split", "Where each player's time went", partial(timeline.time_split, result)),
        Panel("gantt", "A few rounds, span by span", partial(timeline.gantt, result)),
        Panel("network", "The network and its loads", partial(network.network, result)),
    ]
    if result.graph and "site" in result.players:
        panels.append(Panel("peers", "The peer graph", partial(network.network, result, peers=True)))
    players = {"name": "Player", "site": "Site", "region": "Region"}
    players |= {"compute_s": "Compute", "send_s": "Send", "receive_s": "Receive"}
    players |= {"wait_s": "Wait", "bytes_up": "Sent", "bytes_down": "Received", "updates": "Updates (whole run)"}
    links = {"link": "Link", "bytes": "Carried", "capacity_bps": "Capacity", "utilisation": "Used"}
    first = f"First at {goal.mark}" if goal.score else "First under ε"
    trials = {"trial": "Trial", "crossing_time_s": first, "crossing_round": "In round"}
    trials |= {"time_s": "Ran for", "rounds": "Rounds", "final_error": "Final error"}
    (spent, period), (carried, _) = (timeline.accounts(result, own) for own in (result.players, result.links))
    carried = carried.assign(link=link_names(result))
    long = len(spent) > _MOST_PLAYERS
    spent = spent.sort_values("wait_s", kind="stable") if long else spent
    players |= {"last_share": "Last in", "final_cost": "Final cost", "accuracy": "Accuracy", "test_loss": "Test loss"}
    players |= {"gradients_per_update": "Gradients an update"} if result.own_method else {}
    spent = spent.assign(accuracy=1 - spent["test_error"]) if "test_error" in spent else spent
    tables = [
        table(
            f"Players, {period}{', least waiting first' if long else ''}", spent, players, "players.csv", _MOST_PLAYERS
        ),
        table(f"Links {period}, busiest first", network.busiest_links(carried), links, "links.csv", 12),
        *([_queues(carried, period)] if "packets_dropped" in carried else []),
        *([table("Trials", result.trials, trials, "trials.csv", 12)] if len(result.trials) > 1 else []),
    ]
    whole = {"time_s": "Ran for", "rounds": "Rounds", "bytes_total": "Data moved", "final_error": "Final error"}
    arrived = result.summary[goal.time] is not None
    numbers = _numbers(goal, result.summary, _headings(goal) if arrived else whole)
    status = "interrupted" if result.interrupted else goal.reached if arrived else result.outcome
    return Contents("Run", status, panels, tables, numbers, described_by_name(result))


def _queues(links: pd.DataFrame, period: str) -> Listing:
    """A table of their own, as a burst can overflow a link that is idle on average."""
    headings = {"link": "Link", "packets_dropped": "Packets dropped"}
    headings |= {"queue_delay_mean_s": "Mean wait", "queue_delay_max_s": "Longest wait"}
    used = links[(links["packets_dropped"] > 0) | (links["queue_delay_max_s"] > 0)]
    worst = used.sort_values(["packets_dropped", "queue_delay_mean_s"], ascending=False)
    return table(f"Queues {period}, worst first", worst, headings, "links.csv", 12)


def _numbers(goal: Goal, facts: dict[str, Any], headings: dict[str, str]) -> dict[str, str]:
    low, high = facts.get(goal.interval) or (None, None)
    facts = facts | {"time_interval": interval("time_s", low, high) if low != high else None}
    if facts.get("currency") and facts.get(money := goal.column("money")) is not None:
        facts[money] = amount(facts[money], facts["currency"])
    return {heading: cell(key, facts[key]) for key, heading in headings.items() if facts.get(key) is not None}


def _sweep(result: Sweep) -> Contents:
    points, results = Points(result, None, None), result.results
    free = points.free or list(points.keys.values())[:1]
    goal = points.goal
    what = goal._replace(percentile=None).title if points.timed else "Final error"
    panels = [
        Panel(
            "sweep-" + re.sub(r"\W+", "-", key.name),
            f"{what} {'against' if key.sizes else 'by'} {_within(key.name)}",
            partial(sweeps.sweep, result, key.name),
        )
        for key in sorted(free, key=lambda key: key.name != TAU)[:_MOST_SWEEP_FIGURES]
    ]
    if len(free) > 1:
        panels.insert(0, Panel("heatmap", f"{what} at a glance", partial(heatmaps.heatmap, result)))
    keys = {key: key_title(key) for key in result.summary["keys"]}
    headings = keys | {"outcome": "Outcome"} | _headings(goal) | _FINAL_ERROR
    rows = _for_people(goal, results.assign(**{key: value_texts(key, list(results[key])) for key in keys}))
    long = len(rows) > 100
    rows = rows.sort_values([points.column, "final_error"], kind="stable") if long else rows
    tables = [table("Points, best first" if long else "Points", rows, headings, "results.csv", 100)]
    advised = rows[rows[goal.time].isna() & rows["advice"].notna()]
    tables.append(
        table(f"Points that did not {goal.get_there}", advised, keys | {"advice": "Advice"}, "results.csv", 12)
    )
    status = "finished" if result.finished == result.points else "partly finished"
    mixed = "target" in rows and rows["target"].nunique() > 1
    return Contents("Sweep", status, panels, tables, notices=[_FEDAVG] * mixed)


def _comparison(result: Comparison) -> Contents:
    goal = Goal.of(result.summary)
    rows = with_steps(_for_people(goal, result.ranking))
    headings = {"rank": "Rank", "name": "Scenario", "outcome": "Outcome"} | _headings(goal)
    headings |= {"speedup": "Speed-up", "speedup_interval": "95% interval"} | _STEPS
    counts = {"instances_reached": f"Instances {goal.reached}"}
    tables = [table("Ranking", told_apart(rows, goal.time), headings | counts, "ranking.csv", 100)]
    if result.instances is not None:
        each = _for_people(goal, result.instances).astype({"game_seed": str})
        tables.append(table("Each instance", each, {"game_seed": "game.seed"} | headings, "instances.csv", 100))
    ranked = Panel("ranking", f"{goal._replace(percentile=None).title}, ranked", partial(choices.ranking, result))
    mark = f" {goal.mark}" if goal.to_epsilon else ""
    return Contents(
        "Comparison",
        goal.reached if rows[goal.time].notna().all() else f"not all {goal.reached}{mark}",
        [ranked, *_distribution(result), *_error_panels(result)],
        tables,
    )


def _tuning(result: Tuning) -> Contents:
    goal = Goal.of(result.summary)
    rows = result.candidates.sort_values(goal.column(result.objective), kind="stable")
    rows = rows.assign(frontier=rows["frontier"].map({True: "yes", False: ""}))
    arrived, leads = result.best[goal.time] is not None, rows["chosen"].iloc[0]
    rows = rows.sort_values("chosen", ascending=False, kind="stable")
    rows["chosen"] = rows["chosen"].map({True: "yes" * arrived, False: ""})
    shown = {goal.time: goal.title, "speedup": "Speed-up"}
    if goal.to_epsilon:
        panels = [
            Panel("local-steps", "The search over τ", partial(choices.local_steps, result)),
            Panel("frontier", "Time against data moved", partial(choices.frontier, result)),
        ]
        title, shown = "The search's estimates", {"local_steps": "Best τ", "step_size": "Step size"} | shown
    else:
        panels, title = [Panel("ranking", "The choices, ranked", partial(choices.ranking, result))], "The choices"
        rows["choice"] = rows["choice"].fillna("").replace("", "as it stands")
        rows = told_apart(rows, goal.time)
    headings = {"chosen": "Chosen", "choice": "Choice"} | _STEPS | _headings(goal) | {"frontier": "On the frontier"}
    listing = table(f"{title}: the chosen one, and then the best first", rows, headings, "candidates.csv")
    why = "" if leads or not arrived else "A near tie goes to the smaller τ, and a full run overrules an estimate. "
    tables = [replace(listing, marked=0 if arrived else None, remark=why + listing.remark)]
    numbers = _numbers(goal, result.best | {"speedup": result.speedup}, shown) if arrived else {}
    status = goal.reached if arrived else result.best["outcome"]
    return Contents("Tuning", status, [*panels, *_error_panels(result)], tables, numbers)


def _solution(result: Solution) -> Contents:
    goal = Goal.of(result.summary)
    key, found, rows = key_title(result.key), result.summary, _for_people(goal, result.points)
    judged = result.judged()
    rows = rows.assign(**judged[[goal.time, "verdict"]], setting=value_texts(result.key, list(rows["setting"])))
    headings = {"setting": key, "name": "Variant", "outcome": "Outcome", "verdict": "Verdict"}
    title = f"{goal._replace(percentile=None).title} against {_within(result.key)}"
    panels = [Panel("solution", title, partial(questions.solution, result))]
    if found["setting"]:
        found = found | {"setting": value_texts(result.key, [found["setting"]])[0]}
        found[goal.time] = found[goal.time] and result.time_text(found[goal.time])
    numbers = _numbers(goal, found, {"setting": key} | _headings(goal))
    tables = [table("The values tried", rows, headings | _headings(goal) | _STEPS, "points.csv", 100)]
    return Contents("Solution", result.outcome, panels, tables, numbers)


def _upgrades(result: Upgrades) -> Contents:
    goal = Goal.of(result.summary)
    headings = {"label": "Upgrade", "count": "Changes", "speedup": "Speed-up", "speedup_interval": "95% interval"}
    headings |= {goal.time: goal.title} | goal.spread | {"price": "Costs"}
    tables = [table("Upgrades, best first", with_intervals(result.priced()), headings, "ranking.csv", 100)]
    sets = [row for row in result.summary["upgrades"] if row["count"] > 1]
    keys = pd.DataFrame({"label": [row["label"] for row in sets], "keys": [listed(row["changes"]) for row in sets]})
    listing = table("What each set changes", keys, {"label": "Upgrade", "keys": "Keys"}, "ranking.csv", 100)
    tables.append(replace(listing, remark="ranking.csv has every key, under changes."))
    panels = [Panel("upgrades", "What each upgrade saves", partial(questions.gains, result))]
    status = result.outcome if result.summary[goal.time] is None else goal.reached
    return Contents("Upgrades", status, panels, tables)


def _calibration(result: Calibration) -> Contents:
    panels = [
        Panel("transfers", "The fit beside the log", partial(questions.transfers, result)),
        Panel("fit", "The fit's errors", partial(questions.fit, result)),
    ]
    if result.rounds is not None and len(result.rounds):
        panels.insert(0, Panel("rounds", "Predicted and logged rounds", partial(questions.rounds, result)))
    times = {"line": "Line", "round": "Round", "player": "Player", "kind": "Part", "bytes": "Size"}
    tables = [
        table("Players", fitted_players(result), FITTED_HEADINGS, "players.csv"),
        table("The log and the fit", result.fit, times | {"logged_s": "Logged", "fitted_s": "Fitted"}, "fit.csv"),
    ]
    return Contents("Calibration", "partly fitted" if result.undetermined else "finished", panels, tables)


KINDS: dict[str, tuple[type[Stored], Callable[[Any], Contents]]] = {
    Result.command: (Result, _run),
    Sweep.command: (Sweep, _sweep),
    Comparison.command: (Comparison, _comparison),
    Tuning.command: (Tuning, _tuning),
    Solution.command: (Solution, _solution),
    Upgrades.command: (Upgrades, _upgrades),
    Calibration.command: (Calibration, _calibration),
}
