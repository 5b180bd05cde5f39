"""Plan the grid, survey the points that the folder lacks, and confirm a few by full runs."""

import math
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from uuid import uuid4

from mpfl_sim.base.errors import InputError, listed, printable
from mpfl_sim.base.files import expanded
from mpfl_sim.base.notes import Note, warning_keys, warnings_of
from mpfl_sim.base.plugins import plugins_in_use
from mpfl_sim.base.progress import Show
from mpfl_sim.evaluation.evaluator import announce_length
from mpfl_sim.evaluation.grid import Grid, GridProgress, Point
from mpfl_sim.evaluation.jobs import own_code
from mpfl_sim.evaluation.point_store import point_key
from mpfl_sim.evaluation.ties import in_order
from mpfl_sim.evaluation.workers import Workers
from mpfl_sim.results.folder import header
from mpfl_sim.results.gridded import Row, label
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.loading import Source, covers, flatten, merge, read
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.schema import value_list
from mpfl_sim.studies.contest import SEARCHED, has_goal, require_goal
from mpfl_sim.studies.explore.axes import default_grid, own_places, real_values, without_idle_factors
from mpfl_sim.studies.explore.commands import run_command
from mpfl_sim.studies.explore.length import announce_grid
from mpfl_sim.studies.explore.result import TOLERANCE, Exploration
from mpfl_sim.studies.explore.survey import survey
from mpfl_sim.studies.explore.table import tabulate
from mpfl_sim.studies.sweep.grid import plan
from mpfl_sim.studies.values import as_cells

_ONLY_VARIANT = "base"
_APART = Note("other-problem", "It has another game, target or ε than the first variant, so it is not ranked.")


def explore_grid(
    source: Source,
    out: str | Path | None,
    grid: Mapping[str, Iterable[Any]],
    overrides: Mapping[str, Any],
    workers: Workers,
    force: bool,
    progress: Show,
) -> Exploration:
    planned, confirmations = _Planned(source, out, grid, overrides, progress), list[Row]()
    folder, result = None if out is None else expanded(out), partial(_result, planned, confirmations)
    table = Grid(Exploration, planned.points, planned.plan.saved, result, folder, force)
    with table.kept_on_failure():
        if missing := table.progress.missing():
            models = [planned.models[number] for number in sorted(missing, key=planned.variant_of)]
            announce_grid(models, workers.count)
            announce_length(models[:1])
            table.compute(workers, progress)
        confirmations += _confirm(planned, table, workers, progress)
    return table.publish()


def _searched(changes: Mapping[str, Any]) -> list[str]:
    return [key for key in flatten(changes) if any(covers(name, key) for name in SEARCHED)]


