"""The ideal transport: a message waits out its route's latency, then drains as a fluid."""

from functools import partial
from math import inf

from mpfl_sim.base.timeline import Recorder
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.conditions import Conditions
from mpfl_sim.network.lines import Lines
from mpfl_sim.network.message import Message
from mpfl_sim.network.traffic import Plan, Sharing, Traffic
from mpfl_sim.network.transport import Deliver, Transport


class Ideal(Transport):
    paced = False  # whether a message may have a `limit` of its own

    def __init__(
        self, clock: Clock, conditions: Conditions, recorder: Recorder, deliver: Deliver, give_back: Deliver
    ) -> None:
        super().__init__(clock, conditions, recorder, deliver, give_back)
        self._lines = Lines(clock, conditions, self._drain, deliver, give_back) if self.layout.in_order else None
        self.deliver = deliver = self._lines.arrive if self._lines else deliver
        # On a star each of the server's links has a solver of its own. Elsewhere, one serves all.
        hubs = self.layout.server_links if self.layout.is_star else (None,)
        self._traffic = {hub: Traffic(clock, conditions, partial(self._solver, hub), deliver) for hub in hubs}
        self._contended = {hub for hub in hubs if hub is not None and self.layout.may_fill(hub)}

    def _solver(self, hub: int | None, done: Deliver) -> Sharing:
        from mpfl_sim.network.hub import Hub
        from mpfl_sim.network.mesh import Mesh

        if hub is None:
            return Mesh(self.clock, self.conditions.capacities, done)
        return Hub(self.clock, self.conditions, hub, done)

    def carry(self, message: Message, latency: float) -> None:
        plan = message.route.plan or self.plan(message)
        start = self.clock.now + latency
        if self._lines:
            self._lines.join(message)
            self.clock.call_at(start, self._lines.reach, message)
        elif plan.traffic is None:
            self.clock.put(plan.alone(message, start), self.deliver, message)
        else:
            self.clock.put(start, self._start if self.layout.eventful else plan.traffic.add, message)

    def _drain(self, message: Message) -> None:
        """Its turn has come."""
        if message.route.plan.traffic is None:
            self.clock.call_at(message.route.plan.alone(message, self.clock.now), self.deliver, message)
        else:
            self._start(message)

    def plan(self, message: Message) -> Plan:
        conditions, links, eventful = self.conditions, message.route.links, self.layout.eventful
        message.route.plan = plan = Plan(links, conditions)
        if not self.layout.is_star:
            plan.shared = tuple(link for link in links if eventful or conditions.typical_rate(link) < inf)
            plan.meet(plan.shared, self._traffic[None] if plan.shared else None)
            return plan
        hub, access = (links[0], links[-1]) if links[0] in self._traffic else (links[-1], links[0])
        # A limit on the rate has to be weighed against each of a trace's rates.
        hindered = hub in self._contended or (plan.varying and (self.paced or not plan.traced))
        if eventful or hindered or not self.layout.one_at_a_time:
            plan.shared = access, hub
            plan.meet((hub,) if self.layout.one_at_a_time else plan.shared, self._traffic[hub])
        return plan

    def _start(self, message: Message) -> None:
        if self.conditions.blocks(message):
            self.give_back(message)
        else:
            message.route.plan.traffic.add(message)

    def recall(self, message: Message) -> bool:
        if draining := message.handle is not None:
            message.route.plan.traffic.remove(message)
        return draining or bool(self._lines and self._lines.release(message))

    def abandon(self, message: Message) -> None:
        if (plan := message.route.plan) and plan.traffic:
            plan.traffic.abandon(message)

    def capacity_changed(self, link: int) -> None:
        for traffic in self._traffic.values():
            traffic.capacity_changed(link)

    def state(self) -> tuple[float, ...] | None:
        return ()
