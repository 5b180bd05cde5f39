"""The server's links, which show where players are slower together than they are in turn."""

from dataclasses import replace
from itertools import product
from math import inf
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mpfl_sim.evaluation.pilot import DOWN, UP
from mpfl_sim.network.layout import Access, Setting
from mpfl_sim.network.linux import HEADER_BYTES, SEGMENT_BYTES
from mpfl_sim.scenario.network import ServerSpec
from mpfl_sim.studies.calibrate.fit import LATENCY, Fit
from mpfl_sim.studies.calibrate.pilot import Pilot

LINKS = ("downlink", "uplink")  # that carry the uploads, and the downloads
_WAYS = [UP, DOWN]
_ABOVE_PEAK = (0.8, 0.95, 1.03, 1.08, 1.15, 1.3, 1.6, 2.0, 3.0)
_CLEAR, _LEAST_GAIN = 0.5, 0.015  # a rate must leave at most this share of the error, and remove at least so much
_CLEAR_QUEUE, _LEAST_QUEUE_GAIN = 0.9, 0.004
_HOPELESS = 3  # times the error without drops. A queue that does so badly is too short, and so is any shorter one
_HIDDEN = 0.95  # of the server's rate. A player that seems this fast may be any faster
_FULL = 0.01  # the share of their time that the server's link costs transfers which fill it
_SUSPECT = 0.02  # an error in a player's own turn, which drops at the server's link may have caused
_QUEUES = (64, 256, 128, 32, 91, 45, 181, 362, 23, 512, 16)  # in packets. A short budget tries only the first
_NUDGES = (1.0, 1.004, 0.996, 1.008)  # of the rates: enough to change who loses a packet
Queues = list[int | None]


def rates_of(server: Access) -> np.ndarray:
    """In bytes a second, by the direction of the transfers."""
    return np.array([getattr(server, link).value for link in LINKS])


def queues_of(server: Access) -> Queues:
    return [server.queues[1], server.queues[0]]


def _with(server: Access, rates: np.ndarray, queues: Queues | None = None) -> Access:
    down, up = queues or queues_of(server)
    assert down
    return replace(server, downlink=Setting(float(rates[UP])), uplink=Setting(float(rates[DOWN])), queues=(up, down))


def peaks(pilot: Pilot, latencies: np.ndarray | float = 0.0) -> np.ndarray:
    """The rates that the server's links are seen to have reached. It takes two rounds, as one may be a stray."""
    found = np.zeros(len(_WAYS))
    for way in _WAYS:
        seconds = np.ma.masked_invalid(np.maximum(pilot.seconds[way] - latencies, 0.8 * pilot.seconds[way]))
        sizes, starts = np.ma.array(pilot.sizes[way], mask=seconds.mask), pilot.starts(way)
        starts = np.ma.array(starts, mask=seconds.mask)
        whole = sizes.sum(axis=1) / ((starts + seconds).max(axis=1) - starts.min(axis=1))
        rates = np.fmax(whole.filled(0), (sizes / seconds).max(axis=1).filled(0))
        found[way] = np.sort(np.append(rates, 0))[-2]
    return found


def unbound(server: Access, pilot: Pilot) -> Access:
    """Without any limit that the log has passed."""
    rates = rates_of(server)
    return _with(server, np.where(peaks(pilot) > 1.05 * rates, inf, rates))


class Guess(NamedTuple):
    """At the link of one direction."""

    score: float
    rate: float
    queue: int | None
    free: np.ndarray  # the players whose own rates show


