"""Each script of analysis/, at small size: it draws, it concludes, and its numbers agree with arithmetic or theory."""

import math
from importlib import import_module

import pandas as pd
import pytest
from kit import ROOT
from pytest import approx

pytestmark = pytest.mark.default_transport

TAU = "algorithm.local_steps"


@pytest.fixture(autouse=True)
def on_path(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "analysis")


@pytest.fixture
def run(request, tmp_path, capsys):
    """Runs the script that the test is named after, and gives its result and what it printed."""
    name = request.node.name.removeprefix("test_")
    script = import_module(name)
    result = script.run(small=True)
    import_module("common").show(name, result, script.draw, script.conclude, tmp_path)
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    return result, capsys.readouterr().out


def speedups(table):
    return table.set_index(["case", "rival"])["speedup"]


def test_every_script_has_a_test_and_a_section_in_the_manual():
    scripts = import_module("run_all").SCRIPTS
    page = (ROOT / "docs" / "studies.md").read_text(encoding="utf-8")
    assert scripts
    assert [name for name in scripts if f"test_{name}" not in globals() or f"images/{name}.png" not in page] == []


def test_paper_games(run):
    panels, text = run
    noisy = panels["minimax", 10, "theory"]
    assert noisy[20].final_error < noisy[1].final_error / 5
    # 0.1 is past the limit 2/ℓ for τ = 1, where ℓ is near 60.
    assert panels["minimax", "full", "grid"][1].step_size == 0.01
    assert "no larger τ does better" in next(line for line in text.splitlines() if "no noise, theory" in line)


def test_paper_heatmap(run):
    sweep, text = run
    best = import_module("paper_heatmap").best_steps(sweep)
    assert list(best["algorithm.step_size"] * best[TAU]) == approx([0.01] * 3)
    assert "τ^-1.00" in text


def test_paper_robots(run):
    runs, text = run
    assert runs[20].final_error < runs[1].final_error / 20
    assert "lowest at τ = 20" in text


def test_paper_wall_clock(run):
    panels, text = run
    # A WAN round: 40 ms each way, 50 kB up at 20 Mbit/s, 200 kB down at 100 Mbit/s, and 8 steps of 1 ms.
    result = panels["robots", "WAN"][8]
    on_ideal_links = result.time_to_epsilon_s / result.tcp_slowdown
    assert on_ideal_links == approx(0.06 + result.rounds_to_epsilon * (0.08 + 0.02 + 0.016 + 0.008))
    assert result.rounds_to_epsilon == panels["robots", "LAN"][8].rounds_to_epsilon
    assert "missed at τ = 1." in text


def test_theory_contraction(run):
    table, text = run
    assert table["game"].nunique() == 5
    assert (table["error"] <= table["bound"]).all()
    assert "holds at all" in text
    assert "fails" in import_module("theory_contraction").conclude(table.assign(error=2 * table["bound"]))[0]


def test_theory_floor(run):
    table, _ = run
    floors = table.set_index("tau")["simulated"]
    assert floors[8] / floors[32] == approx(4, rel=0.25)
    assert list(floors) == approx(list(table["forecast"]), rel=0.15)


def test_theory_slopes(run):
    table, text = run
    assert "ε^-1.14 by the forecast" in text
    assert "ε^-0.57 by the forecast" in text
    both = table.dropna()
    assert len(both) == 2
    assert ((both["simulated"] - both["forecast"]).abs() < 2 * both["margin"]).all()


def test_study_local_steps(run):
    _, text = run
    assert "100 ms, 10 Gbit/s: τ = 32 takes" in text or "With batch 10, τ = 32 is best" in text
    assert "With batch full, τ = 1 is best on all 2 networks." in text


def test_study_server_site(run):
    table, _ = run
    # With light actions a round is the trip to the farthest player: 105 ms from Virginia, and 155 ms from Sydney.
    assert speedups(table)["1 kB actions", "Sydney"] == approx(105 / 155, rel=0.03)
    assert table["rounds"].nunique() == 1


