"""Quadratic games, held player by player so that no D × D array is needed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mpfl_sim.base.errors import InputError
from mpfl_sim.games.base import Constants, Game

_SMALL, _QUICK_SVD = 600, 100  # dimensions
_AT_ONCE = 1 << 20  # numbers


@dataclass(eq=False)
class Cost:
    """One player's gradient on sample m: `own[m] @ action + cross[m] @ view + offset[m]`.

    `own` and `cross` hold a single matrix where all samples share it.
    """

    own: np.ndarray
    cross: np.ndarray
    offset: np.ndarray
    # The kernel's packings of these arrays, kept here so that all runs on the game share them.
    packed: dict[bool, np.ndarray] = field(default_factory=dict)
    anchored: dict[bool, "Cost"] = field(default_factory=dict)  # likewise, its forms for pearl-svrg

    @cached_property
    def mean(self) -> "Cost":
        return Cost(*(part.mean(axis=0, keepdims=True) for part in (self.own, self.cross, self.offset)))

    def mean_gradient(self, actions: np.ndarray, views: np.ndarray) -> np.ndarray:
        """Over all samples, with a row for each trial."""
        mean = self.mean
        return actions @ mean.own[0].T + views @ mean.cross[0].T + mean.offset


class QuadraticGame(Game):
    """F(x) = Jx + a. The dense methods here suit small games; large kinds replace them."""

    antisymmetric = False  # whether each pair's two couplings are known to be each other's negative transpose
    costs: Sequence[Cost]

    @property
    def quadratic(self) -> "QuadraticGame":
        return self

    def set_costs(self, costs: list[Cost]) -> None:
        self.costs, self.samples = costs, len(costs[0].offset)
        self.packed: dict[tuple[bool, bool], tuple[np.ndarray, np.ndarray]] = {}  # as a cost's, for all at once
        self.equilibrium = self.solve(np.concatenate([cost.mean.offset[0] for cost in costs]))

    def stacked(self, part: str) -> np.ndarray:
        """One of a `Cost`'s arrays for all players, if they have equal shapes."""
        return np.stack(np.broadcast_arrays(*(getattr(cost, part) for cost in self.costs)))

    def jacobian(self) -> np.ndarray:
        """J, as a D × D array."""
        identity = np.eye(len(self.start))
        rows = [cost.mean.cross[0] @ self.view(player, identity).T for player, cost in enumerate(self.costs)]
        matrix = np.concatenate(rows)
        for block, cost in zip(self.blocks, self.costs, strict=True):
            matrix[block, block] = cost.mean.own[0]
        return matrix

    def residuals(self, joints: np.ndarray) -> np.ndarray:
        if len(self.start) <= _SMALL:
            return (joints - self.equilibrium) @ self._transposed
        parts = enumerate(zip(self.costs, self.blocks, strict=True))
        return np.hstack([cost.mean_gradient(joints[:, own], self.view(i, joints)) for i, (cost, own) in parts])

    @cached_property
    def _transposed(self) -> np.ndarray:
        return self.jacobian().T

    def solve(self, offset: np.ndarray) -> np.ndarray:
        matrix = self.jacobian()
        if is_singular(matrix):
            raise InputError("the game's mean matrix is singular, so it has no single equilibrium. Check it.")
        return np.linalg.solve(matrix, -offset)

    def monotonicity(self) -> tuple[float, float | None]:
        """μ and ℓ."""
        matrix = self.jacobian()
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
        if values[0] <= 1e-12 * np.abs(matrix).max():
            return min(float(values[0]), 0.0), None
        return float(values[0]), spectral_norm(matrix @ (vectors / np.sqrt(values))) ** 2

    @cached_property
    def constants(self) -> Constants:
        return Constants(*self.monotonicity(), self.own_norm())

    def own_norm(self) -> float:
        """Lmax."""
        return max(spectral_norm(cost.mean.own[0]) for cost in self.costs)

    def view_at_equilibrium(self, player: int) -> np.ndarray:
        return self.view(player, self.equilibrium[None])[0]

    def noise_covariances(self, batch: int, noise_std: float) -> list[np.ndarray]:
        """The covariance of each player's stochastic gradient at the equilibrium."""
        covariances = [noise_std**2 * np.eye(dim) for dim in self.dims]
        if batch < self.samples:
            shrink = (self.samples - batch) / (batch * (self.samples - 1))
            for player, cost in enumerate(self.costs):
                action, view = self.equilibrium[self.blocks[player]], self.view_at_equilibrium(player)
                gradients = cost.own @ action + cost.cross @ view + cost.offset
                gradients -= gradients.mean(axis=0)
                covariances[player] += shrink * gradients.T @ gradients / self.samples
        return covariances

    def variance(self, batch: int, noise_std: float) -> float:
        if batch == self.samples:
            return super().variance(batch, noise_std)
        return float(sum(np.trace(block) for block in self.noise_covariances(batch, noise_std)))


