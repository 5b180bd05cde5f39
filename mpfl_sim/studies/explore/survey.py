"""One variant at one point, in a worker: its best τ and step, its baseline, and its time against τ.

The search only proposes. Every figure then comes from a forecast that luck cannot move far, or from the run itself.
"""

import math
from dataclasses import replace
from functools import lru_cache, partial

from mpfl_sim.base.errors import counted
from mpfl_sim.base.notes import Note, warning_keys
from mpfl_sim.base.progress import Show
from mpfl_sim.evaluation.confirm import confirm
from mpfl_sim.evaluation.estimate import Estimate
from mpfl_sim.evaluation.evaluator import Evaluator, shares_rounds
from mpfl_sim.evaluation.local_steps import NEAR, Candidate, Search, pick
from mpfl_sim.results.folder import strict
from mpfl_sim.results.goal import WITH_ENDS
from mpfl_sim.results.gridded import Row
from mpfl_sim.results.text import headline
from mpfl_sim.scenario import override
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.warnings import scenario_warnings
from mpfl_sim.studies.contest import WORK

_FINEST = 1.25  # between two τ
_BEYOND = 4  # the curve goes on to so many times the best τ
_CURVE_TIMELINES = 16


@lru_cache(maxsize=64)
def _evaluator(name: str) -> Evaluator:
    """Each τ's search starts from the same neighbour at every point, so no answer depends on which came first."""
    return Evaluator(rough=True)


def survey(memory: str, model: Model, show: Show) -> Row:
    """Points that name the same `memory` must differ only in how long things take."""
    evaluator = _evaluator(memory)
    evaluator.show = show
    if not model.stop.epsilon:
        ran = evaluator.run(model)
        return strict(_row(ran, list(ran.warnings)) | {"work": ran.figures(*WORK)})

    def measure(candidate: Candidate, closely: bool) -> Estimate:
        """`closely` for a row of the table, and otherwise for the curve."""
        if not candidate.local_steps:  # a schedule of τ may be laid out over the budget
            return _run(candidate, evaluator, model)
        own = Model.of(override(model.scenario, candidate.settings))
        if own.own_timelines and not closely:
            few = max(_CURVE_TIMELINES, own.stop.fewest_timelines)
            own = own.with_trials(min(own.stop.trials or few, few), own.draws)
        return evaluator.estimate(own, run=partial(_run, candidate), pace=None if closely else candidate)

    def warnings(found: Estimate) -> list[Note]:
        """Those that `run` would give."""
        return [*scenario_warnings(Model.of(override(model.scenario, found.settings))), *found.warnings]

    candidates = Search(evaluator, model).explore(1, _FINEST)
    proposed, plain = pick(candidates, "time"), candidates[0]
    found = {c: measure(c, c in (proposed, plain)) for c in _shortlist(candidates, proposed, shares_rounds(model))}
    # A small lead on the reported seed may be luck, and does not overturn the search.
    if NEAR * found[rival := min(found, key=lambda c: found[c].time)].time < found[proposed].time:
        found[rival] = measure(rival, True)
        proposed = min(rival, proposed, key=lambda c: found[c].time)
    baseline = found[plain]
    best = baseline if baseline.time <= found[proposed].time < math.inf else found[proposed]
    own = warnings(best)
    further = [note.text for note in dict.fromkeys(warnings(baseline)) if note not in own] if best.reached else []
    row = _row(best, own) | {
        "baseline_time_s": baseline.time,
        "speedup": (baseline.time / best.time if best.time else 1.0) if best.reached else None,
        "baseline_method": baseline.method,
        "baseline_advice": baseline.advice if best.reached else None,
        "baseline_warnings": " ".join(further) or None,
        "curve": [[point.local_steps, point.time, point.method] for point in found.values()],
    }
    return strict(row)


def _row(best: Estimate, warnings: list[Note]) -> Row:
    keys = "local_steps", "step_size", *WITH_ENDS, *best.goal.columns("bytes", "rounds"), "method", "outcome", "advice"
    return best.figures(*keys) | warning_keys(warnings) | {"settings": best.settings}


def _shortlist(candidates: list[Candidate], best: Candidate, cheap: bool) -> list[Candidate]:
    """The τ of the curve: the powers of two or, where each takes a run of its own, one on each side of the best."""
    middle = pick([c for c in candidates if c.local_steps], "time").local_steps or 1
    steps = [c.local_steps for c in candidates if c.local_steps and c.reached]
    if cheap:
        shown = [n for n in steps if n.bit_count() == 1 and n <= _BEYOND * middle]
    else:
        shown = [n for n in steps if 2 * n <= middle][-1:] + [n for n in steps if n >= 2 * middle][:1]
    return [c for c in candidates if c is best or c.local_steps in (1, middle, *shown)]


def _run(candidate: Candidate, evaluator: Evaluator, model: Model) -> Estimate:
    """The reason for a miss that serves on any network can name no time."""
    found = confirm(evaluator, model, candidate)
    found = replace(found, warnings=Estimate.of(found.run).warnings, interval=found.interval if model.random else None)
    if found.reached:
        return found
    if not shares_rounds(model) or model.stop.time:
        return replace(found, advice=f"{headline(found.run.summary)} {found.advice or ''}".strip())
    ending = "diverged" if found.outcome == "diverged" else "ended"
    return replace(found, advice=f"The run {ending} after {counted(found.length, 'round')}. {found.advice or ''}")
