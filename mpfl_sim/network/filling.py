"""Max-min fair rates on any set of links, by progressive filling (Bertsekas and Gallager, Data Networks).

A change is solved only for the flows that it can reach through saturated links. All others keep their rates.
Flow f's k-th link is `hops[f * width + k]`, and the hops on each link form a linked list.
"""

import numpy as np

from mpfl_sim.base.compiled import compiled
from mpfl_sim.network.tournament import enter, winner

FLOW = np.dtype(
    [(name, "f8") for name in ("left", "since", "rate", "limit", "cap", "fair")] + [("hops", "i4"), ("chosen", "i4")],
    align=True,
)
LINK = np.dtype(
    [("capacity", "f8"), ("room", "f8")]
    + [(name, "i4") for name in ("first", "unfixed", "outsiders")]
    + [(name, "?") for name in ("full", "opened", "touched")],
    align=True,
)
HOP = np.dtype([("link", "i4"), ("next", "i4"), ("previous", "i4")])

# The rows of `work`. Each is a list, whose length stands in its last place.
OPENED, TOUCHED, CHOSEN, UNFIXED, CONTESTED, FINISHED = range(6)


@compiled
def _push(work: np.ndarray, row: int, value: int) -> None:
    work[row, work[row, -1]] = value
    work[row, -1] += 1


@compiled
def open_link(links: np.ndarray, work: np.ndarray, link: int) -> None:
    """Mark all the flows on this link to be solved again."""
    if not links[link].opened:
        links[link].opened = True
        _push(work, OPENED, link)


