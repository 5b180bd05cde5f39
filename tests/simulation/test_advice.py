"""Each piece of advice is followed, and the outcome must be better."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from kit import bowl, fault, file_game

import mpfl_sim

WORST_FIRST = ["diverged", "stalled", "plateau", "noise-floor", "budget", "reached"]
BASE = {
    "game": {"players": 3, "dim": 1, "samples": 1, "coupling": 1},
    "algorithm": {"step_size": 0.1},
    "players": {"step_time": ["1 ms", "2 ms", "5 ms"]},
    "stop": {"epsilon": 1e-4},
}
STALE = {"game.dim": 4, "game.samples": 20, "game.coupling": 5, "algorithm.step_size": 0.03}
STALE |= {"players.step_time": "1 ms", "players.latency": ["1 ms", "1.1 ms", "1.2 ms"]}
GONE = {"events": [{"kind": "offline", "player": 2, "at": "20 ms"}]}
RETURNS = {"events[0].until": "30 ms"}
BIG, MINIBATCH = {"algorithm.step_size": 5}, {"game.samples": 20, "game.dim": 3, "algorithm.batch": 2}
TUNED, DEADLINE = {"algorithm.step_size": "tuned"}, {"sync.kind": "deadline", "sync.deadline": "10 ms"}
FEDAVG = {"algorithm.kind": "fedavg", "algorithm.local_steps": 20, "stop.rounds": 300}
TOP_K = {"compression.kind": "top-k", "game.dim": 10, "game.coupling": 2, "algorithm.step_size": 0.1}

# The scenario, words that its advice must hold, and what a reader would then change.
CASES = {
    "too large": (BIG | {"sync.kind": "async"}, "Lower algorithm.step_size from 5", {"algorithm.step_size": 0.1}),
    "tune it": (BIG | {"compression.kind": "float32"}, 'set it to "tuned"', TUNED),
    "staleness, lower": (STALE | {"sync.kind": "async"}, "Staleness", {"algorithm.step_size": 0.005}),
    "staleness, barrier": (STALE | {"sync.kind": "async"}, 'sync.kind = "barrier"', {"sync.kind": "barrier"}),
    "gossip": (
        STALE | {"peers.protocol": "gossip", "peers.wait": False},
        'peers.protocol = "relay" and peers.wait = true',
        {"peers.protocol": "relay", "peers.wait": True},
    ),
    "compression": (TOP_K, 'compression.kind = "none"', {"compression.kind": "none"}),
    "batch": (MINIBATCH, "a larger batch", {"algorithm.batch": 20}),
    "floor, no forecast": (MINIBATCH | {"sync.kind": "async", "stop.epsilon": 3e-3}, 'set it to "tuned"', TUNED),
    "stall, end it": (GONE, "Give the event an end", RETURNS),
    "stall, carry on": (GONE, 'sync.kind = "deadline" and a sync.deadline', DEADLINE),
    "stall at the start": (GONE | {"events[0].at": 0}, "let it begin later", {"events[0].at": "10 s"}),
    "plateau, end it": (GONE | DEADLINE, "End that event with until", RETURNS),
    "plateau, raise ε": (GONE | DEADLINE, "raise ε above that", {"stop.epsilon": 0.9}),
    "round-off": ({"game.dim": 3, "stop.epsilon": 1e-60}, "Raise ε above that", {"stop.epsilon": 1e-25}),
    "drift": (FEDAVG, "Lower local_steps", {"algorithm.local_steps": 1}),
    "rounds": ({"stop.rounds": 5}, "Raise stop.rounds", {"stop.rounds": 5000}),
    "time": ({"stop.time": "5 ms"}, "Raise stop.time", {"stop.time": "1 h"}),
    "away": (
        GONE | DEADLINE | {"events[0].until": "2 s", "stop.rounds": 100},
        "Raise stop.rounds to go past that event",
        {"stop.rounds": 5000},
    ),
    "tiny step": ({"algorithm.step_size": 1e-12, "stop.rounds": 3000}, 'to "tuned"', TUNED),
    "stiff": (TUNED | {"game.coupling": 1e6, "stop.rounds": 3000}, "Lower game.coupling", {"game.coupling": 1}),
}


def run(*changes):
    scenario = mpfl_sim.load(BASE)
    for layer in changes:
        scenario = mpfl_sim.load(scenario, layer)
    return mpfl_sim.simulate(scenario)


@pytest.mark.parametrize(("fault", "words", "remedy"), CASES.values(), ids=CASES)
def test_following_the_advice_helps(fault, words, remedy):
    before, after = run(fault), run(fault, remedy)
    assert words in before.advice
    assert WORST_FIRST.index(after.outcome) > WORST_FIRST.index(before.outcome), after


@pytest.mark.parametrize(
    "fault",
    [
        BIG,
        {"algorithm.noise_std": 1},
        {"algorithm.noise_std": 1, "stop.rounds": 20},
        MINIBATCH | {"algorithm.step_size": "theory", "stop.epsilon": 1e-3, "stop.rounds": 2000},
    ],
    ids=str,
)
def test_each_value_that_the_forecast_advises_reaches_epsilon(fault):
    offers = re.findall(r"(\w+) = ([\d.e-]+\d)(?: \(and stop.rounds = (\d+)\))?", run(fault).advice)
    assert offers
    for key, value, rounds in offers:
        changes = {f"algorithm.{key}": float(value)} | ({"stop.rounds": int(rounds)} if rounds else {})
        assert run(fault, changes).outcome == "reached"


@pytest.mark.parametrize(
    ("variant", "untrue"),
    [
        ("quorum", "stale|sync|deadline"),
        ("float32", "compress"),
        ("full-batch", "batch"),
        ("already-tuned", "tuned"),
        ("no-epsilon", "tuned"),
        ("all-gone", "deadline"),
    ],
)
def test_advice_names_nothing_false_or_done_already(variant, untrue):
    assert not re.search(untrue, fault("advice", variant).advice, re.IGNORECASE)


@pytest.mark.parametrize("matrix", [[[0, 1], [-1, 0]], [[1, 0], [0, -0.5]]], ids=["circles", "saddle"])
@pytest.mark.parametrize("changes", [{}, {"sync.kind": "async"}, {"algorithm.step_size": 1e-5}], ids=str)
@pytest.mark.parametrize("python", [False, True])
def test_no_step_is_advised_where_none_converges(matrix, changes, python):
    own = SimpleNamespace(dims=[1, 1], x0=[1, 1], equilibrium=[0, 0], gradient=lambda k, x: [np.dot(matrix[k], x)])
    tables = {"algorithm": {"step_size": 0.5}, "stop": {"epsilon": 1e-3, "rounds": 400}}
    tables |= {} if python else {"game": file_game([1, 1], matrix, [0, 0], [1, 1])}
    advice = mpfl_sim.simulate(mpfl_sim.load(tables, changes, game=own if python else None)).advice
    assert "No step converges" in advice and "step_size" not in advice


@pytest.mark.parametrize(("step_size", "stable"), [(1e-15, True), (2 - 1e-13, True), (2 + 1e-13, False)])
def test_a_radius_just_under_one_is_told_from_one_just_above(step_size, stable):
    assert mpfl_sim.forecast({"game": bowl(), "algorithm": {"step_size": step_size}}).stable == stable


def test_slow_is_not_unstable():
    result = fault("slow-is-not-unstable")
    assert result.forecast is not None and result.summary["forecast"]["stable"]
    assert "stable but very slow" in result.advice and not result.warnings


@pytest.mark.parametrize("changes", [{"sync.kind": "async"}, {"sync.overlap": True}], ids=str)
def test_more_rounds_are_not_advised_for_a_hopeless_step_that_has_no_forecast(changes):
    crawl = changes | {"algorithm.step_size": 1e-12, "stop.rounds": 300}
    advice = run(crawl).advice
    assert "very slow" in advice and '"tuned"' in advice and "stop.rounds" not in advice
    assert run(crawl, TUNED).outcome == "reached"
