"""`check` and `run` on network files, through a whole scenario."""

import re
from itertools import pairwise
from pathlib import Path

import networkx as nx
import pytest
import tomli_w
from kit import ROOT, cli
from pytest import approx

from mpfl_sim.inputs.profiles import PROFILES

MANUAL = (ROOT / "docs" / "network-files.md").read_text(encoding="utf-8")
FILLED = {"default_bandwidth": "1 Gbit/s", "default_latency": "5 ms"}


@pytest.fixture
def ask(tmp_path):
    """Run a command on a scenario with these tables, and two players unless they say otherwise."""

    def ask(command="check", flags=("--json",), **tables):
        document = {"game": {"kind": "cournot", "players": 2}, "stop": {"rounds": 1}} | tables
        (tmp_path / "mine.toml").write_text(tomli_w.dumps(document), encoding="utf-8")
        return cli(command, tmp_path / "mine.toml", *flags)

    return ask


def placed(server, sites, **network):
    network = {key: str(value) if isinstance(value, Path) else value for key, value in network.items()}
    return {"server": {"site": server}, "players": {"site": sites}, "network": network}


def link(ends, latency=None, bandwidth=None):
    table = {"source": ends[0], "target": ends[1], "latency": latency, "bandwidth": bandwidth}
    return {key: value for key, value in table.items() if value}


LINKS = [link("AB", "2 ms", "1 Gbps"), link("BC", "3 ms", "10 Mbps"), link("AC", "9 ms", "1 Gbps"), link("CD")]


def test_routes_round_trips_and_bottlenecks(ask):
    tables = placed("A", ["c", "B"], links=LINKS)
    tables["players"] |= {"latency": "1 ms", "downlink": "50 Mbps"}
    far, near = ask(**tables).json()["players"]
    assert (far["route"], far["round_trip_s"], far["bottleneck_bps"]) == (["C", "B", "A"], approx(0.012), 1e7)
    assert (near["round_trip_s"], near["bottleneck"]) == (approx(0.006), "player 1 downlink")
    assert re.search(r"12 ms +C → B, 10 Mbit/s +C → B → A → server", ask(flags=(), **tables).out)


def test_a_gap_in_use_is_an_error_or_a_stated_assumption(ask):
    refused = ask(**placed("A", "D", links=LINKS))
    assert refused.status == 2 and 'link "C" – "D"' in refused.err and "network.default_latency" in refused.err
    report = ask(**placed("A", "D", links=LINKS, **FILLED)).json()
    assert 'network.default_latency fills a gap in link "C" – "D", which comes to 5 ms.' in report["assumptions"]
    assert "fills a gap" not in ask(**placed("A", "C", links=LINKS, **FILLED)).out


def test_a_gap_on_a_detour_is_found_before_the_run(ask):
    tables = placed("A", "B", links=[link("AB", "1 ms", "1 Gbps"), link("AC", "1 ms"), link("CB", "1 ms")])
    assert ask(**tables).status == 0
    assert "no bandwidth" in ask(**tables, events=[link("AB") | {"kind": "link-failure", "at": "1 h"}]).err


def test_a_site_that_an_inline_link_adds_is_pointed_out(ask, tmp_path):
    nx.write_gml(nx.Graph([("Paris", "Rome")]), tmp_path / "map.gml")
    report = ask(**placed("Paris", "Rome", topology="map.gml", links=[link(["Pariss", "Rome"])], **FILLED)).json()
    assert '"Pariss"' in report["files"]["map.gml"][-1]


@pytest.mark.parametrize(
    ("nodes", "how", "centre"),
    [("102", "by number.", 1), ("312", "counted from 1", 2), ("BCA", "by name", 1), ("zxy", "file order", 0)],
)
def test_a_peers_graph_needs_only_the_structure_of_its_file(ask, tmp_path, nodes, how, centre):
    star = nx.star_graph(nodes)
    nx.set_edge_attributes(star, 5, "latency")
    nx.set_node_attributes(star, 400, "lat")
    nx.write_graphml(star, tmp_path / "peers.graphml")
    tables = {"game": {"players": 3}, "players": {"name": ["a", "b", "c"]}, "peers": {"graph": "peers.graphml"}}
    report = ask(**tables).json()
    assert how in report["files"]["peers.graphml"][0]
    assert [player["to"] for player in report["players"]].count(f"player {centre}") == 2


def test_the_manuals_examples_read_as_it_says(ask, tmp_path):
    matrix, table = (block for language, block in re.findall(r"```(\w*)\n(.*?)```", MANUAL, re.S) if not language)
    (tmp_path / "rtt.csv").write_text(matrix)
    (tmp_path / "players.csv").write_text(table.replace("Rome", "Virginia"))
    tables = placed("Virginia", [], rtt_matrix="rtt.csv", transport="tcp")
    clinic, van = ask(**tables | {"players": {"file": "players.csv", "loss": 0}}).json()["players"]
    assert (clinic["round_trip_s"], clinic["uplink_bps"]) == (approx(0.0815 + 2 * 0.005), 300e6)
    assert (van["round_trip_s"], van["uplink_bps"]) == (approx(0.0012 + 2 * 0.025), 8e6)
    for name, profile in PROFILES.items():
        assert f"| `{name}` | {profile.latency} | {profile.uplink} | {profile.downlink} |" in MANUAL


