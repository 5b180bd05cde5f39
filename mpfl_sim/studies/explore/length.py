"""How long a grid will take, roughly, before any of it runs. It counts work, and reads no clock."""

import logging
from collections.abc import Sequence

from mpfl_sim.base.errors import counted
from mpfl_sim.base.units import Seconds
from mpfl_sim.evaluation.evaluator import shares_rounds
from mpfl_sim.evaluation.forecast_step import forecast_step
from mpfl_sim.scenario.model import Model

_LONG_S = 180
_UNKNOWN_ROUNDS = 300
# Seconds of one core: for any point, for its packet checks, for each player of one that is only timed, and for each
# update of one that is searched and run, over all its τ and steps.
_POINT_S, _CHECKS_S, _PLAYER_S, _UPDATE_S = 0.2, 0.5, 0.02, 3e-3
_SAMPLES = 6
_TIMELINES = 4  # times as long, under random timing
_PLAYED_S, _LONGEST_RUN_S = 3e-3, 20  # for each update of a run on its hundred timelines, and that run's budget


def _seconds(model: Model) -> tuple[float, bool]:
    """For one point, and whether that rests on a guess at its rounds."""
    always = _POINT_S + _CHECKS_S * (model.scenario.network.kind.checked)
    if not model.stop.epsilon:
        return always + _on_timelines(model, model.stop.rounds), False
    if shares_rounds(model):
        return always + _PLAYER_S * model.game.players, False
    found = forecast_step(model, [1] * model.game.players)
    rounds = min(found[1].expected if found else _UNKNOWN_ROUNDS, model.stop.rounds)
    search = _UPDATE_S * rounds * model.game.players * (_TIMELINES if model.own_timelines else 1)
    return always + search + 2 * _on_timelines(model, rounds), not found  # at the best τ, and at 1


def _on_timelines(model: Model, rounds: float) -> float:
    if not model.own_timelines:
        return 0.0
    hundred = _PLAYED_S * rounds * model.game.players
    return hundred * model.stop.trials / 100 if model.stop.trials else min(hundred, _LONGEST_RUN_S)


def announce_grid(models: Sequence[Model], jobs: int) -> None:
    """From a few of the points that are yet to be computed."""
    count = min(len(models), _SAMPLES)
    sample = [models[(2 * place + 1) * len(models) // (2 * count)] for place in range(count)]
    each, guessed = zip(*map(_seconds, sample), strict=True)
    seconds = sum(each) / count * len(models) / min(jobs, len(models))
    if seconds >= _LONG_S:
        length = Seconds(60 * float(f"{seconds / 60:.1g}")).human()
        estimate = f"roughly {length} for {counted(len(models), 'point')} on {counted(jobs, 'core')}"
        verdict = f"will be slow: {estimate}"
        if any(guessed):
            verdict = f"may be slow: {estimate}, if ε takes {_UNKNOWN_ROUNDS} rounds"
        logging.getLogger("mpfl_sim").warning(
            "Warning: This grid %s. Give fewer values with --vary, or fewer variants. "
            "Ctrl-C keeps the finished points, and the same command resumes.",
            verdict,
        )
