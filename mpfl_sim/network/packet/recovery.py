"""A sender's answer to an acknowledgement or a timeout: what it learns, and what becomes of its window.

Recovery is by proportional rate reduction (RFC 6937). One that was needless is undone (RFC 3522 and RFC 4015).
A rate-based congestion control hears of both, and sets the window itself.
"""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.packet import congestion
from mpfl_sim.network.packet.bursts import size_bursts
from mpfl_sim.network.packet.fields import Record
from mpfl_sim.network.packet.scoreboard import detect_losses, mark_acked, mark_oldest_lost, unmark_losses
from mpfl_sim.network.packet.tables import CA_LOSS, CA_OPEN, CA_RECOVERY, NONE, give_back
from mpfl_sim.network.packet.timeouts import sample_rtt, set_rto
from mpfl_sim.network.packet.usage import current_ssthresh, may_grow


@part
def _take_sacks(sender: Record, receiver: Record, segments: np.ndarray, count: int, now: float) -> tuple[float, float]:
    """Mark the segments that are newly acknowledged. Return the round trips of the first and the last.

    That of a segment sent twice is unknown, and so infinite (Karn's rule, RFC 6298 §3).
    An acknowledgement tells of all that had arrived, as selective ones (RFC 2018) do unless several in a row are lost.
    """
    first_rtt, last_rtt = now - segments[receiver.first_arrived].sent, np.inf
    while sender.delivered < count:
        segment = segments[receiver.first_arrived]
        receiver.first_arrived = segment.next_arrived
        sender.delivered += 1
        mark_acked(sender, segments, segment, now)
        congestion.on_delivered(sender, segment)
        first_rtt, last_rtt = (np.inf, np.inf) if segment.resent else (first_rtt, now - segment.sent)
    return first_rtt, last_rtt


@part
def _release(sender: Record, segments: np.ndarray, pool: Record) -> bool:
    """Free what is acknowledged in sequence. Return whether the first of it was sent again for nothing."""
    head = segments[sender.first]
    needless = head.acked and head.resent and head.echo < sender.retrans_stamp < np.inf
    if head.acked and head.resent and not needless:
        sender.retrans_stamp = -np.inf  # a true loss, so there is nothing to undo
    while sender.first != NONE and segments[sender.first].acked:
        number = sender.first
        sender.first = segments[number].next
        if sender.first_lost == number:
            sender.first_lost = sender.first
        sender.buffered -= segments[number].bytes
        sender.snd_una += 1
        sender.sacked -= 1
        give_back(pool, segments, number)
    return needless


@part
def _begin_reduction(sender: Record) -> None:
    sender.prior_cwnd, sender.prior_ssthresh = sender.cwnd, current_ssthresh(sender)
    sender.prr_delivered = sender.prr_out = 0
    sender.retrans_stamp = np.inf
    congestion.on_loss(sender)


@part
def _reduce(sender: Record, delivered: int, progress: bool) -> None:
    sender.prr_delivered += delivered
    room = sender.ssthresh - sender.in_flight
    if room < 0:
        allowed = -(-sender.ssthresh * sender.prr_delivered // sender.prior_cwnd) - sender.prr_out
    else:
        allowed = min(room, max(sender.prr_delivered - sender.prr_out, delivered) + (1 if progress else 0))
    sender.cwnd = sender.in_flight + max(allowed, 0 if sender.prr_out else 1)


@part
def find_losses(sender: Record, segments: np.ndarray, now: float) -> float:
    """Start a recovery if any segment is lost. Return when to look again."""
    again = detect_losses(sender, segments, sender.state != CA_OPEN, now)
    if sender.lost and sender.state == CA_OPEN:
        _begin_reduction(sender)
        sender.state, sender.high_seq, sender.tlp_high_seq = CA_RECOVERY, sender.snd_nxt, 0
    return again


@part
def reordering_over(sender: Record, segments: np.ndarray, now: float) -> float:
    healthy = sender.state == CA_OPEN
    again = find_losses(sender, segments, now)
    if healthy and sender.state == CA_RECOVERY and not sender.rate_based:
        _reduce(sender, np.int64(1), np.False_)
    return again


@part
def judge_probe(sender: Record, duplicate: bool) -> None:
    """A probe that was not reported as a duplicate has mended a loss, which still costs window (RFC 8985 §7.4)."""
    if not sender.tlp_high_seq or sender.snd_una < sender.tlp_high_seq:
        return
    if duplicate or not sender.tlp_retrans:
        sender.tlp_high_seq = 0
    elif sender.snd_una > sender.tlp_high_seq:
        congestion.on_loss(sender)
        sender.cwnd, sender.tlp_high_seq = sender.cwnd if sender.rate_based else sender.ssthresh, 0


@part
def acknowledge(
    sender: Record, receiver: Record, segments: np.ndarray, pool: Record, packet: Record, now: float
) -> float:
    """Take in an acknowledgement that tells of new segments. Return when to look for losses again."""
    delivered, snd_una, in_flight = packet.delivered - sender.delivered, sender.snd_una, sender.in_flight
    first_rtt, last_rtt = _take_sacks(sender, receiver, segments, packet.delivered, now)
    needless = _release(sender, segments, pool)
    advanced = sender.snd_una > snd_una
    if first_rtt < np.inf or advanced:  # the echoed timestamp then stands in (RFC 7323 §4.1)
        sample_rtt(sender, first_rtt if first_rtt < np.inf else now - packet.echo)
    if last_rtt < np.inf:
        sender.min_rtt = min(sender.min_rtt, last_rtt)
        congestion.on_rtt(sender, last_rtt, now)
    judge_probe(sender, packet.duplicate)

    if sender.state != CA_OPEN and needless:
        unmark_losses(sender, segments)
        congestion.on_undo(sender)
        if not sender.rate_based:
            sender.cwnd = max(sender.cwnd, sender.prior_cwnd)
            sender.ssthresh = max(sender.ssthresh, sender.prior_ssthresh)
        sender.state = CA_OPEN
    elif sender.state != CA_OPEN and sender.snd_una >= sender.high_seq:
        if sender.state == CA_RECOVERY and not sender.rate_based:
            sender.cwnd, sender.cwnd_stamp = sender.ssthresh, now
        sender.state = CA_OPEN

    lost = sender.lost
    again = find_losses(sender, segments, now)
    if sender.rate_based:
        congestion.on_ack(sender, delivered, sender.lost - lost, in_flight, now)
        return again
    if sender.state == CA_RECOVERY:
        _reduce(sender, delivered, advanced and sender.lost == lost)
    elif advanced and may_grow(sender):
        congestion.grow(sender, delivered, now)
        sender.cwnd_stamp = now
    size_bursts(sender)
    return again


@part
def time_out(sender: Record, segments: np.ndarray, now: float) -> None:
    """All that is in flight is taken for lost, and slow start begins from one segment (RFC 5681 §3.1)."""
    if sender.state == CA_OPEN or (sender.state == CA_LOSS and not sender.backoffs):
        _begin_reduction(sender)
    while sender.in_flight:
        mark_oldest_lost(sender, segments)
    congestion.on_timeout(sender, now)
    sender.state, sender.high_seq, sender.tlp_high_seq = CA_LOSS, sender.snd_nxt, 0
    sender.cwnd, sender.cwnd_stamp = 1, now
    sender.backoffs += 1
    set_rto(sender)
