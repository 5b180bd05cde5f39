"""Which values the log fixes: those that no others could stand in for, within the scatter of the fit."""

import numpy as np

from mpfl_sim.studies.calibrate.fit import KEYS, LATENCY, Fit
from mpfl_sim.studies.calibrate.pilot import SMALL_BYTES

_NUDGE = 0.25  # the share by which a value is bettered, to see what that does
_MOST_ERROR = 0.4  # the largest relative standard error of a value that counts as fixed
_LEAST_SCATTER = 0.003  # no clock or model is better than this
_ONE_SIZE = 1.2
_FILLED, _FAR_BELOW = 0.85, 0.55  # shares of a link's rate
_FASTER, _TELLING = 1.4, 0.03  # a rival rate, and the error that rules it out


def one_size(sizes: np.ndarray) -> bool:
    return not len(sizes) or bool(sizes.max() <= _ONE_SIZE * sizes.min())


def _standard_errors(effects: np.ndarray, scatter: float, rivals: np.ndarray) -> np.ndarray:
    """Each column's relative standard error, once the `rivals` have imitated what they can of its effect."""
    spreads = np.full(len(KEYS), np.inf)
    for key, effect in enumerate(effects.T):
        others = effects[:, rivals & (np.arange(len(KEYS)) != key)]
        own = effect - others @ np.linalg.lstsq(others, effect, rcond=None)[0]
        if abs(own).max() > _LEAST_SCATTER:
            spreads[key] = _NUDGE * scatter / np.linalg.norm(own)
    return np.where(spreads < _MOST_ERROR, spreads, np.inf)


def worth_fitting(fit: Fit) -> np.ndarray:
    """With one size of message, latency and rate can trade places. These are the keys that likely take the longer."""
    small = fit.largest.max(axis=1) <= SMALL_BYTES
    return small[:, None] == (np.arange(len(KEYS)) == LATENCY)


def weigh(fit: Fit, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each player and key: its relative standard error, infinite unless the log fixes it, and whether the log
    would fix it if those not `worth_fitting` were given."""
    # A rate that another limit hides may still sit just at that limit, where only a quicker one shows no effect.
    steps = -_NUDGE * fit.values
    steps[:, LATENCY] = _NUDGE * np.maximum(fit.values[:, LATENCY], 0.1 * fit.quickest)
    effects = fit.effects(steps, errors, fit.turns)
    spreads, given_others = np.full(steps.shape, np.inf), np.zeros(steps.shape, bool)
    worth = worth_fitting(fit)
    for player in np.flatnonzero(fit.free.any(axis=1)):
        seen, parts, varied = ~np.isnan(errors[:, :, player]), [], False
        for way, rounds in enumerate(seen):
            own = effects[way, rounds, player]
            # Equal messages differ only by the state of a connection, which is too little known to go by.
            alike = len(own) and one_size(fit.pilot.sizes[way, rounds, player])
            varied |= bool(len(own)) and not alike
            parts.append(np.broadcast_to(own.mean(axis=0), own.shape) if alike else own)
        own, misses = np.concatenate(parts), abs(errors[:, :, player][seen])
        spare = max(len(misses) - len(KEYS), 1) / len(misses)
        scatter = max(1.25 * float(misses.mean()) / spare**0.5, _LEAST_SCATTER)
        visible = np.isfinite(_standard_errors(own, scatter, np.zeros(len(KEYS), bool)))
        of_latency = np.arange(len(KEYS)) == LATENCY
        # One size could be all latency, with a rate that does not show, but as well the other way round.
        spreads[player] = _standard_errors(own, scatter, visible | of_latency) if varied else np.inf
        if (unfixed := np.isinf(spreads[player]))[LATENCY]:
            wanted = worth[player]
            given_others[player] = wanted & unfixed & np.isfinite(_standard_errors(own, scatter, visible & wanted))
    return spreads, given_others


def unfilled(fit: Fit) -> np.ndarray:
    """For each player and direction, whether all transfers stayed far below the rate, or a higher one fits too.

    A slow start that ends early looks like a slower link, and only packets show that.
    """
    pilot, values = fit.pilot, fit.values
    reached = np.where(pilot.large, pilot.sizes / pilot.seconds, 0).max(axis=1).T / fit.rates(values)
    doubted = fit.free[:, :LATENCY] & (reached < _FILLED)
    if not (fit.packet_plays and doubted.any()):
        return np.zeros_like(doubted)

    def misses() -> np.ndarray:
        errors = abs(np.log(fit.seconds(fit.server, True) / pilot.seconds))
        return np.ma.array(errors, mask=~(pilot.large & fit.used)).max(axis=1).filled(0).T

    own = misses()
    fit.values = values / np.pad(np.where(doubted, _FASTER, 1), ((0, 0), (0, 1)), constant_values=1)
    rival, fit.values = misses(), values
    return doubted & ((reached < _FAR_BELOW) | (rival < 2 * own + _TELLING))
