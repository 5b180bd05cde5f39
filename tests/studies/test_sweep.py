"""The grid, the table and the store. Points run in this process here; evaluation/test_workers.py starts real ones."""

import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from mpfl_sim import InputError, Sweep, load, simulate, sweep
from mpfl_sim.cli import main
from mpfl_sim.evaluation.evaluator import Evaluator
from mpfl_sim.evaluation.jobs import Job
from mpfl_sim.protocols.schedules.base import Schedule
from mpfl_sim.studies.sweep.grid import MAX_POINTS, plan

ROBOTS = """
[game]
kind = "robots"
[players]
latency = "10 ms"
[stop]
epsilon = 1e-6
rounds = 300
"""
STEPS, LATENCY = "algorithm.local_steps", "players.latency"


@pytest.fixture(autouse=True)
def computed(monkeypatch):
    """The scenarios that were run."""
    seen, run = [], Evaluator.run
    monkeypatch.setattr(Evaluator, "run", lambda self, model: seen.append(model.scenario) or run(self, model))
    return seen


@pytest.fixture
def write(tmp_path):
    def write(more="", name="study.toml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(ROBOTS + more)
        return path

    return write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def fleet(path, latency):
    path.write_text("latency\n" + f"{latency}\n" * 5)


def test_rows_follow_the_grid_and_take_the_time_that_arithmetic_gives(write, out):
    result = sweep(write(f'[sweep]\n"{STEPS}" = [1, 4]\n{LATENCY} = ["1 ms", "0.1 s"]'), out)
    table = result.results
    assert list(table.columns[:3]) == [STEPS, LATENCY, "outcome"]
    assert table[[STEPS, LATENCY]].to_numpy().tolist() == [[1, "1 ms"], [1, "0.1 s"], [4, "1 ms"], [4, "0.1 s"]]
    # The first collection takes one latency, and each round two latencies and τ steps of 1 ms.
    latency = np.array([0.001, 0.1, 0.001, 0.1])
    expected = latency + table["rounds_to_epsilon"] * (2 * latency + table[STEPS] * 0.001)
    assert table["time_to_epsilon_s"].tolist() == approx(expected.tolist())
    assert result.describe()[0].startswith(f"Fastest: {STEPS} = 1, {LATENCY} = 1 ms. Reached")
    assert (result.points, result.finished, result.failed) == (4, 4, 0)


def test_a_row_holds_the_numbers_of_a_run(write):
    noisy = {"algorithm.noise_std": 0.1, "stop.epsilon": 1e-3}
    row = sweep(write(), grid={"seed": np.arange(3, 5)}, overrides=noisy).results.iloc[1]
    alone = simulate(load(write(), noisy | {"seed": 4}))
    for key in ("outcome", "time_to_epsilon_s", "rounds_to_epsilon", "bytes_total", "final_error", "step_size"):
        assert row[key] == alone.summary[key]
    assert [row["time_to_epsilon_ci_low_s"], row["time_to_epsilon_ci_high_s"]] == alone.time_to_epsilon_ci_s
    assert row["game.mu"] == alone.game["mu"]
    assert sweep(write(), grid={"seed": [4]}, overrides=noisy).assumptions == alone.assumptions


def test_the_folder_reads_back_to_the_same_table(write, out):
    grid = {"algorithm.step_size": ["theory", 0.01, 10], LATENCY: [["1 ms"] * 5, None], "name": ["007", "1e3"]}
    result = sweep(write('[variants.1]\n[variants.NA]\n"sync.kind" = "async"'), out, grid=grid)
    assert set(result.results["outcome"]) == {"reached", "diverged"}
    assert result.grid[LATENCY] == ['["1 ms", "1 ms", "1 ms", "1 ms", "1 ms"]', "unset"]
    pd.testing.assert_frame_equal(Sweep.load(out).results, result.results)
    assert Sweep.load(out).summary == result.summary


def test_the_grid_beats_set_which_beats_a_variant(write):
    path = write(f'[sweep]\nseed = [1, 2]\n[variants.a]\nalgorithm.local_steps = 9\n"{LATENCY}" = "9 ms"\nseed = 9')
    planned = plan(path, {STEPS: [2, 3]}, {LATENCY: "5 ms", "seed": 7}, print)
    found = [
        (p.scenario.algorithm.local_steps.steps, p.scenario.players.latency, p.scenario.seed) for p in planned.points
    ]
    assert found == [(2, 0.005, 7), (3, 0.005, 7)]
    assert [note.code for note in planned.warnings] == ["only-variant", "variant-replaced"]
    assert STEPS in planned.warnings[1].text and '"a"' in planned.warnings[1].text


def test_a_key_inside_a_swept_list_is_not_wiped_out(write):
    planned = plan(write(), {f"{LATENCY}[0]": ["7 ms"], LATENCY: [["1 ms"] * 5]}, {}, print)
    assert planned.points[0].scenario.players.latency == (0.007, 0.001, 0.001, 0.001, 0.001)


def test_a_required_key_may_be_left_to_the_grid(write):
    path = write('[sync]\nkind = "quorum"\n[sweep]\n"sync.count" = [3, 5]')
    assert [point.scenario.sync.count for point in plan(path, {}, {}, print).points] == [3, 5]


@given(st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=3), min_size=2, max_size=2))
def test_points_share_a_key_exactly_when_they_are_the_same_scenario(axes):
    steps, delays = axes
    spellings = [f"{delay} ms" if place % 2 else f"{delay / 1000} s" for place, delay in enumerate(delays)]
    points = plan({"game": {"kind": "robots"}}, {STEPS: steps, LATENCY: spellings}, {}, lambda text: None).points
    assert len(points) == len(steps) * len(delays)
    assert len({point.key for point in points}) == len(set(steps)) * len(set(delays))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to sweep"),
        (["--vary", f"{LATENCY}=1ms,20"], f"study.toml, at the point {LATENCY} = 20: {LATENCY}: 20 has no unit"),
        (["--vary", "sync.count=5,6", "--set", "sync.kind=quorum"], "at the point sync.count = 6"),
        (["--vary", "algorithm.local_step=1,2"], 'Did you mean "local_steps"'),
        (["--vary", "players.file=none.csv"], "there is no file"),
        (["--vary", "seed"], "not KEY=V1,V2"),
        (["--vary", "seed=[]"], "not KEY=V1,V2"),
        (["--vary", "seed=1,,2"], "not KEY=V1,V2"),
        (["--vary", "seed=1", "--vary", "seed=2"], "given twice"),
        (["--vary", "seed=1,2", "--set", "seed=3"], "both varied and given"),
        (["--vary", 'sync={kind="async"}', "--vary", "sync.kind=barrier"], "varies this too"),
        (["--vary", "variants.a.seed=1"], "its own grid"),
        (["--vary", f"seed={list(range(200))}", "--vary", f"game.seed={list(range(200))}"], f"limit of {MAX_POINTS:,}"),
        (["--vary", "seed=1", "--jobs", "0"], "Give 1 or more"),
        (["--vary", "seed=1", "--jobs", "2", "--scheduler", "unused"], "Leave out --jobs or --scheduler"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(write, out, computed, capsys, arguments, message):
    assert main(["sweep", str(write()), "--out", str(out), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not computed and not out.exists()


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        (f"{STEPS}=1,4", [1, 4]),
        (f"{STEPS}=[1, 4]", [1, 4]),
        (f"{LATENCY}=1ms, 2 ms", ["1ms", "2 ms"]),
        (f"{STEPS}=[1,1,1,1,2],3", ["[1, 1, 1, 1, 2]", "3"]),
        ('sync={kind="quorum", count=4},{kind="barrier"}', ['{kind = "quorum", count = 4}', '{kind = "barrier"}']),
    ],
)
def test_vary_takes_words_or_toml(write, out, capsys, text, cells):
    assert main(["sweep", str(write()), "--out", str(out), "--vary", text, "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["grid"].values()) == [cells]


def test_a_rerun_or_a_wider_grid_computes_only_what_is_missing(write, out, tmp_path, computed):
    sweep(write(), out, grid={LATENCY: ["1 ms", "100 ms"]})
    wider = {LATENCY: ["0.1 s", "5 ms", "1000us"]}
    result = sweep(write(name="renamed.toml"), out, grid=wider, overrides={STEPS: 1})
    assert [scenario.players.latency for scenario in computed] == [0.001, 0.1, 0.005]
    assert result.reused == 2
    sweep(write(), tmp_path / "fresh", grid=wider)
    assert (out / "results.csv").read_bytes() == (tmp_path / "fresh" / "results.csv").read_bytes()


def test_files_count_by_content_and_lie_relative_to_the_scenario(write, out, tmp_path, computed):
    path = write('[variants.a]\n"players.file" = "a.csv"', name="deep/study.toml")
    fleet(path.parent / "a.csv", "1 ms")
    near = sweep(path, out).results["time_s"][0]
    shutil.move(path.parent, tmp_path / "moved")
    path = tmp_path / "moved" / path.name
    assert sweep(path, out).reused == 1
    fleet(path.parent / "a.csv", "50 ms")
    assert sweep(path, out).results["time_s"][0] > 10 * near
    assert len(computed) == 2


def test_the_saved_scenario_is_the_whole_sweep(write, out, tmp_path):
    fleet(tmp_path / "a.csv", "1 ms")
    fleet(tmp_path / "b.csv", "2 ms")
    path = write(
        '[sweep]\n"players.file" = ["a.csv", "b.csv"]\n[variants.quiet]\n[variants.loud]\nalgorithm.noise_std = 1'
    )
    first = sweep(path, out, overrides={"stop.rounds": 20})
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).unlink()
    again = sweep(out, out)
    assert again.reused == 4
    assert again.results["final_error"].tolist() == first.results["final_error"].tolist()


def test_another_version_computes_afresh(write, out, monkeypatch):
    sweep(write(), out, grid={STEPS: [1]})
    monkeypatch.setattr("mpfl_sim.results.folder.VERSION", "99")
    again = sweep(write(), out, grid={STEPS: [1]})
    assert (again.reused, again.finished) == (0, 1)


def test_an_answer_from_another_version_is_a_failure(write, out, monkeypatch):
    monkeypatch.setattr("mpfl_sim.evaluation.jobs.VERSION", "99")
    result = sweep(write(), out, grid={STEPS: [1]})
    assert result.failed == 1 and "runs mpfl-sim 99" in result.results["advice"][0]


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: b"[]", lambda data: data.replace(b"7", b"8")],
)
def test_a_damaged_point_is_computed_again(write, out, computed, damage):
    sweep(write(), out, grid={STEPS: [1, 2]})
    table, point = (out / "results.csv").read_bytes(), next((out / "points").iterdir())
    for path in (point, out / "summary.json", out / "results.csv"):
        path.write_bytes(damage(path.read_bytes()))
    sweep(write(), out, grid={STEPS: [1, 2]})
    assert len(computed) == 3 and (out / "results.csv").read_bytes() == table


