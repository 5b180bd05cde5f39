"""The packet transport: times worked by hand, and what must hold on any network."""

import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import cli
from pytest import approx

import mpfl_sim
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.timeline import Recorder, Timeline
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.controls import CONTROLS
from mpfl_sim.network.network import Network
from mpfl_sim.report.contents import KINDS
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.timing import Timing

SEGMENT, PACKET = 1448, 1448 + 54


def scenario(segments=1, players=1, **changes):
    tables = {
        "game": {"kind": "cournot", "players": players},
        "players": {"latency": "50 ms", "uplink": "1 MB/s", "action_size": f"{segments * SEGMENT} B", "step_time": 0},
        "network": {"transport": "packet"},
        "stop": {"rounds": 1},
    }
    return mpfl_sim.load(tables, {key.replace("__", "."): value for key, value in changes.items()})


def times(*arguments, **changes):
    return list(mpfl_sim.simulate(scenario(*arguments, **changes)).history["time_s"])


def bare_network(loaded):
    clock = Clock()
    return clock, Network(clock, Model.of(loaded).layout, Recorder(Timeline(), clock))


def test_each_link_stores_and_forwards():
    # The last of five packets leaves the uplink after 5 packet times, and then crosses a link twice as fast.
    assert times(5, server__downlink="2 MB/s")[0] == approx(0.05 + 5 * PACKET / 1e6 + PACKET / 2e6)


def test_slow_start_doubles_and_an_idle_window_restarts():
    # 70 segments go as 10, 20 and 40, with two round trips between.
    slow = {"players__uplink": "unlimited", "players__step_time": "5 s"}
    assert times(70, **slow) == approx([0.25, 0.25 + 5 + 0.3])
    assert times(30, **slow, network__restart_after_idle=False) == approx([0.15, 0.15 + 5 + 0.1])


def test_a_window_lets_that_much_through_in_each_round_trip():
    assert times(100, players__uplink="unlimited", network__window=f"{10 * SEGMENT} B")[0] == approx(0.05 + 9 * 0.1)


def test_a_full_queue_drops_the_rest_of_a_burst():
    # Of ten, one is on the wire and seven wait. The two that are dropped go again, each with its headers.
    result = mpfl_sim.simulate(scenario(10, players__uplink_queue=7, players__step_time="9 s", stop__time="5 s"))
    link = result.links.set_index("link").loc["player 0 uplink"]
    assert (result.packets_dropped, link["packets_dropped"]) == (2, 2)
    assert link["queue_delay_max_s"] == approx(7 * PACKET / 1e6)
    assert result.bytes_overhead == 10 * 54 + 2 * PACKET + 54  # the last is the server's empty reply
    assert "Queues dropped 2 packets. Slowest queue: player 0 uplink" in repr(result)


def test_a_modems_queue_drains_while_its_host_hands_a_burst_down():
    # The host takes 2.5 µs a packet and the link 12.016 µs, so two of the ten have gone before the last one comes.
    gigabit = {"players__uplink": "1 Gbit/s", "players__step_time": "9 s", "stop__time": "5 s"}
    dropped = [mpfl_sim.simulate(scenario(10, players__uplink_queue=n, **gigabit)).packets_dropped for n in (7, 6)]
    assert dropped == [0, 1]


def test_a_hosts_own_interface_drops_nothing_and_holds_three_bursts():
    # Below 2 MB/s a burst is two segments. The first window goes at once, so after that the link is never idle.
    result = mpfl_sim.simulate(scenario(3000, players__latency="5 ms", players__uplink="0.5 MB/s"))
    link = result.links.set_index("link").loc["player 0 uplink"]
    assert result.history["time_s"][0] == approx(0.005 + 3000 * PACKET / 0.5e6)
    assert result.packets_dropped == 0 and link["queue_delay_max_s"] <= 6.1 * PACKET / 0.5e6


def test_a_timeout_in_a_crowded_interface_is_undone():
    # 60 first bursts take longer than a timeout to leave. What is still in the host is not sent again.
    clock, network = bare_network(scenario(1, 60, server__uplink="1 MB/s", players__latency="1 ms"))
    arrived = []
    for player in range(60):
        network.send(network.channel(60, player, arrived.append), 20 * SEGMENT, None)
    clock.run()
    senders = network.transport.engine.net.senders[:120:2]
    assert len(arrived) == 60 and senders["transmissions"].max() <= 21 and senders["cwnd"].min() >= 10


