"""The scenarios that are timed."""

from itertools import pairwise
from pathlib import Path

import networkx as nx
import numpy as np

IDEAL = {"transport": "ideal"}  # what SimGrid, the NumPy loop and the first release are raced on


def paper(local_steps: int, jitter: bool = False) -> dict:
    latencies = [f"{ms} ms" for ms in (10, 20, 30, 40, 50)]
    jittery = [{"distribution": "lognormal", "median": median, "sigma": 0.2, "per": "use"} for median in latencies]
    return {
        "trials": 8,
        "network": IDEAL,
        "algorithm": {"local_steps": local_steps, "batch": 10},
        "server": {"uplink": "100 Mbit/s", "downlink": "100 Mbit/s"},
        "players": {
            "latency": jittery if jitter else latencies,
            "uplink": "50 Mbit/s",
            "downlink": "100 Mbit/s",
            "action_size": "100 kB",
        },
    }


def fleet(players: int, sites: int = 0) -> tuple[dict, dict]:
    """Unequal players behind a full server link, on a star or a backbone: our scenario, and SimGrid's case."""
    rng = np.random.default_rng(players)
    ranges = {
        "step_time_s": (1e-3, 1e-2),
        "latency_s": (1e-3, 5e-2),
        "uplink_bps": (1e7, 1e9),
        "downlink_bps": (1e7, 1e9),
        "bytes": (1e4, 1e6),
    }
    columns = {key: np.exp(rng.uniform(*np.log(ends), players)).tolist() for key, ends in ranges.items()}
    columns["bytes"] = [round(size) for size in columns["bytes"]]
    server_bps = 1e6 * players  # well under what the players' own links could carry
    keys = {"step_time": "step_time_s", "latency": "latency_s", "uplink": "uplink_bps", "downlink": "downlink_bps"}
    scenario = {
        "game": {"kind": "cournot", "players": players},
        "network": IDEAL,
        "server": dict.fromkeys(("uplink", "downlink"), f"{server_bps} bit/s"),
        "players": {
            key: [f"{value} {'s' if column.endswith('_s') else 'bit/s'}" for value in columns[column]]
            for key, column in keys.items()
        }
        | {"action_size": [f"{size} B" for size in columns["bytes"]]},
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for row in rows:
        row |= {"route": [0], "route_bps": [], "route_latency_s": row["latency_s"]}
    if sites:
        _add_backbone(scenario, rows, sites, rng)
    return scenario, {"server_bps": server_bps, "players": rows}


def _add_backbone(scenario: dict, rows: list[dict], sites: int, rng: np.random.Generator) -> None:
    graph = nx.connected_watts_strogatz_graph(sites, 4, 0.3, seed=0)
    for _, _, link in graph.edges(data=True):
        link |= {"latency": rng.uniform(1e-3, 1e-2), "bps": rng.uniform(1e8, 1e9)}
    latencies, routes = nx.single_source_dijkstra(graph, 0, weight="latency")
    places = rng.integers(sites, size=len(rows)).tolist()
    for row, site in zip(rows, places, strict=True):
        row["route"] = routes[site][::-1]
        row["route_bps"] = [graph.edges[hop]["bps"] for hop in pairwise(row["route"])]
        row["route_latency_s"] += latencies[site]
    scenario["server"]["site"], scenario["players"]["site"] = 0, places
    scenario["network"] = IDEAL | {
        "links": [
            {"source": a, "target": b, "latency": f"{link['latency']} s", "bandwidth": f"{link['bps']} bit/s"}
            for a, b, link in graph.edges(data=True)
        ]
    }


def growing(kind: str, players: int, trace: Path) -> dict:
    """The star of `fleet` under another protocol, or with every uplink following a trace."""
    scenario = fleet(players)[0]
    scenario["algorithm"] = {"step_size": 0.01}
    if kind == "async":
        scenario["sync"] = {"kind": "async"}
    elif kind == "gossip":
        del scenario["server"]
        scenario["peers"] = {"graph": "ring", "protocol": "gossip"}
    elif kind == "trace":
        rates = np.random.default_rng(0).uniform(5, 50, 600)
        trace.write_text("".join(f"{second},{rate:.1f}\n" for second, rate in enumerate(rates)))
        scenario["players"]["uplink"] = {"trace": str(trace), "unit": "Mbit/s"}
    return scenario


def one_step(variant: str = "") -> dict:
    """The paper's game at τ = 1 with minibatches; with "full" gradients; or at τ = 20 with "jitter" in the steps."""
    scenario = {
        "trials": 8,
        "network": IDEAL,
        "algorithm": {"batch": 10},
        "server": {"uplink": "100 Mbit/s", "downlink": "100 Mbit/s"},
        "players": {
            "latency": [f"{ms} ms" for ms in (5, 9, 20, 41, 70)],
            "uplink": "30 Mbit/s",
            "action_size": "100 kB",
        },
        "stop": {"rounds": 100_000},
    }
    if variant == "full":
        return scenario | {"trials": 1, "algorithm": {}, "stop": {"rounds": 300_000}}
    if variant == "jitter":
        scenario["players"]["step_time"] = {"distribution": "lognormal", "median": "1 ms", "sigma": 0.3, "per": "use"}
        return scenario | {"algorithm": {"batch": 10, "local_steps": 20}, "stop": {"rounds": 10_000}}
    return scenario


def phones(trace: Path) -> dict:
    """500 phones with dropouts, on a made-up cellular trace: 160 packets a second, at a rate that wanders."""
    rng = np.random.default_rng(0)
    slots = rng.poisson(np.repeat(rng.gamma(2, 0.08, 120), 1000))
    trace.write_text("".join(f"{ms}\n" for ms in np.repeat(np.arange(1, len(slots) + 1), slots)))
    return {
        "trials": 2,
        "network": IDEAL,
        "game": {"kind": "cournot", "players": 500},
        "algorithm": {"local_steps": 5, "step_size": 0.01},
        "sync": {"kind": "deadline", "deadline": "3 s"},
        "server": {"uplink": "10 Gbit/s", "downlink": "1 Gbit/s", "sends": "needed"},
        "players": {
            "step_time": {"distribution": "uniform", "low": "20 ms", "high": "200 ms"},
            "latency": "30 ms",
            "uplink": {"trace": str(trace), "offset": "random"},
            "downlink": "30 Mbit/s",
            "action_size": "400 kB",
        },
        "events": [{"kind": "churn", "mean_online": "120 s", "mean_offline": "5 s"}],
        "stop": {"rounds": 10},
    }


def companies() -> dict:
    """Twelve companies on made-up intercontinental paths, under four schedules."""
    return {
        "game": {"players": 12, "coupling": 2.0},
        "network": IDEAL,
        "algorithm": {"local_steps": 20, "batch": 10},
        "server": {"uplink": "10 Gbit/s", "downlink": "10 Gbit/s"},
        "players": {
            "latency": [f"{ms} ms" for ms in (42, 74, 93, 6, 7, 16, 61, 86, 68, 81, 117, 131)],
            "step_time": [f"{ms} ms" for ms in (2, 2, 9, 3, 2, 4, 5, 12, 6, 3, 2, 4)],
            "uplink": "500 Mbit/s",
            "downlink": "1 Gbit/s",
            "action_size": "2 MB",
        },
        "stop": {"epsilon": 1e-2},
        "variants": {
            "barrier": {},
            "quorum": {"sync.kind": "quorum", "sync.count": 9},
            "deadline": {"sync.kind": "deadline", "sync.deadline": "600 ms"},
            "async": {"sync.kind": "async"},
        },
    }


def hospitals() -> dict:
    """A hundred rounds of a model of 400 MB among eight hospitals, near and far: 6.4 GB a round."""
    rates = [f"{mbit} Mbit/s" for mbit in (1000, 1000, 500, 1000, 300, 200, 1000, 100)]
    return {
        "game": {"kind": "personalized", "players": 8},
        "algorithm": {"kind": "fedavg", "local_steps": 100},
        "server": {"uplink": "5 Gbit/s", "downlink": "5 Gbit/s"},
        "players": {
            "latency": [f"{ms} ms" for ms in (6, 17, 9, 53, 50, 60, 75, 105)],
            "step_time": "100 ms",
            "uplink": rates,
            "downlink": rates,
            "action_size": "400 MB",
        },
        "stop": {"rounds": 100},
    }
