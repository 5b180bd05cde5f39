"""`upgrades`: which rates, latencies and step times are worth bettering, alone or together."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import pandas as pd

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.base.notes import warning_keys
from mpfl_sim.base.progress import Show, quiet, reporting
from mpfl_sim.evaluation.estimate import Estimate
from mpfl_sim.evaluation.evaluator import Evaluator
from mpfl_sim.evaluation.ties import Ratio, in_order
from mpfl_sim.evaluation.workers import Workers
from mpfl_sim.results.folder import header, strict
from mpfl_sim.results.goal import WITH_ENDS, WITH_INTERVAL
from mpfl_sim.scenario import override
from mpfl_sim.scenario.loading import Source, read
from mpfl_sim.scenario.model import Model
from mpfl_sim.studies.contest import drift, level_trials, require_goal, shared_facts
from mpfl_sim.studies.upgrades import candidates
from mpfl_sim.studies.upgrades.critical_path import CriticalPath
from mpfl_sim.studies.upgrades.parameters import Parameter, label, upgraded
from mpfl_sim.studies.upgrades.result import COLUMNS, GAIN, Upgrades

MOST_FACTOR = 1e6
_MOST_TRIES, _SMALL_SET = 36, 4
_Set = frozenset[Parameter]


def upgrades(
    scenario: Source,
    *,
    factor: float = 2.0,
    overrides: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Show = quiet,
) -> Upgrades:
    """Rank the changes that better one rate, latency or step time by `factor`, and the sets that beat their parts.

    On TCP, BBR and more streams are tried too, which cost nothing.
    `overrides`, `jobs` and `scheduler` are as in `sweep`.
    """
    if not isinstance(factor, Real) or not 1 < factor <= MOST_FACTOR:
        raise InputError(f"{quoted(factor)} betters nothing. Give a number above 1, up to a million.", "factor")
    loaded, evaluator = read(scenario, overrides), Evaluator(progress, Workers(jobs, scheduler))
    given, task = Model.of(override(loaded, {"output": None})), "The scenario as it stands"
    require_goal(given.scenario, "upgrades")
    levelled, counted = level_trials(evaluator, [given])
    model = evaluator.with_step(levelled(given), reporting(progress, task))
    reference = counted[0] if counted else evaluator.estimate(model, task)
    winner = reference = replace(Estimate.of(reference.run), learning=reference.learning).paired()

    rows, runs = [], 1
    warnings = [*reference.warnings, *drift(loaded, reference.run.summary)]
    if 0 < reference.time < math.inf:
        tries = _Tries(evaluator, model, reference, factor)
        rows, runs = [tries.row(parameters) for parameters in tries.listed()], runs + 1 + len(tries.found)
        for best in tries.listed()[:1]:
            if not (winner := tries.found[best]).resampled:  # its time came from the timing alone
                winner, runs = evaluator.run(tries.model(best), "Confirming the best"), runs + 1
            warnings += [note.about("With the best upgrade") for note in winner.warnings if note not in warnings]
    summary = {
        **header("upgrades", loaded.name),
        "factor": float(factor),
        "upgrades": rows,
        **reference.figures("outcome", "advice", *WITH_INTERVAL, "time_split", "trials"),
        "runs": runs,
        **shared_facts(winner, reference),
        **warning_keys(warnings),
    }
    if given.learning.searched:
        summary["assumptions"].append("The step size is the one tuned for the scenario as it stands.")
    table = pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)
    table["changes"] = ["; ".join(row["changes"]) for row in rows]
    return Upgrades(strict(summary), reference.run.scenario, table)


def _estimate(task: str, evaluator: Evaluator, model: Model) -> Estimate:
    """Of a run, only the summary is kept, and what its ratios need."""
    return evaluator.estimate(model, task).paired().without_tables()


class _Tries:
    """The upgrades that were run."""

    def __init__(self, evaluator: Evaluator, model: Model, reference: Estimate, factor: float) -> None:
        self._evaluator, self._model, self._reference, self._factor = evaluator, model, reference, factor
        self.found: dict[_Set, Estimate] = {}
        cycles = CriticalPath(evaluator, model, math.inf if model.own_timelines else reference.time, factor).cycles
        groups = candidates.equal_players(model, cycles)
        self._equals = {player: len(group) for group in groups for player in group}
        singles = [frozenset([parameter]) for parameter in candidates.singles(model, cycles, groups)]
        self._try(singles + candidates.sets(model, cycles, groups, factor) + candidates.free(model))
        # A small set may hold a change that adds nothing.
        while len(self.found) < _MOST_TRIES and (part := next(self._untried_parts(), None)):
            self._try([part])

    def model(self, parameters: _Set) -> Model:
        return self._model.redeployed(partial(upgraded, parameters, self._factor))

    def _untried_parts(self) -> Iterator[_Set]:
        small = (whole for whole in self.listed() if 1 < len(whole) <= _SMALL_SET)
        return (part for whole in small for one in sorted(whole) if (part := whole - {one}) not in self.found)

    def _try(self, sets: list[_Set]) -> None:
        work = ((partial(_estimate, f"Upgrading {label(own, self._model)[:40]}"), self.model(own)) for own in sets)
        self.found |= zip(sets, self._evaluator.map(work), strict=True)

    def row(self, parameters: _Set) -> dict[str, Any]:
        model, found = self._model, self.found[parameters]
        player, speedup = min(parameters).player(model) if len(parameters) == 1 else None, self._reference.over(found)
        return {
            "label": label(parameters, model),
            "changes": [key for parameter in sorted(parameters) for key in parameter.keys(model)],
            "count": len(parameters),
            **(speedup if model.random else Ratio(speedup.value)).columns("speedup"),
            **found.figures(*WITH_ENDS, "outcome"),
            "equal_players": 1 if player is None else self._equals[player],
            "free": all(parameter.setting for parameter in parameters),
            "settings": {f"network.{one.key}": one.setting for one in sorted(parameters) if one.setting},
        }

    def listed(self) -> list[_Set]:
        """The singles, and the sets that beat all their parts, best first."""
        times = {parameters: found.time or math.inf for parameters, found in self.found.items()}

        def beats_its_parts(whole: _Set) -> bool:
            return GAIN * times[whole] < min([self._reference.time, *(times[part] for part in times if part < whole)])

        return in_order(
            sorted((own for own in times if len(own) == 1 or beats_its_parts(own)), key=len), times.__getitem__
        )