@pytest.mark.parametrize(("uplink", "drops"), [("unlimited", False), ("10 Gbit/s", True)])
def test_a_matrixs_link_drops_nothing_where_it_is_the_first_limited_one(uplink, drops):
    matrix = InputFile("rtt.csv", b"site,A,B\nA,0,2\nB,2,0\n")
    placed = {"network__rtt_matrix": matrix, "players__site": "A", "server__site": "B", "players__latency": "2 ms"}
    path = {"network__default_bandwidth": "10 MB/s", "players__uplink": uplink}
    result = mpfl_sim.simulate(scenario(40_000, 8, **placed, **path, server__sends="needed"))
    assert bool(result.links.set_index("link")["packets_dropped"]["A → B"]) == drops
    assert result.history["time_s"][0] == approx(8 * 40_000 * PACKET / 10e6, rel=0.01)


def test_trains_take_the_time_of_their_packets_for_less_work():
    def play(rate):
        links = {"players__uplink": f"{rate} B/s", "server__downlink": f"{2 * rate} B/s"}
        clock, network = bare_network(scenario(**links, players__latency="5 ms", network__restart_after_idle=False))
        arrivals = []
        channel = network.channel(0, 1, lambda message: arrivals.append(clock.now))
        for number in range(2):  # the first opens the window
            clock.call_at(number * 1e8 / rate, lambda _: network.send(channel, 60_000 * SEGMENT, None))
        clock.run()
        assert arrivals[1] - 1e8 / rate == approx(0.005 + 60_000 * PACKET / rate + PACKET / (2 * rate), rel=2e-6)
        return network.transport.engine.work_s

    assert play(125e6) < play(12.5e6) / 4


def test_the_report_shows_drops_and_waits(tmp_path):
    mpfl_sim.simulate(scenario(10, 2, players__uplink_queue=7)).save(tmp_path / "out")
    assert cli("report", tmp_path / "out").status == 0
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "Packets dropped" in page and "Mean wait" in page


def test_the_report_lists_a_queue_that_drops_though_its_link_is_among_the_idlest():
    fast = {"players__uplink": ["10 MB/s"] + ["1 MB/s"] * 13, "players__uplink_queue": [7] + [1000] * 13}
    result = mpfl_sim.simulate(scenario(10, 14, **fast, players__step_time="9 s", stop__time="5 s"))
    _, busiest, queues = KINDS["run"][1](result).tables
    assert "player 0 uplink" not in [row[0] for row in busiest.rows]
    assert queues.rows[0][:2] == ["player 0 uplink", "2"]


def test_a_routed_link_has_its_latency_and_its_own_queue():
    links = [
        {"source": "A", "target": "B", "latency": "7 ms", "bandwidth": "0.5 MB/s", "queue": 3},
        {"source": "B", "target": "C", "latency": "2 ms", "bandwidth": "4 MB/s"},
    ]
    placed = {"network__links": links, "players__site": "A", "server__site": "C"}
    assert times(4, **placed)[0] == approx(0.059 + PACKET / 1e6 + 4 * PACKET / 0.5e6 + PACKET / 4e6)
    dropped = mpfl_sim.simulate(scenario(10, **placed)).links.query("packets_dropped > 0")
    assert list(dropped["link"]) == ["A → B"]


def test_a_regional_server_has_queues_of_its_own():
    region = {"players": [0, 1], "uplink": "1 MB/s", "uplink_queue": 2}
    dropped = mpfl_sim.simulate(scenario(5, 2, regions=[region])).links.query("packets_dropped > 0")
    assert list(dropped["link"]) == ["region 0 uplink"]


def test_a_matrix_gives_each_direction_its_latency():
    matrix = InputFile("rtt.csv", b"site,A,B\nA,0,40\nB,40,0\n")
    placed = {"network__rtt_matrix": matrix, "players__site": "A", "server__site": "B"}
    assert times(**placed, network__default_bandwidth="2 MB/s")[0] == approx(0.07 + PACKET / 1e6 + PACKET / 2e6)


def test_a_packet_waits_out_a_traces_outage():
    # 1,000 B go in the first millisecond, and the other 502 B after 99 ms of nothing.
    trace = InputFile("up.csv", b"time (s),rate (Mbit/s)\n0,8\n0.001,0\n0.1,4\n1,4\n")
    assert times(players__uplink={"trace": trace})[0] == approx(0.1 + 502 / 0.5e6 + 0.05)


def test_a_new_rate_applies_to_the_packet_on_the_wire():
    change = {"kind": "access-change", "player": 0, "uplink": "0.1 MB/s", "at": "1 ms"}
    assert times(events=[change])[0] == approx(0.001 + 502 / 0.1e6 + 0.05)


def test_a_transfer_pauses_while_its_player_is_offline():
    away = {"kind": "offline", "player": 0, "at": "1 ms", "until": "100.001 s"}
    assert times(5, events=[away])[0] == approx(100 + 0.05 + 5 * PACKET / 1e6)


