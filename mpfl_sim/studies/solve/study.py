"""`solve`: the value of a key that just meets a time, or at which two variants change places."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from mpfl_sim.base.errors import InputError, at_key, printable, quoted, suggest
from mpfl_sim.base.progress import Show, quiet
from mpfl_sim.evaluation.precision import width
from mpfl_sim.evaluation.threshold import Threshold
from mpfl_sim.results import Result
from mpfl_sim.results.folder import header, strict
from mpfl_sim.results.text import duration
from mpfl_sim.scenario import Scenario
from mpfl_sim.scenario.loading import Source, covers, flatten, read
from mpfl_sim.simulation.packet_check import checked_sides
from mpfl_sim.spec import read_period
from mpfl_sim.studies.compare.study import own_warnings
from mpfl_sim.studies.curves import Resampled
from mpfl_sim.studies.solve.result import Solution
from mpfl_sim.studies.solve.trail import Trail, plausible

_SLIGHT = 0.01  # a change of the time that is no sign of anything
_VAGUE = 0.1  # a share of the value
_MORE_TRIALS = "Raise trials, or set precision."
_Answer = tuple[dict[str, Any], dict[str, Result], list[str]]  # the summary's own keys, the runs there, and warnings


def solve(
    scenario: Source,
    key: str,
    between: Sequence[Any],
    *,
    time: str | None = None,
    break_even: Sequence[str] | None = None,
    tune: bool = False,
    overrides: Mapping[str, Any] | None = None,
    progress: Show = quiet,
) -> Solution:
    """Find the value of a dotted key, `between` two ends, at which ε is just reached in `time`.

    With `break_even` instead, find where those two variants change places. `tune` gives each value its own best τ
    and step. `overrides` apply to all, as in `load`.
    """
    if (time is None) == (break_even is None):
        raise InputError('give either a time to meet, as in --time "10 min", or two variants, as in --break-even A,B.')
    with at_key("time"):
        target = None if time is None else float(read_period(time))
    if key in ("seed", "trials", "precision") or covers("output", key):
        raise InputError("solve keeps this the same in every run. Choose another key, or use sweep.", printable(key))
    if tune and any(covers(tuned, key) for tuned in ("algorithm.local_steps", "algorithm.step_size")):
        raise InputError("tuning chooses this itself. Leave out --tune, or choose another key.", printable(key))
    base = read(scenario, overrides or {})
    sides = {"": {}} if break_even is None else _variants(base, break_even, flatten(overrides or {}))
    trail = Trail(base, sides, key, between, tune, progress)
    answer, results, warnings = _break_even(trail, *sides) if target is None else _meet(trail, target)

    runs, span = list(results.values()), trail.unknown.span
    first, last = runs[0], runs[-1]
    warnings += own_warnings(results)
    summary = {
        **header("solve", base.name),
        **dict.fromkeys(("outcome", "value", "setting", "value_ci", "time_to_epsilon_s", "time_to_epsilon_ci_s")),
        "key": key,
        "unit": trail.unknown.unit,
        "between": [span.low, span.high],
        "target_s": target,
        "variants": None if break_even is None else list(sides),
        "tuned": tune,
        **answer,
        **{key: first.summary[key] for key in ("epsilon", "error", "target", "seed")},
        **checked_sides(last.summary, first.summary),
        "packet_check": {name: run.packet_check for name, run in results.items()} if break_even else first.packet_check,
        "trials": max(run.summary["trials"] for run in runs),
        "runs": trail.watch.runs,
        "warnings": list(dict.fromkeys([*warnings, *trail.warnings, *trail.watch.warnings])),
    }
    return Solution(strict(summary), first.scenario, trail.table())


def _variants(base: Scenario, names: Sequence[str], pinned: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each one's changes, but for those that the overrides beat. "base" is the scenario as it stands."""
    known: dict[str, dict[str, Any]] = {"base": {}} | base.variants
    with at_key("break_even"):
        if isinstance(names, str) or len(names) != 2 or names[0] == names[1]:
            raise InputError("name two different variants, as in --break-even barrier,async.")
        for name in names:
            if name not in known:
                raise InputError(f"there is no variant {quoted(name)}. {suggest(str(name), known)}")
    own = {name: flatten(known[name]).items() for name in names}
    return {name: {k: v for k, v in own[name] if not any(covers(pin, k) for pin in pinned)} for name in names}


def _at(trail: Trail, value: float, result: Result) -> dict[str, Any]:
    figures = "time_to_epsilon_s", "time_to_epsilon_ci_s", "local_steps", "step_size"
    return {"value": value, "setting": trail.unknown.text(value)} | {key: result.summary[key] for key in figures}


def _nearest(search: Threshold) -> float:
    return min(search.gaps, key=lambda value: math.inf if math.isnan(gap := search.gaps[value]) else abs(gap))


