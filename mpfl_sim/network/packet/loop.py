"""The compiled loop: carry out Python's orders, then take what is due in turn until a message has arrived."""

import numpy as np

from mpfl_sim.base.compiled import part, whole
from mpfl_sim.network.packet.alarms import kind_and_owner, set_alarm
from mpfl_sim.network.packet.bursts import NOT_THROTTLED
from mpfl_sim.network.packet.fields import Record
from mpfl_sim.network.packet.links import discard, enqueue, hop_done, link_done, longest_train, set_rate
from mpfl_sim.network.packet.receiver import delack_expired, is_duplicate, note_stamp, open_receiver, receive, survives
from mpfl_sim.network.packet.recovery import acknowledge, judge_probe
from mpfl_sim.network.packet.sender import REORDER, await_answer, expire, open_sender, send_packet, transmit, write
from mpfl_sim.network.packet.tables import (
    ACK_DUE,
    BURST_DUE,
    CLOSE,
    FOLLOW_TRACE,
    LINK_DONE,
    MESSAGES,
    NONE,
    OPEN,
    PACKETS,
    SEGMENTS,
    SENDER_DUE,
    WRITE,
    Tables,
    give_back,
    opposite,
)

SHORT_OF_ROWS = -1.0
_MOST_ALARMS = 1 << 17  # alarms in one call, about a hundredth of a second, so that Ctrl-C is heard


@part
def _close(net: Tables, flow: int) -> None:
    """Its packets vanish at the end of their hops."""
    sender = net.senders[flow]
    net.routes[flow].closed, sender.wake_at = True, NOT_THROTTLED
    for kind in range(ACK_DUE, BURST_DUE + 1):
        set_alarm(net, kind, flow, np.inf)
    while sender.first != NONE:
        number = sender.first
        sender.first = net.segments[number].next
        give_back(net.pools[SEGMENTS], net.segments, number)
    while sender.first_message != NONE:
        number = sender.first_message
        sender.first_message = net.messages[number].next
        give_back(net.pools[MESSAGES], net.messages, number)


@part
def _obey(net: Tables, order: Record, now: float) -> int:
    """Return the flow that may now have something to send, if any."""
    subject = order.subject
    if order.kind == WRITE:
        write(net.senders[subject], net.messages, net.pools[MESSAGES], order.value, now)
        net.senders[subject].longest_train = longest_train(net, net.routes[subject].first_hop)
        return subject
    if order.kind == OPEN:
        open_sender(net.senders[subject], subject, order.value, now)
        open_receiver(net.receivers[subject], order.value, now)
        return subject
    if order.kind == CLOSE:
        _close(net, subject)
    else:
        set_rate(net, subject, order.value, order.kind == FOLLOW_TRACE, now)
    return NONE


@part
def _take_acknowledgement(net: Tables, flow: int, packet: Record, now: float) -> bool:
    """Return whether it told the flow's sender of anything new."""
    sender = net.senders[flow]
    wider, sender.edge = packet.edge > sender.edge, max(sender.edge, packet.edge)
    if packet.delivered <= sender.delivered:
        judge_probe(sender, packet.duplicate)
        return wider
    snd_una = sender.snd_una
    again = acknowledge(sender, net.receivers[flow], net.segments, net.pools[SEGMENTS], packet, now)
    if again < np.inf:
        sender.timer, sender.due = REORDER, again
    elif sender.snd_una > snd_una or sender.timer == REORDER:
        await_answer(sender, now + sender.rto, now)
    return True


@part
def _take_segments(net: Tables, flow: int, packet: Record, now: float) -> float:
    """Return when they must be acknowledged."""
    receiver, status = net.receivers[flow], net.status[0]
    finished = receiver.finished
    due = receive(receiver, net.segments, net.routes[flow], packet, net.senders[opposite(flow)].rto, now)
    if receiver.finished and not finished:
        net.finished[status.finished] = flow
        status.finished += 1
    return due


@part
def _ring(net: Tables, kind: int, owner: int, now: float) -> tuple[int, bool]:
    """Return the flow that may now have something to send, if any, and whether that is a probe."""
    if kind == LINK_DONE:
        return link_done(net, owner, now), False
    if kind == SENDER_DUE:
        return owner, expire(net.senders[owner], net.segments, now)
    if kind == BURST_DUE:
        set_alarm(net, BURST_DUE, owner, np.inf)
        return owner, False
    flow, due, duplicate, news = owner, now, False, False
    if kind == ACK_DUE:
        delack_expired(net.receivers[flow], net.senders[opposite(flow)].rto)
    else:
        number = hop_done(net, owner, now)
        packet = net.packets[number]
        flow, due, packet.hop = packet.flow, np.inf, net.hops[owner].next
        route, receiver = net.routes[flow], net.receivers[flow]
        if packet.hop != NONE and not route.closed:
            enqueue(net, number, np.False_, now)
            return NONE, False
        if not route.closed and survives(receiver, net.segments, route, packet):
            note_stamp(receiver, packet)
            news = _take_acknowledgement(net, opposite(flow), packet, now)
            if packet.segment != NONE:
                duplicate = is_duplicate(receiver, net.segments, packet)
                due = _take_segments(net, flow, packet, now)
        discard(net, number)
    if due == now:
        send_packet(net, opposite(flow), NONE, np.int64(1), duplicate, now)
    elif due < np.inf:
        set_alarm(net, ACK_DUE, flow, due)
    return opposite(flow) if news else NONE, False


@whole
def advance(net: Tables, orders: np.ndarray, start: float, until: float) -> float:
    """Obey the orders at `start`. Go on to `until` at most, and no further than the instant of the first arrival.

    Return when to be called again, or `SHORT_OF_ROWS` to have the same call repeated with larger pools.
    """
    status, pools = net.status[0], net.pools
    for _ in range(_MOST_ALARMS + len(orders)):
        if min(pools[PACKETS].free, pools[SEGMENTS].free) < status.reserve or not pools[MESSAGES].free:
            return SHORT_OF_ROWS
        if status.orders_done < len(orders):
            status.now = start
            flow, probing = _obey(net, orders[status.orders_done], start), False
            status.orders_done += 1
        elif status.alarms and net.alarms[0].time <= (status.now if status.finished else until):
            status.now = net.alarms[0].time
            kind, owner = kind_and_owner(net.alarms[0].name)
            flow, probing = _ring(net, kind, owner, status.now)
        else:
            break
        status.steps += 1
        if flow != NONE:
            transmit(net, flow, probing, status.now)
            # A later step may double this window and then send all of it.
            status.reserve = max(status.reserve, 2 * net.senders[flow].cwnd + 4)
    status.orders_done = 0
    return status.now if status.finished else net.alarms[0].time if status.alarms else np.inf
