"""The runs that a search along one key makes, and what they say of its answer."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations, pairwise
from typing import Any

import pandas as pd

from mpfl_sim.base.errors import InputError, UnknownKey, printable, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.evaluation.confirm import confirm
from mpfl_sim.evaluation.estimate import Estimate
from mpfl_sim.evaluation.evaluator import Evaluator
from mpfl_sim.evaluation.local_steps import Search, pick
from mpfl_sim.results.goal import WITH_ENDS
from mpfl_sim.scenario import Scenario
from mpfl_sim.scenario.loading import merge
from mpfl_sim.scenario.model import Model
from mpfl_sim.studies.contest import changed, imprecise, level_trials, require_goal
from mpfl_sim.studies.solve.unknown import Unknown

Sides = Mapping[str, Mapping[str, Any]]  # the changes that make each variant. A target time has one, with no name


def _tuned(start: int, task: str, evaluator: Evaluator, model: Model) -> Estimate:
    best = pick(Search(evaluator, model, choice=task).explore(start), "time")
    return confirm(evaluator, model, best)


class Evaluations:
    def __init__(self, evaluator: Evaluator, base: Scenario, sides: Sides, key: str, between: Any, tune: bool) -> None:
        self._evaluator, self._base, self._sides, self.key, self._tune = evaluator, base, sides, key, tune
        self._found: dict[tuple[str, float], Estimate] = {}
        self._local_steps: dict[tuple[str, float], list[int]] = {}
        self._constant: list[str] = []  # a side that has no such key, as a barrier has no deadline
        with suppress(TypeError, LookupError):  # `Unknown` says what is wrong with such a range
            if len(lacking := [side for side in sides if self._lacks_key(side, between[0])]) < len(sides):
                self._constant = lacking
        self.unknown = Unknown.read(between, lambda value: [self._model(side, value) for side in sides])
        middle = self.unknown.setting(self.unknown.span.scan()[len(self.unknown.span.scan()) // 2])
        models = [self._model(side, middle) for side in sides]
        self.warnings = self._check_level(models[0], models[-1])
        self._levelled, counted = level_trials(evaluator, models)
        self.runs, self.warnings = len(counted), self.warnings + imprecise(counted)

    def _lacks_key(self, side: str, value: Any) -> bool:
        try:
            self._model(side, value)
        except InputError as error:
            return isinstance(error, UnknownKey) and error.key == self.key
        return False

    def _check_level(self, first: Model, second: Model) -> list[Note]:
        names = " and ".join(map(quoted, self._sides))
        for model in (first, second):
            require_goal(model.scenario, "solve")
        if (first.problem.goal, first.problem.target) != (second.problem.goal, second.problem.target):
            raise InputError(
                f"{names} differ in their ε, percentile or target, so their times do not compare. Level them."
            )
        other_game = Note("other-game", f"{names} play different games, so they have different problems.")
        return [] if first.problem == second.problem else [other_game]

    def _model(self, side: str, setting: Any) -> Model:
        own = {} if side in self._constant else {self.key: setting}
        level = {"seed": self._base.seed, "output": None} | ({"algorithm.step_size": "tuned"} if self._tune else {})
        label = f"with {printable(self.key)} = {quoted(setting)}" + (f" in variant {quoted(side)}" if side else "")
        return changed(self._base, merge(self._sides[side], level, own), label)

    def _at(self, side: str, value: float) -> Model:
        return self._levelled(self._model(side, self.unknown.setting(value)))

    def _task(self, side: str, value: float) -> str:
        return ", ".join(filter(None, (side, f"{self.key} = {self.unknown.text(value)}")))

    def _place(self, side: str, value: float) -> tuple[str, float]:
        return side, self.unknown.span.low if side in self._constant else value

    def evaluate(self, values: Sequence[float]) -> None:
        """Every side at these values, all at once. A tuned one starts from the τ of the last, so those take turns."""
        wanted = [(side, value) for value in values for side in self._sides]
        places = list(dict.fromkeys(place for one in wanted if (place := self._place(*one)) not in self._found))
        for batch in [[place] for place in places] if self._tune else [places]:
            models, tasks = [self._at(*place) for place in batch], [self._task(*place) for place in batch]
            if self._tune:
                start = next(reversed(self._local_steps.values()), [1])[0]
                found = self._evaluator.map([(partial(_tuned, start, tasks[0]), models[0])])
            else:
                found = self._evaluator.estimates(models, tasks)
            self.runs += len(batch)
            for place, model, estimate in zip(batch, models, found, strict=True):
                self._found[place] = estimate
                self._local_steps[place] = [estimate.local_steps] if estimate.local_steps else model.local_steps
        for one in wanted:
            self._found[one], self._local_steps[one] = (
                self._found[self._place(*one)],
                self._local_steps[self._place(*one)],
            )

    def time(self, side: str, value: float) -> float:
        self.evaluate([value])
        return self._found[side, value].time

    def in_full(self, side: str, value: float) -> Estimate:
        """The whole run behind a time, with its interval and its warnings."""
        if (found := self._found[side, value]).result:
            return replace(Estimate.of(found.run), learning=found.learning)
        self.runs += 1
        return self._evaluator.run(self._at(side, value), self._task(side, value))

    def _along(self, side: str) -> dict[float, Estimate]:
        return {value: self._found[name, value] for name, value in sorted(self._found) if name == side}

    def turns(self, side: str, noise: float) -> bool:
        """Whether the time both falls and rises along the key, by more than the share `noise`."""
        pairs = list(combinations((found.time for found in self._along(side).values()), 2))
        return any(b > a * (1 + noise) for a, b in pairs) and any(a > b * (1 + noise) for a, b in pairs)

    def cut_short(self, side: str, value: float, short_of: float) -> bool:
        """Whether the budget ended that run before `short_of` seconds, so that it might yet have been in time."""
        found = self._found[side, value]
        return not found.reached and found.outcome == "budget" and found.run.time_s < short_of

    def misses(self, short_of: float) -> list[Note]:
        warnings = []
        for side in self._sides:
            if missed := {value: found for value, found in self._along(side).items() if not found.reached}:
                first, where = next(iter(missed.values())), ", ".join(map(self.unknown.text, missed))
                text = f"{quoted(side) if side else 'The run'} did not {first.goal.get_there} at {where}"
                text += f" ({first.outcome}), which counts as taking for ever."
                if cut := any(self.cut_short(side, value, short_of) for value in missed):
                    text += " The budget ended it, so the answer may be wrong."
                warnings.append(Note("cut-short" if cut else "missed", f"{text} {first.advice or ''}".strip()))
        return warnings

    def table(self) -> pd.DataFrame:
        rows = [
            {"value": value, "setting": self.unknown.text(value), "name": side or None, "outcome": found.outcome}
            | {
                key: math.nan if figure is None else figure
                for key, figure in found.figures(*WITH_ENDS, *found.goal.columns("rounds")).items()
            }
            | {"local_steps": max(self._local_steps[side, value]), "step_size": found.step_size}
            for side in self._sides
            for value, found in self._along(side).items()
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
