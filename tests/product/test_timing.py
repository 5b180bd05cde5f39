"""Round times against SimGrid 3.32 and ns-3 3.37. docs/validation.md says how those cases were computed."""

import json
from statistics import median

import pytest
from kit import DATA
from pytest import approx

import mpfl_sim

SIMGRID, NS3 = (json.loads((DATA / "timing" / f"{name}.json").read_text()) for name in ("simgrid", "ns3"))


def run_case(case, transport="ideal"):
    def column(key, unit):
        return [f"{player[key]!r} {unit}" for player in case["players"]]

    scenario = {
        "game": {"kind": "cournot", "players": len(case["players"])},
        "algorithm": {"local_steps": case["tau"]},
        "server": {key: f"{case['server'][key + '_bps']} bit/s" for key in ("uplink", "downlink")},
        "players": {
            "step_time": column("step_time_s", "s"),
            "latency": column("latency_s", "s"),
            "uplink": column("uplink_bps", "bit/s"),
            "downlink": column("downlink_bps", "bit/s"),
            "action_size": column("action_bytes", "B"),
        },
        "network": {"transport": transport, "restart_after_idle": False, "window": "unlimited", "packet_check": False},
        "stop": {"rounds": case["rounds"]},
    }
    if "edges" in case:
        scenario["server"]["site"] = case["server"]["node"]
        scenario["players"]["site"] = [player["node"] for player in case["players"]]
        scenario["network"]["links"] = [
            {
                "source": e["source"],
                "target": e["target"],
                "latency": f"{e['latency_s']} s",
                "bandwidth": f"{e['bandwidth_bps']} bit/s",
            }
            for e in case["edges"]
        ]
    return mpfl_sim.simulate(scenario)


@pytest.mark.parametrize("case", SIMGRID, ids=lambda case: case["name"])
def test_the_ideal_transport_matches_simgrid(case):
    result = run_case(case)
    assert list(result.history["time_s"]) == approx(case["sync_times_s"], rel=1e-9)
    assert result.bytes_total == case["total_bytes"]


@pytest.fixture(scope="module")
def against_ns3():
    results = [run_case(case, "tcp") for case in NS3]
    return [
        (case, result, result.time_s / case["sync_times_s"][-1] - 1) for case, result in zip(NS3, results, strict=True)
    ]


def test_tcp_is_close_to_ns3(against_ns3):
    errors = [abs(error) for _, _, error in against_ns3]
    assert median(errors) <= 0.03
    assert max(errors) <= 0.35
    assert max(abs(error) for case, _, error in against_ns3 if not case["ns3_dropped_packets"]) <= 0.15


def test_headers_are_reported_apart_from_the_payload(against_ns3):
    for case, result, _ in against_ns3:
        assert result.bytes_total == case["total_bytes"]
        assert 54 / 1448 <= result.bytes_overhead / result.bytes_total <= 54 / 1000
