"""Relay and gossip."""

import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_game import LinearGame
from pytest import approx

import mpfl_sim

UNEQUAL = {"latency": [f"{ms} ms" for ms in (1, 7, 2, 30, 4, 11)], "uplink": "1 Mbit/s"}
GRAPHS = [
    "ring",
    "path",
    "star",
    "complete",
    "grid",
    "random-regular",
    "small-world",
    "erdos-renyi",
    "mst",
    "coupling",
]


def errors(scenario):
    return list(mpfl_sim.simulate(scenario).history["error"])


def noisy(kind):
    game = {"kind": kind, "players": 6, "dim": 2, "samples": 20}
    return {
        "game": game,
        "algorithm": {"local_steps": 3, "batch": 5},
        "trials": 2,
        "players": UNEQUAL,
        "stop": {"rounds": 8},
    }


@pytest.mark.parametrize("kind", ["n-player", "graph", "cournot"])
@pytest.mark.parametrize("graph", GRAPHS)
def test_relay_gives_the_barriers_iterates(kind, graph):
    assert errors(noisy(kind) | {"peers": {"graph": graph}}) == approx(errors(noisy(kind)), rel=1e-11)


@given(st.lists(st.integers(0, 5), min_size=4, max_size=4), st.lists(st.tuples(*[st.integers(0, 5)] * 2), max_size=5))
def test_relay_does_so_on_every_connected_graph(tree, extra):
    graph = nx.from_prufer_sequence(tree)
    graph.add_edges_from((a, b) for a, b in extra if a != b)
    assert errors(noisy("graph") | {"peers": {"graph": graph}}) == approx(errors(noisy("graph")), rel=1e-11)


def test_relay_on_a_path_takes_a_hop_at_a_time():
    # A hop is 1 + 1 s. The ends hear of each other after 4 s, and compute for 1 s. Each action crosses 2 edges.
    scenario = {"game": {"kind": "cournot", "players": 3}, "peers": {"graph": "path"}, "stop": {"rounds": 2}}
    result = mpfl_sim.simulate(scenario | {"players": {"latency": "1 s", "step_time": "1 s"}})
    assert list(result.history["time_s"]) == approx([0, 5, 10])
    assert result.bytes_total == 2 * 3 * 2 * 8


def test_peers_share_their_own_uplinks():
    # Each sends 2 x 1 MB through 1 MB/s.
    players = {"uplink": "1 MB/s", "action_size": "1 MB", "step_time": "1 s"}
    scenario = {"game": {"kind": "cournot", "players": 3}, "peers": {"graph": "complete"}, "stop": {"rounds": 1}}
    assert mpfl_sim.simulate(scenario | {"players": players}).time_s == approx(3)


def test_gossip_equals_a_plain_loop():
    game, graph = LinearGame(4), nx.Graph([(0, 1), (1, 2), (1, 3), (2, 3)])
    weights = np.zeros((4, 4))
    for a, b in graph.edges:
        weights[a, b] = weights[b, a] = 1 / (1 + max(graph.degree[a], graph.degree[b]))
    weights += np.diag(1 - weights.sum(axis=1))
    estimates, joint, expected = np.zeros((4, 8)), game.x0.copy(), [1.0]
    for player, block in enumerate(game.blocks):
        estimates[player, block] = joint[block]
    for _ in range(20):
        estimates = weights @ estimates
        for player, block in enumerate(game.blocks):
            estimates[player, block] = joint[block]
            estimates[player, block] = joint[block] = game.improved(player, estimates[player], 3, 0.05)
        expected.append(game.error(joint))
    scenario = {
        "algorithm": {"local_steps": 3, "step_size": 0.05},
        "peers": {"graph": graph, "protocol": "gossip"},
        "players": {"latency": UNEQUAL["latency"][:4]},
        "stop": {"rounds": 20},
    }
    assert errors(mpfl_sim.load(scenario, game=game)) == approx(expected)


@pytest.mark.parametrize("wait", [True, False])
def test_gossip_reaches_the_exact_equilibrium(wait):
    scenario = {
        "game": {"kind": "n-player", "players": 6, "dim": 2, "coupling": 0.3},
        "algorithm": {"step_size": 0.1},
        "peers": {"protocol": "gossip", "wait": wait},
        "players": UNEQUAL | {"step_time": "10 ms"},
        "stop": {"epsilon": 1e-10},
    }
    assert mpfl_sim.simulate(scenario).outcome == "reached"


def test_results_describe_the_graph():
    # A ring's Metropolis weights are all 1/3, so its second eigenvalue is (1 + 2 cos(2π/6)) / 3.
    result = mpfl_sim.simulate(noisy("cournot") | {"peers": {"graph": "ring"}})
    assert result.graph == approx({"edges": 6, "diameter": 3, "spectral_gap": (2 - 2 * math.cos(math.pi / 3)) / 3})
    hub = mpfl_sim.simulate(noisy("cournot") | {"peers": {"graph": "star"}})
    assert hub.busiest_link["name"] == "player 0 uplink"


def test_the_spanning_tree_takes_the_least_latency():
    links = mpfl_sim.simulate(noisy("cournot") | {"peers": {"graph": "mst"}}).links.query("kind == 'peer'")
    assert len(links) == 10
    assert all("player 0" in link for link in links["link"])


def test_a_disconnected_graph_is_refused_with_its_parts():
    graph = nx.Graph([(0, 1), (1, 2), (3, 4), (4, 5)])
    with pytest.raises(mpfl_sim.InputError, match=r"peers\.graph.*players 0, 1, 2; players 3, 4, 5"):
        mpfl_sim.load(noisy("cournot") | {"peers": {"graph": graph}})


@pytest.mark.parametrize("nodes", ["cab", [3, 1, 2], [2, 0, 1]])
def test_a_graph_from_python_is_matched_by_name_or_number(nodes):
    tables = {"game": {"kind": "cournot", "players": 3}, "players": {"name": list("abc")}, "stop": {"rounds": 1}}
    links = mpfl_sim.simulate(tables | {"peers": {"graph": nx.star_graph(nodes)}}).links.query("kind == 'peer'")
    assert all("player 2" in name for name in links["link"])
