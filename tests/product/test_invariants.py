"""What holds under every schedule and protocol, on every network."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import examples
from pytest import approx

import mpfl_sim
from mpfl_sim.base.timeline import SENT
from mpfl_sim.learning.algorithm import Algorithm
from mpfl_sim.learning.compression import Compressor
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.engine import Run
from mpfl_sim.simulation.history import Spans
from mpfl_sim.simulation.stop_rule import StopRule
from mpfl_sim.simulation.timing import Timing

COUNT = 4
SYNCS = [
    {"kind": "barrier"},
    {"kind": "quorum", "count": 2},
    {"kind": "async"},
    {"kind": "async", "max_staleness": 1},
    {"kind": "deadline", "deadline": "40 ms"},
    {"kind": "sample", "count": 2},
    {"kind": "barrier", "overlap": True},
    {"kind": "deadline", "deadline": "20 ms", "count": 2},
    {"kind": "sample", "count": 2, "deadline": "20 ms"},
]
PEERS = [{"protocol": "relay"}, {"protocol": "gossip"}, {"protocol": "gossip", "wait": False}]
PROTOCOLS = [{"sync": sync} for sync in SYNCS] + [{"peers": peers | {"graph": "path"}} for peers in PEERS]
LINKS = [{"source": a, "target": b, "latency": "3 ms", "bandwidth": "20 kB/s"} for a, b in ("AB", "BC", "CA")]


@st.composite
def scenarios(draw):
    def each(values):
        return draw(st.lists(values, min_size=COUNT, max_size=COUNT))

    def spell(**keys):
        at, length = draw(st.integers(0, 300)), draw(st.none() | st.integers(1, 200))
        return keys | {"at": f"{at} ms", "until": length and f"{at + length} ms"}

    jitter = {"distribution": "exponential", "mean": "10 ms", "per": "use"}
    wobble = {"distribution": "uniform", "low": "5 kB/s", "high": "50 kB/s", "per": "use"}
    rates = st.sampled_from(["unlimited", "10 kB/s", "33 kB/s", wobble])
    scenario = draw(st.sampled_from(PROTOCOLS)) | {
        "seed": draw(st.integers(0, 99)),
        "trials": 1,
        "algorithm": {"step_size": 0.1},
        "server": {},
        "players": {
            "latency": each(st.sampled_from([0, "1 ms", "10 ms", "25 ms", jitter])),
            "step_time": each(st.sampled_from(["5 ms", "10 ms", "45 ms", jitter])),
            "uplink": each(rates),
            "downlink": each(rates),
            "action_size": "100 B",
        },
        "network": {"transport": draw(st.sampled_from(["ideal", "tcp", "packet"])), "packet_check": False},
        "stop": {"rounds": 12, "time": draw(st.sampled_from([None, "333 ms"]))},
        "output": {"spans": 1000},
    }
    if "sync" in scenario:
        scenario["server"] = draw(st.sampled_from([{}, {"uplink": "20 kB/s", "downlink": "20 kB/s"}]))
        scenario["server"] = scenario["server"] | {"aggregate_time": draw(st.sampled_from([0, "7 ms"]))}
    if "sync" in scenario and "overlap" not in scenario["sync"] and draw(st.integers(0, 2)) == 2:
        region = {"players": [0, 3], "rounds": draw(st.integers(1, 3)), "latency": "2 ms"}
        scenario["regions"] = [region | {"uplink": draw(st.sampled_from(["unlimited", "20 kB/s"]))}]
    events = [
        spell(kind="offline", player=1),
        spell(kind="offline", player=3),
        spell(kind="access-change", player=0, uplink="2 kB/s", latency="5 ms"),
        {"kind": "churn", "mean_online": "200 ms", "mean_offline": "30 ms"},
    ]
    if draw(st.booleans()):
        scenario["network"]["links"], scenario["players"]["site"] = LINKS, each(st.sampled_from("ABC"))
        scenario["server"] |= {"site": "A"} if "sync" in scenario else {}
        for region in scenario.get("regions", ()):
            region["site"] = "B"
        events += [spell(kind="link-failure", source="A", target=site) for site in "BC"]
    return scenario | {"events": [event for event in events if draw(st.integers(0, 3)) == 3]}


class Counter:
    """Each action counts its player's updates, so a gradient call shows which of the others' it was given."""

    dims, x0, equilibrium = [1] * COUNT, np.zeros(COUNT), np.full(COUNT, 1e3)

    def __init__(self):
        self.seen = [[] for _ in range(COUNT)]

    def gradient(self, player, joint):
        self.seen[player].append(joint)
        return [-10.0]


@examples(200)
@given(scenarios())
def test_bytes_and_seconds_add_up(scenario):
    scenario = mpfl_sim.load(scenario | {"game": {"kind": "cournot", "players": COUNT}})
    result, entries = (
        mpfl_sim.simulate(scenario),
        np.concatenate([part.entries for part in Timing(Model.of(scenario).deployment, 0, scenario.stop.time)]),
    )
    sent = entries["size"][entries["kind"] == SENT].sum()
    assert result.bytes_total + result.bytes_in_flight + result.bytes_dropped == approx(sent)
    seconds = result.players[["compute_s", "send_s", "receive_s", "wait_s"]]
    assert list(seconds.sum(axis=1)) == approx([result.time_s] * COUNT)
    assert seconds.min(axis=None) >= 0
    assert result.history["time_s"].is_monotonic_increasing
    if all(getattr(event, "until", 1) for event in scenario.events):
        assert result.outcome == "budget"


@examples(200)
@given(scenarios())
def test_nobody_uses_a_value_before_it_arrives(scenario):
    game = Counter()
    loaded = Model.of(mpfl_sim.load(scenario, game=game))
    game.seen = [[] for _ in range(COUNT)]
    Run(StopRule(loaded), [spans := Spans(loaded)]).execute()
    # Replay the spans, to find the latest of each player's updates that each node could know of by when.
    name = loaded.layout.node_name
    knowledge = {name(node): [(0.0, np.zeros(COUNT))] for node in range(len(loaded.deployment.sites))}

    def known(node, time):
        return np.max([counts for since, counts in knowledge[node] if since <= time * (1 + 1e-12)], axis=0)

    for _, kind, player, peer, start, end, _ in spans.rows:
        me = name(player)
        if kind == "compute":
            counts = known(me, start)
            assert (game.seen[player].pop(0) <= counts + 1e-9).all()
            knowledge[me].append((end, counts + np.eye(COUNT)[player]))
        else:
            source, target = (me, peer) if kind == "send" else (peer, me)
            knowledge[target].append((end, known(source, start)))


@pytest.mark.parametrize("algorithm", [name for name, kind in Algorithm.kinds.items() if kind.built_in()])
@pytest.mark.parametrize("compression", Compressor.kinds)
def test_every_combination_works_or_is_refused_on_loading(algorithm, compression):
    for sync, peers in itertools.product(SYNCS, [None, *PEERS]):
        scenario = {
            "game": {"players": COUNT, "dim": 3, "samples": 10, "coupling": 0.2},
            "algorithm": {"kind": algorithm, "step_size": 0.1, "local_steps": 2},
            "compression": {"kind": compression},
            "players": {"latency": ["1 ms", "2 ms", "3 ms", "5 ms"], "step_time": "5 ms"},
            "sync": sync,
            "peers": peers,
            "trials": 1,
            "stop": {"rounds": 60},
        }
        if (peers and sync != SYNCS[0]) or (algorithm == "fedavg" and peers):
            with pytest.raises(mpfl_sim.InputError, match=r"has no server|needs a server|fedavg"):
                mpfl_sim.load(scenario)
        else:
            assert mpfl_sim.simulate(scenario).final_error < 0.7, scenario
