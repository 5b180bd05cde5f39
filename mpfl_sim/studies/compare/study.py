"""`compare`: scenarios on the same seeds, ranked by their time to ε."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from mpfl_sim.base.errors import InputError, quoted, suggest
from mpfl_sim.base.progress import Show, quiet, reporting
from mpfl_sim.evaluation.precision import Tried, refine, width, with_trials
from mpfl_sim.evaluation.step_size import settle_step
from mpfl_sim.results import Result
from mpfl_sim.results.folder import header, strict
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.loading import Source, merge, read
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.packet_check import add_check, checked_sides
from mpfl_sim.studies.compare.instances import combine, draw_instances
from mpfl_sim.studies.compare.result import Comparison
from mpfl_sim.studies.contest import changed, require_epsilon, same_game, same_goal
from mpfl_sim.studies.curves import Resampled, mean_curves
from mpfl_sim.studies.run import announce_length, run_model

_TIME = "time_to_epsilon_s"
_COSTS = ("money_to_epsilon", "currency", "energy_to_epsilon_j")


def compare(
    *scenarios: Source | Iterable[Source],
    baseline: str | None = None,
    tune_step: bool = False,
    instances: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: Show = quiet,
) -> Comparison:
    """Rank several scenarios, or one and its `[variants]`, by their time to ε.

    `baseline` names the entry that speed-ups refer to, by default the first. `tune_step` gives each entry its
    own best step. `instances` repeats it all on so many values of `game.seed`, and gives geometric means.
    `overrides` apply to all, as in `load`.
    """
    groups: list[Any] = [
        [given] if isinstance(given, str | Path | Mapping | Scenario) else given for given in scenarios
    ]
    sources = [source for group in groups for source in group]
    entries = _entries(sources, merge(overrides or {}, {"algorithm.step_size": "tuned"} if tune_step else {}))
    baseline = next(iter(entries)) if baseline is None else baseline
    if baseline not in entries:
        raise InputError(f"there is no entry {quoted(baseline)}. {suggest(baseline, entries)}", "baseline")
    if instances is None:
        return _contest(entries, baseline, progress)
    comparisons, seeds = [], []
    for number, drawn in enumerate(draw_instances(entries, instances), 1):
        comparisons.append(_contest(drawn, baseline, _headed(progress, f"Instance {number} of {instances}")))
        seeds.append({name: scenario.game.seed for name, scenario in drawn.items()})
    return combine(comparisons, seeds)


def _headed(show: Show, heading: str) -> Show:
    return lambda text: show(f"{heading}. {text}")


def _contest(entries: dict[str, Scenario], baseline: str, progress: Show) -> Comparison:
    models, warnings = _level(entries, baseline)
    announce_length(*models.values())
    models = {name: settle_step(model, reporting(progress, name)) for name, model in models.items()}

    def attempt(trials: int) -> Tried[tuple[dict[str, Result], list[dict[str, Any]]]]:
        results = {
            name: run_model(with_trials(model, trials), reporting(progress, name), alone=False)
            for name, model in models.items()
        }
        rows = _ranking(results, baseline)
        widths = (width(row["speedup"], (row["speedup_ci_low"], row["speedup_ci_high"])) for row in rows)
        return (results, rows), max(filter(None, widths), default=None), [run.summary for run in results.values()]

    (results, rows), shortfall = refine(list(models.values()), attempt, "A speed-up")
    reference, winner = results[baseline], rows[0]["name"]
    for name in dict.fromkeys((winner, baseline)):
        add_check(models[name], results[name].summary)
    summary = {
        **header("compare", reference.name),
        "baseline": baseline,
        **{key: reference.summary[key] for key in ("epsilon", "error", "seed")},
        **checked_sides(results[winner].summary, reference.summary),
        "trials": max(result.summary["trials"] for result in results.values()),
        "ranking": rows,
        "warnings": warnings + shortfall + own_warnings(results),
    }
    table = pd.DataFrame(rows)
    numbers = table.columns.difference(["rank", "name", "outcome", "advice", "target", "tied_with_next", "currency"])
    table[numbers] = table[numbers].apply(pd.to_numeric)  # a column of None alone would stay text
    return Comparison(strict(summary), reference.scenario, table, mean_curves(results))


def _entries(sources: list[Source], overrides: dict[str, Any]) -> dict[str, Scenario]:
    loaded = [read(source, overrides) for source in sources]
    names = [scenario.name for scenario in loaded]
    if len(loaded) == 1:
        base = Model.of(loaded[0]).scenario  # its own faults are not those of a variant
        # A variant that changes nothing is the scenario's own name for its base.
        unnamed = "base" if "base" not in base.variants else base.name
        first = next((name for name, own in base.variants.items() if not own), unnamed)
        variants = {name: own for name, own in base.variants.items() if own or name != first}
        names = [first, *variants]
        loaded += [
            changed(sources[0], merge(own, overrides), f"with variant {quoted(name)}").scenario
            for name, own in variants.items()
        ]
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


def _level(entries: dict[str, Scenario], baseline: str) -> tuple[dict[str, Model], list[str]]:
    """Put all on the baseline's seed and on the same trials, and say what still makes the contest uneven."""
    reference = entries[baseline]
    for name, scenario in entries.items():
        require_epsilon(scenario, "compare")
        if not same_goal(scenario, reference):
            raise InputError(
                f"{quoted(name)} and {quoted(baseline)} differ in stop.epsilon or stop.error, so their times do not "
                "compare. Give all the same, as with --set stop.epsilon=1e-4."
            )
    given = {name: Model.of(scenario) for name, scenario in entries.items()}
    trials = max((model.trials for model in given.values() if model.random), default=1)
    models, warnings = {}, []
    for name, model in given.items():
        scenario = model.scenario
        changes = {"seed": reference.seed, "trials": trials if model.random else 1, "output": None}
        models[name] = Model.of(override(scenario, changes))
        if not model.random or (scenario.seed, model.trials) == (reference.seed, trials):
            models[name].scenario._stored = scenario._stored  # it is still the run that its folder holds
        if model.random and (scenario.seed != reference.seed or scenario.trials not in (None, trials)):
            warnings.append(f"{quoted(name)} ran with seed = {reference.seed} and trials = {trials}, as all did.")
        if model.deployment.prices and given[baseline].prices and model.deployment.currency != given[baseline].currency:
            warnings.append(f"{quoted(name)} has another currency than {quoted(baseline)}, and nothing is converted.")
        if not same_game(scenario, reference):
            warnings.append(f"{quoted(name)} plays another game than {quoted(baseline)}, so it has another problem.")
        if scenario.algorithm.shares_model != reference.algorithm.shares_model:
            warnings.append(
                f"{quoted(name)} and {quoted(baseline)} have different targets, as fedavg seeks no equilibrium. "
                "There is no speed-up between them, and fedavg ranks after those that reached the equilibrium."
            )
    return models, warnings


