"""Step-size rules. The three theorem steps are those of arXiv 2501.08263."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PlainValidator

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.games.base import Constants
from mpfl_sim.spec import Family, Positive, for_each, one_or_list

# (player, τ in force, its count of earlier updates) -> γ
StepSize = Callable[[int, int, int], float]
_Step = Annotated[Positive, Field(lt=1e100)]


def _read_step(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e100:
        number = "a number above 0 without quotes" if isinstance(value, str) else "a number above 0"
        raise InputError(f'{quoted(value)} is not allowed. Give {number}, "theory" or "tuned".')
    return float(value)


class StepRule(Family):
    from_theorem: ClassVar[bool] = False
    constant: ClassVar[bool] = True
    needs_horizon: ClassVar[bool] = False  # whether stop.rounds changes the step

    @classmethod
    def read(cls, value: Any) -> "StepRule":
        if isinstance(value, str) and value[:1].isalpha():
            return cls.choose({"kind": value})
        if isinstance(value, Mapping | StepRule):
            return cls.choose(value)
        return Constant(value=one_or_list(_read_step)(value))

    def shorthand(self) -> Any:
        return getattr(self, self.tag) if len(type(self).model_fields) == 1 else None

    @property
    def by_player(self) -> bool:
        """Whether players with one τ may have different steps."""
        return False

    def check(self, players: int) -> None:
        pass

    def bind(self, constants: Constants, rounds: int | None) -> StepSize:
        raise NotImplementedError

    def warning(self, constants: Constants, rounds: int | None, local_steps: int) -> Note | None:
        """If the rule's guarantee does not hold here."""
        return None


class Constant(StepRule):
    """One for all, or one for each player."""

    kind: Literal["constant"] = "constant"
    value: Annotated[float | tuple[float, ...], PlainValidator(one_or_list(_read_step))]

    def shorthand(self) -> Any:
        return list(self.value) if isinstance(self.value, tuple) else self.value

    @property
    def by_player(self) -> bool:
        return isinstance(self.value, tuple)

    @property
    def largest(self) -> float:
        return max(self.value) if isinstance(self.value, tuple) else self.value

    def check(self, players: int) -> None:
        for_each(self.value, players, "")

    def bind(self, constants: Constants, rounds: int | None) -> StepSize:
        value = self.value
        return lambda player, local_steps, update: value[player] if isinstance(value, tuple) else value


class Auto(StepRule):
    """The inverse of a minibatch gradient's slope, at any τ. Where best responses converge, drift does no harm."""

    kind: Literal["auto"] = "auto"

    def bind(self, constants: Constants, rounds: int | None) -> StepSize:
        if not constants.slope:
            raise InputError('"auto" is a step for a data game. Give a number, "theory" or "tuned".')
        return Constant(value=1 / constants.slope).bind(constants, rounds)


class Theory(StepRule):
    """The limit of Theorems 3.3 and 3.4."""

    kind: Literal["theory"] = "theory"
    from_theorem = True

    def bind(self, constants: Constants, rounds: int | None) -> StepSize:
        mu, ell, l_max = constants.require("theory step")
        drift = 2 * l_max * math.sqrt(ell / mu)
        return lambda player, local_steps, update: 1 / (ell * local_steps + drift * (local_steps - 1))


def _one_plus_2q(mu: float, ell: float, l_max: float) -> float:
    return 1 + 2 * l_max / math.sqrt(ell * mu)


@lru_cache(maxsize=1024)
def _eta(target: float) -> float:
    """The η > 1 with η ln η = target, by Newton's method from above."""
    eta = target + math.e
    for _ in range(60):
        eta = (eta + target) / (1 + math.log(eta))
    return eta


class Horizon(StepRule):
    """Corollary 3.5: the constant step for a known number of steps T = τR."""

    kind: Literal["horizon"] = "horizon"
    from_theorem = needs_horizon = True

    def bind(self, constants: Constants, rounds: int | None) -> StepSize:
        mu, ell, l_max = constants.require("horizon step")
        if rounds is None:
            raise InputError('"horizon" sizes the step for a known number of rounds. Set stop.rounds.')
        factor = _one_plus_2q(mu, ell, l_max)
        return lambda player, local_steps, update: 1 / (mu * factor * _eta(local_steps * rounds / (2 * factor)))

    def warning(self, constants: Constants, rounds: int | None, local_steps: int) -> Note | None:
        mu, ell, l_max = constants.require("horizon step")
        eta = 1 / (mu * _one_plus_2q(mu, ell, l_max) * self.bind(constants, rounds)(0, local_steps, 0))
        if eta > ell / mu * local_steps:
            return None
        return Note(
            "short-horizon",
            f"The horizon step holds for η > κτ, but η = {eta:.3g} and κτ = {ell / mu * local_steps:.3g}, "
            "so the run may diverge. Raise stop.rounds.",
        )


class Decreasing(StepRule):
    """Theorem 3.6: constant at first, then falling as 1/p."""

    kind: Literal["decreasing"] = "decreasing"
    from_theorem = True
    constant = False

    def bind(self, constants: Constants, rounds: int | None) -> StepSize:
        mu, ell, l_max = constants.require("decreasing step")
        factor = _one_plus_2q(mu, ell, l_max)

        def step_size(player: int, local_steps: int, update: int) -> float:
            if update < 2 * factor * ell / mu:
                return 1 / (ell * local_steps * factor)
            return (2 * update + 1) / (local_steps * mu * (update + 1) ** 2)

        return step_size


class Searched(StepRule):
    """A constant that the simulation layer finds by search, and puts in this rule's place."""

    def bind(self, constants: Constants, rounds: int | None) -> StepSize:
        return lambda player, local_steps, update: math.nan


class Tuned(Searched):
    """The constant that reaches ε soonest."""

    kind: Literal["tuned"] = "tuned"


class GridSearch(Searched):
    """The paper's method: of the given steps, the one with the lowest final error."""

    kind: Literal["grid"] = "grid"
    needs_horizon = True
    values: Annotated[tuple[_Step, ...], Field(min_length=1)]
