"""One variant at one point, in a worker: its best τ and step, its baseline, and its time against τ.

The search only proposes. Every figure then comes from a forecast that luck cannot move far, or from the run itself.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from mpfl_sim.base.errors import counted
from mpfl_sim.base.progress import quiet
from mpfl_sim.evaluation.costs import played_costs, timeline_costs
from mpfl_sim.evaluation.local_steps import MOST_ROUNDS, NEAR, Candidate, Choice, Search, pick
from mpfl_sim.results import Result
from mpfl_sim.results.folder import VERSION, strict
from mpfl_sim.results.text import headline
from mpfl_sim.scenario import override
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.warnings import doubts
from mpfl_sim.simulation.crossing import window
from mpfl_sim.simulation.forecasting import forecaster
from mpfl_sim.simulation.packet_check import add_check
from mpfl_sim.studies.stopwatch import same_on_any_network
from mpfl_sim.studies.tune.study import confirm_candidate

_FINEST = 1.25  # between two τ
_LUCK, _UNSEEN = 0.08, 0.03  # the most by which the trials' noise, and the noise it ignores, may move a forecast
_BEYOND = 4  # the curve goes on to so many times the best τ


@dataclass(frozen=True)
class Lesson:
    """The rounds to ε at one τ and step."""

    local_steps: int | None  # None for the scenario's own schedule
    step_size: float
    method: str
    rounds: float | None
    outcome: str = "reached"
    advice: str | None = None
    interval: tuple[float | None, ...] = (None, None)  # in rounds
    budget: int | None = None  # the stop.rounds that its run needs, where the scenario's own would not do
    length: float = 0.0  # the rounds of the whole run, with the confirmation
    warnings: tuple[str, ...] = ()

    @property
    def settings(self) -> dict[str, Any]:
        given = {"algorithm.local_steps": self.local_steps, "algorithm.step_size": self.step_size}
        return {key: value for key, value in (given | {"stop.rounds": self.budget}).items() if value}


@dataclass(frozen=True)
class Figures:
    """A lesson on one network. The time is infinite where ε is missed."""

    lesson: Lesson
    time: float = math.inf
    size: float | None = None
    interval: tuple[float | None, ...] = (None, None)


class _Memory(Search):
    """What the points that differ only in their timing have in common. Each τ's search starts from the same
    neighbour at every point, so no answer depends on which point came first.
    """

    def __init__(self) -> None:
        super().__init__("time", quiet, _FINEST)
        self._simulated: dict[int | None, Candidate] = {}
        self.foreseen: dict[tuple[int | None, float], Lesson | None] = {}
        self.learnt: dict[tuple[int | None, float], Lesson] = {}

    def _simulate(self, choice: Choice, local_steps: int | None, neighbour: Candidate | None) -> Candidate:
        model = choice.model
        if not same_on_any_network(model) or model.deployment.events or model.scenario.stop.time:
            return super()._simulate(choice, local_steps, neighbour)
        if local_steps not in self._simulated:
            self._simulated[local_steps] = super()._simulate(choice, local_steps, neighbour)
        found = replace(self._simulated[local_steps], choice=choice)
        if found.rounds == math.inf:
            return found
        return replace(found, costs=timeline_costs(self._model(choice, local_steps), found.rounds))


@lru_cache(maxsize=64)
def _memory(name: str) -> _Memory:
    return _Memory()


def survey(memory: str, model: Model) -> dict[str, Any]:
    """Points that name the same `memory` must differ only in how long things take."""
    point = _Surveyor(model, _memory(memory))
    candidates = point.memory.explore(Choice("", {}, model), 1)
    proposed, plain = pick(candidates, "time"), candidates[0]
    found = {c: point.measure(c, c in (proposed, plain)) for c in point.shortlist(candidates, proposed)}
    # A small lead on the reported seed may be luck, and does not overturn the search.
    if NEAR * found[rival := min(found, key=lambda c: found[c].time)].time < found[proposed].time:
        found[proposed := rival] = point.measure(rival, True)
    baseline = found[plain]
    best = baseline if baseline.time <= found[proposed].time < math.inf else found[proposed]
    warnings = point.warnings(best)
    further = (
        []
        if baseline is best or best.time == math.inf
        else [text for text in point.warnings(baseline) if text not in warnings]
    )
    lesson, reached = best.lesson, best.time < math.inf
    curve = [[figures.lesson.local_steps, figures.time, figures.lesson.method] for figures in found.values()]
    row = {
        "version": VERSION,
        "local_steps": lesson.local_steps,
        "step_size": lesson.step_size,
        "time_to_epsilon_s": best.time,
        "bytes_to_epsilon": best.size,
        "baseline_time_s": baseline.time,
        "speedup": (baseline.time / best.time if best.time else 1.0) if reached else None,
        "method": lesson.method,
        "baseline_method": baseline.lesson.method,
        "outcome": lesson.outcome,
        "rounds_to_epsilon": lesson.rounds,
        **dict(zip(("time_to_epsilon_ci_low_s", "time_to_epsilon_ci_high_s"), best.interval, strict=True)),
        "advice": lesson.advice,
        "baseline_advice": baseline.lesson.advice if reached else None,
        "warnings": warnings,
        "baseline_warnings": " ".join(further) or None,
        "settings": lesson.settings,
        "curve": curve,
    }
    return strict(row)


class _Surveyor:
    def __init__(self, model: Model, memory: _Memory) -> None:
        self._model, self.memory, self._stop = model, memory, model.scenario.stop
        self._shared = same_on_any_network(model) and not model.scenario.precision

    def _at(self, changes: dict[str, Any]) -> Model:
        return Model.of(override(self._model.scenario, changes))

    def shortlist(self, candidates: list[Candidate], best: Candidate) -> list[Candidate]:
        """The τ of the curve: the powers of two or, where each takes a run of its own, one on each side of the best."""
        middle = pick([c for c in candidates if c.local_steps], "time").local_steps or 1
        steps = [c.local_steps for c in candidates if c.local_steps and c.rounds < math.inf]
        if self._shared:
            shown = [n for n in steps if n.bit_count() == 1 and n <= _BEYOND * middle]
        else:
            shown = [n for n in steps if 2 * n <= middle][-1:] + [n for n in steps if n >= 2 * middle][:1]
        return [c for c in candidates if c is best or c.local_steps in (1, middle, *shown)]

    def measure(self, candidate: Candidate, closely: bool) -> Figures:
        """`closely` for a row of the table, and otherwise for the curve."""
        key, memory = (candidate.local_steps, candidate.step_size), self.memory
        if not self._shared or not candidate.local_steps:
            return self._run(candidate)
        if key not in memory.foreseen:
            memory.foreseen[key] = self._foresee(candidate)
        known = memory.foreseen[key] or memory.learnt.get(key)
        if known and (figures := self._retime(known, candidate, closely)):
            return figures
        figures = self._run(candidate)
        if again := self._retime(figures.lesson, candidate, closely):
            memory.learnt[key] = figures.lesson
        return again or figures

    def _foresee(self, candidate: Candidate) -> Lesson | None:
        """The forecast, where a run is sure to agree with it."""
        if candidate.method != "forecast" or not candidate.rounds <= MOST_ROUNDS:
            return None
        model, epsilon, step = self._at(candidate.steps), self._stop.epsilon or 0, candidate.step_size
        make = forecaster(model)
        assert make and candidate.local_steps
        prediction = make(model.local_steps, model.step_sizes)
        rounds = prediction.rounds_to(epsilon) or 0
        unseen = make.blind_spot(candidate.local_steps, step, rounds, epsilon)
        length = (rounds + window(rounds)) * (1 + _LUCK) if model.learning.noisy else rounds
        fits = length <= (self._stop.rounds or math.inf)
        if not (fits and unseen < _UNSEEN and prediction.crosses_within(epsilon, model.trials, _LUCK)):
            return None
        budget = math.ceil(2 * length) if not self._stop.rounds and length > model.stop.rounds else None
        return Lesson(candidate.local_steps, step, "forecast", rounds, budget=budget, length=length)

    def _retime(self, lesson: Lesson, candidate: Candidate, closely: bool) -> Figures | None:
        """The lesson on this network's timeline. None where an event or the time budget could change its end."""
        limit = self._stop.time
        if not (rounds := lesson.rounds):
            return None if limit or self._model.deployment.events else Figures(lesson)
        time, size, _ = candidate.costs
        if closely or self._model.deployment.events:
            time, size, _ = played_costs(self._at(lesson.settings), int(rounds), lesson.method == "simulation")
        elif candidate.rounds < math.inf:
            time *= rounds / candidate.rounds
        if time == math.inf or 1.1 * time * lesson.length / rounds > (limit or math.inf):
            return None
        return Figures(lesson, time, size, tuple(end and time * end / rounds for end in lesson.interval))

    def _run(self, candidate: Candidate) -> Figures:
        result, _ = confirm_candidate(candidate, None, "", quiet)
        ran, usual = result.scenario.document()["stop"]["rounds"], self._model.stop.rounds
        # A schedule of τ may be laid out over the budget. Otherwise that matters only to a run that comes near it.
        matters = ran != usual and (not candidate.local_steps or 2 * result.rounds > min(ran, usual))
        lesson = Lesson(
            candidate.local_steps,
            result.step_size,
            "simulation",
            result.rounds_to_epsilon,
            result.outcome,
            None if result.outcome == "reached" else _why(result, self._shared and not self._stop.time),
            budget=ran if matters else None,
            length=result.rounds,
        )
        foreknown = doubts(self._at(lesson.settings))  # which are those of this network alone
        lesson = replace(lesson, warnings=tuple(text for text in result.warnings if text not in foreknown))
        if result.outcome != "reached":
            return Figures(lesson)
        interval = tuple(result.time_to_epsilon_ci_s) if result.random else (None, None)
        history = result.history
        in_rounds = tuple(end and round(np.interp(end, history["time_s"], history["round"])) for end in interval)
        return Figures(replace(lesson, interval=in_rounds), result.time_to_epsilon_s, result.bytes_to_epsilon, interval)

    def warnings(self, figures: Figures) -> list[str]:
        """Those that `run` would give."""
        model, found = self._at(figures.lesson.settings), figures.lesson.warnings
        facts: dict[str, Any] = {"assumptions": [], "warnings": []}
        facts |= {"rounds": figures.lesson.rounds, "time_s": figures.time}
        checked = add_check(model, facts) if figures.time < math.inf else []
        return [*doubts(model), *found, *checked]


def _why(result: Result, any_network: bool) -> str:
    """A reason that serves on `any_network` can name no time."""
    advice = result.advice or ""
    if not any_network:
        return f"{headline(result.summary)} {advice}".strip()
    ending = "diverged" if result.outcome == "diverged" else "ended"
    return f"The run {ending} after {counted(result.rounds, 'round')}. {advice}"