def _ranking(results: dict[str, Result], baseline: str) -> list[dict[str, Any]]:
    resampled = {name: Resampled(result) for name, result in results.items()}

    def speedup(name: str, over: str) -> tuple[float | None, list[float] | None]:
        if results[name].target != results[over].target:
            return None, None
        if name == over and results[name].outcome == "reached":
            return 1.0, [1.0, 1.0]
        return resampled[over].ratio_to(resampled[name], _TIME)

    def place(name: str) -> tuple[bool, bool, float]:
        result, missed = results[name], results[name].outcome != "reached"
        error = float("inf") if result.outcome == "diverged" else result.final_error
        return missed, result.target != "equilibrium", error if missed else result.summary[_TIME]

    def tied(name: str, behind: str | None) -> bool:
        ratio, interval = speedup(name, behind) if behind is not None else (None, None)
        return ratio is not None and (interval or [ratio])[0] <= 1 + 1e-9

    rows = []
    for rank, (name, behind) in enumerate(pairwise([*sorted(results, key=place), None]), 1):
        assert name is not None
        summary, (ratio, interval) = results[name].summary, speedup(name, baseline)
        rows.append(
            {"rank": rank, "name": name, "outcome": summary["outcome"], _TIME: summary[_TIME]}
            | _ends("time_to_epsilon_ci_{}_s", summary["time_to_epsilon_ci_s"])
            | {key: summary[key] for key in ("rounds_to_epsilon", "bytes_to_epsilon", *_COSTS)}
            | {"speedup": ratio}
            | _ends("speedup_ci_{}", interval)
            | {key: summary[key] for key in ("local_steps", "step_size", "target", "advice")}
            | {"tied_with_next": tied(name, behind)}
        )
    return rows


def _ends(column: str, interval: list[float] | None) -> dict[str, float | None]:
    low, high = interval or (None, None)
    return {column.format("low"): low, column.format("high"): high}


def own_warnings(results: dict[str, Result]) -> list[str]:
    """Each is said once, after the entries that it concerns unless that is all of them."""
    holders: dict[str, list[str]] = {}
    for name, result in results.items():
        for warning in result.warnings:
            holders.setdefault(warning, []).append(name)
    return [
        warning if len(names) == len(results) else f"{', '.join(map(quoted, names))}: {warning}"
        for warning, names in holders.items()
    ]
