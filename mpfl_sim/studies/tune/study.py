"""`tune`: search for the best τ and step, then confirm them against τ = 1 on seeds that the search did not use."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from mpfl_sim.base.documents import map_leaves
from mpfl_sim.base.errors import InputError, quoted, suggest
from mpfl_sim.base.migration import drift
from mpfl_sim.base.progress import Progress, Show, quiet, reporting
from mpfl_sim.evaluation.costs import OBJECTIVES, timeline_costs
from mpfl_sim.evaluation.forecast_step import ample_trials, largest_step, rounded
from mpfl_sim.evaluation.local_steps import MOST_LOCAL_STEPS, MOST_ROUNDS, NEAR, Candidate, Choice, Search, pick
from mpfl_sim.evaluation.precision import Tried, refine, width
from mpfl_sim.learning.local_steps import Ramp, SquareRoot
from mpfl_sim.results import Result
from mpfl_sim.results.folder import header, strict
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.loading import Source, read
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.packet_check import add_check, checked_sides
from mpfl_sim.studies.contest import require_epsilon
from mpfl_sim.studies.curves import Resampled, mean_curves
from mpfl_sim.studies.run import announce_length, run_model
from mpfl_sim.studies.tune.choices import list_choices, map_sites, shortlist_sites
from mpfl_sim.studies.tune.methods import WEIGHT, extrapolation_advice
from mpfl_sim.studies.tune.result import SLIGHT, Tuning

_RETREATS = 4
_FIGURES = (
    *("outcome", "advice", "local_steps", "step_size", "time_to_epsilon_s", "time_to_epsilon_ci_s"),
    *("rounds_to_epsilon", "bytes_to_epsilon", "money_to_epsilon", "currency", "rare_delay_allowance"),
)


def tune(
    scenario: Source,
    *,
    minimise: str = "time",
    variants: bool = False,
    choose: Mapping[str, Iterable[Any]] | None = None,
    sites: bool = False,
    methods: bool = False,
    progress: Show = quiet,
) -> Tuning:
    """Find the τ and step that reach ε with the least "time", "bytes" or "money".

    With `variants` it also chooses among the scenario's variants, with `choose` among these values of dotted keys,
    with `sites` among all places on the map for the server, and with `methods` among pearl-sgd and pearl-svrg, each
    with and without extrapolation.
    """
    given = read(scenario, {})
    base = _base(given, minimise)
    choices, warnings = list_choices(base, variants, choose or {}, methods)
    for choice in choices:
        if minimise == "money":
            _require_prices(choice, base.currency)
    if sites:
        map_sites(base)
    announce_length(*(choice.model for choice in choices))
    candidates: list[Candidate] = []
    search = Search(minimise, progress)
    for choice in choices:
        start = pick(candidates, minimise).local_steps if candidates else 1
        candidates += search.explore(choice, start or 1)
    for choice in (choice for choice in choices if sites and not choice.model.scenario.peers):
        best = pick([candidate for candidate in candidates if candidate.choice is choice], minimise)
        shortlist, faults = shortlist_sites(best, minimise, progress)
        candidates += [candidate for moved in shortlist for candidate in search.explore(moved, best.local_steps or 1)]
        warnings += faults
    searched = methods or WEIGHT in (choose or {})
    advice = None if searched else extrapolation_advice(search, pick(candidates, "time"))
    # The winner and the baseline get the same trials, so that they pair.
    random = [model for model in (base, pick(candidates, minimise).choice.model) if model.random]

    def attempt(trials: int) -> Tried[Tuning]:
        result = _conclude(given, list(candidates), minimise, trials, list(warnings), progress)
        result.summary["advice"] = advice
        return result, width(result.saving, result.saving_ci), [result.summary["best"], result.summary["baseline"]]

    if not given.precision or not random:
        return attempt(given.trials or min(map(ample_trials, random), default=1))[0]
    result, shortfall = refine([base, *random], attempt, "The saving")
    result.warnings.extend(shortfall)
    return result


def _base(scenario: Scenario, objective: str) -> Model:
    if objective not in OBJECTIVES:
        raise InputError(f"{quoted(objective)} cannot be minimised. {suggest(str(objective), OBJECTIVES)}")
    epsilon = require_epsilon(scenario, "tune")
    model = Model.of(override(scenario, {"algorithm.step_size": "tuned"}))
    if model.learning.start_error <= epsilon:
        raise InputError(
            "the error starts under ε, so there is nothing to tune. Lower it.", "stop.epsilon", scenario._source
        )
    return model


def _require_prices(choice: Choice, currency: str | None) -> None:
    model = choice.model
    if model.deployment.currency != currency:
        raise InputError(
            f"{quoted(choice.label)} has another currency, so its money does not compare. Give all the same.",
            "cost.currency",
            model.scenario._source,
        )
    if not model.deployment.prices or model.deployment.prices.free:
        raise InputError(
            "minimising money needs a price. Set cost.per_gb or cost.per_compute_hour.", "cost", model.scenario._source
        )


def _run(scenario: Scenario, changes: dict[str, Any], trials: int | None, progress: Progress) -> Result:
    """Without `trials`, the scenario's own, or its `precision`, hold."""
    fixed = {"output.every": None} | ({"trials": trials, "precision": None} if trials else {})
    return run_model(Model.of(override(scenario, changes | fixed)), progress, alone=False)