class _Planned:
    """The sweep's points, in the order of the table: point by point, and the variants within each."""

    def __init__(
        self,
        source: Source,
        out: str | Path | None,
        extra: Mapping[str, Iterable[Any]],
        overrides: Mapping[str, Any],
        progress: Show,
    ) -> None:
        grid = {key: value_list(key, values) for key, values in extra.items()}
        base, to_epsilon = self._read(source, grid, overrides)
        self.base = base
        for key in (key for name, values in grid.items() if to_epsilon for key in _searched({name: values[0]})):
            raise InputError("explore searches this key itself. To try given values, use sweep.", printable(key))
        self.grid = grid = grid or default_grid(base)
        # The default axes go around a factor that was set, where --vary and --set of one key are an error.
        fixed = {key: value for key, value in flatten(overrides).items() if extra or key not in grid}
        searching = merge(fixed, {"sweep": None}, {"algorithm.step_size": "tuned"} if to_epsilon else {})
        self.plan = planned = plan(source, grid, searching, progress)
        self.variants = list(base.variants) or [_ONLY_VARIANT]
        stored = tomllib.loads(planned.saved.text)["sweep"]  # with the folder's own copies of any files
        self._values = [dict(zip(grid, values, strict=True)) for values in product(*map(stored.get, grid))]
        self.home = 0
        for place, values in zip(own_places(base, grid), grid.values(), strict=True):
            self.home = self.home * len(values) + place
        self._folder = None if out is None else expanded(out)
        self.warnings = [*planned.warnings, *self._unused(overrides)]

        self.models: list[Model] = []
        self.points: list[Point] = []
        self.facts: list[Row] = []
        memories: dict[str, str] = {}  # no worker may take one from an earlier grid: a user's code may have changed
        for place in range(len(self._values)):
            rivals = [(point, Model.of(point.scenario)) for point in planned.points[place :: len(self._values)]]
            for point, model in rivals:
                self.facts.append(self._facts(point, model, rivals[0][1], to_epsilon))
                self.models.append(model := without_idle_factors(model))
                task, digest = partial(survey, memories.setdefault(model.learning.key, uuid4().hex)), point_key(model)
                self.points.append(
                    Point({"variant": _ONLY_VARIANT} | point.cells, model.scenario, digest and f"best-{digest}", task)
                )

    @staticmethod
    def _read(source: Source, grid: Mapping[str, list[Any]], overrides: Mapping[str, Any]) -> tuple[Scenario, bool]:
        """With whether there is an ε. A scenario may leave a required key to its grid, ε too."""
        firsts = merge({key: values[0] for key, values in grid.items()}, overrides)
        try:
            base = read(source, overrides)
        except InputError:
            base = read(source, firsts)
        stops = {key: value for key, value in flatten(firsts).items() if covers("stop", key)}
        require_goal(first := override(base, stops), "explore")
        return base, bool(first.stop.epsilon)

    def _unused(self, overrides: Mapping[str, Any]) -> Iterator[Note]:
        if self.base.sweep and self.base.sweep != self.grid:
            yield Note("no-effect", "explore does not use the scenario's [sweep]. Its own axes come from --vary.")
        searching = self.plan.goal.to_epsilon
        if searching and (keys := _searched(overrides)):
            yield Note(
                "no-effect", f"explore searches τ and the step itself, whatever {' and '.join(keys)} was set to."
            )
        if names := [name for name, changes in self.base.variants.items() if searching and _searched(changes)]:
            yield Note("no-effect", f"explore searches τ and the step itself, whatever variant {listed(names)} sets.")
        if any(own_code(point.scenario) for point in self.plan.points) and not plugins_in_use():
            text = "The commands need your own method or game. Put it in a file, and add --plugin FILE.py."
            yield Note("no-plugin", text)

    @staticmethod
    def _facts(point: Point, model: Model, first: Model, to_epsilon: bool) -> Row:
        epsilon, where = model.stop.epsilon, f"{point.scenario._source}, at the point {label(point.cells)}"
        if bool(epsilon) != to_epsilon or not has_goal(point.scenario):
            raise InputError("all points must have an ε, or all a number of rounds and no ε.", "stop", where)
        if epsilon and model.learning.start_error <= epsilon:
            problem = "the error starts under ε, so there is nothing to explore. Lower it."
            raise InputError(problem, "stop.epsilon", where)
        rival = model.problem == first.problem
        return {"variant": _ONLY_VARIANT, **point.cells, "epsilon": epsilon, "rival": rival, **real_values(model)}

    def variant_of(self, number: int) -> int:
        return number % len(self.variants)

    def command(self, number: int, settings: Mapping[str, Any]) -> str:
        variant = self.variants[self.variant_of(number)] if self.base.variants else None
        return run_command(self._folder, variant, merge(self._values[number // len(self.variants)], settings))


def _confirm(planned: _Planned, table: Grid[Exploration], workers: Workers, progress: Show) -> list[Row]:
    """Plain runs, as `run` would make them: the leading row, and the estimates at the least and the median τ.

    The least τ lies nearest the noise floor. The greatest would be the most expensive to run, and the safest.
    """
    rows, count = table.progress.rows, len(planned.variants)
    if not (goal := planned.plan.goal).to_epsilon:  # each row is such a run
        return []
    reached = [number for number, row in enumerate(rows) if row["outcome"] == "reached"]
    at_home = [number for number in reached if number // count == planned.home]
    chosen = in_order(at_home, lambda number: rows[number][goal.time])[:1]
    others = [number for number in reached if number not in chosen]
    others = [number for number in others if rows[number]["method"] == "forecast"] or others
    others.sort(key=lambda number: (rows[number]["local_steps"] or math.inf, rows[number][goal.time]))
    chosen = list(dict.fromkeys(chosen + others[:1] + others[len(others) // 2 :][:1]))

    models = [Model.of(override(planned.points[number].scenario, rows[number]["settings"])) for number in chosen]
    runs = GridProgress([Point({}, model.scenario, point_key(model)) for model in models], table.store)
    runs.compute(workers, lambda text: progress(f"Confirming by full runs. {text}"))
    return [
        {key: planned.facts[number][key] for key in (*planned.grid, "variant")}
        | {key: rows[number][key] for key in ("local_steps", "step_size", "method", goal.time)}
        | {"run_outcome": run["outcome"], "run_time_s": (time := run.get(goal.time))}
        | {"error": None if time is None else (rows[number][goal.time] - time) / (time or 1)}
        for number, run in zip(chosen, runs.rows, strict=True)
    ]


def _result(planned: _Planned, confirmations: list[Row], answers: list[Row], facts: Row) -> Exploration:
    keys, rows, warnings = list(planned.grid), [], []
    for number, (own, row) in enumerate(zip(planned.facts, answers, strict=True)):
        command = {"command": planned.command(number, row["settings"])} if "settings" in row else {}
        rows.append(
            own | row | command | warning_keys(warnings_of(row) if own["rival"] else [_APART, *warnings_of(row)])
        )
    for check in (check for check in confirmations if check["error"] is None or abs(check["error"]) > TOLERANCE):
        text = f"A full run at {label({key: check[key] for key in (*keys, 'variant')})} did not bear out its row"
        warnings.append(
            Note("not-confirmed", f"{text}, so others may be off too. Run a row's command before you rely on it.")
        )
    facts = header("explore", planned.plan.name) | facts | warning_keys(warnings + planned.warnings)
    facts |= {"keys": keys, "grid": {key: as_cells(values) for key, values in planned.grid.items()}}
    facts |= {"variants": planned.variants, "confirmations": confirmations, "goal": planned.plan.goal._asdict()}
    return tabulate(facts, planned.plan.saved, rows, planned.home)
