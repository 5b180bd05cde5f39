"""BBR and parallel streams: times worked by hand, on packets and by the formula."""

import math

import pandas as pd
import pytest
from kit import cli
from pytest import approx

import mpfl_sim
from mpfl_sim.base.errors import InputError
from mpfl_sim.base.timeline import Recorder, Timeline
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.controls import CONTROLS
from mpfl_sim.network.network import Network
from mpfl_sim.network.packet import tables
from mpfl_sim.network.packet.congestion import state_of
from mpfl_sim.network.packet.fields import always
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.timing import Timing

SEGMENT, PACKET = 1448, 1448 + 54
BBR = {"network.congestion_control": "bbr"}
FORMULA = {"network.transport": "tcp", "network.packet_check": False}
BOTH = pytest.mark.parametrize("transport", [{}, FORMULA], ids=["packet", "formula"])


def scenario(*changes):
    tables = {
        "game": {"kind": "cournot", "players": 1},
        "players": {"latency": "50 ms", "step_time": 0},
        "network": {"transport": "packet"},
        "stop": {"rounds": 1},
    }
    return mpfl_sim.load(tables, {key: value for own in changes for key, value in own.items()})


def send(loaded, *segments, every=1000):
    """The seconds that these messages take from player 0 to the server, and the network that carried them."""
    clock, seconds = Clock(), []
    network = Network(clock, Model.of(loaded).layout, Recorder(Timeline(), clock))
    channel = network.channel(0, 1, lambda message: seconds.append(clock.now - message.sent_at))
    for number, count in enumerate(segments):
        clock.call_at(number * every, lambda count: network.send(channel, count * SEGMENT, None), count)
    clock.run()
    return seconds, network


@BOTH
def test_each_stream_has_a_window_of_its_own(transport):
    # 400 segments are ten windows of ten on each of four streams.
    loaded = scenario(transport, {"network.streams": 4, "network.window": f"{10 * SEGMENT} B"})
    assert send(loaded, 400)[0] == approx([0.05 + 9 * 0.1])


@BOTH
def test_streams_share_the_link_and_each_has_its_headers(transport):
    # Three segments over eight streams are eight short packets.
    loaded = scenario(transport, {"network.streams": 8, "players.uplink": "1 MB/s"})
    assert send(loaded, 3)[0] == approx([0.05 + (3 * SEGMENT + 8 * 54) / 1e6])


def test_what_is_left_of_every_stream_takes_the_new_route():
    links = [{"source": a, "target": b, "latency": "50 ms", "bandwidth": "unlimited"} for a, b in ("AB", "AC", "CB")]
    cut = {"kind": "link-failure", "source": "A", "target": "B", "at": "120 ms"}
    placed = {"network.links": links, "players.site": "A", "server.site": "B", "players.latency": 0, "events": [cut]}
    # Ten of each stream's 20 segments are in by then. The other ten fit the new connections' first windows.
    loaded = scenario(placed, {"network.streams": 3, "players.action_size": f"{60 * SEGMENT} B"})
    assert mpfl_sim.simulate(loaded).history["time_s"][0] == approx(0.12 + 0.1)


def test_bbr_paces_all_but_its_first_window():
    # The pace is 2/ln 2 windows a round trip, less 1%. Ten segments are five bursts, and the first gap is halved.
    gap = 2 / (0.99 * 2 / math.log(2) * 10 / 0.1)
    assert send(scenario(BBR), 10, 10)[0] == approx([0.05, 0.05 + 3.5 * gap])


@BOTH
def test_bbr_keeps_its_window_through_a_pause(transport):
    # CUBIC would start again with 10, 20 and 40. BBR sends all 70 within the round trip.
    first, *_, last = send(scenario(transport, BBR), *[70] * 6)[0]
    assert first >= 0.25 and 0.05 < last < 0.12


@BOTH
def test_loss_hardly_slows_bbr(transport):
    lossy = {"players.uplink": "2 MB/s", "players.latency": "20 ms", "network.loss": 0.01}
    assert send(scenario(transport, BBR, lossy), 20_000)[0] == approx([20_000 * PACKET / 2e6 / 0.99], rel=0.06)


