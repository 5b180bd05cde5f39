"""The compiled losses of a linear model. One column of weights is a regression, and several are a softmax."""

import numpy as np

from mpfl_sim.base.compiled import compiled


@compiled
def _misfits(scores: np.ndarray, targets: np.ndarray) -> None:
    """Replace the scores by the mean loss's derivatives in them."""
    rows, classes = scores.shape
    for row in range(rows):
        if classes == 1:
            scores[row, 0] = (scores[row, 0] - targets[row]) / rows
            continue
        top, total = scores[row, 0], 0.0
        for k in range(1, classes):
            top = max(top, scores[row, k])
        for k in range(classes):
            scores[row, k] = np.exp(scores[row, k] - top)
            total += scores[row, k]
        share = 1 / (total * rows)
        for k in range(classes):
            scores[row, k] *= share
        scores[row, int(targets[row])] -= 1 / rows


@compiled
def loss_gradient(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray, scores: np.ndarray, out: np.ndarray
) -> None:
    """Write the mean loss's gradient into `out`. `scores` is scratch space, of rows by classes."""
    np.dot(features, weights, scores)
    _misfits(scores, targets)
    np.dot(features.T, scores, out)


@compiled
def _mistakes_and_loss(scores: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """Sums over the rows. A tie goes to the first class."""
    (rows, classes), wrong, loss = scores.shape, 0.0, 0.0
    for row in range(rows):
        if classes == 1:
            loss += (scores[row, 0] - targets[row]) ** 2 / 2
            continue
        best, total, label = 0, 0.0, int(targets[row])
        for k in range(1, classes):
            if scores[row, k] > scores[row, best]:
                best = k
        for k in range(classes):
            total += np.exp(scores[row, k] - scores[row, best])
        loss += np.log(total) + (scores[row, best] - scores[row, label])
        wrong += best != label or np.isnan(total)
    return wrong, loss


@compiled
def score_players(
    features: np.ndarray,
    targets: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    scored: np.ndarray,
    sums: np.ndarray,
) -> np.ndarray:
    """The mistakes and the summed loss, by trial and player, as `weights` are.

    `sums` holds those of the weights in `scored`, so only a player whose weights have changed is scored again.
    """
    trials, players, size = weights.shape
    for player in range(players):
        first, end = bounds[player], bounds[player + 1]
        for trial in range(trials if end > first else 0):
            new, old, changes = weights[trial, player], scored[trial, player], 0
            for place in range(size):
                changes += new[place] != old[place]
                old[place] = new[place]
            if changes:
                scores = np.dot(features[first:end], new.reshape(features.shape[1], -1))
                sums[trial, player, 0], sums[trial, player, 1] = _mistakes_and_loss(scores, targets[first:end])
    return sums.copy()
