"""The check of the equilibrium that a Python game claims."""

from contextlib import suppress

import numpy as np

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import short
from mpfl_sim.base.user_code import Mistake
from mpfl_sim.games.base import Game

_MOST_NEWTON_DIM = 200
_DRAWS, _DRAWS_TO_REFUSE = 256, 4096
_STANDARD_ERRORS = 6  # a study checks a game hundreds of times, and must never refuse a true one
_WITHOUT_EPSILON = 1e-2  # of the first error
_ROUND_OFF = 1e-24


def _beyond_noise(game: Game, joint: np.ndarray, draws: int) -> np.ndarray:
    """The residual of the mean gradient, less all that the noise could explain."""
    total, squares = np.zeros((2, len(joint)))
    for _ in range(draws):
        gradient = game.field(joint[None])[0]
        total, squares = total + gradient, squares + gradient**2
    mean = total / draws
    margin = _STANDARD_ERRORS * np.sqrt(np.maximum(squares / draws - mean**2, 0) / draws)
    residual = joint - game.feasible(joint - mean)
    if game.constrained:  # a projection may carry one coordinate's noise into another
        margin = np.concatenate([np.full(len(margin[b]), np.linalg.norm(margin[b])) for b in game.blocks])
    return np.sign(residual) * np.maximum(abs(residual) - margin, 0)


def _gap(game: Game, negligible: float, draws: int) -> float:
    """About the squared distance from the claimed equilibrium to the true one."""
    claimed = game.equilibrium
    there = game.residuals(claimed[None])[0] if game.has_exact else _beyond_noise(game, claimed, draws)
    if not there.any():
        return 0.0
    change = game.residuals(np.tile(game.start, (1 if game.has_exact else 32, 1))).mean(axis=0) - there
    # At the slope that the residual has between the start and the claim.
    gap = float(there @ there * (game.distance / (change @ change) if change.any() else 1))
    if game.has_exact and gap > 1e-8 * negligible and len(claimed) <= _MOST_NEWTON_DIM:
        with suppress(Mistake, np.linalg.LinAlgError):  # a Newton step also sees the game's flat directions
            move = np.linalg.solve(game.jacobian(), there)
            return float(move @ move) if np.isfinite(move).all() else gap
    return gap


def check_equilibrium(game: Game, epsilon: float | None, scale: float) -> Note | None:
    """Refuse one that is off by more than ε, and warn of one that is off by a hundredth of it.

    Errors are squared distances over `scale`.
    """
    limit = epsilon * scale if epsilon else _WITHOUT_EPSILON * (game.distance or 1)
    limit = max(limit, _ROUND_OFF * (game.distance + game.equilibrium @ game.equilibrium))
    try:
        gap = _gap(game, limit, _DRAWS)
        if gap > limit / 100 and not game.has_exact:
            gap = _gap(game, limit, _DRAWS_TO_REFUSE)
    except Mistake as mistake:
        if mistake.numerical:  # as for x / |x| at 0
            return Note("equilibrium-unchecked", f"The game's equilibrium could not be checked: {mistake}")
        mistake.when("round 0, at the check of the equilibrium")
        raise
    off = f"the true one lies at an error of about {short(gap / scale)} from it"
    if gap > limit:
        raise InputError(
            f"this is not an equilibrium: the gradient does not vanish there, and {off}. "
            "Correct it, or remove it, and the error will be the residual.",
            "equilibrium",
        )
    if gap > limit / 100:
        return Note("equilibrium-off", f"The game's equilibrium is a little off: {off}. Give more digits.")
    return None
