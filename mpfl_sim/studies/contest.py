"""What the studies share: entries that race to one ε."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.base.notes import Note, grouped
from mpfl_sim.evaluation.estimate import Estimate
from mpfl_sim.evaluation.evaluator import Evaluator, announce_length
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.model import Model

SEARCHED = ("algorithm.local_steps", "algorithm.step_size")  # by tune and explore


def require_epsilon(scenario: Scenario, command: str) -> float:
    if scenario.stop.epsilon is None:
        raise InputError(
            f"{command} measures the way to ε, and there is none. Set it, as with --set stop.epsilon=1e-4.",
            "stop.epsilon",
            scenario._source,
        )
    return scenario.stop.epsilon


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


def shared_facts(winner: Estimate, baseline: Estimate) -> dict[str, Any]:
    """For a study's summary, from its two runs."""
    checks = {"best": winner.run.packet_check, "baseline": baseline.run.packet_check}
    return baseline.figures("epsilon", "error", "target", "seed", "assumptions") | {"packet_check": checks}
