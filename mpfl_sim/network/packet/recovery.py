"""A sender's answer to an acknowledgement or a timeout: what it learns, and what becomes of its window.

Recovery is by proportional rate reduction (RFC 6937). One that was needless is undone (RFC 3522 and RFC 4015).
"""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.packet import cubic
from mpfl_sim.network.packet.scoreboard import detect_losses, mark_acked, mark_oldest_lost, unmark_losses
from mpfl_sim.network.packet.tables import NONE, Record, give_back
from mpfl_sim.network.packet.timeouts import sample_rtt
from mpfl_sim.network.packet.usage import may_grow, remembered_threshold

HEALTHY, RECOVERING, TIMED_OUT = range(3)  # a sender's `state`


@part
def _hear(sender: Record, receiver: Record, segments: np.ndarray, heard: int, now: float) -> tuple[float, float]:
    """Mark the segments that are newly acknowledged. Return the round trips of the first and the last.

    That of a segment sent twice is unknown, and so infinite (Karn's rule, RFC 6298 §3).
    An acknowledgement tells of all that had arrived, as selective ones (RFC 2018) do unless several in a row are lost.
    """
    first_rtt, last_rtt = now - segments[receiver.first_arrived].sent, np.inf
    while sender.heard < heard:
        segment = segments[receiver.first_arrived]
        receiver.first_arrived = segment.next_arrived
        sender.heard += 1
        mark_acked(sender, segments, segment, now)
        first_rtt, last_rtt = (np.inf, np.inf) if segment.resent else (first_rtt, now - segment.sent)
    return first_rtt, last_rtt


@part
def _release(sender: Record, segments: np.ndarray, pool: Record) -> bool:
    """Free what is acknowledged in sequence. Return whether the first of it was sent again for nothing."""
    head = segments[sender.first]
    needless = head.acked and head.resent and head.echo < sender.first_resent < np.inf
    if head.acked and head.resent and not needless:
        sender.first_resent = -np.inf  # a true loss, so there is nothing to undo
    while sender.first != NONE and segments[sender.first].acked:
        number = sender.first
        sender.first = segments[number].next
        if sender.first_lost == number:
            sender.first_lost = sender.first
        sender.buffered -= segments[number].bytes
        sender.unacked += 1
        sender.sacked -= 1
        give_back(pool, segments, number)
    return needless


@part
def _begin_reduction(sender: Record) -> None:
    sender.prior_window, sender.prior_threshold = sender.window, remembered_threshold(sender)
    sender.delivered_since = sender.sent_since = 0
    sender.first_resent = np.inf
    cubic.back_off(sender)


@part
def _reduce(sender: Record, delivered: int, progress: bool) -> None:
    sender.delivered_since += delivered
    room = sender.threshold - sender.flying
    if room < 0:
        allowed = -(-sender.threshold * sender.delivered_since // sender.prior_window) - sender.sent_since
    else:
        allowed = min(room, max(sender.delivered_since - sender.sent_since, delivered) + progress)
    sender.window = sender.flying + max(allowed, 0 if sender.sent_since else 1)


@part
def find_losses(sender: Record, segments: np.ndarray, now: float) -> float:
    """Start a recovery if any segment is lost. Return when to look again."""
    again = detect_losses(sender, segments, sender.state != HEALTHY, now)
    if sender.lost and sender.state == HEALTHY:
        _begin_reduction(sender)
        sender.state, sender.recover, sender.probe_end = RECOVERING, sender.next_sequence, 0
    return again


@part
def reordering_over(sender: Record, segments: np.ndarray, now: float) -> float:
    healthy = sender.state == HEALTHY
    again = find_losses(sender, segments, now)
    if healthy and sender.state == RECOVERING:
        _reduce(sender, 1, False)
    return again


@part
def judge_probe(sender: Record, duplicate: bool) -> None:
    """A probe that was not reported as a duplicate has mended a loss, which still costs window (RFC 8985 §7.4)."""
    if not sender.probe_end or sender.unacked < sender.probe_end:
        return
    if duplicate or not sender.probe_resent:
        sender.probe_end = 0
    elif sender.unacked > sender.probe_end:
        cubic.back_off(sender)
        sender.window, sender.probe_end = sender.threshold, 0


@part
def acknowledge(
    sender: Record, receiver: Record, segments: np.ndarray, pool: Record, packet: Record, now: float
) -> float:
    """Take in an acknowledgement that tells of new segments. Return when to look for losses again."""
    delivered, unacked = packet.heard - sender.heard, sender.unacked
    first_rtt, last_rtt = _hear(sender, receiver, segments, packet.heard, now)
    needless = _release(sender, segments, pool)
    advanced = sender.unacked > unacked
    if first_rtt < np.inf or advanced:  # the echoed timestamp then stands in (RFC 7323 §4.1)
        sample_rtt(sender, first_rtt if first_rtt < np.inf else now - packet.echo)
    if last_rtt < np.inf:
        sender.least_rtt = min(sender.least_rtt, last_rtt)
        cubic.sample_delay(sender, last_rtt, now)
    judge_probe(sender, packet.duplicate)

    if sender.state != HEALTHY and needless:
        unmark_losses(sender, segments)
        sender.window = max(sender.window, sender.prior_window)
        sender.threshold = max(sender.threshold, sender.prior_threshold)
        sender.state = HEALTHY
    elif sender.state != HEALTHY and sender.unacked >= sender.recover:
        if sender.state == RECOVERING:
            sender.window, sender.validated = sender.threshold, now
        sender.state = HEALTHY

    lost = sender.lost
    again = find_losses(sender, segments, now)
    if sender.state == RECOVERING:
        _reduce(sender, delivered, advanced and sender.lost == lost)
    elif advanced and may_grow(sender):
        cubic.grow(sender, delivered, now)
        sender.validated = now
    return again


@part
def time_out(sender: Record, segments: np.ndarray, now: float) -> None:
    """All that is in flight is taken for lost, and slow start begins from one segment (RFC 5681 §3.1)."""
    if sender.state == HEALTHY or (sender.state == TIMED_OUT and not sender.backoffs):
        _begin_reduction(sender)
    while sender.flying:
        mark_oldest_lost(sender, segments)
    cubic.forget(sender, now)
    sender.state, sender.recover, sender.probe_end = TIMED_OUT, sender.next_sequence, 0
    sender.window, sender.credit, sender.validated = 1, 0, now
    sender.backoffs += 1
