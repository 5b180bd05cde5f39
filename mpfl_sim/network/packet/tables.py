"""The records that the compiled code works on. They refer to each other by their places in these tables.

A flow is one direction of a connection. It has a sender, a receiver and a route, which share its number.
Windows and sequence numbers count segments.
"""

from typing import Any, NamedTuple

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.packet.fields import TICK_S, Fields, Record, never, record

# numba compiles a function anew for each plain integer or bool that it is called with, but only once for NumPy's.
NONE: Any = np.int64(-1)  # in place of a row's number


def _record(**names: Any) -> np.dtype:
    return record(Fields(**names))


_QUEUE_COUNTS = np.dtype([("passed", "i8"), ("dropped", "i8"), ("waited", "f8"), ("longest_wait", "f8")])
LINK = record(
    Fields(
        floats="rate rate_until left since done_at handed trace_period trace_offset",
        counts="queued",
        rows="first last trace_start trace_end",  # the first packet is on the wire, with `left` bytes to go at `since`
        flags="traced",
    ),
    counts=_QUEUE_COUNTS,
)
STEP = _record(floats="start rate")  # of a trace
# One link of one route, and the packets that have left that link and are still on their way to the next.
# `limit` is the queue that the route finds there. Up to the hop that `holds`, a packet is still in its sender's host.
HOP = _record(floats="delay", counts="limit", rows="link next first last", flags="holds")
NO_LIMIT = 1 << 40
ROUTE = _record(floats="loss", counts="random", rows="first_hop", flags="held closed")

# A packet acknowledges the opposite flow: `delivered` is how many different segments of that had arrived when it left.
# It offers a window up to `edge`, and `echo` is the timestamp that it returns to the other end.
# With a `count` above 1 it is a train of so many full segments, the first of which reaches its next link at `head`.
PACKET = _record(
    floats="bytes sent echo time head",
    counts="count sequence delivered edge",
    rows="flow segment hop next",
    flags="duplicate",
)
MESSAGE = _record(floats="unsent", rows="next")

# These three are laid out together with what the congestion control keeps.
SEGMENT = (
    Fields(floats="bytes", instants="sent", flags="ends_message arrived acked lost resent"),
    Fields(orders="order"),  # its latest copy's place among all that the flow has sent
    Fields(lambda segment: segment["arrived"], instants="echo"),  # when the copy that arrived first was sent
    Fields(never, marks="sequence", rows="next older newer next_arrived"),
)
CA_OPEN, CA_RECOVERY, CA_LOSS = range(3)  # a sender's `state`
SENDER = (
    Fields(
        floats="backlog buffered unsent overhead",
        spans="srtt mdev mdev_max rttvar min_rtt rack_rtt",
        instants="last_sent",
        counts="cwnd ssthresh state timer backoffs tso_segs paced_segs below wake_at longest_train",
        goals="snd_nxt delivered edge rtt_seq",
        orders="rack_order",
        flags="blocked tlp_retrans",
    ),
    Fields(lambda sender: sender["rate_based"], floats="pacing_rate", instants="next_send", counts="unpaced"),
    Fields(
        lambda sender: not sender["rate_based"],
        instants="cwnd_stamp",
        counts="max_packets_out cwnd_used",
        goals="cwnd_usage_seq",
        flags="is_cwnd_limited",
    ),
    Fields(lambda sender: sender["tlp_high_seq"] != 0, marks="tlp_high_seq"),
    Fields(
        lambda sender: sender["state"] != CA_OPEN,
        instants="retrans_stamp",
        counts="prior_cwnd prior_ssthresh prr_delivered prr_out",
        marks="high_seq",
    ),
    Fields(
        never,
        floats="buffer refill rto due",
        counts="snd_una transmissions in_flight sacked lost",
        rows="first_message last_message first last oldest newest first_lost",
        flags="restarts rate_based",
    ),
)
RECEIVER = (
    Fields(
        floats="bytes",  # those of its unfinished message that have come in order
        spans="ato",
        instants="last_arrival ts_recent",
        counts="unanswered quick_acks finished rcv_ssthresh room best_count",
        marks="rcv_nxt delivered edge",
        rows="first_arrived last_arrived",  # the segments that the sender has yet to hear of
        flags="pingpong",
    ),
    # Once it has had a full segment
    Fields(lambda own: own["rtt"] < np.inf, spans="rtt", instants="last_echo count_start", marks="count_from"),
)

# What can be due. At one instant they go in this order, so a queue makes room before the next packet comes.
KINDS: Any = np.arange(5)
LINK_DONE, HOP_DONE, ACK_DUE, SENDER_DUE, BURST_DUE = KINDS
ALARM = _record(floats="time", counts="name")  # the kind above `OWNER_BITS`, and the owner below
OWNER_BITS = 32

# What Python asks for.
OPEN, WRITE, SET_RATE, FOLLOW_TRACE, CLOSE = range(5)
ORDER = _record(floats="value", rows="kind subject")

POOL = _record(counts="free", rows="first")  # the unused rows of a table, chained by `next`
PACKETS, SEGMENTS, MESSAGES = range(3)
# `reserve` is how many packets and segments must be free before any step. `packets` and `steps` count all so far.
STATUS = _record(floats="now", counts="alarms orders_done finished reserve packets steps")


class Tables(NamedTuple):
    links: np.ndarray
    steps: np.ndarray
    hops: np.ndarray
    routes: np.ndarray
    senders: np.ndarray
    receivers: np.ndarray
    packets: np.ndarray
    segments: np.ndarray
    messages: np.ndarray
    pools: np.ndarray
    alarms: np.ndarray  # a binary heap
    places: np.ndarray  # by owner and kind, an alarm's place in the heap
    finished: np.ndarray  # the flows on which a message has just arrived
    status: np.ndarray  # one row


def empty(control: str, in_sender: tuple[Fields, ...], in_segment: tuple[Fields, ...]) -> Tables:
    """With room for what this congestion control keeps."""
    return Tables(
        links=np.zeros(0, LINK),
        steps=np.zeros(0, STEP),
        hops=np.zeros(0, HOP),
        routes=np.zeros(0, ROUTE),
        senders=np.zeros(0, record(*SENDER, **{control: record(*in_sender)})),
        receivers=np.zeros(0, record(*RECEIVER)),
        packets=np.zeros(0, PACKET),
        segments=np.zeros(0, record(*SEGMENT, **{control: record(*in_segment)})),
        messages=np.zeros(0, MESSAGE),
        pools=np.zeros(MESSAGES + 1, POOL),
        alarms=np.zeros(0, ALARM),
        places=np.zeros((0, len(KINDS)), np.int64),
        finished=np.zeros(0, np.int64),
        status=np.zeros(1, STATUS),
    )


@part
def opposite(flow: int) -> int:
    return flow ^ 1


@part
def in_ticks(seconds: float) -> float:
    """Rounded up, so that no link is ever faster than its rate."""
    return np.ceil(seconds / TICK_S) * TICK_S


@part
def take(pool: Record, table: np.ndarray) -> int:
    row = pool.first
    pool.first, table[row].next = table[row].next, NONE
    pool.free -= 1
    return row


@part
def give_back(pool: Record, table: np.ndarray, row: int) -> None:
    table[row].next, pool.first = pool.first, row
    pool.free += 1
