"""Compiled steps on a large model. A player's τ steps on its rows of data are one call."""

import numpy as np

from mpfl_sim.base.compiled import compiled
from mpfl_sim.games.losses import loss_gradient
from mpfl_sim.learning.kernel import _normal, _uniform


@compiled
def stepped(x: np.ndarray, gradient: np.ndarray, step_size: float) -> np.ndarray:
    """In one pass, where NumPy takes two."""
    return x - step_size * gradient


@compiled
def draw_rows(states: np.ndarray, trial: int, order: np.ndarray, chosen: np.ndarray) -> None:
    """Fill `chosen` with the first places of a Fisher-Yates shuffle. `order` counts from 0, and is left so."""
    for k in range(len(chosen)):
        other = k + int(_uniform(states, trial) * (len(order) - k))
        chosen[k], order[other] = order[other], order[k]
    for k in range(len(chosen)):
        order[k], order[chosen[k]] = k, chosen[k]


@compiled
def row_steps(
    features: np.ndarray,
    targets: np.ndarray,
    order: np.ndarray,
    states: np.ndarray,
    action: np.ndarray,
    push: np.ndarray,
    anchor: np.ndarray,
    steps: int,
    step_size: float,
    batch: int,
    weight: float,
    noise_std: float,
) -> None:
    """Move each trial's x in place, against g(x) + `weight` · x − `push`, less g(`anchor`) if that has any rows.

    g is the loss's gradient on the step's minibatch.
    """
    (trials, dim), width, sampled = action.shape, features.shape[1], batch < len(targets)
    scores, chosen = np.empty((batch, dim // width)), np.empty(batch, np.int64)
    rows, wanted = (np.empty((batch, width)), np.empty(batch)) if sampled else (features, targets)
    gradient, anchored = np.empty(dim), np.empty(dim)
    for trial in range(trials):
        x, pushed = action[trial], push[trial]
        for _ in range(steps):
            if sampled:
                draw_rows(states, trial, order, chosen)
                for k in range(batch):
                    wanted[k], source, row = targets[chosen[k]], features[chosen[k]], rows[k]
                    for place in range(width):
                        row[place] = source[place]
            loss_gradient(rows, wanted, x.reshape(width, -1), scores, gradient.reshape(width, -1))
            if len(anchor):
                loss_gradient(rows, wanted, anchor[trial].reshape(width, -1), scores, anchored.reshape(width, -1))
                for place in range(dim):
                    gradient[place] -= anchored[place]
            for place in range(dim if noise_std else 0):
                gradient[place] += noise_std * _normal(states, trial)
            for place in range(dim):
                x[place] -= step_size * (gradient[place] + weight * x[place] - pushed[place])
