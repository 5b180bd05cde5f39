"""`compare`: scenarios on the same seeds, ranked by their time."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import pairwise
from math import inf
from pathlib import Path
from typing import Any

from mpfl_sim.base.errors import InputError, quoted, suggest
from mpfl_sim.base.notes import Note, warning_keys
from mpfl_sim.base.progress import Show, quiet
from mpfl_sim.evaluation.estimate import Estimate
from mpfl_sim.evaluation.evaluator import Evaluator, announce_length
from mpfl_sim.evaluation.precision import Tried, refine, wants_precision
from mpfl_sim.evaluation.ties import Ratio, in_order
from mpfl_sim.evaluation.workers import Workers
from mpfl_sim.results.folder import header, strict
from mpfl_sim.results.goal import WITH_ENDS, Goal
from mpfl_sim.results.mean_curve import mean_curves, timeline_times
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.loading import Source, merge, read, variants_of
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.percentiles import width
from mpfl_sim.studies.compare.instances import combine, draw_instances
from mpfl_sim.studies.compare.result import Comparison, ranking_table
from mpfl_sim.studies.contest import by_entry, changed, drift, require_goal, shared_facts, unequal_work


def compare(
    *scenarios: Source | Iterable[Source],
    baseline: str | None = None,
    tune_step: bool = False,
    instances: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Show = quiet,
) -> Comparison:
    """Rank several scenarios, or one and its `[variants]`, by their time to ε or, without one, to the last round.

    `baseline` names the entry that speed-ups refer to, by default the first. `tune_step` gives each entry its
    own best step. `instances` repeats it all on so many values of `game.seed`, and gives geometric means.
    `overrides` apply to all, as in `load`. `jobs` and `scheduler` are as in `sweep`.
    """
    workers = Workers(jobs, scheduler)
    groups: list[Any] = [
        [given] if isinstance(given, str | Path | Mapping | Scenario) else given for given in scenarios
    ]
    sources = [source for group in groups for source in group]
    entries = _entries(sources, merge(overrides or {}, {"algorithm.step_size": "tuned"} if tune_step else {}))
    baseline = next(iter(entries)) if baseline is None else baseline
    if baseline not in entries:
        raise InputError(f"there is no entry {quoted(baseline)}. {suggest(baseline, entries)}", "baseline")
    if instances is None:
        return _contest(entries, baseline, Evaluator(progress, workers))
    comparisons, seeds = [], []
    for number, drawn in enumerate(draw_instances(entries, instances), 1):
        evaluator = Evaluator(_headed(progress, f"Instance {number} of {instances}"), workers)
        comparisons.append(_contest(drawn, baseline, evaluator))
        seeds.append({name: scenario.game.seed for name, scenario in drawn.items()})
    return combine(comparisons, seeds)


def _headed(show: Show, heading: str) -> Show:
    return lambda text: show(f"{heading}. {text}")


def _contest(entries: dict[str, Scenario], baseline: str, evaluator: Evaluator) -> Comparison:
    models, warnings = _level(entries, baseline)
    announce_length(models.values())

    def attempt(trials: int | None) -> Tried[tuple[dict[str, Estimate], list[dict[str, Any]]]]:
        work = ((partial(Evaluator.run, task=name), model.with_trials(trials)) for name, model in models.items())
        runs = {name: run.paired() for name, run in zip(models, evaluator.map(work), strict=True)}
        rows = _ranking(runs, baseline)
        widths = (width(row["speedup"], (row["speedup_ci_low"], row["speedup_ci_high"])) for row in rows)
        # A step that was searched for stays as it is, with more trials.
        for name, model in models.items():
            if model.learning.searched:
                warning = next((note for note in runs[name].warnings if note.code == "no-step"), None)
                models[name] = model.with_step(runs[name].step_size, True, warning)
        return (runs, rows), max(filter(None, widths), default=None)

    precise = wants_precision(entered := list(models.values()))
    (runs, rows), shortfall = refine(entered, attempt, "A speed-up") if precise else (attempt(None)[0], [])
    own = {name: [*run.warnings, *drift(models[name].scenario, run.run.summary)] for name, run in runs.items()}
    results = {name: run.run for name, run in runs.items()}
    facts = shared_facts(runs[rows[0]["name"]], runs[baseline], *runs.values())
    warnings += unequal_work(Goal.of(facts), (run.run.summary for run in runs.values() if run.reached))
    summary = {
        **header("compare", results[baseline].name),
        "baseline": baseline,
        **facts,
        "trials": max(result.summary["trials"] for result in results.values()),
        "ranking": rows,
        **warning_keys(warnings + shortfall + by_entry(own)),
    }
    tables = ranking_table(rows), mean_curves(results)
    return Comparison(strict(summary), results[baseline].scenario, *tables, times=timeline_times(results))


def _entries(sources: list[Source], overrides: dict[str, Any]) -> dict[str, Scenario]:
    loaded = [read(source, overrides) for source in sources]
    names = [scenario.name for scenario in loaded]
    if len(loaded) == 1:
        base = Model.of(loaded[0]).scenario  # its own faults are not those of a variant
        # A variant that changes nothing is the scenario's own name for its base.
        unnamed = "base" if "base" not in base.variants else base.name
        first = next((name for name, own in base.variants.items() if not own), unnamed)
        variants = {name: own for name, own in variants_of(base).items() if base.variants[name] or name != first}
        names = [first, *variants]
        loaded += [changed(base, own, f"with variant {quoted(name)}").scenario for name, own in variants.items()]
    else:  # copies of one file often keep its name
        uses = Counter(names)
        names = [
            Path(source).stem if uses[name] > 1 and isinstance(source, str | Path) else name
            for name, source in zip(names, sources, strict=True)
        ]
    if len(loaded) < 2:
        raise InputError("there is nothing to compare. Give two scenarios or more, or one with [variants].")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} entries are called {quoted(name)}. Give each a name of its own.", "name")
    return dict(zip(names, loaded, strict=True))


def _level(entries: dict[str, Scenario], baseline: str) -> tuple[dict[str, Model], list[Note]]:
    """Put all on the baseline's seed and on the same trials, and say what still makes the contest uneven."""
    for scenario in entries.values():
        require_goal(scenario, "compare")
    given = {name: Model.of(scenario) for name, scenario in entries.items()}
    first, seed = given[baseline], entries[baseline].seed
    # Where none is given, random timing finds its own number.
    counts = [model.stop.trials for model in given.values() if model.random and model.stop.trials]
    trials = max(counts, default=1) if any(model.scenario.trials for model in given.values() if model.random) else None
    models, warnings = {}, []
    for name, model in given.items():
        scenario, both = model.scenario, f"{quoted(name)} and {quoted(baseline)}"
        if model.problem.goal != first.problem.goal:
            raise InputError(
                f"{both} differ in stop.epsilon, stop.error or stop.percentile, so their times do not compare. "
                "Give all the same, as with --set stop.epsilon=1e-4."
            )
        models[name] = Model.of(
            override(scenario, {"seed": seed, "trials": trials if model.random else 1, "output": None})
        )
        if not model.random or (scenario.seed, model.stop.trials) == (seed, trials or model.stop.trials):
            models[name].scenario._earlier = scenario._earlier  # it is still the run that its folder holds
        if model.random and (scenario.seed != seed or scenario.trials not in (None, trials)):
            count = f" and trials = {trials}" if trials else ""
            warnings.append(Note("levelled", f"{quoted(name)} ran with seed = {seed}{count}, as all did."))
        priced = [side.deployment.currency for side in (model, first) if side.deployment.prices]
        if len(set(priced)) > 1:
            warnings.append(Note("other-currency", f"{both} have different currencies, and nothing is converted."))
        if model.problem.game != first.problem.game:
            warnings.append(Note("other-game", f"{both} play different games, so they have different problems."))
        if model.problem.target != first.problem.target:
            text = f"{both} have different targets, as fedavg seeks no equilibrium. " + (
                "There is no speed-up between them, and fedavg ranks after those that reached the equilibrium."
                if model.stop.epsilon
                else "Their final errors do not compare."
            )
            warnings.append(Note("other-target", text))
    return models, warnings


def _ranking(runs: dict[str, Estimate], baseline: str) -> list[dict[str, Any]]:
    goal = runs[baseline].goal
    apart = {name: goal.is_apart(run.run.target) for name, run in runs.items()}

    def speedup(name: str, over: str) -> Ratio:
        return runs[over].over(runs[name]) if apart[name] == apart[over] else Ratio()

    def figure(name: str) -> float:
        run = runs[name]
        return run.time if run.reached else inf if run.outcome == "diverged" else run.run.final_error

    order = sorted(in_order(runs, figure), key=lambda name: (not runs[name].reached, apart[name]))
    return [
        {"rank": rank, "name": name}
        | runs[name].figures("outcome", *WITH_ENDS, *goal.columns("rounds", "bytes", "money", "energy"), "currency")
        | speedup(name, baseline).columns("speedup")
        | runs[name].figures("local_steps", "step_size", "target", "advice")
        | runs[name].figures("step_size_max", "gradients_per_update", "own_steps")
        | {"tied_with_next": behind != name and speedup(name, behind).is_tie}
        for rank, (name, behind) in enumerate(pairwise([*order, order[-1]]), 1)
    ]