def test_bbr_keeps_a_deep_queue_short():
    # CUBIC fills the 1,000 packets. BBR's longest wait comes in Startup, whose window is 2/ln 2 round trips' worth.
    deep = {"players.uplink": "2 MB/s", "players.uplink_queue": 1000, "players.action_size": "30 MB"}
    link = mpfl_sim.simulate(scenario(BBR, deep)).links.set_index("link").loc["player 0 uplink"]
    assert link["packets_dropped"] == 0 and link["queue_delay_max_s"] < 0.21 and link["queue_delay_mean_s"] < 0.025


def test_bbr_pauses_to_measure_its_round_trip():
    # A window of 100 segments a round trip takes 26 s. Two probes each add 0.2 s, and a round trip or two to drain.
    loaded = {"network.window": f"{100 * SEGMENT} B"}
    (long,), (short,) = (send(scenario(BBR, loaded), count)[0] for count in (26_000, 6000))
    assert 2 * 0.2 < long - short - 20 < 2 * 0.6


@pytest.mark.parametrize("changes", [BBR, {"network.streams": 8}], ids=["bbr", "streams"])
@pytest.mark.parametrize("loss", [0, 0.001])
def test_the_formula_follows_the_packets_for_a_large_model(changes, loss):
    path = {"players.uplink": "1 Gbit/s", "network.loss": loss}
    by_packets, by_formula = (send(scenario(own, changes, path), 140_000, 140_000)[0] for own in ({}, FORMULA))
    assert by_formula == approx(by_packets, rel=0.2)


@pytest.mark.parametrize(
    "changes",
    [BBR, BBR | {"network.streams": 2}, {"network.streams": 3, "players.uplink_queue": 20}, BBR | FORMULA],
    ids=["bbr", "both", "streams", "formula"],
)
def test_a_timeline_that_repeats_is_replayed_to_the_same_result(changes, monkeypatch):
    links = {"game.players": 2, "players.uplink": "1 MB/s", "players.action_size": f"{30 * SEGMENT} B"}
    steady = scenario(links, {"players.step_time": "3 s", "players.overhead": "8 s", "stop.rounds": 320}, changes)
    timing = Timing(Model.of(steady).deployment)
    assert sum(len(chunk.rounds) for chunk in timing) == 321 and timing.protocol.round < 300
    replayed = mpfl_sim.simulate(steady)
    monkeypatch.setattr(Deployment, "may_repeat", False)
    simulated = mpfl_sim.simulate(steady)
    for table in ("history", "players", "links"):
        pd.testing.assert_frame_equal(getattr(replayed, table), getattr(simulated, table), rtol=1e-9)


@pytest.mark.parametrize("control", CONTROLS)
def test_whatever_a_control_always_keeps_is_in_the_snapshot(control):
    engine = send(scenario({"network.congestion_control": control}), 50)[1].transport.engine
    own, state = engine.net.senders[control], engine.state([0, 1])
    for group in (group for group in state_of(control)[0] if group.when is always):
        for name in tables.record(group).names:
            before = own[name][0]
            own[name][0] = not before if own[name].dtype == bool else 1e6
            assert engine.state([0, 1]) != state, name
            own[name][0] = before


def test_keys_without_an_effect_are_warned_of(tmp_path):
    (warning,) = mpfl_sim.simulate(scenario(BBR, {"network.streams": 4, "network.transport": "ideal"})).warnings
    assert warning.startswith("network.congestion_control, network.streams have no effect on the ideal transport")
    (warning,) = mpfl_sim.simulate(scenario(BBR, FORMULA, {"network.restart_after_idle": False})).warnings
    assert warning == "network.restart_after_idle has no effect: BBR never lowers an idle window."
    mpfl_sim.simulate(scenario({"network.transport": "ideal"})).save(tmp_path / "out")
    assert cli("check", tmp_path / "out" / "scenario.toml", "--json").json()["warnings"] == []


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [("streams", 0, "1"), ("streams", 65, "64"), ("streams", 2.5, "integer"), ("congestion_control", "reno", "bbr")],
)
def test_a_bad_value_is_refused_with_the_way_out(key, value, said):
    with pytest.raises(InputError, match=f"network.{key}.*{said}"):
        scenario({f"network.{key}": value})
