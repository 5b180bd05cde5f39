"""Links and their drop-tail queues. A packet waits its turn, goes on the wire, and then takes the hop's delay."""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.packet.alarms import set_alarm
from mpfl_sim.network.packet.tables import (
    HOP_DONE,
    LINK_DONE,
    NONE,
    PACKETS,
    TICK_S,
    Record,
    Tables,
    give_back,
    in_ticks,
)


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
def _finish(link: Record) -> float:
    if link.left <= 0:
        return link.since
    return link.since + in_ticks(link.left / link.rate)


@part
def _catch_up(link: Record, now: float) -> None:
    """Count what has gone of the packet on the wire."""
    link.left = 0.0 if now >= _finish(link) else link.left - link.rate * (now - link.since)
    if link.traced or link.rate > 0:  # else its node is offline
        link.busy += now - link.since
    link.since = now


@part
def _next_change(link: Record, steps: np.ndarray, now: float) -> float:
    """When the packet on the wire will have gone, or the rate will change."""
    if now >= link.rate_until:
        _read_trace(link, steps, now)
    return min(_finish(link), link.rate_until)


@part
def set_rate(net: Tables, number: int, rate: float, traced: bool, now: float) -> None:
    link = net.links[number]
    if link.first != NONE:
        _catch_up(link, now)
    link.rate, link.traced, link.rate_until = rate, traced, now if traced else np.inf
    if link.first != NONE:
        set_alarm(net, LINK_DONE, number, _next_change(link, net.steps, now))


@part
def _propagate(net: Tables, number: int, now: float) -> None:
    packet = net.packets[number]
    hop = net.hops[packet.hop]
    packet.time = now + hop.delay
    if hop.first == NONE:
        set_alarm(net, HOP_DONE, packet.hop, packet.time)
    _append(net.packets, hop, number)


@part
def enqueue(net: Tables, number: int, now: float) -> None:
    """A packet reaches the link of its hop. The queue's limit does not count the packet on the wire."""
    packet = net.packets[number]
    link_number = net.hops[packet.hop].link
    link = net.links[link_number]
    if link.first == NONE and link.rate == np.inf and not link.traced:
        _propagate(net, number, now)
    elif link.first == NONE:
        _append(net.packets, link, number)
        link.left, link.since, packet.time = packet.bytes, now, now
        link.counts.passed += 1
        set_alarm(net, LINK_DONE, link_number, _next_change(link, net.steps, now))
    elif link.queued < link.limit:
        _append(net.packets, link, number)
        packet.time = now
        link.queued += 1
    else:
        link.counts.dropped += 1
        give_back(net.pools[PACKETS], net.packets, number)


@part
def link_done(net: Tables, link_number: int, now: float) -> None:
    link, number = net.links[link_number], NONE
    _catch_up(link, now)
    if link.left <= 0:
        number = link.first
        link.first = net.packets[number].next
        if link.first != NONE:
            following = net.packets[link.first]
            link.left = following.bytes
            link.queued -= 1
            link.counts.passed += 1
            link.counts.waited += now - following.time
            link.counts.longest_wait = max(link.counts.longest_wait, now - following.time)
    set_alarm(net, LINK_DONE, link_number, np.inf if link.first == NONE else _next_change(link, net.steps, now))
    if number != NONE:
        _propagate(net, number, now)


@part
def _lost(route: Record) -> bool:
    """A draw from the route's own stream, by Knuth's 64-bit linear congruential generator."""
    route.random = np.int64(np.uint64(route.random) * np.uint64(6364136223846793005) + np.uint64(1442695040888963407))
    return (np.uint64(route.random) >> np.uint64(11)) * 2.0**-53 < route.loss


@part
def hop_done(net: Tables, hop_number: int, now: float) -> int:
    """Move the hop's first packet on. Return it if it has reached the end of its route."""
    hop = net.hops[hop_number]
    number = hop.first
    packet = net.packets[number]
    hop.first = packet.next
    # Where the delay has just fallen, packets keep their order.
    set_alarm(net, HOP_DONE, hop_number, np.inf if hop.first == NONE else max(now, net.packets[hop.first].time))
    route = net.routes[packet.flow]
    if route.closed or (hop.next == NONE and route.loss > 0 and _lost(route)):
        give_back(net.pools[PACKETS], net.packets, number)
    elif hop.next == NONE:
        return number
    else:
        packet.hop = hop.next
        enqueue(net, number, now)
    return NONE