def test_a_player_that_is_gone_stalls_the_run_instead_of_resending_for_ever():
    gone = {"kind": "offline", "player": 0, "at": "60 ms"}  # its upload is in, and not yet acknowledged
    assert mpfl_sim.simulate(scenario(2, 2, events=[gone])).outcome == "stalled"


def test_what_is_left_after_a_failure_takes_the_new_route():
    links = [{"source": a, "target": b, "latency": "50 ms", "bandwidth": "unlimited"} for a, b in ("AB", "AC", "CB")]
    cut = {"kind": "link-failure", "source": "A", "target": "B", "at": "120 ms"}
    placed = {"network__links": links, "players__site": "A", "server__site": "B", "players__latency": 0}
    # Ten of 15 segments are in by then. The other five fit the new connection's first window.
    assert times(15, **placed, players__uplink="unlimited", events=[cut])[0] == approx(0.12 + 0.1)


def test_loss_gives_each_trial_its_own_timeline_whatever_the_others():
    one, three = (
        mpfl_sim.simulate(scenario(20, 2, network__loss=0.1, trials=trials, stop__rounds=5)) for trials in (1, 3)
    )
    assert three.trials["time_s"].nunique() == 3
    assert one.time_s == three.trials["time_s"][0]


def test_a_lost_acknowledgement_does_not_lengthen_the_round_trip():
    # Each message is one segment, and is acknowledged at once. So whichever copy is answered, that takes 0.1 s.
    clock, network = bare_network(scenario(players__uplink="unlimited", network__loss=0.3))
    channel = network.channel(0, 1, lambda message: None)
    for number in range(60):
        clock.call_at(1000 * number, lambda _: network.send(channel, 100, None))
    clock.run()
    assert network.transport.engine.net.senders["srtt"][0] == approx(0.1)


@pytest.mark.parametrize(
    ("segments", "changes"),
    [
        *(
            (30, {"network__transport": kind, "network__restart_after_idle": restarts, "players__uplink_queue": 20})
            for kind in ("packet", "tcp")
            for restarts in (True, False)
        ),
        (30, {"server__uplink": "1 MB/s"}),
        (200, {"server__uplink": "1 Gbit/s", "players__uplink": "1 Gbit/s", "players__latency": "3 ms"}),
    ],
)
def test_a_timeline_that_repeats_is_replayed_to_the_same_result(segments, changes, monkeypatch):
    steady = scenario(segments, 2, players__step_time="400 ms", stop__rounds=1500, **changes)
    timing = Timing(Model.of(steady).deployment)
    assert sum(len(chunk.rounds) for chunk in timing) == 1501 and timing.protocol.round < 1100
    replayed = mpfl_sim.simulate(steady)
    monkeypatch.setattr(Deployment, "may_repeat", False)
    simulated = mpfl_sim.simulate(steady)
    for table in ("history", "players", "links"):
        pd.testing.assert_frame_equal(getattr(replayed, table), getattr(simulated, table), rtol=1e-9)


def test_a_long_run_says_so_before_it_starts(tmp_path):
    (tmp_path / "big.toml").write_text('network.transport = "packet"\nplayers.action_size = "1 GB"\nstop.rounds = 1000')
    (warning,) = cli("check", tmp_path / "big.toml", "--json").json()["warnings"]
    assert "for 1,000 rounds" in warning

    class Heard(Exception):
        pass

    def stop(record):
        raise Heard(record.getMessage())

    logging.getLogger("mpfl_sim").addFilter(stop)
    try:
        with pytest.raises(Heard, match="slow to simulate"):
            mpfl_sim.simulate(tmp_path / "big.toml")
        with pytest.raises(Heard, match="slow to simulate"):  # though its first point is quick
            mpfl_sim.sweep(tmp_path / "big.toml", grid={"players.action_size": ["1 kB", "2 kB", "1 GB"]}, jobs=1)
    finally:
        logging.getLogger("mpfl_sim").removeFilter(stop)


def test_a_player_table_gives_queues():
    table = InputFile("players.csv", b"uplink (Mbit/s),Uplink queue (packets),uplink_user\n8,7,ann\n")
    assert mpfl_sim.simulate(scenario(10, players__uplink=None, players__file=table)).packets_dropped >= 2


def test_keys_that_the_ideal_transport_cannot_use_are_warned_of():
    ideal = scenario(network__transport="ideal", server__uplink_queue=5, network__restart_after_idle=True)
    (warning,) = mpfl_sim.simulate(ideal).warnings
    assert warning.startswith("server.uplink_queue, network.restart_after_idle have no effect")


COUNT = 3
RATES = st.sampled_from(["200 kB/s", "1 MB/s", "30 MB/s", "500 MB/s"])
QUEUES = st.sampled_from([1, 4, 30, 1000])
PROTOCOLS = [{}, {"sync": {"kind": "async"}}, {"sync": {"overlap": True}}]
PROTOCOLS += [{"peers": {"protocol": "relay", "graph": "path"}}]