def confirm_candidate(candidate: Candidate, trials: int | None, name: str, show: Show) -> tuple[Result, list[str]]:
    """A full run on the scenario's own seed. If it fails where the search expected success, the step retreats."""
    model, first = candidate.choice.model, candidate.step_size
    stop, expected, warnings = model.scenario.stop, candidate.rounds, []
    affordable = expected <= (stop.rounds or MOST_ROUNDS)
    if not affordable and expected < math.inf and not stop.rounds:
        warnings.append(
            f"The {name} needs about {expected:,.0f} rounds, and tune runs at most {MOST_ROUNDS:,} unasked. "
            "To confirm it, set stop.rounds above that."
        )
    for retreats in range(_RETREATS + 1):
        sized = math.ceil(3 * expected * first / candidate.step_size) + 1000 if affordable else None
        changes = candidate.steps | {"stop.rounds": stop.rounds or sized}
        result = _run(model.scenario, changes, trials, reporting(show, f"Confirming the {name}"))
        cut_short = result.outcome == "budget" and (stop.rounds or stop.time)
        if result.outcome in ("reached", "stalled") or cut_short or not affordable or retreats == _RETREATS:
            break
        candidate = replace(
            candidate, step_size=rounded(candidate.step_size * (0.5 if result.outcome == "diverged" else 0.7))
        )
    if retreats:
        warnings.append(
            f"The {name} did not reach ε at the search's step of {first:g}, so its step was lowered to "
            f"{candidate.step_size:g}, which may not be its best."
        )
    if cut_short:
        keys = " and ".join(f"stop.{key}" for key in ("rounds", "time") if getattr(stop, key))
        warnings.append(f"The scenario's budget stopped the {name}. Remove {keys}, and tune sizes the budget itself.")
    return result, warnings


def _as_given(scenario: Scenario, trials: int, objective: str, to_beat: float, show: Show) -> Result | None:
    """A run with the scenario's own step rule and τ, which the search does not try. None if it misses ε."""
    try:
        model = Model.of(scenario)
    except InputError:  # its step rule does not suit its game, as when a theorem's constants are unknown
        return None
    rounds, algorithm = model.stop.rounds, scenario.algorithm
    # It runs only for as long as it could win, unless the number of rounds decides its steps.
    budget: dict[str, Any] = {}
    if objective == "time" and not model.learning.timing_is_blind:
        limit = min(2 * to_beat, scenario.stop.time or math.inf)
        budget = {"stop.time": f"{limit:.9g} s"} if 0 < limit < math.inf else {}
    elif not (algorithm.step_size.needs_horizon or isinstance(algorithm.local_steps, Ramp | SquareRoot)):
        enough, place = 256, list(OBJECTIVES).index(objective)
        while enough < rounds and (timeline_costs(model, enough)[place] or 0) < to_beat:
            enough *= 2
        rounds = min(rounds, 2 * enough)  # with room to confirm the crossing
    progress = reporting(show, "Trying the scenario as given")
    result = _run(scenario, budget | {"stop.rounds": rounds}, trials if model.random else 1, progress)
    return result if result.outcome == "reached" else None


