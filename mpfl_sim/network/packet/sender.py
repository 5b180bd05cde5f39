"""Sending: the send buffer, cutting messages into segments, and the one timer that a sender has."""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.linux import HEADER_BYTES, INITIAL_WINDOW, SEGMENT_BYTES
from mpfl_sim.network.packet import congestion
from mpfl_sim.network.packet.alarms import set_alarm
from mpfl_sim.network.packet.bursts import (
    NOT_THROTTLED,
    should_defer,
    size_bursts,
    small_queue_quota,
    still_in_host,
    train_length,
)
from mpfl_sim.network.packet.fields import Record
from mpfl_sim.network.packet.links import enqueue
from mpfl_sim.network.packet.pacing import note_burst
from mpfl_sim.network.packet.receive_window import FIRST_OFFER, offered_edge
from mpfl_sim.network.packet.receiver import answered
from mpfl_sim.network.packet.recovery import reordering_over, time_out
from mpfl_sim.network.packet.scoreboard import enter_flight, leave_flight, next_lost
from mpfl_sim.network.packet.tables import (
    ACK_DUE,
    BURST_DUE,
    CA_OPEN,
    MESSAGES,
    NONE,
    PACKETS,
    SEGMENTS,
    SENDER_DUE,
    Tables,
    give_back,
    opposite,
    take,
)
from mpfl_sim.network.packet.timeouts import first_rtt, probe_timeout, timer_delay
from mpfl_sim.network.packet.usage import note_usage, restart_if_idle

IDLE, RETRANSMIT, PROBE, REORDER = range(4)  # what a sender's `timer` is for
_INFINITE_SSTHRESH = 1 << 40
_ROUND_OFF = 1e-3  # bytes, as sizes need not be whole


@part
def open_sender(sender: Record, flow: int, rtt: float, now: float) -> None:
    sender.first_message = sender.first = sender.oldest = sender.newest = sender.first_lost = NONE
    sender.cwnd, sender.ssthresh, sender.edge = INITIAL_WINDOW, _INFINITE_SSTHRESH, FIRST_OFFER
    sender.last_sent = sender.cwnd_stamp = sender.next_send = now
    sender.unpaced = INITIAL_WINDOW
    first_rtt(sender, rtt)
    size_bursts(sender)
    congestion.start(sender, flow, now)


@part
def write(sender: Record, messages: np.ndarray, pool: Record, size: float, now: float) -> None:
    number = take(pool, messages)
    messages[number].unsent = size
    if sender.first_message == NONE:
        restart_if_idle(sender, now)
        sender.first_message = number
        sender.backlog, sender.unsent, sender.blocked = 0.0, 0.0, False
        if sender.first == NONE:
            sender.buffered = 0.0
    else:
        messages[sender.last_message].next = number
    congestion.on_write(sender)
    sender.last_message = number
    sender.backlog += size


@part
def _fill_buffer(sender: Record) -> None:
    """A writer that found the buffer full sleeps until it has drained to `refill`."""
    if sender.backlog > 0 and not (sender.blocked and sender.buffered > sender.refill):
        taken = min(sender.backlog, sender.buffer - sender.buffered)
        sender.backlog -= taken
        sender.buffered += taken
        sender.unsent += taken
        sender.blocked = sender.backlog > 0


@part
def _has_new(sender: Record, messages: np.ndarray) -> bool:
    if sender.first_message == NONE or sender.snd_nxt >= sender.edge:
        return False
    return min(messages[sender.first_message].unsent, SEGMENT_BYTES) <= sender.unsent + _ROUND_OFF


@part
def _cut_segment(sender: Record, messages: np.ndarray, segments: np.ndarray, pools: np.ndarray) -> int:
    number, message = take(pools[SEGMENTS], segments), messages[sender.first_message]
    segment = segments[number]
    segment.bytes, segment.sequence = min(message.unsent, SEGMENT_BYTES), sender.snd_nxt
    segment.arrived = segment.acked = segment.lost = segment.resent = False
    sender.snd_nxt += 1
    sender.unsent -= segment.bytes
    message.unsent -= segment.bytes
    segment.ends_message = message.unsent <= 0
    if segment.ends_message:
        done, sender.first_message = sender.first_message, message.next
        give_back(pools[MESSAGES], messages, done)
    if sender.first == NONE:
        sender.first = number
    else:
        segments[sender.last].next = number
    sender.last = number
    return number


@part
def send_packet(net: Tables, flow: int, segment: int, count: int, duplicate: bool, now: float) -> None:
    """Send so many segments from this one on, or with none a bare acknowledgement."""
    number = take(net.pools[PACKETS], net.packets)
    packet, receiver = net.packets[number], net.receivers[opposite(flow)]
    packet.flow, packet.hop, packet.segment, packet.sent = flow, net.routes[flow].first_hop, segment, now
    packet.delivered, packet.duplicate, packet.bytes = receiver.delivered, duplicate, HEADER_BYTES
    packet.edge, packet.echo = offered_edge(receiver), receiver.ts_recent
    packet.count, packet.head = count, now
    if segment != NONE:
        if net.routes[flow].held:
            net.senders[flow].below += count
        packet.sequence = net.segments[segment].sequence
        packet.bytes += net.segments[segment].bytes
    answered(receiver, segment != NONE, now)
    set_alarm(net, ACK_DUE, opposite(flow), np.inf)
    net.status[0].packets += count
    enqueue(net, number, np.True_, now)


@part
def _note_resending(sender: Record, segment: Record, now: float) -> None:
    segment.resent, sender.retrans_stamp = True, min(sender.retrans_stamp, now)