@st.composite
def networks(draw, protocols=PROTOCOLS[:1]):
    def each(values):
        return draw(st.lists(values, min_size=COUNT, max_size=COUNT))

    players = {"latency": each(st.sampled_from([0, "1 ms", "40 ms"])), "uplink": each(RATES), "downlink": each(RATES)}
    players |= {"uplink_queue": each(QUEUES)} if draw(st.booleans()) else {}
    players |= {"downlink_queue": each(QUEUES)}
    players |= {"action_size": each(st.integers(1, 200_000).map("{} B".format))}
    network = {"transport": "packet", "loss": draw(st.sampled_from([0, 0, 0.01, 0.2]))}
    network |= {"window": draw(st.sampled_from([None, "unlimited", "2 kB", "30 kB"]))}
    network |= {"congestion_control": draw(st.sampled_from(list(CONTROLS)))}
    network |= {"streams": draw(st.sampled_from([1, 1, 2, 7, 64]))}
    tables = {"game": {"kind": "cournot", "players": COUNT}, "trials": 1, "seed": draw(st.integers(0, 99))}
    tables |= draw(st.sampled_from(protocols)) | {"players": players, "network": network, "stop": {"rounds": 3}}
    if "peers" not in tables:
        tables["server"] = {"uplink": draw(RATES), "downlink": draw(RATES), "uplink_queue": draw(st.none() | QUEUES)}
    if draw(st.booleans()):
        network["links"] = [
            {"source": a, "target": b, "latency": "3 ms", "bandwidth": draw(RATES), "queue": draw(QUEUES)}
            for a, b in ("AB", "BC")
        ]
        players["site"] = each(st.sampled_from("ABC"))
        tables.get("server", {})["site"] = "A"
    return tables


@settings(max_examples=60)
@given(networks(), st.lists(st.tuples(st.floats(0, 1), st.booleans(), st.floats(0, 500_000)), min_size=1, max_size=12))
def test_every_byte_arrives_once_and_in_order(tables, sends):
    (clock, network), sent, arrived = bare_network(mpfl_sim.load(tables)), ([], []), ([], [])
    channels = [network.channel(*ends, got.append) for ends, got in zip([(0, COUNT), (COUNT, 0)], arrived, strict=True)]

    def send(item):
        number, (_, back, size) = item
        sent[back].append((number, size))
        network.send(channels[back], size, number)

    for item in enumerate(sends):
        clock.call_at(item[1][0], send, item)
    clock.run()
    tables = network.transport.engine.net
    for back, ends in enumerate([(0, COUNT), (COUNT, 0)]):
        assert [(message.content, message.bytes) for message in arrived[back]] == sent[back]
        flows = network.transport.flows[ends].flows
        segments = sum(max(np.ceil(size / len(flows) / SEGMENT), 1) for _, size in sent[back])
        assert {*tables.receivers["rcv_nxt"][flows], *tables.receivers["delivered"][flows]} == {segments}
    assert not tables.senders["below"].any() and not tables.links["queued"].any()
    assert list(tables.pools["free"]) == [len(tables.packets), len(tables.segments), len(tables.messages)]


@settings(max_examples=40)
@given(networks())
def test_packets_never_beat_the_ideal_transport(tables):
    # With others on its links, a message that comes first can beat its fair share. So one player is taken at a time.
    players = {key: values[0] for key, values in tables["players"].items()}
    alone = mpfl_sim.load(tables | {"players": players}, {"game.players": 1})
    ideal = mpfl_sim.load(alone, {"network.transport": "ideal", "network.loss": 0, "network.window": None})
    assert (mpfl_sim.simulate(alone).history["time_s"] > mpfl_sim.simulate(ideal).history["time_s"]).all()


@settings(max_examples=40)
@given(networks(PROTOCOLS))
def test_no_link_carries_more_than_its_rate(tables):
    result = mpfl_sim.simulate(tables | {"output": {"spans": 1000}})
    assert result.rounds == 3
    links = result.links.dropna(subset="capacity_bps")
    assert (8 * links["bytes"] <= links["capacity_bps"] * result.time_s).all()
    # Nor in any part of the run: the uploads that lie wholly within each period.
    for player, spans in result.spans.query("kind == 'send'").groupby("player"):
        rate = links.set_index("link").loc[f"player {player} uplink", "capacity_bps"] / 8
        for start in spans["start_s"]:
            later = spans[spans["start_s"] >= start].sort_values("end_s")
            assert (later["bytes"].cumsum() <= rate * (later["end_s"] - start)).all()
