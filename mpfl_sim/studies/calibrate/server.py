"""The server's links, which show where players are slower together than they are in turn."""

from dataclasses import replace
from math import inf

import numpy as np

from mpfl_sim.evaluation.pilot import DOWN, UP
from mpfl_sim.network.layout import Access, Setting
from mpfl_sim.scenario.network import ServerSpec
from mpfl_sim.studies.calibrate.fit import Fit
from mpfl_sim.studies.calibrate.pilot import Pilot

LINKS = ("downlink", "uplink")  # that carry the uploads, and the downloads
_WAYS = [UP, DOWN]
_ABOVE_PEAK = (0.8, 0.95, 1.03, 1.08, 1.15, 1.3, 1.6, 2.0, 3.0)
_CLEAR, _LEAST_GAIN = 0.5, 0.015  # a rate must leave at most this share of the error, and remove at least so much
_CLEAR_QUEUE, _LEAST_QUEUE_GAIN = 0.8, 0.004
_HIDDEN = 0.95  # of the server's rate. A player that seems this fast may be any faster
_FULL = 0.01  # the share of their time that the server's link costs transfers which fill it
_QUEUES = (64, 256, 32, 128, 16, 512)  # in packets. Where the budget is short, the first ones are tried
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


def peaks(pilot: Pilot) -> np.ndarray:
    """The rates that the server's links are seen to have reached. It takes two rounds, as one may be a stray."""
    found = np.zeros(len(_WAYS))
    for way in _WAYS:
        seconds = np.ma.masked_invalid(pilot.seconds[way])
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


class ServerFit:
    """It judges by each round's longest and mean transfer. Who wins at a full queue is mostly luck."""

    def __init__(self, fit: Fit, spec: ServerSpec) -> None:
        self._fit, self._spec, self._judged = fit, spec, fit.pilot.in_crowd.copy()

    def run(self) -> np.ndarray:
        """Sets `fit.server`. Returns, for each direction, whether the players fill its link."""
        fit, given = self._fit, self._fit.server
        rates, before = self._best_rates(), self._losses(given, True)[0]
        after = self._losses(_with(given, rates), True)[0]
        # A shallow queue may leave much to explain, so the verdict comes after the queues.
        likely = after < before - _LEAST_GAIN / 2
        rates = np.where(likely, rates, rates_of(given))
        free, fit.server = fit.free.copy(), _with(given, rates)
        full = self._fills()
        self._set_aside_the_hidden(rates, full)
        if fit.packet_plays and full.any():
            fit.server = self._with_queues(likely, full)
        self._judged = fit.pilot.in_crowd
        after = self._losses(fit.server, True)[0]
        kept = ~likely | (after < np.minimum(_CLEAR * before, before - _LEAST_GAIN))
        queues = [(queues_of(fit.server) if kept[way] else queues_of(given))[way] for way in _WAYS]
        fit.server = _with(given, np.where(kept, rates_of(fit.server), rates_of(given)), queues)
        fit.free[:, np.flatnonzero(~kept)] = free[:, np.flatnonzero(~kept)]
        return self._fills()

    def _losses(self, server: Access, packets: bool) -> tuple[np.ndarray, np.ndarray]:
        """For each direction, the mean size of the errors, and the error of the long rounds."""
        logged = np.ma.array(self._fit.pilot.seconds, mask=~self._judged)
        played = np.ma.array(self._fit.seconds(server, packets), mask=~self._judged)
        longest = logged.max(axis=2)
        errors = np.ma.log(np.ma.stack([played.max(axis=2) / longest, played.sum(axis=2) / logged.sum(axis=2)]))
        losses = (abs(errors).mean(axis=0) * longest**0.5).sum(axis=1) / (longest**0.5).sum(axis=1)
        return losses.filled(0), ((errors[0] * longest).sum(axis=1) / longest.sum(axis=1)).filled(0)

    def _best_rates(self) -> np.ndarray:
        """By the formula. The directions hardly affect each other, so each play tries both."""
        server, peak = self._fit.server, peaks(self._fit.pilot).clip(1)
        best, least = peak.copy(), np.full(len(_WAYS), inf)

        def attempt(rates: np.ndarray) -> None:
            better = (losses := self._losses(_with(server, rates), False)[0]) < least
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

    def _set_aside_the_hidden(self, rates: np.ndarray, full: np.ndarray) -> None:
        """A player that fills the server's link alone shows that link, and not its own."""
        fit = self._fit
        hidden = (fit.rates(fit.values) > _HIDDEN * rates) & (fit.given_rates >= rates) & full
        fit.free[:, : len(_WAYS)] &= ~hidden
        self._judged = self._judged | (hidden.T[:, None] & fit.pilot.large)

    def _with_queues(self, loose: np.ndarray, full: np.ndarray) -> Access:
        """By packets. Where a rate is `loose`, it is corrected for each queue, since drops cost time too."""
        server, plays = self._fit.server, self._fit.packet_plays
        given = queues_of(server)
        sought = [bool(full[way]) and getattr(self._spec, f"{LINKS[way]}_queue") is None for way in _WAYS]
        tried: list[list[tuple[float, float, int | None]]] = [[] for _ in _WAYS]

        def attempt(queues: Queues) -> None:
            queues, rates = [queues[way] if sought[way] else given[way] for way in _WAYS], rates_of(server)
            for _ in range(2 if loose.any() else 1):
                losses, errors = self._losses(_with(server, rates, queues), True)
                for way in _WAYS:
                    tried[way].append((losses[way], rates[way], queues[way]))
                rates = rates * np.where(loose, np.exp(errors.clip(-0.1, 0.1)), 1)

        def best(way: int, among: slice = slice(None)) -> tuple[float, float, int | None]:
            return min(tried[way][among], key=lambda each: each[0])

        attempt(given)
        usual = [best(way) for way in _WAYS]
        if any(sought[way] and usual[way][0] > _LEAST_QUEUE_GAIN for way in _WAYS):
            for queue in _QUEUES[: plays // 3]:
                attempt([queue, queue])
            for step in (2**0.5, 2**0.25)[: max(plays // 3 - len(_QUEUES), 0)]:
                centres = [best(way)[2] for way in _WAYS]
                for factor in (step, 1 / step):
                    attempt([centre and round(factor * centre) for centre in centres])
        bars = [min(_CLEAR_QUEUE * loss, loss - _LEAST_QUEUE_GAIN) for loss, _, _ in usual]
        chosen = [best(way) if best(way)[0] < bars[way] else usual[way] for way in _WAYS]
        return _with(server, np.array([rate for _, rate, _ in chosen]), [queue for _, _, queue in chosen])
