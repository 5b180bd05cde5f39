import math
from itertools import product

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from mpfl_sim.base.errors import InputError
from mpfl_sim.inputs.links import Edge
from mpfl_sim.inputs.topology import Topology
from mpfl_sim.network.backbone import Backbone, Link


def backbone(*edges, places=(), latency=None, bandwidth=1e9, **settings):
    sites = {end: None for edge in edges for end in edge[:2]} | dict(places)
    topology = Topology("net", sites, tuple(Edge(*edge) for edge in edges), ())
    return Backbone(topology, latency, bandwidth, **settings)


def test_the_quicker_way_round_wins_until_it_fails_or_slows():
    net = backbone(("a", "b", 1), ("c", "b", 1), ("a", "c", 3))
    assert (net.route("a", "c"), net.route("c", "a"), net.route("a", "a")) == ((0, 3), (2, 1), ())
    assert net.route("a", "c", frozenset({1})) == (4,)
    assert net.route("a", "c", latencies=((0, 2.5),)) == (4,)
    assert net.route("a", "c", frozenset({1, 2})) is None


def test_ties_go_to_fewer_hops_and_then_to_file_order():
    # 0.1 + 0.7 is just under 0.8 in floating point.
    assert backbone(("a", "b", 0.1), ("b", "c", 0.7), ("a", "c", 0.8)).route("a", "c") == (4,)
    assert backbone(("a", "z", 1), ("z", "d", 1), ("a", "b", 1), ("b", "d", 1)).route("a", "d") == (0, 2)


def test_parallel_links_add_their_capacities():
    net = backbone(("a", "b", 2, None, 5), ("b", "a", 1, None, 7), ("a", "b"), bandwidth=100)
    assert net.links == [Link("a", "b", 1, 112, ("network.default_bandwidth",), queue=3000)]


def test_latency_comes_from_length_then_coordinates_then_the_default():
    places = {"a": (0, 0), "b": (0, 90), "c": (90, 0)}
    net = backbone(("a", "b", None, 400), ("a", "c"), ("a", "d"), places=places, latency=7, km_per_ms=100)
    # From the equator to the pole is a quarter of a circle of radius 6,371 km.
    assert [link.latency_s for link in net.links] == approx([0.004, 6371 * math.pi / 2 / 1e5, 7])
    assert ["network.default_latency" in link.assumed for link in net.links] == [False, False, True]


def test_a_gap_is_an_error_only_on_a_route_in_use():
    net = backbone(("a", "b", 1, None, 5), ("b", "c", 1), ("b", "d", None, None, 5), bandwidth=None)
    assert net.route("a", "b") == (0,)
    with pytest.raises(InputError, match=r'net: link "b" – "c": .*network.default_bandwidth'):
        net.route("a", "c")
    with pytest.raises(InputError, match=r'net: link "b" – "d": .*network.default_latency'):
        net.route("a", "d")
    assert net.route("a", "d", latencies=((2, 0.1),)) == (0, 4)


def test_a_possible_short_cut_of_unknown_latency_is_doubted():
    net = backbone(("a", "b", 1), ("a", "x"), ("x", "b"))
    assert net.route("a", "b") == (0,)
    assert 'link "a" – "x"' in net.warning("a", "b")


def test_dead_ends_raise_no_doubt():
    net = backbone(("a", "b", 1), ("a", "x"), ("x", "y"), ("b", "z"), ("y", "w", 0.001))
    assert net.warning("a", "b") is None


def test_nothing_beats_the_great_circle():
    net = backbone(("a", "b"), ("a", "x"), ("x", "b"), places={"a": (0, 0), "b": (0, 10)})
    assert net.warning("a", "b") is None


def test_sites_and_links_are_found_by_forgiving_names():
    net = backbone(("New York", "Paris", 1), ("Paris", "Rome", 1))
    assert (net.site(" new_york"), net.link("ROME", "paris")) == ("New York", 1)
    with pytest.raises(InputError, match='Did you mean "Paris"'):
        net.site("Pariss")
    with pytest.raises(InputError, match='"Rome" is joined to "Paris"'):
        net.link("Rome", "New York")


@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from("abcdef"), st.integers(0, 2)), max_size=14))
def test_routes_are_shortest_and_the_same_from_either_end(edges):
    graph = nx.MultiGraph()
    graph.add_weighted_edges_from(edges)
    shortest = dict(nx.all_pairs_dijkstra_path_length(graph))
    net = backbone(*edges)
    for a, b in product(graph, repeat=2):
        route = net.route(a, b)
        if b not in shortest[a]:
            assert route is None
            continue
        assert sum(net.links[hop // 2].latency_s for hop in route) == shortest[a][b]
        assert backbone(*edges).route(b, a) == tuple(hop ^ 1 for hop in reversed(route))
