"""Learning the correction with which the formula takes the times that packets took, on the same draws."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from mpfl_sim.network.corrected import Corrected, Correction, Guide, Pair
from mpfl_sim.network.transports import PACKET
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.simulation.opening import EVENT_S, Opening, on
from mpfl_sim.simulation.probe import FEWEST_TURNS, MOST_TURNS, Probe

_CHANNEL_PASSES, _PACE_PASSES = 2, 4
RESERVE_S = 3 * EVENT_S * (_CHANNEL_PASSES + _PACE_PASSES)  # the work of all the passes, for each message
_MOST_TIMELINES = 16
_CLOSE = 0.002  # of the pace
_LEAST_FACTOR = 0.05


def learn(deployment: Deployment, probe: Probe, gradients: float, budget_s: float) -> Correction:
    """First each channel gets its mean time. But a round waits for the unluckiest, so then all get the rounds' pace."""
    truths = _timelines(deployment, probe, gradients, budget_s)
    if not (count := len(truths[0].trips)):
        return Correction()
    ends, group = _stages(truths[0]), _Groups(deployment)
    wanted, wanted_pace = _means(truths, ends, group), _pace(truths, ends)
    factors = [dict.fromkeys(means, 1.0) for means in wanted]
    pairs = dict.fromkeys(trip.pair for truth in truths for trip in truth.trips)

    def correction(scales: np.ndarray) -> Correction:
        stages = [{key: scale * own[key] for key in own} for own, scale in zip(factors, scales.tolist(), strict=True)]
        by_pair = [{pair: own[key] for pair in pairs if (key := group(pair)) in own} for own in stages]
        return Correction(ends[:-1], by_pair, [float(np.median([*own.values()])) for own in stages])

    def play(tried: Correction) -> list[Opening]:
        carrier = partial(Corrected, Guide(tried))
        openings = [Opening(deployment, trial, gradients, carrier) for trial in range(len(truths))]
        return openings if all(opening.play(count, budget_s / 4 / len(truths)) for opening in openings) else []

    scales = np.ones(len(ends))
    for _ in range(_CHANNEL_PASSES):
        for own, want, got in zip(factors, wanted, _means(play(correction(scales)), ends, group), strict=True):
            own |= {key: max(own[key] * want[key] / got[key], _LEAST_FACTOR) for key in own if got.get(key)}
    best = np.inf, scales
    for _ in range(_PACE_PASSES):
        if not (played := play(correction(scales))) or not wanted_pace.all():
            break
        misses = wanted_pace - _pace(played, ends)
        # The last stage stands for all the rounds to come.
        miss = abs(misses).sum() / wanted_pace.sum() + abs(misses[-1]) / wanted_pace[-1]
        best = min(best, (miss, scales), key=lambda tried: tried[0])
        share = sum(own.marks[-1].network_s for own in played) / (sum(own.marks[-1].time for own in played) or 1)
        if miss < 2 * _CLOSE or not share:
            break
        scales = scales * (1 + misses / (share * (wanted_pace - misses).clip(1e-300))).clip(0.5, 3)
    return correction(best[1])


def _timelines(deployment: Deployment, probe: Probe, gradients: float, budget_s: float) -> list[Opening]:
    """The probe's, and where luck has a part, others as long."""
    truths = [first := probe.play()]
    count, lucky = len(first.trips), deployment.random or first.layout.lossy
    turns, each_s = MOST_TURNS if probe.restless else 4 * FEWEST_TURNS, first.work_s + RESERVE_S * count
    while lucky and count and len(truths) < min(_MOST_TIMELINES, turns / first.turns):
        left_s = budget_s - sum(truth.work_s + RESERVE_S * count for truth in truths)
        if left_s < each_s or not (other := Opening(on(PACKET, deployment), len(truths), gradients)).play(count, left_s):
            break
        truths.append(other)
    return truths


def _stages(opening: Opening) -> list[int]:
    """The arrivals with which they end. Each is as long as all before it, and gives most channels a message."""
    marks, least = opening.marks, len(opening.channels) / 2
    ends, number = [marks[-1].arrivals], len(marks) - 1
    while number:
        number //= 2
        if least <= marks[number].arrivals <= ends[0] - least:
            ends.insert(0, marks[number].arrivals)
    return ends


class _Groups:
    """Players whose links or sizes are drawn anew for each timeline share their factors."""

    def __init__(self, deployment: Deployment) -> None:
        def drawn(trial: int) -> list[tuple[float, ...]]:
            setup = deployment.setup(trial)
            nodes = zip(setup.layout.nodes, setup.action_sizes, strict=False)
            return [(n.latency.value, n.uplink.value, n.downlink.value, n.loss.value, size.value) for n, size in nodes]

        draws = zip(*map(drawn, range(8 if deployment.random else 1)), strict=True)
        self._pooled = {player for player, own in enumerate(draws) if len(set(own)) > 1}

    def __call__(self, pair: Pair) -> Pair:
        return -1 if pair[0] in self._pooled else pair[0], -1 if pair[1] in self._pooled else pair[1]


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
