"""Putting segments in order, and when to acknowledge them (RFC 5681 §4.2, with Linux's quick and delayed modes)."""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.linux import SEGMENT_BYTES
from mpfl_sim.network.packet.fields import Record
from mpfl_sim.network.packet.links import is_lost
from mpfl_sim.network.packet.receive_window import open_window, resize, time_round_trip, widen
from mpfl_sim.network.packet.tables import NONE, in_ticks

_ACK_DELAY_S = 0.04  # TCP_ATO_MIN
_LONGEST_ACK_DELAY_S = 0.2  # TCP_DELACK_MAX
_QUICK_ACKS = 16  # TCP_MAX_QUICKACKS


@part
def open_receiver(receiver: Record, rtt: float, now: float) -> None:
    open_window(receiver, now)
    receiver.ts_recent = now - rtt / 2
    receiver.first_arrived, receiver.last_arrival, receiver.ato = NONE, -np.inf, _ACK_DELAY_S


@part
def survives(receiver: Record, segments: np.ndarray, route: Record, packet: Record) -> bool:
    """Whether any of it escapes random loss. A train is cut to begin with the first segment that does."""
    if packet.sequence < receiver.rcv_nxt:  # a copy overtook it on a new route, and its rows may have been used again
        packet.count = 1
    while is_lost(route):
        if packet.count == 1:
            return False
        packet.count, packet.sequence = packet.count - 1, packet.sequence + 1
        packet.segment = segments[packet.segment].next
    return True


@part
def is_duplicate(receiver: Record, segments: np.ndarray, packet: Record) -> bool:
    """The sequence is looked at first, as an old segment's row may have been used again."""
    return packet.sequence < receiver.rcv_nxt or segments[packet.segment].arrived


@part
def note_stamp(receiver: Record, packet: Record) -> None:
    """Keep the timestamp to echo (RFC 7323 §4.3): not from beyond a gap, nor from any old segment but the last."""
    if packet.segment == NONE or receiver.rcv_nxt - 1 <= packet.sequence <= receiver.rcv_nxt:
        receiver.ts_recent = packet.sent


@part
def _enter_quickack(receiver: Record) -> None:
    receiver.quick_acks, receiver.pingpong, receiver.ato = _QUICK_ACKS, False, _ACK_DELAY_S


@part
def _note_gap(receiver: Record, rto: float, now: float) -> None:
    """The delay follows the gaps between segments. After a long one the sender is in slow start, and needs haste."""
    gap, receiver.last_arrival = now - receiver.last_arrival, now
    if gap <= _ACK_DELAY_S / 2:
        receiver.ato = (receiver.ato + _ACK_DELAY_S) / 2
    elif gap < receiver.ato:
        receiver.ato = min(receiver.ato / 2 + gap, rto)
    elif gap > rto:
        receiver.quick_acks = _QUICK_ACKS


@part
def _store(receiver: Record, segments: np.ndarray, number: int, sent: float) -> None:
    segment = segments[number]
    segment.arrived, segment.echo, segment.next_arrived = True, sent, NONE
    if receiver.first_arrived == NONE:
        receiver.first_arrived = number
    else:
        segments[receiver.last_arrived].next_arrived = number
    receiver.last_arrived = number
    receiver.delivered += 1
    receiver.unanswered += 1
    if segment.sequence == receiver.rcv_nxt:
        while number != NONE and segments[number].arrived:
            receiver.rcv_nxt += 1
            receiver.bytes += segments[number].bytes
            if segments[number].ends_message:
                receiver.finished += 1
                receiver.bytes = 0.0
            number = segments[number].next
    if widen(receiver, segment.sequence):
        receiver.quick_acks |= 1  # a wider window is worth telling of


@part
def receive(receiver: Record, segments: np.ndarray, route: Record, packet: Record, rto: float, now: float) -> float:
    """Take in a packet's segments, and return the time by which they must be acknowledged."""
    if is_duplicate(receiver, segments, packet):
        _enter_quickack(receiver)
        return now
    number = packet.segment
    in_order = packet.sequence == receiver.rcv_nxt == receiver.delivered
    full = segments[number].bytes >= SEGMENT_BYTES
    if packet.sequence == receiver.rcv_nxt:
        if full:
            time_round_trip(receiver, packet, now)
        _note_gap(receiver, rto, now)
    for place in range(packet.count):
        if not (segments[number].arrived or (place and is_lost(route))):
            _store(receiver, segments, number, packet.sent)
        number = segments[number].next
    resize(receiver, now)

    if not in_order or receiver.unanswered > 1:
        return now
    # Unless a reply is likely to carry it, a short segment is acknowledged as soon as it is read.
    if not receiver.pingpong and (receiver.quick_acks > 0 or not full):
        return now
    return now + in_ticks(min(receiver.ato, _LONGEST_ACK_DELAY_S))


@part
def answered(receiver: Record, with_data: bool, now: float) -> None:
    """A packet has left that acknowledges all so far. Data that follows closely on data marks a dialogue."""
    if receiver.quick_acks and (receiver.unanswered or not with_data):
        receiver.quick_acks -= 1
        if not receiver.quick_acks:
            receiver.ato = _ACK_DELAY_S
    receiver.unanswered = 0
    if with_data and now - receiver.last_arrival < receiver.ato:
        receiver.pingpong = True


@part
def delack_expired(receiver: Record, rto: float) -> None:
    """The delay ran out with nothing to carry the acknowledgement."""
    receiver.ato = _ACK_DELAY_S if receiver.pingpong else min(2 * receiver.ato, rto)
    receiver.pingpong = False
