"""The search's winner, confirmed against τ = 1 and the scenario as given, on seeds that the search did not use."""

import math
from functools import partial
from typing import Any

import pandas as pd

from mpfl_sim.base.documents import map_leaves
from mpfl_sim.base.errors import InputError
from mpfl_sim.base.notes import Note, warning_keys
from mpfl_sim.evaluation.confirm import confirm
from mpfl_sim.evaluation.costs import sampled_cost
from mpfl_sim.evaluation.estimate import Estimate
from mpfl_sim.evaluation.evaluator import Evaluator
from mpfl_sim.evaluation.forecast_step import largest_step
from mpfl_sim.evaluation.local_steps import MOST_LOCAL_STEPS, NEAR, Candidate, pick
from mpfl_sim.evaluation.ties import tied
from mpfl_sim.learning.local_steps import Ramp, SquareRoot
from mpfl_sim.results.folder import header, strict
from mpfl_sim.results.goal import GOALS, SPREAD, WITH_INTERVAL
from mpfl_sim.results.mean_curve import mean_curves
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.model import Model
from mpfl_sim.studies.contest import drift, shared_facts, unequal_work
from mpfl_sim.studies.tune.choices import Choice, Choices
from mpfl_sim.studies.tune.result import SLIGHT, Tuning

_GLANCE = 16
_AS_GIVEN = "the scenario as given"


def conclude(
    evaluator: Evaluator,
    given: Scenario,
    choices: Choices,
    candidates: list[Candidate],
    objective: str,
    trials: int | None,
    earlier: list[Note],
) -> Tuning:
    chosen, plain, base = pick(candidates, objective), candidates[0], choices[""].model
    goal = plain.goal
    names = {plain: "baseline"} | ({} if chosen is plain else {chosen: "winner"})
    work = (
        (partial(confirm, candidate=c, trials=trials, name=name), choices[c.choice].model) for c, name in names.items()
    )
    # Many timelines keep the workers busier than two runs of unequal length do.
    found = (task(evaluator, model) for task, model in work) if base.own_timelines else evaluator.map(work)
    runs = [run.paired() for run in found]
    reference, winner, warnings = runs[0], runs[-1], [*earlier, *(note for run in runs for note in run.warnings)]

    saving, interval = reference.over(winner, objective)
    # A loss that luck can explain does not overturn an estimate that promised a real saving.
    unconvincing = plain.cost.of(objective) < SLIGHT * chosen.cost.of(objective) or (interval and interval[1] < 1)
    if reference.reached and (not winner.reached or (saving and saving < 1 and unconvincing)):
        steps = f"τ = {chosen.local_steps:,}" if chosen.local_steps else "the scenario's own τ"
        text = f"The search favoured {steps if goal.to_epsilon else chosen.choice}, but on fresh seeds"
        warnings.append(Note("overturned", f"{text} that did not beat the baseline."))
        chosen, winner = plain, reference
    near, to_beat = _near(candidates, chosen.choice, objective) if goal.to_epsilon else None, winner.cost.of(objective)
    warnings += unequal_work(goal, (candidate.run.summary for candidate in candidates if candidate.reached))
    if goal.to_epsilon and (own := _as_given(evaluator, given, trials, objective, to_beat)):
        choices = choices | {_AS_GIVEN: Choice({}, base)}
        candidates = [*candidates, Candidate(**vars(own), choice=_AS_GIVEN)]
        if own.cost.of(objective) < to_beat and not tied(own.cost.of(objective), to_beat):
            chosen, winner, near = candidates[-1], own.paired(), None
            warnings += own.warnings

    if goal.to_epsilon and chosen.local_steps == MOST_LOCAL_STEPS:
        warnings.append(
            Note("largest-tau", f"The search stops at τ = {MOST_LOCAL_STEPS:,}. A larger τ may do better still.")
        )
    if goal.to_epsilon and base.training.sgd.prox_weight and reference.step_size > 0.95 * largest_step(base):
        text = "The proximal weight caps the baseline's step. At τ = 1, pearl-sgd may be faster than this."
        warnings.append(Note("capped-step", text))
    summary = {
        **header("tune", base.scenario.name),
        "objective": objective,
        **shared_facts(winner, reference),
        "trials": trials or max(run.run.summary["trials"] for run in (winner, reference)),
        "best": _side(chosen, choices[chosen.choice], winner),
        "baseline": _side(plain, choices[""], reference),
        **dict(zip(("speedup", "speedup_ci"), reference.over(winner), strict=True)),
        **dict(zip(("saving", "saving_ci"), reference.over(winner, objective), strict=True)),
        "local_steps_range": near,
        "method": chosen.method,
        **warning_keys(warnings + drift(given, winner.run.summary, "best.toml")),
    }
    curves, table = mean_curves({"best": winner.run, "baseline": reference.run}), _table(candidates, choices, chosen)
    return Tuning(strict(summary), reference.run.scenario, winner.run.scenario, table, curves)


