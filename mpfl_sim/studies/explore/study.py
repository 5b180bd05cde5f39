"""Plan the grid, survey the points that the folder lacks, and confirm a few by full runs."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from uuid import uuid4

from mpfl_sim.base.errors import InputError, listed, printable
from mpfl_sim.base.files import expanded
from mpfl_sim.base.plugins import plugins_in_use
from mpfl_sim.base.progress import Show
from mpfl_sim.results.folder import header
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.loading import Source, covers, flatten, merge, read
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.schema import value_list
from mpfl_sim.studies.contest import require_epsilon, same_game, same_goal
from mpfl_sim.studies.explore.axes import default_grid, own_places, real_values, without_idle_factors
from mpfl_sim.studies.explore.commands import run_command
from mpfl_sim.studies.explore.length import announce_grid
from mpfl_sim.studies.explore.result import TOLERANCE, Exploration
from mpfl_sim.studies.explore.survey import survey
from mpfl_sim.studies.explore.table import tabulate
from mpfl_sim.studies.run import announce_length
from mpfl_sim.studies.stopwatch import lesson
from mpfl_sim.studies.sweep.grid import Point, plan
from mpfl_sim.studies.sweep.point_store import PointStore, point_key
from mpfl_sim.studies.sweep.result import Row, label
from mpfl_sim.studies.sweep.study import check_jobs, start_points
from mpfl_sim.studies.sweep.tally import Publisher, Tally
from mpfl_sim.studies.sweep.workers import Job, own_code
from mpfl_sim.studies.values import as_cells

_SEARCHED = ("algorithm.local_steps", "algorithm.step_size")
_ONLY_VARIANT = "base"
_APART = "It has another game, target or ε than the first variant, so it is not ranked."


def explore_grid(
    source: Source,
    out: str | Path | None,
    grid: Mapping[str, Iterable[Any]],
    overrides: Mapping[str, Any],
    jobs: int | None,
    force: bool,
    progress: Show,
) -> Exploration:
    check_jobs(jobs)
    planned = _Planned(source, out, grid, overrides, progress)
    store = None if out is None else PointStore(expanded(out), force, Exploration)
    tally = _Exploring(planned, store)
    with tally.kept_on_failure():
        if missing := tally.missing():
            from joblib import cpu_count

            models = [planned.models[number] for number in sorted(missing, key=planned.variant_of)]
            announce_grid(models, jobs or cpu_count())
            announce_length(*models[:1])
            tally.gather(start_points(missing, jobs), progress)
        tally.confirm(jobs, progress)
    return tally.publish()


def _searched(changes: Mapping[str, Any]) -> list[str]:
    return [key for key in flatten(changes) if any(covers(name, key) for name in _SEARCHED)]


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
        for key in (key for name, values in grid.items() for key in _searched({name: values[0]})):
            raise InputError("explore searches this key itself. To try given values, use sweep.", printable(key))
        self.base = base = self._read(source, grid, overrides)
        self.grid = grid = grid or default_grid(base)
        # The default axes go around a factor that was set, where --vary and --set of one key are an error.
        self._fixed = {key: value for key, value in flatten(overrides).items() if extra or key not in grid}
        searching = merge(self._fixed, {"sweep": None, "algorithm.step_size": "tuned"})
        self.plan = planned = plan(source, grid, searching, progress)
        self.variants = list(base.variants) or [_ONLY_VARIANT]
        self._values = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        self.home = 0
        for place, values in zip(own_places(base, grid), grid.values(), strict=True):
            self.home = self.home * len(values) + place
        named = isinstance(source, str | Path)
        self._file = str(source) if named else str(Path(out or "", "scenario.toml"))
        self._sets = self._fixed if named else {}  # the saved scenario has them already
        self.warnings = planned.warnings + self._unused(overrides)

        self.models: list[Model] = []
        self.points: list[Point] = []
        self.facts: list[Row] = []
        memories: dict[str, str] = {}  # no worker may take one from an earlier grid: a user's code may have changed
        for place in range(len(self._values)):
            for point in (rivals := planned.points[place :: len(self._values)]):
                model = Model.of(point.scenario)
                self.facts.append(self._facts(point, model, rivals[0].scenario))
                self.models.append(model := without_idle_factors(model))
                job = Job(model.scenario, partial(survey, memories.setdefault(lesson(model), uuid4().hex)))
                digest = point_key(model)
                self.points.append(Point(point.cells, model.scenario, digest and f"best-{digest}", job))

    @staticmethod
    def _read(source: Source, grid: Mapping[str, list[Any]], overrides: Mapping[str, Any]) -> Scenario:
        """A scenario may leave a required key to its grid, ε too."""
        firsts = merge({key: values[0] for key, values in grid.items()}, overrides)
        try:
            base = read(source, overrides)
        except InputError:
            base = read(source, firsts)
        require_epsilon(base if base.stop.epsilon else read(source, firsts), "explore")
        return base

    def _unused(self, overrides: Mapping[str, Any]) -> list[str]:
        found = []
        if self.base.sweep and self.base.sweep != self.grid:
            found.append("explore does not use the scenario's [sweep]. Its own axes come from --vary.")
        if keys := _searched(overrides):
            found.append(f"explore searches τ and the step itself, whatever {' and '.join(keys)} was set to.")
        if names := [name for name, changes in self.base.variants.items() if _searched(changes)]:
            found.append(f"explore searches τ and the step itself, whatever variant {listed(names)} sets.")
        scenarios = [point.scenario for point in self.plan.points]
        if any(map(own_code, scenarios)) and not plugins_in_use():
            found.append("The commands need your own method or game. Put it in a file, and add --plugin FILE.py.")
        return found

    @staticmethod
    def _facts(point: Point, model: Model, first: Scenario) -> Row:
        own = point.scenario
        if model.learning.start_error <= (epsilon := require_epsilon(own, "explore")):
            problem = "the error starts under ε, so there is nothing to explore. Lower it."
            raise InputError(problem, "stop.epsilon", f"{own._source}, at the point {label(point.cells)}")
        same_target = own.algorithm.shares_model == first.algorithm.shares_model
        rival = same_target and same_game(own, first) and same_goal(own, first)
        return {"variant": _ONLY_VARIANT, **point.cells, "epsilon": epsilon, "rival": rival, **real_values(model)}

    def variant_of(self, number: int) -> int:
        return number % len(self.variants)

    def command(self, number: int, settings: Mapping[str, Any]) -> str:
        variant = self.variants[self.variant_of(number)] if self.base.variants else None
        return run_command(self._file, variant, merge(self._sets, self._values[number // len(self.variants)], settings))


class _Exploring(Publisher[Exploration]):
    def __init__(self, planned: _Planned, store: PointStore | None) -> None:
        self._planned = planned
        self._confirmations: list[Row] = []
        super().__init__(planned.points, store)

    def confirm(self, jobs: int | None, progress: Show) -> None:
        """Plain runs, as `run` would make them: the leading row, and the estimates at the least and the median τ.

        The least τ lies nearest the noise floor. The greatest would be the dearest to run, and the safest.
        """
        planned, rows, count = self._planned, self.rows, len(self._planned.variants)
        reached = [number for number, row in enumerate(rows) if row["outcome"] == "reached"]
        at_home = [number for number in reached if number // count == planned.home]
        chosen = sorted(at_home, key=lambda number: rows[number]["time_to_epsilon_s"])[:1]
        others = [number for number in reached if number not in chosen]
        others = [number for number in others if rows[number]["method"] == "forecast"] or others
        others.sort(key=lambda number: (rows[number]["local_steps"] or math.inf, rows[number]["time_to_epsilon_s"]))
        chosen = list(dict.fromkeys(chosen + others[:1] + others[len(others) // 2 :][:1]))
        models = [Model.of(override(planned.points[number].scenario, rows[number]["settings"])) for number in chosen]
        runs = Tally([Point({}, model.scenario, point_key(model)) for model in models], self._store)
        if missing := runs.missing():
            runs.gather(start_points(missing, jobs), lambda text: progress(f"Confirming by full runs. {text}"))
        for number, run in zip(chosen, runs.rows, strict=True):
            row, time = rows[number], run.get("time_to_epsilon_s")
            self._confirmations.append(
                {key: planned.facts[number][key] for key in (*planned.grid, "variant")}
                | {key: row[key] for key in ("local_steps", "step_size", "method", "time_to_epsilon_s")}
                | {"run_outcome": run["outcome"], "run_time_s": time}
                | {"error": None if time is None else (row["time_to_epsilon_s"] - time) / (time or 1)}
            )

    def _result(self) -> Exploration:
        planned, rows = self._planned, []
        for number, (facts, row) in enumerate(zip(planned.facts, self.rows, strict=True)):
            extra = {"command": planned.command(number, row["settings"])} if "settings" in row else {}
            rows.append(facts | row | extra | {"warnings": [_APART] * (not facts["rival"]) + row.get("warnings", [])})
        keys = list(planned.grid)
        doubts = [
            f"A full run at {label({key: check[key] for key in (*keys, 'variant')})} did not bear out its row, "
            "so others may be off too. Run a row's command before you rely on it."
            for check in self._confirmations
            if check["error"] is None or abs(check["error"]) > TOLERANCE
        ]
        facts = header("explore", planned.plan.name) | {
            "keys": keys,
            "grid": {key: as_cells(values) for key, values in planned.grid.items()},
            "variants": planned.variants,
            "reused": self.reused,
            "confirmations": self._confirmations,
            "warnings": doubts + planned.warnings,
        }
        return tabulate(facts, planned.plan.saved, rows, planned.home)