def test_a_failure_is_a_row_and_is_tried_again(write, out, monkeypatch):
    def fragile(self, model, run=Evaluator.run):
        if model.local_steps[0] == 2:
            raise MemoryError("none left")
        return run(self, model)

    with monkeypatch.context() as patch:
        patch.setattr(Evaluator, "run", fragile)
        result = sweep(write(), out, grid={STEPS: [1, 2, 3]})
    assert result.results["outcome"].tolist() == ["reached", "failed", "reached"]
    assert result.warnings == [f"At {STEPS} = 2: MemoryError: none left"]
    again = sweep(write(), out, grid={STEPS: [1, 2, 3]})
    assert (again.reused, again.finished) == (2, 3)


def test_ctrl_c_keeps_the_finished_points(write, out, monkeypatch, capsys):
    def impatient(self, model, run=Evaluator.run):
        if model.scenario.seed == 2:
            raise KeyboardInterrupt
        return run(self, model)

    monkeypatch.setattr(Evaluator, "run", impatient)
    assert main(["sweep", str(write()), "--out", str(out), "--vary", "seed=1,2,3"]) == 130
    assert "partly finished" in capsys.readouterr().out
    assert Sweep.load(out).results["outcome"].tolist() == ["reached", "pending", "pending"]


def test_other_results_and_the_users_files_survive(write, out, tmp_path):
    simulate(write()).save(out)
    mine = write(name="mine/scenario.toml")
    for folder in (out, mine.parent):
        before = {path: path.read_bytes() for path in folder.iterdir()}
        with pytest.raises(InputError, match="already holds"):
            sweep(write(), folder, grid={STEPS: [1]})
        assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert sweep(write(), out, grid={STEPS: [1]}, force=True).finished == 1
    assert not (out / "history.csv").exists()


