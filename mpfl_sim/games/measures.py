"""The errors by which a run can be judged. A game lists those that it offers in `measures`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.notes import Note
from mpfl_sim.base.scores import OUT_OF_REACH, goal_text, value_text

_KEY = "stop.error"
_NO_EXACT = "the game's gradient is always random"
_REMEDY = "Give the game an `equilibrium`, or a gradient(player, joint, rng) that is exact where rng is None."


@dataclass(frozen=True)
class Measure:
    """One kind of error, on one game. The error that a run shows is `of(joints) / scale`."""

    # Whether it is ‖x − x*‖², which can be patched as single actions change.
    distance: ClassVar[bool] = False
    # Whether it is zero just where the game is solved. If not, it scores any method's actions alike.
    vanishes: ClassVar[bool] = True

    game: Any = field(compare=False, repr=False)
    kind: str  # its name in `stop.error`
    first: float  # its value at the start, before it is scaled
    scale: float
    warning: Note | None = None

    @classmethod
    def on(cls, game: Any, kind: str, epsilon: float | None) -> Self:
        """Refuses a game on which it means nothing, or cannot fall to ε."""
        raise NotImplementedError

    def of(self, joints: np.ndarray) -> np.ndarray:
        """Its value for each row, before it is scaled."""
        raise NotImplementedError

    @property
    def limit(self) -> float | None:
        """Its value at the equilibrium, if that is known."""
        return 0.0

    def misses(self, epsilon: float | None) -> bool:
        """Whether the equilibrium is known to lie above ε."""
        return bool(epsilon and (self.limit or 0) > epsilon)

    def limit_text(self) -> str:
        return f"{self.game.solution} itself has {value_text(self.kind, self.limit)}"

    def reach_warnings(self, epsilon: float | None) -> list[Note]:
        if self.vanishes or not epsilon:
            return []
        goal = goal_text(self.kind, epsilon)
        if self.first <= epsilon:
            text = f"The start already has {value_text(self.kind, self.first)}, which meets the target of {goal}."
            return [Note("met-at-start", f"{text} Lower stop.epsilon.")]
        if not self.misses(epsilon):
            return []
        text = f"The target of {goal} may be out of reach: {self.limit_text()}."
        return [Note(OUT_OF_REACH, f"{text} Raise stop.epsilon, or change the game.")]


class Distance(Measure):
    """‖x − x*‖², "absolute" or "relative" to that at the start."""

    distance = True

    @classmethod
    def on(cls, game: Any, kind: str, epsilon: float | None) -> Self:
        if not game.solved:
            raise InputError(f'{game.unsolved}, or write "residual".', _KEY)
        if kind == "relative":
            _refuse_rest(game, game.distance)
        scale = game.distance if kind == "relative" else 1.0
        return cls(game, kind, game.distance, scale, game.check_equilibrium(epsilon, scale))

    def of(self, joints: np.ndarray) -> np.ndarray:
        return ((joints - self.game.equilibrium) ** 2).sum(axis=1)


class Residual(Measure):
    """‖x − Π(x − F(x))‖², relative to that at the start. It needs no equilibrium."""

    @classmethod
    def on(cls, game: Any, kind: str, epsilon: float | None) -> Self:
        warning = None
        if not game.has_exact:
            if epsilon:
                raise InputError(f"{_NO_EXACT}, so its residual never vanishes. {_REMEDY}", _KEY)
            warning = Note("noisy-residual", f"The error includes the noise of one gradient, as {_NO_EXACT}. {_REMEDY}")
        first = float(np.sum(game.residuals(game.start[None]) ** 2))
        _refuse_rest(game, first)
        if game.solved:
            warning = game.check_equilibrium(epsilon, game.distance) or warning
        return cls(game, kind, first, first, warning)

    def of(self, joints: np.ndarray) -> np.ndarray:
        return (self.game.residuals(joints) ** 2).sum(axis=1)


class Score(Measure):
    """One of the game's `metrics`. Lower is better."""

    vanishes = False

    @classmethod
    def on(cls, game: Any, kind: str, epsilon: float | None) -> Self:
        return cls(game, kind, float(game.metrics(game.start[None])[0, cls.column(game, kind)]), 1.0, cls.check(game))

    @staticmethod
    def column(game: Any, kind: str) -> int:
        return game.metric_names.index(kind)

    @staticmethod
    def check(game: Any) -> Note | None:
        """What a claimed equilibrium scores will be quoted."""
        return game.check_equilibrium(None, game.distance or 1) if game.solved else None

    def of(self, joints: np.ndarray) -> np.ndarray:
        """A score may be bounded, so it is the actions that show divergence."""
        sound = [not self.game.blown_up(joint) for joint in joints]
        return np.where(sound, self.game.metrics(joints)[:, self.column(self.game, self.kind)], np.inf)

    @cached_property
    def limit(self) -> float | None:
        point = self.game.rough_equilibrium
        return None if point is None else float(self.of(point[None])[0])


def _refuse_rest(game: Any, first: float) -> None:
    if not first or (game.solved and game.distance <= 1e-28 * (game.equilibrium @ game.equilibrium)):
        remedy = 'Move x0, or write "absolute".' if game.solved else "Move x0."
        raise InputError(f"the game starts at its equilibrium, so there is no relative error. {remedy}", _KEY)
