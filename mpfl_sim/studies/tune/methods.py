"""The methods that `tune --methods` chooses among, and the advice that it would pay."""

from collections.abc import Iterable
from typing import Any

from mpfl_sim.base.errors import InputError, printable
from mpfl_sim.base.units import short
from mpfl_sim.evaluation.evaluator import Evaluator
from mpfl_sim.evaluation.local_steps import Candidate, Search
from mpfl_sim.learning.algorithm import Pearl
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.forecasting import obstacle
from mpfl_sim.studies.contest import changed

KIND, WEIGHT = "algorithm.kind", "algorithm.extrapolation"
_WEIGHTS = (0.0, 0.5, 1.0)
_WORTH_SAYING = 2.0

Option = tuple[str, dict[str, Any]]


def method_options(base: Model, chosen: Iterable[str]) -> list[Option]:
    """The scenario's own method comes first. Without minibatches, pearl-svrg would only cost more."""
    algorithm, game, source = base.scenario.algorithm, base.game, base.scenario._source
    if algorithm.shares_model:
        raise InputError("fedavg solves another problem than the methods. Leave out --methods.", KIND, source)
    for key in set(chosen) & {KIND, WEIGHT}:
        raise InputError("--methods chooses this key itself. Keep one of them.", printable(key))
    sampled = base.training.sgd.batch < game.samples or (game.stochastic and game.has_exact and game.exact_cost)
    kinds = ["pearl-sgd", "pearl-svrg"] if sampled else ["pearl-sgd"]
    own = getattr(algorithm, "kind", None), getattr(algorithm, "extrapolation", None)
    pairs = [(kind, weight) for kind in kinds for weight in _WEIGHTS if (kind, weight) != own]
    return [("", {})] + [(_label(kind, weight), {KIND: kind, WEIGHT: weight}) for kind, weight in pairs]


def _label(kind: str, weight: float) -> str:
    return f"{kind} with β = {weight:g}" if weight else kind


def extrapolation_advice(evaluator: Evaluator, model: Model, best: Candidate) -> str | None:
    """Where the forecast shows that it would at least halve the time of the winner, which does without."""
    algorithm = model.scenario.algorithm
    if not isinstance(algorithm, Pearl) or algorithm.extrapolation or obstacle(model):
        return None
    for weight in reversed(_WEIGHTS[1:]):
        other = changed(model.scenario, {WEIGHT: weight}, "with extrapolation")
        goal = best.time / _WORTH_SAYING
        found = Search(evaluator, other, choice=f"β = {weight:g}").glance(best.local_steps or 1, goal)
        if found and not best.reached:
            return f"By the forecast, {WEIGHT} = {weight:g} would reach ε. Search it with --methods."
        if found and 0 < (time := found.time) <= goal:
            return (
                f"By the forecast, {WEIGHT} = {weight:g} would be about {short(best.time / time)} times as "
                "fast again, or more. It sends nothing more. Search it with --methods."
            )
    return None
