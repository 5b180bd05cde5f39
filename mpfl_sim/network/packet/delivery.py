"""Samples of the delivery rate (draft-cheng-iccrg-delivery-rate-estimation), for any control that wants them.

`own` is the control's part of the sender, which has `STATE`. `stamp` is its part of a segment.
"""

from mpfl_sim.base.compiled import part
from mpfl_sim.network.linux import SEGMENT_BYTES
from mpfl_sim.network.packet.fields import Fields, Record, never

STATE = (
    Fields(instants="delivered_at first_sent_at", counts="bubble"),  # the deliveries until it is not app-limited
    # The sample, from the last sent of the segments that an acknowledgement tells of.
    Fields(never, spans="send_elapsed", instants="prior_time", marks="prior_delivered", flags="sample_app_limited"),
    Fields(never, orders="sample_order"),
)
SEGMENT_STATE = (Fields(instants="delivered_at first_sent_at", marks="delivered", flags="app_limited"),)


@part
def mark_app_limited(sender: Record, own: Record) -> None:
    """What is sent from now on says little of the path, until more than is now in flight has been delivered."""
    own.bubble = sender.in_flight + 1


@part
def check_app_limited(sender: Record, own: Record) -> None:
    """Before a write: whether only the want of data was holding the sender back."""
    drained = sender.unsent + sender.backlog < SEGMENT_BYTES and not sender.below
    if drained and sender.in_flight < sender.cwnd and not sender.lost:
        mark_app_limited(sender, own)


@part
def note_sent(sender: Record, own: Record, segment: Record, stamp: Record, now: float) -> None:
    if segment.sequence == sender.snd_una and not segment.resent:  # nothing was outstanding
        own.first_sent_at = own.delivered_at = now
    stamp.delivered, stamp.delivered_at = sender.delivered, own.delivered_at
    stamp.first_sent_at, stamp.app_limited = own.first_sent_at, own.bubble > 0


@part
def note_delivered(own: Record, segment: Record, stamp: Record) -> None:
    own.bubble = max(own.bubble - 1, 0)
    if segment.order > own.sample_order:
        own.sample_order, own.sample_app_limited = segment.order, stamp.app_limited
        own.prior_delivered, own.prior_time = stamp.delivered, stamp.delivered_at
        own.send_elapsed, own.first_sent_at = segment.sent - stamp.first_sent_at, segment.sent


@part
def take_sample(sender: Record, own: Record, now: float) -> float:
    """Segments a second, and no more than they were sent at. 0 if the interval is too short to be believed."""
    own.delivered_at, own.sample_order = now, 0
    interval = max(own.send_elapsed, now - own.prior_time)
    return (sender.delivered - own.prior_delivered) / interval if interval > 0 and interval >= sender.min_rtt else 0.0
