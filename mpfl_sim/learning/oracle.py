"""One player's gradients in one trial, one at a time, for steps that are written in Python."""

from typing import Any

import numpy as np

from mpfl_sim.base.errors import InputError
from mpfl_sim.games.base import Game
from mpfl_sim.games.data import DataGame
from mpfl_sim.games.quadratic import QuadraticGame
from mpfl_sim.learning.learner import Sgd

FULL = "full"


class Oracle:
    """`state` holds the trial's one stream, which is read in the order in which the compiled steps read it."""

    def __init__(self, game: Game, player: int, sgd: Sgd, state: np.ndarray) -> None:
        from mpfl_sim.learning import kernel

        self._kernel, self._player, self._sgd, self._state = kernel, player, sgd, state
        self._view, self._dim = game.view, game.dims[player]

    def draw(self) -> Any:
        raise NotImplementedError

    def _on(self, samples: Any, action: np.ndarray, view: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def view(self, joint: np.ndarray) -> np.ndarray:
        return self._view(self._player, joint[None])[0]

    def gradient(self, action: np.ndarray, view: np.ndarray, samples: Any) -> np.ndarray:
        """On `samples` from `draw`, on `FULL`, or on fresh ones if None. `noise_std` is drawn anew for each."""
        gradient = self._on(samples, action, view)
        if self._sgd.noise_std:
            gradient += self._sgd.noise_std * self._kernel.normals(self._state, self._dim)[0]
        return gradient


class QuadraticOracle(Oracle):
    def __init__(self, game: QuadraticGame, player: int, sgd: Sgd, state: np.ndarray) -> None:
        super().__init__(game, player, sgd, state)
        self._game, self._cost, self._all = game, game.costs[player], sgd.batch == game.samples
        self._first = np.zeros(1, np.int64)

    def draw(self) -> np.ndarray:
        samples = self._game.samples
        return np.arange(samples) if self._all else self._kernel.minibatch(self._state, samples, self._sgd.batch)

    def _on(self, samples: Any, action: np.ndarray, view: np.ndarray) -> np.ndarray:
        cost = self._cost
        if samples is FULL or (samples is None and self._all):
            cost, samples = cost.mean, self._first
        elif samples is None:
            samples = self.draw()
        elif not (
            isinstance(samples, np.ndarray) and samples.dtype == np.int64 and samples.shape == (self._sgd.batch,)
        ):
            raise _not_drawn()
        gradient = np.empty(self._dim)
        if not self._kernel.gradient(gradient, cost.own, cost.cross, cost.offset, samples, action, view):
            raise _not_drawn()
        return gradient


class RowOracle(Oracle):
    """A minibatch is the numbers of some of the player's rows."""

    def __init__(self, game: DataGame, player: int, sgd: Sgd, state: np.ndarray) -> None:
        from mpfl_sim.learning.row_steps import draw_rows

        super().__init__(game, player, sgd, state)
        self._game, self._draw_rows, self._order = game, draw_rows, np.arange(game.samples_of(player))
        self._features, self._targets = game.train.of(player)
        self._all = sgd.batch >= len(self._order)

    def draw(self) -> np.ndarray:
        if self._all:
            return self._order.copy()
        self._draw_rows(self._state, 0, self._order, chosen := np.empty(self._sgd.batch, np.int64))
        return chosen

    def _on(self, samples: Any, action: np.ndarray, view: np.ndarray) -> np.ndarray:
        if samples is FULL or (samples is None and self._all):
            return self._game.gradient_at(self._player, action, view, None)
        if samples is None:
            samples = self.draw()
        elif not (
            isinstance(samples, np.ndarray)
            and (samples.dtype, samples.shape) == (np.int64, (min(self._sgd.batch, len(self._order)),))
            and 0 <= samples.min() <= samples.max() < len(self._order)
        ):
            raise _not_drawn()
        gradient = self._game.loss_gradient(self._features[samples], self._targets[samples], action)
        return gradient + self._game.penalty_gradient(action, view)


class SeededOracle(Oracle):
    """A minibatch is the seed of the generator from which the game draws it."""

    def __init__(self, game: Game, player: int, sgd: Sgd, state: np.ndarray) -> None:
        super().__init__(game, player, sgd, state)
        self._game, self._rng = game, np.random.default_rng(state[0])

    def draw(self) -> np.random.SeedSequence:
        if self._game.stochastic and not self._game.takes_rng:
            raise InputError("this game draws its own noise, so none can be used twice. Give its gradient an `rng`.")
        return np.random.SeedSequence(int(self._rng.integers(2**63)))

    def _on(self, samples: Any, action: np.ndarray, view: np.ndarray) -> np.ndarray:
        rng: np.random.Generator | None = self._rng
        if samples is FULL:
            if not self._game.has_exact:
                raise InputError("this game has no exact gradient. Let `gradient(player, joint, None)` return it.")
            rng = None
        elif samples is not None:
            if not isinstance(samples, np.random.SeedSequence):
                raise _not_drawn()
            rng = np.random.default_rng(samples) if self._game.takes_rng else None
        return self._game.gradient_at(self._player, action, view, rng)


def _not_drawn() -> InputError:
    return InputError('`samples` should be what player.draw() returned, or "full".')


def oracles(game: Game, player: int, sgd: Sgd, states: np.ndarray) -> list[Oracle]:
    """One for each trial."""
    streams = [states[trial : trial + 1] for trial in range(len(states))]
    if game.quadratic:
        return [QuadraticOracle(game.quadratic, player, sgd, state) for state in streams]
    if game.on_rows:
        return [RowOracle(game.on_rows, player, sgd, state) for state in streams]
    return [SeededOracle(game, player, sgd, state) for state in streams]