def test_a_report_stays_only_while_it_shows_the_table(write, out, blank_figures):
    sweep(write(), out, grid={STEPS: [1, 2]})
    assert main(["report", str(out)]) == 0
    for values, stays in (([1, 2], True), ([1], False)):
        sweep(write(), out, grid={STEPS: values})
        assert (out / "report.html").exists() == stays


def test_force_computes_again(write, out, computed):
    for force in (False, True, False):
        sweep(write(), out, grid={STEPS: [1]}, force=force)
    assert len(computed) == 2


def test_two_sweeps_into_one_folder_corrupt_nothing(write, out, monkeypatch):
    path, summary = write(), simulate(write()).summary
    monkeypatch.setattr(Job, "do", lambda job, show: summary | {"seed": job.subject.seed})
    grids = [{"seed": range(20)}, {"seed": range(10, 40), STEPS: [1]}]
    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(lambda grid: sweep(path, out, grid=grid), grids))
    last = Sweep.load(out)
    pd.testing.assert_frame_equal(last.results, next(r.results for r in results if r.points == last.points))
    assert [sweep(path, out, grid=grid).reused for grid in grids] == [20, 30]


def test_no_cell_becomes_a_formula(write, out):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "'quoted"]
    sweep(write("".join(f'[variants."{name}"]\n' for name in names)), out, grid={"name": ["=2+2"]})
    with (out / "results.csv").open(newline="", encoding="utf-8") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(("=", "+", "-", "@"))]
    assert Sweep.load(out).results["variant"].tolist() == names


