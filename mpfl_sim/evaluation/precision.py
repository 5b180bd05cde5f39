"""`precision`: the search for enough trials."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import short
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.schema import MAX_TRIALS
from mpfl_sim.scenario.trials import DEFAULT_DRAWS, ENOUGH

T = TypeVar("T")
Tried = tuple[T, float | None]  # an answer, and its `width`


def grow(attempt: Callable[[int], Tried[T]], trials: int, cap: int, wanted: float) -> Tried[T]:
    """Try ever more trials, until an attempt is precise enough or has reached the cap."""
    while (tried := attempt(trials := min(trials, cap)))[1] is not None and tried[1] > wanted and trials < cap:
        trials = math.ceil(trials * min(max(1.3 * (tried[1] / wanted) ** 2, 2), 8))
    return tried


def refine(models: Sequence[Model], attempt: Callable[[int], Tried[T]], what: str) -> tuple[T, list[Note]]:
    """For models of which one has a `precision`, and one is random. It warns if that is never met."""
    wanted = min(model.stop.precision for model in models if model.stop.precision)
    cap = max(model.stop.trials or MAX_TRIALS for model in models)
    answer, got = grow(attempt, ENOUGH if any(model.own_timelines for model in models) else DEFAULT_DRAWS, cap, wanted)
    if got is None or got <= wanted:
        return answer, []
    known = "has an open interval" if got == math.inf else f"is known to within {short(100 * got)}%"
    asked = f"The precision asked for is {short(100 * wanted)}%"
    return answer, [Note("imprecise", f"{what} {known} at the cap of {cap:,} trials. {asked}. Raise trials.")]


def wants_precision(models: Sequence[Model]) -> bool:
    return any(model.stop.precision for model in models) and any(model.random for model in models)
