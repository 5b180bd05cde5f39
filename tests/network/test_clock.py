"""The clock is a true SimPy environment, and an instant has one order."""

import numpy as np
import pytest
import simpy
from hypothesis import given
from hypothesis import strategies as st
from kit import examples, fault
from pytest import approx

import mpfl_sim
from mpfl_sim.network.clock import Clock
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.timing import Timing


def test_a_users_processes_run_beside_ours():
    timing = Timing(Model.of(mpfl_sim.load({"game": {"kind": "robots"}, "players": {"step_time": "1 s"}})).deployment)
    clock, log = timing.clock, []
    desk = simpy.Resource(clock)

    def clerk(name):
        with desk.request() as turn:
            yield turn
            try:
                yield clock.timeout(10)
            except simpy.Interrupt as interruption:
                name += interruption.cause
        log.append((name, clock.now, timing.protocol.round))

    def boss(victim):
        yield clock.timeout(2.5)
        victim.interrupt(" stopped")

    clock.process(boss(clock.process(clerk("first"))))
    clock.process(clerk("second"))
    clock.run(until=20.5)
    assert log == [("first stopped", 2.5, 2), ("second", 12.5, 12)]
    assert (clock.now, timing.protocol.round) == (20.5, 20)


def test_urgent_events_go_first_and_the_end_of_an_instant_last():
    clock, order = Clock(), []
    clock.call_at(0.3, lambda _: clock.end_of_instant().callbacks.append(lambda _: order.append("end")))
    clock.call_at(0.1 + 0.2, order.append, "late by round-off")
    clock.call_first(0.1 + 0.2, order.append, "scripted")
    urgent = clock.event()
    urgent._ok, urgent._value = True, None
    urgent.callbacks.append(lambda _: order.append("urgent"))
    clock.schedule(urgent, simpy.events.URGENT, 0.1 + 0.2)
    clock.run()
    assert order == ["scripted", "urgent", "late by round-off", "end"]


def test_a_message_that_arrives_as_a_step_ends_frees_its_channel():
    # So all six channels carry 48 B in every round.
    for result in (fault("gossip-ties"), fault("gossip-ties", "late-event")):
        assert result.bytes_to_epsilon == 6 * 48 * result.rounds_to_epsilon == 529_056


PROTOCOLS = [
    {"sync": {"kind": "quorum", "count": 2}},
    {"sync": {"kind": "async"}},
    {"sync": {"kind": "deadline", "deadline": 5}},
    {"peers": {"graph": "complete"}},
    {"peers": {"graph": "complete", "protocol": "gossip"}},
    {"peers": {"graph": "complete", "protocol": "gossip", "wait": False}},
]


class Shuffled:
    """One game, with its players in any order."""

    def __init__(self, order):
        rng = np.random.default_rng(0)
        self.matrix = (np.eye(3) + 0.2 * rng.standard_normal((3, 3)))[np.ix_(order, order)]
        self.dims, self.x0, self.equilibrium = [1] * 3, np.array([1.0, -2, 3])[order], np.zeros(3)

    def gradient(self, player, joint):
        return [self.matrix[player] @ joint]


@examples(50)
@given(
    st.sampled_from(PROTOCOLS),
    st.lists(st.tuples(st.integers(1, 3), st.integers(0, 2)), min_size=3, max_size=3),
    st.permutations(range(3)),
    st.sampled_from([0.1, 0.003, 7e-5]),
    st.booleans(),
)
def test_ties_depend_on_no_number_unit_or_later_event(protocol, times, order, unit, absence):
    def history(order, unit, late):
        def spell(player, at, until):
            return {"kind": "offline", "player": player, "at": f"{at * unit!r} s", "until": f"{until * unit!r} s"}

        steps, latencies = ([f"{times[player][k] * unit!r} s" for player in order] for k in (0, 1))
        scenario = protocol | {"players": {"step_time": steps, "latency": latencies}, "stop": {"rounds": 25}}
        scenario["events"] = [spell(order.index(0), 12, 21)] * absence + [spell(1, 1e6, 2e6)] * late
        changes = {"algorithm.step_size": 0.1}
        changes |= {"sync.deadline": f"{5 * unit!r} s"} if "deadline" in protocol.get("sync", ()) else {}
        table = mpfl_sim.simulate(mpfl_sim.load(scenario, changes, game=Shuffled(order))).history
        return np.array([table["time_s"] / unit, table["bytes_total"], table["error"]])

    assert history(order, unit, True) == approx(history([0, 1, 2], 1.0, False), rel=1e-9)


