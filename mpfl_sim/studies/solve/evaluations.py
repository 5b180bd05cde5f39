"""The runs that a search along one key makes, and what they say of its answer."""

import math
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

import pandas as pd

from mpfl_sim.base.errors import InputError, printable, quoted
from mpfl_sim.base.progress import Show
from mpfl_sim.evaluation.local_steps import Choice, Search, pick
from mpfl_sim.results import Result
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.loading import key_parts, merge
from mpfl_sim.scenario.model import Model
from mpfl_sim.studies.contest import changed, require_epsilon, same_game, same_goal
from mpfl_sim.studies.solve.unknown import Unknown
from mpfl_sim.studies.stopwatch import TIMING_TABLES, Reading, Stopwatch
from mpfl_sim.studies.tune.study import confirm_candidate


class Trail:
    """`sides` are the changes that make each variant. A target time has one side, with no name."""

    def __init__(
        self, base: Scenario, sides: Mapping[str, Mapping[str, Any]], key: str, between: Any, tune: bool, show: Show
    ) -> None:
        self._base, self._sides, self.key, self._tune, self._show = base, sides, key, tune, show
        self.watch, self.warnings = Stopwatch(show), list[str]()
        self._search = Search("time", show)
        self.readings: dict[tuple[str, float], Reading] = {}
        self._constant: list[str] = []  # a side that has no such key, as a barrier has no deadline
        with suppress(TypeError, LookupError):  # `Unknown` says what is wrong with such a range
            self._constant = [side for side in sides if self._lacks_key(side, between[0])]
        self._constant *= len(self._constant) < len(sides)
        self.unknown = Unknown.read(between, lambda value: [self._model(side, value) for side in sides])
        middle = self.unknown.setting(self.unknown.span.scan()[len(self.unknown.span.scan()) // 2])
        models = [self._model(side, middle) for side in sides]
        self._check_level(models[0].scenario, models[-1].scenario)
        self.watch.start(*models)

    def _lacks_key(self, side: str, value: Any) -> bool:
        try:
            self._model(side, value)
        except InputError as error:
            return error.key == self.key and error.problem.startswith("unknown key")
        return False

    def _check_level(self, first: Scenario, second: Scenario) -> None:
        names = " and ".join(map(quoted, self._sides))
        require_epsilon(first, "solve")
        if not same_goal(first, second) or first.algorithm.shares_model != second.algorithm.shares_model:
            raise InputError(f"{names} differ in their ε or their target, so their times do not compare. Level them.")
        if not same_game(first, second):
            self.warnings.append(f"{names} play different games, so they have different problems.")

    def _model(self, side: str, setting: Any) -> Model:
        own = {} if side in self._constant else {self.key: setting}
        level = {"seed": self._base.seed, "output": None} | ({"algorithm.step_size": "tuned"} if self._tune else {})
        label = f"with {printable(self.key)} = {quoted(setting)}" + f" in variant {quoted(side)}" * bool(side)
        return changed(self._base, merge(self._sides[side], level, own), label)

    def _task(self, side: str, value: float) -> str:
        return f"Run {self.watch.runs + 1}, {f'{side}, ' * bool(side)}{self.key} = {self.unknown.text(value)}"

    def time(self, side: str, value: float) -> float:
        same = (reading for (name, _), reading in self.readings.items() if name == side and side in self._constant)
        if not (reading := next(same, None)):
            model, task = self._model(side, self.unknown.setting(value)), self._task(side, value)
            reading = self._tuned(model, task) if self._tune else self.watch.read(model, task)
        self.readings[side, value] = reading
        return reading.time

    def _tuned(self, model: Model, task: str) -> Reading:
        # A search keeps its forecasts, which hold for as long as only the timing changes.
        if len(self._sides) > 1 or key_parts(self.key)[0] not in TIMING_TABLES:
            self._search = Search("time", self._show)
        earlier = [reading.model.local_steps[0] for reading in self.readings.values()]
        best = pick(self._search.explore(Choice(task, {}, model), earlier[-1] if earlier else 1), "time")
        trials = (self.watch.trials or model.trials) if model.random else 1
        result, _ = confirm_candidate(best, trials, task, self._show)
        self.watch.runs += 1
        ran = result.scenario.document()
        steps = {key: ran["algorithm"][key.removeprefix("algorithm.")] for key in best.steps}
        fixed = {"trials": ran["trials"], "precision": None, "stop.rounds": ran["stop"]["rounds"]}
        return Reading.of(Model.of(override(model.scenario, steps | fixed)), result)

    def result(self, side: str, value: float) -> Result:
        return self.watch.in_full(self.readings[side, value], self._task(side, value))

    def turns(self, side: str, noise: float) -> bool:
        """Whether the time both falls and rises along the key, by more than the share `noise`."""
        times = [self.readings[place].time for place in sorted(self.readings) if place[0] == side]
        pairs = [(a, b) for place, a in enumerate(times) for b in times[place + 1 :]]
        return any(b > a * (1 + noise) for a, b in pairs) and any(a > b * (1 + noise) for a, b in pairs)

    def misses(self, short_of: float) -> list[str]:
        """A run that the budget ended before `short_of` seconds might yet have reached ε in time."""
        warnings = []
        for side in self._sides:
            own = {value: r.result for (name, value), r in sorted(self.readings.items()) if name == side and r.result}
            missed = {value: result for value, result in own.items() if result.outcome != "reached"}
            cut = any(result.outcome == "budget" and result.time_s < short_of for result in missed.values())
            if missed:
                first, where = next(iter(missed.values())), ", ".join(map(self.unknown.text, missed))
                doubt = " The budget ended it, so the answer may be wrong." * cut
                warnings.append(
                    f"{quoted(side) if side else 'The run'} did not reach ε at {where} ({first.outcome}), "
                    f"which counts as taking for ever.{doubt} {first.advice or ''}".strip()
                )
        return warnings

    def table(self) -> pd.DataFrame:
        rows = [
            {"value": value, "setting": self.unknown.text(value), "name": side or None, "outcome": reading.outcome}
            | {"time_to_epsilon_s": reading.time, "rounds_to_epsilon": reading.rounds or math.nan}
            | {"local_steps": max(reading.model.local_steps), "step_size": min(reading.model.step_sizes)}
            for (side, value), reading in self.readings.items()
        ]
        table = pd.DataFrame(rows).replace(math.inf, math.nan).sort_values("value", kind="stable", ignore_index=True)
        return table if len(self._sides) > 1 else table.drop(columns="name")


def plausible(gaps: Mapping[float, float], value: float, least: float, most: float) -> list[float | None]:
    """How far to either side of `value` the gap stays between `least` and `most`. None is past the range's end."""
    ends: list[float | None] = []
    for side in (-1, 1):
        outward = sorted((v for v in gaps if side * (v - value) >= 0 and not math.isnan(gaps[v])), reverse=side < 0)
        near, far = next(((a, b) for a, b in pairwise(outward) if not least <= gaps[b] <= most), (value, None))
        if far is not None and not least <= gaps[near] <= most:  # the time jumps, by more than the noise
            far = near
        elif far is not None and math.isfinite(rise := gaps[far] - gaps[near]) and rise:
            share = min(max((min(max(gaps[far], least), most) - gaps[near]) / rise, 0), 1)
            far = float(f"{near * (far / near) ** share if near and far else near + share * (far - near):.4g}")
        ends.append(far)
    return ends