class DenseGame(QuadraticGame):
    """Sample m has F(x) = `matrices[m] @ x + offsets[m]`."""

    def __init__(self, dims: list[int], matrices: np.ndarray, offsets: np.ndarray, start: np.ndarray) -> None:
        super().__init__(dims, start)
        firsts = [block.start for block in self.blocks]
        used = np.logical_or.reduceat(matrices.any(axis=0), firsts, axis=0)
        self._coupled = np.logical_or.reduceat(used, firsts, axis=1)
        np.fill_diagonal(self._coupled, False)
        self.set_costs(
            [
                Cost(matrices[:, block, block].copy(), matrices[:, block][:, :, columns], offsets[:, block])
                for block, columns in zip(self.blocks, self.columns, strict=True)
            ]
        )

    def needs(self, player: int) -> list[int]:
        return np.flatnonzero(self._coupled[player]).tolist()


def is_diagonal(matrices: np.ndarray) -> bool:
    return np.count_nonzero(matrices) == np.count_nonzero(matrices.diagonal(axis1=-2, axis2=-1))


def spectral_norm(matrix: np.ndarray) -> float:
    """Of a large matrix without its SVD, which takes several times as long as a symmetric one's eigenvalues."""
    if len(matrix) <= _QUICK_SVD:
        return float(np.linalg.norm(matrix, 2))
    largest = float(abs(matrix).max())
    if is_diagonal(matrix):
        return largest
    scaled = matrix / largest  # so that its square cannot overflow
    return largest * float(np.sqrt(np.linalg.eigvalsh(scaled.T @ scaled)[-1]))


def is_singular(matrix: np.ndarray) -> bool:
    """The 1-norm's condition number needs no SVD, and is within a factor of the size of the 2-norm's."""
    surely_not = len(matrix) > _QUICK_SVD and np.linalg.cond(matrix, 1) * len(matrix) <= 1e14
    return not surely_not and bool(np.linalg.cond(matrix) > 1e14)


def random_symmetric(
    rng: np.random.Generator, samples: int, dim: int, low: float, high: float, sets: int = 1
) -> np.ndarray:
    """Matrices with eigenvalues uniform in [low, high]. Both ends are taken, where there are two.

    Several `sets` come end to end, each as a call of its own would give it.
    """
    if dim == 1:
        return rng.uniform(low, high, (sets * samples, 1, 1))
    values, matrices = np.empty((sets * samples, dim)), np.empty((sets * samples, dim, dim))
    for start in range(0, len(values), samples):
        values[start : start + samples] = rng.uniform(low, high, (samples, dim))
        rng.standard_normal(out=matrices[start : start + samples])
    values[:, :2] = low, high
    for start in range(0, len(values), step := max(_AT_ONCE // dim**2, 1)):
        basis = np.linalg.qr(matrices[start : start + step])[0]
        own = (basis * values[start : start + step, None, :]) @ basis.transpose(0, 2, 1)
        matrices[start : start + step] = (own + own.transpose(0, 2, 1)) / 2
    return matrices