@pytest.mark.parametrize("tables", [{"sync": {"kind": "async"}}, {"regions": [{"players": [0, 1]}]}, {}], ids=str)
def test_of_uploads_that_tie_the_one_that_took_longest_to_compute_explains_the_round(tables):
    # One computes for 3 units. The other gets its reply in 2 and computes for 1. Both then upload at once.
    for unit in (1.0, 0.1, 0.007, 3e-5):
        for slow in (0, 1):
            players = {"step_time": [f"{3 * unit!r} s", f"{unit!r} s"], "downlink": ["unlimited", f"{4 / unit!r} B/s"]}
            players = {key: values[:: 1 - 2 * slow] for key, values in players.items()}
            game = {"kind": "cournot", "players": 2}
            result = mpfl_sim.simulate(tables | {"game": game, "players": players, "stop": {"rounds": 40}})
            assert result.players["last_share"][slow] == 1
            assert result.time_split["compute"] == approx(1)


@pytest.mark.parametrize("unit", [1.0, 0.1, 0.003])
@pytest.mark.parametrize("routed", [False, True])
def test_a_player_that_leaves_as_its_upload_would_end_holds_it_on_any_network(routed, unit):
    # Two uploads and a step take 1 unit each, so round 1 would end at 3. The event comes first, and ends at 10.
    scenario = {
        "game": {"kind": "cournot", "players": 2},
        "players": {"step_time": f"{unit!r} s", "uplink": f"{8 / unit!r} B/s"},
        "events": [{"kind": "offline", "player": 0, "at": f"{3 * unit!r} s", "until": f"{10 * unit!r} s"}],
        "stop": {"rounds": 1},
    }
    link = {"source": "A", "target": "B", "latency": 0, "bandwidth": "unlimited"}
    changes = {"network.links": [link], "server.site": "A", "players.site": "B"} if routed else {}
    assert mpfl_sim.simulate(mpfl_sim.load(scenario, changes)).time_s == approx(10 * unit)


@pytest.mark.parametrize("unit", [1.0, 0.1, 0.007])
@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [2, 1, 0]], ids=str)
def test_of_a_peers_messages_that_tie_the_one_with_most_latency_explains_the_round(order, unit):
    # The slowest peer hears after 2 units from both others: over latency, and over a slow uplink. It computes for 8.
    table = {
        "step_time": [f"{unit!r} s", f"{unit!r} s", f"{8 * unit!r} s"],
        "latency": [f"{2 * unit!r} s", 0, 0],
        "uplink": ["unlimited", f"{8 / unit!r} B/s", "unlimited"],
    }
    players = {key: [values[player] for player in order] for key, values in table.items()}
    game = {"kind": "cournot", "players": 3}
    result = mpfl_sim.simulate(
        {"game": game, "peers": {"graph": "complete"}, "players": players, "stop": {"rounds": 1}}
    )
    assert (result.time_split["latency"], result.time_split["compute"]) == approx((0.2, 0.8))


@pytest.mark.parametrize("until", ["10 s", None])
def test_gossip_without_waiting_does_not_wait_for_an_absent_player(until):
    present = fault("gossip-offline", changes={"events": None})
    result = fault("gossip-offline", changes={"events[0].until": until})
    assert (result.rounds_to_epsilon, result.time_to_epsilon_s) == (1744, approx(1.744))
    assert present.time_to_epsilon_s <= result.time_to_epsilon_s


def test_a_slow_player_that_leaves_ends_one_round_and_no_more():
    # Rounds end each 10 ms, then once as it leaves, then at the others' 1 ms.
    changes = {"players.step_time": ["1 ms", "10 ms", "1 ms"], "events[0].at": "25.5 ms", "stop.rounds": 5}
    times = fault("gossip-offline", changes=changes).history["time_s"]
    assert list(times) == approx([0, 0.01, 0.02, 0.0255, 0.026, 0.027])