class ServerFit:
    """Without drops the directions hardly affect each other, so each play tries a rate for both."""

    def __init__(self, fit: Fit, spec: ServerSpec) -> None:
        self._fit, self._spec = fit, spec

    def run(self) -> np.ndarray:
        """Sets `fit.server`. Returns, for each direction, whether the players fill its link."""
        fit, given, free = self._fit, self._fit.server, self._fit.free.copy()
        rates, before = self._best_rates(), self._losses(given, True)
        # A shallow queue may leave much to explain, so the verdict comes after the queues.
        likely = self._losses(_with(given, rates), True) < before - _LEAST_GAIN / 2
        fit.server = _with(given, rates := np.where(likely, rates, rates_of(given)))
        full = self._fills()
        # A player that fills the server's link alone shows that link, and not its own.
        may_hide = (fit.given_rates >= rates) & full
        fit.free[:, _WAYS] &= ~(may_hide & (fit.rates(fit.values) > _HIDDEN * rates))
        if fit.packet_plays and full.any():
            # The server's link also paces a lone player's packets, so its own rate may have been off without it.
            misses = np.where(fit.pilot.large, abs(fit.polish()), np.nan)
            suspects = may_hide & (misses > _SUSPECT).any(axis=1).T & (3 * fit.rates(fit.values) > rates)
            self._seek_queues(likely, full, suspects & fit.free[:, _WAYS])
        clear = self._losses(fit.server, True) < np.minimum(_CLEAR * before, before - _LEAST_GAIN)
        kept = clear | ~likely
        queues = [queues_of(fit.server if kept[way] else given)[way] for way in _WAYS]
        fit.server = _with(given, np.where(kept, rates_of(fit.server), rates_of(given)), queues)
        fit.free[:, _WAYS] = np.where(kept, fit.free[:, _WAYS], free[:, _WAYS])
        return self._fills()

    def _losses(self, server: Access, packets: bool) -> np.ndarray:
        """For each direction, the error of the crowds' longest and mean transfers. Who wins is mostly luck."""
        apart = ~self._fit.pilot.in_crowd
        logged = np.ma.array(self._fit.pilot.seconds, mask=apart)
        played = np.ma.array(self._fit.seconds(server, packets), mask=apart)
        longest = logged.max(axis=2)
        errors = np.ma.log(np.ma.stack([played.max(axis=2) / longest, played.sum(axis=2) / logged.sum(axis=2)]))
        return ((abs(errors).mean(axis=0) * longest**0.5).sum(axis=1) / (longest**0.5).sum(axis=1)).filled(0)

    def _best_rates(self) -> np.ndarray:
        """By the formula."""
        server, peak = self._fit.server, peaks(self._fit.pilot).clip(1)
        best, least = peak.copy(), np.full(len(_WAYS), inf)

        def attempt(rates: np.ndarray) -> None:
            better = (losses := self._losses(_with(server, rates), False)) < least
            best[better], least[better] = rates[better], losses[better]

        for factor in _ABOVE_PEAK:
            attempt(factor * peak)
        for step in 0.12 / 2 ** np.arange(8):
            for rates in (best * (1 + step), best / (1 + step)):
                attempt(rates)
        return best

    def _fills(self) -> np.ndarray:
        fit, crowd = self._fit, self._fit.pilot.in_crowd
        if np.isinf(rates_of(fit.server)).all():
            return np.zeros(len(_WAYS), bool)
        ample = _with(fit.server, np.full(len(_WAYS), inf))
        limited, free = (np.where(crowd, fit.seconds(each, False), 0).sum(axis=(1, 2)) for each in (fit.server, ample))
        return limited > (1 + _FULL) * free

    def _score(self, server: Access, plays: int) -> tuple[np.ndarray, np.ndarray]:
        """For each direction: how badly a few plays by packets forecast the log, and by how much they are too slow.

        Drops make the times chaotic, and a plain error would then favour a queue too deep to drop. The continuous
        ranked probability score takes off half of the plays' own differences, which is fair to both.
        """
        fit, rates, large = self._fit, rates_of(server), self._fit.pilot.large
        played = [fit.seconds(_with(server, nudge * rates), True) for nudge in _NUDGES[:plays]]
        seconds = np.ma.masked_invalid(np.where(large, [fit.pilot.seconds, *played], np.nan))
        scores = np.zeros(len(_WAYS))
        for times in (seconds.reshape(plays + 1, len(_WAYS), -1), seconds.max(axis=3)):
            errors, weights = np.ma.log(times[1:] / times[0]), times[0] ** 0.5
            spread = abs(errors[:, None] - errors).sum(axis=(0, 1)) / max(plays * (plays - 1), 1)
            scores += (((abs(errors).mean(axis=0) - spread / 2) * weights).sum(axis=1) / weights.sum(axis=1)).filled(0)
        crowds = np.ma.masked_where(np.broadcast_to(~fit.pilot.in_crowd, seconds.shape), seconds)
        totals = (crowds.mean(axis=3) + crowds.max(axis=3)).sum(axis=2)
        slowness = np.ma.log(totals[1:].mean(axis=0) / totals[0]).filled(0)
        return scores / 2 + abs(slowness) / 2, slowness  # over a long job, chance cancels and a bias does not

    def _seek_queues(self, loose: np.ndarray, full: np.ndarray, suspects: np.ndarray) -> None:
        """Where a rate is `loose`, it is corrected for each queue, since drops cost time too."""
        fit, server = self._fit, self._fit.server
        given, shown = queues_of(server), fit.free[:, _WAYS]
        sought = [bool(full[way]) and getattr(self._spec, f"{LINKS[way]}_queue") is None for way in _WAYS]
        choices = [shown, shown & ~suspects] if suspects.any() and fit.packet_plays > 30 else [shown]
        tries = (3 if fit.packet_plays > 100 else 2) if loose.any() else 1
        share = fit.packet_plays // (tries * len(choices))
        plays = min(max(share // len(_QUEUES), 2), len(_NUDGES))
        # The formula takes the cost of drops for a lower rate, but no link is slower than it was seen to be.
        lowest = peaks(fit.pilot, fit.values[:, LATENCY]) * (1 + HEADER_BYTES / SEGMENT_BYTES)
        server = _with(server, np.where(loose, np.maximum(rates_of(server), lowest), rates_of(server)))

        def attempt(guesses: list[Guess], moving: np.ndarray) -> list[Guess]:
            rates, queues = np.array([guess.rate for guess in guesses]), [guess.queue for guess in guesses]
            fit.free[:, _WAYS], tried = np.column_stack([guess.free for guess in guesses]), []
            for _ in range(tries if moving.any() else 1):
                scores, slowness = self._score(_with(server, rates, queues), plays)
                tried.append([guesses[way]._replace(score=scores[way], rate=rates[way]) for way in _WAYS])
                rates = np.where(moving, np.maximum(rates * np.exp(slowness.clip(-0.2, 0.2)), lowest), rates)
            return [min(own, key=attrgetter("score")) for own in zip(*tried, strict=True)]

        chosen = attempt([Guess(inf, rates_of(server)[way], given[way], shown[:, way]) for way in _WAYS], loose)
        # Drops stagger the downloads, and with them the uploads that follow. So the downloads' queue comes first.
        for way in (way for way in (DOWN, UP) if full[way] and chosen[way].score > _LEAST_QUEUE_GAIN):
            usual, best, too_short = chosen[way], chosen[way], 0
            queues = (given[way], *_QUEUES[: max(share // plays, 1) if sought[way] else 0])
            for queue, free in product(queues, choices):
                if (queue or inf) > too_short:
                    chosen[way] = best._replace(queue=queue, free=free[:, way])
                    guess = attempt(chosen, loose & (np.array(_WAYS) == way))[way]
                    if queue != usual.queue and free is shown and guess.score > _HOPELESS * usual.score:
                        too_short = queue or 0
                    best = min(best, guess, key=attrgetter("score"))
            clear = best.score < min(_CLEAR_QUEUE * usual.score, usual.score - _LEAST_QUEUE_GAIN)
            chosen[way] = best if clear else usual
        fit.free[:, _WAYS] = np.column_stack([guess.free for guess in chosen])
        fit.server = _with(server, np.array([guess.rate for guess in chosen]), [guess.queue for guess in chosen])
