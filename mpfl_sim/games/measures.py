"""The errors by which a run can be judged. A game lists those that it offers in `measures`."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.notes import Note

_KEY = "stop.error"
_NO_EXACT = "the game's gradient is always random"
_REMEDY = "Give the game an `equilibrium`, or a gradient(player, joint, rng) that is exact where rng is None."


@dataclass(frozen=True)
class Measure:
    """One kind of error, on one game. The error that a run shows is `of(joints) / scale`."""

    # Whether it is ‖x − x*‖², which can be patched as single actions change.
    distance: ClassVar[bool] = False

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


class Distance(Measure):
    """‖x − x*‖², "absolute" or "relative" to that at the start."""

    distance = True

    @classmethod
    def on(cls, game: Any, kind: str, epsilon: float | None) -> Self:
        if not game.solved:
            raise InputError('the game has no `equilibrium` to measure from. Give it one, or write "residual".', _KEY)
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


def _refuse_rest(game: Any, first: float) -> None:
    if not first or (game.solved and game.distance <= 1e-28 * (game.equilibrium @ game.equilibrium)):
        remedy = 'Move x0, or write "absolute".' if game.solved else "Move x0."
        raise InputError(f"the game starts at its equilibrium, so there is no relative error. {remedy}", _KEY)
