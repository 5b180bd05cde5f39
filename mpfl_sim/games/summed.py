"""Games in which each player feels the others only through their sum. They cost O(n), not O(n²)."""

import numpy as np

from mpfl_sim.base.lazy import LazyList
from mpfl_sim.games.quadratic import Cost, QuadraticGame, is_diagonal

_MOST_BISECTION_WORK = 2e8  # players × dim³, of which each of its 90 steps takes a few multiplications


class SummedGame(QuadraticGame):
    """Player i's gradient is `own[i] @ xᵢ + weight * Σⱼ≠ᵢ xⱼ + offsets[i]`, with `own` symmetric.

    So J = blockdiag(Bᵢ) + weight · (11ᵀ ⊗ I), where Bᵢ is the mean of `own[i]` less weight · I.
    """

    summed = True

    def __init__(self, own: np.ndarray, weight: float, offsets: np.ndarray, start: np.ndarray) -> None:
        players, matrices, dim, _ = own.shape
        super().__init__([dim] * players, start)
        self._weight = weight
        self._blocks = own.mean(axis=1) - weight * np.eye(dim)
        self._diagonal = is_diagonal(self._blocks)  # then each coordinate is a game of its own
        cross = np.broadcast_to(weight * np.eye(dim), (matrices, dim, dim))
        self._parts = {"own": own, "cross": np.broadcast_to(cross, own.shape), "offset": offsets}
        self.costs = LazyList(players, lambda player: Cost(own[player], cross, offsets[player]))
        self.samples, self.packed = offsets.shape[1], {}
        self.equilibrium = self.solve(offsets.mean(axis=1).ravel())

    def stacked(self, part: str) -> np.ndarray:
        return self._parts[part]

    def own_norm(self) -> float:
        means = self._parts["own"].mean(axis=1)
        return float(abs(means if self._diagonal else np.linalg.eigvalsh(means)).max())

    def solve(self, offset: np.ndarray) -> np.ndarray:
        if self._diagonal:
            inverses = np.eye(self.dims[0]) / self._blocks.diagonal(axis1=1, axis2=2)[:, None]
        else:
            inverses = np.linalg.inv(self._blocks)
        alone = -np.einsum("nij,nj->ni", inverses, offset.reshape(self.players, -1))
        total = np.linalg.solve(np.eye(self.dims[0]) + self._weight * inverses.sum(axis=0), alone.sum(axis=0))
        self._total = total
        return (alone - self._weight * inverses @ total).ravel()

    def residuals(self, joints: np.ndarray) -> np.ndarray:
        gaps = (joints - self.equilibrium).reshape(len(joints), self.players, -1)
        pulls = np.einsum("nij,tnj->tni", self._blocks, gaps) + self._weight * gaps.sum(axis=1, keepdims=True)
        return pulls.reshape(joints.shape)

    def view_at_equilibrium(self, player: int) -> np.ndarray:
        return self._total - self.equilibrium[self.blocks[player]]

    def monotonicity(self) -> tuple[float, float | None]:
        """J is symmetric, so μ and ℓ are its extreme eigenvalues. They are found by bisection."""
        weight, dim, vectors = self._weight, self.dims[0], None
        if self._diagonal:
            values = self._blocks.diagonal(axis1=1, axis2=2).ravel()
        elif self.players * dim**3 > _MOST_BISECTION_WORK:
            return self._extremes_by_lanczos()
        else:
            values, bases = np.linalg.eigh(self._blocks)
            values, vectors = values.ravel(), np.concatenate(bases, axis=1)
        if abs(weight) < 1e-100:
            return float(values.min()), float(values.max())

        def count_below(level: float) -> int:
            """How many eigenvalues of J lie below `level`, by Haynsworth's inertia formula."""
            gaps = np.where(values == level, 1e-100, values - level)
            if vectors is None:
                schur = 1 / weight + (1 / gaps).reshape(-1, dim).sum(axis=0)
            else:
                schur = np.linalg.eigvalsh(np.eye(dim) / weight + (vectors / gaps) @ vectors.T)
            return int((gaps < 0).sum() + (schur > 0).sum()) - dim * (weight > 0)

        def eigenvalue(rank: int) -> float:
            low, high = 0.0, 1.01 * float(values.max() + abs(weight) * self.players)
            while high - low > 1e-13 * high:
                middle = (low + high) / 2
                low, high = (low, middle) if count_below(middle) >= rank else (middle, high)
            return high

        return eigenvalue(1), eigenvalue(len(values))

    def _extremes_by_lanczos(self) -> tuple[float, float]:
        from scipy.sparse.linalg import LinearOperator, eigsh

        def times(vector: np.ndarray) -> np.ndarray:
            parts = vector.reshape(self.players, -1, 1)
            return (self._blocks @ parts + self._weight * parts.sum(axis=0)).ravel()

        jacobian = LinearOperator((len(self.start),) * 2, times, dtype=float)
        ends = eigsh(jacobian, k=2, which="BE", v0=self.start, ncv=100, tol=1e-7, return_eigenvectors=False)
        return float(ends.min()), float(ends.max())
