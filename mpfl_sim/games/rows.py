"""Rows of data, and how they are dealt to players and to the test."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

_MOST_EXACT = 400  # the side of a Gram matrix, up to which all its eigenvalues are found


class Rows(NamedTuple):
    """Player i has those from `bounds[i]` to `bounds[i + 1]`. The last feature is 1, for the intercept."""

    features: np.ndarray
    targets: np.ndarray  # a number to predict, or that of a class
    bounds: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.bounds)

    def of(self, player: int) -> tuple[np.ndarray, np.ndarray]:
        own = slice(*self.bounds[player : player + 2])
        return self.features[own], self.targets[own]

    def pooled(self) -> "Rows":
        """As those of one player."""
        return self._replace(bounds=self.bounds[[0, -1]])

    def spectra(self) -> np.ndarray:
        """For each player, a lower bound on the eigenvalues of XᵀX / rows, and the largest of them."""
        return np.array([_extremes(self.features[first:end]) for first, end in pairwise(self.bounds)])


def _extremes(features: np.ndarray) -> tuple[float, float]:
    rows, width = features.shape
    if min(rows, width) > _MOST_EXACT:
        from scipy.sparse.linalg import svds

        start = np.random.default_rng(0).standard_normal(min(rows, width))
        return 0.0, svds(features, 1, tol=1e-3, v0=start, return_singular_vectors=False)[0] ** 2 / rows
    values = np.linalg.eigvalsh(features.T @ features if width <= rows else features @ features.T) / rows
    return values[0] if width <= rows and values[0] > 1e-12 * values[-1] else 0.0, values[-1]


def deal(
    strata: np.ndarray, players: int, alpha: float | None, may_train: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each row's player. Every player gets one row that `may_train`, and then a share of the rest.

    The shares are even or, with `alpha`, drawn for each stratum from a Dirichlet distribution (Hsu et al., 2019).
    """
    order, owners = rng.permutation(len(strata)), np.empty(len(strata), int)
    firsts = np.flatnonzero(may_train[order])[:players]
    owners[order[firsts]], rest = np.arange(players), np.delete(order, firsts)
    if alpha is None:
        owners[rest] = np.arange(len(rest)) % players
        return owners
    for stratum in np.unique(strata):
        own = rest[strata[rest] == stratum]
        ends = np.round(rng.dirichlet(np.full(players, alpha)).cumsum() * len(own))
        owners[own] = np.searchsorted(ends[:-1], np.arange(len(own)), side="right")
    return owners


def hold_out(owners: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Which rows are for the test: that share of each player's, but never all of them."""
    order, counts = rng.permutation(len(owners)), np.bincount(owners)
    order = order[np.argsort(owners[order], kind="stable")]
    places = np.empty(len(owners), int)
    places[order] = np.arange(len(owners)) - np.repeat(counts.cumsum() - counts, counts)
    return places < np.minimum(np.floor(share * counts + 0.5), counts - 1)[owners]
