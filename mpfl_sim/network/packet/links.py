"""Links and their queues. A packet waits its turn, goes on the wire, and then takes the hop's delay.

On a fast route, segments that are sent back to back move as one train, and get one acknowledgement, as Linux's offloads
have it (TSO and GRO). A train comes to a link when its last segment does.
"""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.linux import BURST_SEGMENTS, HEADER_BYTES, SEGMENT_BYTES
from mpfl_sim.network.packet.alarms import set_alarm
from mpfl_sim.network.packet.fields import TICK_S, Record
from mpfl_sim.network.packet.tables import HOP_DONE, LINK_DONE, NO_LIMIT, NONE, PACKETS, Tables, give_back, in_ticks

_FULL_BYTES = SEGMENT_BYTES + HEADER_BYTES
# A host takes this long over each packet of a burst, and a modem's queue drains meanwhile. It is the median gap
# between the packets of a burst that Linux wrote to the testbed's device.
_HOST_PACKET_S = round(2.5e-6 / TICK_S) * TICK_S
_HOST_LEAD = 4  # on a link over 1.2 Gbit/s it is taken to be still so many times as fast, or the queue would never fill
_TRAIN_S = 1 / 4000  # a train holds what its slowest link carries between two interrupts of a busy network card
_SHORTEST_TRAIN = 4  # so below about 200 Mbit/s every packet moves alone
_TRAINS_IN_A_QUEUE = 16  # at least, or whole trains would decide what is dropped


@part
def longest_train(net: Tables, hop_number: int) -> int:
    """For the route that starts with this hop."""
    longest = float(BURST_SEGMENTS)
    while hop_number != NONE:
        hop = net.hops[hop_number]
        link = net.links[hop.link]
        by_rate = 1.0 if link.traced else link.rate * _TRAIN_S / _FULL_BYTES
        longest = min(longest, by_rate, hop.limit / _TRAINS_IN_A_QUEUE)
        hop_number = hop.next
    return int(longest) if longest >= _SHORTEST_TRAIN else 1


@part
def _append(packets: np.ndarray, line: Record, number: int) -> None:
    """Put a packet last on a link or a hop."""
    packets[number].next = NONE
    if line.first == NONE:
        line.first = number
    else:
        packets[line.last].next = number
    line.last = number


@part
def _read_trace(link: Record, steps: np.ndarray, now: float) -> None:
    position = (now + link.trace_offset) % link.trace_period
    low, high = link.trace_start, link.trace_end
    while high - low > 1:
        middle = (low + high) // 2
        if steps[middle].start <= position:
            low = middle
        else:
            high = middle
    end = steps[high].start if high < link.trace_end else link.trace_period
    link.rate, link.rate_until = steps[low].rate, now + max(in_ticks(end - position), TICK_S)


@part
def _catch_up(link: Record, now: float) -> None:
    """Count what has gone of the packet on the wire."""
    link.left = 0.0 if now >= link.done_at else link.left - link.rate * (now - link.since)
    link.since = now


@part
def _next_change(link: Record, steps: np.ndarray, now: float) -> float:
    """When the packet on the wire will have gone, or the rate will change."""
    if now >= link.rate_until:
        _read_trace(link, steps, now)
    link.done_at = link.since + in_ticks(link.left / link.rate) if link.left > 0 else link.since
    return min(link.done_at, link.rate_until)


@part
def set_rate(net: Tables, number: int, rate: float, traced: bool, now: float) -> None:
    link = net.links[number]
    if link.first != NONE:
        _catch_up(link, now)
    link.rate, link.traced, link.rate_until, link.since = rate, traced, now if traced else np.inf, now
    if link.first != NONE:
        set_alarm(net, LINK_DONE, number, _next_change(link, net.steps, now))


@part
def _propagate(net: Tables, number: int, now: float) -> None:
    packet = net.packets[number]
    hop = net.hops[packet.hop]
    packet.time, packet.head = now + hop.delay, min(packet.head, now) + hop.delay
    if hop.holds and packet.segment != NONE:
        net.senders[packet.flow].below -= packet.count
    if hop.first == NONE:
        set_alarm(net, HOP_DONE, packet.hop, packet.time)
    _append(net.packets, hop, number)