@part
def _note_sending(sender: Record, segments: np.ndarray, number: int, again: bool, now: float) -> None:
    segment = segments[number]
    sender.overhead += HEADER_BYTES + segment.bytes if again else HEADER_BYTES
    if again:
        _note_resending(sender, segment, now)
    congestion.on_send(sender, segment, now)
    sender.transmissions += 1
    sender.prr_out += 1
    segment.sent, segment.order, sender.last_sent = now, sender.transmissions, now
    enter_flight(sender, segments, number, NONE)


@part
def await_answer(sender: Record, expiry: float, now: float) -> None:
    """Time out at `expiry`. While nothing is known to be amiss, first probe for a lost tail (RFC 8985 §7)."""
    if sender.first == NONE:
        sender.timer, sender.due = IDLE, np.inf
    elif sender.state == CA_OPEN and not sender.sacked:
        sender.timer, sender.due = PROBE, now + timer_delay(min(probe_timeout(sender), expiry - now))
    else:
        sender.timer, sender.due = RETRANSMIT, now + timer_delay(expiry - now)


@part
def expire(sender: Record, segments: np.ndarray, now: float) -> bool:
    """The timer has run out. Return whether a probe is to be sent."""
    timer = sender.timer
    if timer == RETRANSMIT:
        time_out(sender, segments, now)
    elif timer == REORDER:
        sender.due = reordering_over(sender, segments, now)
        if sender.due < np.inf:
            return False
    sender.timer, sender.due = RETRANSMIT, now + timer_delay(sender.rto)
    return timer == PROBE and not sender.tlp_high_seq


@part
def _new_quota(sender: Record, segments: np.ndarray, now: float) -> tuple[int, bool]:
    """How many new segments may go now, and whether they are kept back for want of window."""
    room = sender.cwnd - sender.in_flight
    may_defer = sender.state == CA_OPEN and sender.in_flight and sender.unsent > room * SEGMENT_BYTES
    if may_defer and should_defer(sender, room, segments[sender.oldest].sent, now):
        return 0, True
    quota = small_queue_quota(sender, min(room, sender.edge - sender.snd_nxt), np.False_)
    return min(quota, sender.tso_segs) if sender.rate_based else quota, False


@part
def _lost_together(sender: Record, segments: np.ndarray, first: int) -> int:
    """How many from this one on go again as one train. A paced sender has the window for that, also in a recovery."""
    most = min(sender.cwnd - sender.in_flight, sender.tso_segs, train_length(sender), sender.lost)
    count, number = 0, first
    while count < most and segments[number].lost and segments[number].bytes == SEGMENT_BYTES:
        if still_in_host(sender, segments[number]):
            break
        count, number = count + 1, segments[number].next
    return max(count, 1)


@part
def transmit(net: Tables, flow: int, probing: bool, now: float) -> None:
    """Send what the window allows, lost segments first. A probe is one more: a new one, or else the last again."""
    sender, segments, messages = net.senders[flow], net.segments, net.messages
    _fill_buffer(sender)
    waiting, before, transmissions = _has_new(sender, messages), sender.snd_nxt, sender.transmissions
    sender.wake_at, quota, deferred = NOT_THROTTLED, 1 if probing else 0, False
    while probing or sender.in_flight < sender.cwnd:
        count, first, between_bursts = 1, NONE, sender.rate_based and not quota
        if between_bursts and now < sender.next_send:
            if sender.lost or _has_new(sender, messages):
                set_alarm(net, BURST_DUE, flow, sender.next_send)
            break
        if sender.lost:
            first = next_lost(sender, segments)
            if not small_queue_quota(sender, count, np.True_):
                break
            if still_in_host(sender, segments[first]):
                _note_resending(sender, segments[first], now)  # the attempt counts, so that the timeout can be undone
                break
            if first == sender.first and sender.timer != REORDER:
                sender.timer, sender.due = RETRANSMIT, now + timer_delay(sender.rto)
            count = _lost_together(sender, segments, first) if sender.rate_based else 1
        elif _has_new(sender, messages):
            if not quota:
                quota, deferred = _new_quota(sender, segments, now)
                if not quota:
                    break
            full = min(messages[sender.first_message].unsent, sender.unsent + _ROUND_OFF) / SEGMENT_BYTES
            count = max(int(min(full, quota, train_length(sender))), 1)
            quota -= count
        elif probing and not segments[sender.last].acked and not still_in_host(sender, segments[sender.last]):
            first = sender.last
            leave_flight(sender, segments, segments[first])
        else:
            break
        again, unsent = first != NONE, sender.unsent
        number = first
        for place in range(count):
            number = number if again else _cut_segment(sender, messages, segments, net.pools)
            first = first if place else number
            _note_sending(sender, segments, number, again, now)
            number = segments[number].next
        send_packet(net, flow, first, count, np.False_, now)
        if between_bursts:
            size = count * segments[first].bytes if again else min((count + quota) * SEGMENT_BYTES, unsent)
            note_burst(sender, size, now)
        if probing:
            sender.tlp_high_seq, sender.tlp_retrans = sender.snd_nxt, again
            break
    limited = deferred or sender.in_flight >= sender.cwnd
    if waiting and not sender.rate_based and (limited or sender.transmissions > transmissions):
        note_usage(sender, limited, sender.state == CA_OPEN and not sender.sacked, now)
    if sender.snd_nxt > before and not probing and sender.timer in (IDLE, PROBE):
        await_answer(sender, segments[sender.first].sent + sender.rto, now)
    set_alarm(net, SENDER_DUE, flow, sender.due if sender.timer != IDLE else np.inf)
