"""The pilot's own plan and log, played on a simulated network in place of sockets."""

import numpy as np

import mpfl_sim
from mpfl_sim.base.timeline import Recorder, Timeline
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.network import Network
from mpfl_sim.pilot.lobby import Guest
from mpfl_sim.pilot.log import Exchange, Log
from mpfl_sim.pilot.plan import Plan
from mpfl_sim.scenario.model import Model


def simulated_pilot(scenario, path, time_s=60, budget=200e6, size=None, jitter_s=0.0):
    """Writes the log. Returns the plan's remarks, and the seconds that it took. Each clock is off, and drifts."""
    setup, clock, rng = Model.of(mpfl_sim.load(scenario)).deployment.first, Clock(), np.random.default_rng(0)
    layout, server, log = setup.layout, len(setup.step_times), Log(path)
    network, log.control = Network(clock, layout, Recorder(Timeline(), clock)), layout.control.name
    guests = [Guest(None, f"player {p}", log.control, budget, step.value) for p, step in enumerate(setup.step_times)]
    ends = [pair for player in range(server) for pair in ((player, server), (server, player))]
    channels = {pair: network.channel(*pair, lambda message: message.content.succeed()) for pair in ends}
    plan = Plan(guests, time_s, lambda: time_s - clock.now, size)

    def transfer(source, target, size):
        yield clock.timeout(rng.uniform(0, jitter_s))
        network.send(channels[source, target], size, arrival := clock.event())
        yield arrival

    def exchange(number, guest, order):
        player, sent = guests.index(guest), clock.now
        yield from transfer(server, player, order.download_bytes)
        arrived = clock.now
        yield clock.timeout(compute_s := order.steps * setup.step_times[player].value)
        own = [3600 * player + (1 + 5e-5) * instant for instant in (arrived, clock.now)]
        yield from transfer(player, server, order.upload_bytes)
        guest.exchanges.append(Exchange(number, *order, compute_s, sent, *own, clock.now))

    def serve():
        for number, planned in enumerate(plan.rounds(), 1):
            yield clock.all_of([clock.process(exchange(number, *each)) for each in planned.orders.items()])
            log.add([(guest, guest.exchanges[-1]) for guest in planned.orders])

    clock.run(clock.process(serve()))
    log.close()
    return plan.remarks, clock.now
