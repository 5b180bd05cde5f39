"""The engine's whole state, relative to now. From two equal ones the packets take the same course.

Times count from now, and segments from each flow's first unacknowledged one. What will be overwritten before it
is next read is left out, since it would only grow older and no state would ever come again.
"""

import zlib
from collections.abc import Iterator

import numpy as np

from mpfl_sim.network.packet.cubic import NO_EPOCH
from mpfl_sim.network.packet.recovery import CA_OPEN
from mpfl_sim.network.packet.tables import HOP_DONE, LINK_DONE, NONE, OWNER_BITS, TICK_S, Record, Tables

_SENDER_VALUES = (
    *("backlog", "buffered", "unsent", "blocked", "cwnd", "ssthresh", "cwnd_cnt", "state", "timer", "backoffs"),
    *("w_max", "left_slow_start", "is_cwnd_limited", "max_packets_out", "cwnd_used", "tlp_retrans", "overhead"),
    *("tso_segs", "paced_segs", "below", "wake_at", "longest_train"),
)
_SENDER_SPANS = ("srtt", "mdev", "mdev_max", "rttvar", "min_rtt", "rack_rtt", "delay_min")
_SENDER_MARKS = ("snd_nxt", "delivered", "edge", "rtt_seq", "cwnd_usage_seq", "end_seq")
_RECEIVER_VALUES = ("bytes", "unanswered", "quick_acks", "pingpong", "finished", "rcv_ssthresh", "room", "best_count")
_SEGMENT_VALUES = ("bytes", "ends_message", "arrived", "acked", "lost", "resent")


def _ticks(*seconds: float) -> list[float]:
    return np.round(np.array(seconds) / TICK_S).tolist()


def _chain(table: np.ndarray, first: int, by: str = "next") -> Iterator[Record]:
    while first != NONE:
        yield table[first]
        first = table[first][by]


def _sender(sender: Record, now: float) -> Iterator[float]:
    snd_una = sender["snd_una"]
    yield from (sender[name] for name in _SENDER_VALUES)
    yield from (max(sender[name] - snd_una, -1) for name in _SENDER_MARKS)
    yield sender["tlp_high_seq"] - snd_una if sender["tlp_high_seq"] else -np.inf
    yield sender["rack_order"] - sender["transmissions"]
    yield from _ticks(*(sender[name] for name in _SENDER_SPANS), sender["last_sent"] - now, sender["cwnd_stamp"] - now)
    if sender["epoch_start"] != NO_EPOCH and sender["outrun"]:
        yield sender["epoch_peak"]
    elif sender["epoch_start"] != NO_EPOCH:  # by its age when last read, which stands still unless the window grows
        yield from (sender[name] for name in ("epoch_age", "cubic_k", "cubic_origin", "w_est", "ack_cnt"))
    if snd_una <= sender["end_seq"]:
        yield sender["sample_cnt"]
        yield from _ticks(sender["round_start"] - now, sender["last_ack"] - now, sender["curr_rtt"])
    if sender["state"] != CA_OPEN:
        yield from (sender[name] for name in ("prior_cwnd", "prior_ssthresh", "prr_delivered", "prr_out"))
        yield from (sender["high_seq"] - snd_una, *_ticks(sender["retrans_stamp"] - now))


def _receiver(receiver: Record, snd_una: int, now: float) -> Iterator[float]:
    yield from (receiver[name] for name in _RECEIVER_VALUES)
    yield from (receiver[name] - snd_una for name in ("rcv_nxt", "delivered", "edge"))
    yield from _ticks(receiver["ato"], receiver["last_arrival"] - now, receiver["ts_recent"] - now)
    if receiver["rtt"] < np.inf:  # it has had a full segment
        yield receiver["count_from"] - snd_una
        yield from _ticks(receiver["rtt"], receiver["last_echo"] - now, receiver["count_start"] - now)


def _flow(net: Tables, flow: int, now: float) -> Iterator[float]:
    sender, receiver = net.senders[flow], net.receivers[flow]
    yield from _sender(sender, now)
    yield from _receiver(receiver, sender["snd_una"], now)
    yield from (message["unsent"] for message in _chain(net.messages, sender["first_message"]))
    for segment in _chain(net.segments, sender["first"]):
        yield from (segment[name] for name in _SEGMENT_VALUES)
        yield segment["order"] - sender["transmissions"]
        yield from _ticks(segment["sent"] - now, segment["echo"] - now if segment["arrived"] else 0)
    untold = _chain(net.segments, receiver["first_arrived"], "next_arrived")
    yield from (segment["sequence"] - sender["snd_una"] for segment in untold)


def _packets(net: Tables, first: int, now: float) -> Iterator[float]:
    for packet in _chain(net.packets, first):
        own, opposite = (net.senders["snd_una"][flow] for flow in (packet["flow"], packet["flow"] ^ 1))
        yield from (packet["flow"], packet["hop"], packet["bytes"], packet["count"], packet["duplicate"])
        yield from (packet["delivered"] - opposite, packet["edge"] - opposite)
        yield -np.inf if packet["segment"] == NONE else packet["sequence"] - own
        yield from _ticks(*(packet[name] - now for name in ("sent", "echo", "time", "head")))


def _links(net: Tables, now: float) -> Iterator[float]:
    """How long a link has been idle matters only as far back as the head of a train that is under way."""
    links, trains = net.links, net.packets[net.packets["count"] > 1]
    yield from _ticks(*np.maximum(links["since"] - now, (trains["head"] - now).min(initial=0.0)))
    yield from _ticks(*np.maximum(links["handed"] - now, 0.0))
    yield from (value for row in links["counts"].tolist() for value in row)


def glance(net: Tables) -> int:
    """A digest of what changes most."""
    estimates = (np.round(net.senders[name] / TICK_S) for name in ("srtt", "mdev", "rttvar"))
    return zlib.crc32(np.array([net.senders["cwnd"], net.senders["cwnd_cnt"], *estimates]).tobytes())


def snapshot(net: Tables, flows: list[int], now: float) -> tuple[float, ...]:
    """Of these flows, which are all that are open. A packet under way is on a link or hop whose alarm is set."""
    alarms = np.sort(net.alarms[: net.status[0]["alarms"]], order="name")
    parts = [_links(net, now), *(_flow(net, flow, now) for flow in flows)]
    for time, name in alarms.tolist():
        kind, owner = divmod(name, 1 << OWNER_BITS)
        parts.append(iter([kind, owner, *_ticks(time - now)]))
        if kind == LINK_DONE:
            link = net.links[owner]
            parts += [iter([link["left"], *_ticks(link["since"] - now)]), _packets(net, link["first"], now)]
        elif kind == HOP_DONE:
            parts.append(_packets(net, net.hops[owner]["first"], now))
    return tuple(float(value) for part in parts for value in (*part, np.inf))  # infinity ends each part
