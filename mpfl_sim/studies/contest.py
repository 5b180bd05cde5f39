"""What the studies share: entries that race to one goal."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.base.notes import Note, grouped
from mpfl_sim.evaluation.estimate import Estimate
from mpfl_sim.evaluation.evaluator import Evaluator, announce_length
from mpfl_sim.evaluation.ties import tied
from mpfl_sim.results.goal import Goal
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.model import Model

SEARCHED = ("algorithm.local_steps", "algorithm.step_size")  # by tune and explore
WORK = "rounds", "local_steps", "algorithm", "schedule", "overlap", "regions", "final_error"  # of a run's summary


def has_goal(scenario: Scenario) -> bool:
    return bool(scenario.stop.epsilon or scenario.stop.rounds or scenario.algorithm.local_steps.rounds)


def require_goal(scenario: Scenario, command: str) -> None:
    if not has_goal(scenario):
        problem = f"{command} needs an end to time. Set stop.epsilon, or stop.rounds for a job of fixed length."
        raise InputError(problem, "stop", scenario._source)


def unequal_work(goal: Goal, finished: Iterable[Mapping[str, Any]]) -> list[Note]:
    """Each has the keys of `WORK`. With an ε, all that get there have done the same job."""
    runs = [] if goal.to_epsilon else list(finished)
    designs, errors = {tuple(run[key] for key in WORK[:-1]) for run in runs}, [run["final_error"] for run in runs]
    if len(runs) < 2 or (len(designs) == 1 and tied(min(errors), max(errors), 1.01)):
        return []
    text = "These do unequal work in their rounds, so the quickest may have learnt least: see each one's final error."
    return [Note("unequal-work", f"{text} To race them to one error, set stop.epsilon.")]


def changed(scenario: Scenario, changes: Mapping[str, Any], label: str) -> Model:
    """A checked copy, whose errors say which variant, choice or point they concern."""
    try:
        return Model.of(override(scenario, changes))
    except InputError as error:
        raise type(error)(error.problem, error.key, f"{error.source}, {label}") from None


def level_trials(evaluator: Evaluator, models: Sequence[Model]) -> tuple[Callable[[Model], Model], list[Estimate]]:
    """Gives a model the most trials that any of these needs, so that they pair. It may take runs to say how many."""
    announce_length(models)
    random, count = [model for model in models if model.random], partial(Evaluator.run, task="Counting the trials")
    known = [model.stop.trials for model in random if model.stop.trials and not model.stop.precision]
    runs = evaluator.map((count, model) for model in random if model.stop.precision or not model.stop.trials)
    trials = max([*known, *(run.run.summary["trials"] for run in runs)], default=None)
    draws = max((run.run.draws for run in runs if run.run.own_timelines), default=None)

    def levelled(model: Model) -> Model:
        if draws and not model.own_timelines:  # a count of timelines says nothing of the noise
            return model.with_trials(draws)
        return model.with_trials(trials or model.stop.trials, draws if model.learning.random else None)

    return levelled, runs


def imprecise(runs: Iterable[Estimate]) -> list[Note]:
    return [note for run in runs for note in run.warnings if note.code == "imprecise"]


def by_entry(notes: Mapping[str, Iterable[Note]]) -> list[Note]:
    return grouped(notes, lambda names: ", ".join(map(quoted, names)))


def drift(scenario: Scenario, summary: Mapping[str, Any], file: str | None = None) -> list[Note]:
    """If it comes unchanged from an older folder, which holds another answer."""
    return scenario._earlier.drift(summary, file) if scenario._earlier else []


def shared_facts(winner: Estimate, baseline: Estimate, *others: Estimate) -> dict[str, Any]:
    """For a study's summary, from its runs."""
    checks = {"best": winner.run.packet_check, "baseline": baseline.run.packet_check}
    goal = Goal.among(run.goal for run in (winner, baseline, *others))
    facts = baseline.figures("epsilon", "percentile", "error", "target", "seed", "assumptions")
    return {"goal": goal._asdict()} | facts | {"packet_check": checks}
