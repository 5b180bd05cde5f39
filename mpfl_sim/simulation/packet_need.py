"""Whether a deployment needs packets, and what they would cost, from two turns of the formula. It loads no packets."""

from collections import Counter
from math import ceil, inf
from typing import NamedTuple, Self

from mpfl_sim.network.linux import HEADER_BYTES, INITIAL_WINDOW, SEGMENT_BYTES
from mpfl_sim.network.transports import TCP
from mpfl_sim.protocols.events import AccessChange, LinkEvent
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.simulation.opening import CONNECTION_S, Opening, on

# Seconds of one core, by packets. A segment takes from half of this, in a long train, to three times it.
MESSAGE_S, SEGMENT_S = 100e-6, 0.2e-6
_PREVIEW_S = 0.5
_NEGLIGIBLE = 0.02  # of a turn: the longest that a message can wait behind all the others
LONGEST_S = 86_400  # in a message that takes longer, each packet is sent hundreds of times


class Need(NamedTuple):
    exact: bool  # whether no queue can build and no window can fill, so that packets would show nothing new
    turn_s: float  # roughly the work of one message on each channel, by packets
    turn_rounds: float = 1.0
    round_time: float = 0.0  # simulated, by the formula

    @classmethod
    def of(cls, deployment: Deployment) -> Self:
        pairs = deployment.at_work if deployment.sync.places else len(deployment.first.pairs)
        preview = Opening(on(TCP, deployment)) if pairs * (CONNECTION_S + 3 * MESSAGE_S) < 20 * _PREVIEW_S else None
        if preview is None:
            return cls(False, 2 * MESSAGE_S * pairs)
        whole = preview.play(2 * preview.width, _PREVIEW_S)
        sizes = [*preview.largest.values()]
        turn_s = sum(MESSAGE_S * preview.layout.streams + size / SEGMENT_BYTES * SEGMENT_S for size in sizes)
        turn_s *= min(preview.width / (len(sizes) or 1), 1)
        if any(trip.seconds > LONGEST_S for trip in preview.trips):
            turn_s = inf
        if len(marks := preview.marks) < 2:
            return cls(False, turn_s)
        first, last, rounds = marks[0], marks[-1], len(marks) - 1
        turns = max(last.arrivals - first.arrivals, 1) / (preview.width or 1)
        exact = whole and _exact(deployment, preview, (last.time - first.time) / turns, turns)
        return cls(
            exact,
            turn_s * max(len(preview.trips) / 2.5 / (min(len(sizes), preview.width) or 1), 1),
            rounds / turns,
            last.time / rounds,
        )


def _exact(deployment: Deployment, preview: Opening, turn_time: float, turns: float) -> bool:
    layout, setup = preview.layout, deployment.first
    changing = any(isinstance(event, LinkEvent | AccessChange) for event in deployment.events)
    if layout.lossy or changing or layout.rates_vary:
        return False
    rates = layout.rates
    if min(rates) == inf and not any(trip.seconds for trip in preview.trips):
        return True  # there is no network to speak of
    if any(map(deployment.fleet.varies, ("action_size", "uplink", "downlink"))):
        return False
    # How many messages a channel can have under way: a relay passes on the actions of many.
    at_once = 2 if setup.neighbours or setup.schedule.overlaps else 1
    at_once *= len(setup.step_times) if turns > 2 and setup.neighbours else 1
    window, unseen = (
        min(INITIAL_WINDOW, (layout.window or inf) // SEGMENT_BYTES),
        max(preview.largest.values(), default=0),
    )
    if layout.control.rate_based:  # only a lone segment is sure not to wait for its pace
        window = 1
    packets, wire, room = Counter[int](), dict.fromkeys(range(len(rates)), 0.0), dict[int, float]()
    for channel in preview.channels:
        size = preview.largest.get((channel.source, channel.target), unseen)
        if (segments := at_once * (ceil(size / layout.streams / SEGMENT_BYTES) or 1)) > window:
            return False
        segments *= layout.streams
        links = layout.links(channel.source, channel.target)
        for link, queue in zip(links, layout.queues(links), strict=True):
            packets[link] += 2 * segments  # with the acknowledgements of the other direction
            wire[link] += at_once * size + HEADER_BYTES * segments
            room[link] = min(room.get(link, inf), queue or inf)
    limited = (link for link in packets if rates[link] < inf)
    return all(packets[link] <= room[link] and wire[link] / rates[link] <= _NEGLIGIBLE * turn_time for link in limited)
