"""Full-gradient steps straight from a cost's arrays. In a fleet a player works too seldom to repay packing them."""

import numpy as np

from mpfl_sim.base.compiled import compiled


@compiled
def descend(matrix: np.ndarray, offset: np.ndarray, start: np.ndarray, steps: int, step_size: float) -> np.ndarray:
    """On the gradient `matrix @ x + offset`, for each row of `start`."""
    ends, gradient = start.copy(), np.empty(len(offset))
    for trial in range(len(ends)):
        for _ in range(steps):
            for r in range(len(offset)):
                gradient[r] = offset[r]
                for c in range(len(offset)):
                    gradient[r] += matrix[r, c] * ends[trial, c]
            for r in range(len(offset)):
                ends[trial, r] -= step_size * gradient[r]
    return ends
