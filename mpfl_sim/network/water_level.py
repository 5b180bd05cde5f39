"""Max-min sharing of one link by flows that each have a cap of their own, in O(log n) for each change.

A flow's rate is min(its cap, λ). Flows below λ are *capped*, and finish at a known time. The rest are *shared*, and
finish at a known virtual time V, where dV/dt = λ, so a change of λ touches none of them. Flows cross over as λ moves.

A cap may follow a trace. Its changes are not events: they are caught up with whenever the link is next looked at.
"""

import numpy as np

from mpfl_sim.base.compiled import compiled
from mpfl_sim.network.clock import TIE
from mpfl_sim.network.tournament import enter, winner

# A flow had `left` bytes at `since`: a virtual time if `shared`, else a real one. With a trace, which is the rows
# `first` to `last` of the segments, its cap is its `share` of the rate in `segment` of `loop`, up to `limit`.
FLOW = np.dtype(
    [(name, "f8") for name in ("left", "since", "cap", "limit", "share", "offset", "loop")]
    + [(name, "i8") for name in ("shared", "first", "last", "segment")]
)
LINK = np.dtype(
    [(name, "f8") for name in ("capacity", "now", "virtual", "level", "load")] + [("capped", "i8"), ("sharers", "i8")]
)
# The rows of `segments`. A trace's last column has its period, no rate, and the bytes of a whole loop.
START, RATE, BEFORE = range(3)
# The rows of `trees`. No flow can end before its SOONEST, whatever the traces do.
REAL_END, VIRTUAL_END, MINUS_CAP, SHARED_CAP, CHANGE, SOONEST = TREES = range(6)


@compiled
def _left(flow: np.record, link: np.record) -> float:
    gone = link.virtual - flow.since if flow.shared else flow.cap * (link.now - flow.since)
    return max(flow.left - gone, 0.0)


@compiled
def _lift(flows: np.ndarray, link: np.record, trees: np.ndarray, slot: int) -> None:
    """Take a flow off its side."""
    flow = flows[slot]
    flow.left = _left(flow, link)
    if flow.shared:
        link.sharers -= 1
        link.virtual *= link.sharers > 0  # sheds round-off, as below
    else:
        link.capped -= 1
        link.load = link.load - flow.cap if link.capped else 0.0
    enter(trees[VIRTUAL_END if flow.shared else REAL_END], slot, np.inf)
    enter(trees[SHARED_CAP if flow.shared else MINUS_CAP], slot, np.inf)


@compiled
def _place(flows: np.ndarray, link: np.record, trees: np.ndarray, slot: int, shared: bool) -> None:
    flow = flows[slot]
    flow.shared, flow.since = shared, link.virtual if shared else link.now
    if shared:
        link.sharers += 1
        enter(trees[VIRTUAL_END], slot, link.virtual + flow.left)
        enter(trees[SHARED_CAP], slot, flow.cap)
    else:
        link.capped += 1
        link.load += flow.cap
        enter(trees[REAL_END], slot, link.now + flow.left / flow.cap if flow.cap else np.inf)
        enter(trees[MINUS_CAP], slot, -flow.cap)


@compiled
def _balance(flows: np.ndarray, link: np.record, trees: np.ndarray) -> None:
    """Move flows across until λ lies between the two sides. Unlimited flows always count as shared."""
    while link.capped and link.load - trees[MINUS_CAP, 1] * link.sharers > link.capacity:
        slot = winner(trees[MINUS_CAP])
        _lift(flows, link, trees, slot)
        _place(flows, link, trees, slot, np.bool_(True))
    while trees[SHARED_CAP, 1] < np.inf and link.load + trees[SHARED_CAP, 1] * link.sharers <= link.capacity:
        slot = winner(trees[SHARED_CAP])
        _lift(flows, link, trees, slot)
        _place(flows, link, trees, slot, np.bool_(False))
    link.level = (link.capacity - link.load) / link.sharers if link.sharers else 0.0


@compiled
def _admit(flows: np.ndarray, link: np.record, trees: np.ndarray, segments: np.ndarray, slot: int) -> None:
    flow = flows[slot]
    flow.cap = flow.limit
    if flow.last:
        flow.cap = min(flow.limit, flow.share * segments[RATE, flow.segment])
        ends = flow.loop * segments[START, flow.last] + segments[START, flow.segment + 1]
        enter(trees[CHANGE], slot, ends - flow.offset if flow.last > flow.first + 1 else np.inf)
    _place(flows, link, trees, slot, flow.cap >= trees[SHARED_CAP, 1])
    _balance(flows, link, trees)


