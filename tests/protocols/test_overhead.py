"""`players.overhead`: a time in each update, whatever τ, that counts as waiting."""

import numpy as np
import pytest
from kit import cli
from pytest import approx

import mpfl_sim
from mpfl_sim.base.files import InputFile

TABLES = {
    "game": {"kind": "cournot", "players": 3},
    "algorithm": {"local_steps": 5, "step_size": 0.01},
    "players": {"latency": ["10 ms", "20 ms", "30 ms"], "step_time": "0.1 s"},
    "network": {"transport": "ideal"},
    "stop": {"rounds": 4},
}


def run(overhead, changes=None):
    return mpfl_sim.simulate(mpfl_sim.load(TABLES, {"players.overhead": overhead} | (changes or {})))


@pytest.mark.parametrize(
    ("changes", "updates"),
    [
        ({}, 1),
        ({"network.transport": "tcp"}, 1),
        ({"network.transport": "packet"}, 1),
        ({"sync.overlap": True}, 1),
        ({"peers": {"protocol": "relay", "graph": "path"}}, 1),
        ({"peers": {"protocol": "gossip", "graph": "ring"}}, 1),
        ({"peers": {"protocol": "gossip", "graph": "ring", "wait": False}}, 1),
        ({"regions": [{"players": [0, 1, 2], "rounds": 2}]}, 2),
    ],
)
def test_it_adds_its_time_to_each_update_as_waiting(changes, updates):
    without, slowed = run(0, changes), run("3 s", changes)
    assert list(slowed.history["time_s"] - without.history["time_s"]) == approx(3.0 * updates * np.arange(5))
    assert list(slowed.history["error"]) == approx(list(without.history["error"]))
    assert slowed.time_split["waiting"] * slowed.time_s == approx(12 * updates, rel=0.01)
    assert slowed.players["compute_s"].max() <= 0.5 * (4 * updates + 1) + 1e-9


def test_without_a_barrier_it_takes_its_share_of_each_cycle():
    result = run("1.5 s", {"sync.kind": "async", "players.latency": 0, "stop.rounds": 30})
    assert (result.time_split["compute"], result.time_split["waiting"]) == approx((0.25, 0.75))


def test_it_pauses_while_its_player_is_offline():
    away = {"kind": "offline", "player": 2, "at": "1 s", "until": "11 s"}
    assert run("3 s", {"events": [away]}).time_s == approx(run("3 s").time_s + 10)


def test_a_list_a_column_and_a_distribution_will_do():
    # Player 0 now closes each round: 10 ms each way, 0.5 s of steps and 2 s. Round 0 takes 30 ms.
    table = InputFile("players.csv", b"name,Overhead (ms)\nann,2000\nbob,0\ncy,1000\n")
    for result in (run(["2 s", 0, "1 s"]), run(None, {"players.file": table})):
        assert result.time_s == approx(0.03 + 4 * 2.52) and result.bottleneck["player"] == 0
    # The longest of three uniform draws is three quarters of their range.
    drawn = {"distribution": "uniform", "low": 0, "high": "4 s", "per": "use"}
    assert run(drawn, {"players.latency": 0, "trials": 4, "stop.rounds": 100}).time_s == approx(350, rel=0.03)


def test_check_shows_it():
    setting = "--set", "players.overhead=3 s"
    assert [player["overhead_s"] for player in cli("check", "robots", *setting, "--json").json()["players"]] == [3] * 5
    assert "+ 3 s" in cli("check", "robots", *setting).out


def test_tune_answers_it_with_more_local_steps():
    changes = [{"network.transport": "ideal", "players.overhead": overhead} for overhead in (0, "3 s")]
    quick, slowed = (mpfl_sim.tune("robots", overrides=own).summary["best"]["local_steps"] for own in changes)
    assert slowed > 4 * quick
