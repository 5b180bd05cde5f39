"""`solve`: the value of a key that just meets a time, or at which two variants change places."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from mpfl_sim.base.errors import InputError, at_key, printable, quoted, suggest
from mpfl_sim.base.migration import drift
from mpfl_sim.base.notes import Note, warning_keys
from mpfl_sim.base.progress import Show, quiet
from mpfl_sim.evaluation.estimate import Estimate
from mpfl_sim.evaluation.evaluator import Evaluator
from mpfl_sim.evaluation.threshold import Threshold
from mpfl_sim.evaluation.workers import Workers
from mpfl_sim.results.folder import header, strict
from mpfl_sim.results.goal import WITH_INTERVAL, Goal
from mpfl_sim.results.text import duration
from mpfl_sim.scenario import Scenario
from mpfl_sim.scenario.loading import Source, covers, read, variants_of
from mpfl_sim.simulation.percentiles import width
from mpfl_sim.spec import read_period
from mpfl_sim.studies.contest import SEARCHED, by_entry, shared_facts, unequal_work
from mpfl_sim.studies.solve.evaluations import Evaluations, Sides, plausible
from mpfl_sim.studies.solve.result import Solution

_SLIGHT = 0.01  # a change of the time that is no sign of anything
_VAGUE = 0.1  # a share of the value
_Answer = tuple[dict[str, Any], dict[str, Estimate], list[Note]]  # the summary's own keys, the runs there, and warnings


def solve(
    scenario: Source,
    key: str,
    between: Sequence[Any],
    *,
    time: str | None = None,
    break_even: Sequence[str] | None = None,
    tune: bool = False,
    overrides: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Show = quiet,
) -> Solution:
    """Find the value of a dotted key, `between` two ends, at which ε, or else the last round, just comes in `time`.

    With `break_even` instead, find where those two variants change places. `tune` gives each value its own best τ
    and step. `overrides` apply to all, as in `load`. `jobs` and `scheduler` are as in `sweep`.
    """
    if (time is None) == (break_even is None):
        raise InputError('give either a time to meet, as in --time "10 min", or two variants, as in --break-even A,B.')
    with at_key("time"):
        target = None if time is None else float(read_period(time))
    if key in ("seed", "trials", "precision") or covers("output", key):
        raise InputError("solve keeps this the same in every run. Choose another key, or use sweep.", printable(key))
    if tune and any(covers(tuned, key) for tuned in SEARCHED):
        raise InputError("tuning chooses this itself. Leave out --tune, or choose another key.", printable(key))
    base, evaluator = read(scenario, overrides), Evaluator(progress, Workers(jobs, scheduler))
    sides: Sides = {"": {}} if break_even is None else _variants(base, break_even)
    tried = Evaluations(evaluator, base, sides, key, between, tune)
    tried.evaluate(tried.unknown.span.scan())
    answer, runs, warnings = _break_even(tried, *sides) if target is None else _meet(tried, target)

    first, span = next(iter(runs.values())), tried.unknown.span
    facts, checks = (
        shared_facts(first, first, *runs.values()),
        {name: run.run.packet_check for name, run in runs.items()},
    )
    warnings += unequal_work(Goal.of(facts), (run.run.summary for run in runs.values() if run.reached))
    summary = {
        **header("solve", base.name),
        **dict.fromkeys(("outcome", "value", "setting", "value_ci", *WITH_INTERVAL)),
        "key": key,
        "unit": tried.unknown.unit,
        "between": [span.low, span.high],
        "target_s": target,
        "variants": None if break_even is None else list(sides),
        "tuned": tune,
        **answer,
        **facts,
        "packet_check": checks if break_even else checks[""],
        "trials": max(run.run.summary["trials"] for run in runs.values()),
        "runs": tried.runs,
        **warning_keys([*warnings, *by_entry({name: run.warnings for name, run in runs.items()}), *tried.warnings]),
    }
    stored = base._earlier.summary if base._earlier else {}
    asked_again = all(stored.get(name) == summary[name] for name in ("key", "between", "target_s", "variants", "tuned"))
    moved = drift(stored, summary, ("outcome", "value")) if asked_again else []
    return Solution(strict(summary), first.run.scenario, tried.table()).warned(moved)


def _variants(base: Scenario, names: Sequence[str]) -> Sides:
    """The scenario as it stands goes by "base"."""
    known: dict[str, dict[str, Any]] = {"base": {}} | variants_of(base)
    with at_key("break_even"):
        if isinstance(names, str) or len(names) != 2 or names[0] == names[1]:
            raise InputError("name two different variants, as in --break-even barrier,async.")
        for name in names:
            if name not in known:
                raise InputError(f"there is no variant {quoted(name)}. {suggest(str(name), known)}")
    return {name: known[name] for name in names}


def _at(tried: Evaluations, value: float, run: Estimate) -> dict[str, Any]:
    return {"value": value, "setting": tried.unknown.text(value)} | run.figures(
        *WITH_INTERVAL, "local_steps", "step_size"
    )


def _noise(text: str) -> Note:
    return Note("within-noise", f"{text} Raise trials, or set precision.")


def _nearest(search: Threshold) -> float:
    return min(search.gaps, key=lambda value: math.inf if math.isnan(gap := search.gaps[value]) else abs(gap))


def _meet(tried: Evaluations, target: float) -> _Answer:
    search = Threshold(lambda value: tried.time("", value) / target - 1, tried.unknown.span, ties=False)
    bracket, gaps = search.find(), search.gaps
    value = min(bracket, key=gaps.__getitem__) if bracket else _nearest(search)
    result = tried.in_full("", value)
    time, (low, high) = result.time, (result.run.random and result.interval) or (None, None)
    noise = width(time, (low, high)) if low else 0
    warnings = tried.misses(target)
    monotone = not tried.turns("", max(min(noise or 0, 0.5) * result.run.own_timelines, _SLIGHT))
    if not monotone:
        text = (
            f"The time is not monotone in {printable(tried.key)}: it both falls and rises, so it may cross the "
            "target between two of the values tried. A sweep shows the whole curve."
        )
        warnings.append(Note("not-monotone", text))
    answer: dict[str, Any]
    if (bracket or gaps[value] > 0) and any(tried.cut_short("", end, target) for end in bracket or gaps):
        return {"outcome": "budget", "nearest": _at(tried, value, result), "monotone": monotone}, {"": result}, warnings
    if not bracket:
        if low and low <= target <= (high or math.inf):
            there = tried.unknown.text(value)
            warnings.append(_noise(f"This is within the noise: at {there} the time's 95% interval holds the target."))
        answer = {"outcome": "never" if gaps[value] > 0 else "always", "nearest": _at(tried, value, result)}
        return answer | {"monotone": monotone}, {"": result}, warnings

    # The true time may be a factor off the simulated one, and about the same factor at every value.
    bounds = (time / (high or math.inf) - 1, time / low - 1) if low else None
    interval, unsure = _uncertainty(tried, search, bracket, value, bounds)
    if time < 0.98 * target and not search.span.whole and search.span.closed(*bracket):
        beyond = (1 + max(map(gaps.__getitem__, bracket))) * target
        after = duration(beyond) if beyond < math.inf else "for ever"
        unsure.append(Note("jump", f"The time jumps at this value, from {duration(time)} to {after}. Leave a margin."))
    answer = {"outcome": "found", **_at(tried, value, result), "value_ci": interval, "monotone": monotone}
    return answer | {"meets": "below" if value == bracket[0] else "above"}, {"": result}, unsure + warnings


def _break_even(tried: Evaluations, first: str, second: str) -> _Answer:
    def gap(value: float) -> float:
        """Above zero where the second wins."""
        one, other = tried.time(first, value), tried.time(second, value)
        return one / other - 1 if other else math.inf if one else 0.0

    def winner(value: float) -> str | None:
        return second if gaps[value] > 0 else first if gaps[value] < 0 else None

    search = Threshold(gap, tried.unknown.span, ties=True)
    bracket, gaps = search.find(), search.gaps
    value = min(bracket, key=lambda value: abs(math.log1p(max(gaps[value], -0.999)))) if bracket else _nearest(search)
    results = {side: tried.in_full(side, value) for side in (first, second)}
    ratio, interval = results[first].over(results[second])
    warnings, random = tried.misses(math.inf), any(result.run.random for result in results.values())
    low, high = interval if interval and random else (None, None)
    bounds = (ratio / high - 1, ratio / low - 1 if low else math.inf) if ratio and high else None
    there = _at(tried, value, min(results.values(), key=lambda result: result.time))
    answer: dict[str, Any]
    pairs = (first, second), (second, first)
    if any(tried.cut_short(side, end, tried.time(other, end)) for end in bracket or gaps for side, other in pairs):
        answer = {"outcome": "budget", "winner_below": None, "winner_above": None, "nearest": there}
        return answer | {"monotone": True}, results, warnings
    if not bracket:
        best = next(filter(None, map(winner, gaps)), None)
        if best and bounds and gaps[value] and bounds[0] <= gaps[value] <= bounds[1]:
            warnings.append(_noise(f"This is within the noise: at {there['setting']} the two cannot be told apart."))
        answer = {"outcome": "none", "winner_below": best, "winner_above": best, "nearest": there}
        return answer | {"monotone": True}, results, warnings
    value_interval, unsure = _uncertainty(tried, search, bracket, value, bounds)
    below, above = (second, first) if gaps[bracket[0]] > 0 else (first, second)
    answer = {"outcome": "found", **there, "value_ci": value_interval, "winner_below": below, "winner_above": above}
    return answer | {"monotone": len(search.changes()) == 1}, results, unsure + warnings


def _uncertainty(
    tried: Evaluations,
    search: Threshold,
    bracket: tuple[float, float],
    value: float,
    bounds: tuple[float, float] | None,
) -> tuple[list[float | None] | None, list[Note]]:
    """The value's 95% interval, given that of the gap there, and what else makes it less than certain."""
    text, warnings = tried.unknown.text, []
    interval = bounds and plausible(search.gaps, value, *bounds)
    if interval and search.span.whole:
        interval = [end and round(end) for end in interval]
    low, high = interval or (value, value)
    if low is None or high is None or max(value - low, high - value) > _VAGUE * value:
        ends = text(search.span.low if low is None else low), text(search.span.high if high is None else high)
        beyond = ", or beyond the range" if low is None or high is None else ""
        allowed = f"anything from {ends[0]} to {ends[1]}{beyond}"
        warnings.append(_noise(f"The answer is within the noise: these trials allow {allowed}."))
    if not search.span.closed(*bracket) and bracket[1] - bracket[0] > _SLIGHT * value:
        ended = f"The search ended with the answer between {text(bracket[0])} and {text(bracket[1])}."
        warnings.append(Note("open-bracket", f"{ended} For a closer one, solve again between those."))
    reach = math.inf if high is None else max(high, bracket[1])
    if others := [f"between {text(a)} and {text(b)}" for a, b in search.changes() if b > reach and a >= bracket[1]]:
        again = f"The answer is not monotone: it changes again {', and '.join(others)}. Solve there too."
        warnings.append(Note("not-monotone", again))
    return interval, warnings
