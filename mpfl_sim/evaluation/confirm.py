"""From what a search expects to a run that can be reported."""

import math
from dataclasses import replace

from mpfl_sim.base.notes import Note
from mpfl_sim.evaluation.estimate import Estimate
from mpfl_sim.evaluation.evaluator import Evaluator
from mpfl_sim.evaluation.forecast_step import MOST_ROUNDS, rounded
from mpfl_sim.scenario import override
from mpfl_sim.scenario.model import Model

# A tuned step leaves the noise floor just under ε, where a few draws cannot say when it was crossed.
_DRAWS, _SMALL_GAME = 64, 300
_RETREATS = 4


def _draws_are_cheap(model: Model) -> bool:
    """And left to us. Timelines that share their rounds need the learning only once."""
    scenario, learning = model.scenario, model.learning
    small = model.game.quadratic is not None and not learning.own_method and len(model.game.start) <= _SMALL_GAME
    unset = not (scenario.trials or scenario.draws or scenario.precision)
    return small and unset and learning.random and model.own_timelines and model.timelines_share_rounds


def confirm(
    evaluator: Evaluator, model: Model, candidate: Estimate, trials: int | None = None, name: str = "run"
) -> Estimate:
    """A full run on the scenario's own seed. If it fails where the search expected success, the step retreats.

    Without `trials`, the scenario's own, or its `precision`, hold.
    """
    if not model.stop.epsilon:  # the candidate is such a run already
        whole = trials is None and len(candidate.run.history)
        return candidate if whole else evaluator.run(model.with_trials(trials), f"Confirming the {name}")
    stop, expected, first = model.scenario.stop, candidate.rounds, candidate.step_size
    affordable, notes = expected <= (stop.rounds or MOST_ROUNDS), []
    if not affordable and candidate.reached and not stop.rounds:
        text = f"The {name} needs about {expected:,.0f} rounds, and a search runs at most {MOST_ROUNDS:,} unasked."
        notes.append(Note("too-many-rounds", f"{text} To confirm it, set stop.rounds above that."))
    for retreats in range(_RETREATS + 1):
        sized = math.ceil(3 * expected * first / candidate.step_size) + 1000 if affordable else None
        changes = replace(candidate, budget=stop.rounds or sized).settings | {"output.every": None}
        ran = Model.of(override(model.scenario, changes))
        if trials is None and _draws_are_cheap(ran):
            ran = Model.of(override(ran.scenario, {"draws": _DRAWS}))
        found = evaluator.run(ran.with_trials(trials), f"Confirming the {name}")
        cut_short = found.outcome == "budget" and (stop.rounds or stop.time)
        if found.outcome in ("reached", "stalled") or cut_short or not affordable or retreats == _RETREATS:
            break
        factor = 0.5 if found.outcome == "diverged" else 0.7
        candidate = replace(candidate, step_size=rounded(candidate.step_size * factor))
    if retreats:
        text = f"The {name} did not reach ε at the search's step of {first:g}, so its step was lowered to"
        notes.append(Note("step-lowered", f"{text} {candidate.step_size:g}, which may not be its best."))
    if cut_short:
        keys = " and ".join(f"stop.{key}" for key in ("rounds", "time") if getattr(stop, key))
        text = f"The scenario's budget stopped the {name}. Remove {keys}, and the search sizes the budget itself."
        notes.append(Note("budget-stopped", text))
    # A schedule of τ may be laid out over the budget. Otherwise that matters only to a run that comes near it.
    budget, usual = ran.stop.rounds, model.stop.rounds
    matters = budget != usual and (not candidate.local_steps or 2 * found.length > min(budget, usual))
    warnings = (*notes, *found.warnings)
    return replace(found, local_steps=candidate.local_steps, warnings=warnings, budget=budget if matters else None)
