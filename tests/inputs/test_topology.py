import json
import sys
from pathlib import Path

import networkx as nx
import pytest
from pytest import approx

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.files import InputFile
from mpfl_sim.inputs.links import Edge
from mpfl_sim.inputs.topology import from_networkx, read_topology
from mpfl_sim.network.backbone import Backbone


def read(text, name="net.txt"):
    return read_topology(InputFile(name, text.encode()))


def one_link(**attributes):
    document = {"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": "a", "target": "b", **attributes}]}
    return read(json.dumps(document)).edges[0]


@pytest.mark.parametrize(
    "write",
    [
        lambda graph: "\n".join(nx.generate_gml(graph)),
        lambda graph: "\n".join(nx.generate_graphml(graph)),
        lambda graph: json.dumps(nx.node_link_data(graph, edges="edges")),
    ],
)
def test_each_format_gives_what_networkx_wrote(write):
    graph = nx.MultiGraph()
    graph.add_node("Zürich", Latitude=47.4, Longitude=8.5)
    graph.add_node("Alone")
    graph.add_edge("Zürich", "A & B", latency_ms=4, bandwidth="10 Gbit/s")
    graph.add_edge("Zürich", "A & B", dist=300)
    for topology in (read(write(graph)), read_topology(from_networkx(graph))):
        assert list(topology.sites.items()) == [("Zürich", (47.4, 8.5)), ("Alone", None), ("A & B", None)]
        assert topology.edges == (
            Edge("Zürich", "A & B", 0.004, None, 1e10),
            Edge("Zürich", "A & B", None, 300),
        )


@pytest.mark.parametrize(
    ("attributes", "values"),
    [
        ({"latency": "4 ms", "bw": "1 MB/s"}, (0.004, None, 8e6)),
        ({"latency_s": 0.004, "bandwidth_bps": 5}, (0.004, None, 5)),
        ({"Delay (us)": 30, "capacity_gbps": 2.5}, (3e-5, None, 2.5e9)),
        ({"length_m": 1500, "capacity": 1e9}, (None, 1.5, 1e9)),
        ({"LinkSpeed": "622", "LinkSpeedRaw": 622e6, "distance": 0}, (None, 0, 622e6)),
        ({"rtt": 8, "length_km": 5}, (0.004, 5, None)),
        ({"rtt_ms": 8, "latencyms": 3, "bandwidthgbps": 1}, (0.003, None, 1e9)),
        ({"latencys": 3, "delays": 4, "rtt_min": 5}, (3, None, None)),
        ({"latency": None, "bandwidth": "", "weight": 3}, (None, None, None)),
    ],
)
def test_units_come_from_the_name_or_the_value(attributes, values):
    assert one_link(**attributes) == Edge("a", "b", *values)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"latency": 4}, "no unit.*units"),
        ({"bandwidth": 100}, "no unit"),
        ({"capacity": 100}, "no unit"),
        ({"length": 100}, "no unit"),
        ({"bandwidth_MBPS": 100}, "bits or bytes"),
        ({"latency_ms": -1}, "negative"),
        ({"bandwidth_bps": 0}, "rate of 0"),
    ],
)
def test_an_unclear_value_is_never_guessed(attributes, message):
    with pytest.raises(InputError, match=f'net.txt: link "a" – "b": .*{message}'):
        one_link(**attributes)


def test_shared_labels_get_their_ids():
    topology = read('graph [ node [ id 7 label "X" ] node [ id 8 label "X" ] node [ id 9 label "X #7" ] ]')
    assert list(topology.sites) == ["X #7 #7", "X #8", "X #7"]
    assert Backbone(topology, None, None).site("8") == "X #8"


def test_opposite_arcs_are_one_link():
    graph = nx.DiGraph()
    graph.add_edge("a", "b", latency_s=1, bandwidth_bps=10)
    graph.add_edge("b", "a", latency_s=3, bandwidth_bps=20)
    graph.add_edges_from([("b", "c"), ("c", "c")])
    topology = read_topology(from_networkx(graph))
    assert topology.edges == (
        Edge("a", "b", 1, None, 10, one_way=True),
        Edge("b", "a", 3, None, 20, one_way=True),
        Edge("b", "c"),
    )
    assert all(words in " ".join(topology.notes) for words in ("directed", "no reverse", "itself"))


