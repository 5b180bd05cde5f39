"""`precision`: the search for enough trials."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import short
from mpfl_sim.scenario.model import Model

T = TypeVar("T")
Tried = tuple[T, float | None, Sequence[Mapping[str, Any]]]  # an answer, its `width`, and the summaries of its runs

# A few trials of random timing seldom hold a slow one, and then agree well on a time that is too short.
_FEWEST, _FEWEST_TIMELINES = 8, 64


def width(value: float | None, interval: Sequence[float | None] | None) -> float | None:
    """How far the further end of the interval lies from the value, as a share of it. None if there is no value."""
    low, high = interval or (None, None)
    if value == math.inf:
        return None
    return value and (math.inf if low is None or high is None else max(1 - low / value, high / value - 1))


def refine(models: Sequence[Model], attempt: Callable[[int], Tried[T]], what: str) -> tuple[T, list[Note]]:
    """Try ever more trials, until an attempt is precise enough. Also warn if it never is."""
    wanted = min((model.stop.precision for model in models if model.stop.precision), default=None)
    cap = max(model.trials for model in models)
    if not wanted or not any(model.random for model in models):
        return attempt(cap)[0], []
    fewest = _FEWEST_TIMELINES if any(model.own_timelines for model in models) else _FEWEST
    trials = min(fewest, cap)
    while True:
        answer, got, runs = attempt(trials)
        rare = max(run["rare_delay_allowance"] for run in runs)
        if got is None or (max(got, rare) <= wanted and trials >= fewest):
            return answer, []
        if trials == cap:
            break
        trials = min(math.ceil(trials * min(max(1.3 * (max(got, rare) / wanted) ** 2, 2), 8)), cap)
    known = "has an open interval" if got == math.inf else f"is known to within {short(100 * got)}%"
    if got <= max(wanted, rare):
        size = f"could move by {short(100 * rare)}% with" if rare > wanted else "may lack"
        known = f"seems known to within {short(100 * got)}%, but {size} a rare slow trial,"
    asked = f"The precision asked for is {short(100 * wanted)}%"
    return answer, [Note("imprecise", f"{what} {known} at the cap of {cap:,} trials. {asked}. Raise trials.")]
