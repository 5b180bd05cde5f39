"""The window that a receiver offers, which Linux sizes to the flow (dynamic right-sizing: Fisk and Feng, 2001).

It has no upper limit here, as the send buffer's is the lower one.
"""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.linux import INITIAL_WINDOW, SEGMENT_BYTES
from mpfl_sim.network.packet.fields import Record

FIRST_OFFER = 0xFFFF // SEGMENT_BYTES  # the handshake's window is not scaled (RFC 7323 §2.2)
_FIRST_ROOM = 131072 // 2304  # tcp_rmem's default, over the memory that the kernel charges for a full packet


@part
def open_window(receiver: Record, now: float) -> None:
    receiver.rcv_ssthresh = receiver.edge = FIRST_OFFER
    receiver.room, receiver.best_count = _FIRST_ROOM, INITIAL_WINDOW
    receiver.rtt, receiver.count_start, receiver.last_echo = np.inf, now, -np.inf


@part
def time_round_trip(receiver: Record, packet: Record, now: float) -> None:
    """From the timestamp that a full segment echoes. The estimate falls at once, and rises slowly."""
    if packet.echo > receiver.last_echo:
        receiver.last_echo, rtt = packet.echo, now - packet.echo
        receiver.rtt = rtt if rtt < receiver.rtt else receiver.rtt + (rtt - receiver.rtt) / 8


@part
def widen(receiver: Record, sequence: int) -> bool:
    """After each new segment. Return whether the offer grew."""
    if sequence > receiver.rcv_nxt:
        receiver.room = max(receiver.room, 2 * receiver.best_count + sequence + 1 - receiver.rcv_nxt)
    if receiver.rcv_ssthresh >= receiver.room - (receiver.delivered - receiver.rcv_nxt):
        return False
    receiver.rcv_ssthresh = min(receiver.rcv_ssthresh + 2, receiver.room)
    return True


@part
def resize(receiver: Record, now: float) -> None:
    """Once a round trip, make room for twice what came in it, and for more while that is growing."""
    if now - receiver.count_start < receiver.rtt:
        return
    count, best = receiver.rcv_nxt - receiver.count_from, receiver.best_count
    if count > best:
        receiver.room, receiver.best_count = max(receiver.room, 2 * count + 4 * count * (count - best) // best), count
    receiver.count_start, receiver.count_from = now, receiver.rcv_nxt


@part
def offered_edge(receiver: Record) -> int:
    """The first segment that the sender may not send. It never moves back."""
    held = receiver.delivered - receiver.rcv_nxt
    receiver.edge = max(receiver.edge, receiver.rcv_nxt + min(receiver.rcv_ssthresh, receiver.room - held))
    return receiver.edge
