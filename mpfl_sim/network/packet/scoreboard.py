"""What a sender knows of each segment, and which of them it takes for lost (RACK, RFC 8985).

The unacknowledged segments are chained in sequence, from `first` to `last`. Those in flight are also chained in
the order of their sending, from `oldest` to `newest`.
"""

import numpy as np

from mpfl_sim.base.compiled import part
from mpfl_sim.network.packet.fields import Record
from mpfl_sim.network.packet.tables import NONE, in_ticks

_DUPLICATES = 3  # DupThresh


@part
def enter_flight(sender: Record, segments: np.ndarray, number: int, newer: int) -> None:
    """Count a segment as in flight, just ahead of `newer`."""
    segment = segments[number]
    if segment.lost:
        segment.lost = False
        sender.lost -= 1
    if newer == NONE:
        segment.older, sender.newest = sender.newest, number
    else:
        segment.older, segments[newer].older = segments[newer].older, number
    segment.newer = newer
    if segment.older == NONE:
        sender.oldest = number
    else:
        segments[segment.older].newer = number
    sender.in_flight += 1


@part
def leave_flight(sender: Record, segments: np.ndarray, segment: Record) -> None:
    """Count a segment as no longer in flight."""
    if segment.older == NONE:
        sender.oldest = segment.newer
    else:
        segments[segment.older].newer = segment.newer
    if segment.newer == NONE:
        sender.newest = segment.older
    else:
        segments[segment.newer].older = segment.older
    sender.in_flight -= 1


@part
def mark_acked(sender: Record, segments: np.ndarray, segment: Record, now: float) -> None:
    if segment.lost:
        segment.lost = False
        sender.lost -= 1
    else:
        leave_flight(sender, segments, segment)
    segment.acked = True
    sender.sacked += 1
    if segment.echo == segment.sent and segment.order > sender.rack_order:
        sender.rack_order, sender.rack_rtt = segment.order, now - segment.sent


@part
def mark_oldest_lost(sender: Record, segments: np.ndarray) -> None:
    number = sender.oldest
    segment = segments[number]
    leave_flight(sender, segments, segment)
    if not sender.lost or segment.sequence < segments[sender.first_lost].sequence:
        sender.first_lost = number
    segment.lost = True
    sender.lost += 1


@part
def next_lost(sender: Record, segments: np.ndarray) -> int:
    """The first in sequence of the lost segments, of which there must be one. None lies before `first_lost`."""
    while not segments[sender.first_lost].lost:
        sender.first_lost = segments[sender.first_lost].next
    return sender.first_lost


@part
def detect_losses(sender: Record, segments: np.ndarray, recovering: bool, now: float) -> float:
    """Mark what was sent well before a segment that has arrived. Return when to look again, or infinity."""
    patience = 0.0 if recovering or sender.sacked >= _DUPLICATES else min(sender.min_rtt / 4, sender.srtt)
    while sender.oldest != NONE and segments[sender.oldest].order < sender.rack_order:
        overdue = segments[sender.oldest].sent + sender.rack_rtt + in_ticks(patience)
        if overdue > now:
            return overdue
        mark_oldest_lost(sender, segments)
    return np.inf


@part
def unmark_losses(sender: Record, segments: np.ndarray) -> None:
    """The segments were only late."""
    ahead_of = sender.oldest
    while sender.lost:
        enter_flight(sender, segments, next_lost(sender, segments), ahead_of)