def test_fedavg_is_never_the_best_way_to_the_equilibrium(write):
    path = write('[variants.pearl]\n[variants.avg]\n"algorithm.kind" = "fedavg"\n"players.latency" = "1 us"')
    result = sweep(path)
    pearl, fedavg = result.results["time_to_epsilon_s"]
    assert fedavg < pearl and result.best["variant"] == "pearl"


class Pull:
    """Each of two players is pulled to 0."""

    dims, x0, equilibrium, strength = (1, 1), (1, 1), (0, 0), 1.0

    def gradient(self, player, joint):
        return self.strength * joint[player : player + 1]


def test_a_python_game_is_never_served_stale(out):
    game = Pull()
    scenario = load({"algorithm": {"step_size": 0.1}, "stop": {"rounds": 1}}, game=game)
    for game.strength in (1, 2):
        errors = sweep(scenario, out, grid={STEPS: [1, 2]}, jobs=1).results["final_error"]
        assert errors.tolist() == approx([(1 - 0.1 * game.strength) ** power for power in (2, 4)])


def test_nor_is_a_schedule_of_the_users(write, out, monkeypatch):
    monkeypatch.setattr(Schedule, "kinds", dict(Schedule.kinds))

    class Mine(Schedule):
        kind: Literal["mine"] = "mine"

    grid = {"sync.kind": ["barrier", "mine"]}
    assert [sweep(write(), out, grid=grid, jobs=1).reused for _ in range(2)] == [0, 1]


@pytest.mark.parametrize(("change", "same"), [('"game.seed" = 1', False), ('"game.ell" = 99', True)])
def test_a_variant_with_another_game_is_another_problem(write, change, same):
    result = sweep(write(f"[variants.a]\n[variants.b]\n{change}"), overrides={"game.kind": "cournot"})
    assert result.same_problem == same