@compiled
def attach(
    flows: np.ndarray,
    links: np.ndarray,
    hops: np.ndarray,
    work: np.ndarray,
    flow: int,
    route: np.ndarray,
    size: float,
    limit: float,
) -> None:
    record = flows[flow]
    record.left, record.rate, record.limit, record.hops = size, 0.0, limit, len(route)
    for k, link in enumerate(route):
        hop, first = flow * (len(hops) // len(flows)) + k, links[link].first
        hops[hop].link, hops[hop].next, hops[hop].previous = link, first, -1
        if first >= 0:
            hops[first].previous = hop
        links[link].first = hop
    open_link(links, work, route[0])  # the rest open if they are, or become, full


@compiled
def detach(
    flows: np.ndarray, links: np.ndarray, hops: np.ndarray, work: np.ndarray, tree: np.ndarray, flow: int
) -> None:
    start = flow * (len(hops) // len(flows))
    for hop in range(start, start + flows[flow].hops):
        link, after, before = hops[hop].link, hops[hop].next, hops[hop].previous
        if before >= 0:
            hops[before].next = after
        else:
            links[link].first = after
        if after >= 0:
            hops[after].previous = before
        if links[link].full:
            open_link(links, work, link)
    enter(tree, flow, np.inf)


@compiled
def _choose(flows: np.ndarray, links: np.ndarray, hops: np.ndarray, work: np.ndarray, place: int) -> int:
    """Choose the flows on the opened links from `place` on, opening each full link that they cross."""
    width = len(hops) // len(flows)
    while place < work[OPENED, -1]:
        member = links[work[OPENED, place]].first
        place += 1
        while member >= 0:
            flow, member = member // width, hops[member].next
            if flows[flow].chosen:
                continue
            flows[flow].chosen = 1
            _push(work, CHOSEN, flow)
            for hop in range(flow * width, flow * width + flows[flow].hops):
                link = hops[hop].link
                if not links[link].touched:
                    links[link].touched = True
                    _push(work, TOUCHED, link)
                    if links[link].full:
                        open_link(links, work, link)
    return place


@compiled
def _prepare(flows: np.ndarray, links: np.ndarray, hops: np.ndarray, work: np.ndarray) -> None:
    """Find the room that the unchosen flows leave. A link with one chosen flow is only a cap on it."""
    width = len(hops) // len(flows)
    work[UNFIXED, -1] = work[CONTESTED, -1] = 0
    for place in range(work[CHOSEN, -1]):
        flow = work[CHOSEN, place]
        flows[flow].cap, flows[flow].fair = flows[flow].limit, -1.0
        _push(work, UNFIXED, flow)
    for place in range(work[TOUCHED, -1]):
        link = links[work[TOUCHED, place]]
        link.room, link.unfixed, link.outsiders = link.capacity, 0, 0
        member, last = link.first, 0
        while member >= 0:
            flow, member = member // width, hops[member].next
            if flows[flow].chosen:
                link.unfixed += 1
                last = flow
            elif link.capacity < np.inf:
                link.outsiders += 1
                link.room = max(link.room - flows[flow].rate, 0.0)
        if link.unfixed == 1:
            flows[last].cap = min(flows[last].cap, link.room)
        else:
            _push(work, CONTESTED, work[TOUCHED, place])


@compiled
def _fix(flows: np.ndarray, links: np.ndarray, hops: np.ndarray, flow: int, width: int, rate: float) -> None:
    flows[flow].fair = rate
    for hop in range(flow * width, flow * width + flows[flow].hops):
        link = links[hops[hop].link]
        link.unfixed -= 1
        if rate < np.inf:
            link.room = max(link.room - rate, 0.0)


@compiled
def _fill(flows: np.ndarray, links: np.ndarray, hops: np.ndarray, work: np.ndarray) -> None:
    """Raise all rates together, and fix each flow as it meets its cap or fills a link."""
    width = len(hops) // len(flows)
    while work[UNFIXED, -1]:
        level = np.inf
        for place in range(work[CONTESTED, -1]):
            link = links[work[CONTESTED, place]]
            if link.unfixed:
                level = min(level, link.room / link.unfixed)
        unfixed, capped, work[UNFIXED, -1] = work[UNFIXED, -1], False, 0
        for place in range(unfixed):
            flow = work[UNFIXED, place]
            if flows[flow].fair < 0:
                if flows[flow].cap <= level:
                    _fix(flows, links, hops, flow, width, flows[flow].cap)
                    capped = True
                else:
                    _push(work, UNFIXED, flow)
        if capped:
            continue
        for place in range(work[CONTESTED, -1]):
            link = links[work[CONTESTED, place]]
            if link.unfixed and link.room / link.unfixed <= level * (1 + 1e-14):
                member = link.first
                while member >= 0:
                    flow, member = member // width, hops[member].next
                    if flows[flow].chosen and flows[flow].fair < 0:
                        _fix(flows, links, hops, flow, width, level)


@compiled
def _solve(
    flows: np.ndarray, links: np.ndarray, hops: np.ndarray, work: np.ndarray, tree: np.ndarray, now: float
) -> None:
    explored = 0
    while explored < work[OPENED, -1]:
        explored = _choose(flows, links, hops, work, explored)
        _prepare(flows, links, hops, work)
        _fill(flows, links, hops, work)
        for place in range(work[TOUCHED, -1]):
            link = links[work[TOUCHED, place]]
            link.full = link.capacity < np.inf and link.room <= 1e-9 * link.capacity
            if link.full and link.outsiders:
                open_link(links, work, work[TOUCHED, place])
    for place in range(work[CHOSEN, -1]):
        flow = flows[work[CHOSEN, place]]
        flow.chosen = 0
        if flow.fair != flow.rate:
            flow.left = max(flow.left - flow.rate * (now - flow.since), 0.0) if flow.rate < np.inf else 0.0
            flow.since, flow.rate = now, flow.fair
            enter(tree, work[CHOSEN, place], now + flow.left / flow.rate if flow.left else now)
    for place in range(work[OPENED, -1]):
        links[work[OPENED, place]].opened = False
    for place in range(work[TOUCHED, -1]):
        links[work[TOUCHED, place]].touched = False
    work[OPENED, -1] = work[TOUCHED, -1] = work[CHOSEN, -1] = 0


@compiled
def reshare(
    flows: np.ndarray,
    links: np.ndarray,
    hops: np.ndarray,
    work: np.ndarray,
    tree: np.ndarray,
    now: float,
    instant_ends: float,
) -> tuple[int, float]:
    """Solve what changed, and list in FINISHED the flows that end now. Return their number and the next end."""
    work[FINISHED, -1] = 0
    while work[OPENED, -1] or tree[1] <= instant_ends:
        while tree[1] <= instant_ends:
            flow = winner(tree)
            _push(work, FINISHED, flow)
            detach(flows, links, hops, work, tree, flow)
        _solve(flows, links, hops, work, tree, now)
    return work[FINISHED, -1], tree[1]
