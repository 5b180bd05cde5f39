"""`--set` beats a variant, in every command that has both."""

from pathlib import Path

import pytest
from kit import cli
from pytest import approx

from mpfl_sim import Exploration, Sweep

# With one coordinate the best step takes one round: three latencies and a step. Each variant gives a latency, each in
# another form, and a step time of its own, which must still count.
SCENARIO = """
game = { players = 1, dim = 1, samples = 1 }
algorithm.step_size = "tuned"
players = { latency = "9 s", step_time = "8 s" }
stop.epsilon = 0.5

[variants]
key = { "players.latency" = "5 s", "players.step_time" = "0.5 s" }
table = { players = { latency = "6 s", step_time = "0.25 s" } }
place = { "players.latency[0]" = "7 s", "players.step_time" = "0.125 s" }
"""
TIME, TIMES = "time_to_epsilon_s", {"key": 3.5, "table": 3.25, "place": 3.125}


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.toml").write_text(SCENARIO)


def ask(command, *more):
    return cli(command, "mine.toml", *more, "--set", "players.latency=1 s", "--json").json()


@pytest.mark.parametrize("variant", TIMES)
def test_with_one_variant(variant):
    own, time = ("--variant", variant), approx(TIMES[variant])
    assert ask("check", *own)["players"][0]["latency_s"] == 1
    assert ask("run", *own)[TIME] == time and ask("upgrades", *own)[TIME] == time
    assert ask("tune", *own)["best"][TIME] == time
    solved = ask("solve", *own, "--for", "scale.latency", "--between", "1,9", "--time", f"{TIMES[variant] + 3} s")
    assert solved["value"] == approx(2, rel=0.004)


def test_compare():
    assert {row["name"]: row[TIME] for row in ask("compare")["ranking"]} == approx(TIMES | {"base": 11})


@pytest.mark.parametrize("kind", [Sweep, Exploration])
def test_a_grid(kind):
    ask(kind.command, "--out", "out", "--vary", "scale.step_time=1")
    assert kind.load("out").results.set_index("variant")[TIME].to_dict() == approx(TIMES)


def test_tune_among_the_variants():
    best = ask("tune", "--variants", "--out", "out")["best"]
    assert (best["choice"], best[TIME]) == ("place", approx(TIMES["place"]))
    assert cli("run", "out/best.toml", "--json").json()[TIME] == approx(TIMES["place"])


def test_a_break_even():
    found = ask("solve", "--for", "scale.step_time", "--between", "1,2", "--break-even", "key,table")
    assert (found["outcome"], found["winner_below"], found["nearest"][TIME]) == ("none", "table", approx(3.25))


def test_calibrate():
    Path("pilot.csv").write_text(
        "round,player,local_steps,download_bytes,download_s,compute_s,upload_bytes,upload_s\n"
        + "".join(f"{round},0,1,1e6,2,1,1e6,2\n" for round in (1, 2, 3))
    )
    found = ask("calibrate", "pilot.csv", "--variant", "key")  # one size of message cannot fix the latency
    assert found["undetermined"] == ["players.latency[0]"] and found["players"][0]["latency_s"] == 1
