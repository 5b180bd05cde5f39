"""A saved result loads as it was, and its scenario.toml reruns to the same numbers without the original files."""

import json
from dataclasses import fields

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from kit import file_game

import mpfl_sim
from mpfl_sim import InputError, Result
from mpfl_sim.base.files import InputFile

ROUTED = nx.cycle_graph(["A", "007", "C"])
nx.set_edge_attributes(ROUTED, np.float64(1e6), "bandwidth_bps")
nx.set_node_attributes(ROUTED, dict(zip(ROUTED, np.array([[2.3, 48.9], [12.5, 41.9], [0, 51.5]]), strict=True)), "pos")
TABLE = InputFile("my players.csv", b"name,latency,uplink\n1,1 ms,\n2,2 ms,1 Mbps\n3,1 ms,\n")
TRACES = [InputFile("up", text) for text in (b"0 1\n0.01 3\n0.02 1\n", b"0 2\n0.01 0\n0.02 1\n")]
FEATURES = {
    "defaults": {},
    "noise": {"algorithm": {"batch": 2, "noise_std": 0.1, "local_steps": [1, 2, 3]}, "seed": 4, "game.seed": 3},
    "horizon": {"algorithm": {"step_size": "horizon", "local_steps": {"kind": "sqrt", "total_steps": 20}}}
    | {"stop.rounds": None},
    "tuned": {"algorithm.step_size": "tuned", "stop.epsilon": 0.9},
    "prox": {"algorithm": {"kind": "pearl-prox", "local_steps": {"kind": "window", "time": "3 ms"}}},
    "fedavg": {"algorithm.kind": "fedavg", "cost": {"per_gb": 0.09}, "stop.time": "0.1 min"},
    "distributions": {
        "players.step_time": {"distribution": "pareto", "minimum": "0.1 ms", "shape": 2, "per": "use"},
        "players.uplink": ["1 MiB/s", {"distribution": "uniform", "low": "1 kB/s", "high": "1 MB/s"}, "unlimited"],
        "network": {"transport": "tcp", "loss": "0.1%", "window": "64 KiB"},
        "trials": 2,
    },
    "traces of one name": {
        "players.uplink": {"trace": TRACES[0], "unit": "kbit/s", "offset": "random"},
        "players.downlink": {"trace": TRACES[1], "unit": "kbit/s", "offset": "5 ms"},
    },
    "table": {"players": {"file": TABLE, "profile": "4g"}},
    "matrix": {"network.rtt_matrix": InputFile("rtt.csv", b",A,B\nA,,8\nB,9,\n"), "server.site": "A"}
    | {"players.site": "b"},
    "topology": {
        "network.topology": ROUTED,
        "server.site": "A",
        "players.site": list(ROUTED),
        "events": [
            {"kind": "link-failure", "source": "A", "target": "C", "at": "9 ms"},
            {"kind": "access-change", "player": "server", "at": 0, "until": "20 ms", "uplink": "1 Mbps"},
        ],
        "output.spans": 2,
    },
    "stalled": {"events": [{"kind": "offline", "player": 0, "at": 0}], "players.latency": "1 ms"},
    "schedule": {"sync": {"kind": "sample", "count": 2}, "compression": {"kind": "quantize", "bits": 4}},
    "peers": {"peers": {"graph": nx.path_graph("bac"), "protocol": "gossip", "wait": False}},
    "peers file": {"peers.graph": InputFile("g.gml", "\n".join(nx.generate_gml(nx.path_graph(3))).encode())},
    "graph game": {"game": {"kind": "graph", "graph": "small-world"}, "peers.graph": "coupling"},
    "game file": {"game": file_game([1, 1], [[1, 2], [-2, 1]], [1, 1], [0, 1])},
}


@pytest.mark.parametrize("feature", FEATURES)
def test_save_load_and_rerun(tmp_path, feature):
    base = {"game": {"players": 3, "dim": 2, "samples": 4, "coupling": 1}, "stop": {"rounds": 6}}
    result = mpfl_sim.simulate(mpfl_sim.load(base, FEATURES[feature]))
    result.save(tmp_path / "first")
    (tmp_path / "first").rename(tmp_path / "moved")
    for other in (Result.load(tmp_path / "moved"), mpfl_sim.simulate(tmp_path / "moved" / "scenario.toml")):
        assert other.summary == result.summary
        assert other.scenario == result.scenario
        for field in fields(Result)[2:]:
            ours, theirs = getattr(result, field.name), getattr(other, field.name)
            if field.name == "actions":
                assert (ours == theirs).all()
            elif ours is not None or theirs is not None:
                pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, rtol=1e-14, atol=0)


@pytest.fixture
def saved(tmp_path):
    mpfl_sim.simulate({"game": {"kind": "robots"}, "stop": {"rounds": 2}}).save(tmp_path)
    return tmp_path


def test_the_files_have_the_promised_columns(saved):
    assert (saved / "history.csv").read_text().startswith("trial,round,time_s,error,bytes_total\n0,0,0.0,1.0,40\n")
    assert {"compute_s", "send_s", "receive_s", "wait_s", "bytes_up"} <= set(pd.read_csv(saved / "players.csv"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("summary.json", json.dumps({"command": "run", "format": 99}), "newer"),
        ("summary.json", json.dumps({"command": "sweep", "format": 1}), '"sweep"'),
        ("summary.json", "{", "not a summary"),
        ("history.csv", "", "missing or damaged"),
    ],
)
def test_a_damaged_folder_is_explained(saved, name, text, message):
    (saved / name).write_text(text)
    with pytest.raises(InputError, match=message):
        Result.load(saved)