def _meet(trail: Trail, target: float) -> _Answer:
    search = Threshold(lambda value: trail.time("", value) / target - 1, trail.unknown.span, ties=False)
    bracket, gaps = search.find(), search.gaps
    value = min(bracket, key=gaps.__getitem__) if bracket else _nearest(search)
    result = trail.result("", value)
    time, (low, high) = result.time_to_epsilon_s, result.time_to_epsilon_ci_s or (None, None)
    noise = width(time, (low, high)) if result.random and low else 0
    warnings = trail.misses(target)
    monotone = not trail.turns("", max(min(noise or 0, 0.5) * result.own_timelines, _SLIGHT))
    if not monotone:
        warnings.append(
            f"The time is not monotone in {printable(trail.key)}: it both falls and rises, so it may cross the "
            "target between two of the values tried. A sweep shows the whole curve."
        )
    answer: dict[str, Any]
    if not bracket:
        if low and result.random and low <= target <= (high or math.inf):
            warnings.append(
                f"This is within the noise: at {trail.unknown.text(value)} the time's 95% interval holds the target. "
                f"{_MORE_TRIALS}"
            )
        answer = {"outcome": "never" if gaps[value] > 0 else "always", "nearest": _at(trail, value, result)}
        return answer | {"monotone": monotone}, {"": result}, warnings

    # The true time may be a factor off the simulated one, and about the same factor at every value.
    bounds = (time / (high or math.inf) - 1, time / low - 1) if result.random and low else None
    interval, doubts = _doubts(trail, search, bracket, value, bounds)
    if time < 0.98 * target and not search.span.whole and search.span.closed(*bracket):
        beyond = (1 + max(map(gaps.__getitem__, bracket))) * target
        after = duration(beyond) if beyond < math.inf else "never reaching ε"
        doubts.append(f"The time jumps at this value, from {duration(time)} to {after}. Leave a margin.")
    answer = {"outcome": "found", **_at(trail, value, result), "value_ci": interval, "monotone": monotone}
    return answer | {"meets": "below" if value == bracket[0] else "above"}, {"": result}, doubts + warnings


def _break_even(trail: Trail, first: str, second: str) -> _Answer:
    def gap(value: float) -> float:
        """Above zero where the second wins."""
        one, other = trail.time(first, value), trail.time(second, value)
        return one / other - 1 if other else math.inf if one else 0.0

    def winner(value: float) -> str | None:
        return second if gaps[value] > 0 else first if gaps[value] < 0 else None

    search = Threshold(gap, trail.unknown.span, ties=True)
    bracket, gaps = search.find(), search.gaps
    value = min(bracket, key=lambda value: abs(math.log1p(max(gaps[value], -0.999)))) if bracket else _nearest(search)
    results = {side: trail.result(side, value) for side in (first, second)}
    ratio, interval = Resampled(results[first]).ratio_to(Resampled(results[second]), "time_to_epsilon_s")
    warnings, random = trail.misses(math.inf), any(result.random for result in results.values())
    bounds = (ratio / interval[1] - 1, ratio / interval[0] - 1) if ratio and interval and random else None
    there = _at(trail, value, min(results.values(), key=lambda result: result.time_to_epsilon_s or math.inf))
    answer: dict[str, Any]
    if not bracket:
        best = next(filter(None, map(winner, gaps)), None)
        if best and bounds and gaps[value] and bounds[0] <= gaps[value] <= bounds[1]:
            warnings.append(
                f"This is within the noise: at {trail.unknown.text(value)} the two cannot be told apart. {_MORE_TRIALS}"
            )
        answer = {"outcome": "none", "winner_below": best, "winner_above": best, "nearest": there}
        return answer | {"monotone": True}, results, warnings
    value_interval, doubts = _doubts(trail, search, bracket, value, bounds)
    below, above = (second, first) if gaps[bracket[0]] > 0 else (first, second)
    answer = {"outcome": "found", **there, "value_ci": value_interval, "winner_below": below, "winner_above": above}
    return answer | {"monotone": len(search.changes()) == 1}, results, doubts + warnings


def _doubts(
    trail: Trail, search: Threshold, bracket: tuple[float, float], value: float, bounds: tuple[float, float] | None
) -> tuple[list[float | None] | None, list[str]]:
    """The value's 95% interval, given that of the gap there, and what else makes it less than certain."""
    text, warnings = trail.unknown.text, []
    interval = bounds and plausible(search.gaps, value, *bounds)
    if interval and search.span.whole:
        interval = [end and round(end) for end in interval]
    low, high = interval or (value, value)
    if low is None or high is None or max(value - low, high - value) > _VAGUE * value:
        ends = text(search.span.low if low is None else low), text(search.span.high if high is None else high)
        beyond = ", or beyond the range" * (low is None or high is None)
        warnings.append(
            f"The answer is within the noise: these trials allow anything from {ends[0]} to {ends[1]}{beyond}. "
            f"{_MORE_TRIALS}"
        )
    if not search.span.closed(*bracket) and bracket[1] - bracket[0] > _SLIGHT * value:
        warnings.append(
            f"The search ended with the answer between {text(bracket[0])} and {text(bracket[1])}. "
            "For a closer one, solve again between those."
        )
    reach = math.inf if high is None else max(high, bracket[1])
    if others := [f"between {text(a)} and {text(b)}" for a, b in search.changes() if b > reach and a >= bracket[1]]:
        warnings.append(f"The answer is not monotone: it changes again {', and '.join(others)}. Solve there too.")
    return interval, warnings
