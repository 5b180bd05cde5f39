"""`tune`: search for the best τ and step, then confirm them against τ = 1 on seeds that the search did not use."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from mpfl_sim.base.errors import InputError, quoted, suggest
from mpfl_sim.base.progress import Show, quiet
from mpfl_sim.evaluation.evaluator import Evaluator, announce_length
from mpfl_sim.evaluation.forecast_step import ample_trials
from mpfl_sim.evaluation.local_steps import Candidate, Search, pick
from mpfl_sim.evaluation.precision import Tried, refine
from mpfl_sim.evaluation.workers import Workers
from mpfl_sim.results.folder import OBJECTIVES
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.loading import Source, read, variants_of
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.percentiles import width
from mpfl_sim.studies.contest import require_goal
from mpfl_sim.studies.tune.choices import Choices, list_choices, map_sites, shortlist_sites
from mpfl_sim.studies.tune.conclusion import conclude
from mpfl_sim.studies.tune.methods import WEIGHT, extrapolation_advice
from mpfl_sim.studies.tune.result import Tuning


def tune(
    scenario: Source,
    *,
    minimise: str = "time",
    variants: bool = False,
    choose: Mapping[str, Iterable[Any]] | None = None,
    sites: bool = False,
    methods: bool = False,
    overrides: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Show = quiet,
) -> Tuning:
    """Find the τ and step that reach ε with the least "time", "bytes" or "money".

    With `variants` it also chooses among the scenario's variants, with `choose` among these values of dotted keys,
    with `sites` among all places on the map for the server, and with `methods` among pearl-sgd and pearl-svrg, each
    with and without extrapolation. Without an ε it times `stop.rounds`, and makes only the first three choices.
    `overrides`, `jobs` and `scheduler` are as in `sweep`.
    """
    given, evaluator = read(scenario, overrides), Evaluator(progress, Workers(jobs, scheduler))
    base = _base(given, minimise)
    searching = bool(base.stop.epsilon)
    if not searching and (methods or not (variants or choose or sites)):
        problem = (
            "without an ε, tune chooses only among --sites, --variants and --choose. Give just those, or set this."
        )
        raise InputError(problem, "stop.epsilon", given._source)
    if variants and not given.variants:
        raise InputError("there are no variants to choose among. Add some.", "variants", given._source)
    choices, warnings = list_choices(base, variants_of(given) if variants else {}, choose or {}, methods)
    for label, choice in choices.items() if minimise == "money" else ():
        _require_prices(label, choice.model, base.deployment.currency)
    if sites:
        map_sites(base)

    announce_length(choice.model for choice in choices.values())
    candidates = _search(evaluator, choices, minimise)
    for label in [label for label, choice in choices.items() if sites and not choice.model.scenario.peers]:
        best = pick([candidate for candidate in candidates if candidate.choice == label], minimise)
        shortlist, faults = shortlist_sites(evaluator, choices[label], best, minimise)
        candidates += _search(evaluator, shortlist, minimise, best.local_steps or 1)
        choices, warnings = choices | shortlist, warnings + faults

    quickest, advice = pick(candidates, "time"), None
    if searching and not (methods or WEIGHT in (choose or {})):
        advice = extrapolation_advice(evaluator, choices[quickest.choice].model, quickest)
    # The winner and the baseline get the same trials, so that they pair.
    random = [model for model in (base, choices[pick(candidates, minimise).choice].model) if model.random]

    def attempt(trials: int | None) -> Tried[Tuning]:
        result = conclude(evaluator, given, choices, candidates, minimise, trials, warnings)
        result.summary["advice"] = advice
        return result, width(result.saving, result.saving_ci)

    if not given.precision or not random:
        if not searching:
            return attempt(None)[0]
        own = any(model.own_timelines for model in random)  # then each run finds its own number
        return attempt(given.trials or (None if own else given.draws or min(map(ample_trials, random), default=1)))[0]
    result, shortfall = refine([base, *random], attempt, "The saving")
    return result.warned(shortfall)


def _search(evaluator: Evaluator, choices: Choices, objective: str, start: int | None = None) -> list[Candidate]:
    """Without `start`, each choice starts from the best τ so far.

    Several are searched at once on the guess that this stays, and those for which it did not are searched again.
    """
    found, waiting = list[Candidate](), list(choices)

    def best_so_far() -> int:
        return start or (found and pick(found, objective).local_steps) or 1

    while waiting:
        guess, batch = best_so_far(), waiting[: evaluator.workers.at_once]
        for own in evaluator.map((partial(_explore, label, objective, guess), choices[label].model) for label in batch):
            if guess != best_so_far() and own[0].method != "forecast" and not own[0].result:
                break
            found, waiting = found + own, waiting[1:]
        kept = found[0], pick(found, objective)  # only these runs may be reported
        found = [candidate if candidate in kept else candidate.without_tables() for candidate in found]
    return found


def _explore(label: str, objective: str, start: int, evaluator: Evaluator, model: Model) -> list[Candidate]:
    return Search(evaluator, model, objective, label).explore(start)


def _base(scenario: Scenario, objective: str) -> Model:
    if objective not in OBJECTIVES:
        raise InputError(f"{quoted(objective)} cannot be minimised. {suggest(str(objective), OBJECTIVES)}")
    require_goal(scenario, "tune")
    if not (epsilon := scenario.stop.epsilon):
        return Model.of(scenario)
    model = Model.of(override(scenario, {"algorithm.step_size": "tuned"}))
    if model.learning.start_error <= epsilon:
        raise InputError(
            "the error starts under ε, so there is nothing to tune. Lower it.", "stop.epsilon", scenario._source
        )
    return model


def _require_prices(label: str, model: Model, currency: str | None) -> None:
    if model.deployment.currency != currency:
        raise InputError(
            f"{quoted(label)} has another currency, so its money does not compare. Give all the same.",
            "cost.currency",
            model.scenario._source,
        )
    if not model.deployment.prices or model.deployment.prices.free:
        raise InputError(
            "minimising money needs a price. Set cost.per_gb or cost.per_compute_hour.", "cost", model.scenario._source
        )
