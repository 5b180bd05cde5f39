"""The engine's whole state, relative to now. From two equal ones the packets take the same course.

Times count from now, and segments from each flow's first unacknowledged one.
"""

import zlib
from collections.abc import Iterator

import numpy as np

from mpfl_sim.network.packet.congestion import state_of
from mpfl_sim.network.packet.fields import TICK_S, Record, always, describe, ticks
from mpfl_sim.network.packet.tables import HOP_DONE, LINK_DONE, NONE, OWNER_BITS, RECEIVER, SEGMENT, SENDER, Tables


def _chain(table: np.ndarray, first: int, by: str = "next") -> Iterator[Record]:
    while first != NONE:
        yield table[first]
        first = table[first][by]


def _flow(net: Tables, control: str, flow: int, now: float) -> Iterator[float]:
    sender, receiver, (in_sender, in_segment) = net.senders[flow], net.receivers[flow], state_of(control)
    yield from describe(SENDER, sender, sender, now)
    yield from describe(in_sender, sender, sender, now, control)
    yield from describe(RECEIVER, receiver, sender, now)
    yield from (message["unsent"] for message in _chain(net.messages, sender["first_message"]))
    for segment in _chain(net.segments, sender["first"]):
        yield from describe(SEGMENT, segment, sender, now)
        yield from describe(in_segment, segment, sender, now, control)
    untold = _chain(net.segments, receiver["first_arrived"], "next_arrived")
    yield from (segment["sequence"] - sender["snd_una"] for segment in untold)


def _packets(net: Tables, first: int, now: float) -> Iterator[float]:
    for packet in _chain(net.packets, first):
        own, opposite = (net.senders["snd_una"][flow] for flow in (packet["flow"], packet["flow"] ^ 1))
        yield from (packet["flow"], packet["hop"], packet["bytes"], packet["count"], packet["duplicate"])
        yield from (packet["delivered"] - opposite, packet["edge"] - opposite)
        yield -np.inf if packet["segment"] == NONE else packet["sequence"] - own
        yield from ticks(*(packet[name] - now for name in ("sent", "echo", "time", "head")))


def _links(net: Tables, now: float) -> Iterator[float]:
    """How long a link has been idle matters only as far back as the head of a train that is under way."""
    links, trains = net.links, net.packets[net.packets["count"] > 1]
    yield from ticks(*np.maximum(links["since"] - now, (trains["head"] - now).min(initial=0.0)))
    yield from ticks(*np.maximum(links["handed"] - now, 0.0))
    yield from (value for row in links["counts"].tolist() for value in row)


def glance(net: Tables, control: str) -> int:
    """A digest of what changes most."""
    estimates = (np.round(net.senders[name] / TICK_S) for name in ("srtt", "mdev", "rttvar"))
    own, groups = net.senders[control], state_of(control)[0]
    counts = (own[name] for group in groups if group.when is always for name in group.counts.split())
    return zlib.crc32(np.array([net.senders["cwnd"], *counts, *estimates]).tobytes())


def snapshot(net: Tables, control: str, flows: list[int], now: float) -> tuple[float, ...]:
    """Of these flows, which are all that are open. A packet under way is on a link or hop whose alarm is set."""
    alarms = np.sort(net.alarms[: net.status[0]["alarms"]], order="name")
    parts = [_links(net, now), *(_flow(net, control, flow, now) for flow in flows)]
    for time, name in alarms.tolist():
        kind, owner = divmod(name, 1 << OWNER_BITS)
        parts.append(iter([kind, owner, *ticks(time - now)]))
        if kind == LINK_DONE:
            link = net.links[owner]
            parts += [iter([link["left"], *ticks(link["since"] - now)]), _packets(net, link["first"], now)]
        elif kind == HOP_DONE:
            parts.append(_packets(net, net.hops[owner]["first"], now))
    return tuple(float(value) for part in parts for value in (*part, np.inf))  # infinity ends each part