@part
def _start(link: Record, packet: Record, now: float) -> None:
    """Put a packet on the wire. A train's first segments went as they came, if the link was idle then."""
    start = max(packet.head, link.since)
    link.left, link.since, packet.head = packet.bytes * packet.count, now, np.inf
    if packet.count > 1 and link.rate > 0 and not link.traced:
        one = in_ticks(packet.bytes / link.rate)
        link.since, packet.head = max(start, now + one - in_ticks(link.left / link.rate)), start + one
    link.counts.passed += packet.count


@part
def _room(link: Record, limit: int, at: float) -> int:
    """How many more packets the queue takes, now or a moment later. Its limit does not count the packet on the wire."""
    beyond = (at - link.since) * link.rate - link.left
    gone = int(min(beyond / _FULL_BYTES, NO_LIMIT)) + 1 if beyond > 0 else 0
    return limit - link.queued + gone


@part
def enqueue(net: Tables, number: int, from_host: bool, now: float) -> None:
    """A packet reaches the link of its hop."""
    packet = net.packets[number]
    hop = net.hops[packet.hop]
    link = net.links[hop.link]
    if link.first == NONE and link.rate == np.inf and not link.traced:
        _propagate(net, number, now)
        return
    if from_host and hop.limit < NO_LIMIT:
        each = min(_HOST_PACKET_S, in_ticks(_FULL_BYTES / (_HOST_LEAD * link.rate)))
        link.handed = max(link.handed, now) + packet.count * each
    packet.time = now
    if link.first == NONE:
        _append(net.packets, link, number)
        _start(link, packet, now)
        set_alarm(net, LINK_DONE, hop.link, _next_change(link, net.steps, now))
        return
    if link.queued + packet.count > hop.limit:
        room = _room(link, hop.limit, link.handed) if from_host else hop.limit - link.queued
        taken = min(max(room, 0), packet.count)
        link.counts.dropped += packet.count - taken
        packet.count = taken
    if packet.count:
        _append(net.packets, link, number)
        link.queued += packet.count
    else:
        discard(net, number)


@part
def link_done(net: Tables, link_number: int, now: float) -> int:
    """Return the flow whose sender was waiting for this room in its host's interface, if any."""
    link, number = net.links[link_number], NONE
    _catch_up(link, now)
    if link.left <= 0:
        number = link.first
        link.first = net.packets[number].next
        if link.first != NONE:
            following = net.packets[link.first]
            _start(link, following, now)
            link.queued -= following.count
            link.counts.waited += (now - following.time) * following.count
            link.counts.longest_wait = max(link.counts.longest_wait, now - following.time)
    set_alarm(net, LINK_DONE, link_number, np.inf if link.first == NONE else _next_change(link, net.steps, now))
    if number == NONE:
        return NONE
    _propagate(net, number, now)
    packet = net.packets[number]
    sender = net.senders[packet.flow]
    return packet.flow if net.hops[packet.hop].holds and sender.below <= sender.wake_at else NONE


@part
def discard(net: Tables, number: int) -> None:
    net.packets[number].count = 0  # so that a snapshot can tell the rows in use
    give_back(net.pools[PACKETS], net.packets, number)


@part
def hop_done(net: Tables, hop_number: int, now: float) -> int:
    """Take the hop's first packet off it, and return that."""
    hop = net.hops[hop_number]
    number = hop.first
    hop.first = net.packets[number].next
    # Where the delay has just fallen, packets keep their order.
    set_alarm(net, HOP_DONE, hop_number, np.inf if hop.first == NONE else max(now, net.packets[hop.first].time))
    return number


@part
def is_lost(route: Record) -> bool:
    """A draw from the route's own stream, by Knuth's 64-bit linear congruential generator."""
    if not route.loss:
        return False
    route.random = np.int64(np.uint64(route.random) * np.uint64(6364136223846793005) + np.uint64(1442695040888963407))
    return (np.uint64(route.random) >> np.uint64(11)) * 2.0**-53 < route.loss
