"""The paper's random quadratic game, coupled along any set of pairs."""

from typing import Any

import numpy as np

from mpfl_sim.games.base import MAX_GAME_BYTES
from mpfl_sim.games.quadratic import Cost, QuadraticGame, random_symmetric

_DENSE_UP_TO = 600


class SkewGame(QuadraticGame):
    """Bⱼᵢ = −Bᵢⱼᵀ, so the symmetric part of J is the players' own matrices, and μ > 0 at any coupling."""

    antisymmetric = True

    def __init__(
        self,
        rng: np.random.Generator,
        dims: list[int],
        neighbours: list[list[int]],
        samples: int,
        coupling: float,
    ) -> None:
        super().__init__(dims, rng.standard_normal(sum(dims)))
        self._neighbours = neighbours = neighbours if coupling else [[] for _ in dims]
        costs = []
        waiting: dict[tuple[int, int], np.ndarray] = {}
        for i, dim in enumerate(dims):
            cross = [np.empty((samples, dim, 0))]
            for j in neighbours[i]:
                if j < i:
                    cross.append(-waiting.pop((j, i)).transpose(0, 2, 1))
                else:
                    # Between unequal players the matrix is cropped, which keeps its norm in range.
                    square = random_symmetric(rng, samples, max(dim, dims[j]), 0, coupling)
                    waiting[i, j] = square[:, :dim, : dims[j]].copy()
                    cross.append(waiting[i, j])
            own = random_symmetric(rng, samples, dim, 0.01, 1)
            costs.append(Cost(own, np.concatenate(cross, axis=2), rng.standard_normal((samples, dim))))
        self.set_costs(costs)

    def needs(self, player: int) -> list[int]:
        return self._neighbours[player]

    def _sparse_jacobian(self) -> Any:
        from scipy.sparse import csr_array

        values, columns = [], []
        for block, needed, cost in zip(self.blocks, self.columns, self.costs, strict=True):
            rows = np.concatenate([cost.mean.own[0], cost.mean.cross[0]], axis=1)
            values.append(rows.ravel())
            columns.append(np.tile(np.r_[block, needed].astype(np.int32), len(rows)))
        widths = np.repeat([dim + len(needed) for dim, needed in zip(self.dims, self.columns, strict=True)], self.dims)
        return csr_array((np.concatenate(values), np.concatenate(columns), np.r_[0, np.cumsum(widths)]))

    def solve(self, offset: np.ndarray) -> np.ndarray:
        if len(offset) <= _DENSE_UP_TO:
            return super().solve(offset)
        from scipy.linalg import lu_factor, lu_solve
        from scipy.sparse.linalg import lsqr

        matrix, entries = self._sparse_jacobian(), len(offset) ** 2
        # Iterating reads the matrix thousands of times, so one that is nearly full is quicker to factorise.
        if entries <= min(8 * matrix.nnz, MAX_GAME_BYTES // 8):
            return lu_solve(lu_factor(matrix.toarray().T, overwrite_a=True), -offset, trans=1)
        return lsqr(matrix, -offset, atol=0, btol=0, conlim=0, iter_lim=10**6)[0]

    def monotonicity(self) -> tuple[float, float | None]:
        if len(self.start) <= _DENSE_UP_TO:
            return super().monotonicity()
        from scipy.sparse import block_diag
        from scipy.sparse.linalg import aslinearoperator, eigsh

        spectra = [np.linalg.eigh(cost.mean.own[0]) for cost in self.costs]
        whiten = block_diag([vectors / np.sqrt(values) for values, vectors in spectra], format="csr")
        scaled = aslinearoperator(self._sparse_jacobian()) @ aslinearoperator(whiten)
        ell = eigsh(scaled.T @ scaled, k=1, v0=self.start, tol=1e-8, return_eigenvectors=False)[0]
        return float(min(values[0] for values, _ in spectra)), float(ell)
