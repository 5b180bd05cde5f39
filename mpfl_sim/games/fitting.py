"""The equilibrium of a game on data, by Newton's method with conjugate gradients.

Its gradients are those of one convex function: Σᵢ (lossᵢ + (decay / 2)‖xᵢ‖² + (pull / 2)‖xᵢ − x̄‖²).
"""

import numpy as np

from mpfl_sim.games.rows import Rows

_MOST_NEWTON_STEPS, _MOST_HALVINGS = 100, 40
_PLAYER_WORK = 1e5  # what the loop over players costs for each, in multiplications


class _Potential:
    """Weights are arrays of players by features by classes."""

    def __init__(self, rows: Rows, classes: int, decay: float, pull: float) -> None:
        self._parts = [rows.of(player) for player in range(len(rows.counts))]
        self._classes, self._decay, self._pull = classes, decay, pull
        squares = np.einsum("ij,ij->j", rows.features, rows.features) / len(rows.targets)
        self._diagonal = (decay + squares / (1 if classes == 1 else 4 * classes))[:, None]
        self._chances: list[np.ndarray] = []  # of each class in each row, at the weights last evaluated
        self.passes = 0  # over the rows

    def _penalty(self, weights: np.ndarray) -> np.ndarray:
        return self._decay * weights + self._pull * (weights - weights.mean(axis=0))

    def evaluate(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Its value and its gradient."""
        gradient, self._chances = self._penalty(weights), []
        value = np.vdot(weights, gradient) / 2
        for (features, targets), own, out in zip(self._parts, weights, gradient, strict=True):
            scores = features @ own
            if self._classes == 1:
                misfits = scores - targets[:, None]
                value += np.mean(misfits**2) / 2
            else:
                labels = np.arange(len(targets)), targets.astype(int)
                scores -= scores.max(axis=1, keepdims=True)
                totals = (misfits := np.exp(scores)).sum(axis=1, keepdims=True)
                value += np.log(totals).mean() - scores[labels].mean()
                self._chances.append(misfits / totals)
                misfits /= totals
                misfits[labels] -= 1
            out += features.T @ misfits / len(targets)
        self.passes += 1
        return float(value), gradient

    def hessian_times(self, direction: np.ndarray) -> np.ndarray:
        product = self._penalty(direction)
        for player, (features, _) in enumerate(self._parts):
            change = features @ direction[player]
            if self._chances:
                chances = self._chances[player]
                change = chances * (change - np.einsum("ij,ij->i", chances, change)[:, None])
            product[player] += features.T @ change / len(features)
        self.passes += 1
        return product

    def precondition(self, residual: np.ndarray) -> np.ndarray:
        """It undoes the pull, and the features' unequal scales."""
        mean = residual.mean(axis=0)
        return mean / self._diagonal + (residual - mean) / (self._diagonal + self._pull)

    def size(self, gradient: np.ndarray) -> float:
        return float(np.vdot(gradient, self.precondition(gradient))) ** 0.5


def _newton_step(potential: _Potential, gradient: np.ndarray, enough: float, most_passes: float) -> np.ndarray:
    """By conjugate gradients, until the residual's size is `enough`."""
    step, residual = np.zeros_like(gradient), -gradient
    direction = potential.precondition(residual)
    square = np.vdot(residual, direction)
    while square > enough**2 and potential.passes < most_passes:
        product = potential.hessian_times(direction)
        length = square / np.vdot(direction, product)
        step, residual = step + length * direction, residual - length * product
        scaled, before = potential.precondition(residual), square
        square = np.vdot(residual, scaled)
        direction = scaled + square / before * direction
    return step


def fit(rows: Rows, classes: int, decay: float, pull: float, tolerance: float, work: float) -> np.ndarray | None:
    """The weights at which the gradient has fallen by `tolerance`. None if so many multiplications do not get there."""
    potential, players = _Potential(rows, classes, decay, pull), len(rows.counts)
    weights = np.zeros((players, rows.features.shape[1], classes))
    most_passes = work / (rows.features.size * (classes + 8) + 50 * weights.size + _PLAYER_WORK * players)
    value, gradient = potential.evaluate(weights)
    size = first = potential.size(gradient)
    for _ in range(_MOST_NEWTON_STEPS):
        if size <= tolerance * first or potential.passes >= most_passes:
            break
        forcing = 0 if classes == 1 else min(0.1, (size / first) ** 0.5)
        step = _newton_step(potential, gradient, max(forcing * size, tolerance * first / 4), most_passes)
        slope = np.vdot(gradient, step)
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            lower, gradient = potential.evaluate(weights + length * step)
            if lower <= value + 1e-4 * length * slope + 1e-13 * abs(value):  # near the end, round-off hides the fall
                break
        weights, value, before, size = weights + length * step, lower, size, potential.size(gradient)
        if before / 2 < size <= 1e3 * tolerance * first:  # round-off allows no more
            return weights
    return weights if size <= tolerance * first else None
