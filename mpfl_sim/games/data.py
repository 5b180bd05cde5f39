"""Personalised ridge or softmax regression on rows of data."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.notes import Note
from mpfl_sim.base.scores import TEST_ERROR, TEST_LOSS
from mpfl_sim.games.base import SHARED_SOLUTION, Constants, Game
from mpfl_sim.games.fitting import fit
from mpfl_sim.games.measures import Score
from mpfl_sim.games.rows import Rows

_KEY = "stop.error"
# In multiplications, of which a core does a few thousand million a second.
_WORK_FOR_EQUILIBRIUM, _WORK_FOR_A_WARNING = 2e12, 5e10
_BLOWN_UP = 1e12  # of the first loss


class HeldOutScore(Score):
    """The share of the test rows that are got wrong, or their mean loss."""

    @classmethod
    def on(cls, game: Any, kind: str, epsilon: float | None) -> Self:
        if not len(game.test.targets):
            raise InputError('there are no test rows. Raise game.test, or write "relative".', _KEY)
        if kind == TEST_ERROR and game.classes == 1:
            raise InputError('a regression has no classes to get wrong. Write "test-loss".', _KEY)
        if kind == TEST_ERROR and epsilon and epsilon >= 1:
            raise InputError("this is the share of the rows that are wrong. For 95%, write 0.05.", "stop.epsilon")
        return super().on(game, kind, epsilon)

    @staticmethod
    def column(game: Any, kind: str) -> int:
        return (TEST_ERROR, TEST_LOSS).index(kind)

    @staticmethod
    def check(game: Any) -> Note | None:
        return None

    def of(self, joints: np.ndarray) -> np.ndarray:
        """A share cannot grow without bound, so it is the loss that shows divergence."""
        metrics = self.game.metrics(joints)
        sound = metrics[:, 1] <= _BLOWN_UP * self.game.first_loss
        return np.where(sound, metrics[:, self.column(self.game, self.kind)], np.inf)


class DataGame(Game):
    """fᵢ = the mean loss on its training rows + (`decay` / 2)‖xᵢ‖² + (`coupling` / 2)‖xᵢ − x̄‖², where x̄ includes xᵢ.

    An action is the weights, features by classes. A regression has one class.
    Player i's gradient is that of its loss, plus `own_weight` · xᵢ − `cross_weight` · Σⱼ≠ᵢ xⱼ.
    """

    summed = True
    repels = False
    metric_names = "test_error", "test_loss"
    measures = {**Game.measures, TEST_ERROR: HeldOutScore, TEST_LOSS: HeldOutScore}  # noqa: RUF012
    unsolved = "without weight decay the game may have no single equilibrium. Raise game.weight_decay"

    def __init__(
        self, train: Rows, test: Rows, classes: int, decay: float, coupling: float, names: Sequence[str] | None = None
    ) -> None:
        players, self.shape = len(train.counts), (train.features.shape[1], classes)
        super().__init__([self.shape[0] * classes] * players, np.zeros(players * self.shape[0] * classes))
        self.train, self.test, self.classes, self.decay, self.names = train, test, classes, decay, names
        self._pull = coupling * (1 - 1 / players)
        self.own_weight, self.cross_weight = decay + self._pull * (1 - 1 / players), self._pull / players
        self._counts = train.counts.tolist()
        self.samples = max(self._counts)
        self.solved = decay > 0 or bool(self.constants.mu)
        self._scored = np.zeros((0, 0, 0)), np.zeros((0, 0, 0))

    @property
    def on_rows(self) -> "DataGame":
        return self

    def samples_of(self, player: int) -> int:
        return self._counts[player]

    def gradient(self, player: int, joint: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        return self.gradient_at(player, joint[self.blocks[player]], self.view(player, joint[None])[0], rng)

    def gradient_at(self, player: int, action: np.ndarray, view: np.ndarray, rng: Any) -> np.ndarray:
        return self.loss_gradient(*self.train.of(player), action) + self.penalty_gradient(action, view)

    def loss_gradient(self, features: np.ndarray, targets: np.ndarray, action: np.ndarray) -> np.ndarray:
        from mpfl_sim.games.losses import loss_gradient

        weights, out = np.array(action).reshape(self.shape), np.empty(self.shape)
        loss_gradient(features, targets, weights, np.empty((len(targets), self.classes)), out)
        return out.ravel()

    def penalty_gradient(self, action: np.ndarray, view: np.ndarray) -> np.ndarray:
        return self.own_weight * action - self.cross_weight * view

    def _sums(self, joints: np.ndarray) -> np.ndarray:
        """The mistakes and the loss on the test rows, by trial and player."""
        from mpfl_sim.games.losses import score_players

        weights = np.require(joints, float, ["C", "W"]).reshape(len(joints), self.players, -1)
        if (scored := self._scored)[0].shape != weights.shape:
            scored = self._scored = np.full(weights.shape, np.nan), np.zeros((len(joints), self.players, 2))
        sums = score_players(*self.test, weights, *scored)
        if self.classes == 1:
            sums[..., 0] = np.nan
        return sums

    def metrics(self, joints: np.ndarray) -> np.ndarray:
        return self._sums(joints).sum(axis=1) / (len(self.test.targets) or np.nan)

    @cached_property
    def first_loss(self) -> float:
        return float(np.log(self.classes) if self.classes > 1 else np.mean(self.train.targets**2) / 2)

    def player_columns(self, joints: np.ndarray) -> dict[str, np.ndarray]:
        counts = self.test.counts
        means = self._sums(joints).mean(axis=0).T / np.where(counts, counts, np.nan)
        return {"train_rows": self.train.counts, "test_rows": counts} | dict(zip(self.metric_names, means, strict=True))

    def _fit(self, tolerance: float, work: float) -> np.ndarray | None:
        weights = fit(self.train, self.classes, self.decay, self._pull, tolerance, work)
        return None if weights is None else weights.ravel()

    @cached_property
    def equilibrium(self) -> np.ndarray:  # type: ignore[override]
        if (found := self._fit(1e-14, _WORK_FOR_EQUILIBRIUM)) is None:
            raise InputError(
                'the equilibrium is too hard to compute. Raise game.weight_decay, or write "test-loss".', _KEY
            )
        return found

    @cached_property
    def rough_equilibrium(self) -> np.ndarray | None:
        return self._fit(1e-8, _WORK_FOR_A_WARNING) if self.solved else None

    @cached_property
    def far(self) -> float:
        return 1e24 * (1 + self.first_loss)

    @cached_property
    def _spectra(self) -> np.ndarray:
        return self.train.spectra()

    @cached_property
    def constants(self) -> Constants:
        """Bounds. A softmax curves at most half as much as a regression, and may be flat."""
        low, high = float(self._spectra[:, 0].min()), float(self._spectra[:, 1].max())
        low, high = (low, high) if self.classes == 1 else (0.0, high / 2)
        mu, ell = low + self.decay or None, high + self.decay + self._pull
        return Constants(mu, ell, high + self.own_weight, pull=self.own_weight)

    @cached_property
    def curvature(self) -> float:
        """At the start, where a softmax of k classes curves a kth as much as a regression."""
        return float(self._spectra[:, 1].max()) / self.classes + self.own_weight

    def slope(self, batch: int) -> float:
        """The rows' curvature, and that which a minibatch adds (Gower et al., 2019, proposition 3.8).

        One long row can throw a regression off for good, but a softmax's gradient is bounded. That also seldom curves
        by its bound of a half, and a step of 1 / 0.3 is stable even there.
        """
        counts, firsts = self.train.counts, self.train.bounds[:-1]
        squares = np.einsum("ij,ij->i", self.train.features, self.train.features)
        if self.classes == 1:
            squares, factor = np.maximum.reduceat(squares, firsts), 1.0
        else:
            squares, factor = np.add.reduceat(squares, firsts) / counts, max(1 / self.classes, 0.3)
        sampled = np.maximum(counts - batch, 0) / (batch * np.maximum(counts - 1, 1))
        return factor * float(((1 - sampled) * self._spectra[:, 1] + sampled * squares).max()) + self.decay + self._pull

    def variance(self, batch: int, noise_std: float) -> float:
        """That of minibatches would take the equilibrium."""
        return super().variance(batch, noise_std) if batch == self.samples else np.nan

    @cached_property
    def weights(self) -> np.ndarray:
        return self.train.counts.astype(float)

    @cached_property
    def shared(self) -> Game:
        return _Pooled(self.train, self.test, self.classes, self.decay, 0.0, self.names)


class _Pooled(DataGame):
    """One model for all, which is best where it fits all training rows together."""

    solution = SHARED_SOLUTION

    def _fit(self, tolerance: float, work: float) -> np.ndarray | None:
        weights = fit(self.train.pooled(), self.classes, self.decay, 0.0, tolerance, work)
        return None if weights is None else np.tile(weights.ravel(), self.players)

    @property
    def distance(self) -> float:
        return super().distance / self.players

    def residuals(self, joints: np.ndarray) -> np.ndarray:
        """The gradient on all rows."""
        models = joints[:, self.blocks[0]]
        return np.array([self.loss_gradient(*self.train[:2], model) for model in models]) + self.decay * models