def _as_given(
    evaluator: Evaluator, scenario: Scenario, trials: int | None, objective: str, to_beat: float
) -> Estimate | None:
    """A run with the scenario's own step rule and τ, which the search does not try. None if it misses ε."""
    try:
        model = Model.of(scenario)
    except InputError:  # its step rule does not suit its game, as when a theorem's constants are unknown
        return None
    rounds, algorithm = model.stop.rounds, scenario.algorithm
    # It runs only for as long as it could win, unless the number of rounds decides its steps.
    changes: dict[str, Any] = {"output.every": None}
    if objective == "time" and not model.learning.timing_is_blind:
        if 0 < (limit := min(2 * to_beat, scenario.stop.time or math.inf)) < math.inf:
            changes["stop.time"] = f"{limit:.9g} s"
    elif not (algorithm.step_size.needs_horizon or isinstance(algorithm.local_steps, Ramp | SquareRoot)):
        enough = 256
        while enough < rounds and sampled_cost(model, enough).of(objective) < to_beat:
            enough *= 2
        rounds = min(rounds, 2 * enough)  # with room to confirm the crossing
    model = Model.of(override(scenario, changes | {"stop.rounds": rounds})).with_trials(trials)
    task, few = "Trying the scenario as given", max(_GLANCE, 4 * model.stop.fewest_timelines)
    if model.own_timelines and not trials:  # a few timelines mostly show that it cannot win
        found = evaluator.run(model.with_trials(few, model.draws), task)
        if not found.reached or found.cost.of(objective) * ((found.interval or [0])[0] or 0) > to_beat * found.time:
            return found if found.reached else None
    found = evaluator.run(model, task)
    return found if found.reached else None


def _side(candidate: Candidate, choice: Choice, run: Estimate) -> dict[str, Any]:
    ran = run.run.scenario.document()["algorithm"]
    changes = choice.changes | {key: ran[key.removeprefix("algorithm.")] for key in candidate.settings}
    # From Python, a chosen value may be any object.
    settings = map_leaves(lambda item: item if isinstance(item, str | int | float | None) else str(item), changes)
    costs = *run.goal.columns("rounds", "bytes", "money"), "currency"
    steps = "local_steps", "step_size", "own_steps", "gradients_per_update"
    figures = Estimate.of(run.run).figures("outcome", "advice", *steps, *WITH_INTERVAL, *costs)
    return {"choice": candidate.choice, "settings": settings, **figures}


def _near(candidates: list[Candidate], choice: str, objective: str) -> list[int] | None:
    """The least and the largest τ tried that come within 5% of this choice's best."""
    costs = {c.local_steps: c.cost.of(objective) for c in candidates if c.choice == choice}
    near = [steps for steps, cost in costs.items() if steps and cost <= NEAR * min(costs.values()) < math.inf]
    return [min(near), max(near)] if near else None


def _table(candidates: list[Candidate], choices: Choices, chosen: Candidate) -> pd.DataFrame:
    frontier, fewest = [], math.inf
    for candidate in sorted(candidates, key=lambda candidate: candidate.cost[:2]):
        if candidate.cost.bytes < fewest and not tied(candidate.cost.bytes, fewest):
            frontier.append(candidate)
            fewest = candidate.cost.bytes
    costs = chosen.goal.columns("rounds", "bytes", "money")
    columns = "local_steps", "step_size", *(goal.time for goal in GOALS), *costs, *SPREAD
    table = pd.DataFrame([candidate.figures(*columns) for candidate in candidates]).apply(pd.to_numeric)
    table.insert(0, "choice", [candidate.choice for candidate in candidates])
    return table.replace(math.inf, math.nan).assign(
        currency=[choices[candidate.choice].model.deployment.currency for candidate in candidates],
        frontier=[candidate in frontier for candidate in candidates],
        chosen=[candidate is chosen for candidate in candidates],
        method=[candidate.method for candidate in candidates],
    )
