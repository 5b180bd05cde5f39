"""What the studies share: entries that race to one ε."""

from collections.abc import Mapping
from typing import Any

from mpfl_sim.base.errors import InputError
from mpfl_sim.scenario import Scenario
from mpfl_sim.scenario.goal import error_kind
from mpfl_sim.scenario.loading import Source, read
from mpfl_sim.scenario.model import Model


def require_epsilon(scenario: Scenario, command: str) -> float:
    if scenario.stop.epsilon is None:
        raise InputError(
            f"{command} measures the way to ε, and there is none. Set it, as with --set stop.epsilon=1e-4.",
            "stop.epsilon",
            scenario._source,
        )
    return scenario.stop.epsilon


def changed(source: Source, changes: Mapping[str, Any], label: str) -> Model:
    """A checked copy, whose errors say which variant, choice or point they concern."""
    try:
        return Model.of(read(source, changes))
    except InputError as error:
        raise InputError(error.problem, error.key, f"{error.source}, {label}") from None


def same_goal(one: Scenario, other: Scenario) -> bool:
    same_error = one.stop.error == other.stop.error and same_game(one, other)
    return one.stop.epsilon == other.stop.epsilon and (same_error or error_kind(one) == error_kind(other))


def same_game(one: Scenario, other: Scenario) -> bool:
    """The constants that a scenario overrides change only its theorem steps."""
    apart = dict.fromkeys(("mu", "ell", "l_max", "object"))
    first, second = (getattr(scenario.game, "object", None) for scenario in (one, other))
    same_object = first is second or (isinstance(first, str) and first == second)
    return same_object and dict(one.game) | apart == dict(other.game) | apart