@pytest.mark.parametrize(
    ("name", "server", "site", "defaults", "reading"),
    [
        ("zoo_Rediris.gml", "Madrid", "Baleares", [], "19 sites and 32 links, between 31 pairs"),
        ("zoo_Cogentco.gml", "Chicago", "Munich", ["default_bandwidth"], "197 sites and 245 links, between 243 pairs"),
        ("zoo_Geant2012.graphml", "NL", "UA", [*FILLED], "40 sites and 61 links"),
        ("zoo_Ntt.graphml", "Tokyo", "Paris", ["default_bandwidth"], "63 pairs"),
        ("marfoq_gaia.gml", "Virginia", "Sao Paulo", [], "11 sites and 55 links"),
        ("marfoq_exodus.gml", "London274", "San+Jose,+CA471", ["default_bandwidth"], "79 sites and 147 links"),
        ("topohub_Geant2012.json", "DE", "PT", ["default_bandwidth"], "37 sites and 58 links"),
    ],
)
def test_reference_topologies(ask, reference, name, server, site, defaults, reading):
    def tables(keys):
        return placed(server, site, topology=reference / "networks" / name, **{key: FILLED[key] for key in keys})

    report = ask(**tables(defaults)).json()
    player = report["players"][0]
    assert reading in report["files"][name][0] and player["route"][:: len(player["route"]) - 1] == [site, server]
    for key in defaults:
        assert any(line.startswith(f"network.{key} fills") for line in report["assumptions"])
        assert f"network.{key}" in ask(**tables(set(defaults) - {key})).err
    # Three trips of half a round trip, one step, and next to no payload.
    assert ask("run", **tables(defaults)).json()["time_s"] == approx(1.5 * player["round_trip_s"] + 0.001, abs=2e-5)


def test_a_reference_route_is_the_one_that_networkx_finds(ask, reference):
    path = reference / "networks" / "marfoq_exodus.gml"
    graph, ends = nx.read_gml(path), ("Frankfurt185", "Tukwila,+WA508")
    player = ask(**placed(*ends, topology=path, **FILLED)).json()["players"][0]
    km = nx.dijkstra_path_length(graph, *ends, weight="distance")
    assert player["round_trip_s"] == approx(2 * km / 200_000)
    assert sum(graph.edges[hop]["distance"] for hop in pairwise(player["route"])) == approx(km)


def test_parallel_links_and_islands_in_the_reference(ask, reference):
    folder = reference / "networks"
    report = ask(**placed("Cataluna", "Baleares", topology=folder / "zoo_Rediris.gml")).json()
    assert report["players"][0]["bottleneck_bps"] == 622e6 + 155e6
    assert 'no route joins "Lagos"' in ask(**placed("Tokyo", "Lagos", topology=folder / "zoo_Ntt.graphml")).err


@pytest.mark.parametrize(
    ("name", "site", "server", "there_ms"),
    [("azure_latency.csv", "East US", "West Europe", 83), ("cloudping_p50.json", "us-east-1", "eu-west-1", 69.622)],
)
def test_reference_matrices(ask, reference, tmp_path, name, site, server, there_ms):
    tables = placed(server, site, rtt_matrix=reference / "networks" / name)
    assert ask("run", ["--out", tmp_path / "out"], **tables).status == 0
    first_round = (tmp_path / "out" / "history.csv").read_text().splitlines()[1]
    assert float(first_round.split(",")[2]) == approx(there_ms / 2000)


@pytest.mark.parametrize(
    ("name", "unit", "mean"),
    [
        ("mahimahi_ATT-LTE-driving-2016.up", {}, 1.910e6),
        ("sabre_4G_report_bus_0001.json", {}, 27.597e6),
        ("hsdpa_norway_bus_1.txt", {"unit": "Mbit/s"}, 2.953e6),
        ("fcc_797466_amazon_part1.log", {"unit": "Mbit/s"}, 1.168e6),
    ],
)
def test_reference_traces(ask, reference, name, unit, mean):
    report = ask(players={"uplink": {"trace": str(reference / "networks" / name), **unit}}).json()
    assert report["players"][0]["uplink_bps"] == approx(mean, abs=600) and report["files"][name]


def test_a_run_follows_a_reference_trace_and_not_its_mean(ask, reference):
    trace = {"trace": str(reference / "networks" / "mahimahi_ATT-LTE-driving-2016.up")}
    summary = ask("run", players={"uplink": trace, "action_size": "1.5 MB"}, stop={"epsilon": 2}).json()
    assert summary["time_to_epsilon_s"] == approx(2.07, abs=0.005)