@pytest.mark.parametrize(("pos", "place"), [([2.3, 48.9], (48.9, 2.3)), ([240, 570], None), ([0.3, -1], None)])
def test_pos_counts_only_where_it_is_a_map(pos, place):
    assert read(json.dumps({"nodes": [{"id": 0, "pos": pos}], "edges": []})).sites == {"0": place}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n", "not GML, GraphML or node-link JSON"),
        ("graph [ node [ id 0 ]", "cut short"),
        ("graph [\n node [ id 0 label New York ] ]", "line 2"),
        ("graph [ node [ id 0 ] node [ id 0 ] ]", "two nodes have the id"),
        ("graph [ node [ id 0 ] edge [ source 0 target 1 ] ]", 'link 1: no node has the id "1"'),
        ("graph [ node [ id 0 lat 100 lon 0 ] ]", "not a place on Earth"),
        (
            '<graphml><key id="0" attr.name="a"/><key id="0" attr.name="b"/><graph/></graphml>',
            'two keys have the id "0"',
        ),
        ("graph [ ]", "no nodes"),
        ("<graphml><graph>", "not valid XML"),
        ('{"nodes": [1], "edges": []}', 'node 1: it has no "id"'),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_names_the_cause(text, message):
    with pytest.raises(InputError, match=f"net.txt: .*{message}"):
        read(text)


def test_every_zoo_and_sndlib_network_in_topohub_loads():
    topohub = pytest.importorskip("topohub")
    folder = Path(topohub.__file__).parent / "data"
    paths = [*folder.glob("topozoo/*.json"), *folder.glob("sndlib/*.json")]
    assert len(paths) > 200
    for path in paths:
        document = json.loads(path.read_bytes())
        topology = read_topology(f"topohub:{path.parent.name}/{path.stem}")
        assert len(topology.sites) == len(document["nodes"])
        assert [edge.length_km for edge in topology.edges] == [edge["dist"] for edge in document["edges"]]


@pytest.mark.parametrize("name", ["sndlib/polsca", "polska"])
def test_an_unknown_topohub_name_gets_the_nearest(name):
    pytest.importorskip("topohub")
    with pytest.raises(InputError, match="sndlib/polska"):
        read_topology(f"topohub:{name}")


def test_a_missing_topohub_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "topohub", None)
    with pytest.raises(InputError, match=r"mpfl-sim\[topologies\]"):
        read_topology("topohub:any/name")


@pytest.fixture
def load(reference):
    return lambda name: read_topology(InputFile.read(reference / "networks" / name))


@pytest.mark.parametrize(
    ("name", "sites", "pairs", "unplaced", "without_speed"),
    [
        ("zoo_Rediris.gml", 19, 31, 0, 0),
        ("zoo_Cogentco.gml", 197, 243, 11, 243),
        ("zoo_Geant2012.graphml", 40, 61, 3, 22),
        ("zoo_Ntt.graphml", 47, 63, 0, 63),
        ("marfoq_gaia.gml", 11, 55, 11, 0),
        ("marfoq_exodus.gml", 79, 147, 79, 147),
        ("topohub_Geant2012.json", 37, 58, 0, 58),
    ],
)
def test_published_files_load_unedited(load, name, sites, pairs, unplaced, without_speed):
    topology = load(name)
    links = Backbone(topology, None, None).links
    assert (len(topology.sites), len(links)) == (sites, pairs)
    assert list(topology.sites.values()).count(None) == unplaced
    assert sum(link.bandwidth_bps is None for link in links) == without_speed


def test_the_traps_in_published_files(load):
    rediris = Backbone(load("zoo_Rediris.gml"), None, None)
    assert rediris.links[rediris.link("Baleares", "Cataluna")].bandwidth_bps == 622e6 + 155e6
    assert load("topohub_Geant2012.json").sites["NL"] == (52.37, 4.89)
    assert load("marfoq_gaia.gml").edges[0] == Edge("Virginia", "California", None, approx(3560.86), 1e9)
    assert sum(link.latency_s == 0 for link in Backbone(load("marfoq_exodus.gml"), 1, 1).links) == 70
    ntt = Backbone(load("zoo_Ntt.graphml"), None, 1e9)
    sites = ntt.topology.sites
    assert len({frozenset(b for b in sites if ntt.route(a, b) is not None) for a in sites}) == 16


@pytest.mark.parametrize(
    ("ids", "ends", "warned"),
    [([1, 0], ("0", "1"), False), (["a", "b"], ("a", "b"), False), ([1, 2], ("1", "2"), True)],
)
def test_links_count_places_only_where_the_ids_do_not_fit(ids, ends, warned):
    topology = read(json.dumps({"nodes": [{"id": node} for node in ids], "links": [{"source": 0, "target": 1}]}))
    assert topology.edges == (Edge(*ends),)
    assert [note.code for note in topology.warnings] == (["file-links-by-place"] if warned else [])
