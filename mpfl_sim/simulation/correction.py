"""Learning the correction with which the formula takes the times that packets took, on the same draws."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from operator import itemgetter

import numpy as np

from mpfl_sim.network.corrected import POOLED, Corrected, Correction, Guide, Pair
from mpfl_sim.network.transports import PACKET
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.simulation.opening import EVENT_S, Opening, on
from mpfl_sim.simulation.probe import FEWEST_TURNS, MOST_TURNS, Probe

_CHANNEL_PASSES, _PACE_PASSES = 2, 4
RESERVE_S = 4 * EVENT_S * (_CHANNEL_PASSES + _PACE_PASSES)  # the work of all the passes, for each message
_MOST_TIMELINES = 16
_CLOSE, _POOR = 0.003, 0.04  # of the pace
_LEAST_FACTOR = 0.05


def learn(deployment: Deployment, probe: Probe, gradients: float, budget_s: float) -> Correction:
    """The formula halves an idle window at a stroke, so its pace can leap over the packets'. Then it does without."""
    truths = _timelines(deployment, probe, gradients, budget_s)
    if not truths[0].trips:
        return Correction()
    fit = _Fit(deployment, truths, gradients, budget_s)
    tries = [fit.run(restarts=True)]
    if tries[0][0] > _POOR and truths[0].layout.restarts:
        tries.append(fit.run(restarts=False))
    return min(tries, key=itemgetter(0))[1]


class _Fit:
    def __init__(self, deployment: Deployment, truths: list[Opening], gradients: float, budget_s: float) -> None:
        self._deployment, self._gradients, self._left_s = deployment, gradients, budget_s
        self._timelines, self._ends, self._group = len(truths), _stages(truths[0]), _Groups(deployment)
        self._means, self._pace = _means(truths, self._ends, self._group), _pace(truths, self._ends)
        self._groups = {trip.pair: self._group(trip.pair) for truth in truths for trip in truth.trips}

    def run(self, restarts: bool) -> tuple[float, Correction]:
        """First each channel gets its mean time. But a round waits for the unluckiest, so then all get the pace.

        Returns the share by which that is still off, too.
        """
        factors, scales = [dict.fromkeys(means, 1.0) for means in self._means], np.ones(len(self._ends))
        for _ in range(_CHANNEL_PASSES):
            found = _means(self._play(self._correction(factors, scales, restarts)), self._ends, self._group)
            for own, wanted, got in zip(factors, self._means, found, strict=True):
                own |= {key: max(own[key] * wanted[key] / got[key], _LEAST_FACTOR) for key in own if got.get(key)}
        best, before = (np.inf, self._correction(factors, scales, restarts)), None
        for _ in range(_PACE_PASSES):
            if not (played := self._play(tried := self._correction(factors, scales, restarts))) or not self._pace.all():
                break
            misses = self._pace - (pace := _pace(played, self._ends))
            # The last stage stands for all the rounds to come.
            miss = max(abs(misses).sum() / self._pace.sum(), abs(misses[-1]) / self._pace[-1])
            best = min(best, (miss, tried), key=itemgetter(0))
            network_s, whole_s = np.sum([(own.marks[-1].network_s, own.marks[-1].time) for own in played], axis=0)
            if miss < _CLOSE or not network_s:
                break
            slopes = network_s / whole_s * pace.clip(1e-300) / scales
            if before:  # a steeper secant means that the last step went too far
                moved = scales - before[0]
                slopes = np.maximum(slopes, np.divide(pace - before[1], moved, out=0 * pace, where=moved != 0))
            before, scales = (scales, pace), (scales + misses / slopes).clip(scales / 2, 3 * scales)
        return best

    def _correction(self, factors: list[dict[Pair, float]], scales: np.ndarray, restarts: bool) -> Correction:
        stages = [{key: scale * own[key] for key in own} for own, scale in zip(factors, scales.tolist(), strict=True)]
        by_pair = [{pair: own[key] for pair, key in self._groups.items() if key in own} for own in stages]
        by_pair = [own | pairs for own, pairs in zip(stages, by_pair, strict=True)]  # for those not yet drawn
        return Correction(self._ends[:-1], by_pair, [float(np.median([*own.values()])) for own in stages], restarts)

    def _play(self, correction: Correction) -> list[Opening]:
        """Nothing once the budget is spent, as it may be where the formula follows each change of a trace."""
        openings, carrier = [], partial(Corrected, Guide(correction))
        for trial in range(self._timelines):
            openings.append(opening := Opening(self._deployment, trial, self._gradients, carrier))
            done = opening.play(self._ends[-1], self._left_s)
            self._left_s -= opening.work_s
            if not done:
                return []
        return openings


def _timelines(deployment: Deployment, probe: Probe, gradients: float, budget_s: float) -> list[Opening]:
    """The probe's, and where luck has a part, others as long. Their luck stays in every timeline's time."""
    truths = [first := probe.play()]
    count, lucky = len(first.trips), deployment.random or first.layout.lossy
    searching, each_s = deployment.packet_budget < 1, first.work_s + RESERVE_S * count
    turns = 4 * FEWEST_TURNS if searching and not probe.restless else MOST_TURNS
    while lucky and count and len(truths) < min(_MOST_TIMELINES, turns / first.turns):
        left_s = budget_s - sum(truth.work_s + RESERVE_S * count for truth in truths)
        if left_s < each_s or not (other := Opening(on(PACKET, deployment), len(truths), gradients)).play(
            count, left_s
        ):
            break
        truths.append(other)
    return truths


def _stages(opening: Opening) -> list[int]:
    """The arrivals with which they end. Each is as long as all before it, and gives most channels a message."""
    marks, least = opening.marks, opening.width / 2
    ends, number = [marks[-1].arrivals], len(marks) - 1
    while number:
        number //= 2
        if least <= marks[number].arrivals <= ends[0] - least:
            ends.insert(0, marks[number].arrivals)
    return ends


class _Groups:
    """Players whose links or sizes are drawn anew for each timeline share their factors."""

    def __init__(self, deployment: Deployment) -> None:
        def drawn(trial: int) -> np.ndarray:
            keys = ("latency", "uplink", "downlink", "loss", "action_size")
            return np.array([deployment.fleet.settings(key, deployment.seed, trial).values for key in keys])

        first, self._pooled = drawn(0), np.zeros(len(deployment.sites), bool)
        for trial in range(1, 8 if deployment.random else 1):
            self._pooled[: first.shape[1]] |= (drawn(trial) != first).any(axis=0)

    def __call__(self, pair: Pair) -> Pair:
        return POOLED if self._pooled[pair[0]] else pair[0], POOLED if self._pooled[pair[1]] else pair[1]


def _means(openings: Sequence[Opening], ends: list[int], group: _Groups) -> list[dict[Pair, float]]:
    """The mean time of each group's messages, in each stage."""
    means = []
    for start, end in pairwise([0, *ends]):
        seconds = defaultdict(list)
        for trip in (trip for opening in openings for trip in opening.trips[start:end]):
            seconds[group(trip.pair)].append(trip.seconds)
        means.append({key: sum(own) / len(own) for key, own in seconds.items()})
    return means


def _pace(openings: Sequence[Opening], ends: list[int]) -> np.ndarray:
    """The time that each stage takes, over all the timelines."""
    times = [[own.trips[min(end, len(own.trips)) - 1].arrived_at for end in ends] for own in openings if own.trips]
    return np.diff(np.sum(times, axis=0), prepend=0.0) if times else np.zeros(len(ends))