def test_study_stragglers(run):
    table, _ = run
    rows = table.set_index(["case", "rival"]).loc["weak n-player, one slow player"]
    # The barrier waits for the slow player's 100 ms, and 10 ms each way.
    assert rows.loc["the barrier", "time_s"] / rows.loc["the barrier", "rounds"] == approx(0.12, rel=0.02)
    assert rows.loc["quorum of 4", "rounds"] > rows.loc["the barrier", "rounds"]


def test_study_serverless(run):
    table, _ = run
    # A round takes 2 ms of compute, and 2 × (10 + 40) ms by the far server against 10 + 10 ms between peers.
    assert speedups(table)["ring game, far server", "relay on a ring"] == approx(102 / 22, rel=0.05)
    # A peer uploads its action twice, and a client once.
    assert 0.5 < speedups(table)["ring game, 1 MB actions", "relay on a ring"] < 1


def test_study_compression(run):
    table, _ = run
    # float16 has a quarter of the bytes, except in round 0, and costs no rounds.
    assert 3 < speedups(table)["1 Mbit/s", "float16"] < 4
    assert speedups(table)["10 Gbit/s", "top 10%"] < 1


def test_study_methods(run):
    rows = run[0].set_index("rival")
    # A round takes 2 × 40 ms, and the slower player's 3 ms for each of 4 gradients, or of 2 × 4 and a full one of 10.
    for rival, seconds in (("β = 1", 0.092), ("pearl-svrg", 0.134)):
        assert rows.loc[rival, "time_s"] / rows.loc[rival, "rounds"] == approx(seconds, rel=0.03)
    assert rows["speedup"].idxmax() == "pearl-svrg, β = 1"


def test_study_bbr_and_streams(run):
    table, _ = run
    # Ten segments take one trip. BBR spreads them over a quarter of a round trip more, in three of these four messages.
    assert speedups(table)["14 kB, far", "BBR"] == approx(1 / (1 + 2 * 0.25 * 0.75), rel=0.03)
    assert speedups(table)["14 kB, far", "CUBIC, 8 streams"] == approx(1, rel=0.01)
    # One stream's 20 MB are seven send buffers, after its slow start. Each of eight has less than one.
    assert speedups(table)["20 MB, far", "BBR, 8 streams"] > 3


def test_a_race_gives_each_rival_its_best_tau_and_drops_no_miss():
    contest = import_module("contest")
    times = {("a", 1): [8, 2], ("a", 2): [9, 9], ("b", 1): [0.1, math.nan], ("b", 2): [4, 1], ("c", 1): [1, math.nan]}
    rows = [("case", *key, seed, time, 10.0) for key, both in times.items() for seed, time in enumerate(both)]
    table = contest.score(pd.DataFrame(rows, columns=["case", "rival", TAU, "seed", contest.TIME, contest.ROUNDS]))
    assert list(table["tau"][:2]) == [1, 2]
    assert list(table["time_s"]) == approx([4, 2, math.nan], nan_ok=True)
    lines = contest.conclude(table)
    assert (lines[0], lines[-1]) == ("case: b is 2.00× as fast as a.", "- c: missed ε")
    assert [text.get_text() for text in contest.draw(table).axes[0].texts] == [" c missed ε"]


def test_study_fleet(run):
    table, text = run
    assert table["time_p50_s"].idxmax() == "wait"
    assert table.loc["deadline", "time_p95_s"] == approx(35 + 1)
    assert table.loc["extra", "updates"] == approx(50) and table.loc["extra", "updates_dropped"] >= 15
    assert "thrown away" in text


def test_study_digits(run):
    rows, text = run
    # 40 ms there and back, 2 ms a step, and 650 weights of 8 bytes up at 20 Mbit/s and down at 100. Round 0 goes up.
    up, down = 0.02 + 5200 * 8 / 20e6, 0.02 + 5200 * 8 / 100e6
    assert list(rows["time_to_epsilon_s"]) == approx(
        list(up + rows["rounds_to_epsilon"] * (up + down + rows[TAU] * 2e-3))
    )
    assert text.count("τ = 4 is best") == 2