def _conclude(
    given: Scenario, candidates: list[Candidate], objective: str, trials: int, warnings: list[str], show: Show
) -> Tuning:
    chosen, plain = pick(candidates, objective), candidates[0]
    base, key = plain.choice.model, OBJECTIVES[objective]

    def confirm(candidate: Candidate, name: str) -> Result:
        model = candidate.choice.model
        result, notes = confirm_candidate(candidate, trials if model.random else 1, name, show)
        warnings.extend(notes + result.warnings)
        return result

    reference = confirm(plain, "baseline")
    winner = reference if chosen is plain else confirm(chosen, "winner")
    above, below = Resampled(reference), Resampled(winner)
    saving, interval = above.ratio_to(below, key)
    # A loss that luck can explain does not overturn an estimate that promised a real saving.
    doubtful = plain.cost(objective) < SLIGHT * chosen.cost(objective) or (interval and interval[1] < 1)
    if reference.outcome == "reached" and (winner.outcome != "reached" or (saving and saving < 1 and doubtful)):
        steps = f"τ = {chosen.local_steps:,}" if chosen.local_steps else "the scenario's own τ"
        warnings.append(f"The search favoured {steps}, but on fresh seeds that did not beat the baseline.")
        chosen, winner = plain, reference

    near = _near(candidates, chosen.choice, objective)
    to_beat = winner.summary[key] if winner.outcome == "reached" else math.inf
    if (own := _as_given(given, trials, objective, to_beat, show)) is not None:
        costs = own.time_to_epsilon_s, own.bytes_to_epsilon, own.money_to_epsilon
        choice, rounds = Choice("the scenario as given", {}, base), own.rounds_to_epsilon
        candidates.append(Candidate(choice, own.local_steps, own.step_size, rounds, rounds, costs, "simulation"))
        if own.summary[key] < to_beat * (1 - 1e-9):
            chosen, winner, below, near = candidates[-1], own, Resampled(own), None
            warnings += own.warnings

    def ratio(key: str) -> tuple[float | None, list[float] | None]:
        if winner is reference:
            return (1.0, [1.0, 1.0]) if winner.outcome == "reached" else (None, None)
        return above.ratio_to(below, key)

    if chosen.local_steps == MOST_LOCAL_STEPS:
        warnings.append(f"The search stops at τ = {MOST_LOCAL_STEPS:,}. A larger τ may do better still.")
    if base.training.sgd.prox_weight and reference.step_size > 0.95 * largest_step(base):
        warnings.append("The proximal weight caps the baseline's step. At τ = 1, pearl-sgd may be faster than this.")
    sides = [("winner", chosen, winner)] * (winner is not reference) + [("baseline", plain, reference)]
    for name, candidate, result in sides:
        ran = given if result is own else override(candidate.choice.model.scenario, candidate.steps)
        warnings += [f"The {name}: {warning}" for warning in add_check(Model.of(ran), result.summary)]
    warnings += drift(given._stored and given._stored.get("best"), winner.summary)
    summary = {
        **header("tune", base.scenario.name),
        "objective": objective,
        **{key: reference.summary[key] for key in ("epsilon", "error", "target", "seed")},
        **checked_sides(winner.summary, reference.summary),
        "trials": trials,
        "best": _side(chosen, winner),
        "baseline": _side(plain, reference),
        **dict(zip(("speedup", "speedup_ci"), ratio("time_to_epsilon_s"), strict=True)),
        **dict(zip(("saving", "saving_ci"), ratio(key), strict=True)),
        "local_steps_range": near,
        "method": chosen.method,
        "warnings": list(dict.fromkeys(warnings)),
    }
    curves = mean_curves({"best": winner, "baseline": reference})
    return Tuning(strict(summary), reference.scenario, winner.scenario, _table(candidates, chosen), curves)


def _side(candidate: Candidate, result: Result) -> dict[str, Any]:
    ran = result.scenario.document()["algorithm"]
    changes = candidate.choice.changes | {key: ran[key.removeprefix("algorithm.")] for key in candidate.steps}
    # From Python, a chosen value may be any object.
    settings = map_leaves(lambda item: item if isinstance(item, str | int | float | None) else str(item), changes)
    return {"choice": candidate.choice.label, "settings": settings, **{key: result.summary[key] for key in _FIGURES}}


def _near(candidates: list[Candidate], choice: Choice, objective: str) -> list[int] | None:
    """The least and the largest τ tried that come within 5% of this choice's best."""
    costs = {c.local_steps: c.cost(objective) for c in candidates if c.choice is choice}
    near = [steps for steps, cost in costs.items() if steps and cost <= NEAR * min(costs.values()) < math.inf]
    return [min(near), max(near)] if near else None


def _table(candidates: list[Candidate], chosen: Candidate) -> pd.DataFrame:
    frontier, fewest = [], math.inf
    for candidate in sorted(candidates, key=lambda candidate: candidate.costs[:2]):
        if candidate.costs[1] < fewest * (1 - 1e-9):
            frontier.append(candidate)
            fewest = candidate.costs[1]
    figures = [(c.local_steps, c.step_size, c.rounds, *c.costs) for c in candidates]
    columns = ["local_steps", "step_size", "rounds_to_epsilon", *OBJECTIVES.values()]
    table = pd.DataFrame(figures, columns=columns).apply(pd.to_numeric).replace(math.inf, math.nan)
    table.insert(0, "choice", [candidate.choice.label for candidate in candidates])
    return table.assign(
        currency=[candidate.choice.model.deployment.currency for candidate in candidates],
        frontier=[candidate in frontier for candidate in candidates],
        chosen=[candidate is chosen for candidate in candidates],
        method=[candidate.method for candidate in candidates],
    )