@compiled
def _shared_end(link: np.record, trees: np.ndarray) -> float:
    return link.now + (trees[VIRTUAL_END, 1] - link.virtual) / link.level if link.level > 0 else np.inf


@compiled
def _catch_up(flows: np.ndarray, link: np.record, trees: np.ndarray, segments: np.ndarray, now: float) -> None:
    """Follow the traces up to now. A flow that ends with its segment must not be left to wait out an outage."""
    while True:
        time = min(trees[CHANGE, 1], now)
        if time > link.now:
            link.virtual += link.level * (time - link.now)
            link.now = time
        slot = winner(trees[CHANGE]) if trees[CHANGE, 1] <= now else -1
        if slot < 0 or min(trees[REAL_END, 1], _shared_end(link, trees)) <= time * (1 + TIE):
            return
        flow = flows[slot]
        _lift(flows, link, trees, slot)
        flow.segment += 1
        if flow.segment == flow.last:
            flow.segment, flow.loop = flow.first, flow.loop + 1
        _admit(flows, link, trees, segments, slot)


@compiled
def _unhindered_end(flow: np.record, link: np.record, segments: np.ndarray) -> float:
    left = _left(flow, link) * (1 - 1e-9)
    if not flow.last:
        return link.now + left / flow.cap if flow.cap else np.inf
    period, whole, k = segments[START, flow.last], segments[BEFORE, flow.last], flow.segment
    into = link.now + flow.offset - flow.loop * period - segments[START, k]
    target = segments[BEFORE, k] + segments[RATE, k] * into + left / flow.share
    loops, k, last = np.floor(target / whole), flow.first, flow.last
    while last - k > 1:  # the segment in which the rest falls
        middle = (k + last) // 2
        k, last = (middle, last) if segments[BEFORE, middle] < target - loops * whole else (k, middle)
    within = (target - loops * whole - segments[BEFORE, k]) / segments[RATE, k] if segments[RATE, k] else 0.0
    return max((flow.loop + loops) * period + segments[START, k] + within - flow.offset, link.now + left / flow.limit)


@compiled
def _next_look(flows: np.ndarray, link: np.record, trees: np.ndarray, segments: np.ndarray) -> float:
    """When the next flow ends or, if a trace changes before that, a time until which none can."""
    end, change = min(trees[REAL_END, 1], _shared_end(link, trees)), trees[CHANGE, 1]
    if end <= change * (1 + TIE):
        return end
    while trees[SOONEST, 1] < change:
        slot = winner(trees[SOONEST])
        enter(trees[SOONEST], slot, max(_unhindered_end(flows[slot], link, segments), change))
    return trees[SOONEST, 1]


ADD, REMOVE, RESIZE, FINISH = range(4)


@compiled
def act(
    flows: np.ndarray,
    links: np.ndarray,
    trees: np.ndarray,
    segments: np.ndarray,
    now: float,
    action: int,
    slot: int,
    amount: float,
    limit: float,
) -> tuple[float, int]:
    """ADD a flow of `amount` bytes, REMOVE one, RESIZE the link to `amount`, or FINISH a flow if one ends now.

    Returns when to call FINISH next, and the slot that it finished or -1. One entry point is quicker to load.
    """
    link = links[0]
    _catch_up(flows, link, trees, segments, now)
    if action == FINISH:
        real, shared = trees[REAL_END, 1], _shared_end(link, trees)
        slot = winner(trees[VIRTUAL_END if shared < real else REAL_END]) if min(real, shared) <= now * (1 + TIE) else -1
    if action == ADD:
        flows[slot].left, flows[slot].limit = amount, limit
        enter(trees[SOONEST], slot, -np.inf)
        _admit(flows, link, trees, segments, slot)
    elif action == RESIZE:
        link.capacity = amount
    elif slot >= 0:
        _lift(flows, link, trees, slot)
        flows[slot].last = 0
        enter(trees[CHANGE], slot, np.inf)
        enter(trees[SOONEST], slot, np.inf)
    _balance(flows, link, trees)
    return _next_look(flows, link, trees, segments), slot
