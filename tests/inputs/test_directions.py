"""Links whose two directions differ."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import bowl, simulate
from pytest import approx

from mpfl_sim import InputError, figures
from mpfl_sim.base.files import InputFile
from mpfl_sim.inputs.topology import read_topology
from mpfl_sim.network.backbone import Backbone

# From the server at A it is 10 ms and 16 Mbit/s, and back 30 ms and 4 Mbit/s.
LINK = {"source": "A", "target": "B", "latency": "10 ms", "bandwidth": "16 Mbit/s"}
UNEQUAL = LINK | {"reverse_latency": "30 ms", "reverse_bandwidth": "4 Mbit/s"}
UP, DOWN = 0.03 + 16 / 4, 0.01 + 16 / 16  # both players' 8 Mbit


def tables(links=(UNEQUAL,), size="1 MB", network=(), **more):
    return {
        "game": {"players": 2},
        "stop": {"rounds": 1},
        "players": {"site": "B", "step_time": 0, "action_size": size},
        "server": {"site": "A"},
        "network": {"links": list(links), **dict(network)},
    } | more


def edge_list(rows):
    return InputFile("links.csv", f"source,target,latency_ms,bandwidth_mbps\n{rows}".encode())


def test_each_direction_is_shared_at_its_own_rate_and_reported_so():
    result = simulate(**tables())
    assert result.time_s == approx(2 * UP + DOWN)
    links = result.links.set_index("link")
    assert links.loc[["A → B", "B → A"], "capacity_bps"].tolist() == [16e6, 4e6]
    assert links.loc["B → A", "utilisation"] == approx(8 / result.time_s)
    remarks = [text.get_text() for axes in figures.network(result).axes for text in axes.texts]
    assert {"4 MB, 4 Mbit/s", "2 MB, 16 Mbit/s"} <= set(remarks)


def test_scale_applies_to_both():
    assert simulate(**tables(scale={"latency": 2, "bandwidth": 0.5})).time_s == approx(2 * (2 * UP + DOWN))


def test_a_change_sets_both_directions_and_each_gets_its_own_back():
    # The first upload takes 0.1 + 16 / 32 s, and then the change is over.
    change = {"kind": "link-change", "source": "B", "target": "A", "latency": "100 ms", "bandwidth": "32 Mbit/s"}
    assert simulate(**tables(events=[change | {"at": 0}])).time_s == approx(3 * 0.6)
    # The download has set out by then, with the changed latency.
    until = simulate(**tables(events=[change | {"at": 0, "until": "650 ms"}]))
    assert until.time_s == approx(0.6 + (0.1 + 16 / 16) + UP)


def test_a_route_is_chosen_on_the_mean_latency_until_it_fails():
    # The way through C is the quicker from A, and the slower on the mean: 21 ms against 20.
    links = [UNEQUAL, LINK | {"target": "C", "latency": "1 ms", "reverse_latency": "39 ms"}]
    links.append(LINK | {"source": "C", "latency": "1 ms"})
    assert simulate(**tables(links)).time_s == approx(2 * UP + DOWN)
    failure = {"kind": "link-failure", "source": "A", "target": "B", "at": 0}
    assert simulate(**tables(links, events=[failure])).time_s == approx(2 * (0.04 + 1) + (0.002 + 1))


def exchange(link, *more):
    """The time for a peer at A and a peer at B to swap their actions."""
    scenario = tables([link], *more, peers={"graph": "complete"}, server={})
    scenario["players"]["site"] = ["A", "B"]
    return simulate(**scenario).time_s


def test_peers_wait_for_the_slower_direction():
    assert exchange(UNEQUAL) == approx(0.03 + 8 / 4)


@pytest.mark.parametrize("transport", ["tcp", "packet"])
def test_a_window_opens_once_in_the_sum_of_both_latencies(transport):
    # Slow start is the same on any link of that round trip. Only the last packet's way is 10 ms longer.
    unequal, equal = (
        exchange(LINK | {"bandwidth": "1 Gbit/s"} | latencies, "100 kB", {"transport": transport})
        for latencies in ({"reverse_latency": "30 ms"}, {"latency": "20 ms"})
    )
    assert unequal - equal == approx(0.01, abs=1e-4)


def alone(transport, players, network=None, **more):
    """One player, who is idle for long enough between its messages that a window may decay."""
    players = {"step_time": "2 s", "action_size": "300 kB", **players}
    network = {"transport": transport, "packet_check": False, **(network or {})}
    server = {"sends": "joint", **({"site": "A"} if "site" in players else {})}
    return simulate(game=bowl(), stop={"rounds": 3}, players=players, network=network, server=server, **more)


ACCESS = {"latency": "20 ms", "uplink": "4 Mbit/s", "downlink": "16 Mbit/s"}


@pytest.mark.parametrize("transport", ["tcp", "packet"])
def test_an_unequal_link_acts_as_an_access_link_of_its_mean_latency(transport):
    # There is one upload more than downloads, and it takes 10 ms longer than the mean.
    times = []
    for restarts in ({"restart_after_idle": False}, {"restart_after_idle": True}):
        times.append(alone(transport, {"site": "B"}, {"links": [UNEQUAL], **restarts}).time_s)
        assert times[-1] == approx(alone(transport, ACCESS, restarts).time_s + 0.01, abs=1e-6)
    assert times[1] > times[0] + 0.05


@pytest.mark.parametrize("transport", ["tcp", "packet"])
def test_a_changed_latency_is_that_of_the_acknowledgements_too(transport):
    change = {"kind": "link-change", "source": "A", "target": "B", "latency": "20 ms", "at": 0}
    changed = alone(transport, {"site": "B"}, {"links": [UNEQUAL]}, events=[change])
    assert changed.time_s == approx(alone(transport, ACCESS).time_s, abs=1e-6)


def test_a_queue_is_the_same_from_a_key_a_table_an_edge_list_or_a_graph():
    ample, keyed = (alone("packet", ACCESS | queues) for queues in ({}, {"uplink_queue": 5, "downlink_queue": 9}))
    table = InputFile("players.csv", b"Uplink queue (packets),downlink_queue\n5,9\n")
    edges = b"source,target,latency_ms,bandwidth_mbps,queue\nA,B,20,16,9\nB,A,20,4,5\n"
    arc = 'edge [ source "{}" target "{}" delay "20ms" bw "{}Mbps" queue "{}p" ]'.format
    graph = f'graph [ directed 1 node [ id "A" ] node [ id "B" ] {arc("A", "B", 16, 9)} {arc("B", "A", 4, 5)} ]'
    mapped = [alone("packet", {"site": "B"}, {"topology": InputFile("map", data)}) for data in (edges, graph.encode())]
    assert keyed.summary["packets_dropped"] > ample.summary["packets_dropped"] == 0
    for result in (alone("packet", ACCESS | {"file": table}), *mapped):
        assert (result.time_s, result.warnings) == (approx(keyed.time_s), keyed.warnings)
        assert result.summary["packets_dropped"] == keyed.summary["packets_dropped"]


def test_the_way_back_may_be_given_only_once():
    rows = b"source,target,latency_ms,bandwidth_mbps,reverse_bandwidth_mbps\nA,B,10,16,4\nB,A,10,4,\n"
    with pytest.raises(InputError, match="given twice"):
        read_topology(InputFile("links.csv", rows))


@pytest.mark.parametrize("transport", ["tcp", "packet"])
def test_tcp_fills_each_direction(transport):
    # Headers add 54 B to each 1,448.
    time = simulate(**tables(network={"transport": transport})).time_s
    assert time == approx((2 * 16 / 4 + 16 / 16) * 1502 / 1448 + 0.07, rel=0.03)


@pytest.mark.parametrize(
    ("rows", "out", "back", "warned"),
    [
        ("A,B,1,8\n", (0.001, 8e6), (0.001, 8e6), False),
        ("A,B,1,8\nA,B,2,8\n", (0.001, 16e6), (0.001, 16e6), False),
        ("A,B,1,8\nB,A,,4\n", (0.001, 8e6), (0.001, 4e6), False),
        ("A,B,1,8\nB,A,3,\nA,B,2,2\nB,A,4,1\n", (0.001, 10e6), (0.003, 9e6), False),
        ("A,B,1,8\nA,B,1,8\nB,A,3,4\n", (0.001, 16e6), (0.003, 4e6), True),
    ],
)
def test_an_edge_lists_repeats_add_up_and_a_gap_takes_the_other_direction(rows, out, back, warned):
    topology = read_topology(edge_list(rows))
    assert [(hop.latency_s, hop.bandwidth_bps) for hop in Backbone(topology, None, None).hops] == [out, back]
    assert [note.code for note in topology.warnings] == (["file-uneven-directions"] if warned else [])


@given(st.dictionaries(st.permutations("abcd").map(lambda p: tuple(p[:2])), st.integers(1, 9), min_size=1))
def test_each_arc_keeps_its_values_and_both_ends_take_one_route(arcs):
    rows = "".join(f"{a},{b},{value},{value}\n" for (a, b), value in arcs.items())
    net = Backbone(read_topology(edge_list(rows)), None, None)
    for hop in net.hops:
        value = arcs.get((hop.source, hop.target)) or arcs[hop.target, hop.source]
        assert (hop.latency_s, hop.bandwidth_bps) == (value / 1000, value * 1e6)
        there, back = net.route(hop.source, hop.target), net.route(hop.target, hop.source)
        assert [net.hops[k].target for k in there] == [net.hops[k].source for k in reversed(back)]
